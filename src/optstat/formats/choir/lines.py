"""Define, check and encode the lines of `choir.versus/v2`, the benchmark format of the Choir compiler.

A "meta" line describes a system, a "row" gives one metric of one workload, and a "trace" gives one run of a
compiler pass. Choir writes 0 for whatever it did not measure.
"""

import json
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

from optstat.model.catalog import (
    CODE_METRICS,
    COMPILE_COUNT_METRICS,
    COMPILE_PHASE_METRICS,
    PASS_ALLOCATION_METRICS,
)
from optstat.model.errors import OptstatError, unknown_name

SCHEMA = "choir.versus/v2"
NATIVE_COLUMN = "choir_line"  # holds the file's own lines in a Run's native table
# Choir's fields have the names of these groups of the catalog, and are written in the same order.
PHASES = COMPILE_PHASE_METRICS
COUNTS = COMPILE_COUNT_METRICS
CODE_FIELDS = CODE_METRICS
ALLOCATION_FIELDS = PASS_ALLOCATION_METRICS
ALLOCATIONS = ("compile_alloc_count", "compile_alloc_bytes")
UNITS = {
    **dict.fromkeys(("kernel_ns", "compile_ns", *PHASES), "ns"),
    **dict.fromkeys(("compile_alloc_bytes", "code_bytes"), "bytes"),
    **dict.fromkeys(("compile_alloc_count", *COUNTS, "inst_count"), "count"),
}
# These fields hold the median, p10 and p90 of the metric that a row names, whatever its unit.
OWN_SPREAD = ("median_ns", "p10_ns", "p90_ns")
# A row also carries further metrics, each with three such fields.
SPREADS = {
    **{name: (name, f"{name[:-3]}_p10_ns", f"{name[:-3]}_p90_ns") for name in PHASES},
    **{name: (name, f"{name}_p10", f"{name}_p90") for name in ALLOCATIONS},
}
KERNEL_FIELDS = ("flops", "moved_bytes", "instructions", "cycles")
OP_FIELDS = ("op_count_before", "op_count_after", "op_count_delta")
THROUGHPUT = "mca_rthroughput"

ChoirLine = dict[str, Any]
_U64 = range(2**64)
_SPREAD_FIELDS = tuple(field for spread in SPREADS.values() for field in spread)
_ROW_NUMBERS = (*OWN_SPREAD, *KERNEL_FIELDS, *CODE_FIELDS, *_SPREAD_FIELDS, *COUNTS)
# Each kind of line has these fields, in the order of writing, each with its type or the range of its number.
LAYOUTS: dict[str, dict[str, type | range]] = {
    "meta": {"system": str, "meta": bool, "host": str, "detail": str},
    "trace": {
        **dict.fromkeys(("event", "system", "workload"), str),
        **dict.fromkeys(("sample", "total_ns", "pass_ordinal"), _U64),
        "pass_name": str,
        "pass_ns": _U64,
        "modified": bool,
        **dict.fromkeys((*OP_FIELDS, *ALLOCATION_FIELDS), _U64),
        "op_count_delta": range(1 - 10**38, 10**38),
    },
    "row": {
        **dict.fromkeys(("system", "workload", "metric", "unit"), str),
        "samples": range(2**32),
        **dict.fromkeys(_ROW_NUMBERS, _U64),
    },
}
ZERO_WHEN_UNSET = {*_ROW_NUMBERS[_ROW_NUMBERS.index("instructions") :], *OP_FIELDS, *ALLOCATION_FIELDS}


def kind_of(line: ChoirLine) -> str:
    """Return the kind of a parsed line of a Choir benchmark file: "meta", "trace" or "row".

    A meta line describes a system, a trace describes a compiler pass, and a row reports a metric. Raise if
    the line is none of these.
    """
    if line.get("meta") is True:
        return "meta"
    if line.get("event") == "compile_trace":
        return "trace"
    if "metric" not in line:
        raise OptstatError('neither a row ("metric"), a meta line ("meta") nor a trace ("event")')
    return "row"


def checked(entry: ChoirLine) -> ChoirLine:
    """Check one JSON line of a Choir benchmark file, and return it in normal form. Raise if it is invalid.

    The result has the fields in the order that the format lays down, with 0 for each optional number that was
    missing. Fields that the format does not define are kept, and come last.
    """
    if entry.get("schema") != SCHEMA:
        raise OptstatError(f'"schema" must be "{SCHEMA}", not {_shown(entry.get("schema"))}')
    kind = kind_of(entry)
    line: ChoirLine = {"schema": SCHEMA}
    for name, allowed in LAYOUTS[kind].items():
        if name not in entry and name not in ZERO_WHEN_UNSET:
            raise OptstatError(f'the field "{name}" is missing')
        value = line[name] = entry.get(name, 0)
        if isinstance(allowed, range) and not (type(value) is int and value in allowed):
            raise OptstatError(
                f'"{name}" must be a whole number from {allowed[0]} to {allowed[-1]}, not {_shown(value)}'
            )
        if isinstance(allowed, type) and not isinstance(value, allowed):
            expected = "text" if allowed is str else "true or false"
            raise OptstatError(f'"{name}" must be {expected}, not {_shown(value)}')
    if kind == "row":
        line |= _row_extras(entry)
    return line | entry


def undefined_numbers(line: ChoirLine) -> list[str]:
    """Return the names of the fields of a checked line that hold a number and that the format lacks."""
    kind = kind_of(line)
    defined = {*LAYOUTS[kind], THROUGHPUT} if kind == "row" else LAYOUTS[kind].keys()
    return [name for name, value in line.items() if name not in defined and type(value) in (int, float)]


def encoded(line: ChoirLine) -> str:
    """Return a line as Choir writes it: compact JSON, with `mca_rthroughput` rounded to two decimals."""

    def value_text(name: str, value: Any) -> str:
        if name != THROUGHPUT or type(value) not in (int, float):
            return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        with localcontext(prec=400):  # enough digits for any float
            return str(Decimal(repr(value)).quantize(Decimal("0.01"), ROUND_HALF_UP))

    fields = (
        f"{json.dumps(name, ensure_ascii=False)}:{value_text(name, value)}" for name, value in line.items()
    )
    return "{" + ",".join(fields) + "}"


def _row_extras(row: ChoirLine) -> ChoirLine:
    """Return those of the optional fields `mca_rthroughput` and `note` that a Choir row has.

    Raise if either has a bad value, if the row's metric is unknown, or if its unit is not that metric's.
    """
    if row["metric"] not in UNITS:
        raise unknown_name("Choir metric", row["metric"], UNITS)
    if row["unit"] != UNITS[row["metric"]]:
        raise OptstatError(
            f"the unit of {row['metric']} is {UNITS[row['metric']]}, not {_shown(row['unit'])}"
        )
    throughput = row.get(THROUGHPUT, 0)
    if type(throughput) not in (int, float) or not 0 <= throughput < 2**64:
        raise OptstatError(f'"{THROUGHPUT}" must be a number of 0 or more, not {_shown(throughput)}')
    if not isinstance(row.get("note", ""), str):
        raise OptstatError(f'"note" must be text, not {_shown(row["note"])}')
    return {name: row[name] for name in (THROUGHPUT, "note") if name in row}


def _shown(value: object) -> str:
    """Return the start of a value's JSON text, for an error message."""
    return json.dumps(value)[:60]

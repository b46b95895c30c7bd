"""Read `choir.versus/v2`, the JSON Lines in which the Choir compiler records run times and compile times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.choir import lines as fields
from optstat.formats.choir.lines import ChoirLine
from optstat.formats.reading.json_lines import parsed_lines
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.model.building import Key, TableBuilder
from optstat.model.catalog import STANDARD, TABLES
from optstat.model.environment import environment
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

_SINGLE_FIELDS = (*fields.KERNEL_FIELDS, *fields.CODE_FIELDS, *fields.COUNTS)
_NOISY = {name for name, metric in STANDARD.metrics.items() if metric.noisy}


FORMAT = Format(head_has(rb'"schema"\s*:\s*"choir\.versus/'))


def read(request: Request) -> list[Run]:
    """Read a Choir benchmark file, and return a Run for each system, such as a compiler, that it names."""
    systems: dict[str, dict[int, ChoirLine]] = {}
    for number, line in parsed_lines(request.path, fields.checked):
        systems.setdefault(line["system"], {})[number] = line
    return [_run_of(system, lines) for system, lines in systems.items()]


def _run_of(system: str, numbered: dict[int, ChoirLine]) -> Run:
    """Build the Run of one system from its lines of a Choir file.

    `numbered` maps each line number to the parsed line. The lines themselves are kept in `Run.native`, so
    that the Run can be written back to Choir's format without loss.
    """
    kinds: dict[str, list[ChoirLine]] = {"meta": [], "row": [], "trace": []}
    for line in numbered.values():
        kinds[fields.kind_of(line)].append(line)
    builders = [_benchmarks(kinds["row"]), *_passes(kinds["trace"])]
    meta: dict[str, Any] = {"system": system}
    if kinds["meta"]:
        hosts, details = (
            "; ".join(dict.fromkeys(line[name] for line in kinds["meta"])) for name in ("host", "detail")
        )
        meta |= {"host": {"name": hosts}, "detail": details, "environment": environment(platform=hosts)}
    meta["warnings"] = [warning for builder in builders for warning in builder.warnings]
    meta["warnings"] += _left_out(kinds["row"], kinds["trace"])
    native = pl.DataFrame(
        {"line": list(numbered), fields.NATIVE_COLUMN: list(map(fields.encoded, numbered.values()))}
    )
    return replace(standard_run(meta, (builder.build() for builder in builders if builder)), native=native)


def _left_out(rows: Sequence[ChoirLine], traces: Sequence[ChoirLine]) -> list[str]:
    """Return warnings that count the figures in a system's lines that are in none of its tables."""
    own: dict[tuple[str, str], set[int]] = {}
    for row in rows:
        if row["samples"] or row["median_ns"]:
            own.setdefault((row["workload"], row["metric"]), set()).add(row["median_ns"])
    overruled = [
        name
        for row in rows
        for name in (*_SINGLE_FIELDS, *fields.SPREADS)
        if row[name] and row[name] not in own.get((row["workload"], name), {row[name]})
    ]
    effects: dict[Key, list[ChoirLine]] = {}
    for trace in traces:
        key = (trace["workload"], trace["pass_name"], trace["pass_ordinal"], trace["sample"])
        effects.setdefault(key, []).append(trace)
    replaced = [
        name
        for *earlier, last in effects.values()
        for trace in earlier
        for name in ("modified", *fields.OP_FIELDS)
        if trace[name] != last[name]
    ]
    undefined = [name for line in (*rows, *traces) for name in fields.undefined_numbers(line)]
    lost = {
        "at odds with the metric's own row": overruled,
        "of a pass whose sample came again": replaced,
        "in fields that the format does not define": undefined,
    }
    return [
        f"passed over {counted(len(names), 'figure')} {why}: {some_of(dict.fromkeys(names))}"
        for why, names in lost.items()
        if names
    ]


def _benchmarks(rows: Sequence[ChoirLine]) -> TableBuilder:
    """Return a builder of the `benchmark` table, with one table row for each workload in `rows`.

    Each item of `rows` is a line of a Choir file. It reports one main metric of a workload, and may carry
    others in extra fields. For example, a `compile_ns` line may also carry the time of each compile phase. An
    extra field is ignored if it is 0, or if another line has the same metric as its main one for that
    workload.
    """
    table = TableBuilder("benchmark", TABLES["benchmark"].keys)
    has_row = {(row["workload"], row["metric"]) for row in rows if row["samples"] or row["median_ns"]}
    notes: dict[str, dict[str, None]] = {}
    for row in rows:
        workload, metric = row["workload"], row["metric"]
        key = (workload,)
        count = row["samples"] or None
        table.values(
            key, {name: row[name] or None for name in _SINGLE_FIELDS if (workload, name) not in has_row}
        )
        table.values(key, {fields.THROUGHPUT: float(row.get(fields.THROUGHPUT, 0)) or None})
        for name, spread in fields.SPREADS.items():
            median, low, high = (row[field] or None for field in spread)
            if median and (workload, name) not in has_row:
                table.summary(key, name, count=count, median=median, p10=low, p90=high)
        median, low, high = (row[field] for field in fields.OWN_SPREAD)
        if (count or median) and metric in _NOISY:
            if median and not high:
                low = high = None
            table.summary(key, metric, count=count, median=median, p10=low, p90=high)
        elif count or median:
            table.values(key, {metric: median})
        if row.get("note"):
            notes.setdefault(workload, {})[row["note"]] = None
    for workload, texts in notes.items():
        table.values((workload,), {"note": "\n".join(texts)})
    return table


def _passes(traces: Sequence[ChoirLine]) -> list[TableBuilder]:
    """Return builders of the `pass` and `module` tables, in that order, filled from Choir's trace lines.

    Each trace line describes one compiler pass in one repeat of a compile. Times are stored for every repeat.
    The effects of a pass (whether it changed the IR, and the counts of operations) are normally stored once.
    If any pass had different effects in two repeats, all effects are stored for every repeat.
    """
    passes, modules = (TableBuilder(name, TABLES[name].keys) for name in ("pass", "module"))
    effects: dict[Key, dict[int, dict[str, int]]] = {}
    key: Key
    for trace in traces:
        key = (trace["workload"], trace["pass_name"], trace["pass_ordinal"], None)
        sample = trace["sample"]
        modules.sample((trace["workload"],), sample, {"pipeline_ns": trace["total_ns"]})
        passes.sample(key, sample, {"pass_ns": trace["pass_ns"], **_if_set(trace, fields.ALLOCATION_FIELDS)})
        has_counts = trace["op_count_before"] or trace["op_count_after"]
        counts = _if_set(trace, fields.OP_FIELDS if has_counts else ["op_count_delta"])
        effects.setdefault(key, {})[sample] = {"modified": int(trace["modified"]), **counts}
    is_repeatable = all(
        effect == next(iter(by_sample.values()))
        for by_sample in effects.values()
        for effect in by_sample.values()
    )
    for key, by_sample in effects.items():
        for sample, effect in by_sample.items():
            if is_repeatable:
                passes.values(key, effect)
            else:
                passes.sample(key, sample, effect)
    return [passes, modules]


def _if_set(trace: ChoirLine, names: Sequence[str]) -> dict[str, int]:
    """Return the fields `names` of the parsed line `trace` as a dict, or an empty dict if all are 0.

    Choir's format uses 0 for a figure that was not measured.
    """
    return {name: trace[name] for name in names} if any(trace[name] for name in names) else {}

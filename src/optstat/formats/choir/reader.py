"""Read `choir.versus/v2`, the JSON Lines in which the Choir compiler records run times and compile times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.choir import lines as fields
from optstat.formats.choir.lines import ChoirLine
from optstat.formats.reading.json_lines import parsed_lines
from optstat.formats.reading.request import Request
from optstat.model.building import Key, TableBuilder
from optstat.model.catalog import STANDARD, TABLES
from optstat.model.run import Run, standard_run

_SINGLE_FIELDS = (*fields.KERNEL_FIELDS, *fields.CODE_FIELDS, *fields.COUNTS)
_NOISY = {name for name, metric in STANDARD.metrics.items() if metric.noisy}


def read(request: Request) -> list[Run]:
    """Return a Run for each system in the file."""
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
        meta |= {"host": {"name": hosts}, "detail": details}
    meta["warnings"] = [warning for builder in builders for warning in builder.warnings]
    native = pl.DataFrame(
        {"line": list(numbered), fields.NATIVE_COLUMN: list(map(fields.encoded, numbered.values()))}
    )
    return replace(standard_run(meta, (builder.build() for builder in builders if builder)), native=native)


def _benchmarks(rows: Sequence[ChoirLine]) -> TableBuilder:
    """Return a builder of the `benchmark` table, filled from Choir's rows, with one row for each workload.

    Each Choir row reports one metric of a workload, and may give other metrics in extra fields. If a metric
    is given both ways, the row that reports it is used. An extra field that is 0 counts as not measured.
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

    A trace line describes one compiler pass in one sample, which is one repeat of the compile. Times are
    stored for each sample. Whether a pass changed the IR, and its counts of operations, are stored once if
    the samples of every pass agree on them, and otherwise for each sample.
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
    """Return the named fields of a trace, or an empty dict if all are 0, which means that none was set."""
    return {name: trace[name] for name in names} if any(trace[name] for name in names) else {}

"""tiny.profiling.metric/v1 as an input: Choir's projection, and what its other producers write."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from optstat.formats.reading.json_lines import parsed_lines
from optstat.formats.reading.request import Request
from optstat.model.building import TableBuilder
from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted

SCHEMA = "tiny.profiling.metric/v1"
_SUMMARY = {
    "median": "median_ns",
    "p10": "p10_ns",
    "p90": "p90_ns",
    "mean": "mean_ns",
    "min": "min_ns",
    "max": "max_ns",
}
_COUNTS = ("sample_count", "samples")
_ALLOCATIONS = {
    f"{name}{suffix}": unit
    for name, unit in (("alloc_count", "count"), ("free_count", "count"), ("alloc_bytes", "bytes"))
    for suffix in ("", "_per_eval")
}
_NUMBERS = (*_SUMMARY.values(), *_COUNTS, *_ALLOCATIONS, "value", "floor", "measured")
# What tells apart lines of one name; each that varies joins the name.
_QUALIFIERS = (
    *("suite", "path", "allocator", "allocator_mode", "phase", "stat_kind", "count_kind"),
    *("operation", "state_bytes", "records", "process_state", "cache_state"),
)


class _Line(NamedTuple):
    fields: dict[str, Any]
    workload: str
    metrics: dict[str, Metric]  # by the field that holds each; the line's own is under "metric"


def read(request: Request) -> list[Run]:
    declared = Registry()
    lines = [line for _, line in parsed_lines(request.path, lambda entry: _parsed(entry, declared))]
    systems: dict[str, list[_Line]] = {}
    for line in filter(None, lines):
        systems.setdefault(line.fields.get("system") or request.system, []).append(line)
    if not systems:
        raise OptstatError(f'{request.path}: no line has the schema "{SCHEMA}"')
    others = lines.count(None)
    warnings = [f"passed over {counted(others, 'line')} of another or no schema"] * bool(others)
    return [_run_of(system, own, warnings) for system, own in systems.items()]


def _parsed(entry: dict[str, Any], declared: Registry) -> _Line | None:
    if entry.get("schema") != SCHEMA:
        return None
    for name in ("family", "metric", "unit", "name", *["system"] * ("system" in entry)):
        if not isinstance(entry.get(name), str):
            raise OptstatError(f'"{name}" must be there, as text')
    samples = entry.get("sample_ns") or []
    if not isinstance(samples, list):
        raise OptstatError('"sample_ns" must be a list of numbers')
    for name, value in (
        *((name, entry.get(name)) for name in _NUMBERS),
        *(("sample_ns", s) for s in samples),
    ):
        if value is not None and not (type(value) in (int, float) and abs(value) < 1e38):
            raise OptstatError(f'"{name}" must be a number, not {value!r:.60}')
    if name := next((n for n in _COUNTS if entry.get(n) and (type(entry[n]) is not int or entry[n] < 0)), ""):
        raise OptstatError(f'"{name}" must be a whole number of 0 or more, not {entry[name]}')
    if not samples and all(entry.get(name) is None for name in ("median_ns", "value", "floor")):
        raise OptstatError('has none of "median_ns", "sample_ns", "value" and "floor"')

    is_timing = entry["family"] == "timing"
    own = STANDARD.metrics.get(entry["metric"]) or Metric(
        entry["metric"],
        type="float" if is_timing else "integer",
        unit=entry["unit"],
        better="lower" if is_timing else None,
        noisy=is_timing,
    )
    if own.name == "name":
        raise OptstatError("'name' is reserved and cannot name a metric")
    if own.unit != entry["unit"]:
        raise OptstatError(f"the unit of {own.name} is {own.unit}, not {entry['unit']!r:.60}")
    metrics = {"metric": own}
    for name, unit in {**_ALLOCATIONS, "measured": entry["unit"]}.items():
        if entry.get(name) is not None:
            label = f"{own.name}_measured" if name == "measured" else name
            metrics[name] = STANDARD.metrics.get(label) or Metric(
                label, type="float", unit=unit, better="lower", noisy=True
            )
    for metric in metrics.values():
        declared.declare(metric)
    # Choir's name holds the system, and the allocator's only repeats the metric.
    is_named = "system" not in entry and entry["name"] != entry["metric"]
    workload = (
        entry["name"] if is_named else entry.get("workload_name") or entry.get("workload") or entry["name"]
    )
    return _Line(entry, str(workload), metrics)


def _run_of(system: str, lines: Sequence[_Line], warnings: list[str]) -> Run:
    table, taken = TableBuilder("benchmark", ("name",)), Counter[tuple[str, str]]()
    for name, (entry, _, metrics) in zip(_names(lines), lines, strict=True):
        metric, count = metrics["metric"], next((entry[n] for n in _COUNTS if entry.get(n) is not None), None)
        value = entry.get("value", entry.get("floor"))
        table.values((name,), {m.name: entry[field] for field, m in metrics.items() if field != "metric"})
        if entry.get("sample_ns"):
            for sample in entry["sample_ns"]:  # a file that was appended to pools its runs
                table.sample((name,), taken[name, metric.name], {metric.name: sample})
                taken[name, metric.name] += 1
        elif entry.get("median_ns") is not None and (count != 0 or entry["median_ns"]):
            # Choir writes 0 for what it did not measure.
            spread = {field: entry.get(source) or None for field, source in _SUMMARY.items()}
            table.summary((name,), metric.name, count=count, **spread | {"median": entry["median_ns"]})
        elif value is not None and metric.noisy:
            table.summary((name,), metric.name, count=count, median=value)
        else:
            table.values((name,), {metric.name: value})
    if hidden := sum(
        (name, line.metrics["metric"].name) in taken and not line.fields.get("sample_ns")
        for name, line in zip(_names(lines), lines, strict=True)
    ):
        warnings = [*warnings, f"{counted(hidden, 'line')} without samples gave way to those with"]
    extra = {m.name: m for line in lines for m in line.metrics.values() if m.name not in STANDARD.metrics}
    return standard_run(
        {"system": system, "warnings": warnings + table.warnings}, [table.build()], extra.values()
    )


def _names(lines: Sequence[_Line]) -> list[str]:
    seen: dict[tuple[str, str, str], set[str]] = {}
    for line in lines:
        for field in _QUALIFIERS:
            seen.setdefault((line.workload, line.fields["metric"], field), set()).add(
                str(line.fields.get(field))
            )
    varying = {(workload, field) for (workload, _, field), values in seen.items() if len(values) > 1}
    return [
        "/".join(
            [
                name,
                *(
                    f"{f}={entry[f]}"
                    for f in _QUALIFIERS
                    if (name, f) in varying and entry.get(f) is not None
                ),
            ]
        )
        for entry, name, _ in lines
    ]

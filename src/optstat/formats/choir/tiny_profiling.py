"""Read `tiny.profiling.metric/v1`, a JSON Lines format with one metric of one workload on each line.

The Choir compiler writes its benchmark results in this form too, and so do some other benchmarks.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from optstat.formats.reading.json_lines import parsed_lines
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.model.building import TableBuilder
from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.registry import Registry
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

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
# These fields tell apart lines with the same workload. Each one that varies is added to the row's name.
_QUALIFIERS = (
    *("suite", "path", "allocator", "allocator_mode", "phase", "stat_kind", "count_kind"),
    *("operation", "state_bytes", "records", "process_state", "cache_state"),
)
_KNOWN_NUMBERS = {
    *_NUMBERS,
    *_QUALIFIERS,
    *("id", "warmup", "evals", "observed_khz"),  # These say how a figure was measured.
    *("p75_ns", "p95_ns", "p99_ns", "total_ns"),  # These follow from the samples.
}


class _MetricLine(NamedTuple):
    """A _MetricLine is one checked line: its JSON fields, its workload, and the metrics that it holds."""

    fields: dict[str, Any]
    workload: str
    metrics: dict[str, Metric]  # by the field that holds each; the line's own is under "metric"


FORMAT = Format(head_has(rb'"schema"\s*:\s*"tiny\.profiling\.metric/|"event"\s*:\s*"run_start"'))


def read(request: Request) -> list[Run]:
    """Read a `tiny.profiling.metric/v1` file, and return a Run for each value of its `system` field.

    Lines without that field go into a Run that is named after the file.
    """
    declared = Registry()
    lines = [line for _, line in parsed_lines(request.path, lambda entry: _parsed(entry, declared))]
    systems: dict[str, list[_MetricLine]] = {}
    for line in filter(None, lines):
        systems.setdefault(line.fields.get("system") or request.system, []).append(line)
    if not systems:
        raise OptstatError(f'{request.path}: no line has the schema "{SCHEMA}"')
    others = lines.count(None)
    warnings = [f"passed over {counted(others, 'line')} of another or no schema"] if others else []
    return [_run_of(system, system_lines, warnings) for system, system_lines in systems.items()]


def _check(entry: dict[str, Any]) -> None:
    """Raise if a line lacks a field that it needs, or has a field of the wrong type."""
    texts = ["family", "metric", "unit", "name"]
    if "system" in entry:
        texts.append("system")
    for name in texts:
        if not isinstance(entry.get(name), str):
            raise OptstatError(f'the line needs the field "{name}", as text')
    samples = entry.get("sample_ns") or []
    if not isinstance(samples, list):
        raise OptstatError('"sample_ns" must be a list of numbers')
    numbers = [(name, entry.get(name)) for name in _NUMBERS] + [("sample_ns", sample) for sample in samples]
    for name, value in numbers:
        if value is not None and not (type(value) in (int, float) and abs(value) < 1e38):
            raise OptstatError(f'"{name}" must be a number, not {value!r:.60}')
    for name in _COUNTS:
        if entry.get(name) and (type(entry[name]) is not int or entry[name] < 0):
            raise OptstatError(f'"{name}" must be a whole number of 0 or more, not {entry[name]}')
    if not samples and all(entry.get(name) is None for name in ("median_ns", "value", "floor")):
        raise OptstatError('has none of "median_ns", "sample_ns", "value" and "floor"')


def _parsed(entry: dict[str, Any], declared: Registry) -> _MetricLine | None:
    """Check one JSON line of a `tiny.profiling.metric/v1` file, and return its fields, workload and metrics.

    The metrics are also added to the registry `declared`. Return None if the line's `schema` field names
    another format, and raise if the line is invalid.
    """
    if entry.get("schema") != SCHEMA:
        return None
    _check(entry)
    is_timing = entry["family"] == "timing"
    main_metric = STANDARD.metrics.get(entry["metric"]) or Metric(
        entry["metric"],
        type="float" if is_timing else "integer",
        unit=entry["unit"],
        better="lower" if is_timing else None,
        noisy=is_timing,
    )
    if main_metric.name == "name":
        raise OptstatError("'name' is reserved and cannot name a metric")
    if main_metric.unit != entry["unit"]:
        raise OptstatError(f"the unit of {main_metric.name} is {main_metric.unit}, not {entry['unit']!r:.60}")
    metrics = {"metric": main_metric}
    for name, unit in {**_ALLOCATIONS, "measured": entry["unit"]}.items():
        if entry.get(name) is not None:
            label = f"{main_metric.name}_measured" if name == "measured" else name
            metrics[name] = STANDARD.metrics.get(label) or Metric(
                label, type="float", unit=unit, better="lower", noisy=True, of_build=main_metric.of_build
            )
    for metric in metrics.values():
        declared.declare(metric)
    # "name" is the workload, except that Choir puts the system in it and the allocator's benchmark only
    # repeats the metric there.
    if "system" not in entry and entry["name"] != entry["metric"]:
        workload = entry["name"]
    else:
        workload = entry.get("workload_name") or entry.get("workload") or entry["name"]
    return _MetricLine(entry, str(workload), metrics)


def _run_of(system: str, lines: Sequence[_MetricLine], warnings: list[str]) -> Run:
    """Build the Run of one system from its parsed lines, with their measurements in a `benchmark` table.

    A line is stored as raw samples if it has them, and otherwise as a summary or a single value. `warnings`
    become warnings of the Run.
    """
    table = TableBuilder("benchmark", ("name",))
    sample_counts = Counter[tuple[str, str]]()
    names = _row_names(lines)
    for name, (entry, _, metrics) in zip(names, lines, strict=True):
        metric = metrics["metric"]
        count = next((entry[field] for field in _COUNTS if entry.get(field) is not None), None)
        value = entry.get("value", entry.get("floor"))
        table.values(
            (name,), {declared.name: entry[field] for field, declared in metrics.items() if field != "metric"}
        )
        if entry.get("sample_ns"):
            for sample in entry["sample_ns"]:  # a file that was appended to pools its runs
                table.sample((name,), sample_counts[name, metric.name], {metric.name: sample})
                sample_counts[name, metric.name] += 1
        elif entry.get("median_ns") is not None and (count != 0 or entry["median_ns"]):
            # Choir writes 0 for what it did not measure.
            spread = {field: entry.get(source) or None for field, source in _SUMMARY.items()}
            table.summary((name,), metric.name, count=count, **spread | {"median": entry["median_ns"]})
        elif value is not None and metric.noisy:
            table.summary((name,), metric.name, count=count, median=value)
        else:
            table.values((name,), {metric.name: value})
    if hidden := sum(
        (name, line.metrics["metric"].name) in sample_counts and not line.fields.get("sample_ns")
        for name, line in zip(names, lines, strict=True)
    ):
        note = (
            f"passed over {counted(hidden, 'line')} without samples: other lines have samples of that metric"
        )
        warnings = [*warnings, note]
    if surplus := sum(_surplus_figures(line.fields) for line in lines):
        note = f'passed over {counted(surplus, "figure")} in "value" or "floor": the line has another figure'
        warnings = [*warnings, note]
    unknown = [
        field
        for line in lines
        for field, value in line.fields.items()
        if type(value) in (int, float) and field not in _KNOWN_NUMBERS
    ]
    if unknown:
        amount = counted(len(unknown), "figure")
        warnings = [*warnings, f"passed over {amount} in other fields: {some_of(dict.fromkeys(unknown))}"]
    gaps = gaps_meta(passed_over=[f"lines without samples of {system}"] if hidden else [])
    extra = {
        declared.name: declared
        for line in lines
        for declared in line.metrics.values()
        if declared.name not in STANDARD.metrics
    }
    return standard_run(
        {"system": system, "warnings": warnings + table.warnings, **gaps}, [table.build()], extra.values()
    )


def _surplus_figures(entry: dict[str, Any]) -> int:
    """Return how many of a line's `value` and `floor` are neither stored nor a repeat of its median."""
    count = next((entry[field] for field in _COUNTS if entry.get(field) is not None), None)
    median = entry.get("median_ns")
    is_timed = entry.get("sample_ns") or (median is not None and (count != 0 or median))
    stored = median if is_timed else entry.get("value", entry.get("floor"))
    return sum(entry.get(name) not in (None, stored) for name in ("value", "floor"))


def _row_names(lines: Sequence[_MetricLine]) -> list[str]:
    """Return, for each line, the name of the table row that it belongs to.

    The name is the line's workload. If lines with the same workload and metric differ in a descriptive field
    such as `allocator` or `phase`, that field is appended to tell them apart, as in `parse/phase=warm`.
    """
    seen: dict[tuple[str, str, str], set[str]] = {}
    for line in lines:
        for field in _QUALIFIERS:
            seen.setdefault((line.workload, line.fields["metric"], field), set()).add(
                str(line.fields.get(field))
            )
    varying = {(workload, field) for (workload, _, field), values in seen.items() if len(values) > 1}
    names = []
    for entry, workload, _ in lines:
        qualifiers = [
            f"{field}={entry[field]}"
            for field in _QUALIFIERS
            if (workload, field) in varying and entry.get(field) is not None
        ]
        names.append("/".join([workload, *qualifiers]))
    return names

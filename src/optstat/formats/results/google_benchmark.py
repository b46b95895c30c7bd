"""Read the JSON of Google Benchmark, a library for timing small pieces of C++.

The file has an entry for each repetition of each benchmark, and "aggregate" entries such as their mean.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import (
    SUMMARY_FIELDS,
    number_series,
    results_run,
    scaled,
    summary_frame,
    time_metric,
    typed_document,
    unreserved_name,
)
from optstat.model.columns import INTERNAL, Metric
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, some_of
from optstat.model.units import TIME_NS

_TIMES = {"real_time": "Wall time of one iteration.", "cpu_time": "CPU time of one iteration."}
_TEXTS = ("name", "run_name", "run_type", "aggregate_name", "time_unit", "error_message", "skip_message")
# Every other field of an entry is a time or a user's counter, and becomes a metric.
_NO_COUNTERS = (
    *_TEXTS,
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads"),
    *("iterations", "aggregate_unit", "error_occurred", "skipped", "label"),
    *("cpu_coefficient", "real_coefficient", "big_o", "rms"),
)
_CACHE_KINDS = {"Data": "d", "Instruction": "i"}
_SUFFIX = r"_(mean|median|stddev|cv|BigO|RMS)$"
_AGGREGATE, _COUNT = f"{INTERNAL}aggregate", f"{INTERNAL}count"


class _Document(msgspec.Struct):
    """A _Document holds the parts of the file that optstat reads."""

    benchmarks: list[dict[str, Any]]
    context: dict[str, Any] = {}


FORMAT = Format(head_has(rb'"benchmarks"\s*:\s*\[\s*[\]{]'))


def read(request: Request) -> list[Run]:
    """Read Google Benchmark's JSON output, and return one Run with a row for each benchmark.

    Each repetition of a benchmark becomes a sample. If the file has only statistics for a benchmark, such as
    the mean and median, those are stored instead.
    """
    document = typed_document(request.path, _Document)
    return [run_of_entries(request, document.benchmarks, document.context)]


def run_of_entries(
    request: Request, entries: list[dict[str, Any]], context: dict[str, Any], warnings: Sequence[str] = ()
) -> Run:
    """Return the Run for the `benchmarks` and the `context` of Google Benchmark's JSON."""
    if not entries:
        raise OptstatError(f"{request.path}: holds no result")
    frame, metrics, unreadable = _entries(request, entries)
    is_single = pl.col(_AGGREGATE).is_null()
    # Aggregates stand in only where the repetitions were left out.
    only_aggregated = frame.filter(~is_single.any().over("name"), ~pl.col(_AGGREGATE).is_in(["BigO", "RMS"]))
    names = only_aggregated.group_by("name", maintain_order=True).agg(pl.col(_COUNT).max())
    repeats = only_aggregated.height - only_aggregated.n_unique(["name", _AGGREGATE])
    by_field = {
        field: names.select("name").join(
            only_aggregated.filter(pl.col(_AGGREGATE) == aggregate).unique("name", keep="first"),
            on="name",
            how="left",
            maintain_order="left",
        )
        for aggregate, field in SUMMARY_FIELDS.items()
    }
    summaries = summary_frame(
        names.select("name"),
        {
            metric.name: {
                "count": names[_COUNT],
                **{field: rows[metric.name] for field, rows in by_field.items()},
            }
            for metric in metrics
        },
    )
    singles = frame.filter(is_single).drop(_AGGREGATE, _COUNT)
    unusable = names["name"].filter(
        by_field["mean"]["status"].is_null() & by_field["median"]["status"].is_null()
    )
    warnings = list(warnings)
    if unreadable:
        warnings.append(f"left out {counted(unreadable, 'value')} without a finite number")
    if repeats:
        warnings.append(f"left out {counted(repeats, 'aggregate')} whose name came earlier in the file")
    if custom := frame.filter(~pl.col(_AGGREGATE).is_in([*SUMMARY_FIELDS, "cv"]))[_AGGREGATE].to_list():
        warnings.append(f"left out {counted(len(custom), 'aggregate')}: {some_of(dict.fromkeys(custom))}")
    if unusable.len():
        warnings.append(
            f"{counted(unusable.len(), 'benchmark')} without repetitions, mean or median: {some_of(unusable)}"
        )
    if context.get("cpu_scaling_enabled") is True:
        warnings.append("CPU frequency scaling was on, which adds noise")
    facts = {"time": "date", "host": "host_name", "commit": "commit"}
    meta: dict[str, Any] = {name: str(context[field]) for name, field in facts.items() if field in context}
    meta["environment"] = _environment(context) or None
    if any(entry.get("time_unit") not in (None, "ns") for entry in entries):
        meta["converted_units"] = [metric.name for metric in metrics if metric.name in _TIMES]
    repetitions = pl.concat([singles, names.select("name", status=pl.lit("ok"))], how="diagonal")
    return results_run(
        request,
        repetitions,
        ["name"],
        metrics,
        meta | {"warnings": warnings},
        summaries=summaries,
        share_a_process=True,
    )


def _environment(context: dict[str, Any]) -> Environment:
    """Return what the file's `context` says of the machine and the build."""
    caches = context.get("caches")
    sizes = [
        f"L{cache.get('level')}{_CACHE_KINDS.get(str(cache.get('type')), '')} {cache['size'] // 1024} KiB"
        for cache in (caches if isinstance(caches, list) else ())
        if isinstance(cache, dict) and type(cache.get("size")) is int
    ]
    return environment(
        host=context.get("host_name"),
        cpu_count=context.get("num_cpus"),
        cpu_caches=together(sizes),
        # With frequency scaling, this is whatever rate the CPU had when the program started.
        cpu_mhz=None if context.get("cpu_scaling_enabled") is True else context.get("mhz_per_cpu") or None,
        build_type=context.get("build_type"),
        library_build=context.get("library_build_type"),
    )


def _entries(request: Request, entries: list[dict[str, Any]]) -> tuple[pl.DataFrame, list[Metric], int]:
    """Return a frame with a row for each entry in Google Benchmark's JSON, and the Metrics of its columns.

    An entry is one repetition of a benchmark, or an aggregate such as the mean. The frame has the columns
    `name`, `status` and `message`, and the measurements, with times in ns. Two internal columns hold the kind
    of aggregate (null for a repetition) and the number of repetitions. Last comes the count of the
    values that are no finite number, in the repetitions or in the means and medians that stand in for them.
    """

    def column(field: str) -> list[Any]:
        return [entry.get(field) for entry in entries]

    raw = pl.DataFrame(
        [
            *(
                pl.Series(
                    field, [value if type(value) is str else None for value in column(field)], pl.String
                )
                for field in _TEXTS
            ),
            *(
                pl.Series(field, [value is True for value in column(field)])
                for field in ("error_occurred", "skipped")
            ),
            *(number_series(field, column(field)) for field in ("repetitions", "iterations", "family_index")),
        ]
    )
    units = raw["time_unit"].fill_null("ns")
    if (is_nameless := raw["name"].is_null()).any():
        raise OptstatError(f'{request.path}: benchmark {is_nameless.arg_true()[0]} has no "name"')
    if (is_unknown := ~units.is_in(TIME_NS.keys())).any():
        raise OptstatError(f'{request.path}: benchmark {is_unknown.arg_true()[0]} has an unknown "time_unit"')
    fields = dict.fromkeys(
        [*_TIMES, *(field for shape in dict.fromkeys(map(tuple, entries)) for field in shape)]
    )
    values = [
        number_series(unreserved_name(field), column(field)) for field in fields if field not in _NO_COUNTERS
    ]

    # Old versions tell an aggregate only by the end of its name.
    name, stem = pl.col("name"), pl.col("name").str.replace(_SUFFIX, "")
    has_siblings = (stem + "_stddev").is_in(name.implode()) | (stem + "_RMS").is_in(name.implode())
    is_aggregate = (pl.col("run_type") == "aggregate").fill_null(has_siblings)
    aggregate = pl.col("aggregate_name").fill_null(pl.when(is_aggregate).then(name.str.extract(_SUFFIX)))
    benchmark = pl.coalesce("run_name", pl.when(aggregate.is_not_null()).then(stem), name)
    namesake = pl.col("family_index").rank("dense").over(benchmark)
    frame = raw.select(
        aggregate.alias(_AGGREGATE),
        pl.coalesce("repetitions", pl.when(pl.col("run_type").is_not_null()).then("iterations")).alias(
            _COUNT
        ),
        name=pl.when(namesake > 1).then(pl.format("{}#{}", benchmark, namesake)).otherwise(benchmark),
        status=pl.when("error_occurred")
        .then(pl.lit("failed"))
        .when("skipped")
        .then(pl.lit("skipped"))
        .otherwise(pl.lit("ok")),
        message=pl.coalesce("error_message", "skip_message"),
    ).hstack(values)
    factor = pl.lit(units.replace_strict(TIME_NS, return_dtype=pl.Float64))
    metrics = [_declaration(series) for series in values if series.count()]
    frame = frame.with_columns(scaled(pl.col(time), factor).alias(time) for time in _TIMES)
    counters = (field for field in fields if field not in _NO_COUNTERS)
    is_single = pl.col(_AGGREGATE).is_null()
    stands_in = pl.col(_AGGREGATE).is_in(["mean", "median"]) & ~is_single.any().over("name")
    is_read = frame.select(is_single | stands_in).to_series()
    unreadable = sum(
        entries[place].get(field) is not None
        for field, series in zip(counters, values, strict=True)
        for place in (series.is_null() & is_read).arg_true()
    )
    return frame.drop(series.name for series in values if not series.count()), metrics, unreadable


def _declaration(values: pl.Series) -> Metric:
    name = values.name
    if name in _TIMES:
        return time_metric(name, _TIMES[name])
    if name.endswith("_per_second"):
        unit = f"{name.removesuffix('_per_second')}/s"
        return Metric(name, unit=unit, better="higher", aggregate="geomean", noisy=True)
    if name in ("max_bytes_used", "total_allocated_bytes", "net_heap_growth"):
        return Metric(name, unit="bytes", better="lower")
    if name == "allocs_per_iter":
        return Metric(name, better="lower")
    is_size = bool(re.search(r"(?i)size|bytes", name)) and bool((values == values.round()).all())
    return Metric(name, noisy=not is_size)

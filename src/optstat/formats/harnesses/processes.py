"""Build a Run from figures whose samples are grouped by the process that took them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import (
    number_series,
    results_run,
    scaled,
    summary_frame,
    with_namesakes_numbered,
)
from optstat.model.columns import INTERNAL, Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.table import SAMPLE, SUMMARY_FIELDS
from optstat.model.text.wording import counted

_ROW, _METRIC, _VALUE, _FACTOR = (f"{INTERNAL}{name}" for name in ("row", "metric", "value", "factor"))
_NOT_KEYS = ("status", "message")


@dataclass(slots=True)
class Figure:
    """A Figure is what a harness measured of one metric in the benchmark with the number `row`.

    `processes` has the samples of each process. Without any, `summary` has fields of SUMMARY_FIELDS.
    `factor` turns the harness's unit into that of the metric.
    """

    row: int
    metric: Metric
    processes: Sequence[Sequence[Any]] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)
    factor: float = 1


def run_of_figures(
    request: Request, labels: pl.DataFrame, figures: Sequence[Figure], meta: Mapping[str, Any]
) -> Run:
    """Return a Run with a benchmark for each row of `labels`, which has the keys and perhaps the status.

    A benchmark whose keys repeat those of an earlier one has a number after its name, as in `sort#2`.
    """
    if not labels.height:
        raise OptstatError(f"{request.path}: holds no result")
    keys = [name for name in labels.columns if name not in _NOT_KEYS]
    labels = with_namesakes_numbered(labels, keys)
    metrics = list({figure.metric.name: figure.metric for figure in figures}.values())
    sampled = [figure for figure in figures if any(figure.processes)]
    per_process = max((len(samples) for figure in sampled for samples in figure.processes), default=1)
    samples = _samples(sampled, per_process)
    repetitions = (
        labels.with_row_index(_ROW)
        .join(samples, on=_ROW, how="left", maintain_order="left_right")
        .with_columns(pl.col(SAMPLE).fill_null(0))
        .drop(_ROW)
    )
    repetitions = repetitions.with_columns(
        pl.col(metric.name).round().cast(pl.Int64, strict=False)
        for metric in metrics
        if metric.type == "integer" and metric.name in repetitions.columns
    )
    summaries = _summaries([figure for figure in figures if not any(figure.processes)], labels.select(keys))
    taken = sum(len(each) for figure in sampled for each in figure.processes)
    if lost := taken - sum(column.count() for column in samples.drop(_ROW, SAMPLE)):
        warning = f"left out {counted(lost, 'sample')} without a finite number"
        meta = {**meta, "warnings": [*meta.get("warnings", ()), warning]}
    has_processes = any(len(figure.processes) > 1 for figure in sampled)
    meta = {**meta, "samples_per_process": per_process if has_processes else None}
    meta["printed_means"] = (
        list(dict.fromkeys(figure.metric.name for figure in sampled if sum(map(len, figure.processes)) > 1))
        or None
    )
    return results_run(request, repetitions, keys, metrics, meta, summaries=summaries, share_a_process=True)


def _samples(figures: Sequence[Figure], per_process: int) -> pl.DataFrame:
    """Return a frame with a row for each sample of each benchmark, and a column for each metric.

    Each process has `per_process` sample numbers to itself, even if it took fewer samples.
    """
    taken = [
        (figure, place * per_process, samples)
        for figure in figures
        for place, samples in enumerate(figure.processes)
        if samples
    ]
    long = pl.DataFrame(
        [(figure.row, figure.metric.name, figure.factor, first, len(each)) for figure, first, each in taken],
        {_ROW: pl.UInt32, _METRIC: pl.String, _FACTOR: pl.Float64, SAMPLE: pl.Int64, _VALUE: pl.Int64},
        orient="row",
    )
    long = long.with_columns(pl.int_ranges(SAMPLE, pl.col(SAMPLE) + pl.col(_VALUE))).explode(SAMPLE)
    values = number_series(_VALUE, [value for _, _, samples in taken for value in samples])
    long = long.with_columns(scaled(pl.lit(values), pl.col(_FACTOR)).alias(_VALUE)) if taken else long.clear()
    return long.pivot(_METRIC, index=[_ROW, SAMPLE], values=_VALUE).sort(_ROW, SAMPLE)


def _summaries(figures: Sequence[Figure], keys: pl.DataFrame) -> pl.DataFrame | None:
    """Return the frame `keys` with a column of summaries for each metric, or None without `figures`."""
    by_metric: dict[str, dict[int, Figure]] = {}
    for figure in figures:
        by_metric.setdefault(figure.metric.name, {})[figure.row] = figure

    def statistic(name: str, by_row: dict[int, Figure]) -> pl.Series:
        """Return one statistic of a metric for every benchmark, in the metric's unit."""
        values = number_series(name, [figure.summary.get(name) for figure in by_row.values()])
        factors = pl.Series(
            [1 if name == "count" else each.factor for each in by_row.values()], dtype=pl.Float64
        )
        given = pl.select(scaled(pl.lit(values), pl.lit(factors))).to_series()
        return pl.repeat(None, keys.height, dtype=pl.Float64, eager=True).scatter(list(by_row), given)

    statistics = {
        metric: {name: statistic(name, by_row) for name in SUMMARY_FIELDS}
        for metric, by_row in by_metric.items()
    }
    return summary_frame(keys, statistics) if statistics else None

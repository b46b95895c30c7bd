"""The charts that show how the samples of noisy metrics are spread, in one Run or on both sides of a diff."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.compare.match.cells import CELL, samples_by_cell
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.query.flat_views import metrics_of
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.run import Run
from optstat.model.table import ROW, Shape, Table
from optstat.model.text.figures import amount
from optstat.report.charts import kinds
from optstat.report.charts.axis_labels import MOST_ROWS, axis_labels
from optstat.report.dialects.blocks import Chart, Listed
from optstat.report.failing_rows import FAILS
from optstat.report.layout_spread import spread_text

_MOST_SAMPLES = 60  # that are drawn for one side of one row
_SAMPLES = Shape("sample")


def run_sample_charts(run: Run) -> list[Chart]:
    """Return a chart for each table of a Run that shows how its repeated measurements (samples) scatter.

    Each chart shows the table's first metric that has samples. A table gets no chart if it has no such
    metric, or if it describes the compiler's work rather than the compiled program.
    """
    charts = []
    for table in run.tables.values():
        metrics = metrics_of(table, run.registry)
        sampled = [metric for metric in metrics if _SAMPLES in table.shapes_of(metric.name)]
        if sampled and not traits_of(table.name).describes_build:
            charts += _samples_around_medians(table, sampled[0])
    return charts


def change_charts(metric_diff: MetricDiff, rows: pl.DataFrame) -> list[Chart]:
    """Return a chart of how much a metric changed from base to head in each of `rows`.

    For each row, the chart shows the change in percent, its confidence interval, and the single measurements
    of base and head. `rows` comes from `failing_first`, and needs an added column `label` with the text
    for the axis. Return [] if there is neither an interval nor a single measurement to draw.
    """
    sides = (("base", metric_diff.pairing.base, BASE_ROW), ("head", metric_diff.pairing.head, HEAD_ROW))
    samples = pl.concat(
        samples_by_cell(table, metric_diff.metric, rows, row).select(CELL, VALUE, side=pl.lit(side))
        for side, table, row in sides
    )
    samples = samples.join(rows, on=CELL).select(
        "label", "side", change=pl.col(VALUE) / pl.col("base").cast(pl.Float64) - 1
    )
    counts = {(label, side): count for label, side, count in samples.group_by("label", "side").len().rows()}

    def note(row: dict[str, Any]) -> str:
        words = ["fails the gate" if row[FAILS] else "untested" if row["untested"] else row["verdict"]]
        if any(sizes := [counts.get((row["label"], side), 0) for side in ("base", "head")]):
            words.append(f"n = {sizes[0]:,} and {sizes[1]:,}")
        if (row["layouts"] or 0) > 1:
            spread = spread_text(row["layout_spread"], row["layout_spread_high"])
            words.append(f"{spread} between {row['layouts']} layouts")
        return "; ".join(words)

    changes = rows.select(
        "label",
        pl.col("verdict").cast(pl.String),
        note=pl.Series(list(map(note, rows.to_dicts())), dtype=pl.String),
        change=pl.col("ratio") - 1,
        low=pl.col("ratio_low") - 1,
        high=pl.col("ratio_high") - 1,
    )
    name = metric_diff.metric.name
    caption = f"The largest changes in {name} with 95% intervals, and the samples of base (○) and head (●)"
    charts = kinds.intervals(changes, thinned(samples, "change", ["label", "side"]), caption)
    return [chart._replace(listed=Listed(metric_diff, rows)) for chart in charts]


def _samples_around_medians(table: Table, metric: Metric) -> list[Chart]:
    """Return a chart of how far, in percent, each sample of a metric lies from the median of its table row.

    Only the rows with the largest medians are drawn. The list is empty if there is no sample to draw.
    """
    medians = summarise(table, metric).filter(pl.col(VALUE) > 0).sort(VALUE, descending=True).head(MOST_ROWS)
    labels = medians.select(ROW, median=VALUE)
    labels = labels.with_columns(label=axis_labels(table.rows[medians[ROW]], table.keys))
    samples = table.numbered(_SAMPLES, [metric.name]).join(labels, on=ROW)
    samples = samples.select("label", side=pl.lit("head"), change=pl.col(metric.name) / pl.col("median") - 1)
    notes = [f"median {amount(median, metric, with_unit=True)}" for median in labels["median"]]
    nothing = pl.lit(None, pl.Float64)
    rows = labels.select(
        "label",
        verdict=pl.lit(""),
        note=pl.Series(notes, dtype=pl.String),
        change=nothing,
        low=nothing,
        high=nothing,
    )
    return kinds.intervals(
        rows, thinned(samples, "change", ["label"]), f"Samples of {metric.name}, around each row's median"
    )


def thinned(samples: pl.DataFrame, value: str, group: Sequence[str]) -> pl.DataFrame:
    """Return an evenly spaced subset of the samples, which is small enough to draw.

    The samples of each `group` are sorted by their `value`, and every Nth is kept. The smallest and the
    largest are always kept.
    """
    place, count = pl.int_range(pl.len()).over(group), pl.len().over(group)
    ordered = samples.drop_nulls().sort(value, *group)
    return ordered.filter((place % (count // _MOST_SAMPLES + 1) == 0) | (place == count - 1))

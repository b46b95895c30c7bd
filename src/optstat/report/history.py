"""The report of `optstat history`: the steps that were found in a series of Runs."""

from typing import Any

import numpy as np
import polars as pl

from optstat.compare.history import History
from optstat.compare.match.cells import dimension_column
from optstat.compare.output_rows import OutputRows
from optstat.compare.series.gathering import Series
from optstat.model.columns import INTERNAL
from optstat.model.query.summaries import VALUE
from optstat.model.table import ROW
from optstat.model.text.figures import amount, display_scale, percent
from optstat.model.text.wording import SHORT_ID, counted, some_of
from optstat.report.charts import kinds
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Chart,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Verdict,
    omitted,
)
from optstat.report.dialects.escaping import printable
from optstat.report.dialects.machine import Rows
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.labels import TONES, joined_labels, label_grid, metric_title, with_direction

_SPARK_LEVELS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 24
_MOST_DETAILED = 4  # metrics whose steps are listed; the others are only named
_MOST_NAMED = 30
_MOST_CHARTS = 6  # for each metric
_MOST_TOLD = 6  # steps that the key of one chart names
_PART = f"{INTERNAL}part"
_CAPTION_WIDTH = 120


def history_report(history: History, options: OutputOptions) -> Report:
    """Return the Report of `optstat history`, which lists where values jumped in a sequence of Runs."""

    def steps() -> list[OutputRows]:
        return [series.output_rows(options.top) for series in history.internal.series]

    def nested_steps() -> list[pl.DataFrame]:
        return [rows.nested() for rows in steps()]

    return Report(
        blocks=lambda top: _history_blocks(history, top, with_charts=options.is_page),
        document=lambda: {
            "changes": Rows(nested_steps()),
            "inputs": Rows([history.internal.inputs]),
            "warnings": history.warnings,
        },
        flat_rows=lambda: [rows.flat() for rows in steps()],
        nested_rows=nested_steps,
        warnings=history.warnings,
    )


def _history_blocks(history: History, top: int, *, with_charts: bool) -> list[Block]:
    """Lay out a History for people: the number of lasting jumps in its values, then the jumps by metric.

    The first few metrics that have jumps each list their `top` largest, with the regressions first. The
    other metrics are only named, and each listed jump gets a one-line text plot. With `with_charts`, all are
    listed, the first are drawn as charts, and the steady series follow.
    """
    inputs, all_series = history.internal.inputs, history.internal.series
    stepped = [series for series in all_series if series.steps.height]
    step_count = sum(series.steps.height for series in stepped)
    watched = sum(series.points.n_unique(series.identity) for series in all_series)
    is_worse = any("regressed" in series.steps["verdict"] for series in stepped)
    answer = Span(counted(step_count, "step") if step_count else "No step", "strong")
    blocks: list[Block] = [
        Heading(f"{inputs['system'][0]} → {inputs['system'][-1]}", level=1),
        Verdict(
            [answer, f" in {watched:,} series over {counted(inputs.height, 'input')}"],
            "bad" if is_worse else "plain",
        ),
    ]
    stepped.sort(key=lambda series: "regressed" not in series.steps["verdict"])
    metrics = [series.metric for series in all_series]
    detailed = stepped if with_charts else stepped[:_MOST_DETAILED]
    for series in detailed:
        title = metric_title(series.table, series.metric, metrics)
        count = counted(series.steps.height, "step")
        steps = series.steps.sort(pl.col("verdict") != "regressed", maintain_order=True)
        blocks.append(Heading(f"{with_direction(title, series.metric)}: {count}"))
        if top:
            blocks.append(_steps_grid(series, steps.head(top), with_sparklines=not with_charts))
            blocks += omitted(steps.height - top)
        if with_charts and series in stepped[:_MOST_DETAILED]:
            blocks += _timelines(series, steps)
    if with_charts and not stepped:
        blocks += _timelines(all_series[0], all_series[0].points)
    if others := [f"{series.metric.name} ({series.steps.height:,})" for series in stepped[len(detailed) :]]:
        blocks.append(Heading("Steps in other metrics (--metric NAME)"))
        blocks.append(Paragraph([some_of(others, _MOST_NAMED)], indent=1))
    for series in all_series if with_charts and top else ():
        grid = _all_series_grid(series, top)
        blocks += [Heading(f"Every series of {metric_title(series.table, series.metric, metrics)}"), grid]
        blocks += omitted(series.points.n_unique(series.identity) - top)
    return blocks


def _all_series_grid(series: Series, top: int) -> Grid:
    """Return a grid with a small plot of each of the first `top` items, with those that regressed first."""
    identity, value = series.identity, pl.col(VALUE).cast(pl.Float64)
    width = pl.min_horizontal(pl.len(), _SPARK_WIDTH).over(identity)
    part = pl.int_range(pl.len()).over(identity) * width // pl.len().over(identity)
    points = series.points.sort("index", maintain_order=True).with_columns(part.alias(_PART))
    medians = points.group_by(*identity, _PART, maintain_order=True).agg(value.median())
    height = ((value - value.min()) / (value.max() - value.min())).over(identity).fill_nan(0).fill_null(0)
    level = pl.lit(_SPARK_LEVELS).str.slice((height * (len(_SPARK_LEVELS) - 1)).round().cast(pl.Int64), 1)
    plots = medians.with_columns(plot=level).group_by(identity).agg(pl.col("plot").str.join())
    rows = points.group_by(identity, maintain_order=True).agg(first=pl.first(VALUE), last=pl.last(VALUE))
    rows = rows.join(plots, on=identity, maintain_order="left").with_columns(steps=0, worse=False)
    if series.steps.height:
        counts = series.steps.group_by(identity).agg(
            steps=pl.len(), worse=(pl.col("verdict") == "regressed").any()
        )
        rows = rows.update(counts.cast(rows.select(counts.columns).schema), on=identity)
    rows = rows.sort("worse", "steps", descending=True, maintain_order=True).head(top)
    columns, names = _label_grid(series, rows)

    def verdict_of(steps: int, is_worse: bool) -> Cell:
        if is_worse:
            return Span("regressed", "bad")
        if not steps:
            return "steady"
        return "improved" if series.metric.better else "changed"

    cells: list[list[Cell]] = [
        [
            *name,
            *(amount(value, series.metric) for value in ends),
            f"{steps:,}",
            Span(plot, "faint"),
            verdict_of(steps, is_worse),
        ]
        for name, (*ends, steps, plot, is_worse) in zip(
            names, rows.select("first", "last", "steps", "plot", "worse").rows(), strict=True
        )
    ]
    columns += [
        *map(GridColumn, ("first", "last", "steps")),
        GridColumn("values", "word"),
        GridColumn("verdict", "word"),
    ]
    return Grid(columns, cells)


def _steps_grid(series: Series, steps: pl.DataFrame, *, with_sparklines: bool) -> Grid:
    """Return a grid of the `steps` (lasting jumps) in a metric, with the values before and after each.

    The last column is a one-line plot of the values if `with_sparklines` is set, and the verdict otherwise.
    """
    columns, names = _label_grid(series, steps)
    rows: list[list[Cell]] = []
    for name, step in zip(names, steps.iter_rows(named=True), strict=True):
        if step["ratio"]:
            change = percent(step["ratio"])
        else:
            change = amount(step["after"] - step["before"], series.metric, signed=True)
        place = [str(step["index"]), (step["commit"] or "")[:SHORT_ID] or step["system"]]
        figures = [amount(step[side], series.metric) for side in ("before", "after")]
        last = _sparkline(_points_of(series, step), step["index"]) if with_sparklines else step["verdict"]
        tone = TONES[step["verdict"]]
        rows.append([*name, *place, *figures, Span(change, tone), Span(last, tone)])
    columns += [
        GridColumn("at"),
        GridColumn("commit" if steps["commit"].count() else "input", "label"),
        *map(GridColumn, ("before", "after", "change")),
        GridColumn("" if with_sparklines else "verdict", "word"),
    ]
    return Grid(columns, rows)


def _label_grid(series: Series, rows: pl.DataFrame) -> tuple[list[GridColumn], list[list[str]]]:
    """Return the grid columns that identify some `rows` of a Series, and each row's texts in these columns.

    `rows` is a part of `series.steps` or `series.points`. There is a column for each key, such as a
    function's name, and for each dimension of the metric.
    """
    dims = series.metric.dims
    labels = series.labels[rows[ROW]].with_columns(rows[dimension_column(name)].alias(name) for name in dims)
    return label_grid(labels, [*series.keys, *dims])


def _points_of(series: Series, row: dict[str, Any]) -> pl.DataFrame:
    """Return the whole history of one measured item, such as one function, as rows of `series.points`.

    `row` picks the item. It is any one of the item's rows in `series.steps` or `series.points`.
    """
    return series.points.filter(pl.col(name) == row[name] for name in series.identity)


def _sparkline(points: pl.DataFrame, step_index: int) -> str:
    """Return a one-line text plot of the values in `points`, such as `▁▁▂╎▇█▇`.

    The dashed bar marks a jump in the values. It goes before the point whose `index` is `step_index`.
    """
    values = points[VALUE].cast(pl.Float64).to_numpy()
    count_before = int((points["index"] < step_index).sum())
    width = min(len(values), _SPARK_WIDTH)
    width_before = min(max(round(width * count_before / len(values)), 1), width - 1)
    parts = [
        *np.array_split(values[:count_before], width_before),
        *np.array_split(values[count_before:], width - width_before),
    ]
    medians = np.array([np.median(part) for part in parts])
    heights = (medians - medians.min()) / (np.ptp(medians) or 1) * (len(_SPARK_LEVELS) - 1)
    text = "".join(_SPARK_LEVELS[round(height)] for height in heights)
    return f"{text[:width_before]}╎{text[width_before:]}"


def _timelines(series: Series, rows: pl.DataFrame) -> list[Chart]:
    """Return a chart of the history of each of the first few items, such as functions, that occur in `rows`.

    `rows` is a part of `series.steps` or `series.points`. Each chart plots the item's value for every input,
    and marks where it jumps.
    """
    chosen = rows.unique(series.identity, keep="first", maintain_order=True).head(_MOST_CHARTS)
    _, names = _label_grid(series, chosen)
    charts = []
    for name, row in zip(joined_labels(names, _CAPTION_WIDTH), chosen.iter_rows(named=True), strict=True):
        points = _points_of(series, row).select("index", value=pl.col(VALUE).cast(pl.Float64))
        steps = series.steps.filter(pl.col(column) == row[column] for column in series.identity)
        factor, unit = display_scale(points.select(pl.col("value").abs().median()).item(), series.metric)
        steps_so_far = pl.col("index").is_in(steps["index"].implode()).cum_sum()
        points = points.with_columns(pl.col("value") * factor)
        points = points.with_columns(level=pl.median("value").over(steps_so_far))
        caption = f"{name}: {series.metric.name}"
        largest = steps.head(_MOST_TOLD).sort("index").select("ratio", "index").rows()
        told = [
            f"{percent(ratio)} at input {index}" if ratio else f"at input {index}" for ratio, index in largest
        ]
        told += [f"{steps.height - len(told):,} smaller"] * (steps.height > len(told))
        key = f"{counted(steps.height, 'step')}: {'; '.join(told)}" if told else ""
        charts += kinds.timeline(points, key, caption, printable(unit))
    return charts

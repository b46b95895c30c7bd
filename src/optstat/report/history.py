"""A History for people and for programs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from optstat.compare.history import History, Series
from optstat.compare.match.cells import dimension_column
from optstat.model.query.summaries import VALUE
from optstat.model.table import ROW
from optstat.model.text.figures import amount, display_scale, percent
from optstat.model.text.wording import counted, some_of
from optstat.report import charts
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
from optstat.report.dialects.machine import Rows, json_document
from optstat.report.labels import TONES, label_grid

_LEVELS, _SPARK_WIDTH = "▁▂▃▄▅▆▇█", 24
_MOST_CHARTS, _MOST_MARKS, _MOST_DETAILED = 6, 50, 4


def history_json(history: History, top: int | None) -> str:
    inputs, changes = Rows([history.internal.inputs]), Rows(history_frames(history, top, as_csv=False))
    return json_document({"changes": changes, "inputs": inputs, "warnings": history.warnings})


def history_frames(history: History, top: int | None, *, as_csv: bool) -> list[pl.DataFrame]:
    rows = (series.output_rows(top) for series in history.internal.series)
    return [steps.flat() if as_csv else steps.nested() for steps in rows]


def history_blocks(history: History, top: int, *, with_charts: bool = False) -> list[Block]:
    inputs, stepped = (
        history.internal.inputs,
        [series for series in history.internal.series if series.steps.height],
    )
    count = sum(series.steps.height for series in stepped)
    watched = sum(series.points.n_unique(series.identity) for series in history.internal.series)
    is_worse = any("regressed" in series.steps["verdict"] for series in stepped)
    answer = Span(counted(count, "step") if count else "No step", "strong")
    blocks: list[Block] = [
        Heading(f"{inputs['system'][0]} → {inputs['system'][-1]}", level=1),
        Verdict(
            [answer, f" in {watched:,} series over {counted(inputs.height, 'input')}"],
            "bad" if is_worse else "plain",
        ),
    ]
    for series in stepped[:_MOST_DETAILED]:
        metric = series.metric
        is_shared = sum(other.metric.name == metric.name for other in history.internal.series) > 1
        title = (
            f"{series.table}." * is_shared
            + metric.name
            + f" ({metric.better} is better)" * bool(metric.better)
        )
        blocks.append(Heading(f"{title}: {counted(series.steps.height, 'step')}"))
        if with_charts:
            blocks += _charts(series, series.steps)
        blocks += (
            [
                _grid(series, series.steps.head(top), with_plot=not with_charts),
                *omitted(series.steps.height - top),
            ]
            if top
            else []
        )
    if with_charts and not stepped:
        blocks += _charts(history.internal.series[0], history.internal.series[0].points)
    others = [f"{series.metric.name} ({series.steps.height:,})" for series in stepped[_MOST_DETAILED:]]
    return blocks + [
        Heading("Steps in other metrics (--metric NAME)"),
        Paragraph([some_of(others, 30)], 1),
    ] * bool(others)


def _grid(series: Series, steps: pl.DataFrame, *, with_plot: bool) -> Grid:
    columns, names = _labels(series, steps)
    rows: list[list[Cell]] = []
    for name, step in zip(names, steps.iter_rows(named=True), strict=True):
        change = (
            percent(step["ratio"])
            if step["ratio"]
            else amount(step["after"] - step["before"], series.metric, signed=True)
        )
        figures = [amount(step[side], series.metric) for side in ("before", "after")]
        place = [str(step["index"]), (step["commit"] or "")[:12] or step["system"]]
        last = _sparkline(_points(series, step), step["index"]) if with_plot else step["verdict"]
        rows.append(
            [*name, *place, *figures, *(Span(text, TONES[step["verdict"]]) for text in (change, last))]
        )
    place_title = "commit" if steps["commit"].count() else "input"
    titles = [
        GridColumn("at"),
        GridColumn(place_title, "label"),
        *map(GridColumn, ("before", "after", "change")),
    ]
    return Grid([*columns, *titles, GridColumn("" if with_plot else "verdict", "word")], rows)


def _labels(series: Series, rows: pl.DataFrame) -> tuple[list[GridColumn], list[list[str]]]:
    dims = series.metric.dims
    labels = series.labels[rows[ROW]].with_columns(rows[dimension_column(name)].alias(name) for name in dims)
    return label_grid(labels, [*series.keys, *dims])


def _points(series: Series, row: dict[str, Any]) -> pl.DataFrame:
    return series.points.filter(pl.col(name) == row[name] for name in series.identity)


def _sparkline(points: pl.DataFrame, index: int) -> str:
    """With a bar at the step."""
    values, cut = points[VALUE].cast(pl.Float64).to_numpy(), int((points["index"] < index).sum())
    width = min(len(values), _SPARK_WIDTH)
    left = min(max(round(width * cut / len(values)), 1), width - 1)
    parts: Sequence[np.ndarray] = [
        *np.array_split(values[:cut], left),
        *np.array_split(values[cut:], width - left),
    ]
    medians = np.array([np.median(part) for part in parts])
    heights = (medians - medians.min()) / (np.ptp(medians) or 1) * (len(_LEVELS) - 1)
    text = "".join(_LEVELS[round(height)] for height in heights)
    return f"{text[:left]}╎{text[left:]}"


def _charts(series: Series, rows: pl.DataFrame) -> list[Chart]:
    chosen, drawn = rows.unique(series.identity, keep="first", maintain_order=True).head(_MOST_CHARTS), []
    for name, row in zip(_labels(series, chosen)[1], chosen.iter_rows(named=True), strict=True):
        points = _points(series, row).select("index", value=pl.col(VALUE).cast(pl.Float64))
        steps = series.steps.filter(pl.col(column) == row[column] for column in series.identity)
        stretch = pl.col("index").is_in(steps["index"].implode()).cum_sum()
        factor, unit = display_scale(points.select(pl.col("value").abs().median()).item(), series.metric)
        points = points.with_columns(pl.col("value") * factor).with_columns(
            level=pl.median("value").over(stretch)
        )
        # Of steps that lie close, only the largest has room for its figure.
        places, room = steps["index"].to_numpy()[:_MOST_MARKS], np.ptp(points["index"].to_numpy()) / 14
        texts = [
            "" if (np.abs(places[:number] - place) < room).any() else percent(ratio)
            for number, (place, ratio) in enumerate(zip(places, steps["ratio"], strict=False))
        ]
        marks = pl.DataFrame({"index": places, "text": pl.Series(texts, dtype=pl.String)})
        drawn.append(
            charts.timeline(points, marks, f"{' '.join(name)}: {series.metric.name}", printable(unit))
        )
    return drawn

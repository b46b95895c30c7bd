"""Draw each kind of chart.

Whatever a chart says by colour, it also says by place, shape or text. Each function returns one chart, or
none if there is nothing to draw.
"""

import math
from itertools import pairwise

import polars as pl

from optstat.model.text.figures import interval, percent, plain
from optstat.report.charts.drawing import Axis, Mark, Plane, Shape, Tick, Track, Tracks
from optstat.report.dialects.blocks import Chart, Tone
from optstat.report.labels import TONES

_BIN_EDGES = (-50, -20, -10, -5, -2, 0, 2, 5, 10, 20, 50, 100)  # changes in percent
_SAMPLE_HEIGHTS = {"base": 0.18, "head": 0.82}  # in a row, above and below its interval
_MOST_ROOFLINE_LABELS = 20
_SYSTEM_TONES: tuple[Tone, ...] = ("faint", "neutral")
_SYSTEM_SHAPES: tuple[Shape, ...] = ("ring", "dot")


def distribution(cells: pl.DataFrame, metric: str) -> list[Chart]:
    """Return a histogram of the changes in percent of the metric named `metric`, coloured by verdict.

    `cells` has a row for each compared value, with the columns `ratio` (head over base) and `verdict`. Values
    that did not change are left out.
    """
    moved = cells.filter(pl.col("ratio") != 1)
    if not moved.height:
        return []
    inner = (f"{low:+}% to {high:+}%".replace("+0%", "0%") for low, high in pairwise(_BIN_EDGES))
    names = [f"under {_BIN_EDGES[0]}%", *inner, f"over +{_BIN_EDGES[-1]}%"]
    change = (100 * (pl.col("ratio") - 1)).round(9)
    place = pl.sum_horizontal(change >= edge if edge >= 0 else change > edge for edge in _BIN_EDGES)
    counts = moved.group_by("verdict", bin=place).len().sort("bin", "verdict")
    longest = counts.group_by("bin").agg(pl.sum("len")).select(pl.max("len")).item()
    tracks = []
    for number in range(counts["bin"][0], counts["bin"][-1] + 1):
        parts = counts.filter(bin=number).select("verdict", "len", end=pl.col("len").cum_sum()).rows()
        marks = [
            Mark("bar", (end - count) / longest, end=end / longest, tone=TONES.get(verdict, "faint"))
            for verdict, count, end in parts
        ]
        tracks.append(Track(names[number], marks, ", ".join(f"{n:,} {verdict}" for verdict, n, _ in parts)))
    caption = f"Rows by the change in {metric}"
    if moved.height < cells.height:
        caption += f"; {cells.height - moved.height:,} more are equal, or have no ratio"
    return [Chart(caption, Tracks(tracks))]


def intervals(rows: pl.DataFrame, samples: pl.DataFrame, caption: str) -> list[Chart]:
    """Return a chart that shows changes from base to head, each with its confidence interval and samples.

    `rows` has one row for each change, with the columns `label`, `verdict`, `note`, `change`, and the
    interval's bounds `low` and `high`. `samples` has one row for each single measurement, with the columns
    `label`, `side` (`base` or `head`) and `change`. Changes are fractions, so 0.05 means 5%.
    """
    samples = samples.filter(pl.col("change").is_finite())
    if not samples.height and not rows["low"].count():
        return []
    # An interval of few samples may be endless, and is cut off at the edge.
    bounds = pl.concat([rows["low"], rows["high"]]).clip(-1, 1)
    values = pl.concat([pl.Series([0.0]), samples["change"], rows["change"], bounds]).drop_nulls().to_list()
    axis = Axis(min(values), max(values))
    of_row = samples.partition_by("label", as_dict=True)
    tracks = []
    for row in rows.iter_rows(named=True):
        tone, own = TONES.get(row["verdict"], "plain"), of_row.get((row["label"],), samples.clear())
        marks = [
            Mark("ring" if side == "base" else "dot", axis.place(change), _SAMPLE_HEIGHTS[side])
            for side, change in own.select("side", "change").rows()
        ]
        figure = row["note"]
        if row["low"] is not None and row["high"] is not None:
            marks.append(Mark("span", axis.place(row["low"]), end=axis.place(row["high"]), tone=tone))
            figure = f"({interval(1 + row['low'], 1 + row['high'])}) {figure}"
        if row["change"] is not None:
            marks.append(Mark("point", axis.place(row["change"]), tone=tone))
            figure = f"{percent(1 + row['change'])} {figure}"
        tracks.append(Track(row["label"], marks, figure, tone))
    ticks = axis.ticks(lambda change: f"{100 * change:+,.4g}%" if change else "0")
    return [Chart(caption, Tracks(tracks, ticks))]


def bars(rows: pl.DataFrame, caption: str) -> list[Chart]:
    """Return a bar chart with a bar for each row of `rows`.

    `rows` has four columns. `label` names the bar, `system` (such as a compiler's name) sets its colour,
    `value` sets its length, and `text` is written beside it.
    """
    if not rows.height:
        return []
    systems = rows["system"].unique(maintain_order=True).to_list()
    tones = dict(zip(reversed(systems), reversed(_SYSTEM_TONES), strict=False))
    rows = rows.with_columns(share=(pl.col("value") / pl.max("value")).fill_nan(0).fill_null(0).clip(0, 1))
    tracks = [
        Track(
            label if is_first else "",
            [Mark("bar", 0, end=share, tone=tones.get(system, "faint"))],
            f"{text} in {system}" if len(systems) > 1 else text,
        )
        for label, system, share, text, is_first in rows.select(
            "label", "system", "share", "text", is_first=pl.col("label").is_first_distinct()
        ).rows()
    ]
    return [Chart(caption, Tracks(tracks))]


def roofline(rows: pl.DataFrame) -> list[Chart]:
    """Return a roofline chart, which plots each kernel's speed against its arithmetic intensity.

    `rows` has `label`, `system`, `intensity` in FLOP a byte, and `rate` in GFLOP/s.
    """
    rows = rows.filter(pl.col("intensity", "rate").log().is_finite().pipe(pl.all_horizontal))
    if not rows.height:
        return []
    logs = rows.with_columns(pl.col("intensity", "rate").log10()).sort("rate", descending=True)
    intensities, rates = logs["intensity"].to_list(), logs["rate"].to_list()
    peak, bandwidth = rates[0], max(rate - each for rate, each in zip(rates, intensities, strict=True))
    across = Axis(math.floor(min(intensities) - 0.1), math.ceil(max(intensities) + 0.1))
    roof = [(x, min(peak, x + bandwidth)) for x in (across.low, peak - bandwidth, across.high)]
    upward = Axis(math.floor(min(rates[-1], roof[0][1])), math.ceil(peak + 0.05))
    systems = rows["system"].unique(maintain_order=True).to_list()
    shapes = dict(zip(reversed(systems), reversed(_SYSTEM_SHAPES), strict=False))
    labels = logs["label"].unique(maintain_order=True).head(_MOST_ROOFLINE_LABELS)
    numbers = {label: str(number) for number, label in enumerate(labels, 1)}
    key = [f"{number}: {label}" for label, number in numbers.items()]
    if len(systems) > 1:
        key.append(f"○ {systems[0]}, ● {systems[-1]}")
    marks = [
        Mark(shapes.get(system, "ring"), across.place(x), 1 - upward.place(y), text=numbers.pop(label, ""))
        for label, system, x, y in logs.select("label", "system", "intensity", "rate").rows()
    ]
    corners = [(across.place(x), 1 - upward.place(y)) for x, y in roof]
    x_ticks, y_ticks = (axis.ticks(lambda log: f"{10**log:g}", least_step=1) for axis in (across, upward))
    lines = [(*start, *end) for start, end in pairwise(corners)]
    plane = Plane(marks, lines, x_ticks, _upward(y_ticks), "FLOP per byte", "GFLOP/s", "; ".join(key))
    caption = f"Roofline. The roof is the best seen here ({10**bandwidth:.3g} GB/s, {10**peak:.3g} GFLOP/s)"
    return [Chart(f"{caption}, and not the machine's peak", plane)]


def timeline(points: pl.DataFrame, key: str, caption: str, unit: str) -> list[Chart]:
    """Return a chart of one measured value over a sequence of inputs.

    `points` has a row for each input, with the columns `index` (its position), `value`, and `level` (the
    typical value between the steps before and after it, drawn as a line). `key` says the steps in words,
    and `unit` is the title of the vertical axis.
    """
    rows = points.filter(pl.col("value").is_finite()).select("index", "value", "level").rows()
    if not rows:
        return []
    across = Axis(rows[0][0], rows[-1][0])
    upward = Axis(min(row[1] for row in rows), max(row[1] for row in rows))
    marks = [Mark("dot", across.place(index), 1 - upward.place(value)) for index, value, _ in rows]
    starts = [rows[0], *(new for old, new in pairwise(rows) if new[2] != old[2])]
    corners = [
        (across.place(index), 1 - upward.place(level))
        for (start, _, level), (end, _, _) in pairwise([*starts, rows[-1]])
        for index in (start, end)
    ]
    lines = [(*start, *end) for start, end in pairwise(corners)]
    x_ticks = across.ticks(lambda index: f"{index:,.0f}", least_step=1)
    return [Chart(caption, Plane(marks, lines, x_ticks, _upward(upward.ticks(plain)), "input", unit, key))]


def _upward(ticks: list[Tick]) -> list[Tick]:
    """Return the ticks of a vertical axis, whose places count from the top."""
    return [Tick(1 - place, text) for place, text in ticks]

"""Describe each kind of chart in Vega-Lite.

Whatever a chart says by colour, it also says by place, shape or text. The functions that return a list
return one chart, or none if there is nothing to draw.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import polars as pl

from optstat.report.dialects.blocks import Chart

Spec = dict[str, Any]
_WIDTH, _FULL_WIDTH = 640, 860  # in pixels; a chart with labels at its side is the narrower
_BIN_EDGES = (-50, -20, -10, -5, -2, 0, 2, 5, 10, 20, 50, 100)  # changes in percent
_SAMPLE_OFFSET = 7  # pixels by which the samples of the base lie above a row's line, and the head's below
_MOST_ROOFLINE_LABELS = 20
# The page's colour variable for each verdict.
_INKS = {
    "regressed": "bad",
    "improved": "good",
    "changed": "neutral",
    "unchanged": "faint",
    "inconclusive": "line",
}
_SHAPES = {
    "regressed": "triangle-up",
    "improved": "triangle-down",
    "changed": "diamond",
    "unchanged": "circle",
    "inconclusive": "circle",
}
_SYSTEM_INKS = ["var(--faint)", "var(--neutral)"]


def distribution(cells: pl.DataFrame, metric: str) -> list[Chart]:
    """Return a histogram of the changes in percent of the metric named `metric`, coloured by verdict.

    `cells` has a row for each compared value, with the columns `ratio` (head over base) and `verdict`. Values
    that did not change are left out, and the list is empty if none did.
    """
    moved = cells.filter(pl.col("ratio") != 1)
    if not moved.height:
        return []
    inner = (f"{low} to {high}" for low, high in pairwise(_BIN_EDGES))
    bins = [f"< {_BIN_EDGES[0]}", *inner, f"> {_BIN_EDGES[-1]}"]
    change = (100 * (pl.col("ratio") - 1)).round(9)
    place = pl.sum_horizontal(change >= edge if edge >= 0 else change > edge for edge in _BIN_EDGES)
    counts = moved.group_by(pl.col("verdict").cast(pl.String), bin=pl.lit(pl.Series(bins)).gather(place)).len(
        "rows"
    )
    y = {
        "field": "rows",
        "aggregate": "sum",
        "type": "quantitative",
        "axis": None,
    }
    layers: list[Spec] = [
        {
            "mark": {"type": "bar", "stroke": "var(--faint)", "strokeWidth": 0.5},
            "encoding": {"color": _by_verdict(counts)},
        },
        {
            "mark": {"type": "text", "dy": -8},
            "encoding": {"text": {"field": "rows", "aggregate": "sum", "format": ","}},
        },
    ]
    x = {"field": "bin", "title": "change, %", "scale": {"domain": bins}, "axis": {"labelAngle": 0}}
    caption = f"Rows by the change in {metric}"
    if moved.height < cells.height:
        caption += f"; {cells.height - moved.height:,} more are equal, or have no ratio"
    spec = _spec(counts.sort("bin", "verdict"), layers, {"x": x, "y": y}, height=150) | {"width": _FULL_WIDTH}
    return [Chart(caption, spec)]


def intervals(rows: pl.DataFrame, samples: pl.DataFrame, caption: str) -> list[Chart]:
    """Return a chart that shows changes from base to head, each with its confidence interval and samples.

    `rows` has one row for each change, with the columns `label`, `verdict`, `change`, and the interval's
    bounds `low` and `high`. `samples` has one row for each single measurement, with the columns `label`,
    `side` (`base` or `head`) and `change`. Changes are fractions, so 0.05 means 5%. Return [] if there is no
    interval and no sample.
    """
    if not samples.height and not rows["low"].count():
        return []
    x = {"field": "change", "type": "quantitative", "title": None, "axis": {"format": "+~%"}}
    layers: list[Spec] = [
        {
            "mark": {"type": "rule", "color": "var(--faint)"},
            "encoding": {"x": {"datum": 0}},
            "data": {"values": [{}]},
        }
    ]
    y = {
        "field": "label",
        "title": None,
        "scale": {"domain": rows["label"].to_list()},
        "axis": {"grid": True},
    }
    for side, shift in (("base", -_SAMPLE_OFFSET), ("head", _SAMPLE_OFFSET if rows["change"].count() else 0)):
        mark = {
            "type": "point",
            "size": 16,
            "yOffset": shift,
            "filled": side == "head",
            "color": "var(--faint)",
            "strokeWidth": 1,
        }
        layers.append({"data": _data(samples.filter(side=side)), "mark": mark, "encoding": {"x": x, "y": y}})
    span = {"x": x | {"field": "low"}, "x2": {"field": "high"}, "y": y}
    colour = _by_verdict(rows)
    verdicts = colour["scale"]["domain"]
    shapes = colour | {"scale": {"domain": verdicts, "range": [_SHAPES[verdict] for verdict in verdicts]}}
    point = {
        "type": "point",
        "filled": True,
        "size": 90,
        "opacity": 1,
        "stroke": "var(--ink)",
        "strokeWidth": 0.6,
    }
    if rows["change"].count():
        layers.append({"mark": {"type": "rule", "strokeWidth": 2, "color": "var(--ink)"}, "encoding": span})
        layers.append({"mark": point, "encoding": {"x": x, "y": y, "fill": colour, "shape": shapes}})
    return [Chart(caption, _spec(rows, layers, {}, height={"step": 30}))]


def bars(rows: pl.DataFrame, caption: str) -> list[Chart]:
    """Return a bar chart with a bar for each row of `rows`, or [] if there are no rows.

    `rows` has four columns. `label` names the bar, `system` (such as a compiler's name) sets its colour,
    `value` sets its length, and `text` is written beside it.
    """
    if not rows.height:
        return []
    systems = rows["system"].unique(maintain_order=True).to_list()
    legend = {"legend": None} if len(systems) < 2 else {}
    colour = {
        "field": "system",
        "scale": {"domain": systems, "range": _SYSTEM_INKS[-len(systems) :]},
        **legend,
    }
    encoding = {
        "y": {"field": "label", "title": None, "sort": None},
        "yOffset": {"field": "system", "sort": None},
        "x": {"field": "value", "type": "quantitative", "axis": None},
    }
    text = {"mark": {"type": "text", "align": "left", "dx": 5}, "encoding": {"text": {"field": "text"}}}
    layers: list[Spec] = [{"mark": "bar", "encoding": {"color": colour}}, text]
    return [Chart(caption, _spec(rows, layers, encoding, height={"step": 16}))]


def roofline(rows: pl.DataFrame) -> list[Chart]:
    """Return a roofline chart, which plots each kernel's speed against its arithmetic intensity.

    `rows` has `label`, `system`, `intensity` in FLOP a byte, and `rate` in GFLOP/s.
    """
    if not rows.height:
        return []
    peak, bandwidth, least, most = rows.select(
        pl.max("rate"),
        bandwidth=(pl.col("rate") / pl.col("intensity")).max(),
        least=pl.min("intensity"),
        most=pl.max("intensity"),
    ).row(0)
    roof = [
        {"intensity": x, "rate": min(peak, x * bandwidth)} for x in (least / 2, peak / bandwidth, most * 2)
    ]
    scale, axis = {"type": "log", "nice": False, "padding": 20}, {"tickCount": 6, "format": "~g"}
    encoding = {
        "x": {
            "field": "intensity",
            "type": "quantitative",
            "title": "FLOP per byte",
            "scale": scale,
            "axis": axis,
        },
        "y": {"field": "rate", "type": "quantitative", "title": "GFLOP/s", "scale": scale, "axis": axis},
    }
    by_system = {"field": "system", "sort": None}
    best = (
        rows.sort("rate", descending=True)
        .unique("label", keep="first", maintain_order=True)
        .head(_MOST_ROOFLINE_LABELS)
    )
    layers: list[Spec] = [
        {"data": {"values": roof}, "mark": {"type": "line", "color": "var(--faint)", "strokeDash": [5, 4]}},
        {
            "mark": {"type": "point", "size": 70, "opacity": 1},
            "encoding": {
                "shape": by_system,
                "stroke": by_system | {"scale": {"range": _SYSTEM_INKS[-rows["system"].n_unique() :]}},
            },
        },
        {
            "data": _data(best),
            "mark": {"type": "text", "align": "left", "dx": 8, "dy": 10},
            "encoding": {"text": {"field": "label"}},
        },
    ]
    caption = f"Roofline. The roof is the best seen here ({bandwidth:.3g} GB/s, {peak:.3g} GFLOP/s)"
    return [Chart(f"{caption}, and not the machine's peak", _spec(rows, layers, encoding, height=300))]


def timeline(points: pl.DataFrame, steps: pl.DataFrame, caption: str, unit: str) -> Chart:
    """Return a chart of one measured value over a sequence of inputs, with a dashed line wherever it jumps.

    `points` has a row for each input, with the columns `index` (its position), `value`, and `level` (the
    typical value between the jumps before and after it, drawn as a line). `steps` has a row for each jump,
    with its `index` and the `text` to write above it. `unit` is the title of the vertical axis.
    """
    x = {
        "field": "index",
        "type": "quantitative",
        "title": "input",
        "axis": {"tickMinStep": 1, "grid": False},
        "scale": {"nice": False, "padding": 8},
    }
    y = {
        "field": "value",
        "type": "quantitative",
        # As the field's title, the unit would be pasted into one of Vega's expressions.
        "axis": {"title": unit or None, "tickCount": 4},
        "scale": {"zero": False},
    }
    layers: list[Spec] = [
        {
            "mark": {
                "type": "circle",
                "size": max(10, 60 - int(math.sqrt(points.height) * 3)),
                "color": "var(--faint)",
            },
            "encoding": {"y": y},
        },
        {
            "mark": {"type": "line", "interpolate": "step-after", "color": "var(--neutral)"},
            "encoding": {"y": y | {"field": "level"}},
        },
        {"data": _data(steps), "mark": {"type": "rule", "strokeDash": [3, 3], "color": "var(--faint)"}},
        {"data": _data(steps), "mark": {"type": "text", "y": -8}, "encoding": {"text": {"field": "text"}}},
    ]
    return Chart(caption, _spec(points, layers, {"x": x}, height=140) | {"width": _FULL_WIDTH})


def _by_verdict(rows: pl.DataFrame) -> Spec:
    """Return the Vega-Lite encoding that colours marks by the column `verdict`, such as `improved`.

    The legend lists only the verdicts that occur in `rows`.
    """
    present = [verdict for verdict in _INKS if verdict in rows["verdict"]]
    return {
        "field": "verdict",
        "scale": {"domain": present, "range": [f"var(--{_INKS[verdict]})" for verdict in present]},
    }


def _data(rows: pl.DataFrame) -> Spec:
    """Return a frame as a chart's inline data, with null for any number that is not finite."""
    numbers = pl.selectors.numeric()
    return {
        "values": rows.with_columns(
            pl.when(numbers.cast(pl.Float64).is_finite()).then(numbers.cast(pl.Float64))
        ).to_dicts()
    }


def _spec(rows: pl.DataFrame, layers: Sequence[Spec], encoding: Spec, *, height: object) -> Spec:
    """Return the Vega-Lite specification of a chart that draws `layers` on top of each other.

    All layers share `rows` as their default data, and `encoding` as their default mapping of columns to axes.
    """
    return {"data": _data(rows), "layer": layers, "encoding": encoding, "width": _WIDTH, "height": height}

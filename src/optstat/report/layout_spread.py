"""Put into words how far a value moves with nothing but the layout of the program."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.match.typed_names import main_key
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.stats.methods import LAYOUT_COLUMNS
from optstat.model.text.figures import ABSENT
from optstat.model.text.wording import some_of

_FINEST = 0.001  # the smallest share that one decimal of a percentage shows


def spread_text(spread: float | None, high: float | None) -> str:
    """Return the deviation between layouts as `±2.3%`, or its bound as `<4.0%` if the noise hides it."""
    if spread is not None and spread >= _FINEST:
        return f"±{spread:.1%}"
    return ABSENT if high is None else f"<{max(high, _FINEST):.1%}"


def layout_notes(diffs: Sequence[MetricDiff]) -> list[str]:
    """Return a line on the layouts across which the first such metric of `diffs` was judged, or no line.

    It names the rows in which layout matters most. If `diffs` has that metric for several systems, a row gets
    the largest of its figures.
    """
    varied = [each for each in diffs if each.design.has_layouts and (each.cells["layouts"] > 1).any()]
    if not varied:
        return []
    metric = varied[0].metric.name
    rows = pl.concat(_named_rows(each) for each in varied if each.metric.name == metric)
    counts = " to ".join(map(str, rows["layouts"].sort()[[0, -1]].unique(maintain_order=True)))
    line = f"layout: judged across {counts} links a side"
    told = rows.filter(pl.col("layout_spread") >= _FINEST).sort("layout_spread", descending=True)
    if told.height:
        spreads = told.unique("name", keep="first", maintain_order=True).select("name", "layout_spread")
        figures = some_of(f"{spread_text(spread, None)} in {name}" for name, spread in spreads.rows())
        return [f"{line}; layout alone moves {metric} by {figures}"]
    return [line]


def layout_remedy(diffs: Sequence[MetricDiff]) -> str | None:
    """Return advice on how to settle the inconclusive rows that were judged across layouts, or None."""
    for each in (each for each in diffs if each.design.has_layouts):
        open_rows = each.cells.filter(pl.col("layouts") > 1).drop_nulls("samples_needed")
        if not open_rows.height:
            continue
        of_rounds = max(each.design.layouts, key=len)[0]
        if set(of_rounds[: len(of_rounds) // 2]) == set(of_rounds):  # More rounds would bring no new layout.
            return "raise --layouts, or use a quieter machine"
        times = open_rows.select((pl.col("samples_needed") / pl.col("layouts")).median().ceil()).item()
        return f"try {times:,.0f} times the rounds (--budget or --rounds), or a quieter machine"
    return None


def _named_rows(metric_diff: MetricDiff) -> pl.DataFrame:
    """Return the figures on layout of the rows that have several layouts a side, with each row's `name`."""
    cells, keys = metric_diff.cells.filter(pl.col("layouts") > 1), metric_diff.pairing.keys
    names = metric_diff.pairing.labels(cells, [main_key(keys)]).to_series()
    return cells.select(*LAYOUT_COLUMNS, name=names.cast(pl.String))

"""The grids that list rows of one compared metric, with the values of both sides and the change."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import ONE_SIDED
from optstat.compare.weights.shares import SHARE
from optstat.model.columns import Metric
from optstat.model.text.figures import ABSENT, amount, interval, percent, share, shown_change
from optstat.report.dialects.blocks import Cell, Grid, GridColumn, Listed, Span, Tone
from optstat.report.labels import TONES, labelled_grid
from optstat.report.layout_spread import spread_text
from optstat.report.rename_marks import rename_marks
from optstat.report.shared_keys import telling_keys

_LEAST_PRINTED_SHARE = 0.0005


def one_verdict_grid(metric_diff: MetricDiff, verdict: str, top: int) -> Grid:
    """Return a grid of the `top` rows that have one verdict, with the largest change first."""
    rows = metric_diff.rows(top, (verdict,))
    figures = _figures(metric_diff.metric, rows)
    if verdict in ONE_SIDED:
        side = verdict.removeprefix("only_")
        own = [(GridColumn(title), figures[title]) for title in (SHARE, side) if title in figures]
        return labelled_rows(metric_diff, rows, own)
    if rows["ratio_low"].count() == rows.height:
        del figures["change"]  # The interval says more.
    if (geomeans := metric_diff.member_geomeans(rows)) is not None:
        figures["geomean"] = list(map(percent, geomeans["geomean"]))
        figures["in diffs"] = list(map(percent, geomeans["geomean_changed"]))
    if rows["detectable"].count():
        figures["could see"] = list(map(share, rows["detectable"]))
        figures["needs n"] = [ABSENT if count is None else f"{count:,}" for count in rows["samples_needed"]]
    columns = [(GridColumn(title), cells) for title, cells in figures.items()]
    return labelled_rows(metric_diff, rows, columns)


def labelled_rows(
    metric_diff: MetricDiff,
    rows: pl.DataFrame,
    figures: Sequence[tuple[GridColumn, Sequence[Cell]]],
    hidden: Collection[str] = (),
) -> Grid:
    """Return a grid that names each of `rows` by its keys, less the `hidden` ones, before the `figures`."""
    labels, keys = row_labels(metric_diff, rows)
    grid = labelled_grid(labels, [key for key in keys if key not in hidden], [*figures, *rename_marks(rows)])
    return replace(grid, listed=Listed(metric_diff, rows))


def row_labels(metric_diff: MetricDiff, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return a frame that names each of `rows`, and the list of its columns that identify a row.

    `rows` is a subset of `metric_diff.rows()`. The identifying columns are the table's keys, such as `module`
    and `name`, and the indices of an array-valued metric. The frame also has the column `demangled`, for
    display.
    """
    keys, dims = metric_diff.pairing.keys, metric_diff.metric.dims
    labels = metric_diff.pairing.labels(rows, list(dict.fromkeys([*keys, "demangled"])))
    keys = telling_keys(keys, metric_diff.pairing.base, metric_diff.pairing.head)
    return labels.with_columns(rows[dimension_column(name)].alias(name) for name in dims), [*keys, *dims]


def other_code_words(metric_diff: MetricDiff) -> str:
    """Return what a row is called whose value is the same on both sides, and whose code is not."""
    return f"same {'size' if metric_diff.metric.unit == 'bytes' else 'value'}, other code"


def share_text(part: float) -> str:
    """Return a share of a profile in percent. Only one that is 0 reads `0%`."""
    return "0%" if part <= 0 else "<0.1%" if part < _LEAST_PRINTED_SHARE else share(part)


def _figures(metric: Metric, rows: pl.DataFrame) -> dict[str, Sequence[Cell]]:
    """Return {column title: a cell for each of `rows`} for the numeric columns of a comparison's grid.

    The titles are `base`, `head`, `change` and `%`. `95% interval` is added if any row has a confidence
    interval, and `layout` if any has a figure for the spread between layouts.
    `share` comes first if a profile weights the rows.
    """
    bases, heads, tones = rows["base"].to_list(), rows["head"].to_list(), _tones(rows)
    changes = (
        amount(shown_change(base, head, ratio, metric), metric, signed=True)
        for base, head, ratio in zip(bases, heads, rows["ratio"], strict=True)
    )
    figures: dict[str, Sequence[Cell]] = {
        **({SHARE: list(map(share_text, rows[SHARE]))} if SHARE in rows.columns else {}),
        "base": [amount(value, metric) for value in bases],
        "head": [amount(value, metric) for value in heads],
        "change": list(map(Span, changes, tones)),
        "%": list(map(Span, map(percent, rows["ratio"].to_list()), tones)),
    }
    if rows["ratio_low"].count():
        bounds = rows.select("ratio_low", "ratio_high").rows()
        figures["95% interval"] = [interval(low, high) for low, high in bounds]
    if rows["layout_spread_high"].count():
        figures["layout"] = [
            spread_text(*row) for row in rows.select("layout_spread", "layout_spread_high").rows()
        ]
    return figures


def _tones(rows: pl.DataFrame) -> list[Tone]:
    """Return the colour of each row's verdict."""
    verdicts = rows["verdict"].cast(pl.String).to_list()
    return ["bad" if verdict == "new_failure" else TONES.get(verdict, "plain") for verdict in verdicts]

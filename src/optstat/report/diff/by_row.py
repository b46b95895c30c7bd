"""Lay out a diff row by row, for a table with many metrics, such as the hardware counters of GPU kernels.

Such metrics have no useful totals, and say most when those of one kernel stand side by side.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES
from optstat.model.columns import Metric
from optstat.model.text.figures import amount, interval, percent
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.diff.outcomes import open_question_notes
from optstat.report.labels import TONES, WORDS, label_grid

_PAIR = (BASE_ROW, HEAD_ROW)
_IS_CHANGE = pl.col("word").is_in(CHANGES)
_COLUMNS = [
    GridColumn("metric", "label"),
    *map(GridColumn, ("base", "head", "%", "95% interval")),
    GridColumn("", "word"),
]


def by_row_blocks(diffs: Sequence[MetricDiff], leading: int, top: int) -> list[Block]:
    """Lay out the comparison of a table that has many metrics, with a report section for each table row.

    `diffs` has the comparison of each metric. At most `top` rows get a section, and rows that changed come
    first. A section always lists the first `leading` metrics of `diffs`. It then lists up to `top` other
    metrics, those that changed most in that row.
    """
    cells = pl.concat(
        [_cells_of(metric_diff, place) for place, metric_diff in enumerate(diffs)], how="vertical_relaxed"
    )
    matched = cells.drop_nulls(_PAIR)
    rows = matched.group_by(_PAIR, maintain_order=True).agg(
        changes=_IS_CHANGE.sum(), size=pl.col("head").filter(pl.col("place") == 0).max()
    )
    rows = rows.sort(pl.col("changes") > 0, "size", descending=True, nulls_last=True, maintain_order=True)
    answer = f"A change in {(rows['changes'] > 0).sum():,} of {counted(rows.height, 'row')}"
    blocks: list[Block] = [Paragraph([Span(answer, "strong"), f"; {counted(len(diffs), 'metric')} compared"])]
    blocks += open_question_notes(diffs)

    shown = rows.head(top)
    for (base_row, head_row), name in zip(shown.select(_PAIR).rows(), _names(diffs[0], shown), strict=True):
        row_cells = matched.filter(pl.col(BASE_ROW) == base_row, pl.col(HEAD_ROW) == head_row)
        blocks += [Heading(name), *_row_section(diffs, row_cells, leading, top)]
    if top:
        blocks += omitted(rows.height - top)

    for word, lacking_side in (("removed", HEAD_ROW), ("added", BASE_ROW)):
        alone = cells.filter(pl.col(lacking_side).is_null()).unique(_PAIR, maintain_order=True)
        if alone.height:
            blocks.append(Heading(f"{counted(alone.height, 'row')} {word}"))
            blocks.append(Paragraph([some_of(_names(diffs[0], alone), top or 1)], indent=1))
    return blocks


def _row_section(diffs: Sequence[MetricDiff], cells: pl.DataFrame, leading: int, top: int) -> list[Block]:
    """Lay out how one table row changed: a line that counts its verdicts, then a grid of its metrics.

    `cells` has the row's compared values, whose `place` column is their metric's position in `diffs`. The
    grid lists the first `leading` metrics, and then the `top` other values that changed most.
    """
    is_leading = pl.col("place") < leading
    moved = cells.filter(~is_leading, pl.col("base") != pl.col("head"), pl.col("word") != "unchanged")
    has_no_dimensions, size = pl.col("index") == "", pl.col("ratio").log().abs().fill_null(0)
    moved = moved.sort(_IS_CHANGE, has_no_dimensions, size, descending=True, maintain_order=True)
    shown = pl.concat([cells.filter(is_leading).head(max(top, leading)), moved.head(top)])
    counts = cells["word"].value_counts().sort(~_IS_CHANGE, "word")
    rows = [_grid_row(diffs[cell["place"]].metric, cell) for cell in shown.iter_rows(named=True)]
    return [
        Paragraph([", ".join(f"{count:,} {word}" for word, count in counts.rows())], indent=1),
        Grid(_COLUMNS, rows),
        *omitted(moved.height - top),
    ]


def _cells_of(metric_diff: MetricDiff, place: int) -> pl.DataFrame:
    """Return one metric's compared values as a frame that can be concatenated with those of other metrics.

    The frame has a row for each value, and these columns: its row numbers in the base and head tables;
    `base`, `head` and `ratio`; the ratio's bounds `ratio_low` and `ratio_high`; `word`, the verdict as shown
    to people; `index`, the position in an array-valued metric, such as `[0,3]`, or "" for a scalar; and
    `place`, a copy of the argument, by which the caller recognises the metric.
    """
    rows = metric_diff.rows(verdicts=tuple(metric_diff.cells["verdict"].unique().cast(pl.String)))
    dimensions = [pl.col(dimension_column(name)) for name in metric_diff.metric.dims]
    verdict_word = pl.col("verdict").cast(pl.String).replace(WORDS)
    return rows.select(
        *_PAIR,
        pl.col("base", "head", "ratio", "ratio_low", "ratio_high").cast(pl.Float64),
        place=place,
        index=pl.format("[{}]", pl.concat_str(dimensions, separator=",")) if dimensions else pl.lit(""),
        word=pl.when("untested").then(pl.lit("untested")).otherwise(verdict_word),
    )


def _names(metric_diff: MetricDiff, rows: pl.DataFrame) -> list[str]:
    """Return a display name for each of some rows of a diff, which is its key values joined by spaces."""
    keys = metric_diff.pairing.keys
    _, labels = label_grid(metric_diff.pairing.labels(rows, keys), keys)
    return [" ".join(parts) for parts in labels]


def _grid_row(metric: Metric, cell: dict[str, Any]) -> list[Cell]:
    """Return a report's table row that shows how one value of `metric` changed.

    `cell` has the value's comparison, keyed by column name. The row shows the metric's name, the base value,
    the head value, the change in percent, its confidence interval and the verdict.
    """
    tone = TONES.get(cell["word"], "faint")
    return [
        metric.name + (cell["index"] or ""),
        *(amount(cell[side], metric, with_unit=True) for side in ("base", "head")),
        Span(percent(cell["ratio"]), tone),
        Span(interval(cell["ratio_low"], cell["ratio_high"]), "faint"),
        Span(cell["word"], tone),
    ]

"""A diff of many counters, kernel by kernel: they have no totals, and say most side by side."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.compare.match.cells import dimension_column
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES
from optstat.model.text.figures import amount, interval, percent
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.diff.parts import reach_blocks
from optstat.report.labels import TONES, WORDS, label_grid

_PAIR = (BASE_ROW, HEAD_ROW)
_COLUMNS = [
    GridColumn("metric", "label"),
    *map(GridColumn, ("base", "head", "%", "95% interval")),
    GridColumn("", "word"),
]


def by_row_blocks(diffs: Sequence[MetricDiff], leading: int, top: int) -> list[Block]:
    """The first `leading` metrics are listed for every row; the others where they moved most."""
    cells = pl.concat([_cells(place, found) for place, found in enumerate(diffs)], how="vertical_relaxed")
    is_change, is_listed = pl.col("word").is_in(CHANGES), pl.col("place") < leading
    matched = cells.filter(pl.col(BASE_ROW).is_not_null(), pl.col(HEAD_ROW).is_not_null())
    rows = matched.group_by(_PAIR, maintain_order=True).agg(
        changes=is_change.sum(), size=pl.col("head").filter(pl.col("place") == 0).max()
    )
    rows = rows.sort(pl.col("changes") > 0, "size", descending=True, nulls_last=True, maintain_order=True)
    changed = f"A change in {(rows['changes'] > 0).sum():,} of {counted(rows.height, 'row')}"
    blocks: list[Block] = [
        Paragraph([Span(changed, "strong"), f"; {counted(len(diffs), 'metric')} compared"])
    ]
    blocks += reach_blocks(diffs)
    for pair, name in zip(rows.head(top).select(_PAIR).rows(), _names(diffs[0], rows.head(top)), strict=True):
        own = matched.filter(**dict(zip(_PAIR, pair, strict=True)))
        moved = own.filter(~is_listed, pl.col("base") != pl.col("head"), pl.col("word") != "unchanged")
        moved = moved.sort(
            is_change,
            pl.col("index") == "",
            pl.col("ratio").log().abs().fill_null(0),
            descending=True,
            maintain_order=True,
        )
        shown = pl.concat([own.filter(is_listed).head(max(top, leading)), moved.head(top)])
        blocks += [Heading(name), Paragraph([_counts(own)], indent=1)]
        blocks += [
            Grid(_COLUMNS, [_line(diffs[cell["place"]], cell) for cell in shown.iter_rows(named=True)])
        ]
        blocks += omitted(moved.height - top)
    blocks += omitted(rows.height - top) if top else []
    for word, side in (("removed", HEAD_ROW), ("added", BASE_ROW)):
        if (alone := cells.filter(pl.col(side).is_null()).unique(_PAIR, maintain_order=True)).height:
            blocks += [
                Heading(f"{counted(alone.height, 'row')} {word}"),
                Paragraph([some_of(_names(diffs[0], alone), top or 1)], indent=1),
            ]
    return blocks


def _counts(cells: pl.DataFrame) -> str:
    counts = cells["word"].value_counts().sort(~pl.col("word").is_in(CHANGES), "word")
    return ", ".join(f"{count:,} {word}" for word, count in counts.rows())


def _cells(place: int, found: MetricDiff) -> pl.DataFrame:
    rows = found.rows(verdicts=tuple(found.cells["verdict"].unique().cast(pl.String)))
    index = [pl.col(dimension_column(name)) for name in found.metric.dims]
    return rows.select(
        *_PAIR,
        pl.col("base", "head", "ratio", "ratio_low", "ratio_high").cast(pl.Float64),
        place=place,
        index=pl.format("[{}]", pl.concat_str(index, separator=",")) if index else pl.lit(""),
        word=pl.when("untested")
        .then(pl.lit("untested"))
        .otherwise(pl.col("verdict").cast(pl.String).replace(WORDS)),
    )


def _names(found: MetricDiff, rows: pl.DataFrame) -> list[str]:
    keys = found.pairing.keys
    return [" ".join(names) for names in label_grid(found.pairing.labels(rows, keys), keys)[1]]


def _line(found: MetricDiff, cell: dict[str, Any]) -> list[Cell]:
    tone = TONES.get(cell["word"], "faint")
    return [
        found.metric.name + (cell["index"] or ""),
        *(amount(cell[side], found.metric, with_unit=True) for side in ("base", "head")),
        Span(percent(cell["ratio"]), tone),
        Span(interval(cell["ratio_low"], cell["ratio_high"]), "faint"),
        Span(cell["word"], tone),
    ]

"""Show which rows of a diff were paired under different names, and mark those that are only guessed."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.renames.kinds import IS_GUESS, IS_RENAMED, PAIRED_BY, PairedBy
from optstat.compare.match.row_identity import BASE_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.model.text.figures import amount
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    DEFAULT_TOP,
    Block,
    Cell,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Tone,
    omitted,
)
from optstat.report.labels import label_grid, labelled_grid
from optstat.report.rename_marks import rename_mark
from optstat.report.shared_keys import telling_keys

_WAYS = {
    PairedBy.DEMANGLED: "by demangled name",
    PairedBy.SIGNATURE: "by name without signature",
    PairedBy.CODE: "by code",
    PairedBy.GUESS: "by a guess",
    PairedBy.PATTERN: "by --pair",
}
_CHANGE = (pl.col("head").cast(pl.Float64) - pl.col("base").cast(pl.Float64)).abs()


def renamed_rows_text(comparison: Comparison) -> str:
    """Return a phrase such as `2 functions and 1 variable` for what was renamed, or "" if nothing was."""
    return " and ".join(counted(rows.height, each.traits.noun) for each, rows in _renamed(comparison))


def rename_blocks(comparison: Comparison, top: int, brief: Sequence[MetricDiff] = ()) -> list[Block]:
    """Return a section for each table with renamed rows, which counts them and lists the first `top`.

    Guesses come first, since they are what a reader may want to check. Of the metrics in `brief`, a short
    report only counts the rows, unless one is a guess.
    """
    blocks: list[Block] = []
    for metric_diff, rows in _renamed(comparison):
        counts = dict(rows[PAIRED_BY].value_counts().rows())
        line: list[Cell] = []
        for way in filter(counts.get, _WAYS):
            tone: Tone = "warning" if way is PairedBy.GUESS else "plain"
            line += ["; " if line else "paired: ", Span(f"{counts[way]:,} {_WAYS[way]}", tone)]
        blocks += [Heading(f"Renamed {metric_diff.traits.noun}s"), Paragraph(line, indent=1)]
        is_only_counted = metric_diff in brief and top <= DEFAULT_TOP and PairedBy.GUESS not in counts
        if top and not is_only_counted:
            shown = rows.sort(
                IS_GUESS, _CHANGE, "head", descending=True, nulls_last=True, maintain_order=True
            )
            blocks += [_grid(metric_diff, shown.head(top)), *omitted(rows.height - top)]
    return blocks


def _renamed(comparison: Comparison) -> list[tuple[MetricDiff, pl.DataFrame]]:
    """Return the first metric of each table that has renamed rows, and its cells of those rows."""
    firsts = (each for each in comparison.internal.diffs if each.lists_renames and each.pairing.has_renames)
    renamed = ((each, each.cells.filter(IS_RENAMED)) for each in firsts)
    return [(each, rows) for each, rows in renamed if rows.height]


def _grid(metric_diff: MetricDiff, rows: pl.DataFrame) -> Block:
    """Return a grid with the two names and the two values of each of some renamed rows."""
    pairing, metric = metric_diff.pairing, metric_diff.metric
    labels = pairing.labels(rows, [*pairing.keys, "demangled"])
    in_base = pl.DataFrame([pairing.base.info(name).gather(rows[BASE_ROW]) for name in labels.columns])
    keys = former = ["name"]
    if rows[PAIRED_BY].eq(PairedBy.PATTERN).any() and not metric_diff.traits.needs_symbols:
        keys = telling_keys(pairing.keys, pairing.base, pairing.head)
        former = [key for key in keys if not in_base[key].equals(labels[key])] or keys
    elif labels["name"].is_duplicated().any():
        keys = pairing.keys
    columns: list[tuple[GridColumn, Sequence[Cell]]] = [
        (GridColumn("was", "label"), [" ".join(cells) for cells in label_grid(in_base, former)[1]]),
        *((GridColumn(side), [amount(value, metric) for value in rows[side]]) for side in ("base", "head")),
        (GridColumn("by", "word"), [rename_mark(way, way) for way in rows[PAIRED_BY]]),
    ]
    return labelled_grid(labels, keys, columns)

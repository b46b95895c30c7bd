"""Mark the rows of a report for people that were paired under different names, or by a guess."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.match.renames.kinds import PAIRED_BY, PairedBy
from optstat.report.dialects.blocks import Cell, GridColumn, Span


def rename_marks(rows: pl.DataFrame) -> list[tuple[GridColumn, Sequence[Cell]]]:
    """Return a column that marks each renamed one of some compared `rows`, or no column if none is."""
    if PAIRED_BY not in rows.columns or not rows[PAIRED_BY].count():
        return []
    marks = [rename_mark(way, "renamed") if way else Span("") for way in rows[PAIRED_BY]]
    return [(GridColumn("", "word"), marks)]


def rename_mark(way: str, if_sure: str) -> Span:
    """Return the mark of a guess, or the text `if_sure` for any other way of pairing."""
    return Span(PairedBy.GUESS.value, "warning") if way == PairedBy.GUESS else Span(if_sure, "faint")

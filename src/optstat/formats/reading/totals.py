"""Take out the row of totals that somebody added to a tool's table in a spreadsheet."""

import math
import re

import polars as pl

from optstat.formats.reading.delimited import RECORD, Sheet

_LABEL = re.compile(r"(?i)\s*((grand )?total|sum):?\s*")
_TOLERANCE = 0.001  # A spreadsheet may round a sum.


def without_total(sheet: Sheet, cells: pl.DataFrame, name: str) -> tuple[pl.DataFrame, list[str]]:
    """Return `cells` without a last row that only sums up the others, and a warning if there was one.

    `name` is the column of names. A benchmark may be called `Sum`, so every number in the row must be a sum.
    """
    label = cells[name][-1] if cells.height > 2 else None
    if not _LABEL.fullmatch(label or ""):
        return cells, []
    columns = (sheet.parsed(column) for column in cells.drop(RECORD, name))
    are_sums = [
        math.isclose(column[-1], column[:-1].sum(), rel_tol=_TOLERANCE)
        for column in columns
        if column[-1] is not None
    ]
    if not are_sums or not all(are_sums):
        return cells, []
    return cells[:-1], [f"passed over the row '{label}', which sums up the others"]

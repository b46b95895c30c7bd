"""Apply a plain table's column of units to the columns of numbers that it belongs to."""

from collections.abc import Collection

import polars as pl

from optstat.formats.plain.figures import NOTHING, common_scale
from optstat.formats.plain.headings import names_a_repetition, names_an_axis, takes_unit
from optstat.formats.reading.delimited import RECORD, Sheet

UNIT_HEADINGS = ("unit", "time_unit", "units")


def with_units_in_cells(sheet: Sheet, cells: pl.DataFrame, labels: Collection[str]) -> pl.DataFrame:
    """Return `cells` with its `unit` column merged into the numbers, so that `12` and `ms` become `12 ms`.

    If there are several columns of numbers, only those with headings such as `time` or `mean` get the unit.
    The columns named in `labels` never do. `cells` is returned unchanged unless its units are all times, all
    sizes, or different rates of one kind.
    """
    unit = sheet.find(*UNIT_HEADINGS)
    if unit is None or unit in labels:
        return cells
    written = cells[unit].drop_nulls().unique().to_list()
    base, _ = common_scale(written) or ("", {})
    if base not in ("ns", "bytes") and not (base and len(written) > 1):
        return cells
    numeric = [
        name
        for name in cells.drop(RECORD).columns
        if name not in labels and sheet.parsed(cells[name]).count()
    ]
    owners = numeric if len(numeric) == 1 else [name for name in numeric if takes_unit(name, base)]
    if not owners:
        rest = [name for name in numeric if not names_an_axis(name) and not names_a_repetition(name)]
        owners = rest if len(rest) == 1 else []
    with_unit = (
        pl.when(~pl.col(name).str.contains(NOTHING)).then(
            pl.concat_str(name, unit, separator=" ", ignore_nulls=True)
        )
        for name in owners
    )
    return cells.with_columns(with_unit).drop(unit) if owners else cells

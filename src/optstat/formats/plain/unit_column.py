"""Apply a plain table's column of units to the columns of numbers that it belongs to."""

from collections.abc import Collection

import polars as pl

from optstat.formats.plain.figures import NOTHING, common_scale
from optstat.formats.plain.headings import names_a_repetition, names_a_statistic, names_an_axis, takes_unit
from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.model.text.wording import some_of

UNIT_HEADINGS = ("unit", "time_unit", "units")


def with_units_in_cells(
    sheet: Sheet, cells: pl.DataFrame, labels: Collection[str], warnings: list[str]
) -> pl.DataFrame:
    """Return `cells` with its `unit` column merged into the numbers, so that `12` and `ms` become `12 ms`.

    If there are several columns of numbers, only those with headings such as `time` or `mean` get the unit.
    The columns named in `labels` never do. `cells` is returned unchanged unless its units are all times, all
    sizes, or all rates of one kind. A column that might need the unit too is named in `warnings`.
    """
    unit = sheet.find(*UNIT_HEADINGS)
    if unit is None or unit in labels:
        return cells
    written = cells[unit].drop_nulls().unique().to_list()
    base, _ = common_scale(written) or ("", {})
    is_one_rate = len(written) == 1 and "/" in base
    if base not in ("ns", "bytes") and not is_one_rate and not (base and len(written) > 1):
        return cells
    numeric = [
        name
        for name in cells.drop(RECORD).columns
        if name not in labels and sheet.parsed(cells[name]).count()
    ]
    owners = numeric if len(numeric) == 1 else [name for name in numeric if takes_unit(name, base)]
    rest = [
        name
        for name in numeric
        if name not in owners and not (names_an_axis(name) or names_a_repetition(name))
    ]
    if not owners and len(rest) == 1:
        owners, rest = rest, []
    unsure = [
        name
        for name in rest
        if len(written) > 1 or names_a_statistic(name) or cells[name].str.contains(r"[.,]\d*[1-9]").any()
    ]
    if owners and unsure and not is_one_rate:
        warnings.append(
            f"'{unit}' is taken as the unit of {some_of(owners)}, and not of {some_of(unsure)}; "
            "to give a column a unit, write it in the cells or use --declare NAME=unit=UNIT"
        )
    with_unit = (
        pl.when(~pl.col(name).str.contains(NOTHING))
        .then(pl.concat_str(name, unit, separator=" ", ignore_nulls=True))
        .otherwise(name)
        for name in owners
    )
    # A column that names one rate in every row stays a key, since nothing is converted.
    return cells.with_columns(with_unit).drop([unit] if owners and not is_one_rate else [])

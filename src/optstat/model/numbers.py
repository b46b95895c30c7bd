"""Do exact arithmetic on columns, where Polars would wrap 64-bit sums or round large integers in medians."""

from collections.abc import Mapping, Sequence

import polars as pl

from optstat.model.columns import Aggregation


def integer_series(name: str, values: Sequence[int | None]) -> pl.Series:
    """Return the integers as a column of Int64, or of Int128 if one of them needs it."""
    return narrowed(pl.Series(name, values, dtype=pl.Int128))


def one_row(fields: Mapping[str, object]) -> pl.DataFrame:
    """Return a frame of one row with a column for each field. Integers stay exact beyond 64 bits."""
    columns = (
        integer_series(name, [value]) if type(value) is int else pl.Series(name, [value])
        for name, value in fields.items()
    )
    return pl.DataFrame(list(columns))


def narrowed(series: pl.Series) -> pl.Series:
    """Return an integer series as Int64 if all its values fit, and otherwise as Int128.

    A series that does not hold integers is returned unchanged.
    """
    if not series.dtype.is_integer():
        return series
    narrow = series.cast(pl.Int64, strict=False)
    return narrow if narrow.null_count() == series.null_count() else series.cast(pl.Int128)


def aggregated(values: pl.Expr, how: Aggregation | None, dtype: pl.DataType) -> pl.Expr:
    """Return a Polars expression that aggregates `values` into a single number.

    `how` is "sum", "mean", "min", "max", "geomean" or None, and `dtype` is the type of the values. The
    expression gives null if there are no values. "geomean" ignores values of zero or less. If `how` is None,
    the expression gives the value if there is exactly one, and otherwise null.
    """
    if dtype.is_integer():
        addends = values.cast(pl.Int64 if dtype == pl.Int32 else pl.Int128)
    else:
        # Sorting first makes a sum of floats the same whatever the order of the rows.
        addends = values.sort()
    match how:
        case "sum":
            result = addends.sum()
        case "mean":
            result = addends.sum().cast(pl.Float64) / values.count()
        case "min":
            result = values.min()
        case "max":
            result = values.max()
        case "geomean":
            result = values.cast(pl.Float64).filter(values > 0).sort().log().mean().exp()
        case None:
            result = pl.when(values.count() == 1).then(values.max())
    return pl.when(values.count() > 0).then(result)


def midpoint(low: pl.Series, high: pl.Series) -> pl.Series:
    """Return the numbers halfway between two columns. Integers stay integers if every result is whole."""
    if not low.dtype.is_integer():
        return low / 2 + high / 2
    wide = low.cast(pl.Int128)
    gap = high.cast(pl.Int128) - wide
    half = pl.select(pl.lit(gap) // 2).to_series()
    if (half + half).equals(gap):
        return narrowed(wide + half)
    return low.cast(pl.Float64) / 2 + high.cast(pl.Float64) / 2

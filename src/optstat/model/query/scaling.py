"""Multiply the values of a metric, as a change of its unit does."""

from fractions import Fraction

import polars as pl

from optstat.model.numbers import narrowed
from optstat.model.table import Shape, Table
from optstat.model.units import SAFE_DIGITS


def scaled(table: Table, name: str, factor: int | Fraction) -> Table:
    """Return the table with the values, samples and summaries of the metric `name` multiplied by `factor`.

    Integers stay exact if the factor is whole, and become floats if it is not.
    """

    def times(values: pl.Series) -> pl.Series:
        """Return one column of numbers multiplied by the factor."""
        product = values.cast(pl.Float64) * factor.numerator
        if factor.denominator == 1 and values.dtype.is_integer() and (product.abs() < 1e38).all():
            return narrowed(pl.select(pl.lit(values).cast(pl.Int128) * factor.numerator).to_series())
        return (product / factor.denominator).round_sig_figs(SAFE_DIGITS)

    def change(shape: Shape, frame: pl.DataFrame) -> pl.DataFrame:
        """Return one of the table's frames with the metric multiplied, if the frame has it."""
        if name not in table.columns_of(shape):
            return frame
        if shape.kind != "summary":
            return frame.with_columns(times(frame[name]))
        fields = [field if field.name == "count" else times(field) for field in frame[name].struct.unnest()]
        summaries = pl.DataFrame(fields).to_struct(name)
        return frame.with_columns(pl.when(frame[name].is_not_null()).then(summaries).alias(name))

    return table if factor == 1 else table.with_frames(change)

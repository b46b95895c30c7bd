"""Fold the figures of many lines into one row for each key. Of a figure that comes twice, the last counts."""

import numpy as np
import polars as pl

from optstat.model.columns import INTERNAL
from optstat.model.numbers import narrowed
from optstat.model.table import ROW, SUMMARY_FIELDS


def key_numbers(keys: pl.DataFrame) -> pl.Series:
    """Return a number for each row, from 0 in the order in which the keys first come."""
    position = pl.col(f"{INTERNAL}position")
    first = keys.with_row_index(f"{INTERNAL}position").select(
        position, position.min().over(keys.columns).alias(ROW)
    )
    return first.select(((position == pl.col(ROW)).cum_sum() - 1).gather(ROW).alias(ROW)).to_series()


def last_figures(
    lines: pl.DataFrame, keys: list[str], main: pl.Series | None = None
) -> tuple[pl.DataFrame, int]:
    """Return a frame with the last figures of each key, and how many figures replaced a different one.

    `lines` has the columns `keys` and a column for each metric, which is null where a line gives no figure.
    The result has the keys, and the metrics that have a figure, in the order in which they first come. `main`
    may name a metric for each line that comes after the line's others.
    """
    rows = key_numbers(lines.select(keys)).cast(pl.Int64).to_numpy()
    order = rows.argsort(kind="stable")
    labels = lines.select(keys)[order[np.diff(rows[order], prepend=-1) != 0]]
    replaced = 0
    found = []
    for column in lines.drop(keys):
        if column.null_count() == len(column):
            continue
        given = order[column.is_not_null().to_numpy()[order]]
        is_last = np.diff(rows[given], append=-1) != 0
        again = np.flatnonzero(~is_last)
        replaced += int(column.gather(given[again]).ne_missing(column.gather(given[again + 1])).sum())
        last = given[is_last]
        chosen = pl.repeat(None, labels.height, dtype=pl.Int64, eager=True).scatter(rows[last], last)
        first = int(given[0])
        rank = (rows[first], first, main is not None and main[first] == column.name)
        found.append((rank, column.gather(chosen)))
    figures = [column for _, column in sorted(found, key=lambda item: item[0])]
    return pl.DataFrame([_stored(column) for column in (*labels, *figures)]), replaced


def _stored(column: pl.Series) -> pl.Series:
    """Return a column in the type that a Table holds: integers are signed, and a summary has every field."""
    if not isinstance(column.dtype, pl.Struct):
        return narrowed(column)
    given = {part.name: pl.lit(narrowed(part)) for part in column.struct.unnest()}
    parts = (given.get(name, pl.lit(None, pl.Int64)).alias(name) for name in SUMMARY_FIELDS)
    return pl.select(pl.when(column.is_not_null()).then(pl.struct(parts)).alias(column.name)).to_series()

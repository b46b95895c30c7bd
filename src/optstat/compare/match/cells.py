"""Line up the two values of one metric for each pair of rows and each index of its dimensions."""

from collections.abc import Callable
from functools import cache, partial

import polars as pl

from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.verdicts import OUT_BY_STATUS, verdict
from optstat.model.columns import INTERNAL, Metric
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table

CELL = f"{INTERNAL}cell"
_PAIR = f"{INTERNAL}pair"
Summaries = Callable[[Table], pl.DataFrame]


def dimension_column(name: str) -> str:
    """Return the working name of a dimension among the cells, where the user's name could clash with ours."""
    return f"{INTERNAL}dimension_{name}"


def summaries_of(metric: Metric) -> Summaries:
    """Return a function that summarises the metric in a table, and remembers its result for each table."""
    return cache(partial(summarise, metric=metric))


def paired_cells(
    pairing: Pairing, metric: Metric, *, is_comparable: bool, summaries: Summaries | None = None
) -> pl.DataFrame:
    """Return a row for each pair and index that has a value: the pair's columns, the dimensions, `base` and
    `head`.

    A cell whose `state` is `matched` has both values. Without `is_comparable`, every state is `not_compared`.
    """
    sides = ((pairing.base, BASE_ROW, "base"), (pairing.head, HEAD_ROW, "head"))
    summaries = summaries or summaries_of(metric)
    if metric.dims:
        cells = _dimensioned(pairing, metric, summaries)
    else:
        columns = (
            (_values(table, metric, summaries).alias(side), pairing.pairs[row]) for table, row, side in sides
        )
        cells = pairing.pairs.hstack(
            [values if pairing.is_aligned else values.gather(rows) for values, rows in columns]
        )
    if cells["base"].dtype != cells["head"].dtype:
        is_float = cells["base"].dtype.is_float() or cells["head"].dtype.is_float()
        cells = cells.with_columns(pl.col("base", "head").cast(pl.Float64 if is_float else pl.Int128))

    state, has_base, has_head = pl.col("state"), pl.col("base").is_not_null(), pl.col("head").is_not_null()
    if not is_comparable:
        return cells.filter(has_base | has_head).with_columns(state=verdict("not_compared"))
    is_expected = (has_base & has_head) | state.is_in(OUT_BY_STATUS)
    if not (cells["base"].has_nulls() or cells["head"].has_nulls()) or cells.select(is_expected.all()).item():
        return cells
    # An index that only one side has was added or removed; a plain value was just not measured.
    one_sided = pl.when(has_base).then(verdict("only_base")).otherwise(verdict("only_head"))
    lopsided = one_sided if metric.dims else verdict("not_compared")
    cells = cells.with_columns(
        state=pl.when((state == "matched") & (has_base != has_head)).then(lopsided).otherwise(state)
    )
    return cells.filter(has_base | has_head | state.is_in(OUT_BY_STATUS))


def samples_by_cell(table: Table, metric: Metric, cells: pl.DataFrame, row: str) -> pl.DataFrame:
    """Return CELL, `sample` and VALUE for each sample that one side's table has of the given cells.

    `row` is BASE_ROW or HEAD_ROW, whichever numbers the rows of that table.
    """
    shape = Shape("sample", tuple(metric.dims))
    if shape not in table.shapes_of(metric.name):
        return pl.DataFrame(schema={CELL: pl.UInt32, SAMPLE: pl.Int64, VALUE: pl.Float64})
    value = pl.col(metric.name).cast(pl.Float64).alias(VALUE)
    samples = table.numbered(shape, [metric.name]).select(ROW, *shape.index, value).drop_nulls(VALUE)
    return by_cell(samples, metric, cells, row)


def by_cell(frame: pl.DataFrame, metric: Metric, cells: pl.DataFrame, row: str) -> pl.DataFrame:
    """Return one side's frame with its ROW and dimensions replaced by the CELL that they have in `cells`.

    `row` is BASE_ROW or HEAD_ROW. Rows that belong to none of the cells are dropped.
    """
    dims = {name: dimension_column(name) for name in metric.dims}
    index = [ROW, *dims.values()]
    wanted = cells.select(CELL, pl.col(row).alias(ROW), *dims.values())
    return frame.rename(dims).join(wanted, on=index).drop(index)


def _values(table: Table, metric: Metric, summaries: Summaries) -> pl.Series:
    """Return the metric's value or median for each row of the table, null where it has none."""
    shapes = table.shapes_of(metric.name)
    if shapes == [PLAIN]:
        return table.rows[metric.name]
    if not shapes:
        return pl.repeat(None, table.rows.height, dtype=pl.Int64, eager=True)
    rows = pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
    return rows.join(summaries(table), on=ROW, how="left", maintain_order="left")[VALUE]


def _dimensioned(pairing: Pairing, metric: Metric, summaries: Summaries) -> pl.DataFrame:
    """Return the pairs with `base` and `head`, repeated for each index of the dimensions that a side has."""
    pairs = pairing.pairs.with_row_index(_PAIR)
    index = [_PAIR, *map(dimension_column, metric.dims)]
    sides = []
    for table, row, side in ((pairing.base, BASE_ROW, "base"), (pairing.head, HEAD_ROW, "head")):
        if table.shapes_of(metric.name):
            cells = summaries(table).rename({name: dimension_column(name) for name in metric.dims})
            sides.append(
                cells.join(pairs, left_on=ROW, right_on=row).select(*index, pl.col(VALUE).alias(side))
            )
        else:
            sides.append(pl.DataFrame(schema={**dict.fromkeys([*index, side], pl.Int64), _PAIR: pl.UInt32}))
    cells = sides[0].join(sides[1], on=index, how="full", coalesce=True)
    return pairs.join(cells, on=_PAIR, how="left").sort(index).drop(_PAIR)

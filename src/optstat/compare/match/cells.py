"""Line up the two values of one metric for each pair of rows and each index of its dimensions."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.verdicts import OUT_BY_STATUS, verdict
from optstat.model.columns import INTERNAL, Metric
from optstat.model.query.summaries import VALUE, stacked_samples, summarise
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table

CELL = f"{INTERNAL}cell"
# Like metrics are judged together. The ids of the Nth metric's cells start at N times this.
CELLS_OF_A_METRIC = 2**32
METRIC = f"{INTERNAL}metric"
_PAIR = f"{INTERNAL}pair"
Summaries = Callable[[Table], pl.DataFrame]


def metric_of_cell() -> pl.Expr:
    """Return an expression for the place of each cell's metric among those that are judged together."""
    return (pl.col(CELL) // CELLS_OF_A_METRIC).alias(METRIC)


def dimension_column(name: str) -> str:
    """Return the name of the internal column that holds the index of a metric's dimension `name`.

    It has a prefix, so that a user's dimension cannot clash with a column such as `base` or `verdict`.
    """
    return f"{INTERNAL}dimension_{name}"


def paired_cells(
    pairing: Pairing, metric: Metric, *, is_comparable: bool, summaries: Summaries | None = None
) -> pl.DataFrame:
    """Return a frame that puts a metric's values side by side, in the columns `base` and `head`.

    It has a row for each pair of table rows, or for each pair and index if the metric has dimensions, and
    keeps the columns of `pairing.pairs`. A value with samples is their median. The column `state` is
    `matched` if the two values can be compared, and otherwise says why not. If `is_comparable` is False,
    every state is `not_compared`. `summaries` may supply cached statistics of the metric.
    """
    sides = ((pairing.base, BASE_ROW, "base"), (pairing.head, HEAD_ROW, "head"))
    summaries = summaries or partial(summarise, metric=metric)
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

    if is_comparable and not (cells["base"].has_nulls() or cells["head"].has_nulls()):
        return cells
    state, has_base, has_head = pl.col("state"), pl.col("base").is_not_null(), pl.col("head").is_not_null()
    if not is_comparable:
        return cells.filter(has_base | has_head).with_columns(state=verdict("not_compared"))
    is_expected = (has_base & has_head) | state.is_in(OUT_BY_STATUS)
    if cells.select(is_expected.all()).item():
        return cells
    # An index that only one side has was added or removed; a plain value was just not measured.
    one_sided = pl.when(has_base).then(verdict("only_base")).otherwise(verdict("only_head"))
    lopsided = one_sided if metric.dims else verdict("not_compared")
    cells = cells.with_columns(
        state=pl.when((state == "matched") & (has_base != has_head)).then(lopsided).otherwise(state)
    )
    return cells.filter(has_base | has_head | state.is_in(OUT_BY_STATUS))


def samples_by_cell(table: Table, metric: Metric, cells: pl.DataFrame, row: str) -> pl.DataFrame:
    """Return a frame of the metric's samples in `table`, each labelled with the comparison it belongs to.

    `cells` has a row for each base-to-head comparison of a value, with its id in the column CELL. `table` is
    the base's or the head's, and `row` names the column of `cells` that holds row numbers in it. The result
    has a row for each sample, with that id, the `sample` number and the value (VALUE).
    """
    return stacked_samples_by_cell(table, [metric], cells, row)


def stacked_samples_by_cell(
    table: Table, metrics: Sequence[Metric], cells: pl.DataFrame, row: str
) -> pl.DataFrame:
    """Return what `samples_by_cell` does, for several metrics that have the same shapes and types.

    The row numbers in `cells` count on from one metric to the next, as if the table were repeated for each.
    """
    shape = Shape("sample", tuple(metrics[0].dims))
    if shape not in table.shapes_of(metrics[0].name):
        return pl.DataFrame(schema={CELL: cells[CELL].dtype, SAMPLE: pl.Int64, VALUE: pl.Float64})
    samples = stacked_samples(table, shape, [metric.name for metric in metrics])
    return by_cell(samples.with_columns(pl.col(VALUE).cast(pl.Float64)), metrics[0], cells, row)


def by_cell(frame: pl.DataFrame, metric: Metric, cells: pl.DataFrame, row: str) -> pl.DataFrame:
    """Label each row of `frame`, which holds one side's data on a metric, with the comparison it belongs to.

    `cells` has a row for each base-to-head comparison of a value, with its id in the column CELL. `row` names
    the column of `cells` that holds this side's row numbers. In the result, the id replaces the frame's row
    number (ROW) and dimensions. Rows that belong to no comparison are dropped.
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
    figures = summaries(table)
    if figures.height == table.rows.height and figures[ROW].is_sorted():
        return figures[VALUE]
    rows = pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
    return rows.join(figures, on=ROW, how="left", maintain_order="left")[VALUE]


def _dimensioned(pairing: Pairing, metric: Metric, summaries: Summaries) -> pl.DataFrame:
    """Return the base's and the head's values side by side, for a metric that has dimensions.

    A dimension is an extra axis, such as a GPU channel. The frame repeats each row of `pairing.pairs` for
    every index that either side has, and adds the index and the columns `base` and `head`. `summaries` gives
    a table's values of the metric.
    """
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

"""One figure per key for a metric of any shape, with what is known of its spread."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import midpoint
from optstat.model.table import ROW, SUMMARY_FIELDS, Shape, Table

VALUE = f"{INTERNAL}value"
SPREAD_SUFFIXES = {"p10": "_p10", "p90": "_p90", "count": "_samples"}


def statistic(name: str) -> str:
    """The working column for one of SUMMARY_FIELDS."""
    return f"{INTERNAL}{name}"


def summarise(table: Table, metric: Metric) -> pl.DataFrame:
    """ROW, the dimensions, VALUE and each `statistic`, for every cell that was measured.

    VALUE is the median, or the mean where a summary gives no median.
    """
    best_first = sorted(
        table.shapes_of(metric.name), key=lambda s: ("sample", "summary", "value").index(s.kind)
    )
    parts = [_summarise_shape(table, shape, metric.name) for shape in best_first]
    if len(parts) == 1:
        return parts[0]
    return pl.concat(parts, how="diagonal_relaxed").unique(
        [ROW, *metric.dims], keep="first", maintain_order=True
    )


def _summarise_shape(table: Table, shape: Shape, name: str) -> pl.DataFrame:
    index = [ROW, *shape.dims]
    cells = table.numbered(shape, [name]).rename({name: VALUE}).drop_nulls(VALUE)
    if shape.kind == "summary":
        fields = cells.select(*index, *(pl.col(VALUE).struct[f].alias(statistic(f)) for f in SUMMARY_FIELDS))
        value = pl.col(statistic("median"))
        if fields[statistic("median")].has_nulls():
            value = value.fill_null(pl.col(statistic("mean")))
        return fields.with_columns(value.alias(VALUE)).drop_nulls(VALUE)
    if shape.kind == "value":
        return cells.with_columns(
            *(pl.col(VALUE).alias(statistic(f)) for f in ("median", "p10", "p90", "mean", "min", "max")),
            pl.lit(1, pl.Int64).alias(statistic("count")),
            pl.lit(None, pl.Float64).alias(statistic("deviation")),
        )
    return _summarise_samples(cells, index)


def _summarise_samples(cells: pl.DataFrame, index: list[str]) -> pl.DataFrame:
    ordered = cells.sort(*index, VALUE)
    values, number = ordered[VALUE], pl.col(VALUE).cast(pl.Float64)
    groups = ordered.group_by(index, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias(statistic("count")),
        number.mean().alias(statistic("mean")),
        number.std().alias(statistic("deviation")),
    )
    count = groups[statistic("count")].to_numpy()
    places = {"p10": count // 10, "p90": 9 * count // 10, "min": 0, "max": count - 1}
    first = count.cumsum() - count
    # One gather for all: with hundreds of metrics, the number of calls sets the time.
    rows = [first + place for place in ((count - 1) // 2, count // 2, *places.values())]
    gathered = values.gather(np.concatenate(rows))
    low, high, *others = (gathered.slice(n * groups.height, groups.height) for n in range(len(rows)))
    median = midpoint(low, high)
    named = (column.alias(statistic(name)) for name, column in zip(places, others, strict=True))
    return groups.hstack([median.alias(VALUE), median.alias(statistic("median")), *named])


def spreads(table: Table, shape: Shape, names: Sequence[str]) -> pl.DataFrame:
    """ROW, the dimensions, and each sampled metric's median with its SPREAD_SUFFIXES, in one pass for all."""
    index = [ROW, *shape.dims]
    samples = table.numbered(shape, names).sort(index)
    cells = samples.group_by(index, maintain_order=True).len(VALUE)
    sizes = cells[VALUE].cast(pl.Int64).to_numpy()
    starts = sizes.cumsum() - sizes
    columns = []
    for name in names:
        values = samples[name]
        order = _order_within(values, starts, sizes)
        count = (
            np.add.reduceat(values.is_not_null().to_numpy(), starts, dtype=np.int64) if len(sizes) else sizes
        )
        places = (np.maximum(count - 1, 0) // 2, count // 2, count // 10, 9 * count // 10)
        low, high, p10, p90 = (values.gather(order[starts + place]) for place in places)
        figures = (p10, p90, pl.Series(count).replace(0, None) if 0 in count else pl.Series(count))
        columns.append(midpoint(low, high).alias(name))
        columns += [
            f.alias(name + suffix) for f, suffix in zip(figures, SPREAD_SUFFIXES.values(), strict=True)
        ]
    summary = cells.drop(VALUE).hstack(columns)
    return summary.filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _order_within(values: pl.Series, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions that sort each run of values, with nulls last. Runs of one size are sorted together."""
    keys = (values if values.dtype.is_float() else values.rank("min")).cast(pl.Float64).to_numpy()
    order = np.arange(len(keys))
    for size in np.unique(sizes[sizes > 1]):
        first = starts[sizes == size, None]
        places = first + np.arange(size)
        order[places] = first + keys[places].argsort()
    return order


def summary_struct(**fields: pl.Expr) -> pl.Expr:
    """A summary cell from the fields that a format gives."""
    absent = {name: pl.lit(None, pl.Int64 if name == "count" else pl.Float64) for name in SUMMARY_FIELDS}
    return pl.struct([value.alias(name) for name, value in (absent | fields).items()])

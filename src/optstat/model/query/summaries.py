"""Reduce a metric of any shape to one figure for each key, with what is known of its spread."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import midpoint
from optstat.model.table import ROW, SUMMARY_FIELDS, Shape, Table

VALUE = f"{INTERNAL}value"
SPREAD_SUFFIXES = {"p10": "_p10", "p90": "_p90", "count": "_samples"}
_BEST_KIND_FIRST = ("sample", "summary", "value")


def statistic(name: str) -> str:
    """Return the name of the temporary column that holds one of SUMMARY_FIELDS, such as `p90`."""
    return f"{INTERNAL}{name}"


def summarise(table: Table, metric: Metric) -> pl.DataFrame:
    """Return a frame with the statistics of a metric for each key and index at which it was measured.

    Its columns are ROW, the metric's dimensions, VALUE, and `statistic(field)` for each of SUMMARY_FIELDS.
    VALUE is the median, or the mean where a summary gives no median. Where a key has the metric in several
    shapes, samples are preferred to a summary, and a summary to a single value.
    """
    best_first = sorted(table.shapes_of(metric.name), key=lambda shape: _BEST_KIND_FIRST.index(shape.kind))
    parts = [_summarise_shape(table, shape, metric.name) for shape in best_first]
    if len(parts) == 1:
        return parts[0]
    return pl.concat(parts, how="diagonal_relaxed").unique(
        [ROW, *metric.dims], keep="first", maintain_order=True
    )


def _summarise_shape(table: Table, shape: Shape, name: str) -> pl.DataFrame:
    """Return what `summarise` does, for the metric `name` in the table's frame of one shape."""
    index = [ROW, *shape.dims]
    cells = table.numbered(shape, [name]).rename({name: VALUE}).drop_nulls(VALUE)
    if shape.kind == "summary":
        fields = cells.select(
            *index, *(pl.col(VALUE).struct[field].alias(statistic(field)) for field in SUMMARY_FIELDS)
        )
        value = pl.col(statistic("median"))
        if fields[statistic("median")].has_nulls():
            value = value.fill_null(pl.col(statistic("mean")))
        return fields.with_columns(value.alias(VALUE)).drop_nulls(VALUE)
    if shape.kind == "value":
        return cells.with_columns(
            *(
                pl.col(VALUE).alias(statistic(field))
                for field in ("median", "p10", "p90", "mean", "min", "max")
            ),
            pl.lit(1, pl.Int64).alias(statistic("count")),
            pl.lit(None, pl.Float64).alias(statistic("deviation")),
        )
    return _summarise_samples(cells, index)


def _summarise_samples(cells: pl.DataFrame, index: list[str]) -> pl.DataFrame:
    """Return the statistics of the samples in the column VALUE, with a row for each distinct `index`."""
    ordered = cells.sort(*index, VALUE)
    number = pl.col(VALUE).cast(pl.Float64)
    groups = ordered.group_by(index, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias(statistic("count")),
        number.mean().alias(statistic("mean")),
        number.std().alias(statistic("deviation")),
    )
    counts = groups[statistic("count")].to_numpy()
    figures = _order_statistics(
        ordered[VALUE], counts.cumsum() - counts, counts, ("p10", "p90", "min", "max")
    )
    named = (column.alias(statistic(field)) for field, column in figures.items())
    return groups.hstack([figures["median"].alias(VALUE), *named])


def spreads(table: Table, shape: Shape, names: Sequence[str]) -> pl.DataFrame:
    """Return the median, p10, p90 and number of samples of each named metric in a table's frame of samples.

    The result has a row for each ROW and index of the dimensions. A median has its metric's name, and the
    other figures add SPREAD_SUFFIXES to it. All the metrics are grouped in one pass, which is quicker than
    calling `summarise` for each.
    """
    index = [ROW, *shape.dims]
    samples = table.numbered(shape, names).sort(index)
    cells = samples.group_by(index, maintain_order=True).len(VALUE)
    sizes = cells[VALUE].cast(pl.Int64).to_numpy()
    starts = sizes.cumsum() - sizes
    columns = []
    for name in names:
        values = samples[name]
        order = _order_within(values, starts, sizes)
        counts = sizes
        if len(sizes):
            counts = np.add.reduceat(values.is_not_null().to_numpy(), starts, dtype=np.int64)
        figures = _order_statistics(values, starts, counts, ("p10", "p90"), order)
        figures["count"] = pl.Series(counts).replace(0, None) if 0 in counts else pl.Series(counts)
        columns.append(figures["median"].alias(name))
        columns += [figures[field].alias(name + suffix) for field, suffix in SPREAD_SUFFIXES.items()]
    summary = cells.drop(VALUE).hstack(columns)
    return summary.filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _order_statistics(
    values: pl.Series,
    starts: np.ndarray,
    counts: np.ndarray,
    fields: Sequence[str],
    order: np.ndarray | None = None,
) -> dict[str, pl.Series]:
    """Return the median of each group of values, and the `fields` among min, p10, p90 and max, by name.

    A group is the `counts` values from its position in `starts` on. The groups must be sorted, or else
    `order` must hold the positions that sort them.
    """
    last = np.maximum(counts - 1, 0)
    ranks = {"min": 0, "p10": counts // 10, "p90": 9 * counts // 10, "max": last}
    wanted = [last // 2, counts // 2, *(ranks[field] for field in fields)]
    positions = np.concatenate([starts + rank for rank in wanted])
    # One gather fetches them all, because with hundreds of metrics the number of calls sets the time.
    gathered = values.gather(positions if order is None else order[positions])
    groups = len(counts)
    low, high, *others = (gathered.slice(part * groups, groups) for part in range(len(wanted)))
    return {"median": midpoint(low, high), **dict(zip(fields, others, strict=True))}


def _order_within(values: pl.Series, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the positions that sort each group of consecutive values, with nulls last.

    `starts` and `sizes` delimit the groups. For speed, all the groups of one size are sorted together.
    """
    keys = (values if values.dtype.is_float() else values.rank("min")).cast(pl.Float64).to_numpy()
    order = np.arange(len(keys))
    for size in np.unique(sizes[sizes > 1]):
        first = starts[sizes == size, None]
        places = first + np.arange(size)
        order[places] = first + keys[places].argsort()
    return order


def summary_struct(**fields: pl.Expr) -> pl.Expr:
    """Return an expression for a summary cell that has the given SUMMARY_FIELDS, and null for the others."""
    absent = {name: pl.lit(None, pl.Int64 if name == "count" else pl.Float64) for name in SUMMARY_FIELDS}
    return pl.struct([value.alias(name) for name, value in (absent | fields).items()])

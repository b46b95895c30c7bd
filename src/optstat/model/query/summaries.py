"""Reduce a metric of any shape to one figure for each key, with what is known of its spread."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import midpoint
from optstat.model.table import ROW, SUMMARY_FIELDS, Shape, Table

VALUE = f"{INTERNAL}value"
SPREAD_SUFFIXES = {"p10": "_p10", "p90": "_p90", "count": "_samples"}
_BEST_KIND_FIRST = ("sample", "summary", "value")


def statistic(name: str) -> str:
    """Return the column name under which `summarise` puts the statistic `name`, such as "p90" or "count"."""
    return f"{INTERNAL}{name}"


def summarise(table: Table, metric: Metric) -> pl.DataFrame:
    """Return a frame of statistics of one metric, with a row for each table row that has the metric.

    The frame's column ROW is the table row's number. VALUE is the median, or the mean if no median is known.
    Further columns hold the count, median, p10, p90, mean, deviation, min and max, under names such as
    `statistic("p90")`. If the metric has dimensions, such as GPU channels, the frame has a column for each
    dimension and a row for each index.

    The statistics are computed from a table row's samples. A row without samples uses its stored statistics
    or, failing that, its single value. In a breakdown by function, VALUE is the mean of the samples, since
    most functions are hit in too few runs to have a median above 0.
    """
    return summarise_each(table, [metric])[0]


def summarise_each(table: Table, metrics: Sequence[Metric]) -> list[pl.DataFrame]:
    """Return what `summarise` gives for each of several metrics, which have the same shapes and types."""
    names = [metric.name for metric in metrics]
    best_first = sorted(table.shapes_of(names[0]), key=lambda shape: _BEST_KIND_FIRST.index(shape.kind))
    by_shape = [
        _summarise_samples(table, shape, names)
        if shape.kind == "sample"
        else [_summarise_stored(table, shape, name) for name in names]
        for shape in best_first
    ]
    if len(by_shape) == 1:
        return by_shape[0]
    index = [ROW, *metrics[0].dims]
    return [
        pl.concat([frames[place] for frames in by_shape], how="diagonal_relaxed").unique(
            index, keep="first", maintain_order=True
        )
        for place in range(len(names))
    ]


def stacked_samples(table: Table, shape: Shape, names: Sequence[str]) -> pl.DataFrame:
    """Return the samples of the metrics `names`, one metric below another, in the column VALUE.

    The frame also has the index of the `shape`, and ROW, which counts on from one metric to the next as if
    the table were repeated for each.
    """
    wide = table.numbered(shape, names)
    return pl.DataFrame(
        [
            pl.concat([wide[ROW] + place * table.rows.height for place in range(len(names))], rechunk=True),
            *(pl.concat([wide[name]] * len(names), rechunk=True) for name in shape.index),
            pl.concat([wide[name] for name in names], rechunk=True).alias(VALUE),
        ]
    ).drop_nulls(VALUE)


def _summarise_stored(table: Table, shape: Shape, name: str) -> pl.DataFrame:
    """Return the count, median and other statistics of the metric `name`, for each row that has it.

    Only the table's frame of this `shape` is read, which holds single values or stored summaries. The result
    has the same columns as that of `summarise`.
    """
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
    return cells.with_columns(
        *(pl.col(VALUE).alias(statistic(field)) for field in ("median", "p10", "p90", "mean", "min", "max")),
        pl.lit(1, pl.Int64).alias(statistic("count")),
        pl.lit(None, pl.Float64).alias(statistic("deviation")),
    )


def _summarise_samples(table: Table, shape: Shape, names: Sequence[str]) -> list[pl.DataFrame]:
    """Return a frame of statistics for each of the metrics `names`, from the table's samples of this `shape`.

    The frames have the same columns as that of `summarise`. All the metrics are grouped in one pass, because
    with hundreds of them the number of calls sets the time.
    """
    index, height = [ROW, *shape.dims], table.rows.height
    ordered = stacked_samples(table, shape, names).sort(*index, VALUE)
    number = pl.col(VALUE).cast(pl.Float64)
    groups = ordered.group_by(index, maintain_order=True).agg(
        pl.len().cast(pl.Int64).alias(statistic("count")),
        number.mean().alias(statistic("mean")),
        number.std().alias(statistic("deviation")),
    )
    counts = groups[statistic("count")].to_numpy()
    low, high, others = _order_statistics(
        ordered[VALUE], counts.cumsum() - counts, counts, ("p10", "p90", "min", "max")
    )
    bounds = np.searchsorted(groups[ROW].to_numpy(), np.arange(len(names) + 1) * height).tolist()
    named = (column.alias(statistic(field)) for field, column in others.items())
    groups = groups.with_columns(pl.col(ROW) % height, *named)
    frames = []
    for start, end in pairwise(bounds):
        figures = groups.slice(start, end - start)
        # Whether medians stay integers is decided for each metric.
        median = midpoint(low.slice(start, end - start), high.slice(start, end - start))
        value = figures[statistic("mean")] if traits_of(table.name).breakdown else median
        frames.append(figures.hstack([value.alias(VALUE), median.alias(statistic("median"))]))
    return frames


def spreads(table: Table, shape: Shape, names: Sequence[str]) -> pl.DataFrame:
    """Return a frame with the median, p10, p90 and sample count of the metrics `names` for each table row.

    `shape` chooses the table's frame of samples. The result's columns are the row's number (ROW), any
    dimensions, and for each metric NAME (the median), NAME_p10, NAME_p90 and NAME_samples. All the metrics
    are grouped in one pass, for speed.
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
        low, high, figures = _order_statistics(values, starts, counts, ("p10", "p90"), order)
        figures["count"] = pl.Series(counts).replace(0, None) if 0 in counts else pl.Series(counts)
        columns.append(midpoint(low, high).alias(name))
        columns += [figures[field].alias(name + suffix) for field, suffix in SPREAD_SUFFIXES.items()]
    summary = cells.drop(VALUE).hstack(columns)
    return summary.filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _order_statistics(
    values: pl.Series,
    starts: np.ndarray,
    counts: np.ndarray,
    fields: Sequence[str],
    order: np.ndarray | None = None,
) -> tuple[pl.Series, pl.Series, dict[str, pl.Series]]:
    """Return the two middle values of each group of `values`, and a series for each statistic in `fields`.

    The `fields` may be "min", "p10", "p90" and "max". Group i is the `counts[i]` values from position
    `starts[i]` on. Each group must be sorted already, unless `order` gives the positions of the values in
    sorted order.
    """
    last = np.maximum(counts - 1, 0)
    ranks = {"min": 0, "p10": counts // 10, "p90": 9 * counts // 10, "max": last}
    wanted = [last // 2, counts // 2, *(ranks[field] for field in fields)]
    positions = np.concatenate([starts + rank for rank in wanted])
    # One gather fetches them all, because with hundreds of metrics the number of calls sets the time.
    gathered = values.gather(positions if order is None else order[positions])
    groups = len(counts)
    low, high, *others = (gathered.slice(part * groups, groups) for part in range(len(wanted)))
    return low, high, dict(zip(fields, others, strict=True))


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
    """Return an expression for a struct of a metric's statistics, with the given `fields` filled in.

    The fields are `count`, `median`, `p10`, `p90`, `mean`, `deviation`, `min` and `max`. Those that are not
    given are null.
    """
    absent = {name: pl.lit(None, pl.Int64 if name == "count" else pl.Float64) for name in SUMMARY_FIELDS}
    return pl.struct([value.alias(name) for name, value in (absent | fields).items()])

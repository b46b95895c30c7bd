"""Compute where a Run's time went, as `optstat profile` prints it."""

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.numbers import narrowed
from optstat.model.query.selection import Names, Selection
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run_data import RunData
from optstat.model.table import ROW, Shape, Table
from optstat.model.traits import Profile

_SAMPLES = Shape("sample")


def profile(run: RunData, *, match: str | None = None, by: Names = None) -> pl.DataFrame:
    """Return a frame of the time that each GPU kernel took, with the longest total time first.

    `match` is a regular expression that selects kernels. With `by`, there is a row for each group of kernels
    that agree in these columns. The column `share` is the row's fraction of the time of all kernels, selected
    or not. Times that could not be converted to nanoseconds have columns of their own, such as `total_ticks`.
    """
    all_kernels, roles = kernel_table(run)
    table = Selection.of(all_kernels.name, None, match, by).apply(run).tables[all_kernels.name]
    counts = (name for name in ("category", roles.calls, roles.invalid_calls) if name in table.columns)
    rows = table.rows.select(*table.keys, *counts)
    for clock in roles.clocks:
        if clock.total in table.columns:
            metric = run.registry.metrics[clock.total]
            times = _by_row(table, summarise(table, metric).select(ROW, pl.col(VALUE).alias(clock.total)))
            whole = summarise(all_kernels, metric)[VALUE].cast(pl.Float64).sum()
            share = pl.when(whole != 0).then(pl.col(clock.total) / whole).alias(clock.share_column)
            rows = rows.hstack(times.with_columns(share))
        if clock.duration in table.columns:
            rows = rows.hstack(_spread(table, run.registry.metrics[clock.duration], clock.unit))
    order = [clock.total for clock in roles.clocks if clock.total in rows.columns]
    return rows.sort(order, descending=True, nulls_last=True, maintain_order=True) if order else rows


def kernel_table(run: RunData) -> tuple[Table, Profile]:
    """Return a Run's table of GPU kernels, and a Profile that names its metrics of time and of calls.

    Raise if the Run has no such table.
    """
    for table in run.tables.values():
        if roles := traits_of(table.name).profile:
            return table, roles
    raise OptstatError(
        f"{run.name}: holds no profile, since it has no table of kernel dispatches; "
        "look at it with optstat show"
    )


def _spread(table: Table, duration: Metric, unit: str) -> pl.DataFrame:
    """Return a frame with the median, mean and percentiles of `duration` for each row of the table.

    `duration` is the time of one call of a kernel. `unit` ends the names of the columns, as in `p90_ns`.
    """
    figures = summarise(table, duration).select(
        ROW,
        *(pl.col(statistic(field)).alias(f"{field}_{unit}") for field in ("median", "p10", "p90", "mean")),
    )
    if _SAMPLES in table.shapes_of(duration.name):
        highest = pl.col(duration.name).sort().get(99 * pl.len().cast(pl.Int64) // 100).alias(f"p99_{unit}")
        figures = figures.join(
            table.numbered(_SAMPLES).drop_nulls(duration.name).group_by(ROW).agg(highest), on=ROW
        )
    return _by_row(table, figures)


def _by_row(table: Table, figures: pl.DataFrame) -> pl.DataFrame:
    """Return `figures` rearranged to have one row for each row of `table`, in the table's order.

    The column ROW of `figures` gives the number of the table's row, and is dropped. A row of the table that
    `figures` lacks gets nulls.
    """
    rows = pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
    return pl.DataFrame(
        list(map(narrowed, rows.join(figures, on=ROW, how="left", maintain_order="left").drop(ROW)))
    )

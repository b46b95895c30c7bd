"""Where a Run's time went, as `optstat profile` prints it."""

import polars as pl

from optstat.model.errors import OptstatError
from optstat.model.numbers import narrowed
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run import Names, Run
from optstat.model.table import ROW, Shape, Table

UNITS = ("ns", "ticks")
_SAMPLES = Shape("sample")


def profile(run: Run, *, match: str | None = None, by: Names = None) -> pl.DataFrame:
    """A row for each kernel or group of `by`, longest first. `share` is of all kernels, matched or not.

    Times that could not be scaled have columns of their own, such as `total_ticks`.
    """
    if "dispatch" not in run.tables:
        raise OptstatError(
            f"{run.name}: is no profile: it has no table dispatch; look at it with optstat show"
        )
    chosen = run.select(tables="dispatch", match=match, by=by)
    table = chosen.tables["dispatch"]
    rows = table.rows.select(
        *table.keys, *(name for name in ("category", "calls", "invalid_calls") if name in table.columns)
    )
    for unit in UNITS:
        if (total := f"total_{unit}") in table.columns:
            times = _by_row(
                table, summarise(table, run.registry.metrics[total]).select(ROW, pl.col(VALUE).alias(total))
            )
            whole = (
                summarise(run.tables["dispatch"], run.registry.metrics[total])[VALUE].cast(pl.Float64).sum()
            )
            share = (
                pl.when(whole != 0)
                .then(pl.col(total) / whole)
                .alias("share" if unit == "ns" else f"share_{unit}")
            )
            rows = rows.hstack(times.with_columns(share))
        if f"duration_{unit}" in table.columns:
            rows = rows.hstack(_spread(chosen, table, unit))
    order = [name for unit in UNITS if (name := f"total_{unit}") in rows.columns]
    return rows.sort(order, descending=True, nulls_last=True, maintain_order=True) if order else rows


def _spread(run: Run, table: Table, unit: str) -> pl.DataFrame:
    metric = run.registry.metrics[f"duration_{unit}"]
    figures = summarise(table, metric).select(
        ROW, *(pl.col(statistic(f)).alias(f"{f}_{unit}") for f in ("median", "p10", "p90", "mean"))
    )
    if _SAMPLES in table.shapes_of(metric.name):
        highest = pl.col(metric.name).sort().get(99 * pl.len().cast(pl.Int64) // 100).alias(f"p99_{unit}")
        figures = figures.join(
            table.numbered(_SAMPLES).drop_nulls(metric.name).group_by(ROW).agg(highest), on=ROW
        )
    return _by_row(table, figures)


def _by_row(table: Table, figures: pl.DataFrame) -> pl.DataFrame:
    rows = pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
    return pl.DataFrame(
        list(map(narrowed, rows.join(figures, on=ROW, how="left", maintain_order="left").drop(ROW)))
    )

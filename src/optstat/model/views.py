"""A table flattened as `show` prints it: one frame for each set of dimensions."""

import polars as pl

from optstat.model.columns import Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry
from optstat.model.summaries import VALUE, statistic, summarise
from optstat.model.table import PLAIN, ROW, Table

SPREAD_SUFFIXES = {"p10": "_p10", "p90": "_p90", "count": "_samples"}


def metrics_of(table: Table, registry: Registry) -> list[Metric]:
    """The table's metrics, headline first."""
    columns = set(table.columns)
    return [metric for name, metric in registry.metrics.items() if name in columns]


def has_spread(table: Table, metric: Metric) -> bool:
    return metric.noisy or any(shape.kind != "value" for shape in table.shapes_of(metric.name))


def flat_frames(table: Table, registry: Registry) -> dict[tuple[str, ...], pl.DataFrame]:
    """A row per key and index: medians, each with its p10, p90 and number of samples."""
    labels = _labels(table, registry)
    cells: dict[tuple[str, ...], pl.DataFrame] = {(): labels.select(ROW)}
    for metric in metrics_of(table, registry):
        if table.shapes_of(metric.name) == [PLAIN] and not metric.noisy:
            cells[()] = cells[()].with_columns(table.rows[metric.name])
            continue
        dims = tuple(metric.dims)
        figures = summarise(table, metric).select(ROW, *dims, *_figures(table, metric))
        if dims in cells:
            figures = cells[dims].join(figures, on=[ROW, *dims], how="full", coalesce=True).sort(ROW, *dims)
        cells[dims] = figures
    if len(cells) > 1 and cells[()].width == 1 and labels.width == 1 + len(table.keys):
        del cells[()]
    return {dims: _labelled(labels, table, frame, dims) for dims, frame in cells.items()}


def sample_frames(table: Table, registry: Registry) -> dict[tuple[str, ...], pl.DataFrame]:
    """A row per sample, beside what the key has only once. Empty for a table without samples."""
    labels = _labels(table, registry)
    frames = {}
    for shape in table.shaped:
        if shape.kind == "sample":
            samples = table.numbered(shape).sort(ROW, *shape.index)
            if not shape.dims:
                once = [
                    name
                    for name in table.columns_of(PLAIN)
                    if name not in (*labels.columns, *samples.columns)
                ]
                samples = samples.hstack(table.rows.select(pl.col(once).gather(samples[ROW])))
            frames[shape.dims] = _labelled(labels, table, samples, shape.index)
    return frames


def _labels(table: Table, registry: Registry) -> pl.DataFrame:
    info = [name for name in table.columns_of(PLAIN) if isinstance(registry[name], Info)]
    return table.rows.select(*table.keys, *info).with_row_index(ROW)


def _labelled(
    labels: pl.DataFrame, table: Table, cells: pl.DataFrame, index: tuple[str, ...]
) -> pl.DataFrame:
    joined = labels.drop(ROW)[cells[ROW]].hstack(cells.drop(ROW))
    return joined.select(*table.keys, *index, pl.exclude(*table.keys, *index))


def _figures(table: Table, metric: Metric) -> list[pl.Expr]:
    figures = [pl.col(VALUE).alias(metric.name)]
    if has_spread(table, metric):
        for field, suffix in SPREAD_SUFFIXES.items():
            if metric.name + suffix in (*table.keys, *table.columns):
                raise OptstatError(
                    f"table '{table.name}' has a column '{metric.name}{suffix}', "
                    f"which is also how the {field} of '{metric.name}' is shown; rename one"
                )
            figures.append(pl.col(statistic(field)).alias(metric.name + suffix))
    return figures

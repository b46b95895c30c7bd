"""Flatten a table into the frames that `show` prints, one for each set of dimensions."""

from collections.abc import Collection

import polars as pl

from optstat.model.columns import Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.query.summaries import SPREAD_SUFFIXES, VALUE, spreads, statistic, summarise
from optstat.model.registry import Registry
from optstat.model.sketch_columns import UNPRINTED
from optstat.model.table import PLAIN, ROW, Shape, Table

ESTIMATE_SUFFIX, MEAN_SUFFIX = "_estimated", "_mean"


def metrics_of(table: Table, registry: Registry) -> list[Metric]:
    """Return the declarations of the metrics that a table has, in the order of the registry.

    Reports treat the first of them as the table's main metric.
    """
    columns = set(table.columns)
    return [metric for name, metric in registry.metrics.items() if name in columns]


def has_spread(table: Table, metric: Metric) -> bool:
    """Return whether a metric is noisy or has samples or a summary, so that its p10 and p90 are shown."""
    return metric.noisy or any(shape.kind != "value" for shape in table.shapes_of(metric.name))


def flat_table(
    table: Table, registry: Registry, *, samples: bool = False, means: Collection[str] = ()
) -> pl.DataFrame:
    """Return a table as one frame, as `optstat show` prints it.

    The frame has a row for each of the table's keys or, if `samples` is set, for each repeated measurement.
    In that case, raise if the table has no samples. `means` is as for `flat_frames`.
    """
    frames = sample_frames(table, registry) if samples else flat_frames(table, registry, means)
    if not frames:
        raise OptstatError(f"table '{table.name}' has no samples")
    return pl.concat(frames.values(), how="diagonal_relaxed").cast({pl.Int32: pl.Int64})


def flat_frames(
    table: Table, registry: Registry, means: Collection[str] = ()
) -> dict[tuple[str, ...], pl.DataFrame]:
    """Return a table's contents as frames for printing, with the metrics grouped by their dimensions.

    A dimension is an extra axis of a metric, such as the channel of a GPU counter. The result maps a tuple of
    dimension names to a frame. Metrics without dimensions are under `()`, with one row for each table row.
    Under `("channel",)`, for example, there would be one row for each table row and channel.

    A metric that varies between measurements gets four columns: its median, p10, p90 and number of samples.
    One that is named in `means` also gets NAME_mean, unless the table has a column of that name.
    """
    labels = _labels(table, registry)
    metrics = metrics_of(table, registry)
    _check_suffixes(table, metrics)
    parts: dict[tuple[str, ...], list[pl.DataFrame]] = {(): []}
    by_shapes: dict[tuple[Shape, ...], list[Metric]] = {}
    for metric in metrics:
        by_shapes.setdefault(tuple(table.shapes_of(metric.name)), []).append(metric)
    exact = [metric.name for metric in by_shapes.get((PLAIN,), ()) if not metric.noisy]
    parts[()].append(table.numbered(PLAIN, exact))
    for (shape, *others), group in by_shapes.items():
        same_dims = parts.setdefault(shape.dims, [])
        if shape.kind == "sample" and not others:
            same_dims.append(spreads(table, shape, [metric.name for metric in group]))
        else:
            rest = (metric for metric in group if metric.name not in exact)
            same_dims += [
                summarise(table, metric).select(ROW, *shape.dims, *_figures(table, metric)) for metric in rest
            ]
    for metric in metrics:
        if metric.name in means and (name := metric.name + MEAN_SUFFIX) not in (*table.keys, *table.columns):
            figures = summarise(table, metric).select(
                ROW, *metric.dims, pl.col(statistic("mean")).alias(name)
            )
            if figures[name].count():  # A group of rows may have only a median.
                parts[tuple(metric.dims)].append(figures)
    cells = {dims: _merged(frames, [ROW, *dims], metrics) for dims, frames in parts.items()}
    # The frame without dimensions is dropped where it would hold nothing but the keys.
    if len(cells) > 1 and cells[()].width == 1 and labels.width == 1 + len(table.keys):
        del cells[()]
    return {dims: _labelled(labels, table, frame, dims) for dims, frame in cells.items()}


def sample_frames(table: Table, registry: Registry) -> dict[tuple[str, ...], pl.DataFrame]:
    """Return a table's repeated measurements as frames for printing, with one row for each sample.

    Metrics are grouped by their dimensions, which are extra axes such as a GPU channel. The result maps a
    tuple of dimension names to a frame, and metrics without dimensions are under `()`. The result is empty if
    the table has no samples.

    Each sample is shown with the key and text columns of its table row. The frame under `()` also repeats
    that row's metrics that were measured only once.
    """
    labels = _labels(table, registry)
    frames = {}
    for shape in table.shaped:
        if shape.kind == "sample":
            samples = table.numbered(shape).sort(ROW, *shape.index)
            if not shape.dims:
                once = [
                    name
                    for name in table.columns_of(PLAIN)
                    if name not in (*labels.columns, *samples.columns, *UNPRINTED)
                ]
                samples = samples.hstack(table.rows.select(pl.col(once).gather(samples[ROW])))
            frames[shape.dims] = _labelled(
                labels, table, _marked(samples, metrics_of(table, registry)), shape.index
            )
    return frames


def _labels(table: Table, registry: Registry) -> pl.DataFrame:
    """Return a frame of the table's key columns and text columns, plus a column of row numbers (ROW)."""
    printed = (name for name in table.columns_of(PLAIN) if name not in UNPRINTED)
    info = [name for name in printed if isinstance(registry[name], Info)]
    return table.rows.select(*table.keys, *info).with_row_index(ROW)


def _labelled(
    labels: pl.DataFrame, table: Table, cells: pl.DataFrame, index: tuple[str, ...]
) -> pl.DataFrame:
    """Return `cells` with its column of row numbers (ROW) replaced by the labels of those rows.

    `labels` holds the key and text columns of each row of `table`. The result starts with the table's keys,
    followed by the columns named in `index`.
    """
    joined = labels.drop(ROW)[cells[ROW]].hstack(cells.drop(ROW))
    return joined.select(*table.keys, *index, pl.exclude(*table.keys, *index))


def _figures(table: Table, metric: Metric) -> list[pl.Expr]:
    """Return the expressions that select a metric's printed columns from the result of `summarise`.

    They give the value under the metric's name. If the metric is noisy or has samples or a summary in
    `table`, they also give NAME_p10, NAME_p90 and NAME_samples.
    """
    spread = SPREAD_SUFFIXES.items() if has_spread(table, metric) else ()
    return [
        pl.col(VALUE).alias(metric.name),
        *(pl.col(statistic(field)).alias(metric.name + suffix) for field, suffix in spread),
    ]


def _merged(frames: list[pl.DataFrame], index: list[str], metrics: list[Metric]) -> pl.DataFrame:
    """Join the frames on `index` into one, whose columns follow the order of the metrics."""
    merged, *others = frames
    for frame in others:
        merged = merged.join(frame, on=index, how="full", coalesce=True)
    merged = _marked(merged.sort(index) if others or len(index) > 1 else merged, metrics)
    present = set(merged.columns)
    names = {metric.name for metric in metrics}
    suffixed = (
        name
        for metric in metrics
        for suffix in ("", *SPREAD_SUFFIXES.values(), MEAN_SUFFIX, ESTIMATE_SUFFIX)
        if (name := metric.name + suffix) in present and not (suffix and name in (*names, *index))
    )
    return pl.DataFrame(list(map(merged.get_column, (*index, *suffixed))))


def _marked(frame: pl.DataFrame, metrics: list[Metric]) -> pl.DataFrame:
    """Return the frame with a column NAME_estimated, always true, for each estimated metric in it."""
    estimated = (metric.name for metric in metrics if metric.estimated and metric.name in frame.columns)
    return frame.with_columns(pl.lit(True).alias(name + ESTIMATE_SUFFIX) for name in estimated)


def _check_suffixes(table: Table, metrics: list[Metric]) -> None:
    """Raise if a column of the table has a name that printing one of the `metrics` would generate.

    For example, a noisy metric `time` is printed with a column `time_p10`, and an estimated one with
    `time_estimated`.
    """
    taken = {*table.keys, *table.columns}
    for metric in metrics:
        suffixes = dict(SPREAD_SUFFIXES) if has_spread(table, metric) else {}
        if metric.estimated:
            suffixes["mark"] = ESTIMATE_SUFFIX
        for field, suffix in suffixes.items():
            if metric.name + suffix in taken:
                raise OptstatError(
                    f"table '{table.name}' has a column '{metric.name}{suffix}', "
                    f"which is also how the {field} of '{metric.name}' is shown; rename one"
                )

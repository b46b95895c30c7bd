"""Regroup a table under other keys, by each metric's declared aggregation."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import aggregated, narrowed
from optstat.model.query.groups import group_labels
from optstat.model.query.summaries import VALUE, summarise, summary_struct
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table

_MEMBER = f"{INTERNAL}member"
_FEWEST_SHARED_SAMPLES = 3


def fold(table: Table, registry: Registry, by: Sequence[str], *, are_rounds: bool = False) -> Table:
    """Group a table's rows by the key or text columns `by`, and return a table with a row for each group.

    Each metric is combined by the aggregation that `registry` declares for it, such as a sum. Repeated
    measurements are combined sample by sample: sample 1 of every row in a group gives the group's sample 1,
    and so on.

    If some rows lack a sample that others have, the rows' medians are combined instead. Set `are_rounds` if
    sample N of every row was measured in the same round. Incomplete rounds are then dropped, and medians are
    used only if too few rounds remain.
    """
    if set(by) == set(table.keys):
        return table
    groups = group_labels(table, by)
    labels = groups.with_row_index(ROW)
    rows = table.rows.with_columns(groups).group_by(by, maintain_order=True).agg(_folded_info(table, by))
    frames = {PLAIN: rows}
    for name, metric in registry.metrics.items():
        if name in table.columns:
            shape, folded = _fold_metric(table, metric, labels, are_rounds)
            if shape in frames:
                index = [*by, *shape.index]
                folded = frames[shape].join(
                    folded, on=index, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
                )
            frames[shape] = folded
    return Table(table.name, tuple(by), frames.pop(PLAIN), frames)


def folded_for_comparing(run: AnyRun, kept: Sequence[str] = ()) -> AnyRun:
    """Return the Run with its rows merged so that they can be matched with the rows of another Run.

    Some key columns are not stable between Runs, such as a compiler pass's position in the pipeline. Rows
    that differ only in such columns are merged into one. Rows that differ in a column named in `kept` are
    never merged.
    """
    tables = dict(run.tables)
    for name, table in run.tables.items():
        keys = [key for key in table.keys if key not in traits_of(name).folded_in_diffs]
        if keys and len(keys) < len(table.keys):
            asked = [column for column in kept if column in table.rows.columns]
            tables[name] = fold(table, run.registry, list(dict.fromkeys([*keys, *asked])))
    return replace(run, tables=tables) if tables != run.tables else run


def _folded_info(table: Table, by: Sequence[str]) -> list[pl.Expr]:
    """Return the Polars aggregations for the text columns that survive when a table is grouped by `by`.

    A group's `code_hash` is a hash of the code hashes of its rows. If `by` includes `name`, the columns with
    other spellings of the name, such as `demangled`, keep their first value. No other text column survives.
    """
    kept = []
    if "code_hash" in table.columns and "code_hash" not in by:
        hashes = pl.col("code_hash")
        joined = hashes.sort().str.join(" ").hash().cast(pl.String)
        kept.append(pl.when(hashes.null_count() == 0).then(joined).alias("code_hash"))
    if "name" in by:
        about_name = ("demangled", "match_name")
        kept += [pl.col(name).first() for name in about_name if name in table.columns and name not in by]
    return kept


def _fold_metric(
    table: Table, metric: Metric, labels: pl.DataFrame, are_rounds: bool
) -> tuple[Shape, pl.DataFrame]:
    """Aggregate one metric over groups of a table's rows, and return (shape, frame) of the results.

    `labels` assigns the rows to groups: it has each row's number (ROW) and the columns to group by. The
    returned shape says whether the frame holds single values, samples or summaries.

    Repeated measurements are aggregated sample by sample. If some rows lack a sample that others in their
    group have, the rows' medians are aggregated instead. Set `are_rounds` if sample N of every row was
    measured in the same round. Incomplete rounds are then dropped, and medians are used only if too few
    rounds remain.
    """
    by = labels.drop(ROW).columns
    shape, *others = table.shapes_of(metric.name)

    def total(cells: pl.DataFrame, index: Sequence[str]) -> pl.DataFrame:
        """Aggregate the metric's values in `cells`, and return a frame with one row for each group.

        The values are grouped by the enclosing function's columns `by`, and also by the columns `index`, such
        as the sample number.
        """
        value = aggregated(pl.col(VALUE), metric.aggregate, cells.schema[VALUE])
        groups = cells.group_by(*by, *index, maintain_order=True).agg(value.alias(metric.name))
        return groups.with_columns(narrowed(groups[metric.name]))

    if not others and shape.kind != "summary":
        cells = table.numbered(shape, [metric.name]).rename({metric.name: VALUE})
        cells = cells.drop_nulls(VALUE).join(labels, on=ROW, maintain_order="left")
        if shape.kind == "value":
            return shape, total(cells, shape.index)
        if metric.aggregate is None and traits_of(table.name).samples_are_calls:
            number = pl.int_range(pl.len(), dtype=pl.Int64).over(*by, *shape.dims).alias(SAMPLE)
            return shape, cells.select(*by, *shape.dims, number, pl.col(VALUE).alias(metric.name))
        shared = _shared_samples(table, cells, [*by, *shape.dims])
        if shared.height == cells.height or (are_rounds and _are_enough(shared, cells, [*by, *shape.dims])):
            return shape, total(shared, shape.index)
    # Without equal samples for all members only the medians can be folded, and their spread is unknown.
    medians = total(summarise(table, metric).join(labels, on=ROW, maintain_order="left"), shape.dims)
    cell = summary_struct(median=pl.col(metric.name)).alias(metric.name)
    return Shape("summary", shape.dims), medians.with_columns(cell)


def _shared_samples(table: Table, cells: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    """Return the samples in `cells` whose sample number is present in all the table rows of their group.

    `cells` has a row for each sample of `table`, and `group` names the columns to group by. For example, if
    one row of a group has the samples 1, 2 and 3 and the other has 1 and 2, sample 3 is dropped.

    In a table of compiler pass timings, the number need only be present in every module of the group. A pass
    that lacks the sample simply did not run that time.
    """
    is_trace = traits_of(table.name).samples_are_traces and "module" in table.keys
    member = pl.lit(table.rows["module"]).gather(pl.col(ROW)) if is_trace else pl.col(ROW)
    members = pl.col(_MEMBER).n_unique()
    return cells.with_columns(member.alias(_MEMBER)).filter(
        members.over(group) == members.over(*group, SAMPLE)
    )


def _are_enough(shared: pl.DataFrame, cells: pl.DataFrame, group: list[str]) -> bool:
    """Return whether `shared`, a subset of the samples in `cells`, keeps enough samples of every group.

    `group` names the columns to group by. Every group must keep at least one sample number. A group that has
    three or more distinct sample numbers in `cells` must keep at least three.
    """

    def well_sampled_groups(frame: pl.DataFrame) -> int:
        return frame.filter(pl.col(SAMPLE).n_unique().over(group) >= _FEWEST_SHARED_SAMPLES).n_unique(group)

    keeps_every_group = shared.n_unique(group) == cells.n_unique(group)
    return keeps_every_group and well_sampled_groups(shared) == well_sampled_groups(cells)

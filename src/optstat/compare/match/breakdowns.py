"""Give the breakdowns of two Runs the same rows, so that a function that one side never hit costs 0 there."""

from dataclasses import replace

import polars as pl

from optstat.compare.match.respelling import with_same_spelling
from optstat.model.query.breakdowns import WORKLOAD, breakdown_of, breakdown_table, workload_names
from optstat.model.run import Run
from optstat.model.table import PLAIN, SUMMARY_FIELDS, Shape, Table


def with_same_functions(base: Run, head: Run) -> tuple[Run, Run]:
    """Return the two Runs with the same rows, in the same order, in their breakdowns by function.

    A function that a side lacks gets 0 for each metric that this side measured in that workload, and no value
    for any other. So the rows of a workload that only one side profiled are not compared, and are never taken
    for a saving. A Run without such a table is returned as it is.
    """
    old = breakdown_table(base)
    new = head.tables.get(old.name) if old else None
    if not old or not new or not breakdown_of(new):
        return base, head
    old, new = _with_workload_key(old, new), _with_workload_key(new, old)
    is_all_they_share = base.tables.keys() & head.tables.keys() == {old.name}
    # Profiles of different workloads stay apart, so that they are refused as having nothing in common.
    if not is_all_they_share or set(workload_names(old)) & set(workload_names(new)):
        old, new = with_same_spelling(old, new, base.registry, head.registry)
        keys = pl.concat([table.rows.select(new.keys) for table in (new, old)]).unique(maintain_order=True)
        old, new = _filled(old, keys, base), _filled(new, keys, head)
    return (
        replace(base, tables={**base.tables, old.name: old}),
        replace(head, tables={**head.tables, new.name: new}),
    )


def _with_workload_key(table: Table, other: Table) -> Table:
    """Return `table` with the key `workload` if only `other` has it.

    Its value is the other's workload if that has just one, and otherwise null, which matches none of them.
    """
    if WORKLOAD in table.keys or WORKLOAD not in other.keys:
        return table
    names = workload_names(other)
    label = pl.lit(names[0] if len(names) == 1 else None, pl.String).alias(WORKLOAD)
    return replace(table.with_frames(lambda _, frame: frame.with_columns(label)), keys=other.keys)


def _filled(table: Table, keys: pl.DataFrame, run: Run) -> Table:
    """Return the Run's `table` with just the rows `keys`, and zeros where it measured the row's workload."""
    lacking = keys.join(table.rows, on=table.keys, how="anti", nulls_equal=True)
    scope = [key for key in table.keys if key != "name"]

    def with_zeros(shape: Shape, frame: pl.DataFrame) -> pl.DataFrame:
        metrics = [name for name in table.columns_of(shape) if name in run.registry.metrics]
        if shape.dims or not metrics or not frame.height:
            return frame
        # One row for each workload and profiled run, which has 0 for the metrics that were measured in it.
        zeros = (pl.when(pl.col(name).count() > 0).then(_zero(name, shape)).alias(name) for name in metrics)
        labels = [*scope, *shape.index]
        blank = frame.group_by(labels).agg(zeros) if labels else frame.select(zeros)
        blank = blank.cast({name: frame.schema[name] for name in metrics})
        added = lacking.join(blank, on=scope, nulls_equal=True) if scope else lacking.join(blank, how="cross")
        return pl.concat([frame, added], how="diagonal")

    filled = table.with_frames(with_zeros)
    rows = keys.join(filled.frames[PLAIN], on=table.keys, how="left", nulls_equal=True, maintain_order="left")
    return replace(filled, rows=rows)


def _zero(metric: str, shape: Shape) -> pl.Expr:
    """Return an aggregation that gives the cost of a function that never ran, in a frame of this shape."""
    if shape.kind != "summary":
        return pl.lit(0)
    count = pl.col(metric).struct["count"].max()
    return pl.struct((count if field == "count" else pl.lit(0)).alias(field) for field in SUMMARY_FIELDS)

"""Lay out the hottest functions of each workload of a Run, as `optstat show` prints them."""

import numpy as np
import polars as pl

from optstat.causes.hotspots.wording import cost_text
from optstat.code.functions.readable import told_apart
from optstat.model.query.breakdowns import OUTSIDE, breakdown_of, costs_by_run, of_workload, workload_names
from optstat.model.run import Run
from optstat.model.table import PLAIN, Table
from optstat.model.text.figures import ABSENT, share
from optstat.model.text.short_names import brief
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Span


def hottest_blocks(run: Run, table: Table, top: int) -> list[Block]:
    """Return a section for each workload of a breakdown, with its `top` functions, the rest and the total.

    Return [] if the table is no breakdown, or has a metric that does not add up.
    """
    breakdown = breakdown_of(table)
    metrics = [name for name in run.registry.metrics if name in table.columns]
    if not breakdown or set(metrics).isdisjoint([*breakdown.times, breakdown.count]):
        return []
    if any(
        metric.aggregate != "sum" or metric.dims
        for metric in map(run.registry.metrics.get, metrics)
        if metric
    ):
        return []
    shared = [name for name in (*breakdown.times, breakdown.count) if name in metrics]
    metrics = [*shared, *(name for name in metrics if name not in shared)]
    blocks: list[Block] = []
    for workload in workload_names(table):
        rows = of_workload(table, workload)
        title = f"{table.name} of {workload}" if workload else table.name
        blocks.append(Heading(f"{title}: {counted(rows.rows.height, 'function')}"))
        blocks += _workload_grid(run, rows, metrics, shared, top)
    return blocks


def _workload_grid(run: Run, table: Table, metrics: list[str], shared: list[str], top: int) -> list[Block]:
    """Return the grid of one workload, whose rows `table` has, or [] if none of the `metrics` has a value.

    Each metric in `shared` is followed by its share of the total.
    """
    matrices = {name: costs_by_run(run, table, name) for name in metrics}
    means = {name: costs.mean(axis=0) for name, costs in matrices.items() if costs is not None}
    if not means:
        return []
    order = np.lexsort([-costs for costs in reversed(means.values())])
    names = table.info("demangled").cast(pl.String).fill_null(table.rows["name"])
    binaries, origins = (table.info(column).cast(pl.String) for column in ("binary", "origin"))
    lines: list[tuple[Cell, list[int], str]] = []
    hottest = order[:top].tolist()
    shown = told_apart(table.rows["name"].fill_null("").gather(hottest), names.fill_null("").gather(hottest))
    for place, name in zip(hottest, brief(shown), strict=True):
        where = (binaries[place] or "").rpartition("/")[2]
        where = f"{where} ({OUTSIDE})".strip() if origins[place] == OUTSIDE else where
        lines.append((name, [place], where))
    if top and len(order) > top:
        lines.append((Span(f"... {len(order) - top:,} more", "faint"), order[top:].tolist(), ""))
    lines.append((Span("total", "strong"), order.tolist(), ""))

    has_binaries = any(where for *_, where in lines)
    rows = []
    for label, places, where in lines:
        row = [label]
        for name, costs in means.items():
            cost, whole = float(costs[places].sum()), float(costs.sum())
            # The kernel's instructions, for one, are not counted.
            is_absent = table.shapes_of(name) == [PLAIN] and not table.rows[name][places].count()
            row.append(ABSENT if is_absent else cost_text(cost, run.registry.metrics[name]))
            row += [share(cost / whole if whole and not is_absent else None)] if name in shared else []
        rows.append([*row, Span(where, "faint")] if has_binaries else row)
    columns = [
        GridColumn("name", "label"),
        *(GridColumn(title) for name in means for title in (name, "share")[: 1 + (name in shared)]),
    ]
    return [Grid([*columns, GridColumn("binary", "label")] if has_binaries else columns, rows)]

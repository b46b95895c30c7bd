"""Read a table that breaks the cost of each workload down by function, as a CPU profile does."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from optstat.model.catalog import metric_traits_of, traits_of
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run_data import AnyRun, RunData
from optstat.model.table import ROW, SAMPLE, Shape, Table
from optstat.model.traits import Breakdown

WORKLOAD = "workload"  # the key that a profile of one unnamed workload lacks
CALLEES = "callees"  # the info field with the calls that a function made
OUTSIDE = "outside"  # the `origin` of code that the build did not compile


def breakdown_of(table: Table) -> Breakdown | None:
    """Return the trait that makes a table a breakdown of workloads by function, or None if it is not one.

    A table that has the trait but other keys, as after --by, is not one.
    """
    has_keys = set(table.keys) - {WORKLOAD} == {"name"}
    if has_keys and all(table.rows.schema[key] == pl.String for key in table.keys):
        return traits_of(table.name).breakdown
    return None


def breakdown_table(run: RunData) -> Table | None:
    """Return the Run's table that breaks its workloads down by function, or None if it has none."""
    return next(filter(breakdown_of, run.tables.values()), None)


def has_kernel_times(run: RunData) -> bool:
    """Return whether a Run has the times of single kernels, as opposed to those of a whole program."""
    return any(metric_traits_of(name).times_a_kernel for name in run.registry.metrics)


def without_breakdown_of_kernels(run: AnyRun) -> AnyRun:
    """Return a Run of kernels without their breakdown by function, and any other Run as it is."""
    table = breakdown_table(run)
    if table is None or not has_kernel_times(run):
        return run
    return replace(run, tables={name: each for name, each in run.tables.items() if each is not table})


def workload_names(table: Table) -> list[str | None]:
    """Return the workloads of a breakdown in their order. One without a name is None."""
    return workload_column(table).unique(maintain_order=True).to_list()


def workload_column(table: Table) -> pl.Series:
    """Return the workload of each row of a breakdown, which is null if the table has no such key."""
    if WORKLOAD in table.keys:
        return table.rows[WORKLOAD]
    return pl.repeat(None, table.rows.height, dtype=pl.String, eager=True).alias(WORKLOAD)


def of_workload(table: Table, workload: str | None) -> Table:
    """Return the rows of a breakdown that belong to one workload."""
    return table.filter(workload_column(table).eq_missing(pl.Series([workload], dtype=pl.String)))


def callees_text(calls: Mapping[str, int]) -> str:
    """Return the value of the field `callees` for a function that made these numbers of calls, by callee."""
    return json.dumps(calls, ensure_ascii=False)


def callees_in(text: object) -> Counter[str]:
    """Return the numbers of calls in a value of the field `callees`. Anything else counts as no call."""
    try:
        calls = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        calls = None
    counts = calls.items() if isinstance(calls, dict) else ()
    return Counter({callee: count for callee, count in counts if isinstance(count, int)})


def costs_by_run(run: RunData, table: Table, metric: str) -> NDArray[np.float64] | None:
    """Return one workload's costs as a matrix, with a line for each profiled run and a column for each row.

    `table` has that workload's rows of the Run's breakdown. A function that a run did not hit has 0. A row
    that has only a mean and a deviation, as pooling leaves for a function that some runs lack, gets values
    with those two figures. Return None if no row has a value of `metric`.
    """
    if metric not in table.columns or run.registry.metrics[metric].dims:
        return None
    means = summarise(table, run.registry.metrics[metric])
    if not means.height:
        return None
    samples = None
    if Shape("sample") in table.shapes_of(metric):
        samples = table.numbered(Shape("sample"), [metric]).drop_nulls(metric)
    count = max(samples[SAMPLE].n_unique(), 1) if samples is not None else 1
    costs = np.zeros((count, table.rows.height))
    summarised = means if samples is None else means.join(samples, on=ROW, how="anti")
    rows = summarised[ROW].to_numpy()
    mean, deviation = (
        summarised[name].cast(pl.Float64).fill_null(0).to_numpy() for name in (VALUE, statistic("deviation"))
    )
    # These numbers have the mean 0 and the deviation 1, and are in another order for each row.
    steps = (np.arange(count)[:, None] + rows) % count - (count - 1) / 2
    costs[:, rows] = mean + deviation * steps / np.sqrt(count * (count + 1) / 12)
    if samples is not None:
        lines = samples[SAMPLE].rank("dense").to_numpy() - 1
        costs[lines, samples[ROW].to_numpy()] = samples[metric].cast(pl.Float64).to_numpy()
    return costs

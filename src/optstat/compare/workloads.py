"""The verdict on each workload of a program, with which a report leads."""

from dataclasses import dataclass

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, VERDICTS
from optstat.model.catalog import metric_traits_of
from optstat.model.columns import Metric
from optstat.model.query.breakdowns import breakdown_table, has_kernel_times


@dataclass(frozen=True)
class WorkloadVerdict:
    """A WorkloadVerdict holds the change of one workload in its headline metric, or why it has none."""

    name: str
    metric: Metric
    base: float | None
    head: float | None
    ratio: float | None
    low: float | None  # with `high`, the 95% interval of `ratio`
    high: float | None
    verdict: str
    is_untested: bool
    layout_spread: float | None  # the relative deviation that layout alone gives, and its upper bound
    layout_spread_high: float | None
    failure: str | None  # such as `timeout under clang`

    @property
    def is_change(self) -> bool:
        """Whether the workload changed beyond noise."""
        return self.verdict in CHANGES


def timed_diffs(comparison: Comparison) -> list[MetricDiff]:
    """Return the compared metrics of the table whose rows are workloads or kernels, the headline first."""
    diffs = comparison.internal.diffs
    return [each for each in diffs if each.traits.holds_workloads and "name" in each.pairing.keys]


def times_kernels(comparison: Comparison) -> bool:
    """Return whether either Run has the times of single kernels, as opposed to those of a whole program."""
    return any(map(has_kernel_times, comparison.internal.runs))


def is_of_a_program(comparison: Comparison) -> bool:
    """Return whether the comparison is of a program that was timed or profiled, so that its workloads lead.

    It is False if the rows were grouped, since a group is no workload.
    """
    runs = comparison.internal.runs
    if comparison.internal.selection.by or times_kernels(comparison):
        return False
    is_timed = any(metric_traits_of(name).times_a_program for run in runs for name in run.registry.metrics)
    return is_timed or any(breakdown_table(run) for run in runs)


def workload_verdicts(comparison: Comparison) -> list[WorkloadVerdict]:
    """Return the verdict on each workload, in the order of the table.

    A workload is judged by the first metric that it has a value of, since the rows that a benchmark program
    prints have other metrics than a timed command has.
    """
    verdicts: dict[tuple[int | None, int | None], WorkloadVerdict] = {}
    diffs = [each for each in timed_diffs(comparison) if not each.metric.dims and not each.metric.of_build]
    # An exact count, such as that of a harness's iterations, is the headline only of a row that has no time.
    for metric_diff in sorted(diffs, key=lambda each: (not each.metric.noisy, each.metric.better is None)):
        rows = metric_diff.rows(verdicts=tuple(VERDICTS.categories))
        keys = metric_diff.pairing.keys
        labels = metric_diff.pairing.labels(rows, keys)
        names = labels.select(pl.concat_str(keys, separator=" ", ignore_nulls=True)).to_series()
        for name, cell in zip(names, rows.iter_rows(named=True), strict=True):
            pair = cell[HEAD_ROW], cell[BASE_ROW]
            known = verdicts.get(pair)
            has_value = cell["base"] is not None or cell["head"] is not None
            if known is None or (has_value and known.base is None and known.head is None):
                verdicts[pair] = WorkloadVerdict(
                    name,
                    metric_diff.metric,
                    cell["base"],
                    cell["head"],
                    cell["ratio"],
                    cell["ratio_low"],
                    cell["ratio_high"],
                    cell["verdict"],
                    cell["untested"],
                    cell["layout_spread"],
                    cell["layout_spread_high"],
                    _failure_of(comparison, metric_diff, cell[BASE_ROW], cell[HEAD_ROW]),
                )
    order = sorted(verdicts, key=lambda pair: (pair[0] is None, pair[0] or 0, pair[1] or 0))
    return [verdicts[pair] for pair in order]


def _failure_of(
    comparison: Comparison, metric_diff: MetricDiff, base_row: int | None, head_row: int | None
) -> str | None:
    """Return a phrase such as `timeout under clang` for a pair of rows, or None if both are ok."""
    systems: dict[str, list[str]] = {}
    for system, table, row in (
        (comparison.base, metric_diff.pairing.base, base_row),
        (comparison.head, metric_diff.pairing.head, head_row),
    ):
        if row is not None and (status := table.info("status")[row]) not in (None, "ok"):
            systems.setdefault(status, []).append(system)
    return "; ".join(f"{status} under {' and '.join(names)}" for status, names in systems.items()) or None

"""Say how far noise may have moved a total over a profile's functions, from the totals of its single runs."""

import math

import polars as pl

from optstat.compare.match.cells import CELL, samples_by_cell
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.model.query.breakdowns import WORKLOAD, breakdown_of, workload_column
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE

_FEWEST_RUNS = 3


def margin_of_run_totals(metric_diff: MetricDiff) -> float:
    """Return the 95% margin of error of the change in a sampled time, summed over the compared functions.

    A function with few hits varies widely even where every run has the same total, so the tests of the rows
    cannot judge the whole. Return infinity for any other kind of table, or if a workload has too few runs.
    """
    pairing, cells = metric_diff.pairing, metric_diff.cells.filter(state="matched")
    if not (
        breakdown_of(pairing.base) and breakdown_of(pairing.head) and metric_diff.is_net and cells.height
    ):
        return math.inf
    from scipy.special import stdtrit

    parts = []
    for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW)):
        samples = samples_by_cell(table, metric_diff.metric, cells, row)
        if samples[CELL].n_unique() < cells.height:
            return math.inf
        workloads = cells.select(CELL, workload_column(table).gather(cells[row]))
        totals = samples.join(workloads, on=CELL).group_by(WORKLOAD, SAMPLE).agg(pl.col(VALUE).sum())
        parts += totals.group_by(WORKLOAD).agg(pl.col(VALUE).var() / pl.len(), pl.len()).drop(WORKLOAD).rows()
    if any(runs < _FEWEST_RUNS for _, runs in parts):
        return math.inf
    variance = sum(part for part, _ in parts)
    if not variance:
        return 0
    freedom = 1 / sum((part / variance) ** 2 / (runs - 1) for part, runs in parts)
    return float(stdtrit(freedom, 0.975) * math.sqrt(variance))

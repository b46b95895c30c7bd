"""Bound the geometric mean of each noisy metric's ratios."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.special import ndtri

from optstat.compare.match.cells import CELL, METRIC, metric_of_cell
from optstat.compare.stats.evidence import Sides
from optstat.compare.stats.methods import Method
from optstat.compare.stats.on_samples import paired_differences
from optstat.compare.stats.processes import Drift
from optstat.compare.stats.tested_cells import rows_by_metric
from optstat.model.estimates import ALPHA, Floats, Samples, Shift, paired_shift, unpaired_shift
from optstat.model.query.summaries import VALUE
from optstat.model.table import SAMPLE


def geomean_margins(cells: pl.DataFrame, samples: Sides, drifts: Mapping[int, Drift]) -> dict[int, float]:
    """Return the 95% margin of error of each metric's geometric mean, on a log scale, by the metric's place.

    `cells` has a row of test results for each value. Rows without a positive ratio are ignored. A metric is
    left out if it has no others, or if any of them has no confidence interval for its ratio.

    `samples` has the base's and the head's samples, and `drifts` any estimates of the noise between
    processes. They widen the margin for noise that moves all of a metric's values together.
    """
    has_interval = (pl.col("ratio_low") > 0).fill_null(False) & pl.col("ratio_high").is_not_null()
    used = cells.filter(pl.col("ratio") > 0).filter(has_interval.all().over(metric_of_cell()))
    if not used.height:
        return {}
    by_round = _margins_by_round(used, samples)
    figures = used.select(
        "error",
        "freedom",
        "share",
        is_tested=(pl.col("error").is_not_null() & pl.col("is_log")).fill_null(False),
        log_range=(pl.col("ratio_high") / pl.col("ratio_low")).log(),
        width=pl.col("high") - pl.col("low"),
        # An unpaired ratio is that of the medians, and the errors are those of another estimate.
        offset=pl.col("ratio").log() - pl.col("estimate"),
        has_one_process=pl.col("method").eq_missing(Method.ONE_PROCESS),
        has_few_processes=pl.col("method").eq_missing(Method.FEW_PROCESSES),
    )
    columns = {column.name: column.to_numpy() for column in figures}
    return {
        place: _margin(
            {name: values[rows] for name, values in columns.items()},
            by_round.get(place, 0),
            drifts.get(place),
        )
        for place, rows in rows_by_metric(used).items()
    }


def _margin(cells: Mapping[str, np.ndarray], by_round: float, drift: Drift | None) -> float:
    """Return one metric's margin, from the columns of its `cells` and the margin that its rounds give."""
    tested, count = cells["is_tested"], len(cells["is_tested"])
    # Cells without a standard error add their whole intervals.
    total = _sum(cells["log_range"][~tested]) / 2
    variances, freedom = cells["error"][tested] ** 2, cells["freedom"][tested]
    if variances.sum() > 0:
        weights = variances / variances.sum()
        pooled = (
            0,
            math.sqrt(variances.sum()),
            1 / (weights**2 / freedom).sum(),
            weights @ cells["share"][tested],
        )
        total += float(Shift(*(np.array([part]) for part in pooled)).margin()[0])
    together = by_round
    if drift and cells["has_one_process"].any():
        together = -ndtri(ALPHA / 2) * drift.common
    elif not together and cells["has_few_processes"].any():
        # A lone process cannot show whether its rows moved together, so they are taken to have.
        together = _sum(cells["width"][tested]) / 2 / count
    return float(max(total / count, together) + abs(_sum(cells["offset"][tested])) / count)


def _sum(values: Floats) -> float:
    """Return the sum as Polars rounds it, like every other total of a report."""
    return float(pl.Series(values).sum())


def _margins_by_round(used: pl.DataFrame, samples: Sides) -> dict[int, float]:
    """Return the 95% margin of error of each metric's geometric mean, judged by its spread over rounds.

    A round is the set of samples that have the same sample number. The geometric mean of each round counts as
    one sample, which captures noise that moves all the values together. `used` lists the values to include,
    and `samples` has the base's and the head's samples.

    The margins are on a log scale. A metric is left out if it has fewer than two values or rounds, or if a
    round lacks a value.
    """
    place = metric_of_cell()
    used = used.select(
        CELL, size=pl.len().over(place), is_paired=(pl.col("method") == Method.PAIRED).all().over(place)
    )
    margins: dict[int, float] = {}
    for (is_paired,), cells in used.filter(pl.col("size") > 1).group_by("is_paired"):
        sides = [side.filter("is_log").join(cells.select(CELL, "size"), on=CELL) for side in samples]
        rounds = [_whole_rounds(side) for side in ([paired_differences(*sides)] if is_paired else sides)]
        places = np.intersect1d(rounds[0][METRIC].to_numpy(), rounds[-1][METRIC].to_numpy()).tolist()
        if places:
            series = [_by_metric(side.filter(pl.col(METRIC).is_in(places))) for side in rounds]
            shift = paired_shift(*series) if is_paired else unpaired_shift(*series)
            margins |= zip(places, shift.margin().tolist(), strict=True)
    return margins


def _whole_rounds(samples: pl.DataFrame) -> pl.DataFrame:
    """Return the mean of each round, for the metrics that have several rounds and `size` values in each."""
    rounds = samples.group_by(metric_of_cell(), SAMPLE).agg(
        pl.col(VALUE).sort().mean(), is_whole=pl.len() == pl.col("size").first()
    )
    return rounds.filter((pl.col("is_whole").all() & (pl.len() > 1)).over(METRIC)).sort(METRIC)


def _by_metric(rounds: pl.DataFrame) -> Samples:
    """Return the means of rounds as the samples of one row for each metric."""
    return Samples(rounds[VALUE].to_numpy(), np.unique(rounds[METRIC].to_numpy(), return_counts=True)[1])

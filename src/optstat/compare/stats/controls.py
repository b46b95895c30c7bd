"""Measure the noise of single samples on the controls, which are the rows whose code did not change."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from optstat.compare.match.cells import CELL, metric_of_cell
from optstat.compare.stats.tested_cells import rows_by_metric
from optstat.model.catalog import FEWEST_CONTROLS
from optstat.model.estimates import Floats, Shift

_NEIGHBOURS = 100  # short benchmarks are noisier than long ones, so each row is held against its like


def by_controls(cells: pl.DataFrame) -> tuple[pl.DataFrame, Shift]:
    """Estimate each row's change from one sample a side, using rows of unchanged code to gauge the noise.

    `cells` has the columns `base`, `ratio` (head / base) and `same_code`. The rows where `same_code` is true
    are the controls. Return the rows that have a positive ratio and a known `same_code`, and a Shift with the
    estimate for each. A row's estimate is its log ratio minus the mean log ratio of the controls nearest to
    it in `base`.

    Each metric has its own controls, and is left out if they are too few.
    """
    usable = (
        cells.filter(pl.col("ratio") > 0, pl.col("same_code").is_not_null())
        .filter(pl.col("same_code").sum().over(metric_of_cell()) >= FEWEST_CONTROLS)
        .sort(metric_of_cell(), "base", CELL)
    )
    is_control, logs = usable["same_code"].to_numpy(), usable["ratio"].log().to_numpy()
    return usable, Shift.joined(
        [_shift(logs[rows], is_control[rows]) for rows in rows_by_metric(usable).values()]
    )


def _shift(logs: Floats, is_control: NDArray[np.bool_]) -> Shift:
    """Hold each of one metric's log ratios, which are in order of size, against the controls around it."""
    controls = logs[is_control]
    count = min(len(controls), _NEIGHBOURS)
    first = np.clip(is_control.cumsum() - count // 2, 0, len(controls) - count)
    sums, squares = (np.concatenate(([0], values.cumsum())) for values in (controls, controls**2))
    drift = (sums[first + count] - sums[first]) / count
    variance = np.maximum(squares[first + count] - squares[first] - count * drift**2, 0) / (count - 1)
    ones = np.ones_like(logs)
    return Shift(logs - drift, np.sqrt(variance * (1 + 1 / count)), ones * (count - 1), ones)

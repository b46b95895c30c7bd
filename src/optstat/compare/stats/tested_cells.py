"""Define what a statistical test is given, and the columns in which it answers.

The cells may be those of several like metrics. A step in which rows learn from each other must therefore keep
the metrics apart, with `rows_by_metric` or `metric_of_cell`.
"""

from dataclasses import asdict, dataclass, fields
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from optstat.compare.match.cells import CELL, CELLS_OF_A_METRIC
from optstat.compare.stats.methods import LAYOUT_COLUMNS, METHODS, Method
from optstat.model.estimates import Shift

SHIFT_FIELDS = tuple(field.name for field in fields(Shift))
# `low`, `estimate` and `high` are logarithms of ratios, or where values are not all positive, differences.
SCHEMA = pl.Schema(
    {
        CELL: pl.Int64(),
        "method": METHODS,
        "is_log": pl.Boolean(),
        "samples": pl.Int64(),
        "scale": pl.Float64(),  # what a change of 100% is: 1 for logarithms, or else the size of the base
        "two_modes": pl.Boolean(),
        "has_rare_mode": pl.Boolean(),
        **LAYOUT_COLUMNS,
        **dict.fromkeys((*SHIFT_FIELDS, "low", "high", "p_value", "least_p"), pl.Float64()),
    }
)


@dataclass(frozen=True)
class Measurements:
    """One side's raw samples and its summary of each cell, both labelled by CELL."""

    samples: pl.DataFrame
    summaries: pl.DataFrame


def rows_by_metric(cells: pl.DataFrame) -> dict[int, slice]:
    """Return the range of rows that each metric has in `cells`, by the metric's place.

    The frame must be sorted by metric. A metric that has no rows is left out.
    """
    counts = np.bincount(cells[CELL].to_numpy() // CELLS_OF_A_METRIC).tolist()
    ranges = pairwise(accumulate(counts, initial=0))
    return {place: slice(start, end) for place, (start, end) in enumerate(ranges) if start < end}


def described(cells: pl.DataFrame, shift: Shift, method: Method) -> pl.DataFrame:
    """Return a frame of test results, with a row for each row of `cells`.

    `shift` has the estimated change and standard error for those rows, in the same order. The frame has these
    figures, the 95% confidence interval (`low`, `high`), the `p_value`, and `method` as the name of the test.
    Of the columns of `cells`, only standard result columns such as the id are kept.
    """
    margin = shift.margin()
    figures = asdict(shift) | {"low": shift.estimate - margin, "high": shift.estimate + margin}
    return cells.select(name for name in SCHEMA if name in cells.columns).with_columns(
        *(pl.Series(name, values, pl.Float64) for name, values in figures.items()),
        p_value=pl.Series(shift.p_value, dtype=pl.Float64),
        method=pl.lit(method, METHODS),
    )


def shift_in(cells: pl.DataFrame) -> Shift:
    """Extract the estimated changes and their standard errors from a frame of test results, as a Shift."""
    return Shift(*(cells[name].to_numpy() for name in SHIFT_FIELDS))

"""Test the cells of a noisy metric that have no raw samples, but only a summary or a single value."""

from typing import Any

import numpy as np
import polars as pl

from optstat.compare.match.cells import CELL
from optstat.compare.stats.controls import by_controls
from optstat.compare.stats.methods import METHODS, Method
from optstat.compare.stats.tested_cells import SCHEMA, Measurements, described
from optstat.model.estimates import ALPHA, Mean, shift_of_means
from optstat.model.query.summaries import statistic


def both_summaries(base: Measurements, head: Measurements, floor: float | None) -> pl.DataFrame:
    """Return a frame that puts the base's and the head's summary statistics side by side.

    It has a row for each compared value with more than one sample on each side, and columns such as
    `base_mean` and `head_count`. Means, percentiles and extremes below `floor` are raised to it, unless it is
    None.
    """

    def named(side: Measurements, name: str) -> pl.DataFrame:
        levels = ("median", "mean", "p10", "p90", "min", "max")
        return side.summaries.filter(pl.col(statistic("count")) > 1).select(
            CELL,
            pl.col(statistic("count")).cast(pl.Int64).alias(f"{name}_count"),
            pl.col(statistic("deviation")).cast(pl.Float64).alias(f"{name}_deviation"),
            *(
                pl.col(statistic(f)).cast(pl.Float64).clip(lower_bound=floor).alias(f"{name}_{f}")
                for f in levels
            ),
        )

    both = named(base, "base").join(named(head, "head"), on=CELL)
    return both.with_columns(samples=pl.min_horizontal("base_count", "head_count"))


def by_means(summaries: pl.DataFrame) -> pl.DataFrame:
    """Run Welch's t-test on each row of `summaries` that has a mean and a standard deviation for both sides.

    Return a frame with a row of test results for each.
    """
    cells = summaries.drop_nulls(["base_mean", "base_deviation", "head_mean", "head_deviation"])
    if not cells.height:
        return SCHEMA.to_frame()
    is_log = pl.min_horizontal("base_mean", "head_mean") > 0
    cells = cells.with_columns(
        is_log=is_log, scale=pl.when(is_log).then(1.0).otherwise(pl.col("base_mean").abs())
    )

    def mean_of(side: str) -> Mean:
        mean, deviation, count = (pl.col(f"{side}_{name}") for name in ("mean", "deviation", "count"))
        parts = cells.select(
            value=pl.when("is_log").then(mean.log()).otherwise(mean),
            variance=pl.when("is_log").then(deviation / mean).otherwise(deviation) ** 2 / count,
            freedom=count - 1.0,
        )
        return Mean(*(part.to_numpy() for part in parts))

    return described(cells, shift_of_means(mean_of("base"), mean_of("head")), Method.MEANS)


def against_controls(cells: pl.DataFrame) -> pl.DataFrame:
    """Test values that have one sample a side, using the rows of unchanged code to gauge the noise.

    `cells` has the columns `base`, `ratio` and `same_code`. Return a frame with a row of test results for
    each value that could be tested. The rows of unchanged code themselves get an interval, but a null
    p-value.
    """
    if not cells.height:
        return SCHEMA.to_frame()
    usable, shift = by_controls(cells)
    tests = described(usable.select(CELL, is_log=True, samples=1), shift, Method.AGAINST_CONTROLS)
    return tests.with_columns(
        method=pl.when(usable["same_code"]).then(pl.lit(Method.IS_CONTROL, METHODS)).otherwise("method"),
        p_value=pl.when(~usable["same_code"]).then("p_value"),
    )


def by_ranges(summaries: pl.DataFrame) -> pl.DataFrame:
    """Test values for a change when only the range of each side's samples is known.

    A range runs from the 10th to the 90th percentile, or else from the minimum to the maximum. Return a frame
    of test results, in which the p-value is null if the base's and the head's range overlap. A row of
    `summaries` is left out if it has so few samples that even separate ranges would not be significant.
    """
    if not summaries.height:
        return SCHEMA.to_frame()
    for side in ("base", "head"):
        has_deciles = pl.col(f"{side}_p10").is_not_null() & pl.col(f"{side}_p90").is_not_null()
        count = pl.col(f"{side}_count")
        summaries = summaries.with_columns(
            pl.when(has_deciles).then(f"{side}_p10").otherwise(f"{side}_min").alias(f"{side}_low"),
            pl.when(has_deciles).then(f"{side}_p90").otherwise(f"{side}_max").alias(f"{side}_high"),
            # How many samples may lie beyond either end of the range.
            pl.when(has_deciles).then(count // 10).otherwise(0).alias(f"{side}_beyond"),
        )
    ends = ["base_low", "base_high", "head_low", "head_high"]
    are_ordered = (
        pl.coalesce(f"{side}_median", f"{side}_low").is_between(f"{side}_low", f"{side}_high")
        for side in ("base", "head")
    )
    cells = summaries.filter(*are_ordered).with_columns(is_log=pl.min_horizontal(ends) > 0)
    if not cells.height:
        return SCHEMA.to_frame()
    cells = cells.with_columns(pl.when("is_log").then(pl.col(n).log()).otherwise(n).alias(n) for n in ends)
    low, high = pl.col("head_low") - pl.col("base_high"), pl.col("head_high") - pl.col("base_low")
    chance = _chance_of_a_gap(
        *(cells[f"{s}_{n}"].to_numpy() for n in ("count", "beyond") for s in ("base", "head"))
    )
    p_value = pl.when((low > 0) | (high < 0)).then("least_p")
    # With three samples a side, even a gap proves nothing.
    telling = cells.with_columns(least_p=pl.Series(chance)).filter(pl.col("least_p") <= ALPHA)
    return telling.select(
        CELL,
        "is_log",
        "samples",
        "least_p",
        method=pl.lit(Method.RANGES, METHODS),
        low=low,
        high=high,
        p_value=p_value,
    )


def _chance_of_a_gap(base: Any, head: Any, base_beyond: Any, head_beyond: Any) -> Any:
    """Return the probability that two sets of samples from one distribution have ranges that do not overlap.

    `base` and `head` are the numbers of samples. `base_beyond` and `head_beyond` say how many samples each
    range leaves out at either end, which is 0 for a range from minimum to maximum. All are arrays, with an
    entry for each comparison.
    """
    from scipy.stats import hypergeom

    # A larger count only makes a gap less likely, and would take long to sum.
    shrink = np.maximum(np.maximum(base, head) // 1000, 1)
    base, head = np.maximum(base // shrink, 2), np.maximum(head // shrink, 2)
    base_beyond, head_beyond = -(-base_beyond // shrink), -(-head_beyond // shrink)
    below = base - base_beyond
    return np.minimum(2 * hypergeom.sf(below - 1, base + head, base, below + head_beyond), 1)

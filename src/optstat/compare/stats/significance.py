"""Decide from the evidence which cells of noisy metrics changed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtri

from optstat.compare.match.cells import CELL, CELLS_OF_A_METRIC
from optstat.compare.stats.evidence import evidence
from optstat.compare.stats.geomean_margins import geomean_margins
from optstat.compare.stats.methods import METHODS, WITH_CONTROLS, Design, Method
from optstat.compare.stats.processes import Drift
from optstat.compare.stats.tested_cells import SHIFT_FIELDS, Measurements, rows_by_metric, shift_in
from optstat.model.catalog import MIN_EFFECT
from optstat.model.columns import Metric
from optstat.model.estimates import ALPHA, POWER, Floats
from optstat.model.query.summaries import statistic
from optstat.model.units import ROUNDING


@dataclass(frozen=True)
class Judgement:
    """The outcome of the tests on like metrics' matched cells, with the samples that they were made on.

    `cells` has the columns of the evidence, and those that `judged_cells.TEST_COLUMNS` describes.
    """

    cells: pl.DataFrame
    samples: tuple[pl.DataFrame, pl.DataFrame]
    drifts: dict[int, Drift]  # what was allowed for in cells with one process a side, by the metric's place

    @cached_property
    def sizes(self) -> dict[int, int]:
        """The number of cells of each metric that was judged, by the metric's place."""
        return {place: rows.stop - rows.start for place, rows in rows_by_metric(self.cells).items()}

    @cached_property
    def _whole_margins(self) -> dict[int, float]:
        return geomean_margins(self.cells, self.samples, self.drifts)

    def drift_in(self, among: pl.Series) -> Drift | None:
        """Return the noise between processes that was allowed for in the metric of the cells `among`."""
        return self.drifts.get(among[0] // CELLS_OF_A_METRIC)

    def geomean_margin(self, among: pl.Series) -> float | None:
        """Return the 95% margin of error of the geometric mean of head / base, on a log scale.

        `among` has the ids of the compared values to include, all of one metric. Values without a positive
        ratio are ignored. Return None if none is left, or if any of the rest has no confidence interval for
        its ratio.
        """
        if among.is_empty():
            return None
        place = among[0] // CELLS_OF_A_METRIC
        if among.n_unique() == self.sizes[place]:
            return self._whole_margins.get(place)
        cells = self.cells.filter(pl.col(CELL).is_in(among.implode()))
        return geomean_margins(cells, self.samples, self.drifts).get(place)


def judge(
    cells: pl.DataFrame,
    base: Measurements,
    head: Measurements,
    metric: Metric,
    design: Design,
    *,
    controlled: pl.DataFrame,
) -> Judgement:
    """Decide whether each value of noisy metrics like `metric` rose, fell, stayed the same or is undecided.

    `cells` has a row for each value, with its id (CELL), the medians `base` and `head`, and their `ratio`.
    The arguments `base` and `head` hold the samples. In the cells `controlled`, rows of unchanged code may
    be used to gauge the noise of values that have a single sample.

    A change must be significant after correcting for the number of its metric's tests, and be at least
    `design.min_effect`. If neither side's samples vary at all, any difference is a change.
    """
    min_effect = design.min_effect
    tests = evidence(base, head, metric, design, controlled=controlled)
    cells = cells.join(tests.cells, on=CELL, how="left", maintain_order="left")
    flat = _without_spread(base, head, fewest=1 if metric.name in design.exact_unless_varied else 2)
    cells = _with_ratios(_as_exact(cells, flat), metric.floor)
    is_flat = pl.col("method") == Method.NO_SPREAD
    differs = pl.col("effect") != 0
    cells = cells.with_columns(
        p_value=pl.when(is_flat).then((~differs).cast(pl.Float64)).otherwise("p_value")
    )

    level = _discovery_levels(cells)
    has_two_modes = pl.col("two_modes") & pl.col("is_log")
    is_large = (pl.col("effect").abs() >= min_effect - ROUNDING) & (pl.col("effect") != 0)
    cells = cells.with_columns(
        # The median of two modes jumps from one to the other, so a limit is held against the means.
        undrifted_ratio=pl.when((pl.col("method") == Method.AGAINST_CONTROLS) | has_two_modes)
        .then(pl.col("estimate").exp())
        .otherwise("ratio")
    )
    is_large &= (pl.col("method") != Method.AGAINST_CONTROLS) | (
        (pl.col("undrifted_ratio") - 1).abs() >= min_effect - ROUNDING
    )
    is_small = pl.max_horizontal(-pl.col("effect_low"), "effect_high") <= min_effect + ROUNDING
    # The medians of two-humped samples can move against what the test found.
    agree = (pl.col("low") + pl.col("high")).sign() == pl.col("effect").sign()
    direction = (
        pl.when(is_flat)
        .then(pl.col("effect").sign())
        .when((pl.col("p_value") <= pl.Series(level)) & is_large & agree)
        .then(pl.col("effect").sign())
        .when(is_small)
        .then(0)
    )
    cells = _with_reach(cells.with_columns(direction=direction.cast(pl.Int8)), level, min_effect)
    return Judgement(cells, tests.samples, tests.drifts)


def discovery_level(p_values: np.ndarray, tests: int) -> float:
    """Return the threshold up to which p-values are significant, by the Benjamini-Hochberg procedure.

    The false discovery rate is 5%. `tests` is the total number of tests, which may exceed the number of
    `p_values`. The missing ones count as not significant.
    """
    levels = ALPHA * np.arange(1, len(p_values) + 1) / max(tests, 1)
    return float(levels[np.sort(p_values) <= levels].max(initial=ALPHA / max(tests, 1)))


def _discovery_levels(cells: pl.DataFrame) -> Floats:
    """Return for each cell the threshold of significance, which is corrected for the tests of its metric."""
    p_values, has_p_value = cells["p_value"].to_numpy(), cells["p_value"].is_not_null().to_numpy()
    is_test = (cells["method"] != Method.IS_CONTROL).fill_null(False).to_numpy()
    levels = np.empty(cells.height)
    for rows in rows_by_metric(cells).values():
        levels[rows] = discovery_level(p_values[rows][has_p_value[rows]], int(is_test[rows].sum()))
    return levels


def _without_spread(base: Measurements, head: Measurements, fewest: int) -> pl.Series:
    """Return the ids of the compared values whose base samples are all equal, and whose head samples are too.

    Each side must have at least `fewest` samples of the value. The base's samples may differ from the head's.
    """
    least, most, low, high, deviation = (
        pl.col(statistic(n)) for n in ("min", "max", "p10", "p90", "deviation")
    )
    # Of fewer than ten samples, p10 and p90 are the least and the most.
    is_flat = pl.coalesce(least == most, deviation == 0, (low == high) & (pl.col(statistic("count")) < 10))
    old, new = (
        side.summaries.filter(is_flat, pl.col(statistic("count")) >= fewest).select(CELL)
        for side in (base, head)
    )
    return old.join(new, on=CELL)[CELL]


def _as_exact(cells: pl.DataFrame, flat: pl.Series) -> pl.DataFrame:
    """Mark the rows of `cells` whose id is in `flat` as exact values, which need no statistical test.

    Their `method` becomes NO_SPREAD, and their estimate, error and interval become null.
    """
    is_flat = pl.col(CELL).is_in(flat.implode())
    return cells.with_columns(
        pl.when(~is_flat).then(pl.col(*SHIFT_FIELDS, "low", "high")),
        method=pl.when(is_flat).then(pl.lit(Method.NO_SPREAD, METHODS)).otherwise("method"),
    )


def _with_ratios(cells: pl.DataFrame, floor: float | None) -> pl.DataFrame:
    """Add each value's relative change to `cells`, a frame of test results, with its confidence interval.

    `effect` is (head - base) / |base|, bounded by `effect_low` and `effect_high`. `ratio_low` and
    `ratio_high` bound the column `ratio`. For a paired test, `effect` and `ratio` are the test's own
    estimate. Values below `floor` are first raised to it, unless it is None.
    """
    base, head = (pl.col(side).cast(pl.Float64).clip(lower_bound=floor) for side in ("base", "head"))

    def relative(shift: pl.Expr) -> pl.Expr:
        return pl.when(shift == 0).then(0).otherwise(shift / base.abs())

    def effect_of(name: str) -> pl.Expr:
        return pl.when("is_log").then(pl.col(name).exp() - 1).otherwise(relative(pl.col(name)))

    is_paired, is_tested = pl.col("method") == Method.PAIRED, pl.col("method").is_not_null()
    # A second mode that comes or goes may leave the median where it was.
    only_means_moved = (
        pl.col("two_modes") & (pl.col("p_value") <= ALPHA) & (relative(head - base).abs() < MIN_EFFECT)
    )
    is_estimated = is_paired | only_means_moved.fill_null(False)
    effect = pl.when(is_estimated).then(effect_of("estimate")).otherwise(relative(head - base))
    cells = cells.with_columns(
        effect=effect,
        # Unpaired, the ratio is that of the medians, which the interval must then hold.
        effect_low=pl.when(is_tested).then(pl.min_horizontal(effect_of("low"), effect)),
        effect_high=pl.when(is_tested).then(pl.max_horizontal(effect_of("high"), effect)),
    )
    has_ratio = pl.col("ratio").is_not_null()

    def as_ratio(name: str) -> pl.Expr:
        return pl.when(has_ratio & pl.col(name).is_finite()).then((1 + pl.col(name)).clip(lower_bound=0))

    cells = cells.with_columns(ratio=pl.when(is_estimated).then(as_ratio("effect")).otherwise("ratio"))
    return cells.with_columns(
        ratio_low=as_ratio("effect_low").clip(upper_bound=pl.col("ratio")),
        ratio_high=as_ratio("effect_high").clip(lower_bound=pl.col("ratio")),
    )


def _with_reach(cells: pl.DataFrame, level: Floats, min_effect: float) -> pl.DataFrame:
    """Add two columns to the test results `cells`, which say how much the undecided tests could have found.

    `detectable` is the smallest relative change that the test would probably find at the significance
    `level`, and is at least `min_effect`. `samples_needed` estimates how many samples a side would be enough
    to find the observed change, or `min_effect` if that is larger. Both are null for decided rows, and where
    the test gives no such figure.
    """
    shift = shift_in(cells)
    reach = pl.lit(pl.Series(shift.detectable(level))).fill_nan(None)
    reach = reach.fill_null(
        pl.when(pl.col("least_p") <= pl.Series(level)).then((pl.col("high") - pl.col("low")) / 2)
    )
    size = pl.when("is_log").then(1).otherwise(pl.col("base").cast(pl.Float64).abs())
    detectable = pl.when("is_log").then(reach.exp() - 1).otherwise(reach / size).clip(lower_bound=min_effect)

    sought = pl.max_horizontal(pl.col("effect").abs(), min_effect)
    sought = pl.when("is_log").then(sought.log1p()).otherwise(sought * size)
    z = pl.lit(pl.Series(-ndtri(level * shift.share / 2)))
    # The last term turns the normal approximation into the t-test's figure (Guenther).
    needed = pl.col("samples") * ((z + ndtri(POWER)) * pl.col("error") / sought) ** 2 + z**2 / 2
    needed = needed.ceil().cast(pl.Int64, strict=False).clip(lower_bound=pl.col("samples") + 1)
    # More samples would not settle a row that is open because of its outliers.
    is_open = pl.col("direction").is_null() & pl.col("has_rare_mode").ne_missing(True)
    return cells.with_columns(
        detectable=pl.when(is_open, detectable.is_finite(), pl.col("method") != Method.IS_CONTROL).then(
            detectable
        ),
        samples_needed=pl.when(is_open, ~pl.col("method").is_in([Method.ONE_PROCESS, *WITH_CONTROLS])).then(
            needed
        ),
    )

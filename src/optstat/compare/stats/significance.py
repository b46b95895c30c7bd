"""Decide from the evidence which cells of a noisy metric changed, and bound their geomean."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from optstat.compare.match.cells import CELL
from optstat.compare.stats.evidence import evidence
from optstat.compare.stats.methods import METHODS, WITH_CONTROLS, Design, Method
from optstat.compare.stats.on_samples import paired_differences
from optstat.compare.stats.processes import Drift
from optstat.compare.stats.tested_cells import SHIFT_FIELDS, Measurements, shift_in
from optstat.model.catalog import MIN_EFFECT
from optstat.model.columns import Metric
from optstat.model.estimates import ALPHA, POWER, Samples, Shift, paired_shift, unpaired_shift
from optstat.model.query.summaries import VALUE, statistic
from optstat.model.table import SAMPLE
from optstat.model.units import ROUNDING


@dataclass(frozen=True)
class Judgement:
    """The outcome of the tests on one metric's matched cells, with the samples that they were made on.

    `cells` has the columns of the evidence, and those that `judged_cells.TEST_COLUMNS` describes.
    """

    cells: pl.DataFrame
    samples: tuple[pl.DataFrame, pl.DataFrame]
    drift: Drift | None  # what was allowed for in the cells that have one process a side

    def geomean_margin(self, among: pl.Series) -> float | None:
        """Return the 95% margin of error of the geometric mean of head / base, on a log scale.

        `among` has the ids of the compared values to include. Values without a positive ratio are ignored.
        Return None if none is left, or if any of the rest has no confidence interval for its ratio.
        """
        return _geomean_margin(
            self.cells.filter(pl.col(CELL).is_in(among.implode())), self.samples, self.drift
        )


def judge(
    cells: pl.DataFrame,
    base: Measurements,
    head: Measurements,
    metric: Metric,
    design: Design,
    *,
    has_controls: bool,
) -> Judgement:
    """Test each value of a noisy metric, and decide whether it rose, fell, stayed the same or is undecided.

    `cells` has a row for each value, with its id (CELL), the medians `base` and `head`, and their `ratio`.
    The arguments `base` and `head` hold the samples. With `has_controls`, rows of unchanged code may be used
    to gauge the noise of values that have a single sample.

    A change must be significant after correcting for the number of tests, and be at least
    `design.min_effect`. If neither side's samples vary at all, any difference is a change.
    """
    min_effect = design.min_effect
    tests = evidence(base, head, metric, design, controlled=cells.filter(has_controls))
    cells = cells.join(tests.cells, on=CELL, how="left", maintain_order="left")
    flat = _without_spread(base, head, fewest=1 if metric.name in design.exact_unless_varied else 2)
    cells = _with_ratios(_as_exact(cells, flat), metric.floor)
    is_flat = pl.col("method") == Method.NO_SPREAD
    differs = pl.col("effect") != 0
    cells = cells.with_columns(
        p_value=pl.when(is_flat).then((~differs).cast(pl.Float64)).otherwise("p_value")
    )

    level = discovery_level(
        cells["p_value"].drop_nulls().to_numpy(), int((cells["method"] != Method.IS_CONTROL).sum())
    )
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
        .when((pl.col("p_value") <= level) & is_large & agree)
        .then(pl.col("effect").sign())
        .when(is_small)
        .then(0)
    )
    cells = _with_reach(cells.with_columns(direction=direction.cast(pl.Int8)), level, min_effect)
    return Judgement(cells, tests.samples, tests.drift)


def discovery_level(p_values: np.ndarray, tests: int) -> float:
    """Return the threshold up to which p-values are significant, by the Benjamini-Hochberg procedure.

    The false discovery rate is 5%. `tests` is the total number of tests, which may exceed the number of
    `p_values`. The missing ones count as not significant.
    """
    levels = ALPHA * np.arange(1, len(p_values) + 1) / max(tests, 1)
    return float(levels[np.sort(p_values) <= levels].max(initial=ALPHA / max(tests, 1)))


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


def _with_reach(cells: pl.DataFrame, level: float, min_effect: float) -> pl.DataFrame:
    """Add two columns to the test results `cells`, which say how much the undecided tests could have found.

    `detectable` is the smallest relative change that the test would probably find at the significance
    `level`, and is at least `min_effect`. `samples_needed` estimates how many samples a side would be enough
    to find the observed change, or `min_effect` if that is larger. Both are null for decided rows, and where
    the test gives no such figure.
    """
    shift = shift_in(cells)
    reach = pl.lit(pl.Series(shift.detectable(level))).fill_nan(None)
    reach = reach.fill_null(pl.when(pl.col("least_p") <= level).then((pl.col("high") - pl.col("low")) / 2))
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


def _geomean_margin(
    cells: pl.DataFrame, samples: tuple[pl.DataFrame, pl.DataFrame], drift: Drift | None
) -> float | None:
    """Return the 95% margin of error of the geometric mean of the ratios in `cells`, on a log scale.

    `cells` has a row of test results for each value. Rows without a positive ratio are ignored. Return None
    if none is left, or if any of the rest has no confidence interval for its ratio.

    `samples` has the base's and the head's samples, and `drift` any estimate of the noise between processes.
    They widen the margin for noise that moves all the values together.
    """
    used = cells.filter(pl.col("ratio") > 0)
    if (
        not used.height
        or not (used["ratio_low"] > 0).fill_null(False).all()
        or used["ratio_high"].has_nulls()
    ):
        return None
    tested = used.filter(pl.col("error").is_not_null() & pl.col("is_log"))
    # Cells without a standard error add their whole intervals.
    ranges = used.join(tested, on=CELL, how="anti")
    total = float((ranges["ratio_high"] / ranges["ratio_low"]).log().sum()) / 2
    variances, freedom = tested["error"].to_numpy() ** 2, tested["freedom"].to_numpy()
    if variances.sum() > 0:
        weights = variances / variances.sum()
        pooled = (
            0,
            math.sqrt(variances.sum()),
            1 / (weights**2 / freedom).sum(),
            weights @ tested["share"].to_numpy(),
        )
        total += float(Shift(*(np.array([part]) for part in pooled)).margin()[0])
    # An unpaired ratio is that of the medians, and the errors are those of another estimate.
    offset = abs(float((tested["ratio"].log() - tested["estimate"]).sum())) / used.height
    together = _margin_by_round(used, samples)
    if drift and (used["method"] == Method.ONE_PROCESS).any():
        together = -ndtri(ALPHA / 2) * drift.common
    elif not together and (used["method"] == Method.FEW_PROCESSES).any():
        # A lone process cannot show whether its rows moved together, so they are taken to have.
        together = float((tested["high"] - tested["low"]).sum()) / 2 / used.height
    return float(max(total / used.height, together) + offset)


def _margin_by_round(used: pl.DataFrame, samples: tuple[pl.DataFrame, pl.DataFrame]) -> float:
    """Return the 95% margin of error of a geometric mean of ratios, judged by its spread over rounds.

    A round is the set of samples that have the same sample number. The geometric mean of each round counts as
    one sample, which captures noise that moves all the values together. `used` lists the values to include,
    and `samples` has the base's and the head's samples.

    The margin is on a log scale. Return 0 if there are fewer than two values or rounds, or if a round lacks a
    value.
    """
    sides = [side.filter("is_log").join(used, on=CELL, how="semi") for side in samples]
    is_paired = (used["method"] == Method.PAIRED).all()
    series = []
    for side in [paired_differences(*sides)] if is_paired else sides:
        rounds = side.group_by(SAMPLE).agg(pl.col(VALUE).sort().mean(), pl.len())
        if used.height < 2 or rounds.height < 2 or (rounds["len"] != used.height).any():
            return 0
        series.append(Samples(rounds[VALUE].to_numpy(), np.array([rounds.height])))
    return float((paired_shift(*series) if is_paired else unpaired_shift(*series)).margin()[0])

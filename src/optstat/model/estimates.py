"""Estimate how far samples have shifted, and how surely, for many rows at once.

The test is a t-test on trimmed means (Yuen's). A rank test would do as well on outliers, but with five
samples a side its smallest p-value cannot pass a correction for many rows. docs/statistics.md has the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

ALPHA = 0.05  # This is the accepted chance of reporting a change where there is none.
POWER = 0.8  # A shift counts as detectable if a test finds it with this probability.
# Each trim gives the tenths that are cut from each end (of few samples, and of many), and then the share of
# ALPHA that is spent on it. The shares add up to 1, so each row may take the trim with the narrower interval.
_LIGHT_TRIM = ((1, 2), 0.9)
_HEAVY_TRIM = ((3, 3), 0.1)
_MANY_SAMPLES = 20
_VERY_UNEQUAL = 2  # From this ratio of the two sides' counts on, the smaller one's spread is not trusted.
MAD_TO_DEVIATION = 1.4826  # A normal distribution's deviation is this times its median absolute deviation.
_SMALLEST_P, _UNINFORMATIVE_P = 1e-30, 0.5
_TELLING_ALPHA = 0.001  # Intervals are compared at this level, about what a correction for many rows asks.


class Samples(NamedTuple):
    """A Samples holds the samples of several rows in one array, row after row.

    `counts` says how many of the `values` belong to each row. Each row has at least one.
    """

    values: Floats
    counts: Integers

    @property
    def starts(self) -> Integers:
        """Return the position in `values` of each row's first sample."""
        return np.asarray(self.counts.cumsum() - self.counts)

    def spread_out(self, per_row: np.ndarray) -> np.ndarray:
        """Return an array that repeats each row's entry of `per_row` once for each sample of that row."""
        return np.repeat(per_row, self.counts)

    def sums(self, values: Floats) -> Floats:
        """Add up `values` within each row, and return one sum for each row.

        `values` has one number for each sample, in the same order as `self.values`.
        """
        return np.add.reduceat(values, self.starts)

    def split(self, parts: Sequence[slice]) -> list["Samples"]:
        """Return the samples of each of some ranges of rows."""
        edges = np.concatenate(([0], self.counts.cumsum()))
        return [
            Samples(self.values[edges[part.start] : edges[part.stop]], self.counts[part]) for part in parts
        ]

    def sorted(self) -> "Samples":
        """Return the same samples, in ascending order within each row."""
        rows = self.spread_out(np.arange(len(self.counts)))
        return Samples(self.values[np.lexsort((self.values, rows))], self.counts)

    def medians(self) -> Floats:
        """Return the median of each row."""
        values, starts = self.sorted().values, self.starts
        return np.asarray((values[starts + (self.counts - 1) // 2] + values[starts + self.counts // 2]) / 2)

    def joined(self, other: "Samples") -> "Samples":
        """Return each row's samples together with those that `other` has of the same row."""
        rows = np.concatenate([side.spread_out(np.arange(len(side.counts))) for side in (self, other)])
        values = np.concatenate([self.values, other.values])
        return Samples(values[rows.argsort(kind="stable")], self.counts + other.counts)


@dataclass(frozen=True)
class Shift:
    """A Shift holds the estimated change of each row, with its standard error and degrees of freedom.

    `share` is the part of the significance level that the row's test may spend, which is less than 1 where
    the row could choose between two tests.
    """

    estimate: Floats
    error: Floats
    freedom: Floats
    share: Floats

    @classmethod
    def joined(cls, shifts: Sequence["Shift"]) -> "Shift":
        """Return the rows of several Shifts, one after another."""
        return cls(
            *(
                np.concatenate([np.empty(0), *(getattr(each, field.name) for each in shifts)])
                for field in fields(cls)
            )
        )

    def part(self, rows: slice) -> "Shift":
        """Return a range of the rows."""
        return Shift(self.estimate[rows], self.error[rows], self.freedom[rows], self.share[rows])

    def margin(self, alpha: float | Floats = ALPHA) -> Floats:
        """Return half the width of the confidence interval of each row's estimated change.

        `alpha` is the significance level, so that 0.05 gives a 95% interval.
        """
        return np.asarray(-stdtrit(self.freedom, alpha * self.share / 2) * self.error)

    def detectable(self, alpha: float | Floats) -> Floats:
        """Return for each row the smallest true change that its test would detect 80% of the time.

        `alpha` is the test's significance level.
        """
        return np.asarray(self.margin(alpha) + stdtrit(self.freedom, POWER) * self.error)

    @property
    def p_value(self) -> Floats:
        """Return each row's two-sided p-value for the hypothesis that nothing changed.

        The t-test's p-value is divided by `self.share`, which corrects for having chosen the better of two
        tests.
        """
        certain = np.where(self.estimate == 0, 0, np.inf)
        t_value = np.divide(np.abs(self.estimate), self.error, out=certain, where=self.error > 0)
        return np.asarray(np.minimum(2 * stdtr(self.freedom, -t_value) / self.share, 1))

    def plus_error(self, error: Floats, freedom: float) -> "Shift":
        """Return a copy whose standard errors also include a second, independent source of noise.

        `error` is that source's standard error in each row, and `freedom` its degrees of freedom. The
        estimates stay the same.
        """
        total = np.hypot(self.error, error)
        part = np.divide(self.error, total, out=np.ones_like(total), where=total > 0) ** 2
        freedom_of_both = 1 / (part**2 / self.freedom + (1 - part) ** 2 / freedom)
        # The choice between two tests matters only as far as their error does.
        widened = Shift(self.estimate, total, freedom_of_both, self.share**part)
        return widened.no_surer_than(self.p_value)

    def no_surer_than(self, p_value: Floats) -> "Shift":
        """Return a copy whose standard errors are raised until each row's p-value is at least `p_value`.

        `p_value` has an entry for each row, and one above 0.5 counts as 0.5. A row whose p-value is already
        high enough is unchanged.
        """
        t_value = -stdtrit(self.freedom, np.clip(p_value, _SMALLEST_P, _UNINFORMATIVE_P) * self.share / 2)
        error = np.maximum(self.error, np.where(p_value > _SMALLEST_P, np.abs(self.estimate) / t_value, 0))
        return Shift(self.estimate, error, self.freedom, self.share)

    def or_narrower(self, other: Self) -> Self:
        """Return a Shift that takes each row from `self` or `other`, whichever has the narrower interval.

        The confidence intervals are compared at 99.9%.
        """
        keep = self.margin(_TELLING_ALPHA) <= other.margin(_TELLING_ALPHA)
        return type(self)(
            *(np.where(keep, getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        )


class Mean(NamedTuple):
    """A Mean holds each row's mean, with the variance and the degrees of freedom of that mean itself."""

    value: Floats
    variance: Floats
    freedom: Floats


def paired_shift(differences: Samples) -> Shift:
    """Estimate each row's change, with its standard error, from the differences between paired samples.

    The estimate is a trimmed mean of the differences, so that outliers have little effect.
    """
    ordered = differences.sorted()
    step = _finest_step(ordered)

    def trimmed(tenths: tuple[int, int], share: float) -> Shift:
        mean = _trimmed_mean(ordered, tenths, step)
        return Shift(mean.value, np.sqrt(mean.variance), mean.freedom, np.full_like(step, share))

    return trimmed(*_LIGHT_TRIM).or_narrower(trimmed(*_HEAVY_TRIM))


def unpaired_shift(base: Samples, head: Samples, *, untrimmed: NDArray[np.bool_] | bool = False) -> Shift:
    """Estimate each row's change, with its standard error, from two independent sets of samples.

    The estimate is the trimmed mean of the head's samples minus that of the base's (Yuen's test). `untrimmed`
    is a flag for each row, or one for all. Where it is True, plain means are used.
    """
    sides = base.sorted(), head.sorted()
    middles = [side.values[side.starts + side.counts // 2] for side in sides]
    steps = np.array([*map(_finest_step, sides), np.abs(middles[1] - middles[0])])
    step = np.where(steps[:2].any(axis=0), np.where(steps > 0, steps, np.inf).min(axis=0), 0)

    def trimmed(tenths: tuple[int, int], share: float) -> Shift:
        old, new = (_trimmed_mean(side, tenths, step, untrimmed) for side in sides)
        shift = shift_of_means(old, new, share=share)
        # A few samples often agree by luck, so they are taken to scatter at least as much as the many.
        ratio = np.maximum(base.counts / head.counts, head.counts / base.counts)
        of_many = np.where(base.counts > head.counts, old.variance, new.variance)
        least = np.where(ratio > _VERY_UNEQUAL, np.sqrt(of_many * (1 + ratio)), 0)
        return replace(shift, error=np.maximum(shift.error, least))

    return trimmed(*_LIGHT_TRIM).or_narrower(trimmed(*_HEAVY_TRIM))


def shift_of_means(base: Mean, head: Mean, *, share: float = 1) -> Shift:
    """Return each row's head mean minus its base mean, with the standard error of Welch's t-test.

    `share` is the fraction of the significance level to use. For example, a caller that picks the better of
    two tests can pass 0.5, which doubles the p-values and widens the intervals.
    """
    variance = base.variance + head.variance
    weight = np.divide(base.variance, variance, out=np.full_like(variance, 0.5), where=variance > 0)
    freedom = 1 / (weight**2 / base.freedom + (1 - weight) ** 2 / head.freedom)
    return Shift(head.value - base.value, np.sqrt(variance), freedom, np.full_like(variance, share))


def _trimmed_mean(
    ordered: Samples, tenths: tuple[int, int], step: Floats, untrimmed: NDArray[np.bool_] | bool = False
) -> Mean:
    """Return each row's mean without its lowest and highest samples, and the variance of that mean.

    `ordered` must be sorted within each row. `tenths` says how much to cut from each end: (1, 2) cuts 10% if
    the row has fewer than 20 samples, and otherwise 20%. Nothing is cut where `untrimmed` is True.

    `step` is the resolution of each row's measurements. It gives the variance if the remaining samples are
    all equal.
    """
    counts, starts = ordered.counts, ordered.starts
    cut = np.where(untrimmed, 0, counts * np.where(counts < _MANY_SAMPLES, *tenths) // 10)
    kept = counts - 2 * cut
    low, high = ordered.values[starts + cut], ordered.values[starts + counts - 1 - cut]
    # Winsorising clips the samples to the kept range. Measured from `low`, equal samples give exactly 0.
    winsorised = np.clip(ordered.values - ordered.spread_out(low), 0, ordered.spread_out(high - low))
    total = ordered.sums(winsorised)
    squares = ordered.sums((winsorised - ordered.spread_out(total / counts)) ** 2)
    # Trimming can leave only ties. They are no surer than rounding to the clock's step allows.
    squares = np.where(low == high, (counts - 1) * step**2 / 4, squares)
    return Mean(low + (total - cut * (high - low)) / kept, squares / (kept * (kept - 1)), kept - 1.0)


def _finest_step(ordered: Samples) -> Floats:
    """Return the smallest gap between unequal sorted samples of each row, or 0 where all are equal."""
    gaps = np.diff(ordered.values, prepend=0.0)
    gaps[ordered.starts] = 0
    finest = np.minimum.reduceat(np.where(gaps > 0, gaps, np.inf), ordered.starts)
    return np.where(np.isfinite(finest), finest, 0)

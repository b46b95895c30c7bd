"""How far samples have shifted, and how surely, for many rows at once. docs/statistics.md has the method.

The test is a t-test on trimmed means (Yuen's). A rank test would do as well on outliers, but with five
samples a side its smallest p-value cannot pass a correction for many rows.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

ALPHA = 0.05
POWER = 0.8
# Tenths cut from each end (of few samples, and of many), and the share of ALPHA that is spent there.
# Since the shares add up to 1, each row may take whichever trim gives it the narrower interval.
_LIGHT_TRIM, _HEAVY_TRIM = ((1, 2), 0.9), ((3, 3), 0.1)
_MANY = 20
_MOST_INDEPENDENT = 10
CAPTURE_DRIFT = 0.03  # the deviation that is allowed for between two captures of the same code
_TELLING_ALPHA = 0.001  # where intervals are compared: about what a correction for many rows asks


class Samples(NamedTuple):
    """The samples of some rows, end to end. Each row has at least two."""

    values: Floats
    counts: Integers

    @property
    def starts(self) -> Integers:
        return np.asarray(self.counts.cumsum() - self.counts)

    def spread_out(self, per_row: np.ndarray) -> np.ndarray:
        return np.repeat(per_row, self.counts)

    def sums(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def sorted(self) -> "Samples":
        rows = self.spread_out(np.arange(len(self.counts)))
        return Samples(self.values[np.lexsort((self.values, rows))], self.counts)


@dataclass(frozen=True)
class Shift:
    """An estimate for each row, with its standard error and degrees of freedom."""

    estimate: Floats
    error: Floats
    freedom: Floats
    share: Floats

    def margin(self, alpha: float = ALPHA) -> Floats:
        """Half the width of the interval that misses with probability `alpha`."""
        return np.asarray(-stdtrit(self.freedom, alpha * self.share / 2) * self.error)

    def detectable(self, alpha: float) -> Floats:
        """The smallest shift that a test at `alpha` finds with probability POWER."""
        return np.asarray(self.margin(alpha) + stdtrit(self.freedom, POWER) * self.error)

    @property
    def p_value(self) -> Floats:
        certain = np.where(self.estimate == 0, 0, np.inf)
        t = np.divide(np.abs(self.estimate), self.error, out=certain, where=self.error > 0)
        return np.asarray(np.minimum(2 * stdtr(self.freedom, -t) / self.share, 1))

    def within_one_capture(self, counts: Integers, drift: Floats) -> "Shift":
        """For samples that are not independent: many count as few, and captures may differ by `drift`."""
        variance = self.error**2 * np.maximum(counts / _MOST_INDEPENDENT, 1)
        total = variance + drift**2
        part = np.divide(variance, total, out=np.ones_like(total), where=total > 0)
        freedom = np.minimum(self.freedom, 2 * _MOST_INDEPENDENT - 2) / np.maximum(part, 0.01) ** 2
        return Shift(self.estimate, np.sqrt(total), freedom, self.share)

    def or_narrower(self, other: Self) -> Self:
        keep = self.margin(_TELLING_ALPHA) <= other.margin(_TELLING_ALPHA)
        return type(self)(
            *(np.where(keep, getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        )


class Mean(NamedTuple):
    value: Floats
    variance: Floats  # of the mean, not of the samples
    freedom: Floats


def paired_shift(differences: Samples) -> Shift:
    ordered = differences.sorted()
    step = _finest_step(ordered)

    def trimmed(tenths: tuple[int, int], share: float) -> Shift:
        mean = _trimmed_mean(ordered, tenths, step)
        return Shift(mean.value, np.sqrt(mean.variance), mean.freedom, np.full_like(step, share))

    return trimmed(*_LIGHT_TRIM).or_narrower(trimmed(*_HEAVY_TRIM))


def unpaired_shift(base: Samples, head: Samples) -> Shift:
    sides = base.sorted(), head.sorted()
    middles = [side.values[side.starts + side.counts // 2] for side in sides]
    steps = np.array([*map(_finest_step, sides), np.abs(middles[1] - middles[0])])
    step = np.where(steps[:2].any(axis=0), np.where(steps > 0, steps, np.inf).min(axis=0), 0)

    def trimmed(tenths: tuple[int, int], share: float) -> Shift:
        return shift_of_means(*(_trimmed_mean(side, tenths, step) for side in sides), share=share)

    return trimmed(*_LIGHT_TRIM).or_narrower(trimmed(*_HEAVY_TRIM))


def shift_of_means(base: Mean, head: Mean, *, share: float = 1) -> Shift:
    """Welch's test."""
    variance = base.variance + head.variance
    weight = np.divide(base.variance, variance, out=np.full_like(variance, 0.5), where=variance > 0)
    freedom = 1 / (weight**2 / base.freedom + (1 - weight) ** 2 / head.freedom)
    return Shift(head.value - base.value, np.sqrt(variance), freedom, np.full_like(variance, share))


def _trimmed_mean(ordered: Samples, tenths: tuple[int, int], step: Floats) -> Mean:
    counts, starts = ordered.counts, ordered.starts
    cut = counts * np.where(counts < _MANY, *tenths) // 10
    kept = counts - 2 * cut
    low, high = ordered.values[starts + cut], ordered.values[starts + counts - 1 - cut]
    # Measured from `low`, equal samples give exactly 0.
    winsorised = np.clip(ordered.values - ordered.spread_out(low), 0, ordered.spread_out(high - low))
    total = ordered.sums(winsorised)
    squares = ordered.sums((winsorised - ordered.spread_out(total / counts)) ** 2)
    # Trimming can leave only ties. They are no surer than rounding to the clock's step allows.
    squares = np.where(low == high, (counts - 1) * step**2 / 4, squares)
    return Mean(low + (total - cut * (high - low)) / kept, squares / (kept * (kept - 1)), kept - 1.0)


def _finest_step(ordered: Samples) -> Floats:
    """The smallest gap between unequal samples of each row; 0 where all are equal."""
    gaps = np.diff(ordered.values, prepend=0.0)
    gaps[ordered.starts] = 0
    finest = np.minimum.reduceat(np.where(gaps > 0, gaps, np.inf), ordered.starts)
    return np.where(np.isfinite(finest), finest, 0)

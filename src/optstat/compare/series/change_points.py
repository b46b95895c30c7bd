"""Find where noisy series of numbers step to a new level. docs/history.md has the method."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from optstat.model.estimates import Floats
from optstat.model.units import ROUNDING

SHORTEST = 2  # points between two steps
_OUTLIER = 3.0  # in deviations of the noise
_MAD_TO_DEVIATION = 1.4826 / math.sqrt(2)  # of the differences of neighbours
_MOST_CELLS = 4_000_000


@dataclass
class Candidate:
    """A series that may step at the positions `cuts`.

    `scaled` holds its `values` in deviations of its noise, with outliers clipped.
    """

    values: Floats
    scaled: Floats
    cuts: list[int]

    def strongest(self) -> float:
        """Return the smallest p-value that any cut reaches while the weaker cuts are dropped one by one."""
        least, cuts = 1.0, list(self.cuts)
        while cuts:
            chances = self._p_values(cuts)
            least = min(least, float(chances.min()))
            del cuts[int(chances.argmax())]
        return least

    def steps(self, level: float, min_effect: float) -> list[tuple[int, float, float, float]]:
        """Return the position, the medians before and after, and the p-value of each step that is real.

        A step is real if its p-value is at most `level` and it changes the median by `min_effect`, as a
        share.
        """
        cuts = list(self.cuts)
        while cuts:
            chances = self._p_values(cuts)
            medians = np.array([np.median(part) for part in np.split(self.values, cuts)])
            excess = np.abs(np.diff(medians)) - (min_effect - ROUNDING) * np.abs(medians[:-1])
            is_weak = (chances > level) | (excess <= 0)
            if not is_weak.any():
                return list(
                    zip(cuts, medians[:-1].tolist(), medians[1:].tolist(), chances.tolist(), strict=True)
                )
            del cuts[int(np.where(is_weak, chances, -1).argmax())]
        return []

    def _p_values(self, cuts: list[int]) -> Floats:
        """Return for each cut the p-value of a t-test between the stretches on its two sides.

        The values allow for the search, which could have put a cut at any position.
        """
        length, starts = len(self.scaled), np.array([0, *cuts])
        sizes = np.diff([*starts, length])
        means = np.add.reduceat(self.scaled, starts) / sizes
        residuals = self.scaled - np.repeat(means, sizes)
        squares = np.add.reduceat(residuals**2, starts)
        freedom = length - len(sizes)
        overall = squares.sum() / freedom
        variances = np.maximum(squares / (sizes - 1), overall) / sizes
        # Where noise wanders, neighbours say less than independent points would.
        kinship = np.clip(residuals[1:] @ residuals[:-1] / max(squares.sum(), 1e-300), 0, 0.9)
        error = np.sqrt((variances[:-1] + variances[1:]) * (1 + kinship) / (1 - kinship))
        t = np.abs(np.diff(means)) / np.maximum(error, 1e-12)
        # Timings have heavy tails, so a short stretch needs more than a normal distribution would ask.
        shorter = np.minimum(sizes[:-1], sizes[1:])
        return np.asarray(np.minimum(2 * stdtr(np.minimum(freedom, 3 * shorter), -t) * length, 1))


def candidates(series: Floats) -> dict[int, Candidate]:
    """Return a Candidate, by row number, for each row of a matrix that several levels fit better than one."""
    by_row: dict[int, Candidate] = {}
    count, length = series.shape
    batch = max(_MOST_CELLS // length, 1)
    for start in range(0, count if length >= 2 * SHORTEST else 0, batch):
        values = series[start : start + batch]
        scaled = _scaled(values)
        previous = _partition(scaled)
        for row in np.flatnonzero(previous[:, length]):
            cuts = [int(previous[row, length])]
            while previous[row, cuts[0]]:
                cuts.insert(0, int(previous[row, cuts[0]]))
            by_row[start + int(row)] = Candidate(values[row], scaled[row], cuts)
    return by_row


def _scaled(values: Floats) -> Floats:
    """Return each row in deviations of its own noise around its median, with isolated outliers clipped.

    A row of positive values is taken as logarithms.
    """
    is_positive = (values > 0).all(axis=1, keepdims=True)
    levels = np.where(is_positive, np.log(np.where(is_positive, values, 1)), values)
    gaps = np.abs(np.diff(levels))
    noise = np.median(gaps, axis=1, keepdims=True) * _MAD_TO_DEVIATION
    # A coarse clock gives mostly ties, and then only some of the gaps show the noise.
    smallest = np.where(gaps > 0, gaps, np.inf).min(axis=1, keepdims=True)
    noise = np.where(noise > 0, noise, smallest * np.sqrt((gaps > 0).mean(axis=1, keepdims=True) / 2 + 1e-9))
    scaled = (levels - np.median(levels, axis=1, keepdims=True)) / noise
    padded = np.concatenate([scaled[:, 2:3], scaled, scaled[:, -3:-2]], axis=1)
    usual = np.median([padded[:, :-2], scaled, padded[:, 2:]], axis=0)
    return np.asarray(np.clip(scaled, usual - _OUTLIER, usual + _OUTLIER))


def _partition(scaled: Floats) -> np.ndarray:
    """Split each row into stretches by least squares, with a fixed price for each step.

    Return for each row and each end position where the last stretch of the best split up to that end starts.
    """
    count, length = scaled.shape
    sums = np.concatenate([np.zeros((count, 1)), scaled.cumsum(axis=1)], axis=1)
    best = np.full((count, length + 1), np.inf)
    best[:, 0] = 0
    previous = np.zeros((count, length + 1), np.int64)
    for end in range(SHORTEST, length + 1):
        starts = np.arange(end - SHORTEST + 1)
        costs = best[:, : len(starts)] - (sums[:, [end]] - sums[:, : len(starts)]) ** 2 / (end - starts)
        previous[:, end] = costs.argmin(axis=1)
        best[:, end] = costs.min(axis=1) + 3 * math.log(length)
    return previous

"""Notice series whose points jump between a fast and a slow mode, and lay the modes on top of each other."""

import numpy as np

from optstat.model.estimates import Floats, Samples
from optstat.model.modes import has_two_modes

_FEWEST_JUMPS = 4  # Fewer jumps are more likely a regression and its repair.
_FEWEST_POINTS = 10  # Fewer fall into two clusters by chance.
_RAREST_JUMPS = 0.1  # The largest tenth of the gaps may be steps and outliers, and is clipped.


def mode_distances(series: Floats) -> Floats:
    """Return for each row of a matrix how far apart its two modes are, or 0 if it has only one.

    The gaps between neighbours are then either small or close to that distance. Unlike the points
    themselves, the gaps show this whether or not the series also steps.
    """
    gaps = np.abs(np.diff(series))
    count, length = gaps.shape
    largest = np.quantile(gaps, 1 - _RAREST_JUMPS, axis=1, keepdims=True, method="lower")
    gaps = np.minimum(gaps, largest) / np.where(largest > 0, largest, 1)
    is_jump = gaps > 0.5
    is_split = has_two_modes(Samples(gaps.ravel(), np.full(count, length)), np.full(count, 0.5))
    distances = np.zeros(count)
    for row in np.flatnonzero(is_split & (is_jump.sum(axis=1) >= _FEWEST_JUMPS)):
        distances[row] = np.median(gaps[row, is_jump[row]]) * largest[row, 0]
    return distances


def cluster_distances(series: Floats) -> Floats:
    """Return for each row of a matrix how far apart its two clusters of points are, or 0 if it has only one.

    This ignores the order of the points. So it sees modes that last for a while, but takes a step for modes.
    """
    count, length = series.shape
    is_split = has_two_modes(Samples(series.ravel(), np.full(count, length)), np.zeros(count))
    low, high = np.quantile(series, [_RAREST_JUMPS, 1 - _RAREST_JUMPS], axis=1)
    return np.where(is_split & (length >= _FEWEST_POINTS), high - low, 0)


def overlaid(series: Floats, distances: Floats) -> Floats:
    """Return each row of a matrix modulo the distance between its modes, so that the two coincide.

    A step that moves both modes then stands out, even if it is far smaller than that distance. Each point is
    changed without regard to its neighbours, so this cannot make a step where there is none.
    """
    period = distances[:, None]
    phases = np.sort(series % period, axis=1)
    # The circle of remainders is cut open where it is emptiest.
    room = np.diff(phases, axis=1, append=phases[:, :1] + period)
    opening = np.take_along_axis(phases + room / 2, room.argmax(axis=1, keepdims=True), axis=1)
    return np.asarray((series - opening) % period)


def shift_between(before: Floats, after: Floats) -> float:
    """Return how far the points of one stretch lie above those of an earlier one, quantile by quantile.

    The difference of the medians would not do, since a median may fall into either mode by chance.
    """
    shares = np.linspace(0.05, 0.95, 19)
    old, new = (np.quantile(part, shares, method="nearest") for part in (before, after))
    return float(np.median(new - old))

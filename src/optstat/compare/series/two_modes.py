"""Notice series whose points jump between a fast and a slow mode, and lay the modes on top of each other."""

import numpy as np

from optstat.model.estimates import Floats, Samples
from optstat.model.modes import has_two_modes

_FEWEST_JUMPS = 4  # Fewer jumps are more likely a regression and its repair.
_FEWEST_POINTS = 10  # Fewer fall into two clusters by chance.
_RAREST_JUMPS = 0.1  # The largest tenth of the gaps may be steps and outliers, and is clipped.


def mode_distances(series: Floats) -> Floats:
    """Return for each series the distance between the two typical values (modes) that it jumps between.

    Each row of the matrix `series` is one series. The result is 0 for a series that does not keep jumping.
    Only the differences between consecutive points are used, so a lasting change of level does not hide the
    modes.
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
    """Return for each series the distance between its two clusters of values, or 0 if it has no two clusters.

    Each row of the matrix `series` is one series, and needs at least ten points to count as clustered. The
    order of the points is ignored, so the levels before and after a lasting change also count as two
    clusters.
    """
    count, length = series.shape
    is_split = has_two_modes(Samples(series.ravel(), np.full(count, length)), np.zeros(count))
    low, high = np.quantile(series, [_RAREST_JUMPS, 1 - _RAREST_JUMPS], axis=1)
    return np.where(is_split & (length >= _FEWEST_POINTS), high - low, 0)


def overlaid(series: Floats, distances: Floats) -> Floats:
    """Transform series that jump between a fast and a slow mode, so that both modes get the same value.

    Each row of the matrix `series` is one series, and `distances` has the distance between its modes. The row
    is offset and then taken modulo that distance. A small change that moves both modes then stands out. Each
    point of a row is mapped in the same way, so the transform cannot create a change.
    """
    period = distances[:, None]
    phases = np.sort(series % period, axis=1)
    # The circle of remainders is cut open where it is emptiest.
    room = np.diff(phases, axis=1, append=phases[:, :1] + period)
    opening = np.take_along_axis(phases + room / 2, room.argmax(axis=1, keepdims=True), axis=1)
    return np.asarray((series - opening) % period)


def shift_between(before: Floats, after: Floats) -> float:
    """Estimate how much higher the values in `after` are than those in `before`.

    The result is the median of the differences between their corresponding quantiles. This is steadier than
    the difference of the two medians when the values form two clusters.
    """
    shares = np.linspace(0.05, 0.95, 19)
    old, new = (np.quantile(part, shares, method="nearest") for part in (before, after))
    return float(np.median(new - old))

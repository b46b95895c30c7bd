"""Test whether the cuts of a noisy series are real steps. docs/history.md has the method.

A cut is a position in the series, and a stretch is the points between two cuts. A cut must pass two tests:
one that allows for noise that wanders, and one that allows for a run of outliers or of a second mode.
"""

import math

import numpy as np
from scipy.special import gammaln, stdtr

from optstat.model.estimates import Floats, Integers

_CORRELATIONS = np.arange(20)[:, None] / 20  # those that are tried, of a point with the last
# Noise that wanders fits a step better than the t distribution allows for, and more so in a short series.
# These two widen the test so that at most about 5 in 100 series with a correlation of 0.7 get a step.
_DOUBT_OF_WANDERING = 1.5
_DOUBT_OF_FEW_POINTS = 8.0
_LONG_SERIES = 100  # Past this length the correlation is well known, and the first doubt fades.
# Each fitted level takes about this much, over the length of the series, from the residuals' correlation.
_BIAS_OF_A_LEVEL = 4.0
_FREEDOM_OF_A_POINT = 3  # Timings have heavy tails, so a short stretch gets few degrees of freedom.
_TINY = 1e-24


def autocorrelations(series: Floats) -> Floats:
    """Return the lag-1 autocorrelation of each row of a matrix, corrected for the bias of short series."""
    centred = series - series.mean(axis=1, keepdims=True)
    plain = (centred[:, 1:] * centred[:, :-1]).sum(axis=1) / np.maximum((centred**2).sum(axis=1), _TINY)
    return np.asarray(plain + (1 + 3 * plain) / series.shape[1])


def chances_of_wandering(points: Floats, edges: Integers, usual_correlation: float) -> Floats:
    """Test whether drifting noise explains each candidate change point of a series, and return the p-values.

    A low p-value means that autocorrelated noise is unlikely to explain the change of level. The p-values are
    corrected for the many positions at which a change could have been found.

    `edges` holds 0, the candidates' positions, and the number of `points`. `usual_correlation` is the highest
    lag-1 autocorrelation that the noise is assumed to have. That limit is raised if the residuals show more
    even when the change is fitted.
    """
    length, starts, sizes = len(points), edges[:-1], np.diff(edges)
    means = np.add.reduceat(points, starts) / sizes
    residuals = points - np.repeat(means, sizes)
    with_cut, without_cut = _squared_errors(residuals, edges, np.diff(means))
    # Fitted levels take up some of the wandering, so that what is left looks less correlated than it is.
    hidden = _BIAS_OF_A_LEVEL * (len(sizes) - 1) / length
    fitted = _CORRELATIONS[with_cut.argmin(axis=0), 0]
    is_plausible = np.maximum(fitted * (1 + hidden), usual_correlation) >= _CORRELATIONS
    ratio = np.where(is_plausible, without_cut, np.inf).min(axis=0) / with_cut.min(axis=0)

    # A stretch that scatters more than the whole series is trusted less.
    freedom, squares = length - len(sizes), np.add.reduceat(residuals**2, starts)
    scatter = np.maximum(squares / (sizes - 1) / max(squares.sum() / freedom, _TINY), 1) / sizes
    left, right = sizes[:-1], sizes[1:]
    excess = (scatter[:-1] + scatter[1:]) * left * right / (left + right)
    wandering = fitted * min(_LONG_SERIES / length, 1)
    doubt = 1 + usual_correlation * (_DOUBT_OF_WANDERING * wandering + _DOUBT_OF_FEW_POINTS / length)
    t = np.sqrt(np.maximum(ratio - 1, 0) * freedom / (excess * doubt))
    degrees = np.minimum(freedom, _FREEDOM_OF_A_POINT * np.minimum(left, right))
    return np.asarray(np.minimum(2 * stdtr(degrees, -t) * max(length - 3, 1), 1))


def _squared_errors(residuals: Floats, edges: Integers, rises: Floats) -> tuple[Floats, Floats]:
    """Return how well a series is fitted with, and without, each of its candidate change points.

    The result is two matrices of generalised least-squares errors: (with, without). Each has a column for
    each candidate, and a row for each assumed autocorrelation of the noise, from 0 to 0.95.

    `edges` holds 0, the candidates' positions and the series' length, and so divides it into segments.
    `residuals` has each point minus the mean of its segment. `rises` has the differences between consecutive
    segments' means.
    """
    rho, sizes, cuts = _CORRELATIONS, np.diff(edges), edges[1:-1]
    # The inverse of the noise's covariance is tridiagonal, so the normal equations have a closed form.
    own_left, own_right = ((1 - rho) ** 2 * (size - 1) + 1 for size in (sizes[:-1], sizes[1:]))
    jump = residuals[cuts] - residuals[cuts - 1]
    pull_left = rho * ((1 - rho) * residuals[edges[:-2]] - jump)
    pull_right = rho * ((1 - rho) * residuals[edges[2:] - 1] + jump)
    determinant = own_left * own_right - rho**2
    move_left = (own_right * pull_left + rho * pull_right) / determinant
    move_right = (own_left * pull_right + rho * pull_left) / determinant
    innovations = (
        residuals @ residuals
        + rho**2 * (residuals[1:-1] @ residuals[1:-1])
        - 2 * rho * (residuals[1:] @ residuals[:-1])
    )
    with_cut = np.maximum(innovations - move_left * pull_left - move_right * pull_right, _TINY)
    gain = (rises + move_right - move_left) ** 2 * determinant / (own_left + own_right - 2 * rho)
    return with_cut, with_cut + gain


def chance_of_a_run(inside: Floats, outside: Floats) -> tuple[float, bool]:
    """Test whether the points `inside` a segment lie higher or lower than the points `outside` it.

    Return (p-value, is_apart). The p-value is one-sided: the chance that shuffling all the points would
    separate the two sets at least as cleanly. `is_apart` is True if the ranges of the two sets do not
    overlap.

    This is Fisher's exact test on the counts above a threshold, so it assumes no shape of the noise. If the
    ranges overlap, three thresholds are tried and the lowest p-value is returned.
    """
    near, far = float(outside.mean()), float(inside.mean())
    if far < near:
        inside, outside, near, far = -inside, -outside, -near, -far
    if inside.min() > outside.max():
        return math.exp(-_log_choices(len(inside) + len(outside), len(inside))), True
    thresholds = near + (far - near) * np.array([0.25, 0.5, 0.75])
    hits, strays = ((part[:, None] > thresholds).sum(axis=0).tolist() for part in (inside, outside))
    chances = (_fisher(*counts, len(inside), len(outside)) for counts in zip(hits, strays, strict=True))
    return min(chances), False


def _fisher(hits: int, strays: int, inside: int, outside: int) -> float:
    """Return the one-sided p-value of Fisher's exact test on two groups of points.

    The first group has `inside` points, of which `hits` are above a threshold. The second has `outside`
    points, of which `strays` are above it. The result is the chance that a shuffle gives the first group
    `hits` or more such points.
    """
    marked = hits + strays
    drawn = np.arange(hits, min(inside, marked) + 1)
    ways = _log_choices(inside, drawn) + _log_choices(outside, marked - drawn)
    return float(np.exp(ways - _log_choices(inside + outside, marked)).sum())


def _log_choices(total: int, chosen: int | Integers) -> Floats:
    """Return the logarithm of the number of ways to choose `chosen` things of `total`."""
    return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))

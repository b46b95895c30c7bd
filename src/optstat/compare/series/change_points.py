"""Find where noisy series of numbers step to a new level. docs/history.md has the method.

A cut is a position at which a series may step, and a stretch is the points between two cuts.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from optstat.compare.series.cut_tests import autocorrelations, chance_of_a_run, chances_of_wandering
from optstat.compare.series.two_modes import cluster_distances, mode_distances, overlaid, shift_between
from optstat.compare.stats.significance import discovery_level
from optstat.model.estimates import ALPHA, Floats, Integers
from optstat.model.units import ROUNDING

SHORTEST = 2  # points between two steps
_OUTLIER = 3.0  # in deviations of the noise
_MAD_TO_DEVIATION = 1.4826 / math.sqrt(2)  # of the differences of neighbours
_LARGEST_LOG = 700  # The exponential of more would overflow.
_MOST_CELLS = 4_000_000
_ASSUMED_CORRELATION = 0.7  # Noise may wander this much, unless enough other series show that it does not.
_ENOUGH_SERIES = 20
_COMMON_MODES = 0.05  # If this share of the series has two modes, any of the others may have a rare one.
_RUN_BY_CHANCE = 0.02  # Where nothing shows two modes, a run of outliers this unlikely is taken as a step.
_TRIES_AT_AN_END = 4  # A stretch at an end of the series can differ in its end, its side and its length.


class Step(NamedTuple):
    """A Step is a change of level. `place` is the position of the first point after it."""

    place: int
    before: float
    after: float
    p_value: float


class Findings(NamedTuple):
    """The steps of each series that has any, and the distance between the modes of each that has two.

    Both are keyed by the series' number. A distance is a ratio, or None if the series is not all positive.
    """

    steps: dict[int, list[Step]]
    modes: dict[int, float | None]


def find_steps(series: Sequence[Floats], min_effect: float) -> Findings:
    """Find the steps, or lasting changes of level, in several noisy series of measurements.

    Return the steps of each series, and which series jump between two modes, such as a fast and a slow one.
    Each series needs at least four points.

    A step must be statistically significant, and change the level by at least the fraction `min_effect`.
    Significance is corrected for the number of series (Benjamini-Hochberg).
    """
    views: list[_View] = []
    distances, spans, correlations = np.zeros((3, len(series)))
    for numbers in _batches(series):
        levels = _levels(np.array([series[number] for number in numbers]))
        scaled = _scaled(levels)
        distances[numbers], spans[numbers] = mode_distances(levels), cluster_distances(levels)
        # The upper quartile of these is taken below, and chance and a few real steps lift it by this much.
        correlations[numbers] = autocorrelations(scaled) - 1 / math.sqrt(levels.shape[1])
        views += _views(numbers, levels, scaled, is_overlaid=False)
        if (is_split := distances[numbers] > 0).any():
            levels = overlaid(levels[is_split], distances[numbers[is_split]])
            views += _views(numbers[is_split], levels, _scaled(levels), is_overlaid=True)
    usual_correlation = _ASSUMED_CORRELATION
    if len(series) >= _ENOUGH_SERIES:
        usual_correlation = float(np.quantile(correlations, 0.75).clip(0, _ASSUMED_CORRELATION))
    are_modes_common = np.count_nonzero(distances) > max(_COMMON_MODES * len(series), 1)

    searches: dict[int, list[_Search]] = {}
    for view in views:
        may_have_modes = bool(are_modes_common or distances[view.number]) and not view.is_overlaid
        searches.setdefault(view.number, []).append(_Search(view, usual_correlation, may_have_modes))
    chances = {number: min(search.strongest() for search in each) for number, each in searches.items()}
    level = discovery_level(np.array(list(chances.values())), len(series))
    steps = {
        number: _real_steps(series[number], each, level, min_effect, has_modes=bool(distances[number]))
        for number, each in searches.items()
        if chances[number] <= level
    }
    steps = {number: each for number, each in steps.items() if each}
    spans[list(steps)] = 0  # The two levels of a step are clusters too.
    distances = np.where(distances > 0, distances, spans)
    modes = {
        number: math.exp(min(distances[number], _LARGEST_LOG)) if (series[number] > 0).all() else None
        for number in np.flatnonzero(distances).tolist()
    }
    return Findings(steps, modes)


class _View(NamedTuple):
    """A _View is one way to look at the series with this `number`, and the `cuts` that fit it best.

    `levels` has its points, with the modes laid on top of each other if it `is_overlaid`. `scaled` has them
    in deviations of the noise, with lone outliers clipped.
    """

    number: int
    levels: Floats
    scaled: Floats
    cuts: list[int]
    is_overlaid: bool


@dataclass
class _Search:
    """A _Search drops the cuts of a view one by one, weakest first, and tests those that are left.

    `usual_correlation` caps how much the noise is assumed to wander. With `may_have_modes`, a run of points
    in another mode is a likely cause of any cut.
    """

    view: _View
    usual_correlation: float
    may_have_modes: bool
    _run_chances: dict[tuple[int, ...], float] = field(default_factory=dict)

    def strongest(self) -> float:
        """Return a p-value for the series as a whole, which is low if the series has a real change of level.

        It is the strictest significance level at which some candidate change point survives pruning. Return 1
        if none survives at 0.05. The candidates that fail at 0.05 are also removed from `self.view`.
        """
        least = 1.0
        cuts, chances = self.pruned(self.view.cuts, ALPHA)
        # Later sets start from these, so the cuts that fail at every level are tested only once.
        self.view = self.view._replace(cuts=cuts)
        while cuts:
            least = min(least, max(chances))
            cuts, chances = self.pruned(self._without(cuts, int(np.argmax(chances))), ALPHA)
        return least

    def pruned(self, cuts: list[int], level: float) -> tuple[list[int], list[float]]:
        """Remove weak candidate change points one by one, until all the rest are significant at `level`.

        `cuts` holds the candidates' positions in the series. Return the remaining positions, which may have
        moved to fit better, and the p-value of each.
        """
        while cuts:
            edges = np.array([0, *cuts, len(self.view.scaled)])
            chances = chances_of_wandering(self.view.scaled, edges, self.usual_correlation).tolist()
            for which in _by_gain(self.view.scaled, edges):
                if chances[which] <= ALPHA:
                    chances[which] = max(chances[which], self._chance_of_a_run(edges.tolist(), which))
                if chances[which] > ALPHA:
                    break
            else:
                which = int(np.argmax(chances))
                if chances[which] <= level:
                    return cuts, chances
            cuts = self._without(cuts, which)
        return [], []

    def _without(self, cuts: list[int], which: int) -> list[int]:
        """Return the change points `cuts` without `cuts[which]`.

        The change points next to the removed one are moved to the positions where they now fit the series
        best.
        """
        edges = [0, *cuts[:which], *cuts[which + 1 :], len(self.view.scaled)]
        for moved in range(max(which, 1), min(which + 2, len(edges) - 1)):
            start, end = edges[moved - 1], edges[moved + 1]
            edges[moved] = start + _best_cut(self.view.scaled[start:end])
        return edges[1:-1]

    def _chance_of_a_run(self, edges: list[int], which: int) -> float:
        """Test whether outliers can explain one candidate change point, and return the p-value.

        A high value means that the shorter of the two segments beside the candidate may be just consecutive
        outliers. Return 0 if outliers are not a plausible cause.

        `edges` holds 0, the positions of all candidates, and the length of the series. The one tested is
        `edges[which + 1]`.
        """
        start, cut, end = edges[which : which + 3]
        if cut - start < end - cut:
            stretches = (start, cut, cut, end, edges[max(which - 1, 0)], start)
        else:
            stretches = (cut, end, start, cut, end, edges[min(which + 3, len(edges) - 1)])
        if stretches not in self._run_chances:
            parts = (slice(*stretches[first : first + 2]) for first in (0, 2, 4))
            self._run_chances[stretches] = self._chance_of_stretch(*parts)
        return self._run_chances[stretches]

    def _chance_of_stretch(self, stretch: slice, neighbour: slice, beyond: slice) -> float:
        """Return a p-value for whether the segment `stretch` is a new level, or only consecutive outliers.

        A high value means that it may be outliers, and 0 that they are not a plausible cause. Unless the
        series may have two modes, the result is always 0 or 1.

        All three arguments are slices of the series. `neighbour` is the adjacent segment that `stretch` is
        compared with. `beyond` is the segment on the other side of `stretch`, and is empty at an end of the
        series.
        """
        levels, scaled = self.view.levels, self.view.scaled
        here, there = scaled[stretch].mean(), scaled[neighbour].mean()
        if abs(here - there) < _OUTLIER and not self.may_have_modes:
            return 0.0
        is_at_an_end = beyond.start == beyond.stop
        comes_back = not is_at_an_end and (scaled[beyond].mean() - here) / (there - here or 1) > 0.5
        outside = np.concatenate([levels[neighbour], levels[beyond]]) if comes_back else levels[neighbour]
        chance, is_apart = chance_of_a_run(levels[stretch], outside)
        size = stretch.stop - stretch.start
        chance = min(chance * (_TRIES_AT_AN_END if is_at_an_end else len(levels)), 1.0)
        if self.may_have_modes:
            return chance if is_apart else min(chance * size, 1.0)
        is_clean = is_apart and not (comes_back and size == SHORTEST)
        return 0.0 if is_clean or chance <= _RUN_BY_CHANCE else 1.0

    def steps(
        self, figures: Callable[[int, int, int], tuple[float, float]], level: float, min_effect: float
    ) -> list[Step]:
        """Return the changes of level in the series that are both significant and large enough.

        A change needs a p-value of at most `level`, and a relative size of at least `min_effect`.
        `figures(start, cut, end)` must return the series' typical value in `[start:cut]` and in `[cut:end]`.
        """
        cuts, chances = self.pruned(self.view.cuts, level)
        while cuts:
            edges = [0, *cuts, len(self.view.scaled)]
            steps = [
                Step(cut, *figures(edges[which], cut, edges[which + 2]), chances[which])
                for which, cut in enumerate(cuts)
            ]
            small = [
                which
                for which, step in enumerate(steps)
                if abs(step.after - step.before) <= max(min_effect - ROUNDING, 0) * abs(step.before)
            ]
            if not small:
                return steps
            cuts, chances = self.pruned(self._without(cuts, max(small, key=chances.__getitem__)), level)
        return []


def _real_steps(
    values: Floats, searches: list[_Search], level: float, min_effect: float, *, has_modes: bool
) -> list[Step]:
    """Return the steps, or lasting changes of level, in the series `values`, ordered by position.

    Each of the `searches` looks for steps in its own transformed copy of the series. A step that several of
    them find is returned once. A step needs a p-value of at most `level`, and a relative size of at least
    `min_effect`. `has_modes` says that the series jumps between two typical values, which changes how a
    step's size is measured.
    """

    def figures(start: int, cut: int, end: int) -> tuple[float, float]:
        """Return the typical value of the series in `[start:cut]`, and that in `[cut:end]`."""
        before, after = values[start:cut], values[cut:end]
        if not has_modes:
            return float(np.median(before)), float(np.median(after))
        usual = float(np.quantile(before, 0.5, method="lower"))
        if (values > 0).all():
            return usual, usual * math.exp(min(shift_between(np.log(before), np.log(after)), _LARGEST_LOG))
        return usual, usual + shift_between(before, after)

    steps: list[Step] = []
    # With the modes overlaid a step is placed more exactly, so that view has the first word.
    for search in sorted(searches, key=lambda search: not search.view.is_overlaid):
        further = search.steps(figures, level, min_effect)
        for known in steps:
            alike = [step for step in further if (step.after > step.before) == (known.after > known.before)]
            twin = min(alike, key=lambda step: abs(step.place - known.place), default=None)
            if twin and abs(twin.place - known.place) <= len(values) / 4:
                further.remove(twin)
        steps += [step for step in further if all(step.place != known.place for known in steps)]
    return sorted(steps)


def _batches(series: Sequence[Floats]) -> Iterator[Integers]:
    """Yield arrays of indexes into `series`, each of which selects a batch of series of the same length.

    The size of a batch is limited, so that it fits into memory as one matrix.
    """
    lengths = np.array([len(each) for each in series])
    for length in np.unique(lengths):
        numbers, size = np.flatnonzero(lengths == length), max(_MOST_CELLS // length, 1)
        yield from (numbers[start : start + size] for start in range(0, len(numbers), size))


def _views(numbers: Integers, levels: Floats, scaled: Floats, *, is_overlaid: bool) -> Iterator[_View]:
    """Find candidate change points in a batch of series, and yield a _View for each series that has any.

    `levels` is a matrix with one series in each row, and `numbers` has the id of each. `scaled` is the same
    matrix in units of each series' noise, and is the one searched. `is_overlaid` is passed on to the _View,
    and says that the series were transformed to merge a fast and a slow mode.
    """
    previous = _partition(scaled)
    for row in np.flatnonzero(previous[:, -1]):
        cuts = [int(previous[row, -1])]
        while previous[row, cuts[0]]:
            cuts.insert(0, int(previous[row, cuts[0]]))
        yield _View(int(numbers[row]), levels[row], scaled[row], cuts, is_overlaid)


def _levels(values: Floats) -> Floats:
    """Return the matrix with each all-positive row replaced by its logarithms. Other rows are unchanged."""
    is_positive = (values > 0).all(axis=1, keepdims=True)
    return np.where(is_positive, np.log(np.where(is_positive, values, 1)), values)


def _scaled(levels: Floats) -> Floats:
    """Standardise each row of a matrix, in which a row is one series of measurements.

    The row's median is subtracted, and the result is divided by the standard deviation of its noise,
    estimated from neighbouring points. Isolated outliers are then clipped.
    """
    gaps = np.abs(np.diff(levels))
    gaps = np.where(gaps > ROUNDING * np.abs(levels).max(axis=1, keepdims=True), gaps, 0)
    noise = np.median(gaps, axis=1, keepdims=True) * _MAD_TO_DEVIATION
    # A coarse clock gives mostly ties, and then only some of the gaps show the noise.
    smallest = np.where(gaps > 0, gaps, np.inf).min(axis=1, keepdims=True)
    noise = np.where(noise > 0, noise, smallest * np.sqrt((gaps > 0).mean(axis=1, keepdims=True) / 2 + 1e-9))
    scaled = (levels - np.median(levels, axis=1, keepdims=True)) / noise
    padded = np.concatenate([scaled[:, 2:3], scaled, scaled[:, -3:-2]], axis=1)
    usual = np.median([padded[:, :-2], scaled, padded[:, 2:]], axis=0)
    return np.asarray(np.clip(scaled, usual - _OUTLIER, usual + _OUTLIER))


def _by_gain(points: Floats, edges: Integers) -> list[int]:
    """Rank the candidate change points of a series, and return their indexes with the weakest first.

    A candidate is weak if splitting the `points` there does little to reduce the squared error. `edges` holds
    0, the candidates' positions, and the number of points. Index 0 stands for `edges[1]`.
    """
    sizes = np.diff(edges)
    rises = np.diff(np.add.reduceat(points, edges[:-1]) / sizes)
    return list(np.argsort(rises**2 / (1 / sizes[:-1] + 1 / sizes[1:])).tolist())


def _best_cut(points: Floats) -> int:
    """Return the index that best splits `points` into two parts of constant level, by least squares."""
    length = len(points)
    sizes = np.arange(SHORTEST, length - SHORTEST + 1)
    sums = (points - points.mean()).cumsum()[sizes - 1]
    return int(sizes[(sums**2 / (sizes * (length - sizes))).argmax()])


def _partition(scaled: Floats) -> np.ndarray:
    """Split each row of a matrix into segments of constant level, by least squares with a penalty per split.

    Return a matrix for tracing the best split backwards. Its entry `[row, end]` is the start of the last
    segment in the best split of that row's first `end` points. An entry of 0 means that those points are best
    left as one segment.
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

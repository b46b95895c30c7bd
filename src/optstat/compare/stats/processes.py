"""Allow for the spread between processes, of which the repetitions inside one process say nothing.

Those share a layout, a heap and a moment of the machine. docs/statistics.md has the method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, polygamma

from optstat.model.estimates import MAD_TO_DEVIATION, Floats, Samples, Shift

PROCESS_ALLOWANCE = 0.03  # the relative deviation of one process that is assumed where nothing shows it
CAPTURE_ALLOWANCE = 0.03  # the same for the difference between two captures of a profiler
FEWEST_ROWS = 10  # it takes this many rows to learn the spread from them
ENOUGH_PROCESSES = 5  # with this many on each side, a row needs no help from the others

# Rows that differ by more than this deviation for each process are taken to have really changed.
_MOST_LEARNED = 0.04
_QUIET_SCATTER = 0.02  # where repetitions deviate by more than this, that cap rises:
_MOST_BY_BUSYNESS = 4  # by this many times the excess
_OUTLYING = 3.0  # a row that is this many deviations from the others has changed, and does not teach
# Some rows are always much less steady than the typical one, however many there are. So what the rows teach
# is worth only these degrees of freedom for a row with one process a side, and for one with several.
_FREEDOM_OF_THE_ROWS, _MOST_FREEDOM = 5.0, 12.0
_FREEDOM_OF_THE_ALLOWANCE = 4.0
_CERTAIN = 1000.0  # degrees of freedom that stand for a known variance
_MOST_INDEPENDENT = 10  # the dispatches of one capture count as no more than this many independent samples


@dataclass(frozen=True)
class Drift:
    """How far a row may move by itself from one process to another, as relative deviations.

    Each row moves by its `own`, and all rows move together by `common`. `is_learned` says that the figures
    come from the rows. Otherwise they are an allowance.
    """

    own: float
    common: float
    is_learned: bool
    most: float = 0  # a learned `own` is never taken to be above this

    @property
    def is_capped(self) -> bool:
        """Whether the noise between processes, as estimated from the rows, reached its upper limit `most`.

        Differences beyond that limit are treated as real changes. This is False if the noise was only
        assumed.
        """
        return self.is_learned and self.own >= self.most

    @property
    def total(self) -> float:
        """The relative standard deviation of the chance difference in a row's value between two processes."""
        return float(np.hypot(self.own, self.common))

    def added_to(self, shift: Shift, scale: Floats) -> Shift:
        """Return `shift` with its standard errors widened to include this noise between processes.

        The noise is relative, so it is multiplied by `scale`. That is the size of a 100% change in each row,
        which is 1 for logarithms.
        """

        def widened(own: float, freedom: float) -> Shift:
            return shift.plus_error(own * scale, freedom).plus_error(self.common * scale, _CERTAIN)

        estimated = widened(self.own, _FREEDOM_OF_THE_ROWS)
        return estimated.or_narrower(widened(self.most, _CERTAIN)) if self.is_learned else estimated


def drift_of(shift: Shift, scatter: Floats, *, is_capture: bool) -> Drift:
    """Estimate how much values differ by chance between the base's one process and the head's one process.

    `shift` has each row's log ratio of head to base, with the standard error from its repetitions. `scatter`
    has the relative standard deviation of each row's repetitions. `is_capture` says that the processes are
    profiler runs.

    The estimate assumes that most rows did not change, and is capped so that widespread real changes still
    show. With fewer than ten rows, a fixed default is returned instead.
    """
    allowance = CAPTURE_ALLOWANCE if is_capture else PROCESS_ALLOWANCE * np.sqrt(2)
    if len(scatter) < FEWEST_ROWS:
        return Drift(0, allowance, is_learned=False)
    centre = float(np.median(shift.estimate))
    # Repetitions that scatter widely are the sign of a busy machine, where processes differ still more.
    busyness = 0 if is_capture else float(np.median(scatter)) - _QUIET_SCATTER
    most = np.sqrt(2) * (_MOST_LEARNED + _MOST_BY_BUSYNESS * max(busyness, 0))
    own = _excess_deviation(shift.estimate - centre, shift.error, most)
    # Two captures drift apart in ways that all their kernels share, so they keep their whole allowance.
    common = allowance if is_capture else min(abs(centre), allowance + max(busyness, 0))
    return Drift(own, common, is_learned=True, most=most)


def within_one_capture(shift: Shift, counts: Floats) -> Shift:
    """Return `shift` with its standard errors widened, as if no row had more than ten samples a side.

    `counts` has each row's real number of samples. They are launches of a GPU kernel in one profiler run,
    which are too much alike to count as independent.
    """
    error = shift.error * np.sqrt(np.maximum(counts / _MOST_INDEPENDENT, 1))
    return Shift(shift.estimate, error, np.minimum(shift.freedom, 2 * _MOST_INDEPENDENT - 2), shift.share)


def shift_of_few_processes(base: Samples, head: Samples, scale: Floats) -> Shift:
    """Estimate each row's change as the head's mean minus the base's, where there are only a few processes.

    `base` and `head` have one sample for each process, and a row needs at least three between them. `scale`
    is the size of a 100% change in each row, which is 1 for logarithms.

    Two t-tests with a pooled variance are made. One uses the row's own variance. The other blends it with
    that of the other rows, or with a default if there are few rows. Each test gets half of the significance
    level, and the row takes the one with the narrower interval.
    """
    means = [side.sums(side.values) / side.counts for side in (base, head)]
    squares = sum(
        side.sums((side.values - side.spread_out(mean)) ** 2)
        for side, mean in zip((base, head), means, strict=True)
    )
    freedom = base.counts + head.counts - 2.0
    variance = squares / freedom / scale**2

    estimate, of_both_sides = means[1] - means[0], np.sqrt(1 / base.counts + 1 / head.counts)

    def shift_with(variance: Floats, freedom: Floats) -> Shift:
        return Shift(estimate, scale * of_both_sides * np.sqrt(variance), freedom, np.full_like(scale, 0.5))

    varies = variance > 0
    if varies.sum() >= FEWEST_ROWS:
        typical, weight = _typical_variance(variance[varies], freedom[varies])
        least = np.full_like(variance, typical)
        # The other rows add no knowledge of what moves all of them together.
        common = np.minimum(abs(np.median(estimate / scale)), PROCESS_ALLOWANCE * of_both_sides)
    else:
        typical, weight = PROCESS_ALLOWANCE**2, _FREEDOM_OF_THE_ALLOWANCE
        least, common = variance, np.zeros_like(variance)
    drawn = np.maximum((weight * typical + freedom * variance) / (weight + freedom), least)
    helped = shift_with(drawn, freedom + weight).plus_error(common * scale, _CERTAIN)
    # Equal values in so few processes are luck, or a coarse clock.
    return helped.or_narrower(shift_with(np.where(varies, variance, drawn), freedom))


def _excess_deviation(offsets: Floats, errors: Floats, most: float) -> float:
    """Return the extra standard deviation needed to explain why `offsets` scatter more than `errors` predict.

    `offsets` has each row's distance from the typical change, and `errors` its standard error. The extra
    deviation is added to each error in quadrature, and is limited to the range from 0 to `most`. Outlying
    offsets are ignored, since they are probably real changes.
    """

    def scatter(excess: float) -> float:
        sizes = np.abs(offsets) / np.maximum(np.hypot(errors, excess), 1e-12)
        usual = sizes[sizes <= _OUTLYING * MAD_TO_DEVIATION * _median(sizes)]
        return float(np.sqrt((usual**2).sum() / (len(usual) - 1)))

    if scatter(most) > 1:
        return most
    low, high = 0.0, most
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if scatter(middle) > 1 else (low, middle)
    return low


def _median(values: Floats) -> float:
    """Return what `np.median` does, without the checks that take most of its time on a short array."""
    middle = (len(values) - 1) // 2, len(values) // 2
    ordered = np.partition(values, middle)
    return float(ordered[middle[0]] + ordered[middle[1]]) / 2


def _typical_variance(variances: Floats, freedom: Floats) -> tuple[float, float]:
    """Return the typical variance of several rows, and the degrees of freedom that this estimate is worth.

    `variances` and `freedom` have each row's sample variance and its degrees of freedom. The more alike the
    variances are, the more the estimate is worth, up to a cap. It is the prior of Smyth's moderated t-test
    (2004).
    """
    logs = np.log(variances) - digamma(freedom / 2) + np.log(freedom / 2)
    excess = float(logs.var(ddof=1) - polygamma(1, freedom / 2).mean())
    # This inverts the trigamma function, which is close to 1/x + 1/(2x²).
    weight = min((1 + np.sqrt(1 + 2 * excess)) / excess, _MOST_FREEDOM) if excess > 0 else _MOST_FREEDOM
    return float(np.exp(logs.mean() + digamma(weight / 2) - np.log(weight / 2))), float(weight)

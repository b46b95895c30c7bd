"""The cost of each function of one workload on both sides, and how far noise blurs a change in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from optstat.compare.workloads import WorkloadVerdict
from optstat.model.columns import Metric
from optstat.model.units import TIME_NS

Floats = NDArray[np.float64]

_FEWEST_RUNS = 3  # that show their own spread; with fewer, it follows from the number of hits
_DEVIATIONS_IN_AN_INTERVAL = 1.96
_SHORTEST_PERIOD = 1000  # ns; a smaller common divisor of the times is chance, and no sampling period


@dataclass(frozen=True, eq=False)
class Costs:
    """A Costs holds one metric of one workload on both sides, each as a matrix of runs by functions.

    With `timed`, each side is scaled to these two totals, of which the second has the standard error
    `timed_error`. Only the profiles' shares then matter, so a machine that was busier in one profile does not
    look like a change.
    """

    metric: Metric
    runs: tuple[Floats, Floats]
    timed: tuple[float, float] | None = None
    timed_error: float = 0

    def scaled_to(self, verdict: WorkloadVerdict) -> "Costs":
        """Return these times scaled so that they add up to the timed change of their workload.

        They are returned as they are unless both are times, and the verdict has a ratio.
        """
        if not ({verdict.metric.unit, self.metric.unit} <= TIME_NS.keys() and verdict.base and verdict.ratio):
            return self
        base = verdict.base * TIME_NS[verdict.metric.unit] / TIME_NS[self.metric.unit]
        width = verdict.high - verdict.low if verdict.high and verdict.low else 0
        error = base * width / (2 * _DEVIATIONS_IN_AN_INTERVAL)
        return replace(self, timed=(base, base * verdict.ratio), timed_error=error)

    def with_equal_totals(self) -> "Costs":
        """Return these costs with the head's scaled to the base's total, so that only their shares differ."""
        base, _ = self.of()
        return replace(self, timed=(base, base))

    @cached_property
    def means(self) -> tuple[Floats, Floats]:
        """The cost of each function in one run of the workload, in the base and in the head."""
        base, head = (runs.mean(axis=0) for runs in self.runs)
        if self.timed:
            return base * self.timed[0] / base.sum(), head * self.timed[1] / head.sum()
        return base, head

    @property
    def changes(self) -> Floats:
        """The head's cost of each function, less the base's."""
        return self.means[1] - self.means[0]

    @property
    def weights(self) -> Floats:
        """Each function's part of the whole, on the side where that part is larger."""
        base, head = self.means
        return np.asarray(np.maximum(base / base.sum(), head / head.sum()))

    @property
    def lacks_repeats(self) -> bool:
        """Whether a side has too few runs to show how these sampled costs vary from one run to the next."""
        return self.metric.noisy and min(map(len, self.runs)) < _FEWEST_RUNS

    def of(self, members: Sequence[int] | slice = slice(None)) -> tuple[float, float]:
        """Return the cost of some functions together, by default all, in the base and in the head."""
        base, head = (float(means[members].sum()) for means in self.means)
        return base, head

    def margin(self, members: Sequence[int] | slice, alpha: float) -> float:
        """Return the change in the cost of some functions that noise exceeds with the probability `alpha`."""
        if not self.metric.noisy:
            return 0
        parts = [self._variance(side, members) for side in (0, 1)]
        if self.timed:
            parts.append(((self.of(members)[1] / self.timed[1] * self.timed_error) ** 2, math.inf))
        variance = sum(part for part, _ in parts)
        if not variance:
            return 0
        # Welch and Satterthwaite's degrees of freedom.
        blur = sum((part / variance) ** 2 / freedom for part, freedom in parts)
        return float(-stdtrit(1 / blur if blur else math.inf, alpha / 2) * math.sqrt(variance))

    def _variance(self, side: int, members: Sequence[int] | slice) -> tuple[float, float]:
        """Return the variance of some functions' mean cost on one side, and its degrees of freedom."""
        runs = self.runs[side]
        own, whole = runs[:, members].sum(axis=1), runs.sum(axis=1)
        scale = self.timed[side] / whole.mean() if self.timed else 1
        share = own.sum() / whole.sum() if self.timed else 0  # With it, only the noise of the share is left.
        if len(runs) >= _FEWEST_RUNS:
            return float(np.var(own - share * whole, ddof=1) / len(runs) * scale**2), len(runs) - 1
        period = self._periods[side]
        # Hits are counted as by Poisson, and one more is allowed for, since none does not prove a cost of 0.
        return float(period * (own.mean() * (1 - share) + period) / len(runs) * scale**2), math.inf

    @cached_property
    def _periods(self) -> list[float]:
        """The cost that one hit of the sampler stands for on each side, or an upper bound on it."""
        periods = []
        for runs in self.runs:
            first = runs[np.argmax(runs.sum(axis=1) > 0)]
            values = np.unique(first[first > 0])
            divisor = float(np.gcd.reduce(np.round(values).astype(np.int64)))
            is_period = divisor >= _SHORTEST_PERIOD or self.metric.unit == "count"
            periods.append(divisor if divisor and is_period else float(values[0]))
        return periods

"""Take rounds until the verdicts are settled or the time is up. docs/statistics.md has the rule."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from optstat.model.estimates import Samples, paired_shift
from optstat.model.modes import chance_of_the_flips

Work = TypeVar("Work")

FEWEST_ROUNDS = 3  # These are taken even when the time is up.
FIRST_LOOK = 10  # The samples are first tested after this many rounds.
_GROWTH = 1.5  # Each later test comes after this many times as many rounds.
# The tests after one round share this error rate. It is so far below that of a diff, 0.05, that testing a
# dozen times adds next to nothing.
_STOPPING_ALPHA = 0.002
# Across layouts, a time is settled as unchanged at this level. Stopping there can raise no false alarm, and
# all systems must pass, so the level need not be shared. Each look hides a change of the minimum effect once
# in 200 times.
_UNCHANGED_ALPHA = 0.01
_NEGLIGIBLE_NOISE = 0.1  # as a share of the variance between layouts


@dataclass(frozen=True)
class Plan:
    """A Plan decides how many rounds of samples to take.

    With `rounds`, exactly that many are taken, however long they last. With None, sampling goes on until each
    difference is surely above or below `min_effect`.
    """

    rounds: int | None
    min_effect: float

    def unsettled(
        self,
        works: Sequence[Work],
        samples_of: Callable[[Work], list[list[float]]],
        seconds: float,
        most_rounds: int,
        units_of: Callable[[Work], Sequence[int] | None] = lambda _: None,
    ) -> Iterator[tuple[int, list[Work]]]:
        """Yield (round number, the `works` to measure in that round) until enough samples have been taken.

        The caller measures the yielded works, such as kernels, before it asks for the next round.
        `samples_of` gives a work's samples so far, as a list for each system with the baseline first.
        `units_of` gives the layout in which each of those samples was taken, if layouts were varied.

        If this Plan has a fixed number of rounds, every work is in every round. Otherwise a work drops out
        once its comparisons are statistically clear, and sampling ends at the latest after `seconds` or
        `most_rounds`.
        """
        deadline, look = time.monotonic() + seconds, FIRST_LOOK
        active = list(works)
        for number in range(self.rounds or most_rounds):
            if not self.rounds and number == look:
                # This is counted anew, since a system may fail, or be cleared of a wrong result.
                tests = sum(max(len(samples_of(work)) - 1, 0) for work in works)
                active = [
                    work
                    for work in active
                    if not is_settled(samples_of(work), self.min_effect, tests, units_of(work))
                ]
                look = math.ceil(look * _GROWTH)
            is_out_of_time = not self.rounds and number >= FEWEST_ROUNDS and time.monotonic() > deadline
            if not active or is_out_of_time:
                return
            yield number, active


def is_settled(
    samples: Sequence[Sequence[float]], min_effect: float, tests: int, units: Sequence[int] | None = None
) -> bool:
    """Return whether there are enough samples to tell, for every system, if it differs from the first.

    `samples` has a list for each system, and samples at the same position were taken together. A system is
    decided once its relative difference from the first is, with high confidence, either above or below
    `min_effect` (0.02 means 2%). `tests` is the number of such comparisons in the whole measurement. The more
    there are, the higher the confidence that each needs.

    `units` has the layout of each position, and the samples of one layout count as one. A system is then also
    done with once no new layouts come, and more samples of the old ones could hardly narrow its interval.
    """
    if len(samples) < 2:
        return True
    logs = np.log(np.maximum(np.array(samples, float), np.finfo(float).tiny))
    differences = logs[1:] - logs[0]
    is_exhausted = np.zeros(len(differences), bool)
    if units is not None and len(set(units)) < len(units):
        by_layout = [differences[:, np.equal(units, unit)] for unit in set(units)]
        differences = np.column_stack([np.median(each, axis=1) for each in by_layout])
        if len(by_layout) > 1 and set(units[: len(units) // 2]) == set(units):
            noise = np.mean([each.var(axis=1) / max(each.shape[1] - 1, 1) for each in by_layout], axis=0)
            is_exhausted = noise < _NEGLIGIBLE_NOISE * differences.var(axis=1, ddof=1)
    if differences.shape[1] < 2:
        return False
    pairs = Samples(differences.ravel(), np.full(len(differences), differences.shape[1]))
    shift = paired_shift(pairs).no_surer_than(chance_of_the_flips(pairs))
    size = np.abs(shift.estimate)
    margin = shift.margin(_STOPPING_ALPHA / tests)
    least = math.log1p(min_effect)
    is_within = size + (margin if units is None else shift.margin(_UNCHANGED_ALPHA)) <= least
    return bool(((size - margin > least) | is_within | is_exhausted).all())

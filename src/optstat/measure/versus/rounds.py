"""Take rounds until the verdicts are settled or the time is up. docs/statistics.md has the rule."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from optstat.model.estimates import Samples, paired_shift

Work = TypeVar("Work")

FEWEST_ROUNDS, FIRST_LOOK = 3, 10
_GROWTH = 1.5
# Shared by all the tests of one look. It is so far below ALPHA that a dozen looks add next to nothing.
_STOPPING_ALPHA = 0.002


@dataclass(frozen=True)
class Plan:
    """With `rounds`, just that many are taken, however long they last."""

    rounds: int | None
    min_effect: float

    def unsettled(
        self,
        works: Sequence[Work],
        samples_of: Callable[[Work], list[list[float]]],
        seconds: float,
        most_rounds: int,
    ) -> Iterator[tuple[int, list[Work]]]:
        """Each round's number, and what is still to be measured in it.

        `samples_of` gives the samples so far of the base and of each other system that still works.
        """
        deadline, look = time.monotonic() + seconds, FIRST_LOOK
        active = list(works)
        tests = sum(max(len(samples_of(work)) - 1, 0) for work in works)
        for number in range(self.rounds or most_rounds):
            if not self.rounds and number == look:
                active = [work for work in active if not is_settled(samples_of(work), self.min_effect, tests)]
                look = math.ceil(look * _GROWTH)
            if not active or (not self.rounds and number >= FEWEST_ROUNDS and time.monotonic() > deadline):
                return
            yield number, active


def is_settled(samples: Sequence[Sequence[float]], min_effect: float, tests: int) -> bool:
    """Whether each system is surely beyond the minimum effect of the first, or surely within it."""
    if len(samples) < 2:
        return True
    logs = np.log(np.maximum(np.array(samples, float), np.finfo(float).tiny))
    differences = logs[1:] - logs[0]
    shift = paired_shift(Samples(differences.ravel(), np.full(len(differences), differences.shape[1])))
    size, margin, least = (
        np.abs(shift.estimate),
        shift.margin(_STOPPING_ALPHA / tests),
        math.log1p(min_effect),
    )
    return bool(((size - margin > least) | (size + margin <= least)).all())

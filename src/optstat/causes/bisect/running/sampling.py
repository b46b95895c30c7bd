"""Measure a few variants of a program against each other, until a question about them is answered."""

import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from optstat.measure.versus.rounds import FEWEST_ROUNDS, FIRST_LOOK
from optstat.model.estimates import ALPHA, Samples, Shift, paired_shift
from optstat.model.modes import chance_of_the_flips
from optstat.model.progress import Progress

Variant = TypeVar("Variant", bound=Hashable)
# A Preparer links a variant, in a new layout if its second argument is True. Within the block, the function
# that it gives runs the variant once and returns the value.
Preparer = Callable[[Variant, bool], AbstractContextManager[Callable[[], float]]]

STRICT_ALPHA = 0.001  # for a claim that is reported; it leaves room for a dozen looks at the samples
_FIRST_LOOK_OF_A_STEP = 6
_GROWTH = 1.3
_MOST_ROUNDS = 400
_MOST_REPEATS = 5  # of a run in one layout, where a link takes longer than a run
# These are shares of the budget. The rest after the search's is for confirming what it found.
_FOR_A_STEP, _FOR_A_CLAIM, _FOR_SEARCHING = 0.08, 0.25, 0.85
_AT_LEISURE = 0.4
_STEADY = 0.1  # Values that repeat within this share of the change need no statistics.


class UnusableError(Exception):
    """An UnusableError says why a variant has no value: it does not compile, link, or behave as the sides."""


class OutOfTimeError(Exception):
    """An OutOfTimeError ends a search whose budget is spent."""


@dataclass(frozen=True)
class Estimate:
    """An Estimate is a sum of variants' values with weights, such as the difference of two."""

    value: float
    shift: Shift | None = None  # None if the value is exact

    def margin(self, alpha: float = ALPHA) -> float:
        """Return half the width of the confidence interval at this level."""
        return float(self.shift.margin(alpha)[0]) if self.shift else 0.0


@dataclass(frozen=True)
class Readings(Generic[Variant]):
    """Readings hold a value of each of some variants for each round."""

    values: Mapping[Variant, list[float]]

    @property
    def rounds(self) -> int:
        return len(next(iter(self.values.values())))

    def median(self, variant: Variant) -> float:
        """Return a variant's usual value."""
        return statistics.median(self.values[variant])

    def weighed(self, *terms: tuple[Variant, float]) -> Estimate:
        """Estimate the sum of these variants' values times their weights, pairing those of each round."""
        sums = np.sum([np.multiply(self.values[variant], weight) for variant, weight in terms], axis=0)
        if len(sums) == 1 or not sums.any():
            return Estimate(float(sums[0]))
        pairs = Samples(sums, np.array([len(sums)]))
        shift = paired_shift(pairs).no_surer_than(chance_of_the_flips(pairs))
        return Estimate(float(shift.estimate[0]), shift)

    def gain(self, before: Variant, after: Variant, unit: float = 1) -> Estimate:
        """Estimate how much higher the value of `after` is than that of `before`, in multiples of `unit`."""
        return self.weighed((after, 1 / unit), (before, -1 / unit))


class Sampler(Generic[Variant]):
    """A Sampler runs the variants that `prepare` makes, for about `budget` seconds in all.

    In a round, each variant is linked in a new layout, and all run in a random order. So rounds are
    independent, and a machine's drift cancels. Once values are known to be steady, one round is enough.
    """

    def __init__(
        self,
        prepare: Preparer[Variant],
        budget: float,
        progress: Progress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._prepare, self._budget, self._progress, self._clock = prepare, budget, progress, clock
        self._started = clock()
        self._known: dict[Variant, float] = {}  # the latest value of each
        self._unusable: dict[Variant, str] = {}
        self._seconds = {"link": 0.0, "run": 0.0}  # spent on all of each
        self._counts: Counter[str] = Counter()
        self.chance = random.Random()
        self.varies_layout = True
        self.is_steady = False
        self.task = "measuring"  # what the progress calls the present work
        self.was_unsure = False  # whether a step has ended for lack of time, with its question open

    @property
    def runs(self) -> int:
        """How many values have been taken."""
        return self._counts["run"]

    @property
    def is_short_of_time(self) -> bool:
        """Whether so much of the budget is spent that later steps need the rest."""
        return self._clock() - self._started > _AT_LEISURE * self._budget

    @property
    def faults(self) -> list[str]:
        """Why each variant that proved unusable was."""
        return list(self._unusable.values())

    def try_steadiness(self, base: Variant, head: Variant) -> float:
        """Run two variants twice, as they were built, and from now on only once if their values repeat.

        Return by how much a value differed between its two runs, as a share of the base's.
        """
        self.varies_layout = False
        first, second = (self._round([base, head]) for _ in range(2))
        spread = max(abs(first[each] - second[each]) for each in first)
        self.is_steady = spread <= _STEADY * abs(first[head] - first[base])
        self.varies_layout = not self.is_steady
        return spread / abs(first[base]) if first[base] else 0

    def is_usable(self, variant: Variant) -> bool:
        """Return whether a variant gives a value, and run it once if that is not known."""
        try:
            if variant not in self._known or variant in self._unusable:
                self._round([variant])
        except UnusableError:
            return False
        return True

    def step(
        self, variants: Iterable[Variant], is_sure: Callable[[Readings[Variant]], bool]
    ) -> Readings[Variant]:
        """Sample variants for one step of a search, until `is_sure`. Raise OutOfTimeError if too late."""
        end = self._started + _FOR_SEARCHING * self._budget
        if self._clock() > end:
            raise OutOfTimeError
        wanted = list(dict.fromkeys(variants))
        if self.is_steady:
            self._round([each for each in wanted if each not in self._known])
            return Readings({each: [self._known[each]] for each in wanted})
        end = min(end, self._clock() + _FOR_A_STEP * self._budget)
        return self._until(wanted, is_sure, _FIRST_LOOK_OF_A_STEP, FEWEST_ROUNDS, end)

    def claim(
        self, variants: Iterable[Variant], is_sure: Callable[[Readings[Variant]], bool]
    ) -> Readings[Variant]:
        """Sample variants afresh for something that will be reported, until `is_sure` or the time is up."""
        wanted = list(dict.fromkeys(variants))
        if self.is_steady:
            return Readings({each: [value] for each, value in self._round(wanted).items()})
        end = min(self._started + self._budget, self._clock() + _FOR_A_CLAIM * self._budget)
        return self._until(wanted, is_sure, FIRST_LOOK, _FIRST_LOOK_OF_A_STEP, end)

    def _until(
        self,
        variants: list[Variant],
        is_sure: Callable[[Readings[Variant]], bool],
        look: int,
        fewest: int,
        end: float,
    ) -> Readings[Variant]:
        """Take `fewest` rounds, and more until the time `end`. Ask `is_sure` from round `look` on."""
        readings = Readings[Variant]({each: [] for each in variants})
        first_look = look
        while readings.rounds < fewest or (readings.rounds < _MOST_ROUNDS and self._clock() < end):
            # A large difference is sure at the first look, however few the runs.
            repeats = self._repeats() if readings.rounds >= first_look else 1
            for variant, value in self._round(variants, repeats).items():
                readings.values[variant].append(value)
            if readings.rounds == look:
                if is_sure(readings):
                    return readings
                look = math.ceil(look * _GROWTH)
        self.was_unsure |= not is_sure(readings)
        return readings

    def _round(self, variants: list[Variant], repeats: int = 1) -> dict[Variant, float]:
        """Link each variant anew, and return the median of its runs. Raise UnusableError if one fails."""
        self._progress(
            self.task, int(min(self._clock() - self._started, self._budget)), int(min(self._budget, 1e9))
        )
        for known in (each for each in variants if each in self._unusable):
            raise UnusableError(self._unusable[known])
        values: dict[Variant, list[float]] = {each: [] for each in variants}
        with ExitStack() as stack:
            try:
                runs = {}
                for variant in variants:
                    started = self._clock()
                    runs[variant] = stack.enter_context(self._prepare(variant, self.varies_layout))
                    self._spent("link", started)
                for _ in range(repeats):
                    for variant in self.chance.sample(variants, len(variants)):
                        started = self._clock()
                        values[variant].append(runs[variant]())
                        self._spent("run", started)
            except UnusableError as error:
                self._unusable[variant] = str(error)
                raise
        medians = {variant: statistics.median(each) for variant, each in values.items()}
        self._known |= medians
        return medians

    def _spent(self, work: str, started: float) -> None:
        self._seconds[work] += self._clock() - started
        self._counts[work] += 1

    def _repeats(self) -> int:
        """Return how often to run each layout, so that runs take about as long as links."""
        if not (self.varies_layout and self._seconds["run"]):
            return 1
        link, run = (self._seconds[work] / self._counts[work] for work in ("link", "run"))
        return max(1, min(round(link / run), _MOST_REPEATS))

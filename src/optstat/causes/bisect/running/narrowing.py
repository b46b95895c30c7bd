"""Find the few of many items, such as files or flags, that make a change, and confirm them on fresh samples.

The items are switched to the head's one after the other, so the value climbs from the base's to the head's.
The gains of any two halves of that climb add up, even where items matter only together. The search halves the
stretch with the largest gain until one item is left, switches that item first, and climbs again.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Generic, Literal, TypeVar

import numpy as np

from optstat.causes.bisect.flag_search import smallest_set
from optstat.causes.bisect.running.sampling import (
    STRICT_ALPHA,
    OutOfTimeError,
    Readings,
    Sampler,
    UnusableError,
    Variant,
)

Item = TypeVar("Item")

# These are shares of the change.
ENOUGH = 0.8  # No more items are looked for once those found make so much.
MOST_OF_IT = 0.5  # Items that make less together are not called the cause.
LEAST = 0.2  # An item that makes less is not looked for.
_LEAST_CONFIRMED = 0.1
_PRECISION = 0.1  # A step that cannot be decided ends with intervals this narrow.
_PRECISION_OF_A_CLAIM = 0.15
_PRECISION_OF_THE_CHANGE = 0.3

STEP_ALPHA = 0.02  # A wrong step costs only time, since the next measures the same stretch again.
_UNCHANGED_ALPHA = 0.01
_MOST_FOUND = 6
_UNSUSPECTED = 0.25  # the weight that all items share equally, beside their suspicion
_PATIENT_ROUNDS = 60  # After these, or if time is short, a share is given with whatever interval it has.
_CUTS = (0.5, 0.25, 0.75, 0.0, 1.0)  # where a stretch is cut, with later places for when a variant fails


@dataclass(frozen=True)
class Change:
    """A Change is the difference between two sides, as it was measured afresh."""

    base: float
    head: float
    amount: float
    verdict: Literal["real", "unchanged", "inconclusive"]
    margin: float


@dataclass(frozen=True)
class Culprits(Generic[Item]):
    """Culprits are items that fresh samples show to make part of a change, each of them."""

    parts: list[tuple[list[Item], float]]  # items that cannot be parted, and the share lost without them
    part_margins: list[float]  # of those shares, at 95%
    share: float  # of the change between the two sides
    margin: float  # of the share, at 95%
    without: float  # the value without the items
    value: float

    @property
    def items(self) -> list[Item]:
        return [item for group, _ in self.parts for item in group]


def change_between(sampler: Sampler[Variant], base: Variant, head: Variant, min_effect: float) -> Change:
    """Measure two sides until their difference is real and roughly known, or is under `min_effect`."""

    def change_in(readings: Readings[Variant]) -> Change:
        gain, old = readings.gain(base, head), readings.median(base)
        size, least = abs(gain.value), min_effect * abs(old)
        verdict: Literal["real", "unchanged", "inconclusive"] = "inconclusive"
        if size > gain.margin(STRICT_ALPHA) and size >= least:
            verdict = "real"
        elif size + gain.margin(_UNCHANGED_ALPHA) <= least:
            verdict = "unchanged"
        return Change(old, readings.median(head), gain.value, verdict, gain.margin())

    def is_sure(readings: Readings[Variant]) -> bool:
        change = change_in(readings)
        is_precise = change.margin <= _PRECISION_OF_THE_CHANGE * abs(change.amount)
        return change.verdict == "unchanged" or (change.verdict == "real" and is_precise)

    return change_in((sampler.step if sampler.is_steady else sampler.claim)([base, head], is_sure))


@dataclass(frozen=True)
class Search(Generic[Variant, Item]):
    """A Search looks for the items that make `part` of the change between two `sides`, which is `whole`.

    `variant_of` gives the variant in which some items are the head's, or raises UnusableError.
    `suspicion` may give items weights that add up to 1. A likely item is then reached in fewer steps.
    """

    sampler: Sampler[Variant]
    sides: tuple[Variant, Variant]
    whole: float
    variant_of: Callable[[Sequence[Item]], Variant]
    part: float = 1
    suspicion: Mapping[Item, float] = field(default_factory=dict)

    @property
    def change(self) -> float:
        """The change that all the items make together."""
        return self.whole * self.part

    def culprits(self, items: Sequence[Item]) -> Culprits[Item] | None:
        """Return the items that surely make a part of the change each, or None if there is none.

        OutOfTimeError is raised if the time was up before any was found.
        """
        groups: list[list[Item]] = []
        try:
            while len(groups) < _MOST_FOUND:
                found = _joined(groups)
                if not (group := self._largest_step(found, [item for item in items if item not in found])):
                    break
                groups.append(group)
                if len(found + group) == len(items) or self.makes([], found + group, ENOUGH):
                    break
        except OutOfTimeError:
            self.sampler.was_unsure = True
            if not groups:
                raise
        return self._confirmed(groups)

    def makes(self, given: Sequence[Item], added: Sequence[Item], least: float) -> bool:
        """Return whether adding some items to others makes at least this share of the change.

        It is False if either variant is unusable.
        """
        with suppress(UnusableError):
            before, after = self.variant_of(given), self.variant_of([*given, *added])
            if before == after:
                return False
            # The sides run too, since the machine may be faster or slower by now.
            terms = (
                (after, 1 / self.change),
                (before, -1 / self.change),
                (self.sides[1], -least / self.whole),
                (self.sides[0], least / self.whole),
            )

            def is_sure(readings: Readings[Variant]) -> bool:
                excess = readings.weighed(*terms)
                return excess.margin(STEP_ALPHA) <= max(abs(excess.value), 2 * _PRECISION)

            return self.sampler.step((after, before, *self.sides), is_sure).weighed(*terms).value >= 0
        return False

    def _largest_step(self, given: list[Item], rest: list[Item]) -> list[Item]:
        """Return the one of `rest` at which the value climbs most, or [] if none makes a step of LEAST.

        Where that item cannot be switched alone, those that it needs come with it.
        """
        gains = {(0, len(rest)): 1.0} if rest else {}  # of the stretches that are still whole
        while gains and gains[stretch := max(gains, key=gains.__getitem__)] >= LEAST:
            (start, end), gain = stretch, gains.pop(stretch)
            if halves := self._halves(given, rest, start, end, gain):
                gains |= halves
                # A change that has faded, as when other work has left the machine, is not thereby thin.
                is_whole = not given and end - start == len(rest)
                self.sampler.was_unsure |= is_whole and sum(halves.values()) < MOST_OF_IT
            elif end - start == 1 and self._is_usable([*given, rest[start]]):
                return [rest[start]]
            else:
                return smallest_set(rest[:end], lambda some: self.makes(given, some, gain / 2))  # noqa: B023
        return []

    def _halves(
        self, given: list[Item], rest: list[Item], start: int, end: int, gain: float
    ) -> dict[tuple[int, int], float]:
        """Cut a stretch of the climb that has this `gain`, if possible, and return those of its parts."""
        weights = (self.suspicion.get(item, 0) + _UNSUSPECTED / len(rest) for item in rest[start:end])
        *sums, total = accumulate(weights)
        offsets = (np.abs(np.subtract(sums, cut * total)).argmin() for cut in _CUTS if sums)
        for middle in dict.fromkeys(start + 1 + int(offset) for offset in offsets):
            with suppress(UnusableError):
                low, mid, high = (self.variant_of(given + rest[:place]) for place in (start, middle, end))
                first, second = self._gains(low, mid, high, gain)
                return {(start, middle): first, (middle, end): second}
        return {}

    def _gains(self, low: Variant, mid: Variant, high: Variant, together: float) -> tuple[float, float]:
        """Return the gains from `low` to `mid` and on to `high`, which should add up to `together`."""
        if mid in (low, high):  # Many flags change no byte.
            return (0, 0) if low == high else (0, together) if mid == low else (together, 0)

        def is_sure(readings: Readings[Variant]) -> bool:
            gains = [readings.gain(low, mid, self.change), readings.gain(mid, high, self.change)]
            bounds = [(each.value, each.margin(STEP_ALPHA)) for each in gains]
            return any(value - margin > LEAST / 2 and value >= LEAST for value, margin in bounds) or all(
                value + margin < LEAST or margin <= _PRECISION for value, margin in bounds
            )

        readings = self.sampler.step([mid, low, high], is_sure)
        return readings.gain(low, mid, self.change).value, readings.gain(mid, high, self.change).value

    def _is_usable(self, items: Sequence[Item]) -> bool:
        """Return whether the variant with these items gives a value."""
        try:
            return self.sampler.is_usable(self.variant_of(items))
        except UnusableError:
            return False

    def _confirmed(self, groups: list[list[Item]]) -> Culprits[Item] | None:
        """Measure groups of items afresh, together and each left out, and drop those that prove needless."""
        while groups:
            others = [_joined([other for other in groups if other is not group]) for group in groups]
            # A group without which the others do not work is needed, and is given all that they make.
            fewer = [self.variant_of(each if self._is_usable(each) else []) for each in others]
            without, variant = self.variant_of([]), self.variant_of(_joined(groups))
            readings = self.sampler.claim(
                [variant, without, *fewer, *self.sides],
                lambda so_far: self._is_settled(so_far, without, variant, fewer),  # noqa: B023
            )
            whole = readings.gain(*self.sides)
            if whole.value * self.change <= 0 or abs(whole.value) <= whole.margin():
                return None
            parts = [readings.gain(each, variant, whole.value) for each in fewer]
            least = _LEAST_CONFIRMED * self.part
            doubtful = [
                (part.value, place)
                for place, part in enumerate(parts)
                if part.value <= part.margin(STRICT_ALPHA) or part.value < least
            ]
            if not doubtful:
                return Culprits(
                    [(group, part.value) for group, part in zip(groups, parts, strict=True)],
                    [self._share(readings, each, variant)[1] for each in fewer],
                    *self._share(readings, without, variant),
                    readings.median(without),
                    readings.median(variant),
                )
            # Only one goes at a time: of two that each suffice, either seems needless.
            groups = [group for place, group in enumerate(groups) if place != min(doubtful)[1]]
        return None

    def _is_settled(
        self, readings: Readings[Variant], without: Variant, variant: Variant, fewer: Sequence[Variant]
    ) -> bool:
        """Return whether it is clear which groups are needed, and how much they make together."""
        parts = [readings.gain(each, variant, self.change) for each in fewer]
        if any(part.value + part.margin() < _LEAST_CONFIRMED for part in parts):
            return True
        if any(part.value <= part.margin(STRICT_ALPHA) for part in parts):
            return False
        share, margin = self._share(readings, without, variant)
        if abs(share - MOST_OF_IT * self.part) < margin:  # Whether they are the cause hangs on it.
            return margin <= _PRECISION
        return (
            margin <= _PRECISION_OF_A_CLAIM
            or readings.rounds >= _PATIENT_ROUNDS
            or self.sampler.is_short_of_time
        )

    def _share(self, readings: Readings[Variant], without: Variant, variant: Variant) -> tuple[float, float]:
        """Return the share of the sides' change that lies between two variants, and its margin."""
        whole = readings.gain(*self.sides).value or self.change
        share = readings.gain(without, variant, whole).value
        terms = ((variant, 1), (without, -1), (self.sides[1], -share), (self.sides[0], share))
        return share, readings.weighed(*terms).margin() / abs(whole)


def _joined(groups: Sequence[Sequence[Item]]) -> list[Item]:
    return [item for group in groups for item in group]

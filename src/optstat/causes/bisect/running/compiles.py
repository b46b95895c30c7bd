"""Compile the files that make a change in other ways, to find the flags or the LLVM pass behind it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from optstat.causes.bisect.bisection import Trial, can_search_flags, can_search_passes, flags_of, with_changes
from optstat.causes.bisect.flag_search import FlagChange, changes_between, implied_changes
from optstat.causes.bisect.pass_search import LONGEST_NAME, matching_limits, pass_runs, with_pass_limit
from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.bisect.running.narrowing import ENOUGH, MOST_OF_IT, STEP_ALPHA, Culprits, Search
from optstat.causes.bisect.running.sampling import (
    STRICT_ALPHA,
    Estimate,
    OutOfTimeError,
    Readings,
    Sampler,
    UnusableError,
    Variant,
)
from optstat.causes.rebuild.recompiling import Build, CompileError

_LEAST_OF_A_PASS = 0.3  # the share of the change that the one run of a pass must open
_PRECISION_OF_A_GAP = 0.25
_LATER_CHECKS = (0.1, 0.4)  # A gap must still be open at these parts of the way to the last pass.

_UNSURE_OF_FLAGS = "no flag could be shown to make the change; a larger --budget may tell"

_Point = tuple[int, int]  # the limits at which the base's and the head's compile are stopped


@dataclass(frozen=True)
class Compiler(Generic[Variant]):
    """A Compiler holds the ways in which a search may use the compiler on the files that make a change."""

    variant_of: Callable[[Mapping[str, Build]], Variant]  # takes a Build by module; may raise UnusableError
    log_of: Callable[[Build], str]
    options_of: Callable[[Build], str]  # gcc's list of its optimisation flags
    command_of: Callable[[Build], str]  # for the user to repeat


@dataclass
class CompileSearch(Generic[Variant]):
    """A CompileSearch finds flags and a pass that make the change `whole` between two `sides`.

    `builds` has the base's and the head's compile of each module that matters, the most important first. What
    is found goes to `result`, whose share is that of those modules.
    """

    sampler: Sampler[Variant]
    sides: tuple[Variant, Variant]
    whole: float
    compiler: Compiler[Variant]
    builds: dict[str, tuple[Build, Build]]
    result: RunBisection

    def search(self, *, has_same_sources: bool) -> None:
        """Search the flags, and then the passes, as far as the compilers allow."""
        part, what = min(self.result.share or 1, 1), "flag"
        try:
            if all(can_search_flags(*pair) for pair in self.builds.values()):
                self._search_flags(part, has_same_sources=has_same_sources)
            what = "pass"
            if has_same_sources or self.result.flags or (self.result.failure and not self.result.is_fixed):
                self._search_passes(part)
        except OutOfTimeError:
            self.result.notes.append(f"the time ran out before a {what} was found; raise --budget")
        except (UnusableError, CompileError) as error:
            self.result.notes.append(f"the search for a {what} ended: {error}")

    def _search_flags(self, part: float, *, has_same_sources: bool) -> None:
        """Find the flags that make `part` of the change, and keep only those in the head's builds."""
        own = {module: changes_between(*map(flags_of, pair)) for module, pair in self.builds.items()}
        given = list(dict.fromkeys(change for changes in own.values() for change in changes))
        if not given:
            return

        def builds_with(changes: Sequence[FlagChange]) -> dict[str, Build]:
            return {
                module: with_changes(
                    replace(base, workload=replace(head.workload, flags=base.workload.flags)),
                    head,
                    [change for change in changes if change in own[module] or change not in given],
                )
                for module, (base, head) in self.builds.items()
            }

        self.sampler.task = "searching the flags"
        search = Search[Variant, FlagChange](
            self.sampler,
            self.sides,
            self.whole,
            lambda some: self.compiler.variant_of(builds_with(some)),
            part,
        )
        search.variant_of([])  # If this does not compile, that is the reason to give.
        self.sampler.was_unsure = False
        may_be_flags = has_same_sources or search.makes([], given, MOST_OF_IT)
        found = search.culprits(given) if may_be_flags else None
        if not found or found.share < MOST_OF_IT * part:
            why = (
                "the change is spread thin over the flags"
                if may_be_flags
                else "the flags do not make the change"
            )
            is_unsure = self.sampler.was_unsure or (may_be_flags and (self.result.failure or len(given) == 1))
            self.result.notes.append(_UNSURE_OF_FLAGS if is_unsure else why)
            return
        found = self._inside_level(search, found, builds_with) or found
        result = self.result
        result.flags = [flag for change in found.items for flag in change.spelled]
        result.removed = [flag for change in found.items if change.only_removes for flag in change.spelled]
        result.outcome, result.share, result.margin = "found", found.share, found.margin
        without, with_them = builds_with([]), builds_with(found.items)
        for label, builds, value in (("without", without, found.without), ("with", with_them, found.value)):
            result.trials += (Trial(label, self.compiler.command_of(each), value) for each in builds.values())
        self.builds = {module: (without[module], with_them[module]) for module in self.builds}

    def _inside_level(
        self,
        search: Search[Variant, FlagChange],
        found: Culprits[FlagChange],
        builds_with: Callable[[Sequence[FlagChange]], dict[str, Build]],
    ) -> Culprits[FlagChange] | None:
        """Return the flags that do the work of an -O level among those `found`, or None if no few do."""
        level = next((change for change in found.items if change.is_level), None)
        module, (base, _) = next(iter(self.builds.items()))
        if not (level and base.system.family.lists_implied_flags):
            return None
        others = [change for change in found.items if change is not level]
        listings = (self.compiler.options_of(builds_with(each)[module]) for each in (others, found.items))
        implied, search = implied_changes(*listings), replace(search, part=min(found.share, 1))
        self.sampler.task = f"searching inside {level.spelled[0]}"
        try:
            if not (implied and search.makes([], others + implied, ENOUGH)):
                why = "seems to do more than the flags that it implies"
            elif (inner := search.culprits(others + implied)) and inner.share >= ENOUGH * search.part:
                self.result.level = level.spelled[0]
                return inner
            else:
                why = "implies no few flags that could be shown to do as much"
        except OutOfTimeError:
            why = "was not searched to the end in the time of --budget"
        self.result.notes.append(f"{level.spelled[0]} {why}, so it stands for itself")
        return None

    def _search_passes(self, part: float) -> None:
        """Find the run of a pass in the first module that makes the failure, or `part` of the change."""
        module, pair = next(iter(self.builds.items()))
        others = {name: builds[not self.result.is_fixed] for name, builds in self.builds.items()}

        def stopped(side: int, limit: int) -> Variant:
            return self.compiler.variant_of(others | {module: with_pass_limit(pair[side], limit)})

        self.sampler.task = "searching the passes"
        bad = 0 if self.result.is_fixed else 1
        if self.result.failure and pair[bad].system.family.llvm_route is not None:
            self._search_failing_pass(pair[bad], lambda limit: stopped(bad, limit))
        elif not self.result.failure and can_search_passes(*pair):
            self._search_parting_pass(pair, stopped, self.whole * part)

    def _search_failing_pass(self, build: Build, stopped: Callable[[int], Variant]) -> None:
        """Find the run of a pass before which `build` is right and after which it is wrong."""
        runs = pass_runs(build, self.compiler.log_of)

        def is_wrong(limit: int) -> bool:
            return bool(self.sampler.step([variant := stopped(limit)], bool).median(variant))

        if not runs or is_wrong(0):
            self.result.notes.append("no optional pass makes it: it fails with all of those switched off")
            return
        number = bisect_left(range(len(runs)), True, 1, key=is_wrong)
        variants = [stopped(number - 1), stopped(number)]
        if list(map(self.sampler.claim(variants, bool).median, variants)) != [0, 1]:
            self.result.notes.append("no one pass could be shown to make it")
            return
        self._name_pass(build, runs[number - 1], number, [0, 1])
        self.result.share = self.result.share or 1.0

    def _search_parting_pass(
        self, pair: tuple[Build, Build], stopped: Callable[[int, int], Variant], change: float
    ) -> None:
        """Find the run of a pass that opens a gap between the two compiles, which then stays open."""
        runs = [pass_runs(build, self.compiler.log_of) for build in pair]
        points = matching_limits(*runs)

        def variants_at(point: _Point) -> list[Variant]:
            return [stopped(side, limit) for side, limit in enumerate(point)]

        def have_parted(point: _Point) -> bool:
            old, new = variants_at(point)

            def is_sure(readings: Readings[Variant]) -> bool:
                gap = readings.gain(old, new, change)
                return gap.margin(STEP_ALPHA) <= max(abs(gap.value - MOST_OF_IT), _PRECISION_OF_A_GAP)

            return (
                old != new
                and self.sampler.step([old, new], is_sure).gain(old, new, change).value >= MOST_OF_IT
            )

        if len(points) < 2 or have_parted(points[0]):
            self.result.notes.append(
                "no optional pass makes it: the two differ with all of those switched off"
            )
            return
        place = _lasting_start(points, have_parted)
        before, after = variants_at(points[place - 1]), variants_at(points[place])

        def opened(readings: Readings[Variant]) -> Estimate:
            weights = (1, -1, -1, 1)
            return readings.weighed(*zip([*before, *after], (each / change for each in weights), strict=True))

        def is_settled(readings: Readings[Variant]) -> bool:
            gap = opened(readings)
            return gap.value > gap.margin(STRICT_ALPHA) or gap.value + gap.margin() < _LEAST_OF_A_PASS

        readings = self.sampler.claim([*before, *after], is_settled)
        gap = opened(readings)
        if gap.value < _LEAST_OF_A_PASS or gap.value <= gap.margin(STRICT_ALPHA):
            self.result.notes.append("no one pass could be shown to make the change")
            return
        moves = [abs(readings.gain(old, new).value) for old, new in zip(before, after, strict=True)]
        side = int(moves[1] >= moves[0])
        number, values = points[place][side], [readings.median(each[side]) for each in (before, after)]
        self._name_pass(pair[side], runs[side][number - 1], number, values)
        if self.result.share is None:
            self.result.share, self.result.margin = gap.value, gap.margin()
        if side == 0:
            self.result.notes.append("the pass does its work in the base")

    def _name_pass(self, build: Build, run: str, number: int, values: Sequence[float]) -> None:
        """Record the run of a pass in `build`, with the values before and after it."""
        result = self.result
        result.outcome, result.pass_run, result.pass_number = "found", run[:LONGEST_NAME], number
        for label, limit, value in zip(
            ("before the pass", "after it"), (number - 1, number), values, strict=True
        ):
            result.trials.append(Trial(label, self.compiler.command_of(with_pass_limit(build, limit)), value))


def _lasting_start(points: Sequence[_Point], have_parted: Callable[[_Point], bool]) -> int:
    """Return the place of a point at which two compiles part, and after which they seem to stay apart.

    They have not parted at the first of the `points`, and have at the last. A gap may open and close again,
    as when one side has cleaned a function up a few passes before the other.
    """
    closed, last = 0, len(points) - 1
    while True:
        place = bisect_left(points, True, closed + 1, last, key=have_parted)
        later = (place + math.ceil(part * (last - place)) for part in _LATER_CHECKS)
        closed = next((each for each in later if each < last and not have_parted(points[each])), 0)
        if not closed:
            return place

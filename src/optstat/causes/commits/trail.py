"""Keep the verdicts on the commits that a search has tried, and say what follows from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, takewhile

from optstat.causes.commits.outcome import Crossing, Outcome, OwnChange, Step
from optstat.causes.commits.stepping import Verdict, bounds
from optstat.causes.commits.symptoms import Certainty, Judgement, Symptoms, Worsening, failed_rows_of
from optstat.compare.gate.readings import HeldValue, Reading
from optstat.measure.commits.lineage import Commit


@dataclass(frozen=True)
class Tried:
    """A Tried is the Judgement on one commit, with what is known of the measurement behind it."""

    judgement: Judgement
    is_reused: bool
    has_failure: bool = False  # whether the build or a workload failed


@dataclass
class Trail:
    """A Trail has the commits of `line` that were `tried` for `symptoms`, by position and in that order."""

    line: Sequence[Commit]
    symptoms: Symptoms
    tried: dict[int, Tried] = field(default_factory=dict)

    @property
    def verdicts(self) -> dict[int, Verdict]:
        """Return the verdict on each commit that was tried, by its position."""
        return {position: tried.judgement.verdict for position, tried in self.tried.items()}

    @property
    def bounds(self) -> tuple[int, int]:
        """Return the positions of the last good commit and of the first bad one."""
        return bounds(self.verdicts)

    def own_change(self, value: HeldValue, reading: Reading) -> OwnChange:
        """Return the change of a value between the bounds, with its share of that between the ends."""
        ends = self.symptoms.readings.get(value)
        if ends is None or not ends.change:
            return OwnChange(value, reading, None, False)
        change = reading.change
        if value.metric.noisy and reading.base and ends.base:
            # The machine's speed drifts between timings, so only ratios carry over from one to another.
            before = self.tried[self.bounds[0]].judgement.readings.get(value)
            change *= ends.base * ((before and before.ratio(before.change)) or 1) / reading.base
        share, whole = change / ends.change, self.symptoms.whole(value)
        return OwnChange(value, reading, share, share * whole <= self.symptoms.limit_of(value))

    def is_decisive(self, crossing: Crossing) -> bool:
        """Return whether the crossing proves its bad commit at fault, even if some step was misjudged."""
        good, bad = (self.tried[position].judgement for position in self.bounds)
        if bad.is_broken:
            return bool(failed_rows_of(crossing.comparison))
        if not (bad.over_limit and all(value.metric.noisy for value in bad.over_limit)):
            return True
        return any(
            Worsening.of(own.value, own.reading).least > self.symptoms.telling(own.value)
            and (own.makes_most or (good.is_sure and bad.is_sure))
            for own in crossing.changes
        )

    def outcome(self, crossing: Crossing) -> Outcome:
        """Return how a search has ended whose bounds compare as in `crossing`."""
        good, bad = self.bounds
        seen = {own.value: Worsening.of(own.value, own.reading) for own in crossing.changes}
        is_worse = any(own.least > 0 for own in seen.values())
        if self.is_decisive(crossing) or (is_worse and self._proved_bounds() == (good, bad)):
            return Outcome.FOUND if bad == good + 1 else Outcome.SKIPPED
        is_small = all(own.most < self.symptoms.whole(value) / 2 for value, own in seen.items())
        return Outcome.GRADUAL if is_small and any(map(self._rises_in_between, seen)) else Outcome.UNCONFIRMED

    def candidates(self, outcome: Outcome) -> list[Commit]:
        """Return the commits that a search could not tell apart, after it has ended so."""
        if outcome not in (Outcome.SKIPPED, Outcome.GRADUAL, Outcome.UNCONFIRMED):
            return []
        good, bad = self.bounds if outcome is Outcome.SKIPPED else self._proved_bounds()
        # If one commit is left, the steps and the confirmation disagree, and none of them is trusted.
        return list(self.line[1:] if bad == good + 1 else self.line[good + 1 : bad + 1])

    def step(self, position: int, followed: HeldValue | None) -> Step:
        """Return the Step of a commit that was tried, with the figures of the value `followed`."""
        commit, tried = self.line[position], self.tried[position]
        judgement = tried.judgement
        facts = (judgement.verdict.value, judgement.is_sure, tried.is_reused, judgement.reason)
        step = Step(commit.id, position, commit.author, commit.subject, *facts)
        if followed is None or (reading := judgement.readings.get(followed)) is None:
            return step
        step = replace(step, base=reading.base, head=reading.head, ratio=reading.ratio(reading.change))
        if followed.metric.noisy:
            return replace(step, ratio_low=reading.ratio(reading.low), ratio_high=reading.ratio(reading.high))
        return step

    def _proved_bounds(self) -> tuple[int, int]:
        """Return the positions up to which all tried commits are proved good, and from which all are bad."""
        measured = sorted(position for position, each in self.verdicts.items() if each is not Verdict.SKIPPED)

        def last_proved(positions: Iterable[int], verdict: Verdict) -> int:
            def is_proved(position: int) -> bool:
                judgement = self.tried[position].judgement
                return judgement.verdict is verdict and judgement.certainty is Certainty.PROVED

            return list(takewhile(is_proved, positions))[-1]

        return last_proved(measured, Verdict.GOOD), last_proved(reversed(measured), Verdict.BAD)

    def _rises_in_between(self, value: HeldValue) -> bool:
        """Return whether a value surely takes two levels between those of the ends, the higher one later."""
        readings = (self.tried[position].judgement.readings.get(value) for position in sorted(self.tried))
        seen = (Worsening.of(value, reading) for reading in readings if reading)
        between = [each for each in seen if each.least > 0 and each.most < self.symptoms.whole(value)]
        return any(earlier.most < later.least for earlier, later in combinations(between, 2))

"""Note how the bad end of a search fails the gate, and judge whether another commit fails it likewise."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from optstat.causes.commits.stepping import Verdict
from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import held_against
from optstat.compare.gate.outcome import Gate, Reason
from optstat.compare.gate.readings import HeldValue, Reading, readings_of
from optstat.compare.gate.rules import SCOPES, Rule
from optstat.model.catalog import traits_of
from optstat.model.meta import meta_of

_MOST_EXACT_ROWS = 50  # of one rule and metric, whose figures are followed. The gate itself holds them all.
_OF_NOISE = (Reason.INCONCLUSIVE, Reason.UNTESTED)
_Row = tuple[object, ...]  # a table's name, and the values of a key


class Certainty(IntEnum):
    """A Certainty says how firm a verdict is."""

    LEANING = 0  # The samples only lean that way.
    LIKE_AN_END = 1  # They show which end the commit is like, but not on which side of the limit it lies.
    PROVED = 2


@dataclass(frozen=True)
class Judgement:
    """A Judgement says which end a commit is like, and on what grounds."""

    verdict: Verdict
    certainty: Certainty = Certainty.PROVED
    reason: str | None = None  # why the commit was skipped, or how it fails if that is by no value
    readings: Mapping[HeldValue, Reading] = field(default_factory=dict)  # against the good end
    over_limit: Sequence[HeldValue] = ()
    is_broken: bool = False  # whether it is bad because its build or a workload fails

    @property
    def is_sure(self) -> bool:
        """Return whether it is sure which end the commit is like."""
        return self.certainty is not Certainty.LEANING


@dataclass(frozen=True)
class Worsening:
    """A Worsening is a change as a share of its base, with its interval, turned so that positive is worse."""

    estimate: float
    least: float
    most: float

    @classmethod
    def of(cls, value: HeldValue, reading: Reading) -> Self:
        """Return the Worsening of a value. Without an interval, it may be any."""
        factor = value.sign / _scale(value, reading)
        if reading.low is None or reading.high is None:
            return cls(reading.change * factor, -math.inf, math.inf)
        return cls(reading.change * factor, *sorted((reading.low * factor, reading.high * factor)))


class Symptoms:
    """A Symptoms holds the ways in which the head of `ends` fails `rules`, that a search can follow.

    `values` are over their limits, and `readings` has their figures. A search looks for nothing else, so a
    passing fault of another kind cannot lead it astray.
    """

    def __init__(self, ends: Comparison, rules: Sequence[Rule]) -> None:
        gate, head = held_against([ends], rules), meta_of(ends.internal.runs[1])
        self._min_effect, self._unlike_base = ends.internal.min_effect, set(head.unlike_base)
        self._is_unbuilt = bool(head.build_failure)
        self._failed_rows, self._gaps = set(failed_rows_of(ends)), set(_gaps(gate))
        found = _over_limit(gate, rules)
        self.readings = readings_of(found, ends)
        self.values = [value for value in found if value in self.readings or not value.metric.noisy]
        broken = {value.rule.origin for value in self.values} | {origin for origin, _ in self._gaps}
        self._rules = [rule for rule in rules if rule.origin in broken]
        self._needs_workloads = not all(_is_of_code(value.table) for value in self.values)

    def __bool__(self) -> bool:
        """Return whether there is anything to search for."""
        return bool(self.values or self._failed_rows or self._gaps)

    @property
    def is_noisy(self) -> bool:
        """Return whether any of the values needs samples to be judged."""
        return any(value.metric.noisy for value in self.values)

    @property
    def needs_profiles(self) -> bool:
        """Return whether any of the values comes from sampling the workloads' functions."""
        return any(traits_of(value.table).breakdown for value in self.values)

    def judge_unbuilt(self, failure: str) -> Judgement:
        """Return the Judgement on a commit whose build ended with the message `failure`."""
        verdict = Verdict.BAD if self._is_unbuilt else Verdict.SKIPPED
        return Judgement(verdict, reason=failure, is_broken=self._is_unbuilt)

    def judge(self, comparison: Comparison) -> Judgement:
        """Return the Judgement on the head of a comparison with the good end.

        Raise OptstatError if the gate cannot be applied to it.
        """
        if failure := meta_of(comparison.internal.runs[1]).build_failure:
            return self.judge_unbuilt(failure)
        if self._is_unbuilt:
            return Judgement(Verdict.GOOD)
        failed_rows = failed_rows_of(comparison)
        if reason := next((text for row, text in failed_rows.items() if row in self._failed_rows), None):
            return Judgement(Verdict.BAD, reason=reason, is_broken=True)
        doubt = self._doubt_about_workloads(comparison, failed_rows)
        gate = held_against([comparison], self._rules)
        exact = [value for value in _over_limit(gate, self._rules) if not value.metric.noisy]
        exact = [value for value in exact if not doubt or _is_of_code(value.table)]
        readings = readings_of([*self.values, *exact], comparison)
        if exact:
            return Judgement(Verdict.BAD, readings=readings, over_limit=exact)
        if gap := next((gap for gap in _gaps(gate) if gap in self._gaps), None):
            return Judgement(
                Verdict.BAD, reason=f"{gap[0]}: rows are not judged ({gap[1]})", readings=readings
            )
        if doubt:
            return Judgement(Verdict.SKIPPED, reason=doubt)
        return self._judge_by_samples(readings)

    def limit_of(self, value: HeldValue) -> float:
        """Return the greatest Worsening of a value against the good end that its rule lets pass."""
        rule, ends = value.rule, self.readings[value]
        if rule.is_budget:
            return (rule.amount_in(value.metric) - ends.base) / _scale(value, ends)
        limit = rule.limit / 100 if rule.unit == "%" else rule.amount_in(value.metric) / _scale(value, ends)
        return max(limit, self._min_effect) if value.metric.noisy and value.key is not None else limit

    def whole(self, value: HeldValue) -> float:
        """Return the Worsening of a value from one end to the other."""
        # The gate holds a noisy total by its medians, which may have moved further than the pairs say.
        return max(Worsening.of(value, self.readings[value]).estimate, self.limit_of(value))

    def telling(self, value: HeldValue) -> float:
        """Return the Worsening against its parent above which a commit stands out from any creep."""
        return max(min(self.limit_of(value), self.whole(value) / 2), self._min_effect / 2)

    def counterpart(self, value: HeldValue) -> HeldValue:
        """Return that of the bad end's values which is another commit's `value`, or else `value` itself."""
        return next((each for each in self.values if each.place == value.place), value)

    def _doubt_about_workloads(self, comparison: Comparison, failed_rows: Mapping[_Row, str]) -> str | None:
        """Return why the head's workloads cannot be held against the good end's, if they are needed."""
        if not self._needs_workloads:
            return None
        unlike = meta_of(comparison.internal.runs[1]).unlike_base
        wrong = (
            f"{name} prints or ends otherwise than at both ends"
            for name in unlike
            if name not in self._unlike_base
        )
        return next(iter(failed_rows.values()), None) or next(wrong, None)

    def _judge_by_samples(self, readings: Mapping[HeldValue, Reading]) -> Judgement:
        """Return the Judgement on a commit that breaks no exact rule. One bad value makes it bad."""
        noisy = [value for value in self.values if value.metric.noisy]
        leanings = {value: self._leaning(value, readings[value]) for value in noisy if value in readings}
        for certainty in reversed(Certainty):
            if bad := [value for value, leaning in leanings.items() if leaning == (Verdict.BAD, certainty)]:
                return Judgement(Verdict.BAD, certainty, readings=readings, over_limit=bad)
        for value in self.values:
            if value not in readings and (value.metric.noisy or not _is_of_code(value.table)):
                return Judgement(Verdict.SKIPPED, reason=f"has no {value.metric.name} of {value.name}")
        least = min((certainty for _, certainty in leanings.values()), default=Certainty.PROVED)
        return Judgement(Verdict.GOOD, least, readings=readings)

    def _leaning(self, value: HeldValue, reading: Reading) -> tuple[Verdict, Certainty]:
        """Return which end a noisy value is like, and how firm that is.

        It is proved if the interval lies on one side of the limit. A limit that is close to an end may never
        be cleared, so an interval will also do that holds one end's value, and lies in that end's half.
        """
        seen, limit, whole = Worsening.of(value, reading), self.limit_of(value), self.whole(value)
        if seen.least > limit:
            return Verdict.BAD, Certainty.PROVED
        if seen.most <= limit:
            return Verdict.GOOD, Certainty.PROVED
        if whole / 2 < seen.least and whole <= seen.most:
            return Verdict.BAD, Certainty.LIKE_AN_END
        if seen.least <= 0 and seen.most < whole / 2 and seen.estimate <= limit:
            return Verdict.GOOD, Certainty.LIKE_AN_END
        return Verdict.BAD if seen.estimate > whole / 2 else Verdict.GOOD, Certainty.LEANING


def _scale(value: HeldValue, reading: Reading) -> float:
    """Return the amount of which a value's changes are taken as shares."""
    return max(abs(reading.base), value.metric.floor or 0) or 1


def _is_of_code(table: str) -> bool:
    """Return whether a table describes what was built, so that no workload has a part in it."""
    traits = traits_of(table)
    return traits.holds_functions or traits.holds_modules or traits.holds_sections or traits.holds_variables


def _over_limit(gate: Gate, rules: Sequence[Rule]) -> list[HeldValue]:
    """Return the values that are over their limits in a gate of these rules, the worst of each rule first."""
    by_origin = {rule.origin: rule for rule in rules}
    return [
        HeldValue(by_origin[each.rule], each.table, part.metric, each.key, each.dims or {}, each.base_key)
        for part in gate.internal.failures
        if part.kind in SCOPES and part.metric
        for each in part.findings(None if part.metric.noisy else _MOST_EXACT_ROWS)
        if each.rule
    ]


def failed_rows_of(comparison: Comparison) -> dict[_Row, str]:
    """Return a line on each row that fails in the head and not in the base, whatever the comparison shows."""
    messages = {(each.table, *each.key.values()): each.message for each in comparison.internal.failures}
    lines: dict[_Row, str] = {}
    for finding in held_against([comparison], []).failures:
        key = tuple((finding.key or {}).values())
        name = " ".join(str(part) for part in key if part is not None)
        cause = (messages.get((finding.table, *key)) or "").partition("\n")[0]
        lines[finding.table, *key] = f"{name}: {finding.status}{cause and f', {cause}'}"
    return lines


def _gaps(gate: Gate) -> Iterator[tuple[str, str]]:
    """Yield the rule and the reason of each failure for lack of rows. Noise is no fault of a commit."""
    for part in gate.internal.failures:
        for each in part.findings() if part.kind == "unjudged" else ():
            if each.rule and each.reason and each.reason not in _OF_NOISE:
                yield each.rule, each.reason

"""Define what a search for a commit returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.gate.readings import HeldValue, Reading
from optstat.measure.commits.lineage import Commit


class Outcome(StrEnum):
    """An Outcome says how a search ended. The values are those of the JSON output."""

    FOUND = "found"
    """One commit fails the gate, and its parent does not."""
    SKIPPED = "skipped"
    """The commits before the first that is known to fail could not be measured."""
    GRADUAL = "gradual"
    """A noisy value creeps past its limit, in steps that are too small to tell which one crosses it."""
    UNCONFIRMED = "unconfirmed"
    """The commit to which the steps led did not prove worse than its parent."""
    PASSED = "passed"
    """The bad end passes the gate."""
    FAILS_AT_GOOD = "fails_at_good"
    """The good end is over the budget too."""
    UNJUDGED = "unjudged"
    """The bad end fails a strict gate only because its values are too noisy to judge."""


@dataclass(frozen=True)
class Step:
    """A Step is one commit that was tried, with its `verdict`: `good`, `bad` or `skipped`.

    `position` counts the commits from the good end, which is 0. `reason` says why the commit was skipped, or
    how it fails if no value does. `base` and `head` are the followed value at the good end and here, with
    their `ratio` and its 95% interval. Unless `is_sure`, the samples only lean towards the verdict.
    `is_reused` says that an earlier command measured it.
    """

    commit: str
    position: int
    author: str
    subject: str
    verdict: str
    is_sure: bool
    is_reused: bool
    reason: str | None = None
    base: float | None = None
    head: float | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None


@dataclass(frozen=True)
class OwnChange:
    """An OwnChange is what the first bad commit does to a value, against the last good one."""

    value: HeldValue
    reading: Reading
    share: float | None  # of the change between the ends, if they have the value
    is_within_limit: bool  # whether the rule would let this change pass, were it the only one

    @property
    def makes_most(self) -> bool:
        """Return whether this is known to be at least half of the change between the ends."""
        return self.share is not None and self.share >= 1 / 2


@dataclass(frozen=True)
class Crossing:
    """A Crossing is the place at which a search ended: the last good commit and the first bad one."""

    good: Commit
    bad: Commit
    comparison: Comparison
    changes: Sequence[OwnChange]
    reason: str | None  # how the bad commit fails, if no value does
    is_good_proved: bool  # if not, noise leaves it open whether the good commit is within the limit
    folders: Sequence[Path] = ()  # of the two stored Runs
    branches: Sequence[tuple[str, str]] = ()  # for a merge, the ids of the ends of what it brings in


@dataclass(frozen=True)
class Findings:
    """A Findings holds what the report needs beyond the public fields of a CommitSearch."""

    line: Sequence[Commit]
    followed: HeldValue | None = None  # the value whose figures the steps have
    crossing: Crossing | None = None


@dataclass(frozen=True, eq=False, repr=False)
class CommitSearch:
    """A CommitSearch is the result of `bisect`.

    `commit` is the full id of the first commit that fails the gate against the good end. If it is None,
    `outcome` says why, and `candidates` has the commits that could not be told apart, oldest first. `steps`
    are in the order in which they were taken, and `builds` counts the builds of this call. `ends` compares
    the two ends, and `gate` is the verdict on that. `internal` is no part of the public interface.
    """

    outcome: Outcome
    commit: str | None
    candidates: list[str]
    steps: list[Step]
    builds: int
    ends: Comparison
    gate: Gate
    internal: Findings
    warnings: list[str] = field(default_factory=list)

    @property
    def comparison(self) -> Comparison | None:
        """Return the comparison of the first bad commit with the last good one, if there was a search."""
        return self.internal.crossing.comparison if self.internal.crossing else None

    def __repr__(self) -> str:
        return f"<CommitSearch {self.commit or self.outcome.value}; {len(self.steps)} steps>"

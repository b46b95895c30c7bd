"""Define what a gate returns: its verdict, the values over a limit, and the rows that it could not judge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import polars as pl

from optstat.model.columns import Metric


class Reason(StrEnum):
    """A Reason says why a row under a rule was not judged. The values are those of the JSON output."""

    UNTESTED = "untested"
    """The metric is noisy, and the row has too few samples for any test."""
    INCONCLUSIVE = "inconclusive"
    """The interval of the row, or of the total that it is part of, reaches past the limit."""
    GUESSED = "guessed"
    """The row's partner is only a guess, so the rule takes the two for a removed and an added row."""
    ONE_SIDED = "one_sided"
    """Only the base or only the head has the row, and the rule holds no total in which it counts."""
    NAMELESS = "nameless"
    """The row is code without a symbol, which cannot be matched with the other side's."""
    SKIPPED = "skipped"
    """The row's status is `skipped` or `missing` on a side, or a pooled run of the head lacks it."""
    FAILED = "failed"
    """The row failed on both sides or, under a budget, on the one side that counts."""
    FAILED_IN_BASE = "failed_in_base"
    """The row failed in the base, so the head has nothing to be compared with."""
    MODULE_NOT_OK = "module_not_ok"
    """The row's module failed or was skipped on the other side."""
    UNMEASURED = "unmeasured"
    """The row lacks the gated metric on one side or both, or has no positive value to add to a geomean."""
    UNDECODED = "undecoded"
    """The metric counts instructions, and some of the row's bytes do not decode."""
    UNREAD = "unread"
    """Part of the input was passed over, so it has no rows at all."""


REASONS: pl.DataType = pl.Enum(Reason)


@dataclass(frozen=True)
class Finding:
    """A Finding is a row or a total that failed the gate, or that the gate could not judge.

    `kind` is the rule's scope, such as `max-each`, or `new_failure`. It is `unjudged` for the failure that
    stands for all the rows which a strict rule could not judge for one `reason`. A field that does not apply
    is None: `key` for a total, `rule` for a new failure, and `base_system` where a single Run was gated.
    """

    kind: str
    rule: str | None
    base_system: str | None
    head_system: str
    table: str
    key: dict[str, Any] | None
    dims: dict[str, int] = field(default_factory=dict)
    metric: str | None = None
    base: float | None = None
    head: float | None = None
    ratio: float | None = None
    status: str | None = None
    reason: str | None = None
    base_key: dict[str, Any] | None = None  # with `paired_by`, for a row that has another name in the base
    paired_by: str | None = None


@dataclass(frozen=True)
class FindingRows:
    """A FindingRows holds Findings of one kind as a frame, since a large diff may have millions of them.

    `frame` has a column for each field of Finding, or for all but those on a rename. `metric` declares
    their values, or is None if they have none.
    """

    kind: str
    metric: Metric | None
    frame: pl.DataFrame

    def findings(self, top: int | None = None) -> list[Finding]:
        """Return the first `top` rows as Findings, or all of them for None."""
        return [Finding(**fields) for fields in self.frame[:top].iter_rows(named=True)]


@dataclass(frozen=True)
class GateRows:
    """A GateRows holds a Gate's three lists of Findings as frames, for the reports."""

    failures: list[FindingRows] = field(default_factory=list)
    inconclusive: list[FindingRows] = field(default_factory=list)
    unjudged: list[FindingRows] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Gate:
    """A Gate is the result of `gate`: whether the limits held, and how much of the input that is known for.

    A row counts once, however many rules cover it, and is `judged` only if all of them could judge it.
    `strict` says that the others fail the gate under some rule. Rules that were not read from a file follow
    the diff's options: `left_out` counts the rows that its `match` or `by` kept from them, and `grouped_by`
    names the columns of the groups that they held in place of rows. `passed_over` counts the budgets that
    `optstat show` found in a file and had no metric or row for. `internal` is no part of the public
    interface.
    """

    judged: int
    left_out: int
    grouped_by: list[str]
    strict: bool
    warnings: list[str]
    internal: GateRows
    passed_over: int = 0

    @property
    def passed(self) -> bool:
        """Return True if the check found no failure.

        Unless the check is strict, it can pass although some rows could not be judged, as for lack of
        samples.
        """
        return not self.internal.failures

    @property
    def unjudged(self) -> int:
        """Return how many rows a rule applies to but could neither pass nor fail, as for lack of samples."""
        return count_of(self.internal.unjudged)

    @cached_property
    def reasons(self) -> dict[str, int]:
        """Return how many rows were not judged for each reason that occurs, such as `untested`."""
        counts = Counter[str]()
        for rows in self.internal.unjudged:
            counts.update(dict(rows.frame["reason"].value_counts().iter_rows()))
        return {reason.value: counts[reason] for reason in Reason if counts[reason]}

    @cached_property
    def failures(self) -> list[Finding]:
        """Return the Findings that fail the gate."""
        return _listed(self.internal.failures)

    @cached_property
    def inconclusive(self) -> list[Finding]:
        """Return the values and totals that are too noisy to tell whether they exceed their limit."""
        return _listed(self.internal.inconclusive)

    @cached_property
    def unjudged_rows(self) -> list[Finding]:
        """Return a Finding for each row that a rule could neither pass nor fail.

        The Finding names the first such rule, and its `reason` says why, such as "untested".
        """
        return _listed(self.internal.unjudged)

    def __repr__(self) -> str:
        """Return the verdict and the counts in one line."""
        verdict = "passed" if self.passed else "failed"
        return f"<Gate {verdict}; {self.judged:,} judged, {self.unjudged:,} not judged>"


def count_of(parts: Sequence[FindingRows]) -> int:
    """Return the total number of findings in `parts`, each of which is a batch of findings."""
    return sum(rows.frame.height for rows in parts)


def _listed(parts: Sequence[FindingRows]) -> list[Finding]:
    """Flatten several batches of findings into one list, keeping their order."""
    return [finding for rows in parts for finding in rows.findings()]

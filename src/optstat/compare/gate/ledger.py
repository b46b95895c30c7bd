"""Collect what the checks of a gate find in one comparison, and count each row once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from optstat.compare.gate.outcome import REASONS, FindingRows, Gate, GateRows, Reason, count_of
from optstat.compare.gate.rules import Rule
from optstat.compare.match.cells import dimension_column
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import BASE_KEY, PAIRED_BY
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.columns import Metric
from optstat.model.numbers import one_row
from optstat.model.query.archives import height_without_archives
from optstat.model.text.wording import counted

_FACTS = ("base", "head", "ratio", "status", "reason")


def because(reason: Reason) -> pl.Expr:
    """Return a Polars literal for the reason why a row could not be checked against a rule."""
    return pl.lit(reason, REASONS)


def row_numbers(pairing: Pairing, pairs: pl.DataFrame) -> np.ndarray:
    """Return an id for each row of `pairs`, which holds row numbers in the two tables of `pairing`.

    The head's rows have the even ids, and those that only the base has the odd ones. So a row keeps its id
    when others are appended to the tables.
    """
    return (pairs[HEAD_ROW] * 2).fill_null(pairs[BASE_ROW] * 2 + 1).to_numpy()


def count_of_row_numbers(pairing: Pairing) -> int:
    """Return a number that is greater than every id which `row_numbers` gives for the pairing."""
    return 2 * max(pairing.base.rows.height, pairing.head.rows.height)


@dataclass(frozen=True)
class Subject:
    """A Subject is one rule applied to one metric of some paired rows."""

    rule: Rule
    pairing: Pairing
    metric: Metric


@dataclass
class _Marks:
    """A _Marks says for each row of one table, by its number in `row_numbers`, what the rules made of it."""

    covered: np.ndarray
    unjudged: np.ndarray
    left_out: np.ndarray


@dataclass
class Ledger:
    """A Ledger records the findings of all rules on one pair of systems.

    `base` and `head` name the systems. `base` is None where a single Run is gated.
    """

    base: str | None
    head: str
    rows: GateRows = field(default_factory=GateRows)
    warnings: list[str] = field(default_factory=list)
    grouped_by: Sequence[str] = ()
    passed_over: int = 0  # optional budgets whose metric or rows the input lacks
    _marks: dict[tuple[object, ...], _Marks] = field(default_factory=dict)
    _unread: set[str] = field(default_factory=set)

    @property
    def judged(self) -> int:
        """Return how many rows got a definite pass or fail from every rule that applies to them.

        Rows to which no rule applies are not counted.
        """
        return sum(int((marks.covered & ~marks.unjudged).sum()) for marks in self._marks.values())

    @property
    def left_out(self) -> int:
        """Return how many rows escaped a pass/fail rule because of the options --match or --by."""
        return sum(int(marks.left_out.sum()) for marks in self._marks.values())

    def cover(self, pairing: Pairing) -> None:
        """Record that a pass/fail rule applies to all rows of the pairing.

        Each row then counts as judged, unless `set_aside` records that a rule could not decide on it.
        """
        self._marks_of(pairing).covered[row_numbers(pairing, pairing.pairs)] = True

    def leave_out(self, pairing: Pairing) -> None:
        """Record that all rows of the pairing escaped a pass/fail rule because of --match or --by."""
        self._marks_of(pairing).left_out[row_numbers(pairing, pairing.pairs)] = True

    def set_aside(self, subject: Subject, cells: pl.DataFrame, *, is_fatal: bool = False) -> None:
        """Record that the rule in `subject` could not decide whether the rows in `cells` pass or fail.

        `cells` holds row numbers in the subject's tables, and its column `reason` says why for each row. The
        whole check then fails if the rule is strict or `is_fatal` is set.
        """
        if not cells.height:
            return
        marks, numbers = self._marks_of(subject.pairing), row_numbers(subject.pairing, cells)
        is_new = pl.Series(numbers).is_first_distinct() & pl.Series(~marks.unjudged[numbers])
        marks.unjudged[numbers] = True
        if is_new.any():
            self.rows.unjudged.append(self._of_rows(subject, cells.filter(is_new)))
        if is_fatal or subject.rule.is_strict:
            self._fail_for(subject, cells["reason"].unique().sort().to_list())

    def set_aside_unread(self, subject: Subject, names: Sequence[str]) -> None:
        """Record that the rule in `subject` could not check some input files, because they were not read.

        `names` lists the files, or parts of files. If there are any and the rule is strict, the whole check
        fails.
        """
        if fresh := [name for name in names if name not in self._unread]:
            self._unread.update(fresh)
            keys = pl.DataFrame({"input": fresh})
            facts = keys.select(key=pl.struct("input"), reason=because(Reason.UNREAD))
            self.rows.unjudged.append(self._completed(subject.rule.scope, subject, facts))
        if names and subject.rule.is_strict:
            self._fail_for(subject, [Reason.UNREAD])

    def add_rows(self, subject: Subject, cells: pl.DataFrame, *, is_proved: bool) -> None:
        """Record the rows in `cells` as exceeding the limit of the rule in `subject`.

        If `is_proved` is True, they are failures. Otherwise noise leaves it open, and they are recorded as
        inconclusive.
        """
        if cells.height:
            findings = self.rows.failures if is_proved else self.rows.inconclusive
            findings.append(self._of_rows(subject, cells))

    def add_total(self, subject: Subject, base: float | None, head: float, reason: Reason | None) -> None:
        """Record that a metric's total exceeds, or may exceed, the limit of the rule in `subject`.

        If `reason` is None, the total is a failure. Otherwise it is inconclusive for that reason. `base` and
        `head` are the two totals. `base` is None if the rule sets a fixed maximum and so uses no base.
        """
        ratio = head / base if base is not None and base > 0 else None
        facts = one_row({"base": base, "head": head, "ratio": ratio, "reason": reason and reason.value})
        findings = self.rows.inconclusive if reason else self.rows.failures
        findings.append(self._completed(subject.rule.scope, subject, facts))

    def add_new_failures(self, pairing: Pairing, pairs: pl.DataFrame) -> None:
        """Record a failure for each row of `pairs`, which lists rows that fail in the head but not the base.

        `pairs` holds row numbers in the tables of `pairing`, and the head's status in the column `status`.
        """
        if pairs.height:
            facts = pairs.select("status", key=pairing.labels(pairs, list(pairing.head.keys)).to_struct())
            frame = self._frame(facts, kind="new_failure", rule=None, table=pairing.head.name, metric=None)
            self.rows.failures.append(FindingRows("new_failure", None, frame))

    def _fail_for(self, subject: Subject, reasons: Sequence[str]) -> None:
        """Record one failure for each of the `reasons` why the rule in `subject` could not judge rows."""
        facts = pl.DataFrame({"reason": list(map(str, reasons))})
        self.rows.failures.append(self._completed("unjudged", subject, facts))

    def _marks_of(self, pairing: Pairing) -> _Marks:
        """Return the flags that record which rows of a table were checked, undecided or filtered out.

        The table is that of `pairing`. The flags are created on first use, all False. A grouped version of a
        table gets its own flags, and one with rows for archives does not.
        """
        heights = tuple(map(height_without_archives, (pairing.base, pairing.head)))
        table = (pairing.head.name, pairing.head.keys, heights)
        marks = self._marks.setdefault(table, _Marks(*(np.zeros(0, bool) for _ in range(3))))
        if (lacking := count_of_row_numbers(pairing) - len(marks.covered)) > 0:
            flags = (marks.covered, marks.unjudged, marks.left_out)
            self._marks[table] = _Marks(*(np.pad(each, (0, lacking)) for each in flags))
        return self._marks[table]

    def _of_rows(self, subject: Subject, cells: pl.DataFrame) -> FindingRows:
        """Convert the rows in `cells` to report entries (Findings) for the rule and metric in `subject`.

        Each entry has the row's keys, and any of the columns `base`, `head`, `ratio`, `status` and `reason`
        that `cells` has.
        """
        facts = cells.select(
            *(name for name in _FACTS if name in cells.columns),
            key=subject.pairing.labels(cells, subject.pairing.keys).to_struct(),
        )
        if subject.pairing.has_renames:
            facts = facts.hstack(subject.pairing.renaming(cells))
        dims = [name for name in subject.metric.dims if dimension_column(name) in cells.columns]
        if dims:
            indexes = pl.DataFrame({name: cells[dimension_column(name)] for name in dims})
            facts = facts.with_columns(dims=indexes.to_struct())
        return self._completed(subject.rule.scope, subject, facts)

    def _completed(self, kind: str, subject: Subject, facts: pl.DataFrame) -> FindingRows:
        """Return a report entry (a Finding) for each row of `facts`, which holds some of the entry's fields.

        The rule, table and metric are filled in from `subject`. `kind` is the type of entry, such as
        "max-each" or "unjudged".
        """
        table, metric = subject.pairing.head.name, subject.metric
        frame = self._frame(facts, kind=kind, rule=subject.rule.origin, table=table, metric=metric.name)
        return FindingRows(kind, metric, frame)

    def _frame(
        self, facts: pl.DataFrame, *, kind: str, rule: str | None, table: str, metric: str | None
    ) -> pl.DataFrame:
        """Return `facts` with exactly one column for each field of the class Finding, in that class's order.

        Missing columns are filled in from the keyword argument of the same name, or with this ledger's system
        names. Any others are left empty.
        """
        shared = {"kind": kind, "rule": rule, "base_system": self.base, "head_system": self.head}
        defaults: dict[str, object] = {**shared, "table": table, "key": None, "dims": {}, "metric": metric}
        defaults |= dict.fromkeys(_FACTS)
        missing = (pl.lit(value).alias(name) for name, value in defaults.items() if name not in facts.columns)
        renaming = (name for name in (BASE_KEY, PAIRED_BY) if name in facts.columns)
        return facts.with_columns(missing).select(*defaults, *renaming)


def gate_of(ledgers: Sequence[Ledger], rules: Sequence[Rule]) -> Gate:
    """Combine the records of several pass/fail checks into one overall result.

    Each ledger has the findings of the `rules` on one comparison, or on one Run.
    """
    rows = GateRows(
        [part for ledger in ledgers for part in ledger.rows.failures],
        [part for ledger in ledgers for part in ledger.rows.inconclusive],
        [part for ledger in ledgers for part in ledger.rows.unjudged],
    )
    warnings = [rule.warning for rule in rules if rule.warning]
    warnings += [warning for ledger in ledgers for warning in ledger.warnings]
    if rows.inconclusive:
        warnings.append(f"inconclusive for the gate: {counted(count_of(rows.inconclusive), 'value')}")
    return Gate(
        judged=sum(ledger.judged for ledger in ledgers),
        left_out=sum(ledger.left_out for ledger in ledgers),
        grouped_by=list(dict.fromkeys(column for ledger in ledgers for column in ledger.grouped_by)),
        strict=any(rule.is_strict for rule in rules),
        warnings=list(dict.fromkeys(warnings)),
        internal=rows,
        passed_over=sum(ledger.passed_over for ledger in ledgers),
    )

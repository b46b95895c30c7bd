"""Lay out the result of a gate for people, and give its fields for programs."""

from collections.abc import Sequence
from typing import Any

from optstat.code.functions.readable import with_readable_symbols
from optstat.compare.gate.outcome import Finding, FindingRows, Gate, GateRows, Reason, count_of
from optstat.model.columns import Metric
from optstat.model.text.figures import ABSENT, amount, percent
from optstat.model.text.name_folding import is_compound
from optstat.model.text.name_parts import parts_of
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Span,
    Tone,
    Verdict,
    omitted,
)
from optstat.report.dialects.machine import Rows
from optstat.report.dialects.printing import ALL_ROWS

_REASONS: dict[str, str] = {
    Reason.UNTESTED: "untested",
    Reason.INCONCLUSIVE: "inconclusive",
    Reason.GUESSED: "paired by a guess",
    Reason.ONE_SIDED: "on one side only",
    Reason.NAMELESS: "without a name",
    Reason.SKIPPED: "skipped",
    Reason.FAILED: "failed on both sides",
    Reason.FAILED_IN_BASE: "failed in the base",
    Reason.MODULE_NOT_OK: "in a failed or skipped module",
    Reason.UNMEASURED: "without the metric",
    Reason.UNDECODED: "partly undecoded",
    Reason.UNREAD: "unread",
}
_NO_METRIC = Metric("none")  # stands in where a finding is about a row's status
_MOST_LISTED = 1000  # A page lists all rows of other grids, but a gate may leave millions unjudged.


def gate_verdict(gate: Gate) -> Verdict:
    """Return the line that says whether the gate passed, what failed it, and how many rows it judged.

    The line is a bare "Gate passed." only if every row under every rule was judged.
    """
    clauses = list(filter(None, [_what_failed(gate), _what_was_judged(gate), _what_was_selected(gate)]))
    if gate.passed_over:
        clauses.append(f"{counted(gate.passed_over, 'budget')} not applied")
    tone: Tone = "warning" if gate.unjudged or gate.passed_over else "good"
    answer = Span("Gate passed", tone) if gate.passed else Span("Gate failed", "bad")
    return Verdict([answer, f": {'; '.join(clauses)}." if clauses else "."], answer.tone, may_wrap=False)


def gate_line(gate: Gate) -> str:
    """Return the gate's verdict as plain text, for standard error."""
    return "".join(span.text if isinstance(span, Span) else str(span) for span in gate_verdict(gate).spans)


def _what_failed(gate: Gate) -> str:
    """Return the part of the verdict that counts the causes of a failure. It is empty if the gate passed."""

    def count(*kinds: str) -> int:
        """Return how many failures are of any of these kinds."""
        return count_of([rows for rows in gate.internal.failures if rows.kind in kinds])

    causes = []
    if over_limit := count("max-total", "max-each", "max-value"):
        causes.append(f"{counted(over_limit, 'value')} over the limit")
    if new_failures := count("new_failure"):
        causes.append(counted(new_failures, "new failure"))
    if count("unjudged"):
        causes.append("unjudged rows under a strict rule" if gate.strict else "an incomplete total")
    return ", ".join(causes)


def _what_was_judged(gate: Gate) -> str:
    """Return the part of the verdict that counts the judged rows and the others, or "" if all were judged."""
    judged = f"{counted(gate.judged, 'row')} judged"
    if not gate.unjudged:
        return judged if gate.left_out or gate.grouped_by or gate.passed_over else ""
    under_budget = any(
        rows.kind == "max-value" and (rows.frame["reason"] == Reason.FAILED).any()
        for rows in gate.internal.unjudged
    )
    reasons = (f"{count:,} {_worded(reason, under_budget)}" for reason, count in gate.reasons.items())
    return f"{judged}, {gate.unjudged:,} not judged ({', '.join(reasons)})"


def _what_was_selected(gate: Gate) -> str:
    """Return the part of the verdict that says how --by and --match narrowed the rules, or "" if not."""
    parts = []
    if gate.grouped_by:
        parts.append(f"rows are grouped by {', '.join(gate.grouped_by)}")
    if gate.left_out:
        parts.append(f"{gate.left_out:,} left out by {'--match or --by' if gate.grouped_by else '--match'}")
    return ", ".join(parts)


def _worded(reason: str, under_budget: bool) -> str:
    """Return a Reason in words. A rule that is a budget, as `under_budget` says, has only one side."""
    return "failed" if under_budget and reason == Reason.FAILED else _REASONS[reason]


def failure_listing(gate: Gate, top: int, *, names_systems: bool) -> list[Block]:
    """Return a section with the first `top` values that failed the gate, or [] if none did.

    With `names_systems`, each line starts with the name of its head.
    """
    failures = [part for part in gate.internal.failures if part.kind != "unjudged"]
    return _listing("What failed the gate", failures, top, is_failure=True, names_systems=names_systems)


def unjudged_listing(gate: Gate, top: int, *, names_systems: bool) -> list[Block]:
    """Return the like of `failure_listing` for the rows and totals that the gate could not judge."""
    open_totals = [part for part in gate.internal.inconclusive if part.frame["key"].has_nulls()]
    # Rows that were measured and may be over their limit matter more than those that were skipped.
    unjudged = sorted(gate.internal.unjudged, key=lambda part: list(Reason).index(part.frame["reason"][0]))
    title = "What the gate could not judge"
    return _listing(title, open_totals + unjudged, top, is_failure=False, names_systems=names_systems)


def _listing(
    title: str, parts: Sequence[FindingRows], top: int, *, is_failure: bool, names_systems: bool
) -> list[Block]:
    """Return a heading and a grid of the first `top` findings in `parts`, or nothing if there are none.

    The last column has the rule that was broken if `is_failure` is set, and otherwise why the row was not
    judged. With `names_systems`, each line starts with the name of its head.
    """
    top = _MOST_LISTED if top == ALL_ROWS else top
    lines: list[list[Cell]] = []
    findings: list[Finding] = []
    for part in parts:
        for finding in part.findings(top - len(lines)):
            last = finding.rule or "new failure"
            if finding.reason and not is_failure:
                last = _worded(finding.reason, finding.kind == "max-value")
            findings.append(finding)
            figures = _figures(finding, part.metric or _NO_METRIC, "bad" if is_failure else "plain")
            lines.append([finding.metric or ABSENT, *figures, Span(last, "faint")])
    if not lines:
        return []
    label_columns, labels = _labels(findings, names_systems=names_systems)
    columns = [
        *label_columns,
        GridColumn("metric", "label"),
        *map(GridColumn, ("base", "head", "%")),
        GridColumn("rule" if is_failure else "why", "prose"),
    ]
    rows = [[*label, *line] for label, line in zip(labels, lines, strict=True)]
    return [Heading(title), Grid(columns, rows), *omitted(count_of(parts) - len(lines))]


def _labels(findings: Sequence[Finding], *, names_systems: bool) -> tuple[list[GridColumn], list[list[str]]]:
    """Return the columns that name the rows of findings, and the texts of each finding in them.

    A row's keys share one column, unless some names are C++'s or Rust's. These need one of their own, in
    which they can be shortened.
    """
    names = [str(finding.key.get("name") or "") if finding.key else "" for finding in findings]
    if not any(is_compound(parts_of(name)) for name in with_readable_symbols(names, None)):
        return [GridColumn("row", "label")], [[_label(each, names_systems)] for each in findings]
    labels = [
        [name, _label(finding, names_systems, "name")] if name else [_label(finding, names_systems), ""]
        for name, finding in zip(names, findings, strict=True)
    ]
    if not any(place for _, place in labels):
        return [GridColumn("row", "label")], [[name] for name, _ in labels]
    return [GridColumn("row", "label"), GridColumn("in", "label")], labels


def _label(finding: Finding, names_systems: bool, omitted_key: str | None = None) -> str:
    """Return the name of a finding's row, or `total`. With `names_systems` it starts with the head's name."""
    labels: list[object] = [finding.head_system] if names_systems else []
    labels += (
        [value for key, value in finding.key.items() if key != omitted_key] if finding.key else ["total"]
    )
    labels += finding.dims.values()
    return " ".join(str(label) for label in labels if label is not None)


def _figures(finding: Finding, metric: Metric, tone: Tone) -> list[Cell]:
    """Return the cells for a finding's base, head and change. A new failure has its status for the head."""
    is_new_failure = finding.kind == "new_failure"
    head = finding.status if is_new_failure and finding.status else amount(finding.head, metric)
    return [amount(finding.base, metric), head, Span(percent(finding.ratio), tone)]


def gate_entry(gate: Gate | None) -> dict[str, Any]:
    """Return the object `gate` of the JSON output. For None, where there are no rules, it judged nothing."""
    gate = gate or Gate(judged=0, left_out=0, grouped_by=[], strict=False, warnings=[], internal=GateRows())
    return {
        "passed": gate.passed,
        "failures": Rows([part.frame for part in gate.internal.failures]),
        "inconclusive": Rows([part.frame for part in gate.internal.inconclusive]),
        "strict": gate.strict,
        "judged": gate.judged,
        "unjudged": gate.unjudged,
        "reasons": {reason.value: gate.reasons.get(reason, 0) for reason in Reason},
        "unjudged_rows": Rows([part.frame for part in gate.internal.unjudged]),
        "left_out": gate.left_out,
        "grouped_by": gate.grouped_by,
    }

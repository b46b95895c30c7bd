"""Lay out the one-line answer of each comparison and of the gate, and the rows that the gate objects to."""

from collections.abc import Sequence

from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import Finding, Gate
from optstat.model.columns import Metric
from optstat.model.text.figures import ABSENT, amount, percent
from optstat.model.text.wording import counted, some_of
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
from optstat.report.diff.outcomes import outcome_span, ratio_span, verdict_counts

_COLUMNS = [
    GridColumn("row", "label"),
    GridColumn("metric", "label"),
    *map(GridColumn, ("base", "head", "%")),
    GridColumn("rule", "prose"),
]
_NO_METRIC = Metric("none")  # stands in where a finding is about a row's status


def verdict_of(comparison: Comparison, *, is_named: bool) -> Verdict:
    """Return the line that sums up a comparison: how its first metric changed, and which others regressed.

    With `is_named`, the line starts with the name of the head Run, to tell several comparisons apart.
    """
    diffs = [metric_diff for metric_diff in comparison.internal.diffs if metric_diff.summary.compared]
    failures = comparison.internal.failures
    new_failures = {tuple(failure.key.values()) for failure in failures if failure.verdict == "new_failure"}
    spans: list[Cell] = [f"{comparison.head}: "] if is_named else []
    if new_failures:
        spans += [Span(counted(len(new_failures), "new failure"), "bad"), ". "]
    if not diffs:
        return Verdict([*spans, "Nothing could be compared."], "bad" if new_failures else "plain")

    headline, *others = diffs
    counts = verdict_counts(headline)
    base, head = headline.whole_totals or (0, 0)
    spans += [Span(headline.metric.name, "strong"), ": "]
    if headline.is_net and base > 0:
        spans += ["net ", ratio_span(headline, head / base), "; "]
    elif headline.summary.geomean:
        spans += ["geomean ", ratio_span(headline, headline.summary.geomean), "; "]
    spans += [outcome_span(counts), "."]
    if worse := dict.fromkeys(other.metric.name for other in others if other.summary.regressed):
        also = "also " if counts["regressed"] else ""
        spans.append(f" Regressions {also}in {some_of(worse)}.")

    tone: Tone = "plain"
    if new_failures or (counts["regressed"] and not counts["improved"]):
        tone = "bad"
    elif counts["improved"] and not counts["regressed"]:
        tone = "good"
    return Verdict(spans, tone)


def gate_verdict(gate: Gate) -> Verdict:
    """Return the line that says whether the user's pass/fail rules (the gate) were met.

    An example is `Gate failed: 2 values over the limit, 1 inconclusive.`
    """
    new_failures = sum(finding.kind == "new_failure" for finding in gate.failures)
    parts = []
    if over_limit := len(gate.failures) - new_failures:
        parts.append(f"{counted(over_limit, 'value')} over the limit")
    if new_failures:
        parts.append(counted(new_failures, "new failure"))
    if gate.inconclusive:
        parts.append(f"{len(gate.inconclusive):,} inconclusive")
    answer = Span("Gate passed", "good") if gate.passed else Span("Gate failed", "bad")
    return Verdict([answer, f": {', '.join(parts)}." if parts else "."], answer.tone)


def gate_blocks(gate: Gate, comparisons: Sequence[Comparison], top: int) -> list[Block]:
    """Return up to two report sections on the values that the user's pass/fail rules (the gate) flagged.

    The first lists the values that broke a rule. The second lists those that could not be judged, as when
    they are too noisy. Each has at most `top` rows, and is left out if it is empty. `comparisons` supply the
    metrics' units.
    """
    metrics: dict[tuple[str, str, str | None], Metric] = {
        (comparison.head, metric_diff.table, metric_diff.metric.name): metric_diff.metric
        for comparison in comparisons
        for metric_diff in comparison.internal.diffs
    }

    def grid_row(finding: Finding, tone: Tone) -> list[Cell]:
        metric = metrics.get((finding.head_system, finding.table, finding.metric), _NO_METRIC)
        labels: list[object] = [finding.head_system] if len(comparisons) > 1 else []
        labels += finding.key.values() if finding.key else ["total"]
        labels += finding.dims.values()
        return [
            " ".join(str(label) for label in labels if label is not None),
            finding.metric or ABSENT,
            amount(finding.base, metric),
            finding.status or amount(finding.head, metric),
            Span(percent(finding.ratio), tone),
            Span(finding.rule or "new failure", "faint"),
        ]

    blocks: list[Block] = []
    lists: tuple[tuple[str, list[Finding], Tone], ...] = (
        ("What failed the gate", gate.failures, "bad"),
        ("What the gate could not judge", gate.inconclusive, "plain"),
    )
    for title, findings, tone in lists:
        if findings and top:
            rows = [grid_row(finding, tone) for finding in findings[:top]]
            blocks += [Heading(title), Grid(_COLUMNS, rows), *omitted(len(findings) - top)]
    return blocks

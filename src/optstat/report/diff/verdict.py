"""The answer in a line for each comparison, and what the gate found."""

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
    Paragraph,
    Span,
    Tone,
    Verdict,
    omitted,
)
from optstat.report.diff.parts import outcome, ratio_span, verdict_counts
from optstat.report.labels import TONES

_MOST_WARNINGS = 20
_COLUMNS = [
    GridColumn("row", "label"),
    GridColumn("metric", "label"),
    *map(GridColumn, ("base", "head", "%")),
    GridColumn("rule", "prose"),
]


def verdict_of(comparison: Comparison, *, is_named: bool) -> Verdict:
    """The headline metric, and which others regressed."""
    diffs = [found for found in comparison.internal.diffs if found.summary.compared]
    spans: list[Cell] = [f"{comparison.head}: "] * is_named
    if new := len(
        {tuple(f.key.values()) for f in comparison.internal.failures if f.verdict == "new_failure"}
    ):
        spans += [Span(counted(new, "new failure"), "bad"), ". "]
    if not diffs:
        return Verdict([*spans, "Nothing could be compared."], "bad" if new else "plain")
    first, *others = diffs
    counts, (base, head) = verdict_counts(first), first.whole_totals or (0, 0)
    spans += [Span(first.metric.name, "strong"), ": "]
    if first.is_net and base > 0:
        spans += ["net ", ratio_span(first, head / base), "; "]
    elif first.summary.geomean:
        spans += ["geomean ", ratio_span(first, first.summary.geomean), "; "]
    spans += [outcome(counts), "."]
    worse = list(dict.fromkeys(found.metric.name for found in others if found.summary.regressed))
    if worse:
        spans.append(f" Regressions {'also ' * bool(counts['regressed'])}in {some_of(worse)}.")
    tone: Tone = next((TONES[name] for name in ("regressed", "improved") if counts[name]), "plain")
    return Verdict(spans, "bad" if new else "plain" if counts["regressed"] and counts["improved"] else tone)


def gate_verdict(gate: Gate) -> Verdict:
    new = sum(finding.kind == "new_failure" for finding in gate.failures)
    parts = [
        *[f"{counted(len(gate.failures) - new, 'value')} over the limit"] * (len(gate.failures) > new),
        *[counted(new, "new failure")] * bool(new),
        *[f"{len(gate.inconclusive):,} inconclusive"] * bool(gate.inconclusive),
    ]
    word = Span("Gate passed", "good") if gate.passed else Span("Gate failed", "bad")
    return Verdict([word, f": {', '.join(parts)}." if parts else "."], word.tone)


def gate_blocks(gate: Gate, comparisons: Sequence[Comparison], top: int) -> list[Block]:
    metrics = {
        (c.head, found.table, found.metric.name): found.metric
        for c in comparisons
        for found in c.internal.diffs
    }

    def line(finding: Finding, tone: Tone) -> list[Cell]:
        metric = metrics.get((finding.head_system, finding.table, finding.metric or ""), Metric("none"))
        labels = [
            *[finding.head_system] * (len(comparisons) > 1),
            *(finding.key or {"": "total"}).values(),
            *finding.dims.values(),
        ]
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
            blocks += [Heading(title), Grid(_COLUMNS, [line(finding, tone) for finding in findings[:top]])]
            blocks += omitted(len(findings) - top)
    return blocks


def warning_blocks(warnings: Sequence[str]) -> list[Block]:
    """For a report that is read away from standard error."""
    distinct = list(dict.fromkeys(warnings))
    lines = [Paragraph([Span(text, "warning")]) for text in distinct[:_MOST_WARNINGS]]
    more = [Paragraph([f"... and {len(distinct) - _MOST_WARNINGS:,} more"])] * (
        len(distinct) > _MOST_WARNINGS
    )
    return [Heading("Warnings"), *lines, *more] if lines else []

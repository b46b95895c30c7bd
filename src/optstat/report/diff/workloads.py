"""Lay out what leads the report on a program: each workload's verdict, and the functions behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from optstat.causes.hotspots.attribution import Attribution, attributions
from optstat.causes.hotspots.wording import part_name, share_text, total_text
from optstat.compare.comparison import Comparison
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES
from optstat.compare.workloads import (
    WorkloadVerdict,
    is_of_a_program,
    timed_diffs,
    times_kernels,
    workload_verdicts,
)
from optstat.model.catalog import STANDARD, traits_of
from optstat.model.query.breakdowns import breakdown_of
from optstat.model.text.figures import amount, interval, percent
from optstat.model.text.wording import counted
from optstat.report.causes.hot_functions import attribution_blocks, footnotes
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
from optstat.report.diff.outcomes import open_question_notes, outcome_span
from optstat.report.diff.sizes import Sizes
from optstat.report.labels import TONES, WORDS, with_direction
from optstat.report.layout_spread import spread_text

_PAIRS_NOTE = "change: estimated from pairs of samples, so it is not the ratio of the two medians"
_VISIBLE_GAP = 0.01
_MOST_IN_A_LINE = 4  # workloads that the one-line answer names; more are counted


@dataclass(frozen=True, eq=False)
class Lead:
    """A Lead holds the workloads of one comparison. It is false unless that is of a program that was run."""

    comparison: Comparison

    def __bool__(self) -> bool:
        return is_of_a_program(self.comparison) and bool(self.verdicts or self.attributions)

    @property
    def can_be_bisected(self) -> bool:
        """Whether both sides kept their objects, from which a bisection links its mixtures."""
        return all(run.objects for run in self.comparison.internal.runs)

    @cached_property
    def sizes(self) -> Sizes:
        """The sizes of the compared files, which follow the workloads, or lead where there are none."""
        return Sizes(self.comparison)

    @cached_property
    def verdicts(self) -> list[WorkloadVerdict]:
        """The verdict on each workload that was timed."""
        return workload_verdicts(self.comparison)

    @cached_property
    def attributions(self) -> list[Attribution]:
        """The functions behind the change of each workload that was profiled."""
        return attributions(self.comparison)

    @cached_property
    def headlines(self) -> list[MetricDiff]:
        """The compared metrics by which some workload is judged."""
        names = {verdict.metric.name for verdict in self.verdicts}
        return [each for each in timed_diffs(self.comparison) if each.metric.name in names]

    @cached_property
    def echoes(self) -> list[MetricDiff]:
        """The workloads' other metrics that would only repeat the verdicts, if their rows were listed.

        A wall time is one, unless it changed in a workload whose CPU time did not.
        """

        def changed(metric_diff: MetricDiff) -> set[tuple[int, int]]:
            cells = metric_diff.cells.filter(pl.col("verdict").is_in(CHANGES))
            return set(cells.select(BASE_ROW, HEAD_ROW).rows())

        told = {pair for each in self.headlines for pair in changed(each)}
        return [
            each
            for each in timed_diffs(self.comparison)
            if each not in self.headlines
            and (changed(each) <= told or (each.metric.name in STANDARD and not each.metric.noisy))
        ]

    @property
    def covered(self) -> list[MetricDiff]:
        """The compared metrics of single functions' costs, whose rows a report does not list one by one.

        They are listed as any others if the user asked for rows or groups, or if no workload can be compared.
        """
        internal = self.comparison.internal
        if internal.selection.by or internal.selection.match is not None:
            return [each for each in internal.diffs if each.traits.breakdown and not each.cells.height]
        is_asked_for = all(each.traits.breakdown for each in internal.diffs)
        if not (self or (times_kernels(self.comparison) and not is_asked_for)):
            return []
        return [
            each
            for each in internal.diffs
            if (breakdown := breakdown_of(each.pairing.head))
            and each.metric.name in (*breakdown.times, breakdown.count)
        ]


def lead_blocks(leads: Sequence[Lead], top: int) -> list[Block]:
    """Lay out the workloads of one or more comparisons with one base, and then the functions behind them.

    At most `top` functions are listed for each workload.
    """
    blocks = _verdict_blocks(leads, top)
    found = [(lead.comparison, each) for lead in leads for each in lead.attributions] if top else []
    for comparison, attribution in found:
        # Beside the verdicts on a benchmark program's rows, its profile is worth a line only if it moved.
        if attribution.verdict is None and not attribution.parts and any(lead.verdicts for lead in leads):
            continue
        system = comparison.head if len(leads) > 1 else None
        blocks += attribution_blocks(attribution, (comparison.base, comparison.head), top, system=system)
    return blocks + footnotes([attribution for _, attribution in found], top)


def _verdict_blocks(leads: Sequence[Lead], top: int) -> list[Block]:
    """Return the section with a line for each workload under each head, or [] if nothing was timed.

    Of many workloads, those that failed or changed are shown first.
    """
    listed: list[tuple[str, WorkloadVerdict]] = []
    most = max(2 * top, _MOST_IN_A_LINE)
    for lead in leads:
        verdicts = sorted(lead.verdicts, key=_urgency)[:most] if len(lead.verdicts) > most else lead.verdicts
        listed += ((lead.comparison.head, verdict) for verdict in verdicts)
    if not listed:
        return []
    order = {name: place for place, name in enumerate(dict.fromkeys(verdict.name for _, verdict in listed))}
    listed.sort(key=lambda pair: order[pair[1].name])
    verdicts = [verdict for _, verdict in listed]
    metrics = list({each.metric.name: each.metric for each in verdicts if not each.failure}.values())

    columns: list[tuple[GridColumn, Sequence[Cell]]] = [
        (GridColumn("workload", "label"), [each.name for each in verdicts])
    ]
    if len(leads) > 1:
        columns.append((GridColumn("system", "label"), [system for system, _ in listed]))
    if len(metrics) > 1:
        names = ["" if each.failure else each.metric.name for each in verdicts]
        columns.append((GridColumn("metric", "word"), names))
    columns += [
        (GridColumn("base"), [amount(each.base, each.metric) for each in verdicts]),
        (GridColumn("head"), [amount(each.head, each.metric) for each in verdicts]),
        (GridColumn("change"), [Span(percent(each.ratio), _tone(each)) for each in verdicts]),
    ]
    if any(each.low is not None for each in verdicts):
        columns.append((GridColumn("95% interval"), [interval(each.low, each.high) for each in verdicts]))
    if any(each.layout_spread or each.layout_spread_high is not None for each in verdicts):
        spreads = [spread_text(each.layout_spread, each.layout_spread_high) for each in verdicts]
        columns.append((GridColumn("layout"), spreads))
    columns.append((GridColumn("verdict", "prose"), [Span(_word(each), _tone(each)) for each in verdicts]))

    title = f"Workloads: {with_direction(metrics[0].name, metrics[0])}" if len(metrics) == 1 else "Workloads"
    grid = Grid([column for column, _ in columns], list(zip(*(cells for _, cells in columns), strict=True)))
    return [
        Heading(title, stays_open=True),
        grid,
        *omitted(sum(len(lead.verdicts) for lead in leads) - len(listed)),
        *open_question_notes([each for lead in leads for each in lead.headlines]),
        *([Paragraph([Span(_PAIRS_NOTE, "faint")], 1)] if any(map(_contradicts_medians, verdicts)) else []),
    ]


def _contradicts_medians(verdict: WorkloadVerdict) -> bool:
    """Return whether a workload's change is visibly another than that from its base to its head."""
    if not (verdict.ratio and verdict.base and verdict.head and verdict.metric.noisy):
        return False
    return abs(verdict.ratio * verdict.base / verdict.head - 1) > _VISIBLE_GAP


def lead_verdict(lead: Lead, *, is_named: bool) -> Verdict:
    """Return the line that sums up a program's workloads. With `is_named`, it starts with the head's name."""
    spans: list[Cell] = [f"{lead.comparison.head}: "] if is_named else []
    firsts = {
        each.verdict.name if each.verdict else each.workload: each.parts[0]
        for each in lead.attributions
        if each.outcome == "attributed"
    }
    failures = [failure for failure in lead.comparison.internal.failures if failure.is_new]
    if unbuilt := [failure for failure in failures if not traits_of(failure.table).holds_workloads]:
        spans += [Span(f"{counted(len(unbuilt), 'new failure')} in {unbuilt[0].table}", "bad"), ". "]
    verdicts = sorted(lead.verdicts, key=_urgency)
    is_brief = len(verdicts) > _MOST_IN_A_LINE
    if is_brief:
        words = [WORDS.get(each.verdict, each.verdict) for each in verdicts]
        counts = {word: words.count(word) for word in words}
        if failed := counts.pop(WORDS["new_failure"], 0):
            spans += [Span(counted(failed, "new failure"), "bad"), ". "]
        spans += [f"{counted(len(verdicts), 'workload')}: ", outcome_span(counts), ". "]
    for verdict in verdicts[:1] if is_brief else verdicts:
        figure = "" if verdict.ratio is None else f" ({percent(verdict.ratio)})"
        spans += [Span(verdict.name, "strong"), " ", Span(_word(verdict) + figure, _tone(verdict))]
        if verdict.is_change and (part := firsts.get(verdict.name)):
            spans.append(f", {share_text(part.share or 0)} of it in {part_name(part)}")
        spans.append(". ")
    for each in [] if verdicts else lead.attributions[:_MOST_IN_A_LINE]:
        spans += [Span(each.workload, "strong"), ": "] if each.workload else []
        spans.append(total_text(each) if each.metric else "not compared")
        if part := firsts.get(each.workload):
            spans.append(f", {share_text(part.share or 0)} of it in {part_name(part)}")
        spans.append(", which proves no change. " if each.outcome == "not_changed" else ". ")
    spans[-1] = str(spans[-1]).rstrip()
    tones = {_tone(each) for each in verdicts} & {"good", "bad"}
    return Verdict(spans, "bad" if failures else tones.pop() if len(tones) == 1 else "plain")


def _urgency(verdict: WorkloadVerdict) -> tuple[bool, bool, bool, float]:
    """Return a key that sorts failures first, then regressions, then other changes, each by their size."""
    size = max(verdict.ratio, 1 / verdict.ratio) if verdict.ratio else 1
    return verdict.failure is None, verdict.verdict != "regressed", not verdict.is_change, -size


def _word(verdict: WorkloadVerdict) -> str:
    """Return a workload's verdict for people, or how it failed."""
    return verdict.failure or (
        "untested" if verdict.is_untested else WORDS.get(verdict.verdict, verdict.verdict)
    )


def _tone(verdict: WorkloadVerdict) -> Tone:
    if verdict.failure:
        return "bad" if verdict.verdict == "new_failure" else "warning"
    return TONES.get(verdict.verdict, "plain")

"""Lay out what happened to one metric as a whole: its total, its counts of verdicts and its geomean."""

import polars as pl

from optstat.compare.metric_diff import MetricDiff
from optstat.compare.summary import RESHAPED, NetParts, Weighted
from optstat.compare.weights.shares import SHARE
from optstat.model.catalog import MIN_EFFECT
from optstat.model.text.figures import amount, interval, percent
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Paragraph, Span
from optstat.report.diff.outcomes import (
    change_tone,
    is_shown_as_net,
    open_question_notes,
    ratio_span,
    shown_totals,
    verdict_counts,
)
from optstat.report.diff.row_grids import other_code_words, share_text
from optstat.report.labels import TONES, noun_for

_FAR_FACTOR = 4


def summary_blocks(metric_diff: MetricDiff) -> list[Block]:
    """Return the lines that sum up one compared metric, which go between its heading and its rows."""
    blocks: list[Block] = []
    if metric_diff.weighted:
        blocks += [_weighted_line(metric_diff, metric_diff.weighted), *_far_moves_note(metric_diff)]
    if totals := shown_totals(metric_diff):
        blocks.append(totals_line(metric_diff, *totals))
        if is_shown_as_net(metric_diff):
            blocks.append(_net_parts_grid(metric_diff))
    blocks.append(_counts_line(metric_diff))
    # For the groups of an exact metric, each row gives the geomean of its members instead.
    is_grouped_exact = metric_diff.members is not None and not metric_diff.metric.noisy
    averaged = metric_diff.ungrouped if metric_diff.sum_misleads else metric_diff
    if averaged.summary.geomean is not None and (metric_diff.sum_misleads or not is_grouped_exact):
        blocks.append(_geomean_line(averaged))
    if note := metric_diff.disagreement:
        blocks.append(Paragraph([Span(note, "warning")], indent=1))
    return blocks + open_question_notes([metric_diff])


def totals_line(metric_diff: MetricDiff, base: float, head: float) -> Paragraph:
    """Return the line that gives the change of the total, such as `net +4 B (+0.35%)   1,138 → 1,142 B`."""
    metric = metric_diff.metric
    kind = "net" if is_shown_as_net(metric_diff) else metric.aggregate
    change = amount(head - base, metric, signed=True, with_unit=True)
    if base > 0 and head != base:
        change += f" ({percent(head / base)})"
    totals = f"   {amount(base, metric)} → {amount(head, metric, with_unit=True)}"
    return Paragraph([f"{kind} ", Span(change, change_tone(metric_diff, head - base)), totals], indent=1)


def _weighted_line(metric_diff: MetricDiff, weighted: Weighted) -> Paragraph:
    """Return the line that gives the mean of the ratios by the functions' shares of a profile."""
    left_out = f"{share_text(weighted.reshaped)} of the profile is in functions whose calls changed"
    if weighted.ratio is None and weighted.reshaped:
        text = f"not weighted: {left_out}, as by inlining, so their scores are of other work; run the program"
        return Paragraph([Span(text, "warning")], indent=1)
    if weighted.ratio is None:
        return Paragraph(
            [Span("not weighted: no function that runs has a value on both sides", "warning")], indent=1
        )
    scope = f", over the {share_text(weighted.share)} of the profile that has a value on both sides"
    if weighted.reshaped:
        scope += f"; another {left_out}, and is left out"
    return Paragraph(["weighted ", ratio_span(metric_diff, weighted.ratio), scope], indent=1)


def _far_moves_note(metric_diff: MetricDiff) -> list[Block]:
    """Return a line that gives the weighted change without the values that moved severalfold, if they count.

    Such a move of a static cost may be real, but may also mean that a loop was guessed on one side only.
    """
    running = metric_diff.ungrouped.cells_to_weight().filter(pl.col(SHARE) > 0)
    if Weighted.of(running).ratio is None:
        return []
    running = running.filter(~pl.col(RESHAPED))
    is_far = ~pl.col("ratio").is_between(1 / _FAR_FACTOR, _FAR_FACTOR)
    far, rest, whole = running.filter(is_far), Weighted.of(running.filter(~is_far)), Weighted.of(running)
    if whole.ratio is None or abs(whole.ratio - (rest.ratio or 1)) < MIN_EFFECT or not far.height:
        return []
    cause = "as vectors or a wrongly guessed loop can cause"
    text = f"{counted(far.height, 'function')} moved over {_FAR_FACTOR}x, {cause}"
    if rest.ratio is not None:
        text += f"; the other {share_text(rest.share)} give {percent(rest.ratio)}"
    return [Paragraph([Span(text, "warning")], indent=1)]


def _net_parts_grid(metric_diff: MetricDiff) -> Grid:
    """Return a grid that says where the change in a metric's total comes from.

    It has a line for the rows that both base and head have, one for removed rows, and one for added rows. A
    fourth line covers code that belongs to no symbol, if there is any.
    """
    metric, summary = metric_diff.metric, metric_diff.summary
    noun = "value" if metric.dims else noun_for(metric_diff.table, metric_diff.pairing.keys)
    net = NetParts.of(summary)
    parts = [
        ("matched", net.matched_head - net.matched_base, f"in {counted(summary.compared, noun)}"),
        ("removed", -net.removed, f"in {counted(summary.only_base, noun)}"),
        ("added", net.added, f"in {counted(summary.only_head, noun)}"),
    ]
    if net.nameless_base or net.nameless_head:
        parts.append(("nameless", net.nameless_head - net.nameless_base, "in code without symbols"))
    rows: list[list[Cell]] = [
        [f"  {name}", amount(change, metric, signed=True, with_unit=True), Span(where, "faint")]
        for name, change, where in parts
    ]
    return Grid([GridColumn("", "word"), GridColumn(""), GridColumn("", "word")], rows)


def _counts_line(metric_diff: MetricDiff) -> Paragraph:
    """Return the line that counts the rows by their verdict, such as `1 improved; 0 regressed`."""
    metric, summary, counts = metric_diff.metric, metric_diff.summary, verdict_counts(metric_diff)
    changes = ("improved", "regressed") if metric.better else ("changed",)
    spans = [Span(f"{counts[word]:,} {word}", TONES[word] if counts[word] else "plain") for word in changes]
    unchanged = summary.unchanged
    if not metric.noisy and summary.same_value_other_code is not None:
        spans.append(Span(f"{summary.same_value_other_code:,} {other_code_words(metric_diff)}"))
        unchanged -= summary.same_value_other_code
    spans.append(Span(f"{unchanged:,} unchanged"))
    rest = {word: counts[word] for word in ("inconclusive", "untested", "not compared")}
    if not is_shown_as_net(metric_diff):  # The parts of a net change have counted these already.
        rest |= {"removed": summary.only_base, "added": summary.only_head}
    spans += [Span(f"{count:,} {word}") for word, count in rest.items() if count]
    line: list[Cell] = [spans[0]]
    for span in spans[1:]:
        line += ["; ", span]
    return Paragraph(line, indent=1)


def _geomean_line(metric_diff: MetricDiff) -> Paragraph:
    """Return the line that gives the geometric mean of a metric's head-to-base ratios, as a percent change.

    The line adds the mean's 95% interval if there is one. For a metric without noise, it also gives the
    geometric mean of only the rows that changed.
    """
    summary = metric_diff.summary
    spans: list[Cell] = ["geomean ", ratio_span(metric_diff, summary.geomean), " overall"]
    if summary.geomean_low is not None:
        spans.append(f" (95%: {interval(summary.geomean_low, summary.geomean_high)})")
    if summary.geomean_changed is not None and not metric_diff.metric.noisy:
        spans += [", ", ratio_span(metric_diff, summary.geomean_changed), " in diffs"]
    if summary.geomean_excluded:
        spans.append(Span(f" ({summary.geomean_excluded:,} left out: zero or less)", "faint"))
    return Paragraph(spans, indent=1)

"""Lay out the one-line answer of a comparison."""

from collections.abc import Mapping

from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import FILE_SIZE
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import (
    Cell,
    Span,
    Tone,
    Verdict,
)
from optstat.report.diff.other_code import names_with_other_ir, rows_with_other_code
from optstat.report.diff.outcomes import (
    is_shown_as_net,
    outcome_span,
    ratio_span,
    shown_geomean,
    verdict_counts,
)
from optstat.report.diff.sizes import Sizes
from optstat.report.diff.workloads import Lead


def _compared(lead: Lead) -> list[MetricDiff]:
    """Return the metrics with any compared row, less those that the workloads and the sizes stand for."""
    told = [*lead.covered, *lead.sizes.condensed]
    return [each for each in lead.comparison.internal.diffs if each not in told and each.summary.compared]


def headline_of(lead: Lead) -> MetricDiff | None:
    """Return the metric by which a comparison is summed up, or None if nothing could be compared."""
    return next(iter(_compared(lead)), None)


def verdict_of(lead: Lead, *, is_named: bool) -> Verdict:
    """Return the line that sums up the comparison of `lead`: how its files and its metrics changed.

    With `is_named`, the line starts with the name of the head Run, to tell several comparisons apart.
    """
    comparison, sizes, diffs = lead.comparison, lead.sizes, _compared(lead)
    failures = comparison.internal.failures
    new_failures = {tuple(failure.key.values()) for failure in failures if failure.verdict == "new_failure"}
    spans: list[Cell] = [f"{comparison.head}: "] if is_named else []
    if new_failures:
        spans += [Span(counted(len(new_failures), "new failure"), "bad"), ". "]
    spans += sizes.summary_spans()
    if not diffs:
        return Verdict([*spans, "Nothing could be compared."], "bad" if new_failures else "plain")

    headline, *others = diffs
    counts = verdict_counts(headline)
    base, head = headline.whole_totals or (0, 0)
    spans += [Span(headline.metric.name, "strong"), ": "]
    if is_shown_as_net(headline) and base > 0:
        spans += ["net ", ratio_span(headline, head / base), "; "]
    elif headline.weighted and headline.weighted.ratio:
        spans += ["weighted ", ratio_span(headline, headline.weighted.ratio), "; "]
    elif headline.weighted:  # The geomean would pass for the figure that was asked for.
        spans.append("not weighted; ")
    elif geomean := shown_geomean(headline):
        spans += ["geomean ", ratio_span(headline, geomean), "; "]
    spans += [outcome_span(counts), "."]
    if guesses := headline.pairing.guesses:
        spans += [" ", Span(f"{counted(guesses, headline.traits.noun)} paired by a guess.", "warning")]
    if other_ir := names_with_other_ir(comparison):
        spans.append(f" The IR of {counted(len(other_ir), 'function')} differs.")
    elif not headline.moved and (rows := rows_with_other_code(comparison, headline)):
        spans.append(f" The code of {rows} differs.")
    regressed = [other.metric.name for other in others if other.summary.regressed]
    if worse := dict.fromkeys([*regressed, *[FILE_SIZE] * sizes.have_objects_grown]):
        also = "also " if counts["regressed"] else ""
        spans.append(f" Regressions {also}in {some_of(worse)}.")
    elif not headline.moved and (moved := dict.fromkeys(each.metric.name for each in others if each.moved)):
        spans.append(f" Changes in {some_of(moved)}.")

    return Verdict(spans, "bad" if new_failures else _tone(counts, sizes))


def _tone(counts: Mapping[str, int], sizes: Sizes) -> Tone:
    """Return the colour of the answer: that of the files' sizes or, if those are equal, of the `counts`."""
    changes = sizes.changes
    is_worse = any(change > 0 for change in changes) if changes else bool(counts["regressed"])
    is_better = any(change < 0 for change in changes) if changes else bool(counts["improved"])
    if is_better and sizes.have_objects_grown:
        return "plain"
    return "plain" if is_worse == is_better else "bad" if is_worse else "good"

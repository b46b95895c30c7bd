"""Sum up the verdicts on a metric in words and colours, for the diff, the ranking and the one-line answer."""

from collections.abc import Mapping, Sequence

from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.text.figures import percent, share
from optstat.report.dialects.blocks import Block, Paragraph, Span, Tone, tone_of
from optstat.report.labels import TONES
from optstat.report.layout_spread import layout_notes, layout_remedy

_ORDER = (*CHANGES, "unchanged", "inconclusive", "untested", "removed", "added", "not compared")


def change_tone(metric_diff: MetricDiff, change: float | None) -> Tone:
    """Return the tone (colour) for `change`, the signed overall change of the metric in `metric_diff`.

    An improvement is `good` and a regression is `bad`. For a noisy metric, the tone is `plain` unless at
    least one row has a statistically significant change in the same direction.
    """
    tone = tone_of(change, metric_diff.metric)
    verdicts = [verdict for verdict, its_tone in TONES.items() if its_tone == tone]
    return tone if metric_diff.summary.count(*verdicts) or not metric_diff.metric.noisy else "plain"


def is_shown_as_net(metric_diff: MetricDiff) -> bool:
    """Return whether a report calls a total's change net, and splits it into matched, removed and added.

    A sum of times in which every row is matched needs neither.
    """
    if metric_diff.sum_misleads:
        return False
    return metric_diff.is_net and (not metric_diff.metric.noisy or metric_diff.summary.count(*ONE_SIDED) > 0)


def shown_totals(metric_diff: MetricDiff) -> tuple[float, float] | None:
    """Return a metric's totals as (base, head), or None if it has none that a report should give."""
    return None if metric_diff.sum_misleads else metric_diff.whole_totals


def shown_geomean(metric_diff: MetricDiff) -> float | None:
    """Return the geomean of a metric's ratios. If its sum misleads, that of a group's rows does too."""
    return (metric_diff.ungrouped if metric_diff.sum_misleads else metric_diff).summary.geomean


def ratio_span(metric_diff: MetricDiff, ratio: float | None) -> Span:
    """Return a head-to-base `ratio` of a metric as coloured text in percent, such as `+5.00%` for 1.05."""
    return Span(percent(ratio), change_tone(metric_diff, ratio and ratio - 1))


def verdict_counts(metric_diff: MetricDiff) -> dict[str, int]:
    """Return how many rows of a compared metric have each outcome, such as `improved` or `not compared`.

    A row with too few samples for a statistical test counts as `untested`, and not as `inconclusive`. Removed
    rows do not affect the metric if their values add up to 0, so `removed` is then 0. The same goes for
    `added`.
    """
    summary = metric_diff.summary
    return {
        **{verdict: summary.count(verdict) for verdict in (*CHANGES, "unchanged")},
        "inconclusive": summary.inconclusive - summary.untested,
        "untested": summary.untested,
        "not compared": summary.not_compared,
        "removed": 0 if summary.only_base_total == 0 else summary.only_base,
        "added": 0 if summary.only_head_total == 0 else summary.only_head,
    }


def outcome_span(counts: Mapping[str, int]) -> Span:
    """Return counts of outcomes as text, such as `2 improved, 1 regressed`.

    Rows that are unchanged or not compared are mentioned only if there are no others.
    """
    present = {word: counts[word] for word in _ORDER if counts.get(word)}
    telling = {word: count for word, count in present.items() if word not in ("unchanged", "not compared")}
    shown = telling or present
    tone = TONES.get(next(iter(shown)), "faint") if len(shown) == 1 else "plain"
    return Span(", ".join(f"{count:,} {word}" for word, count in shown.items()), tone)


def open_question_notes(diffs: Sequence[MetricDiff]) -> list[Block]:
    """Return footnotes that explain the verdicts `untested` and `inconclusive`, or [] if no row has either.

    The note on `inconclusive` says how large a change the noise could hide, and what it would take to
    decide. Where layouts were varied, a last note gives the spread between them.
    """

    def sorted_values(column: str) -> list[float]:
        noisy = (metric_diff for metric_diff in diffs if metric_diff.metric.noisy)
        return sorted(value for metric_diff in noisy for value in metric_diff.cells[column].drop_nulls())

    lines = []
    untested = [metric_diff for metric_diff in diffs if metric_diff.summary.untested]
    if untested and all(map(_is_total_of_a_capture, untested)):
        lines.append("untested: one capture a side gives no verdict, but a gate judges it on assumed noise")
    elif untested:
        lines.append("untested: without several samples a side, a change cannot be told from noise")
    if detectable := sorted_values("detectable"):
        usually = "typically, " if len(detectable) > 1 else ""
        smallest = share(detectable[len(detectable) // 2])
        needed = sorted_values("samples_needed")
        remedy = f"; about {needed[len(needed) // 2]:,} samples a side are needed" if needed else ""
        if advice := layout_remedy(diffs):
            remedy = f"; {advice}"
        lines.append(f"inconclusive: {usually}a change under {smallest} could not be seen{remedy}")
    lines += layout_notes(diffs)
    return [Paragraph([Span(line, "faint")], indent=1) for line in lines]


def _is_total_of_a_capture(metric_diff: MetricDiff) -> bool:
    """Return whether a metric is the total time of each kernel in a profiler's capture."""
    profile = metric_diff.traits.profile
    return any(
        clock.total == metric_diff.metric.name and clock.duration in metric_diff.design.one_capture
        for clock in (profile.clocks if profile else ())
    )

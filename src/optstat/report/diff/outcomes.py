"""Sum up the verdicts on a metric in words and colours, for the diff, the ranking and the one-line answer."""

from collections.abc import Mapping, Sequence

from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES
from optstat.model.text.figures import percent, share
from optstat.report.dialects.blocks import Block, Paragraph, Span, Tone, tone_of
from optstat.report.labels import TONES

_ORDER = (*CHANGES, "unchanged", "inconclusive", "untested", "removed", "added", "not compared")


def change_tone(metric_diff: MetricDiff, change: float | None) -> Tone:
    """Return the colour for a change in a metric's total or geomean.

    The change of a noisy metric is coloured only if some row is proved to have moved that way.
    """
    tone = tone_of(change, metric_diff.metric)
    verdicts = [verdict for verdict, its_tone in TONES.items() if its_tone == tone]
    return tone if metric_diff.summary.count(*verdicts) or not metric_diff.metric.noisy else "plain"


def ratio_span(metric_diff: MetricDiff, ratio: float | None) -> Span:
    """Return a ratio of a metric's totals, or its geomean, as a coloured change in percent."""
    return Span(percent(ratio), change_tone(metric_diff, ratio and ratio - 1))


def verdict_counts(metric_diff: MetricDiff) -> dict[str, int]:
    """Return how many rows of a compared metric have each outcome, such as `improved` or `not compared`.

    Rows on which no statistical test could be run count as `untested` rather than `inconclusive`. The count
    of `removed` rows is given as 0 if their values add up to 0, and so is that of `added` rows.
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
    """Return the footnotes on untested and inconclusive rows.

    They say how large a change could have gone unseen, and how many samples would settle the question.
    """

    def sorted_values(column: str) -> list[float]:
        noisy = (metric_diff for metric_diff in diffs if metric_diff.metric.noisy)
        return sorted(value for metric_diff in noisy for value in metric_diff.cells[column].drop_nulls())

    lines = []
    if any(metric_diff.summary.untested for metric_diff in diffs):
        lines.append("untested: without several samples a side, a change cannot be told from noise")
    if detectable := sorted_values("detectable"):
        usually = "typically, " if len(detectable) > 1 else ""
        smallest = share(detectable[len(detectable) // 2])
        needed = sorted_values("samples_needed")
        remedy = f"; about {needed[len(needed) // 2]:,} samples a side are needed" if needed else ""
        lines.append(f"inconclusive: {usually}a change under {smallest} could not be seen{remedy}")
    return [Paragraph([Span(line, "faint")], indent=1) for line in lines]

"""A Comparison for people: the answer first, then the largest changes, then everything else in brief."""

from collections.abc import Callable, Sequence

from optstat.compare.comparison import Comparison, Failure
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.summary import NetParts
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.catalog import OP_METRICS, TABLES
from optstat.model.text.figures import ABSENT, amount, interval, percent, share
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
)
from optstat.report.diff.by_row import by_row_blocks
from optstat.report.diff.parts import (
    change_tone,
    distinct_failures,
    failure_blocks,
    failure_notice,
    outcome,
    ratio_span,
    reach_blocks,
    row_labels,
    status_grid,
    verdict_counts,
)
from optstat.report.labels import TONES, absence_blocks, label_grid, noun_for
from optstat.report.run.ops_layout import MIX_METRICS, mix_blocks

# Metrics shown row by row; the others get one line each, unless the user picked no more than this.
_MOST_DETAILED = 4
_ALWAYS_IN_DETAIL = ("perf_score", "duration_ns", "duration_ticks")
_LISTS: tuple[tuple[str, str, int], ...] = (
    ("regressed", "Largest regressions", 1),
    ("improved", "Largest improvements", 1),
    ("changed", "Largest changes", 1),
    ("only_base", "Largest removed", 2),
    ("only_head", "Largest added", 2),
)


def diff_blocks(
    comparison: Comparison, top: int, details: Callable[[MetricDiff], list[Block]] | None = None
) -> list[Block]:
    """`details` lays out the rows of a metric, in place of the lists of the largest changes."""
    diffs = [
        found
        for found in comparison.internal.diffs
        if found.left_out or found.summary.compared or found.cells.height
    ]
    mix = [
        found
        for found in diffs
        if found.metric.name in MIX_METRICS and found.metric.aggregate == "sum" and found.summary.compared
    ]
    mix = (
        mix
        if set(OP_METRICS) <= {found.metric.name for found in mix} and any(found.moved for found in mix)
        else []
    )
    counters = [found for found in diffs if found.table == "counter" and found.summary.compared]
    counters = counters if len(counters) > _MOST_DETAILED else []
    rest = [found for found in diffs if found not in mix and found not in counters]
    detailed, failures = _detailed(rest), distinct_failures(comparison.internal.failures)
    blocks: list[Block] = [Heading(f"{comparison.base} → {comparison.head}", level=1)]
    blocks += _verdict(diffs, failures) + status_grid(comparison)
    if counters:
        derived = comparison.internal.runs[1].meta.get("formulas") or ()
        blocks += by_row_blocks(
            counters, max(sum(found.metric.name in derived for found in counters), 1), top
        )
    for found in detailed:
        blocks += [*_answer(found, diffs), *(details(found) if details else _largest_changes(found, top))]
    blocks += mix_blocks(mix) if mix else []
    if others := [found for found in rest if found not in detailed]:
        blocks += _in_brief(others, diffs, "Other metrics" if detailed else "Metrics")
    return (
        blocks
        + absence_blocks(comparison.internal.runs, [found.metric.name for found in diffs])
        + failure_blocks(failures, top)
    )


def _detailed(diffs: list[MetricDiff]) -> list[MetricDiff]:
    """The first headline, then what moved among the other headlines and the user's own metrics."""
    usable = [found for found in diffs if found.summary.compared or found.moved]
    headlines = {found.table: found for found in reversed(usable)}

    def deserves_rows(found: MetricDiff) -> bool:
        is_headline = found is headlines[found.table] and found.table != "module"
        standard = TABLES.get(found.table)
        is_own = not standard or found.metric.name not in [column.name for column in standard.columns]
        is_asked_for = found.metric.name in _ALWAYS_IN_DETAIL or len(usable) <= _MOST_DETAILED
        return found.moved and (is_headline or is_own or is_asked_for)

    chosen = [*usable[:1], *filter(deserves_rows, usable[1:])]
    return chosen if len(chosen) <= _MOST_DETAILED else chosen[: _MOST_DETAILED - 1]


def _verdict(diffs: list[MetricDiff], failures: Sequence[Failure]) -> list[Block]:
    if failures:
        return failure_notice(failures)
    if not diffs:
        return [Paragraph(["Nothing to compare."])]
    if any(
        found.moved or found.summary.count(*ONE_SIDED) or found.summary.same_value_other_code
        for found in diffs
    ):
        return []
    is_open = any(found.summary.inconclusive or found.summary.not_compared for found in diffs)
    if diffs[0].summary.inconclusive and not diffs[0].summary.unchanged:
        return [
            Paragraph(
                [Span(f"No change is proved, and none in {diffs[0].metric.name} is ruled out.", "strong")]
            )
        ]
    return [
        Paragraph([Span("No change found in what could be judged." if is_open else "No change.", "strong")])
    ]


def _title(found: MetricDiff, diffs: Sequence[MetricDiff]) -> str:
    is_shared = sum(other.metric.name == found.metric.name for other in diffs) > 1
    return f"{found.table}.{found.metric.name}" if is_shared else found.metric.name


def _answer(found: MetricDiff, diffs: Sequence[MetricDiff]) -> list[Block]:
    summary, metric = found.summary, found.metric
    noun = "value" if metric.dims else noun_for(found.table, found.pairing.keys)
    blocks: list[Block] = [
        Heading(_title(found, diffs) + (f" ({metric.better} is better)" if metric.better else ""))
    ]
    if found.whole_totals is not None:
        base, head = found.whole_totals
        change = amount(head - base, metric, signed=True, with_unit=True)
        relative = f" ({percent(head / base)})" if base > 0 and head != base else ""
        kind = "net" if found.is_net else str(metric.aggregate)
        totals = f"   {amount(base, metric)} → {amount(head, metric, with_unit=True)}"
        blocks.append(
            Paragraph(
                [f"{kind} ", Span(change + relative, change_tone(found, head - base)), totals], indent=1
            )
        )
        if kind == "net":
            blocks += _reconciliation(found, noun)
    blocks.append(Paragraph(_counts(found), indent=1))
    if summary.geomean is not None and (found.members is None or metric.noisy):
        spans: list[Cell] = ["geomean ", ratio_span(found, summary.geomean), " overall"]
        if summary.geomean_low is not None:
            spans.append(f" (95%: {interval(summary.geomean_low, summary.geomean_high)})")
        if summary.geomean_changed is not None and not metric.noisy:
            spans += [", ", ratio_span(found, summary.geomean_changed), " in diffs"]
        if summary.geomean_excluded:
            spans.append(Span(f" ({summary.geomean_excluded:,} left out: zero or less)", "faint"))
        blocks.append(Paragraph(spans, indent=1))
    if note := found.disagreement:
        blocks.append(Paragraph([Span(note, "warning")], indent=1))
    return blocks + reach_blocks([found])


def _reconciliation(found: MetricDiff, noun: str) -> list[Block]:
    summary, net = found.summary, NetParts.of(found.summary)
    parts = [
        ("matched", net.matched_head - net.matched_base, f"in {counted(summary.compared, noun)}"),
        ("removed", -net.removed, f"in {counted(summary.only_base, noun)}"),
        ("added", net.added, f"in {counted(summary.only_head, noun)}"),
    ]
    if net.nameless_base or net.nameless_head:
        parts.append(("nameless", net.nameless_head - net.nameless_base, "in code without symbols"))
    rows: list[list[Cell]] = [
        [f"  {name}", amount(change, found.metric, signed=True, with_unit=True), Span(where, "faint")]
        for name, change, where in parts
    ]
    return [Grid([GridColumn("", "word"), GridColumn(""), GridColumn("", "word")], rows)]


def _counts(found: MetricDiff) -> list[Cell]:
    summary = found.summary
    verdicts = ("improved", "regressed") if found.metric.better else ("changed",)
    spans = [
        Span(f"{summary.count(name):,} {name}", TONES[name] if summary.count(name) else "plain")
        for name in verdicts
    ]
    other_code = None if found.metric.noisy else summary.same_value_other_code
    if other_code is not None:
        spans.append(
            Span(f"{other_code:,} same {'size' if found.metric.unit == 'bytes' else 'value'}, other code")
        )
    spans.append(Span(f"{summary.unchanged - (other_code or 0):,} unchanged"))
    rest = {name: verdict_counts(found)[name] for name in ("inconclusive", "untested", "not compared")}
    if not found.is_net:
        rest |= {"removed": summary.only_base, "added": summary.only_head}
    spans += [Span(f"{count:,} {words}") for words, count in rest.items() if count]
    parts: list[Cell] = [part for span in spans for part in ("; ", span)]
    return parts[1:]


def _largest_changes(found: MetricDiff, top: int) -> list[Block]:
    blocks: list[Block] = []
    lists = _LISTS
    if not found.summary.count(*CHANGES):
        is_untested = found.summary.untested == found.summary.inconclusive
        lists = (("inconclusive", "Untested" if is_untested else "Inconclusive", 1), *_LISTS)
    for verdict, title, divisor in lists:
        if top and found.summary.count(verdict):
            # What was removed or added is usually explained by a change above, so it gets less room.
            shown = max(top // divisor, 1) if top <= 10 else top
            blocks += [Heading(f"{title}: {found.metric.name}", level=3), _rows_grid(found, verdict, shown)]
            blocks += omitted(found.summary.count(verdict) - shown)
    return blocks


def _rows_grid(found: MetricDiff, verdict: str, top: int) -> Grid:
    metric, rows = found.metric, found.rows(top, (verdict,))
    columns, names = label_grid(*row_labels(found, rows))
    if verdict in ("only_base", "only_head"):
        side = verdict.removeprefix("only_")
        return Grid(
            [*columns, GridColumn(side)],
            [[*name, amount(value, metric)] for name, value in zip(names, rows[side], strict=True)],
        )
    tone = TONES.get(verdict, "plain")
    figures: dict[str, list[Cell]] = {
        "base": [amount(value, metric) for value in rows["base"]],
        "head": [amount(value, metric) for value in rows["head"]],
        "change": [
            Span(amount(head - base, metric, signed=True), tone)
            for base, head in rows.select("base", "head").rows()
        ],
        "%": [Span(percent(ratio), tone) for ratio in rows["ratio"]],
    }
    if rows["ratio_low"].count() == rows.height:
        del figures["change"]  # of the medians, which a paired ratio is not
    if rows["ratio_low"].count():
        figures["95% interval"] = [
            interval(*bounds) for bounds in rows.select("ratio_low", "ratio_high").rows()
        ]
    if (inner := found.member_geomeans(rows)) is not None:
        figures |= {
            title: list(map(percent, column))
            for title, column in zip(("geomean", "in diffs"), inner, strict=True)
        }
    if rows["detectable"].count():
        figures["could see"] = [share(value) for value in rows["detectable"]]
        figures["needs n"] = [ABSENT if count is None else f"{count:,}" for count in rows["samples_needed"]]
    return Grid(
        [*columns, *map(GridColumn, figures)],
        [[*name, *row] for name, *row in zip(names, *figures.values(), strict=True)],
    )


def _in_brief(others: list[MetricDiff], diffs: list[MetricDiff], title: str) -> list[Block]:
    def is_still(found: MetricDiff) -> bool:
        is_told = found.summary.not_compared <= diffs[0].summary.not_compared
        return not found.moved and not found.metric.noisy and is_told

    lopsided = [found for found in others if not found.summary.compared and not found.moved]
    others = [found for found in others if found not in lopsided]
    rows = []
    for found in (found for found in others if not is_still(found)):
        base, head = found.whole_totals or (None, None)
        kind = "" if found.metric.aggregate in ("sum", None) else f" ({found.metric.aggregate})"
        change = ratio_span(found, head / base) if base and base > 0 and head is not None else ABSENT
        totals = [amount(base, found.metric), amount(head, found.metric), change]
        rows.append(
            [
                _title(found, diffs) + kind,
                *totals,
                ratio_span(found, found.summary.geomean),
                outcome(verdict_counts(found)),
            ]
        )
    columns = [
        GridColumn("metric", "label"),
        *map(GridColumn, ("base", "head", "total", "geomean")),
        GridColumn("rows", "prose"),
    ]
    blocks: list[Block] = [Heading(title), *([Grid(columns, rows)] if rows else [])]
    for label, group in (("unchanged", list(filter(is_still, others))), ("not compared", lopsided)):
        if group:
            names = some_of((_title(found, diffs) for found in group), 12)
            blocks.append(Paragraph([Span(f"{label}: {names}", "faint")], indent=1))
    return blocks

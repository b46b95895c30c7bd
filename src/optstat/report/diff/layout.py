"""Lay out a Comparison for people: the largest changes of its main metrics, and the rest in brief."""

from collections.abc import Sequence

from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.catalog import metric_traits_of, traits_of
from optstat.model.meta import meta_of
from optstat.model.text.figures import ABSENT, amount
from optstat.model.text.wording import some_of
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    fewer,
    omitted,
    optional,
)
from optstat.report.diff.by_row import by_row_blocks
from optstat.report.diff.failures import distinct_failures, failure_blocks, failure_notice, status_grid
from optstat.report.diff.metric_summary import summary_blocks
from optstat.report.diff.no_change import no_change_notice
from optstat.report.diff.op_mix import op_mix_blocks, op_mix_diffs
from optstat.report.diff.other_code import other_code_blocks, other_ir_notice
from optstat.report.diff.outcomes import outcome_span, ratio_span, shown_geomean, shown_totals, verdict_counts
from optstat.report.diff.renames import rename_blocks
from optstat.report.diff.row_grids import one_verdict_grid
from optstat.report.diff.weights import weight_blocks
from optstat.report.diff.workloads import Lead
from optstat.report.labels import absence_blocks, metric_title, with_direction
from optstat.report.shared_keys import columns_taken_lines, shared_keys_line

_MOST_DETAILED = 4  # metrics whose rows are listed; the others get one line each
_MOST_NAMED = 12  # metrics that are named as unchanged, or as not compared
_PARTLY_UNCHANGED = "unchanged in what decodes"
_LIST_TITLES = {
    "regressed": "Largest regressions",
    "improved": "Largest improvements",
    "changed": "Largest changes",
    "only_base": "Largest removed",
    "only_head": "Largest added",
}
_BRIEF_COLUMNS = [
    GridColumn("metric", "label"),
    *map(GridColumn, ("base", "head", "total", "geomean")),
    GridColumn("rows", "prose"),
]


def notice_blocks(lead: Lead, over_limit: Sequence[str]) -> list[Block]:
    """Return the lines that qualify a comparison's answer: that nothing changed, or that rows failed.

    `over_limit` names the metrics that the gate found to have worsened beyond their limit.
    """
    comparison = lead.comparison
    failures = distinct_failures(comparison.internal.failures)
    notice = failure_notice(failures) if failures else no_change_notice(lead.sizes, _shown_diffs(lead))
    if lead and not failures and (not lead.verdicts or any(each.parts for each in lead.attributions)):
        notice = []  # The profiles have the answer, and the shown metrics do not hold them.
    if notice and over_limit and not failures:
        # The gate also judges totals, single captures, and rows that --match or --by hide.
        text = f"The gate found a regression in {some_of(over_limit)}, though no row below has that verdict."
        notice = [Paragraph([Span(text, "bad")])]
    return notice + other_ir_notice(comparison)


def _shown_diffs(lead: Lead) -> list[MetricDiff]:
    """Return the compared metrics that have anything to show, less those that the workloads stand for."""
    covered = lead.covered
    return [
        metric_diff
        for metric_diff in lead.comparison.internal.diffs
        if metric_diff not in covered
        if metric_diff.left_out or metric_diff.summary.compared or metric_diff.cells.height
    ]


def diff_blocks(lead: Lead, top: int, *, most_failures: int) -> list[Block]:
    """Lay out the details of the Comparison of `lead`, with at most `top` rows in each list.

    The metrics that `lead` stands for are left out. `most_failures` takes the place of `top` for the list of
    failures.
    """
    comparison, diffs = lead.comparison, _shown_diffs(lead)
    runs, covered, sizes = comparison.internal.runs, lead.covered, lead.sizes
    failures = distinct_failures(comparison.internal.failures)
    blocks: list[Block] = [*columns_taken_lines(*runs)]
    for pairing in comparison.internal.pairings.values():
        blocks += shared_keys_line(pairing.base, pairing.head)
    # The verdicts on the workloads tell their failures already.
    is_told = lead and all(traits_of(failure.table).holds_workloads for failure in failures)
    blocks += [] if is_told else status_grid(comparison)
    blocks += sizes.opening(fewer(top)) + weight_blocks(comparison, top)

    diffs = [metric_diff for metric_diff in diffs if metric_diff not in sizes.condensed]
    mix = op_mix_diffs(diffs)
    rest = [metric_diff for metric_diff in diffs if metric_diff not in mix]
    if lead:
        rest = [metric_diff for metric_diff in rest if metric_diff not in lead.headlines]
    derived = meta_of(runs[1]).formulas
    for table_diffs in _tables_listed_by_row(diffs):
        # A table lists its derived metrics first, and they are what the user asked for.
        leading = sum(metric_diff.metric.name in derived for metric_diff in table_diffs)
        blocks += by_row_blocks(table_diffs, max(leading, 1), top)
        rest = [metric_diff for metric_diff in rest if metric_diff not in table_diffs]

    echoes = [*(lead.echoes if lead else ()), *sizes.echoes]
    detailed = _metrics_to_detail([each for each in rest if each not in echoes])
    worsened = next((each for each in detailed if each.summary.regressed), None)
    for metric_diff in detailed:
        blocks.append(Heading(with_direction(_title(metric_diff, diffs), metric_diff.metric)))
        blocks += summary_blocks(metric_diff)
        lists = _largest_changes(metric_diff, top)
        # Even a short report keeps the lists of its main metric, and one list of regressions, which is first.
        needed = 0 if lead else len(lists) if metric_diff is detailed[0] else int(metric_diff is worsened)
        blocks += lists[:needed] + optional(lists[needed:])
        if metric_diff is detailed[0]:
            blocks += optional(other_code_blocks(comparison, metric_diff, fewer(top)))
    blocks += optional(
        sizes.variable_blocks(fewer(top)) + rename_blocks(comparison, fewer(top), sizes.condensed)
    )
    if mix:
        blocks += optional(op_mix_blocks(mix))
    if others := [metric_diff for metric_diff in rest if metric_diff not in detailed]:
        title = "Other metrics" if detailed or lead else "Metrics"
        blocks += [Heading(title, is_optional=bool(lead)), *_in_brief(others, diffs)]
    blocks += sizes.unlisted_line()
    shown = [*diffs, *covered] if lead else diffs
    blocks += absence_blocks(runs, [metric_diff.metric.name for metric_diff in shown])
    return blocks + failure_blocks(failures, most_failures)


def _tables_listed_by_row(diffs: Sequence[MetricDiff]) -> list[list[MetricDiff]]:
    """Find the tables whose report gets a section for each row, and return each one's part of `diffs`.

    Normally a report has a section for each metric. That would be too long for a table with very many
    metrics, such as hardware counters. A table of that kind is returned if more than four of its metrics were
    compared.
    """
    by_table: dict[str, list[MetricDiff]] = {}
    for metric_diff in diffs:
        if metric_diff.traits.has_many_metrics and metric_diff.summary.compared:
            by_table.setdefault(metric_diff.table, []).append(metric_diff)
    return [table_diffs for table_diffs in by_table.values() if len(table_diffs) > _MOST_DETAILED]


def _metrics_to_detail(diffs: Sequence[MetricDiff]) -> list[MetricDiff]:
    """Return the metrics, four at most, whose changes a report lists row by row.

    The first metric that was compared or changed is always included. Any other must have changed. If there
    are more than four candidates, it must also be important: the first metric of its table, a metric that the
    user defined, or one that optstat always details, such as a kernel's duration.
    """
    usable = [metric_diff for metric_diff in diffs if metric_diff.summary.compared or metric_diff.moved]
    headlines = {metric_diff.table: metric_diff for metric_diff in reversed(usable)}

    def is_notable(metric_diff: MetricDiff) -> bool:
        name, traits = metric_diff.metric.name, metric_diff.traits
        is_headline = metric_diff is headlines[metric_diff.table] and traits.details_headline
        is_users_own = all(column.name != name for column in traits.columns)
        are_few = len(usable) <= _MOST_DETAILED
        return is_headline or is_users_own or are_few or metric_traits_of(name).is_always_detailed

    chosen = usable[:1] + [
        metric_diff for metric_diff in usable[1:] if metric_diff.moved and is_notable(metric_diff)
    ]
    return chosen if len(chosen) <= _MOST_DETAILED else chosen[: _MOST_DETAILED - 1]


def _title(metric_diff: MetricDiff, diffs: Sequence[MetricDiff]) -> str:
    """Return the name of the metric in `metric_diff`, as `TABLE.METRIC` if two of `diffs` share that name."""
    return metric_title(metric_diff.table, metric_diff.metric, [other.metric for other in diffs])


def _largest_changes(metric_diff: MetricDiff, top: int) -> list[Block]:
    """Return a titled grid for each kind of change in a metric, such as regressed or added rows.

    Each grid has at most `top` rows, the largest change first. If no row is proved to have changed, the
    inconclusive rows get a grid too.
    """
    summary, titles = metric_diff.summary, _LIST_TITLES
    if not summary.count(*CHANGES):
        titles = {"inconclusive": "Untested" if summary.untested == summary.inconclusive else "Inconclusive"}
        titles |= _LIST_TITLES
    blocks: list[Block] = []
    for verdict, title in titles.items():
        if top and summary.count(verdict):
            # What was removed or added is usually explained by a change above, so it gets less room.
            shown = fewer(top) if verdict in ONE_SIDED else top
            blocks.append(Heading(f"{title}: {metric_diff.metric.name}", level=3))
            blocks.append(one_verdict_grid(metric_diff, verdict, shown))
            blocks += omitted(summary.count(verdict) - shown)
    return blocks


def _in_brief(others: Sequence[MetricDiff], diffs: Sequence[MetricDiff]) -> list[Block]:
    """Return a short summary of `others`, the metrics that have no section of their own in a report.

    A metric gets a line in a grid if it changed or is noisy. The remaining metrics are only listed by name,
    after "unchanged:" or "not compared:".

    `diffs` has all the metrics of the report. An unchanged metric also gets a line if it has more uncompared
    rows than `diffs[0]`, so that the reader sees the gap.
    """
    rows: list[list[Cell]] = []
    only_named: dict[str, list[str]] = {"unchanged": [], _PARTLY_UNCHANGED: [], "not compared": []}
    for metric_diff in others:
        title, summary = _title(metric_diff, diffs), metric_diff.summary
        has_further_gaps = summary.not_compared > diffs[0].summary.not_compared
        if not metric_diff.moved and not summary.compared:
            only_named["not compared"].append(title)
        elif metric_diff.moved or metric_diff.metric.noisy or has_further_gaps:
            rows.append(_brief_row(metric_diff, title))
        else:
            only_named[_PARTLY_UNCHANGED if metric_diff.partly_counted.height else "unchanged"].append(title)
    blocks: list[Block] = [Grid(_BRIEF_COLUMNS, rows)] if rows else []
    for label, titles in only_named.items():
        if titles:
            blocks.append(Paragraph([Span(f"{label}: {some_of(titles, _MOST_NAMED)}", "faint")], indent=1))
    return blocks


def _brief_row(metric_diff: MetricDiff, title: str) -> list[Cell]:
    """Return one row of cells that sums up how a metric changed.

    The cells are `title`, the base's total, the head's total, the change of the total in percent, the
    geometric mean of the rows' changes, and counts such as `2 improved, 1 regressed`.
    """
    metric = metric_diff.metric
    base, head = shown_totals(metric_diff) or (None, None)
    total = head / base if base and base > 0 and head is not None else None
    if metric_diff.weighted:
        title, total = f"{title} (weighted)", metric_diff.weighted.ratio
    if metric.aggregate not in ("sum", None):
        title += f" ({metric.aggregate})"
    return [
        title,
        amount(base, metric),
        amount(head, metric),
        ABSENT if total is None else ratio_span(metric_diff, total),
        ratio_span(metric_diff, shown_geomean(metric_diff)),
        outcome_span(verdict_counts(metric_diff)),
    ]

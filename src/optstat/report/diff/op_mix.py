"""Lay out how the op mix of all the code changed, in one grid for all the metrics that count ops."""

from collections.abc import Sequence

from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import OP_METRICS, metric_traits_of
from optstat.model.text.figures import amount, percent
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Span, tone_of

_COLUMNS = [GridColumn("metric", "label"), *map(GridColumn, ("base", "head", "change", "%", "share"))]


def op_mix_diffs(diffs: Sequence[MetricDiff]) -> list[MetricDiff]:
    """Return those of `diffs` that count instructions by category, such as memory or control ops.

    The list is empty if any category is missing or if no count changed, since the mix is then not worth
    showing.
    """
    mix = [
        metric_diff
        for metric_diff in diffs
        if metric_traits_of(metric_diff.metric.name).is_in_op_mix
        and metric_diff.metric.aggregate == "sum"
        and metric_diff.summary.compared
    ]
    is_complete = set(OP_METRICS) <= {metric_diff.metric.name for metric_diff in mix}
    return mix if is_complete and any(metric_diff.moved for metric_diff in mix) else []


def op_mix_blocks(mix: Sequence[MetricDiff]) -> list[Block]:
    """Return the report section "Op mix", which compares the instruction counts of base and head by category.

    `mix` has the comparison of each category, such as memory or control. Each gets a line with its counts and
    its share of all instructions. The counts include functions that only the base or only the head has.
    """
    totals = {metric_diff.metric.name: metric_diff.whole_totals or (0, 0) for metric_diff in mix}
    all_base, all_head = (sum(totals[name][side] for name in OP_METRICS) or 1 for side in (0, 1))
    rows: list[list[Cell]] = []
    for metric_diff in mix:
        metric = metric_diff.metric
        base, head = totals[metric.name]
        if base or head:
            tone = tone_of(head - base, metric)
            change = Span(amount(head - base, metric, signed=True), tone)
            relative = Span(percent(head / base if base else None), tone)
            shares = f"{base / all_base:5.1%} → {head / all_head:5.1%}"
            rows.append([metric.name, f"{base:,}", f"{head:,}", change, relative, shares])
    return [Heading("Op mix"), Grid(_COLUMNS, rows)]

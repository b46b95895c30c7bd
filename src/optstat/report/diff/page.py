"""Lay out a Comparison for an HTML page, which adds charts and lists every row in one sortable grid."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.judged_cells import with_ratio
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import COMPARED
from optstat.report.charts import vega_lite
from optstat.report.charts.axis_labels import MOST_ROWS, axis_labels
from optstat.report.charts.overview import overview_blocks
from optstat.report.charts.samples import change_charts
from optstat.report.dialects.blocks import Block, omitted
from optstat.report.diff.layout import diff_blocks
from optstat.report.diff.row_grids import mixed_verdicts_grid, row_labels
from optstat.report.diff.workloads import Lead
from optstat.report.labels import WORDS

_MOST_IN_OTHER_LISTS = 100  # failures and the like, which a page cannot show a few at a time


def page_blocks(lead: Lead, opening: Sequence[Block], top: int, over_limit: Sequence[str]) -> list[Block]:
    """Lay out the Comparison of `lead` for an HTML page, with at most `top` rows for each metric.

    `opening` goes before the metrics. `over_limit` names those that the gate found to have worsened beyond
    their limit.
    """
    comparison = lead.comparison
    most_listed = min(top, _MOST_IN_OTHER_LISTS)
    blocks = diff_blocks(lead, opening, most_listed, over_limit, lambda each: _metric_blocks(each, top))
    return blocks + overview_blocks(comparison.internal.runs, list(comparison.internal.pairings))


def _metric_blocks(metric_diff: MetricDiff, top: int) -> list[Block]:
    """Return charts of how one metric changed, and a grid of its first `top` rows, for an HTML page."""
    metric = metric_diff.metric
    cells = with_ratio(metric_diff.cells.filter(pl.col("verdict").is_in(COMPARED)), metric)
    blocks: list[Block] = [*vega_lite.distribution(cells.select("ratio", "verdict"), metric.name)]
    rows = metric_diff.rows(verdicts=(*COMPARED, *WORDS))
    if metric.noisy and rows["ratio"].count():
        largest = rows.drop_nulls("ratio").head(MOST_ROWS)
        labels = axis_labels(*row_labels(metric_diff, largest))
        blocks += change_charts(metric_diff, largest.with_columns(label=labels))
    if top:
        blocks += [mixed_verdicts_grid(metric_diff, rows.head(top)), *omitted(rows.height - top)]
    return blocks

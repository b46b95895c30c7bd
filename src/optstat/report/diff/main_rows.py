"""Name the few rows that most of a comparison's change is in, for the top and the end of a report."""

import polars as pl

from optstat.compare.judged_cells import plain_change, with_ratio
from optstat.compare.match.renames.kinds import PAIRED_BY, PairedBy
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.text.figures import amount, percent
from optstat.report.dialects.blocks import Block, Cell, Paragraph, Span, tone_of
from optstat.report.diff.row_grids import row_labels
from optstat.report.labels import WORDS, joined_labels, label_grid

_MOST_NAMED, _LABEL_WIDTH = 3, 60


def main_rows(metric_diff: MetricDiff, top: int) -> pl.DataFrame:
    """Return the `top` rows of a metric that changed most, by ratio if it is noisy and else by amount.

    Where the values add up, the rows that moved the way of the total come first, with those that were added
    or removed, unless an inconclusive row may have moved more. Otherwise the regressions do.
    """
    is_all_known = metric_diff.is_net and not metric_diff.summary.inconclusive
    told = (*CHANGES, *ONE_SIDED) if is_all_known else CHANGES
    rows = with_ratio(metric_diff.cells.filter(pl.col("verdict").is_in(told)), metric_diff.metric)
    change = plain_change()
    size = pl.col("ratio").log().abs().fill_null(0) if metric_diff.metric.noisy else change.abs()
    leads = (
        change * float(metric_diff.summary.net_change or 0) > 0
        if metric_diff.is_net
        else pl.col("verdict") == "regressed"
    )
    order = [~leads, -size, pl.int_range(pl.len())]
    return rows.filter((change != 0) | pl.col("verdict").is_in(CHANGES)).bottom_k(top, by=order).sort(order)


def change_span(metric_diff: MetricDiff, row: dict[str, object]) -> Span:
    """Return the change of one of `main_rows` as coloured text, such as `+40 B` or `+3.10%`."""
    base, head, ratio = (
        value if isinstance(value := row[name], int | float) else None for name in ("base", "head", "ratio")
    )
    change, metric = (head or 0) - (base or 0), metric_diff.metric
    if metric.noisy and ratio:
        return Span(percent(ratio), tone_of(ratio - 1, metric))
    text = amount(change, metric, signed=True, with_unit=True)
    return Span(
        f"{text}, {WORDS[verdict]}" if (verdict := str(row["verdict"])) in WORDS else text,
        tone_of(change, metric),
    )


def main_rows_line(metric_diff: MetricDiff) -> list[Block]:
    """Return a line such as "size moved most in f (+40 B), g (+8 B).", or [] if no row changed."""
    rows = main_rows(metric_diff, _MOST_NAMED)
    if not rows.height:
        return []
    labels, keys = row_labels(metric_diff, rows)
    if "name" in keys and not labels["name"].is_duplicated().any() and not metric_diff.metric.dims:
        keys = ["name"]
    spans: list[Cell] = [f"{metric_diff.metric.name} moved most in "]
    for name, row in zip(
        joined_labels(label_grid(labels, keys)[1], _LABEL_WIDTH), rows.to_dicts(), strict=True
    ):
        guess = ", paired by a guess" if row.get(PAIRED_BY) == PairedBy.GUESS else ""
        spans += [name, " (", change_span(metric_diff, row), guess, "), "]
    return [Paragraph([*spans[:-1], ")."])]

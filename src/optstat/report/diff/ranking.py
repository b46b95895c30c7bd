"""Lay out a ranking of several systems for people: which is ahead, then every row side by side."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.ranking import Standings, standings
from optstat.model.catalog import METRIC_TRAITS, metric_traits_of, traits_of
from optstat.model.query.summaries import VALUE
from optstat.model.run import Run
from optstat.model.text.figures import ABSENT, amount, interval, percent
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
    tone_of,
)
from optstat.report.diff.failures import distinct_failures, failure_blocks, failure_notice
from optstat.report.diff.outcomes import open_question_notes, outcome_span
from optstat.report.diff.sizes import ranked_size_blocks
from optstat.report.diff.weights import weighted_ranking_blocks
from optstat.report.labels import (
    TONES,
    absence_blocks,
    description_of,
    labelled_grid,
    noun_for,
    shown_aggregation,
)
from optstat.report.rename_marks import rename_marks
from optstat.report.slowest import times_by_name

_MOST_RANKED = 3  # metrics by which the systems are ordered; the others get one line each
_MOST_SLOWEST = 5  # of each system's slowest rows
_MARKS = {"inconclusive": " ?", "unchanged": " ="}
_NO_MARK = "  "  # keeps the figures aligned with those that have a mark


def ranking_blocks(comparisons: Sequence[Comparison], top: int) -> list[Block]:
    """Lay out a ranking of several systems, such as compilers, that were all compared with the same base.

    `comparisons` has a comparison with the base for each system. Each list of single rows has at most `top`
    rows.
    """
    runs = [comparisons[0].internal.runs[0], *(comparison.internal.runs[1] for comparison in comparisons)]
    failures = distinct_failures(
        [failure for comparison in comparisons for failure in comparison.internal.failures]
    )
    entries = [entry for entry in standings(comparisons) if entry.labels.height]
    ranked = _metrics_to_rank(entries)

    blocks: list[Block] = [Heading(f"Ranking against {runs[0].name}")]
    blocks += _system_descriptions(runs) + failure_notice(failures)
    if not entries:
        blocks.append(Paragraph(["Nothing to compare."]))
    blocks += ranked_size_blocks(comparisons)
    for entry in ranked:
        blocks += _ranks(entry)
        if top and (entry is ranked[0] or len(ranked) == len(entries)):
            blocks += _rows_side_by_side(entry, top)
    blocks += weighted_ranking_blocks(comparisons)
    blocks += _other_totals([entry for entry in entries if entry not in ranked])
    for table in dict.fromkeys(table for run in runs for table in run.tables):
        blocks += _slowest_rows(runs, table, min(top, _MOST_SLOWEST))
    blocks += absence_blocks(runs, [entry.metric.name for entry in entries])
    return blocks + failure_blocks(failures, top)


def _metrics_to_rank(entries: list[Standings]) -> list[Standings]:
    """Return the items of `entries`, three at most, whose metrics each get a ranking of the systems.

    `entries` has one item for each metric. If there are three or fewer, all are returned. Otherwise the first
    is returned, followed by run time, compile time and code size. Each of these is skipped unless some row,
    such as a benchmark, was measured for every system.
    """
    if len(entries) <= _MOST_RANKED:
        return entries
    by_name = {entry.metric.name: entry for entry in entries[1:]}
    titled = [
        by_name[name] for name, traits in METRIC_TRAITS.items() if traits.ranking_title and name in by_name
    ]
    return [entries[0], *(entry for entry in titled if entry.is_common.any())][:_MOST_RANKED]


def _system_descriptions(runs: Sequence[Run]) -> list[Block]:
    """Return a grid with the command and the compiler of each system whose Run records them."""
    rows: list[list[Cell]] = [
        [run.name, Span(description, "faint")] for run in runs if (description := description_of(run))
    ]
    return [Grid([GridColumn("", "label"), GridColumn("", "prose")], rows)] if rows else []


def _ranks(entry: Standings) -> list[Block]:
    """Return a report section that ranks the systems in one metric, the best first.

    A system's score is the geometric mean of its values divided by the base's values.
    """
    metric, base = entry.metric, entry.systems[0]
    title = metric.name
    if plain_words := metric_traits_of(metric.name).ranking_title:
        title = f"{plain_words}: {title}"
    if metric.better:
        title += f", {metric.better} is better"

    places: list[tuple[float, list[Cell]]] = [(1, [base, Span("base", "faint"), "", ""])]
    unranked: list[list[Cell]] = []
    for system in range(1, len(entry.systems)):
        if place := _place_of(entry, system):
            places.append(place)
        else:
            unranked.append(["", entry.systems[system], ABSENT, "", Span("nothing to compare", "faint")])
    if len(places) == 1:
        if entry.values[0].count():
            reason = "no other system has the same rows"
        else:
            reason = f"{base} has none; choose another base with optstat diff --base NAME"
        return [Heading(title), Paragraph([f"Nothing to rank: {reason}."], indent=1)]

    sign = -1 if metric.better == "higher" else 1
    places.sort(key=lambda place: sign * place[0])
    rows: list[list[Cell]] = []
    for ratio, cells in places:
        rank = 1 + sum(sign * other < sign * ratio for other, _ in places)
        rows.append([f"{rank}." if metric.better else "", *cells])
    columns = [
        GridColumn(""),
        GridColumn("system", "label"),
        GridColumn("change"),
        GridColumn("95% interval" if metric.noisy else ""),
        GridColumn("rows", "prose"),
    ]
    return [Heading(f"{title} (geomean of {_ranked_rows_text(entry)})"), Grid(columns, rows + unranked)]


def _place_of(entry: Standings, system: int) -> tuple[float, list[Cell]] | None:
    """Return a system's score in the ranking of one metric, and the cells of its line in that ranking.

    `system` is a position in `entry.systems`. The score is the geometric mean of the system's values divided
    by the base's values. The cells are the system's name, the score as a change in percent, its confidence
    interval, and counts such as `2 improved`. Return None if the system has no values to compare with the
    base.
    """
    geomeans = entry.geomeans(system)
    if geomeans is None or not geomeans.overall:
        return None
    metric, ratio, low, high = entry.metric, geomeans.overall, geomeans.low, geomeans.high
    is_clear = not metric.noisy or (low is not None and high is not None and not low <= 1 <= high)
    change = Span(percent(ratio), tone_of(ratio - 1, metric)) if is_clear else Span(f"{percent(ratio)} ?")
    bounds = interval(low, high) if metric.noisy else ""
    return ratio, [entry.systems[system], change, bounds, outcome_span(entry.verdicts(system))]


def _ranked_rows_text(entry: Standings) -> str:
    """Return a phrase that counts the rows behind a ranking, such as `4 benchmarks that all measured`."""
    text = counted(int(entry.is_ranked.sum()), noun_for(entry.first.table, entry.keys))
    if not entry.is_common.all():
        text += " that all measured"
    if left_out := int((entry.is_common & ~entry.is_ranked).sum()):
        text += f"; {left_out:,} left out: zero or less"
    return text


def _rows_side_by_side(entry: Standings, top: int) -> list[Block]:
    """Return a grid that shows one metric for all systems side by side, with each change from the base.

    The grid has a line for each measured item, such as a benchmark. If there are more than `top` items, it
    shows the `top` with the largest relative change in any system.
    """
    order = pl.int_range(entry.labels.height, eager=True)
    if entry.labels.height > top:
        moves = [cells["ratio"].log().abs() for cells in entry.cells if cells is not None]
        largest_move = pl.select(pl.max_horizontal(map(pl.lit, moves))).to_series()
        order = largest_move.arg_sort(descending=True, nulls_last=True).head(top)
    columns: list[tuple[GridColumn, Sequence[Cell]]] = []
    for system, values in enumerate(entry.values):
        amounts = [amount(value, entry.metric) for value in values.gather(order)]
        columns.append((GridColumn(entry.systems[system]), amounts))
        if system and (cells := entry.cells[system - 1]) is not None:
            judged = cells[order].select("ratio", "verdict").rows()
            columns.append((GridColumn(""), [_marked_change(ratio, verdict) for ratio, verdict in judged]))
            columns += rename_marks(cells[order])
    blocks: list[Block] = [Paragraph([""]), labelled_grid(entry.labels[order], entry.keys, columns)]
    blocks += omitted(entry.labels.height - top)
    if entry.metric.noisy:
        min_effect = f"{100 * entry.first.design.min_effect:g}%"
        legend = (
            f"? inconclusive: it may be noise;  = unchanged: within {min_effect};  no mark: a real change"
        )
        blocks.append(Paragraph([Span(legend, "faint")], indent=1))
    return blocks + open_question_notes([metric_diff for metric_diff in entry.diffs if metric_diff])


def _marked_change(ratio: float | None, verdict: str) -> Span:
    """Return a ratio as a change in percent, followed by `?` if it is inconclusive or `=` if unchanged."""
    text = "" if ratio is None else percent(ratio) + _MARKS.get(verdict, _NO_MARK)
    return Span(text, TONES.get(verdict, "faint"))


def _other_totals(entries: Sequence[Standings]) -> list[Block]:
    """Return the section "Other metrics", a grid with each system's total of each metric in `entries`.

    The totals cover the rows that all systems have. A metric is left out unless it declares how to total it
    and whether lower or higher is better. The list is empty if no metric remains.
    """
    rows: list[list[Cell]] = []
    for entry in entries:
        metric, how = entry.metric, shown_aggregation(entry.metric)
        if how and metric.better and entry.is_common.any():
            totals = [entry.total(system, how) for system in range(len(entry.systems))]
            scope = Span(f"{how} of {int(entry.is_common.sum()):,}", "faint")
            rows.append([metric.name, *(amount(total, metric, with_unit=True) for total in totals), scope])
    if not rows:
        return []
    columns = [GridColumn("metric", "label"), *map(GridColumn, entries[0].systems), GridColumn("", "word")]
    return [Heading("Other metrics"), Grid(columns, rows)]


def _slowest_rows(runs: Sequence[Run], table: str, top: int) -> list[Block]:
    """Return a report section on each Run's `top` slowest entries in `table`, such as compiler passes.

    Each entry is shown with its time and its share of the Run's total time. Return [] if no Run has times in
    that table. Only some kinds of table get such a section, and the result is [] for the others too.
    """
    traits = traits_of(table)
    chart = traits.time_chart
    if chart is None or chart.ranking_title is None:
        return []
    rows: list[list[Cell]] = []
    for run in runs:
        if timed := times_by_name(run, table, chart.metric):
            times, metric = timed
            whole = times[VALUE].sum() or 1
            slowest = times.filter(pl.col(VALUE) > 0).sort(VALUE, descending=True, maintain_order=True)
            for name, time in slowest.head(top).rows():
                rows.append([run.name, name, amount(time, metric), f"{time / whole:.1%}"])
    columns = [
        GridColumn("system", "label"),
        GridColumn(traits.noun, "label"),
        GridColumn(chart.metric),
        GridColumn("share"),
    ]
    return [Heading(chart.ranking_title, is_optional=True), Grid(columns, rows)] if rows else []

"""Several systems for people: who is ahead, then every row side by side."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.ranking import Standings, standings
from optstat.model.query.folding import fold
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.run import Run
from optstat.model.table import ROW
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
    Tone,
    omitted,
    tone_of,
)
from optstat.report.diff.parts import distinct_failures, failure_blocks, failure_notice, outcome, reach_blocks
from optstat.report.labels import TONES, absence_blocks, described, label_grid, noun_for

_MOST_RANKED = 3
# Ranked after the headline, and the words that a newcomer knows them by.
_USUAL = {"kernel_ns": "Run time", "compile_ns": "Compile time", "code_bytes": "Code size"}
_MARKS = {"inconclusive": " ?", "unchanged": " ="}
_PASSES_SHOWN = 5


def ranking_blocks(comparisons: Sequence[Comparison], top: int) -> list[Block]:
    runs = [comparisons[0].internal.runs[0], *(comparison.internal.runs[1] for comparison in comparisons)]
    failures = distinct_failures(
        [failure for comparison in comparisons for failure in comparison.internal.failures]
    )
    metrics = [entry for entry in standings(comparisons) if entry.labels.height]
    usual = [
        entry
        for name in _USUAL
        for entry in metrics[1:]
        if entry.metric.name == name and entry.is_common.any()
    ]
    ranked = metrics if len(metrics) <= _MOST_RANKED else [metrics[0], *usual][:_MOST_RANKED]

    blocks: list[Block] = [
        Heading(f"Ranking against {runs[0].name}", level=1),
        *_systems(runs),
        *failure_notice(failures),
    ]
    blocks += [Paragraph(["Nothing to compare."])] * (not metrics)
    for entry in ranked:
        blocks += _ranks(entry)
        if top and (entry is ranked[0] or ranked == metrics):
            blocks += _rows(entry, top)
    blocks += _totals([entry for entry in metrics if entry not in ranked])
    blocks += _slowest_passes(runs, min(top, _PASSES_SHOWN))
    return (
        blocks
        + absence_blocks(runs, [entry.metric.name for entry in metrics])
        + failure_blocks(failures, top)
    )


def _systems(runs: Sequence[Run]) -> list[Block]:
    rows: list[list[Cell]] = [
        [run.name, Span(about, "faint")]
        for run in runs
        if (about := described(run, "command", "compiler", "detail"))
    ]
    return [Grid([GridColumn("", "label"), GridColumn("", "prose")], rows)] if rows else []


def _ranks(entry: Standings) -> list[Block]:
    metric, base = entry.metric, entry.systems[0]
    title = f"{_USUAL[metric.name]}: {metric.name}" if metric.name in _USUAL else metric.name
    rows = counted(int(entry.is_ranked.sum()), noun_for(entry.first.table, entry.keys))
    better = f", {metric.better} is better" if metric.better else ""
    which = "" if entry.is_common.all() else " that all measured"
    if left_out := int((entry.is_common & ~entry.is_ranked).sum()):
        which += f"; {left_out:,} left out: zero or less"
    heading = Heading(f"{title}{better} (geomean of {rows}{which})")

    places: list[tuple[float, list[Cell]]] = [(1, [base, Span("base", "faint"), "", ""])]
    unranked: list[list[Cell]] = []
    for system, found in enumerate(entry.diffs, 1):
        figures = entry.geomeans(system)
        if found is None or figures is None or not figures.overall:
            unranked.append(["", entry.systems[system], ABSENT, "", Span("nothing to compare", "faint")])
            continue
        ratio, low, high = figures.overall, figures.low, figures.high
        is_clear = not metric.noisy or (low is not None and high is not None and not low <= 1 <= high)
        tone: Tone = tone_of(ratio - 1, metric) if is_clear else "plain"
        change = Span(percent(ratio) + ("" if is_clear else " ?"), tone)
        places.append(
            (
                ratio,
                [
                    entry.systems[system],
                    change,
                    interval(low, high) * metric.noisy,
                    outcome(entry.verdicts(system)),
                ],
            )
        )
    if len(places) == 1:
        why = (
            f"{base} has none; choose another base with optstat diff --base NAME"
            if not entry.values[0].count()
            else "no other system has the same rows"
        )
        return [Heading(f"{title}{better}"), Paragraph([f"Nothing to rank: {why}."], indent=1)]
    sign = -1 if metric.better == "higher" else 1
    places.sort(key=lambda place: sign * place[0])
    ranks = [1 + sum(sign * other < sign * ratio for other, _ in places) for ratio, _ in places]
    columns = [
        GridColumn(""),
        GridColumn("system", "label"),
        GridColumn("change"),
        GridColumn("95% interval" * metric.noisy),
        GridColumn("rows", "prose"),
    ]
    grid = [[f"{rank}." * bool(metric.better), *row] for rank, (_, row) in zip(ranks, places, strict=True)]
    return [heading, Grid(columns, [*grid, *unranked])]


def _rows(entry: Standings, top: int) -> list[Block]:
    order = pl.int_range(entry.labels.height, eager=True)
    if entry.labels.height > top:
        moves = [cells["ratio"].log().abs() for cells in entry.cells if cells is not None]
        order = (
            pl.select(pl.max_horizontal(map(pl.lit, moves)))
            .to_series()
            .arg_sort(descending=True, nulls_last=True)
            .head(top)
        )
    columns, labels = label_grid(entry.labels[order], entry.keys)
    rows: list[list[Cell]] = [[*names] for names in labels]
    for system, values in enumerate(entry.values):
        columns.append(GridColumn(entry.systems[system]))
        for row, value in zip(rows, values.gather(order), strict=True):
            row.append(amount(value, entry.metric))
        if system and (cells := entry.cells[system - 1]) is not None:
            columns.append(GridColumn(""))
            for row, (ratio, verdict) in zip(
                rows, cells[order].select("ratio", "verdict").rows(), strict=True
            ):
                text = "" if ratio is None else percent(ratio) + _MARKS.get(verdict, "  ")
                row.append(Span(text, TONES.get(verdict, "faint")))
    blocks: list[Block] = [Paragraph([""]), Grid(columns, rows), *omitted(entry.labels.height - top)]
    if entry.metric.noisy:
        same = f"{100 * entry.first.design.min_effect:g}%"
        legend = f"? inconclusive: it may be noise;  = unchanged: within {same};  no mark: a real change"
        blocks.append(Paragraph([Span(legend, "faint")], indent=1))
    return blocks + reach_blocks([found for found in entry.diffs if found])


def _totals(others: Sequence[Standings]) -> list[Block]:
    rows: list[list[Cell]] = []
    for entry in others:
        if entry.metric.aggregate and entry.metric.better and entry.is_common.any():
            totals = [
                amount(entry.total(system), entry.metric, with_unit=True)
                for system in range(len(entry.systems))
            ]
            over = f"{entry.metric.aggregate} of {int(entry.is_common.sum()):,}"
            rows.append([entry.metric.name, *totals, Span(over, "faint")])
    if not rows:
        return []
    columns = [GridColumn("metric", "label"), *map(GridColumn, others[0].systems), GridColumn("", "word")]
    return [Heading("Other metrics"), Grid(columns, rows)]


def _slowest_passes(runs: Sequence[Run], top: int) -> list[Block]:
    rows: list[list[Cell]] = []
    for run in runs:
        table, metric = run.tables.get("pass"), run.registry.metrics.get("pass_ns")
        if table and metric and metric.name in table.columns and "name" in table.keys:
            passes = fold(table, run.registry, ["name"])
            times = summarise(passes, metric).sort(VALUE, descending=True)
            for row, time in times.filter(pl.col(VALUE) > 0).head(top).select(ROW, VALUE).rows():
                share = f"{time / (times[VALUE].sum() or 1):.1%}"
                rows.append([run.name, str(passes.rows["name"][row]), amount(time, metric), share])
    columns = [
        GridColumn("system", "label"),
        GridColumn("pass", "label"),
        GridColumn("pass_ns"),
        GridColumn("share"),
    ]
    return [Heading("Slowest passes"), Grid(columns, rows)] if rows else []

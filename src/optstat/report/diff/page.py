"""Lay out what only the page of a diff has: its main causes, its charts, and what was compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import COMPARED
from optstat.model.catalog import CODE_SIZE
from optstat.model.environment import Fact
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.figures import ABSENT, amount, share
from optstat.model.text.wording import SHORT_ID
from optstat.report.charts import kinds
from optstat.report.charts.axis_labels import MOST_ROWS, axis_labels
from optstat.report.charts.overview import overview_blocks
from optstat.report.charts.samples import change_charts
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Listed,
    Paragraph,
    Span,
    tone_of,
)
from optstat.report.diff.main_rows import change_span
from optstat.report.diff.row_grids import labelled_rows, row_labels
from optstat.report.explorer.building import HOT_SHARE, Exploration
from optstat.report.explorer.sheets import NUMBER
from optstat.report.failing_rows import failing_first
from optstat.report.labels import labelled_grid

_MOST_HOT, _MOST_CHARTED = 10, 4
_FACTS = (Fact.TARGET, Fact.RUNTIME, Fact.CPU, Fact.GPU, Fact.HOST)


def largest_changes(listed: Listed, exploration: Exploration) -> list[Block]:
    """Return a section with the rows that changed most, each with its likeliest cause if one is known."""
    metric_diff, rows = listed
    sheet = next((each for each in exploration.details if metric_diff in each.diffs), None)
    if sheet is None or not (rows := sheet.numbered(rows)).height:
        return []
    figures: list[tuple[GridColumn, Sequence[Cell]]] = [
        (GridColumn("change"), [change_span(metric_diff, row) for row in rows.to_dicts()])
    ]
    if sheet.traits.holds_functions or sheet.traits.holds_modules:
        details = (exploration.details[sheet].get(number, {}) for number in rows[NUMBER])
        if any(causes := [each.get("sentences", [""])[0] for each in details]):
            figures.append((GridColumn("likeliest cause", "prose"), causes))
    is_named_apart = not sheet.names.gather(rows[NUMBER]).is_duplicated().any()
    hidden = ["module"] if len(figures) > 1 and sheet.traits.holds_functions and is_named_apart else []
    return [
        Heading(f"Largest changes in {metric_diff.metric.name}"),
        labelled_rows(metric_diff, rows, figures, hidden),
    ]


def hot_functions(comparison: Comparison) -> list[Block]:
    """Return a section with the functions that take most of a program's time, beside their change in code."""
    diffs = comparison.internal.diffs
    cost = next(
        (
            each
            for each in diffs
            if each.traits.breakdown and "name" in each.pairing.keys and each.cells.height
        ),
        None,
    )
    sizes = next(
        (each for each in diffs if each.traits.holds_functions and each.metric.name == CODE_SIZE), None
    )
    if cost is None or sizes is None or "name" not in sizes.pairing.keys:
        return []
    sides = pl.col("base", "head").cast(pl.Float64)
    hot = cost.pairing.labels(cost.cells, ["name", "demangled"]).hstack(cost.cells.select(sides))
    hot = (
        hot.group_by("name", maintain_order=True)
        .agg(pl.first("demangled"), sides.sum())
        .with_columns(sides / sides.sum())
    )
    hot = (
        hot.fill_nan(None)
        .sort(pl.max_horizontal(sides), descending=True, nulls_last=True, maintain_order=True)
        .head(_MOST_HOT)
    )
    hot = hot.filter(pl.max_horizontal(sides) >= HOT_SHARE)
    code = sizes.pairing.labels(sizes.cells, ["name"]).hstack(
        sizes.cells.select(BASE_ROW, HEAD_ROW, "same_code", old="base", new="head")
    )
    hot = hot.join(code.unique("name", keep="none"), on="name", how="left", maintain_order="left")

    def code_change(same_code: bool | None, old: int | None, new: int | None) -> Cell:
        if old is None and new is None:
            return ABSENT
        if old == new:
            return Span(
                "same code" if same_code else "same size" if same_code is None else "other code", "faint"
            )
        change = (new or 0) - (old or 0)
        state = ", added" if old is None else ", removed" if new is None else ""
        return Span(
            amount(change, sizes.metric, signed=True, with_unit=True) + state, tone_of(change, sizes.metric)
        )

    figures: list[tuple[GridColumn, Sequence[Cell]]] = [
        *((GridColumn(f"share in {side}"), list(map(share, hot[side]))) for side in ("base", "head")),
        (GridColumn("code"), [code_change(*row) for row in hot.select("same_code", "old", "new").rows()]),
    ]
    return [
        Heading(f"Hot functions, by {cost.metric.name} in all workloads"),
        replace(labelled_grid(hot, ["name"], figures), listed=Listed(sizes, hot)),
    ]


def timing_charts(comparison: Comparison, diffs: Sequence[MetricDiff], gate: Gate | None) -> list[Block]:
    """Return a chart of samples and intervals for each noisy one of `diffs`, with every failing row."""
    charts: list[Block] = []
    for metric_diff in (each for each in diffs if each.metric.noisy):
        rows = failing_first(comparison, metric_diff, gate, MOST_ROWS).drop_nulls("ratio")
        if rows.height:
            charts += change_charts(
                metric_diff, rows.with_columns(label=axis_labels(*row_labels(metric_diff, rows)))
            )
    return charts


def further_charts(comparison: Comparison, charted: Sequence[MetricDiff]) -> list[Block]:
    """Return the charts among a page's details. The timings that are `charted` already are not repeated."""
    diffs = comparison.internal.diffs
    firsts = {each.table: each for each in reversed(diffs) if each.moved or each.metric.noisy}
    blocks: list[Block] = []
    for each in [each for each in diffs if each in firsts.values() and not each.traits.breakdown][
        :_MOST_CHARTED
    ]:
        cells = with_ratio(each.cells.filter(pl.col("verdict").is_in(COMPARED)), each.metric)
        blocks += kinds.distribution(cells.select("ratio", "verdict"), each.metric.name)
        blocks += [] if each in charted else timing_charts(comparison, [each], None)
    spread: list[Block] = [Heading("How the changes are spread"), *blocks] if blocks else []
    return spread + overview_blocks(comparison.internal.runs, list(comparison.internal.pairings))


def compared_blocks(runs: Sequence[Run]) -> list[Block]:
    """Return the section that says what each system is: its command, its compiler and its revision."""
    facts = list(map(_facts_of, runs))
    shared = {name: text for name, text in facts[0].items() if all(each.get(name) == text for each in facts)}
    blocks: list[Block] = [Heading("What was compared")]
    for place, (run, own) in enumerate(zip(runs, facts, strict=True)):
        blocks.append(Paragraph([Span(run.name, "strong"), Span(" (head)" if place else " (base)", "faint")]))
        blocks += _fact_list({name: text for name, text in own.items() if name not in shared})
    if shared:
        blocks += [Paragraph([Span("Both" if len(runs) == 2 else "All", "strong")]), *_fact_list(shared)]
    return blocks


def _facts_of(run: Run) -> dict[str, str]:
    """Return what a Run records of its system and its machine, by a word for each."""
    meta = meta_of(run)
    facts = {
        "command": meta.command,
        "compiler": meta.compiler,
        "revision": meta.revision,
        "commit": meta.commit and meta.commit[:SHORT_ID],
        "file": meta.code_path if meta.code_path != run.name else None,
        "detail": meta.detail,
        **{fact.value: ", ".join(texts) for fact, texts in meta.environment.items() if fact in _FACTS},
        "time": meta.time,
    }
    return {name: text for name, text in facts.items() if text}


def _fact_list(facts: Mapping[str, str]) -> list[Block]:
    rows: list[list[Cell]] = [[Span(name, "faint"), text] for name, text in facts.items()]
    return [Grid([GridColumn("", "word"), GridColumn("", "prose")], rows)] if rows else []

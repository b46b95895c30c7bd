"""Op histograms for people: a stacked bar for each function, each module and the whole."""

from collections.abc import Sequence
from dataclasses import astuple

import polars as pl

from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import OP_KIND_METRICS, OP_METRICS
from optstat.model.histogram import CATEGORIES, SHORT_NAMES, OpHistogram
from optstat.model.query.ops import ops, summed
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.figures import amount, percent
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Bar,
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
from optstat.report.labels import label_grid

MIX_METRICS = (*OP_METRICS, *OP_KIND_METRICS)


def ops_blocks(run: Run, top: int, match: str | None, by: Names) -> list[Block]:
    functions = ops(run, match=match)
    whole = summed(functions)
    blocks: list[Block] = [Heading(run.name, level=1), Paragraph([f"{whole}", *_character(whole)])]
    blocks += [
        Paragraph([Span(_traits(run, match), "faint")]),
        Grid([GridColumn("", "word")], [[Bar(astuple(whole), 60)]]),
    ]
    blocks.append(
        Paragraph([Span("  ".join(f"{name[0].upper()} {name}" for name in CATEGORIES), "faint")], indent=1)
    )
    if by:
        return blocks + _bars("Groups", ops(run, match=match, by=by), top)
    blocks += _bars(counted(functions.height, "function"), functions, top)
    if "module" in functions.columns and functions["module"].n_unique() > 1:
        modules = ops(run, match=match, by="module")
        blocks += _bars(counted(modules.height, "module"), modules, top)
    return blocks


def mix_blocks(diffs: Sequence[MetricDiff]) -> list[Block]:
    """How the mix of all the code moved, with what was removed and added."""
    totals = {found.metric.name: found.whole_totals or (0, 0) for found in diffs}
    wholes = [sum(totals[name][side] for name in OP_METRICS) for side in (0, 1)]
    rows: list[list[Cell]] = []
    for found in diffs:
        base, head = totals[found.metric.name]
        if base or head:
            tone = tone_of(head - base, found.metric)
            change = [
                Span(amount(head - base, found.metric, signed=True), tone),
                Span(percent(head / base if base else None), tone),
            ]
            shares = " → ".join(
                f"{count / (whole or 1):5.1%}" for count, whole in zip((base, head), wholes, strict=True)
            )
            rows.append([found.metric.name, f"{base:,}", f"{head:,}", *change, shares])
    return [
        Heading("Op mix"),
        Grid(
            [GridColumn("metric", "label"), *map(GridColumn, ("base", "head", "change", "%", "share"))], rows
        ),
    ]


def _character(histogram: OpHistogram) -> list[Cell]:
    if histogram.dominant is None:
        return []
    is_bound = histogram.is_memory_bound or histogram.is_arithmetic_bound
    name, count = histogram.dominant
    return [
        "; ",
        Span(f"{name}-bound" if is_bound else f"{name} leads", "strong"),
        f" ({count / histogram.total:.0%})",
    ]


def _traits(run: Run, match: str | None) -> str:
    rows = run.select(tables="function", match=match).tables["function"].rows
    return "; ".join(f"{name} {rows[name].sum():,}" for name in OP_KIND_METRICS if name in rows.columns)


def _bars(title: str, frame: pl.DataFrame, top: int) -> list[Block]:
    if not top or not frame.height:
        return []
    shown = frame.sort("total", descending=True, maintain_order=True).head(top)
    keys = [key for key in frame.columns[: frame.columns.index(CATEGORIES[0])] if key != "demangled"]
    keys = [key for key in keys if key == "name" or len(keys) == 1 or frame[key].n_unique() > 1] or keys
    columns, labels = label_grid(shown, keys)
    used = {name: title for name, title in zip(CATEGORIES, SHORT_NAMES, strict=True) if shown[name].sum()}
    rows: list[list[Cell]] = [
        [
            *names,
            f"{row['total']:,}",
            Bar(tuple(row[name] for name in CATEGORIES), 20),
            *(f"{row[name]:,}" for name in used),
        ]
        for names, row in zip(labels, shown.iter_rows(named=True), strict=True)
    ]
    columns += [GridColumn("ops"), GridColumn("", "word"), *map(GridColumn, used.values())]
    return [Heading(title), Grid(columns, rows), *omitted(frame.height - top)]

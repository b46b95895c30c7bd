"""Lay out op histograms for people, with a stacked bar for the whole Run, each function and each module."""

from collections.abc import Sequence
from dataclasses import astuple

import polars as pl

from optstat.model.catalog import OP_KIND_METRICS
from optstat.model.histogram import CATEGORIES, SHORT_NAMES, OpHistogram
from optstat.model.query.ops import function_table, ops, summed
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    NARROW_BAR,
    WIDE_BAR,
    Bar,
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
)
from optstat.report.labels import OP_LEGEND, labelled_grid


def ops_blocks(run: Run, top: int, match: str | None, by: Names) -> list[Block]:
    """Lay out a Run's instruction counts by category: in total, then for `top` functions and modules.

    `match` is a regular expression that selects the functions to count. If `by` names columns, the functions
    are grouped by these, and the groups are listed in place of functions and modules.
    """
    functions = ops(run, match=match)
    whole = summed(functions)
    blocks: list[Block] = [
        Heading(run.name, level=1),
        Paragraph([str(whole), *_dominant_category(whole)]),
        Paragraph([Span(_op_kinds_text(run, match), "faint")]),
        Grid([GridColumn("", "word")], [[Bar(astuple(whole), WIDE_BAR)]]),
        Paragraph([Span(OP_LEGEND, "faint")], indent=1),
    ]
    if by:
        return blocks + _bar_section("Groups", ops(run, match=match, by=by), top)
    blocks += _bar_section(counted(functions.height, "function"), functions, top)
    if "module" in functions.columns and functions["module"].n_unique() > 1:
        modules = ops(run, match=match, by="module")
        blocks += _bar_section(counted(modules.height, "module"), modules, top)
    return blocks


def _dominant_category(histogram: OpHistogram) -> list[Cell]:
    """Return text that names the category with the most instructions, such as `; memory-bound (61%)`.

    The percentage is that category's share of all instructions. Return [] if there are no instructions.
    """
    if histogram.dominant is None:
        return []
    category, count = histogram.dominant
    is_bound = histogram.is_memory_bound or histogram.is_arithmetic_bound
    words = f"{category}-bound" if is_bound else f"{category} leads"
    return ["; ", Span(words, "strong"), f" ({count / histogram.total:.0%})"]


def _op_kinds_text(run: Run, match: str | None) -> str:
    """Return a line with a Run's totals of special kinds of instructions, such as vector ops.

    These kinds overlap with the main categories, such as memory and arithmetic. If `match` is given, only the
    functions whose names match this regular expression are counted.
    """
    table = function_table(run).name
    rows = run.select(tables=table, match=match).tables[table].rows
    return "; ".join(f"{name} {rows[name].sum():,}" for name in OP_KIND_METRICS if name in rows.columns)


def _bar_section(title: str, histograms: pl.DataFrame, top: int) -> list[Block]:
    """Return a report section that shows instruction counts by category, as numbers and as stacked bars.

    `histograms` has the counts of one function, module or group in each row. The `top` rows with the most
    instructions are shown. Return [] if there is no row to show.
    """
    if not top or not histograms.height:
        return []
    shown = histograms.sort("total", descending=True, maintain_order=True).head(top)
    label_columns = histograms.columns[: histograms.columns.index(CATEGORIES[0])]
    keys = [key for key in label_columns if key != "demangled"]
    telling_keys = [key for key in keys if key == "name" or histograms[key].n_unique() > 1] or keys
    figures: list[tuple[GridColumn, Sequence[Cell]]] = [
        (GridColumn("ops"), [f"{total:,}" for total in shown["total"]]),
        (GridColumn("", "word"), [Bar(counts, NARROW_BAR) for counts in shown.select(CATEGORIES).rows()]),
    ]
    for category, short_name in zip(CATEGORIES, SHORT_NAMES, strict=True):
        if shown[category].sum():
            figures.append((GridColumn(short_name), [f"{count:,}" for count in shown[category]]))
    return [Heading(title), labelled_grid(shown, telling_keys, figures), *omitted(histograms.height - top)]

"""The report of `optstat derive --tree`: the value of each step of a formula, for some rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from optstat.formulas.value_tree import ValueNode, ValueTree
from optstat.model.numbers import one_row
from optstat.model.text.figures import ABSENT, ESTIMATE, plain
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.dialects.printing import Report

_MOST_VALUES = 3  # of a node that has dimensions
_MOST_STEMS = 16  # deeper nodes are indented no further
_DIGITS = 9
_COLUMNS = [GridColumn("", "word"), GridColumn(""), GridColumn("", "prose")]


def value_tree_report(trees_by_system: Mapping[str, tuple[Sequence[ValueTree], int]]) -> Report:
    """Return the Report of `optstat derive --tree`, which shows the value of each subexpression of a formula.

    `trees_by_system` maps the name of each Run to a pair. Its first item has a tree of subexpressions for
    each table row to show, and its second is the number of rows left out.
    """

    def blocks(_top: int) -> list[Block]:
        all_blocks: list[Block] = []
        for system, (trees, left_out) in trees_by_system.items():
            all_blocks.append(Heading(system, level=1))
            all_blocks += [block for tree in trees for block in _tree_blocks(tree)]
            all_blocks += omitted(left_out)
        return all_blocks

    def entries() -> list[dict[str, Any]]:
        return [
            _node_entry(system, tree, node)
            for system, (trees, _) in trees_by_system.items()
            for tree in trees
            for node in tree.lines
        ]

    def flat_rows() -> list[pl.DataFrame]:
        nested_fields = ("key", "values")
        return [
            one_row(entry | {name: json.dumps(entry[name]) for name in nested_fields}) for entry in entries()
        ]

    return Report(
        blocks=blocks, document=lambda: {"nodes": entries()}, flat_rows=flat_rows, nested_rows=entries
    )


def _tree_blocks(tree: ValueTree) -> list[Block]:
    """Lay out how a formula was evaluated for one table row.

    The heading names the row. Below it, each subexpression gets a line with its value.
    """
    blocks: list[Block] = [Heading(" ".join(str(part) for part in tree.key.values() if part is not None))]
    if tree.samples > 1:
        note = f"sample {tree.sample}, which has the median result of {tree.samples:,}"
        blocks.append(Paragraph([Span(note, "faint")], indent=1))
    rows: list[list[Cell]] = [
        [
            Span(branch + node.node, "plain" if node.depth else "strong"),
            _value_text(node),
            Span("; ".join(filter(None, (node.dimensions, node.remark))), "faint"),
        ]
        for branch, node in zip(_branches(tree.lines), tree.lines, strict=True)
    ]
    return [*blocks, Grid(_COLUMNS, rows)]


def _node_entry(system: str, tree: ValueTree, node: ValueNode) -> dict[str, Any]:
    """Return the JSON object for `node`, one subexpression of a formula, with its value for one table row.

    `tree` is the whole evaluated formula, and says which row that is. `system` is the name of the Run.
    """
    return {
        "system": system,
        "table": tree.table,
        "key": tree.key,
        "sample": tree.sample,
        **asdict(node),
        "value": None if node.dimensions else node.values[0],
    }


def _value_text(node: ValueNode) -> str:
    """Return the value of a formula's subexpression as text. An array is cut short, as in `[1; 2; 3; …]`."""
    texts = [
        ABSENT if value is None else plain(value, digits=_DIGITS) for value in node.values[:_MOST_VALUES]
    ]
    if len(node.values) > _MOST_VALUES:
        texts.append("…")
    text = f"[{'; '.join(texts)}]" if node.dimensions else texts[0]
    return ESTIMATE + text if node.estimated else text


def _branches(nodes: Sequence[ValueNode]) -> list[str]:
    """Return the prefix, such as `│ ├ `, that is printed before each node to draw the nodes as a tree.

    `nodes` are in the order of printing, with each parent before its children.
    """
    branches = []
    continuing_depths: set[int] = set()
    for node in reversed(nodes):
        outer_depths = range(max(1, node.depth - _MOST_STEMS), node.depth)
        branch = "".join("│ " if depth in continuing_depths else "  " for depth in outer_depths)
        if node.depth:
            branch += "├ " if node.depth in continuing_depths else "└ "
        branches.append(branch)
        continuing_depths = {depth for depth in continuing_depths if depth < node.depth} | {node.depth}
    return branches[::-1]

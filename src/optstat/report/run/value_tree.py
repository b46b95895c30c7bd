"""The working of a formula, for people and for programs."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from optstat.formulas.value_tree import ValueNode, ValueTree
from optstat.model.numbers import one_row
from optstat.model.text.figures import ABSENT, ESTIMATE, plain
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted

_VALUES_SHOWN, _DEEPEST = 3, 16


def working_blocks(system: str, workings: Sequence[ValueTree], more: int) -> list[Block]:
    blocks: list[Block] = [Heading(system, level=1)]
    columns = [GridColumn("", "word"), GridColumn(""), GridColumn("", "prose")]
    for working in workings:
        blocks.append(Heading(" ".join(str(part) for part in working.key.values() if part is not None)))
        if working.samples > 1:
            which = f"sample {working.sample}, which has the median result of {working.samples:,}"
            blocks.append(Paragraph([Span(which, "faint")], indent=1))
        rows: list[list[Cell]] = [
            [
                Span(branch + line.node, "plain" if line.depth else "strong"),
                _shown(line),
                Span("; ".join(filter(None, (line.dimensions, line.remark))), "faint"),
            ]
            for branch, line in zip(_branches(working.lines), working.lines, strict=True)
        ]
        blocks.append(Grid(columns, rows))
    return blocks + omitted(more)


def working_entries(system: str, workings: Sequence[ValueTree]) -> list[dict[str, Any]]:
    """An object for each node, a parent before its children."""
    return [
        {
            "system": system,
            "table": working.table,
            "key": working.key,
            "sample": working.sample,
            **asdict(line),
        }
        | {"value": None if line.dimensions else line.values[0]}
        for working in workings
        for line in working.lines
    ]


def working_frames(entries: Sequence[dict[str, Any]]) -> list[pl.DataFrame]:
    return [
        one_row(entry | {name: json.dumps(entry[name]) for name in ("key", "values")}) for entry in entries
    ]


def _shown(line: ValueNode) -> str:
    texts = [ABSENT if value is None else plain(value, digits=9) for value in line.values[:_VALUES_SHOWN]]
    text = (
        f"[{'; '.join(texts + ['…'] * (len(line.values) > _VALUES_SHOWN))}]" if line.dimensions else texts[0]
    )
    return ESTIMATE * line.estimated + text


def _branches(lines: Sequence[ValueNode]) -> list[str]:
    """From the bottom up, since a stem goes on only if a sibling follows."""
    branches, goes_on = [], set[int]()
    for line in reversed(lines):
        stems = (
            "│ " if depth in goes_on else "  " for depth in range(max(1, line.depth - _DEEPEST), line.depth)
        )
        branches.append("".join(stems) + ("├ " if line.depth in goes_on else "└ ") * bool(line.depth))
        goes_on = {depth for depth in goes_on if depth < line.depth} | {line.depth}
    return branches[::-1]

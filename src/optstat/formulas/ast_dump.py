"""The tree as rocprofiler-sdk printed it in 2024, to the byte."""

import json

from optstat.formulas.parsing import parse
from optstat.formulas.tree import (
    AMD_DIMENSIONS,
    Accumulate,
    Binary,
    Node,
    Number,
    Reduce,
    Reference,
    Select,
    Source,
    bottom_up,
    children,
)

_OPERATORS = {"+": "ADDITION", "-": "SUBTRACTION", "*": "MULTIPLY", "/": "DIVIDE"}
_MOST_INDEXES = 10_000


def ast_dump(source: Source) -> str:
    dumps: dict[Node, str] = {}
    for node in bottom_up(root := parse(source)):
        kind = _OPERATORS[node.operator.text] if isinstance(node, Binary) else type(node).__name__.upper()
        reduced = [_number(word.text) for word in node.dimensions] if isinstance(node, Reduce) else []
        fields = {
            "Type": f'"{kind}_NODE"',
            "REDUCE_OP": json.dumps(node.operation.text if isinstance(node, Reduce) else ""),
            "ACCUMULATE_OP": json.dumps(node.mode if isinstance(node, Accumulate) else "NONE"),
            "Value": _value(node),
            "Counter_Set": f"[{','.join(map(dumps.pop, children(node)))}]",
            "Reduce_Dimension_Set": _strings(reduced),
            "Select_Dimension_Set": _strings(_selected(node, source) if isinstance(node, Select) else []),
        }
        dumps[node] = "{" + ", ".join(f'"{key}":{text}' for key, text in fields.items() if text) + "}"
    return dumps[root]


def _value(node: Node) -> str | None:
    match node:
        case Number(_, value):
            return json.dumps(int(value) if value == int(value) and abs(value) < 2**63 else value)
        case Reference(_, name):
            return json.dumps(name)
        case Accumulate(_, counter, _):
            return json.dumps(counter.text)
    return None


def _selected(node: Select, source: Source) -> list[str]:
    """That revision had no lists, so each index is an item of its own."""
    if sum(len(part) for pick in node.picks for part in pick.ranges) > _MOST_INDEXES:
        raise source.error("index_out_of_range", "too many indexes to print", node.span)
    return [f"{_number(p.dimension.text)},{index}" for p in node.picks for part in p.ranges for index in part]


def _number(dimension: str) -> str:
    return str(AMD_DIMENSIONS.index(dimension)) if dimension in AMD_DIMENSIONS else dimension


def _strings(items: list[str]) -> str:
    return json.dumps(list(dict.fromkeys(items)), separators=(",", ":"))

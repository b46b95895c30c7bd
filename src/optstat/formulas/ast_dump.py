"""Print the syntax tree of a formula as rocprofiler-sdk printed it in 2024, to the byte."""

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
    """Parse a formula, and return its syntax tree as one line of JSON in rocprofiler-sdk's format."""
    dumps: dict[Node, str] = {}
    for node in bottom_up(root := parse(source)):
        kind = _OPERATORS[node.operator.text] if isinstance(node, Binary) else type(node).__name__.upper()
        reduced = (
            [_dimension_number(word.text) for word in node.dimensions] if isinstance(node, Reduce) else []
        )
        fields = {
            "Type": f'"{kind}_NODE"',
            "REDUCE_OP": json.dumps(node.operation.text if isinstance(node, Reduce) else ""),
            "ACCUMULATE_OP": json.dumps(node.mode if isinstance(node, Accumulate) else "NONE"),
            "Value": _leaf_value(node),
            "Counter_Set": f"[{','.join(map(dumps.pop, children(node)))}]",
            "Reduce_Dimension_Set": _json_set(reduced),
            "Select_Dimension_Set": _json_set(
                _selected_indexes(node, source) if isinstance(node, Select) else []
            ),
        }
        dumps[node] = "{" + ", ".join(f'"{key}":{text}' for key, text in fields.items() if text) + "}"
    return dumps[root]


def _leaf_value(node: Node) -> str | None:
    """Return the number or the name in a leaf node as JSON, or None for any other node."""
    match node:
        case Number(_, value):
            return json.dumps(int(value) if value == int(value) and abs(value) < 2**63 else value)
        case Reference(_, name):
            return json.dumps(name)
        case Accumulate(_, counter, _):
            return json.dumps(counter.text)
    return None


def _selected_indexes(node: Select, source: Source) -> list[str]:
    """Return a text `DIMENSION,INDEX` for each index that a `select` picks, with ranges expanded.

    This is how AMD's rocprofiler-sdk prints a select, with the dimension as a number. If there are too many
    indexes to print, raise an error that points into the formula `source`.
    """
    if sum(len(part) for pick in node.picks for part in pick.ranges) > _MOST_INDEXES:
        raise source.error("index_out_of_range", "too many indexes to print", node.span)
    return [
        f"{_dimension_number(pick.dimension.text)},{index}"
        for pick in node.picks
        for part in pick.ranges
        for index in part
    ]


def _dimension_number(dimension: str) -> str:
    """Return AMD's number for a dimension as text, or its name if it is not one of AMD's."""
    return str(AMD_DIMENSIONS.index(dimension)) if dimension in AMD_DIMENSIONS else dimension


def _json_set(items: list[str]) -> str:
    """Return the distinct items as a JSON list without blanks."""
    return json.dumps(list(dict.fromkeys(items)), separators=(",", ":"))

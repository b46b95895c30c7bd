"""A formula as a tree, and the errors that point into its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from optstat.model.errors import OptstatError

Dialect = Literal["optstat", "amd"]
Span = tuple[int, int]
# A dimension's place here is its number in AMD's dump of the tree.
AMD_DIMENSIONS = tuple(
    f"DIMENSION_{name}"
    for name in ("NONE", "XCC", "AID", "SHADER_ENGINE", "AGENT", "SHADER_ARRAY", "WGP", "INSTANCE")
)
_EXCERPT = 90


@dataclass(frozen=True)
class Word:
    text: str
    span: Span


@dataclass(frozen=True, eq=False)
class Number:
    span: Span
    value: float


@dataclass(frozen=True, eq=False)
class Reference:
    span: Span
    name: str


@dataclass(frozen=True, eq=False)
class Binary:
    span: Span
    operator: Word
    left: "Node"
    right: "Node"


@dataclass(frozen=True, eq=False)
class Reduce:
    """Without `dimensions`, all are removed."""

    span: Span
    operand: "Node"
    operation: Word
    dimensions: tuple[Word, ...]


@dataclass(frozen=True)
class Pick:
    """`written` is the text of the indexes, with its brackets if it has any."""

    dimension: Word
    ranges: tuple[range, ...]
    written: Word


@dataclass(frozen=True, eq=False)
class Select:
    span: Span
    operand: "Node"
    picks: tuple[Pick, ...]


@dataclass(frozen=True, eq=False)
class Accumulate:
    span: Span
    counter: Word
    mode: str


Node = Number | Reference | Binary | Reduce | Select | Accumulate


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Binary):
        return node.left, node.right
    return (node.operand,) if isinstance(node, Reduce | Select) else ()


def bottom_up(root: Node) -> Iterator[Node]:
    """Each node after its children. A long sum is a deep tree, so nothing here recurses."""
    order, waiting = [], [root]
    while waiting:
        order.append(node := waiting.pop())
        waiting += children(node)
    return reversed(order)


@dataclass(frozen=True)
class Source:
    """A formula's text. `origin` says where it was written, such as `-e density`."""

    text: str
    origin: str
    dialect: Dialect

    def error(self, kind: str, cause: str, span: Span, lacking: Sequence[str] = ()) -> "FormulaError":
        start = max(span[0] - _EXCERPT * 2 // 3, 0) if len(self.text) > _EXCERPT else 0
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : start + _EXCERPT])
        line = f"{'...' * bool(start)}{shown}{'...' * (start + _EXCERPT < len(self.text))}"
        before = span[0] - start + 3 * bool(start)
        carets = " " * before + "^" * max(min(span[1] - span[0], len(line) - before), 1)
        return FormulaError(kind, self.origin, cause, (f"  {line}", f"  {carets}"), lacking)


class FormulaError(OptstatError):
    """`lacking` names the inputs that would cure it."""

    def __init__(
        self, kind: str, origin: str, cause: str, excerpt: Sequence[str], lacking: Sequence[str]
    ) -> None:
        super().__init__(f"{origin}: {cause}", excerpt)
        self.kind, self.origin, self.cause, self.lacking = kind, origin, cause, tuple(lacking)

"""Define the syntax tree of a formula, and the errors that point into its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from optstat.model.errors import OptstatError

Dialect = Literal["optstat", "amd"]
TextRange = tuple[int, int]  # These are the start and the exclusive end of a piece of a formula's text.
# A dimension's place here is its number in AMD's dump of the tree.
AMD_DIMENSIONS = tuple(
    f"DIMENSION_{name}"
    for name in ("NONE", "XCC", "AID", "SHADER_ENGINE", "AGENT", "SHADER_ARRAY", "WGP", "INSTANCE")
)
_EXCERPT_CHARACTERS = 90
_ELLIPSIS = "..."


@dataclass(frozen=True)
class Word:
    """A Word is a name or an operator in a formula, with its place in the text."""

    text: str
    span: TextRange


@dataclass(frozen=True, eq=False)
class Number:
    """A Number is a node for a literal number."""

    span: TextRange
    value: float


@dataclass(frozen=True, eq=False)
class Reference:
    """A Reference is a node for the name of a metric, a constant or another formula."""

    span: TextRange
    name: str


@dataclass(frozen=True, eq=False)
class Binary:
    """A Binary is a node that applies one of `+ - * /` to two operands."""

    span: TextRange
    operator: Word
    left: "Node"
    right: "Node"


@dataclass(frozen=True, eq=False)
class Reduce:
    """A Reduce is a node for `reduce(X,sum)`, which combines the operand's values along some dimensions.

    If `dimensions` is empty, all the dimensions are combined and one value remains.
    """

    span: TextRange
    operand: "Node"
    operation: Word
    dimensions: tuple[Word, ...]


@dataclass(frozen=True)
class Pick:
    """A Pick is one `DIMENSION=[indexes]` in a `select`.

    `ranges` holds the chosen indexes, and `written` is their text, with its brackets if it has any.
    """

    dimension: Word
    ranges: tuple[range, ...]
    written: Word


@dataclass(frozen=True, eq=False)
class Select:
    """A Select is a node for `select(X,[...])`, which keeps only some indexes of the operand's dimensions."""

    span: TextRange
    operand: "Node"
    picks: tuple[Pick, ...]


@dataclass(frozen=True, eq=False)
class Accumulate:
    """An Accumulate is a node for `accumulate(X,MODE)`, a counter that an AMD GPU adds up in hardware."""

    span: TextRange
    counter: Word
    mode: str


Node = Number | Reference | Binary | Reduce | Select | Accumulate


def children(node: Node) -> tuple[Node, ...]:
    """Return the operands of a node, from left to right. A leaf has none."""
    if isinstance(node, Binary):
        return node.left, node.right
    return (node.operand,) if isinstance(node, Reduce | Select) else ()


def bottom_up(root: Node) -> Iterator[Node]:
    """Return an iterator over all the nodes of a tree, in which each node comes after its children.

    A long sum is a deep tree, so this does not recurse.
    """
    order = []
    waiting = [root]
    while waiting:
        order.append(node := waiting.pop())
        waiting += children(node)
    return reversed(order)


@dataclass(frozen=True)
class Source:
    """A Source holds the text of a formula and its dialect.

    `origin` says in messages where the formula was written, such as `formula density`.
    """

    text: str
    origin: str
    dialect: Dialect

    def error(self, kind: str, cause: str, span: TextRange, lacking: Sequence[str] = ()) -> "FormulaError":
        """Return an error that states the `cause` and shows the formula with carets under `span`.

        `kind` classifies the fault for programs, such as "syntax". `lacking` names any missing inputs that
        caused it. A long formula is cut to the part around the span.
        """
        start = 0
        if len(self.text) > _EXCERPT_CHARACTERS:
            start = max(span[0] - _EXCERPT_CHARACTERS * 2 // 3, 0)
        end = start + _EXCERPT_CHARACTERS
        shown = "".join(character if character.isprintable() else " " for character in self.text[start:end])
        prefix = _ELLIPSIS if start else ""
        suffix = _ELLIPSIS if end < len(self.text) else ""
        line = prefix + shown + suffix
        before = len(prefix) + span[0] - start
        carets = " " * before + "^" * max(min(span[1] - span[0], len(line) - before), 1)
        return FormulaError(kind, self.origin, cause, (f"  {line}", f"  {carets}"), lacking)


class FormulaError(OptstatError):
    """A FormulaError says why a formula cannot be parsed or computed.

    `kind` classifies the fault for programs, such as `syntax` or `missing_input`. `origin` says where the
    formula was written. `lacking` names the missing inputs that would cure the fault.
    """

    def __init__(
        self, kind: str, origin: str, cause: str, excerpt: Sequence[str], lacking: Sequence[str]
    ) -> None:
        super().__init__(f"{origin}: {cause}", excerpt)
        self.kind = kind
        self.origin = origin
        self.cause = cause
        self.lacking = tuple(lacking)

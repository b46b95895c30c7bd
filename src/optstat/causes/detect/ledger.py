"""A cause, and the accounts that keep each byte from being charged to two of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.functions.names import demangled, without_brackets
from optstat.code.source.disassembly import Instruction

_LONGEST_NAME = 40


@dataclass(frozen=True)
class Cause:
    """`bytes` is None where the code does not show how many are due to it."""

    kind: str
    sentence: str
    bytes: int | None = None
    subject: str | None = None  # the function that was inlined


@dataclass(eq=False)
class Ledger:
    base: FunctionCode
    head: FunctionCode
    _charged: set[Instruction] = field(default_factory=set)

    @property
    def has_places(self) -> bool:
        return self.base.function.has_places and self.head.function.has_places

    @property
    def has_remarks(self) -> bool:
        return self.base.remarks is not None and self.head.remarks is not None

    def both_ways(self) -> Iterator[tuple[bool, FunctionCode, FunctionCode]]:
        """Whether the first is the head; a side that has something; and the side that lacks it."""
        yield True, self.head, self.base
        yield False, self.base, self.head

    def open(self, code: FunctionCode) -> list[Instruction]:
        return [instruction for instruction in code.function.instructions if instruction not in self._charged]

    def charge(self, belongs: Callable[[Instruction], object]) -> int:
        """The change in bytes of the instructions that belong, and that no cause had yet."""
        old, new = (list(filter(belongs, self.open(code))) for code in (self.base, self.head))
        self._charged.update(old, new)
        return sum(instruction.size for instruction in new) - sum(instruction.size for instruction in old)


def quoted(symbol: str) -> str:
    name = demangled(symbol) or symbol
    return f"`{name if len(name) <= _LONGEST_NAME else without_brackets(name)}`"


def in_bytes(change: int) -> str:
    return f"{change:+,} byte{'s' * (abs(change) != 1)}" if change else "0 bytes"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")

"""A Cause, and the Ledger that keeps each instruction from being counted under two causes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.source.disassembly import Instruction


@dataclass(frozen=True)
class Cause:
    """A Cause is one reason why a function's code changed."""

    kind: str  # such as `inlining`; the machine output has it, and `--why` groups by it
    sentence: str  # for people, without a full stop
    bytes: int | None = None  # the change of size due to it, or None if the code does not show that
    inlined: str | None = None  # for inlining, the symbol of the function that was inlined


@dataclass(eq=False)
class Ledger:
    """A Ledger holds both versions of a function, and records which instructions a cause has claimed."""

    base: FunctionCode
    head: FunctionCode
    _claimed: set[Instruction] = field(default_factory=set)

    @property
    def sides(self) -> tuple[FunctionCode, FunctionCode]:
        return self.base, self.head

    @property
    def has_places(self) -> bool:
        """Whether the source lines of the instructions are known on both sides."""
        return self.base.function.has_places and self.head.function.has_places

    @property
    def has_remarks(self) -> bool:
        """Whether the compilers of both sides could be asked for their remarks."""
        return self.base.remarks is not None and self.head.remarks is not None

    def both_ways(self) -> Iterator[tuple[bool, FunctionCode, FunctionCode]]:
        """Yield (True, head, base), then (False, base, head).

        A detector looks for what the first side has and the second lacks, and so finds gains and losses.
        """
        yield True, self.head, self.base
        yield False, self.base, self.head

    def unclaimed(self, code: FunctionCode) -> list[Instruction]:
        """Return the instructions of one side that no cause has claimed yet."""
        return [instruction for instruction in code.function.instructions if instruction not in self._claimed]

    def claim(self, belongs: Callable[[Instruction], object]) -> int:
        """Claim the instructions of both sides that pass the test and that no cause has yet.

        Returns the bytes claimed in the head, less those claimed in the base.
        """
        old, new = (list(filter(belongs, self.unclaimed(code))) for code in self.sides)
        self._claimed.update(old, new)
        return sum(instruction.size for instruction in new) - sum(instruction.size for instruction in old)

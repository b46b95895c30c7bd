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
        """Whether the compiler's optimisation remarks are available for both the base and the head.

        An empty list of remarks counts as available.
        """
        return self.base.remarks is not None and self.head.remarks is not None

    def both_ways(self) -> Iterator[tuple[bool, FunctionCode, FunctionCode]]:
        """Yield (True, head, base) and then (False, base, head), for a function's two versions.

        The flag says whether the first of the two is the head. A loop over this can look for what one version
        has and the other lacks, and so find both what was gained and what was lost.
        """
        yield True, self.head, self.base
        yield False, self.base, self.head

    def unclaimed(self, code: FunctionCode) -> list[Instruction]:
        """Return the instructions of `code` that are not yet attributed to a cause of the change."""
        return [instruction for instruction in code.function.instructions if instruction not in self._claimed]

    def claim(self, belongs: Callable[[Instruction], object]) -> int:
        """Attribute to a cause the instructions, in both base and head, for which `belongs` is true.

        Return their bytes in the head less their bytes in the base. Instructions that an earlier call has
        claimed are skipped, so that none counts under two causes.
        """
        old, new = (list(filter(belongs, self.unclaimed(code))) for code in self.sides)
        self._claimed.update(old, new)
        return sum(instruction.size for instruction in new) - sum(instruction.size for instruction in old)

"""Find the variable that an address belongs to."""

from bisect import bisect_right
from collections.abc import Iterable

from optstat.code.containers.image import GLOBAL_SCOPE, Symbol
from optstat.code.decode.instructions import Use

# How far outside an array a pointer, and the base of an indexed access, may be expected to lie.
_POINTER_SLACK, _INDEX_SLACK = 16, 64


class Variables:
    def __init__(self, variables: Iterable[Symbol]) -> None:
        # Of aliases the largest wins, then the first by name.
        ordered = sorted(variables, key=lambda v: (v.address, -v.size, v.name), reverse=True)
        self._variables = list({variable.address: variable for variable in ordered}.values())[::-1]
        self._starts = [variable.address for variable in self._variables]

    def around(self, address: int) -> Symbol | None:
        before, _ = self._neighbours(address)
        return before if before and address < before.address + before.size else None

    def near(self, address: int) -> Symbol | None:
        before, after = self._neighbours(address)
        gaps = [(address - before.address - before.size, before)] if before else []
        gaps += [(after.address - address, after)] if after else []
        gap, variable = min(gaps, key=lambda pair: pair[0], default=(_INDEX_SLACK, None))
        return variable if gap < _INDEX_SLACK else None

    def is_on_a_seam(self, holder: Symbol, address: int, use: int) -> bool:
        """Whether an address near the end of `holder` may be meant for what the linker put after it.

        `table[i - 1]` compiles to an address just before `table`. Statics of one source stay together.
        """
        _, after = self._neighbours(address)
        slack = _INDEX_SLACK if use == Use.TABLE else _POINTER_SLACK
        stay_together = after is not None and after.scope == holder.scope != GLOBAL_SCOPE
        return (
            address > holder.address and holder.address + holder.size - address <= slack and not stay_together
        )

    def _neighbours(self, address: int) -> tuple[Symbol | None, Symbol | None]:
        index = bisect_right(self._starts, address)
        before = self._variables[index - 1] if index else None
        return before, self._variables[index] if index < len(self._starts) else None

"""Find the variable that an address belongs to."""

from bisect import bisect_right
from collections.abc import Iterable

from optstat.code.containers.image import GLOBAL_SCOPE, Symbol
from optstat.code.decode.instructions import Use

_POINTER_SLACK = 16  # A pointer may be expected to lie this many bytes outside its array.
_INDEX_SLACK = 64  # The base of an indexed access may lie this many bytes outside.


class Variables:
    """A Variables is an index of variables by address, which keeps one variable for each address."""

    def __init__(self, variables: Iterable[Symbol]) -> None:
        # Among the variables at one address the largest wins, and then the first by name.
        ordered = sorted(
            variables, key=lambda symbol: (symbol.address, -symbol.size, symbol.name), reverse=True
        )
        self._variables = list({variable.address: variable for variable in ordered}.values())[::-1]
        self._starts = [variable.address for variable in self._variables]

    def around(self, address: int) -> Symbol | None:
        """Return the variable whose bytes include the address, or None."""
        before, _ = self._neighbours(address)
        return before if before and address < before.address + before.size else None

    def near(self, address: int) -> Symbol | None:
        """Return the variable that is closest to the address, or None if none is less than 64 bytes away."""
        before, after = self._neighbours(address)
        gaps = [(address - before.address - before.size, before)] if before else []
        gaps += [(after.address - address, after)] if after else []
        gap, variable = min(gaps, key=lambda pair: pair[0], default=(_INDEX_SLACK, None))
        return variable if gap < _INDEX_SLACK else None

    def is_on_a_seam(self, holder: Symbol, address: int, use: int) -> bool:
        """Return whether `address` is so near the end of `holder` that it may stand for the next variable.

        `holder` is the variable that contains `address`. For example, `table[i - 1]` compiles to an address
        just before `table`, which lies in the previous variable. "Near" means in the last 64 bytes if `use`
        is `Use.TABLE` (an indexed access), and otherwise in the last 16.

        Always return False for the first byte of `holder`. Also return False if `holder` and the next
        variable are both static in the same source file, because the linker keeps such variables together.
        """
        _, after = self._neighbours(address)
        slack = _INDEX_SLACK if use == Use.TABLE else _POINTER_SLACK
        stay_together = after is not None and after.scope == holder.scope != GLOBAL_SCOPE
        return (
            address > holder.address and holder.address + holder.size - address <= slack and not stay_together
        )

    def _neighbours(self, address: int) -> tuple[Symbol | None, Symbol | None]:
        """Return the last variable that starts at or before the address, and the one that starts next."""
        index = bisect_right(self._starts, address)
        before = self._variables[index - 1] if index else None
        return before, self._variables[index] if index < len(self._starts) else None

"""Look up what the table of functions and the machine code say of a function that a profile names."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from optstat.causes.detect.function_rows import FunctionRow, function_rows
from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing, pair_tables
from optstat.compare.match.row_identity import BASE_ROW
from optstat.model.catalog import traits_of

if TYPE_CHECKING:
    from optstat.causes.rebuild.run_code import RunCode

# Where gcc inlines only the start of a function, the caller still calls the rest of it, under this suffix.
_SPLIT_OFF = ".part"


@dataclass(eq=False)
class ProgramCode:
    """A ProgramCode answers questions on the code of both sides of a comparison, by a function's name."""

    comparison: Comparison
    _calls: dict[tuple[str, int], Counter[str] | None] = field(default_factory=dict)
    _rows: dict[str, list[FunctionRow]] = field(default_factory=dict)

    def rows(self, name: str, binary: str | None = None) -> list[FunctionRow]:
        """Return the rows of the functions called `name`. Statics of different files may share a name.

        If the module of some of them names `binary`, only those are returned.
        """
        if name not in self._rows:
            pairing = self._pairing
            pairs = pairing.pairs.filter(self._names == name) if pairing else None
            self._rows[name] = list(function_rows(pairing, pairs)) if pairing and pairs is not None else []
        rows, file = self._rows[name], (binary or "").rpartition("/")[2]
        return [
            row for row in rows if file and file == row.module.partition("(")[0].rpartition("/")[2]
        ] or rows

    def state(self, name: str, binary: str | None = None) -> str | None:
        """Return how a function's code compares: same, changed, only_base, only_head, or None if unknown."""
        rows = self.rows(name, binary)
        if not rows:
            return None
        for side, state in enumerate(("only_head", "only_base")):
            if all(row.sizes[side] is None for row in rows):
                return state
        if any(row.same_code is False or row.change for row in rows):
            return "changed"
        return "same" if all(row.same_code for row in rows) else None

    def size(self, name: str, side: int) -> int:
        """Return the bytes of a function in the base (0) or the head (1), which are 0 if that has none."""
        return sum(row.sizes[side] or 0 for row in self.rows(name))

    def calls(self, name: str, side: int) -> Counter[str] | None:
        """Count a function's call sites by callee, in the base (0) or the head (1).

        Return None if that side lacks the function, or its machine code cannot be read.
        """
        if (name, side) not in self._calls:
            self._calls[name, side] = self._counted_calls(name, side)
        return self._calls[name, side]

    def _counted_calls(self, name: str, side: int) -> Counter[str] | None:
        counts = None
        for row in self.rows(name):
            if row.sizes[side] is not None:
                function = self._sides[side].disassembly(row.modules[side], row.names[side])
                if function and function.pieces:
                    whole = (each for each in function.instructions if not each.text.endswith(_SPLIT_OFF))
                    counts = Counter(each.callee for each in whole if each.callee) + (counts or Counter())
        if counts is None or side == 1:
            return counts
        return Counter({self._renamed.get(callee, callee): count for callee, count in counts.items()})

    @cached_property
    def _pairing(self) -> Pairing | None:
        """The paired table of functions, whether or not the user chose it. It is None if a side has none."""
        base, head = self.comparison.internal.runs
        for name in head.tables.keys() & base.tables.keys():
            has_keys = all({"module", "name"} <= set(run.tables[name].keys) for run in (base, head))
            if traits_of(name).holds_functions and has_keys:
                return pair_tables(base, head, name)
        return None

    @cached_property
    def _names(self) -> pl.Series:
        assert self._pairing
        return self._pairing.labels(self._pairing.pairs, ["name"]).to_series()

    @cached_property
    def _renamed(self) -> dict[str, str]:
        """The head's name of each function that the base calls otherwise, as with another hash of Rust's."""
        assert self._pairing
        old = self._pairing.base.rows["name"].gather(self._pairing.pairs[BASE_ROW])
        return dict(pl.DataFrame({"old": old, "new": self._names}).filter(old != self._names).rows())

    @cached_property
    def _sides(self) -> "tuple[RunCode, RunCode]":
        # This module loads the disassemblers, which two profiles do not need.
        from optstat.causes.rebuild.run_code import sides_of

        return sides_of(self.comparison.internal.runs, [])

"""The two sources that show where a call went away: the machine code, and a profile's counts of calls."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from optstat.causes.hotspots.costs import Costs
from optstat.causes.hotspots.program_code import ProgramCode
from optstat.model.query.breakdowns import CALLEES, callees_in
from optstat.model.table import Table

_MOST_TRIED = 200  # of the hottest functions, to see whether any machine code is there


class CallGraph(Protocol):
    """A CallGraph says what the functions of the base (`side` 0) and of the head (1) call, by their names."""

    @property
    def slack(self) -> float:
        """The part by which a number of calls may fall without saying anything."""

    def calls(self, name: str, side: int) -> Counter[str] | None:
        """Count a function's calls by callee. Return None if the side lacks it, or if that is unknown."""

    def has(self, name: str, side: int) -> bool:
        """Return whether the side has a function of this name."""

    def may_differ(self, name: str) -> bool:
        """Return whether both sides have the function, and its code is not known to be the same."""

    def is_larger(self, name: str, side: int) -> bool | None:
        """Return whether a function has more code on this side than on the other, or None if unknown."""


@dataclass(frozen=True)
class CallSites:
    """A CallSites is the CallGraph of the machine code, which counts the places that make a call."""

    code: ProgramCode
    slack: float = 0

    def calls(self, name: str, side: int) -> Counter[str] | None:
        return self.code.calls(name, side)

    def has(self, name: str, side: int) -> bool:
        return self.code.size(name, side) > 0

    def may_differ(self, name: str) -> bool:
        return self.code.state(name) == "changed"

    def is_larger(self, name: str, side: int) -> bool | None:
        return self.code.size(name, side) > self.code.size(name, 1 - side)


@dataclass(frozen=True)
class CountedCalls:
    """A CountedCalls is the CallGraph of two profiles, which counts the calls that were executed."""

    tables: tuple[Table, Table]  # one workload's rows, which are the same on both sides
    costs: Costs
    slack: float = 0.1

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.tables[1].rows["name"])}

    def calls(self, name: str, side: int) -> Counter[str] | None:
        if not self.has(name, side):
            return None
        table, places = self.tables[side], self._places
        binaries, made = table.info("binary"), callees_in(table.info(CALLEES)[places[name]])
        # No compiler inlines the code of another binary.
        own = (each for each in made if each in places and binaries[places[each]] == binaries[places[name]])
        return Counter({callee: made[callee] for callee in own})

    def has(self, name: str, side: int) -> bool:
        return name in self._places and bool(self.costs.means[side][self._places[name]])

    def may_differ(self, name: str) -> bool:
        return self.has(name, 0) and self.has(name, 1)

    def is_larger(self, name: str, side: int) -> bool | None:
        return None


def call_graph_of(tables: tuple[Table, Table], costs: Costs, code: ProgramCode) -> CallGraph | None:
    """Return the best call graph that there is for one workload's `tables`, or None if there is none."""
    hottest = tables[1].rows["name"].gather(costs.weights.argsort()[::-1][:_MOST_TRIED])
    if all(any(code.calls(name, side) is not None for name in hottest) for side in (0, 1)):
        return CallSites(code)
    return CountedCalls(tables, costs) if all(table.info(CALLEES).count() for table in tables) else None

"""Give each round of a project's measurement a layout of every side. docs/layouts.md has the rules."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from optstat.measure.layouts.layout import ONE_LAYOUT, Layout
from optstat.measure.layouts.rota import FEWEST_LAYOUTS, Rota
from optstat.measure.layouts.side_layouts import SideLayouts
from optstat.measure.process.processes import Launcher
from optstat.model.meta import layouts_meta

if TYPE_CHECKING:
    from optstat.measure.project.sides import Side

_MOST_STORED_BYTES = 2 << 30  # for the layouts of all sides, unless their number was given
_LONGEST_LINK_SECONDS = 24 * 3600


class Layouts:
    """A Layouts object links the sides that were built in many ways, and says which way each round takes.

    `wanted` is the number of layouts, and 1 stands for the files as they were built. With None there are as
    many as are cheap, given that the rounds have `budget` seconds. No side's tree may be in place when this
    is made, or when `for_round` is called.
    """

    def __init__(
        self, sides: Sequence["Side"], wanted: int | None, launcher: Launcher, budget: float = 60
    ) -> None:
        self._names = [side.name for side in sides if side.status == "ok"]
        self._rota = Rota(wanted)
        # Even a short budget should not leave a small program with one layout.
        patience = _LONGEST_LINK_SECONDS if wanted else max(budget, 60)
        self._sides = {
            side.name: SideLayouts(side, launcher, patience)
            for side in sides
            if side.status == "ok" and wanted != 1
        }
        for layouts in self._sides.values():
            layouts.layout(0)
            if layouts.seconds * FEWEST_LAYOUTS * len(self._sides) > patience:
                layouts.give_up(f"takes {layouts.seconds:.0f} s to link, and --layouts was not given")

    def for_round(self, number: int) -> dict[str, Layout]:
        """Return the layout of each side for a round, by the side's name, and link those that are new."""
        if self._rota.wanted == 1:
            return dict.fromkeys(self._names, Layout())
        layout = self._rota.layout_of(number)
        with self._rota.linking():
            layouts = {name: side.layout(layout) for name, side in self._sides.items()}
        if not self._rota.wanted:
            self._rota.is_full = sum(side.stored_bytes for side in self._sides.values()) > _MOST_STORED_BYTES
        return layouts

    def units(self, rounds: Sequence[int]) -> list[int]:
        """Return for each of these rounds a number that it shares with the rounds of the same layout.

        Where layouts are turned off, each round is a unit of its own.
        """
        return list(rounds) if self._rota.wanted == 1 else [self._rota.layout_of(each) for each in rounds]

    def reject(self, side_name: str, layout: Layout, reason: str) -> None:
        """Give up a layout in which a side misbehaved. `for_round` then has another in its place.

        The first rejection keeps the side's objects in their order, and the next leaves its files as
        built. A layout that is given without its files rejects only the padding of the environment. `reason`
        is a clause for the warning.
        """
        if side_name in self._sides:
            self._sides[side_name].reject(layout, reason)

    def meta(self, side_name: str) -> dict[str, Any]:
        """Return the fields of a side's meta that declare in which layout each of its samples was taken."""
        side = self._sides.get(side_name)
        return layouts_meta(self._rota.of_rounds, is_relinked=side is not None and side.is_relinked)

    def warnings(self, side_name: str) -> list[str]:
        """Return warnings about a side's files that have one layout, or whose objects keep their order."""
        if self._rota.wanted == 1:
            return [ONE_LAYOUT] if side_name in self._names else []
        return self._sides[side_name].warnings() if side_name in self._sides else []

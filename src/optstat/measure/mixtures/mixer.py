"""Link a project's programs with some objects from the head, and the others from the base."""

import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from optstat.code.functions.call_graph import reached_from
from optstat.measure.layouts.layout import Layout, padded_environment
from optstat.measure.layouts.link_command import LinkError
from optstat.measure.mixtures.object_files import ObjectFile, companions
from optstat.measure.mixtures.side_links import LINK_SECONDS, open_links
from optstat.measure.process.processes import Launcher
from optstat.measure.project.shelf import remove_tree
from optstat.measure.project.sides import Side

BASE, HEAD = 0, 1


@dataclass(frozen=True)
class Mixture:
    """A Mixture says where each object of a program comes from."""

    host: int  # the side whose link commands and whose tree are used
    from_head: frozenset[str] = frozenset()  # the other files come from the base
    recompiled: frozenset[tuple[str, ObjectFile]] = frozenset()  # these stand in for the head's objects
    link_flags: frozenset[tuple[str, ...]] = (
        frozenset()
    )  # these are added or dropped, as the other side has it


class Mixer:
    """A Mixer links Mixtures of the artifacts and shared libraries of two parked `sides`.

    `differing` has the files whose objects differ, each after those that it needs. `why_closed` has a clause
    on each linked file that stays as its side built it.
    """

    def __init__(self, sides: Sequence[Side], launcher: Launcher) -> None:
        self.sides, self._launcher = sides, launcher
        opened = [open_links(side, launcher) for side in sides]
        self.why_closed = {
            f"{name} of {side.name}": why
            for side, (_, closed) in zip(sides, opened, strict=True)
            for name, why in closed.items()
        }
        shared = opened[BASE][0].keys() & opened[HEAD][0].keys()
        if not self.why_closed:
            self.why_closed = {
                f"{name} of {side.name}": "is not linked on the other side"
                for side, (links, _) in zip(sides, opened, strict=True)
                for name in links.keys() - shared
            }
        self.links = [{name: link for name, link in links.items() if name in shared} for links, _ in opened]
        self.objects = [
            {name: file for link in links.values() for name, file in link.objects.items()}
            for links in self.links
        ]
        self._needs = companions(*self.objects)
        differing = {
            name
            for key in shared
            for name, _ in self.links[BASE][key].objects.items() ^ self.links[HEAD][key].objects.items()
        }
        self.differing = sorted(differing, key=lambda name: (len(reached_from(self._needs, [name])), name))
        self.shuffles = True  # If not, a layout only pads the objects, and leaves the environment alone.
        self._chance = random.Random()

    def mixture(
        self, host: int, names: Iterable[str], recompiled: Mapping[str, ObjectFile] | None = None
    ) -> Mixture:
        """Return the Mixture in which these files, and all that they need to link, come from the head."""
        others = {each for each in (recompiled or {}).items() if each[1] != self.objects[HEAD].get(each[0])}
        chosen = frozenset(reached_from(self._needs, names)).intersection(self.differing)
        return Mixture(host, chosen, frozenset(others))

    def link_flags(self, side: int) -> list[tuple[str, ...]]:
        """Return the flags that a link has on this side only."""
        return list(
            dict.fromkeys(
                flag
                for key, link in self.links[side].items()
                for flag in link.relinker.flags
                if flag not in self.links[1 - side][key].relinker.flags
            )
        )

    @contextmanager
    def linked(self, mixture: Mixture, *, varies_layout: bool) -> Iterator[Layout]:
        """Link a Mixture, and yield its files as a Layout of the host's tree, or raise LinkError.

        With `varies_layout` each call draws a new layout. Otherwise the objects lie as the build has them.
        """
        tree, shuffles = self.sides[mixture.host].tree, varies_layout and self.shuffles
        folder, files = Path(tempfile.mkdtemp(dir=tree.spare)), dict[str, Path]()
        try:
            with tree.in_place() as root, ExitStack() as stack:
                for key, link in self.links[mixture.host].items():
                    objects = list(self.objects_of(mixture, key).values())
                    if not (varies_layout or mixture.link_flags) and objects == list(link.objects.values()):
                        continue  # The tree has that file already.
                    paths = [each.path for each in (self._shuffled(objects) if shuffles else objects)]
                    output = folder / str(len(files))
                    others = self.links[1 - mixture.host][key].relinker.flags
                    added = [flag for flag in others if flag in mixture.link_flags]
                    try:
                        link.relinker.link_others(
                            self._launcher,
                            paths,
                            output,
                            LINK_SECONDS,
                            pads=varies_layout,
                            added=added,
                            dropped=mixture.link_flags,
                        )
                    except LinkError as error:
                        raise LinkError(f"{link.names[0]} {error}") from None
                    for name in link.names:
                        files[name] = folder / str(len(files))
                        if files[name] != output:
                            files[name].hardlink_to(output)
                    # A program is linked against the mixed library, and not against the host's.
                    stack.enter_context(
                        Layout(files={name: files[name] for name in link.names}).applied_to(root)
                    )
            yield Layout(files=files, variables=padded_environment() if shuffles else {})
        finally:
            remove_tree(folder)

    def objects_of(self, mixture: Mixture, key: str) -> dict[str, ObjectFile]:
        """Return the objects of one link in a Mixture by their names, in the order of the host's link."""
        sides = [links[key].objects for links in self.links]
        recompiled = dict(mixture.recompiled)
        chosen = {
            name: sides[name in mixture.from_head].get(name)
            for name in _merged(list(sides[mixture.host]), list(sides[1 - mixture.host]))
        }
        return {name: recompiled.get(name, file) for name, file in chosen.items() if file}

    def _shuffled(self, objects: list[ObjectFile]) -> list[ObjectFile]:
        """Return the objects in a random order, in which those whose order has a meaning keep it.

        The order decides that of static constructors, and whose copy of an inline function is linked.
        """
        copies = Counter(symbol for each in objects for symbol in each.defined)
        is_bound = [
            each.has_constructors or any(copies[name] > 1 for name in each.defined) for each in objects
        ]
        bound = (each for each, keeps_order in zip(objects, is_bound, strict=True) if keeps_order)
        places = self._chance.sample(range(len(objects)), len(objects))
        return [next(bound) if is_bound[place] else objects[place] for place in places]


def _merged(names: list[str], others: list[str]) -> list[str]:
    """Return `names`, with each of `others` that they lack put after the one that it follows there."""
    merged, known = list(names), set(names)
    for place, name in enumerate(others):
        if name not in known:
            merged.insert(merged.index(others[place - 1]) + 1 if place else 0, name)
    return merged

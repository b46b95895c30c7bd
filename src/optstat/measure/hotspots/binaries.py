"""Name the code that a side's workloads run, and tell the project's own code from code from outside."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.hotspots.costs import OUTSIDE, PROJECT, Place
from optstat.measure.hotspots.linked_in import Body, outside_bodies
from optstat.measure.hotspots.symbols import NO_SYMBOLS, Symbols, symbols_of
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Link, Side

_DELETED = " (deleted)"


@dataclass(frozen=True)
class Binary:
    """A Binary is a file of code as it was when a workload ran it."""

    name: str
    symbols: Symbols = NO_SYMBOLS
    origin: str | None = OUTSIDE
    linked_in: frozenset[Body] = frozenset()  # the functions of the outside libraries that it was linked with

    def place_of(self, function: str | None) -> Place:
        """Return the Place for one of this file's functions, or for its code without a symbol."""
        is_linked_in = function is not None and self.symbols.bodies.get(function) in self.linked_in
        return Place(self.name, function, OUTSIDE if is_linked_in else self.origin)


class Binaries:
    """A Binaries knows the files that one side built, and identifies the files that its workloads run.

    It must be made, and `at` must be called, while the side's tree is in place at `root`.
    """

    def __init__(self, side: Side, root: Path, launcher: Launcher) -> None:
        self.root = Path(os.path.realpath(root))
        self._launcher = launcher
        self._has_links = bool(side.links)
        self._built: dict[Path, Link | None] = {(root / name).resolve(): None for name in side.artifacts}
        self._built |= {link.output.resolve(): link for link in side.links}
        self._name_counts = Counter(path.name for path in self._built)
        self._digests: dict[Path, str | None] = {}
        self._linked_in: dict[Path, frozenset[Body]] = {}
        self.seen: dict[str, Binary] = {}  # the files that have run, by name

    @property
    def built(self) -> list[Path]:
        """Return the paths of the programs and libraries that the build made."""
        return list(self._built)

    def at(self, path: str, *, is_intact: bool = True) -> Binary:
        """Return the Binary that a process had mapped from `path`, which may also be a name in brackets.

        Unless `is_intact`, the file has changed since then, and so has no symbols to go by.
        """
        if not path.startswith("/"):
            return Binary(path_text(path), origin=OUTSIDE if path in ("[kernel]", "[vdso]") else None)
        file = Path(path.removesuffix(_DELETED))
        is_in_tree = file.is_relative_to(self.root)
        original = file if file in self._built else self._original_of(file)
        is_own = original is not None or (is_in_tree and not self._has_links)
        is_ambiguous = self._name_counts[file.name] > (1 if is_own else 0)
        binary = Binary(
            self.shown(file) if is_ambiguous else path_text(file.name),
            symbols_of(file, is_compared=is_own) if is_intact and not path.endswith(_DELETED) else NO_SYMBOLS,
            PROJECT if is_own else OUTSIDE,
            self._outside_code_in(original) if original else frozenset(),
        )
        if binary.symbols is not NO_SYMBOLS:
            self.seen[binary.name] = binary
        return binary

    def shown(self, file: Path) -> str:
        """Return a file's path as text, relative to the tree if it is in it."""
        return path_text(file.relative_to(self.root) if file.is_relative_to(self.root) else file)

    def _original_of(self, copy: Path) -> Path | None:
        """Return the file of the build of which `copy` is a copy, as after `make install`, or else None.

        A copy has the same name or the same code. Outside the tree a name proves nothing, as /usr/bin shows.
        """
        is_in_tree = copy.is_relative_to(self.root)
        namesakes = [path for path in self._built if path.name == copy.name]
        if namesakes and is_in_tree:
            return namesakes[0]
        for path in self._built if is_in_tree else namesakes:
            if path not in self._digests:
                self._digests[path] = symbols_of(path, is_compared=True).code_digest
            if self._digests[path] and self._digests[path] == symbols_of(copy, is_compared=True).code_digest:
                return path
        return None

    def _outside_code_in(self, built: Path) -> frozenset[Body]:
        """Return the functions of the outside libraries that a file of the build was linked with."""
        if built not in self._linked_in:
            link = self._built[built]
            self._linked_in[built] = frozenset(
                outside_bodies(self._launcher, link, self.root) if link else ()
            )
        return self._linked_in[built]

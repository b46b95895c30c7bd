"""Make the layouts of one side of a project, and say which of its files have only one."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.code.containers.detect import container_of
from optstat.measure.layouts.layout import Layout, padded_environment
from optstat.measure.layouts.link_command import LinkCommand, LinkError
from optstat.measure.layouts.linked_files import LinkedFile, linked_files
from optstat.measure.layouts.relinker import Relinker
from optstat.measure.process.processes import Launcher
from optstat.model.text.wording import some_of

if TYPE_CHECKING:
    from optstat.measure.project.sides import Link, Side

_CHANGED = "was changed after its link"


@dataclass(frozen=True)
class Varied:
    """A Varied is a link that can be repeated, with the paths in the tree at which its output lies."""

    relinker: Relinker
    names: list[str]


class SideLayouts:
    """A SideLayouts links the programs and shared libraries of `side` anew for each layout.

    A link that takes longer than `timeout` seconds is given up. The side's tree must not be in place when a
    method is called.
    """

    def __init__(self, side: "Side", launcher: Launcher, timeout: float) -> None:
        self._side, self._launcher, self._timeout = side, launcher, timeout
        side.tree.spare.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="layouts-", dir=side.tree.spare))
        self._varied: list[Varied] = []
        self._why_fixed: dict[str, str] = {}  # for each file that has one layout, by its path in the tree
        self._layouts: dict[int, Layout] = {}
        self._why_unpadded: str | None = None  # why the environment keeps its size, if it does
        self.stored_bytes = 0
        with side.tree.in_place() as root:
            self._prepare(root)

    @property
    def is_relinked(self) -> bool:
        """Whether the layouts differ in where any code lies, and not only in the size of the environment."""
        return bool(self._varied)

    @property
    def links(self) -> list[Varied]:
        """The links that can be repeated, in the order in which the build made them."""
        return list(self._varied)

    @property
    def why_fixed(self) -> dict[str, str]:
        """A clause on each file that cannot be linked again, by its path in the tree."""
        return dict(self._why_fixed)

    @property
    def seconds(self) -> float:
        """The time that the links of the latest layout took."""
        return sum(varied.relinker.seconds for varied in self._varied)

    def layout(self, number: int) -> Layout:
        """Return the layout with this number, and link it first if it is new."""
        if number not in self._layouts:
            variables = {} if self._why_unpadded else padded_environment()
            self._layouts[number] = Layout(number, self._linked(), variables)
        return self._layouts[number]

    def reject(self, layout: Layout, reason: str) -> None:
        """Forget a layout in which the program misbehaved, and vary less in those that are linked later.

        If `layout` comes without its files, its environment alone was at fault, and the links go on.
        """
        known = self._layouts.get(layout.number)
        if not known or layout not in (known, replace(known, files={})):
            return
        if not layout.files:
            self._why_unpadded = reason
        elif shuffled := [varied for varied in self._varied if varied.relinker.shuffles]:
            for varied in shuffled:
                varied.relinker.keep_order(f"in another order, {reason}")
        else:
            self.give_up(f"did not work in another layout ({reason})")
        # The others were made in the same way, and only a workload that ran in them has vouched for them.
        self._layouts.clear()

    def give_up(self, reason: str) -> None:
        """Use the files as they were built from now on. `reason` is a clause that can follow their names."""
        self._why_fixed |= {name: reason for varied in self._varied for name in varied.names}
        self._varied.clear()
        self._layouts.clear()

    def warnings(self) -> list[str]:
        """Return a warning for each reason why files have one layout, or why objects keep their order."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self._why_fixed.items():
            names_by_reason.setdefault(reason, []).append(name)
        scope = " of it" if self._varied else ""
        warnings = [
            f"{some_of(names)} {reason}, so the verdict holds for one layout{scope}"
            for reason, names in names_by_reason.items()
        ]
        if not warnings and not self._varied:
            warnings.append("no link of a program was recorded, so the verdict holds for one layout")
        for varied in self._varied:
            if cause := varied.relinker.why_in_order:
                warnings.append(
                    f"{varied.names[0]} is only padded, and its objects keep their order: {cause}"
                )
        if self._why_unpadded:
            warnings.append(f"the size of the environment is not varied: in another, {self._why_unpadded}")
        return warnings

    def _prepare(self, root: Path) -> None:
        """Repeat each link that matters once, and find the files in the tree that it can stand in for.

        The links that matter are those of the artifacts and of shared libraries. If no artifact is a program,
        the workloads run some other one, so all of them matter.
        """
        files = linked_files(root)
        artifacts = [_real_name(root / name, root) for name in self._side.artifacts]
        has_program = any(files[name].is_program for name in artifacts if name in files)
        wanted = {files[name].code for name in artifacts if name in files}
        moved = []
        for link in self._side.links:
            name = _real_name(link.output, root)
            if name in files and (files[name].code in wanted or not (has_program and files[name].is_program)):
                self._add(link, root, files)
            elif not name.startswith(os.pardir + os.sep):
                moved.append(link)

        def unexplained() -> list[str]:
            known = {*self._why_fixed, *(name for varied in self._varied for name in varied.names)}
            return [
                name
                for name in artifacts
                if name not in known and (name in files or _is_foreign(root / name))
            ]

        # An artifact may have been linked under another name, which is gone.
        for link in reversed(moved):
            if set(unexplained()) & set(files) and not link.output.exists():
                self._add(link, root, files)
        for name in unexplained():
            self._why_fixed[name] = "has no recorded link" if name in files else "is no ELF file"

    def _add(self, link: "Link", root: Path, files: dict[str, LinkedFile]) -> None:
        """Prepare to repeat a link, or note why its output has one layout. `files` are those of the tree."""
        name, names = _real_name(link.output, root), list[str]()
        if any(name in varied.names for varied in self._varied):
            return  # Another link gave the same file.

        def is_as_built(path: Path) -> bool:
            again = LinkedFile.at(path)
            names[:] = [each for each, file in files.items() if again and again.can_replace(file)]
            return bool(names)

        copies = [each for each, file in files.items() if name in files and file.code == files[name].code]
        reason = _CHANGED
        try:
            relinker = Relinker.shuffling(
                LinkCommand.of(link.argv, link.directory, link.variables),
                link.output,
                self._launcher,
                root=root,
                folder=Path(tempfile.mkdtemp(dir=self._folder)),
                timeout=self._timeout,
                is_as_built=is_as_built,
            )
            self._varied.append(Varied(relinker, names))
        except LinkError as error:
            reason = str(error)
        self._why_fixed |= dict.fromkeys(copies, reason)
        for varied in self._varied:
            for each in varied.names:
                self._why_fixed.pop(each, None)

    def _linked(self) -> dict[str, Path]:
        """Link a new layout of each file that can have one, and return it by its path in the tree."""
        files: dict[str, Path] = {}
        if not self._varied:
            return files
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        with self._side.tree.in_place():
            for varied in list(self._varied):
                path = folder / str(len(files))
                try:
                    varied.relinker.link(self._launcher, path, self._timeout)
                except LinkError as error:
                    self._why_fixed |= dict.fromkeys(varied.names, str(error))
                    self._varied.remove(varied)
                    continue
                self.stored_bytes += path.stat().st_size
                for name in varied.names:
                    files[name] = folder / str(len(files))
                    with suppress(FileExistsError):
                        os.link(path, files[name])
        return files


def _real_name(path: Path, root: Path) -> str:
    """Return the path of a file relative to `root`, after following symbolic links."""
    return os.path.relpath(os.path.realpath(path), os.path.realpath(root))


def _is_foreign(path: Path) -> bool:
    """Return whether a file is a program in another format than ELF."""
    if not path.is_file() or not os.access(path, os.X_OK):
        return False
    with path.open("rb") as stream:
        return container_of(stream.read(64)) in ("macho", "pe", "unsupported")

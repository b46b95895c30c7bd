"""Find out what a workload does with its tree: which programs it starts, and which files it writes."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from optstat.measure.layouts.layout import Layout
from optstat.measure.layouts.linked_files import linked_files
from optstat.measure.project.sides import Tree
from optstat.measure.project.sources import files_in


def programs_in(tree: Tree) -> list[str]:
    """Return the paths of the ELF programs in a parked tree."""
    return sorted(name for name, file in linked_files(tree.parked).items() if file.is_program)


def needed_programs(tree: Tree, programs: Sequence[str], works: Callable[[Layout], bool]) -> list[str]:
    """Return those `programs` of a parked tree that a workload needs, or all if it seems to need none.

    Only these have to be linked for each sample. `works` runs the workload with the files of a Layout, which
    here are empty and not executable, and says whether it went as usual.
    """
    tree.spare.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=tree.spare))
    blanks = {name: folder / str(number) for number, name in enumerate(programs)}
    for blank in blanks.values():
        blank.touch()

    def among(names: Sequence[str]) -> list[str]:
        if works(Layout(files={name: blanks[name] for name in names})):
            return []
        half = len(names) // 2
        return among(names[:half]) + among(names[half:]) if half else list(names)

    return (among(programs) if len(programs) > 1 else []) or list(programs)


class WrittenFiles:
    """A WrittenFiles puts back the files that a workload writes in a parked `tree`.

    A miscompiled program may damage them, and so make a sound one fail in the next run.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._copies: dict[str, Path] = {}

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Keep a copy of each file that the block writes, as the block leaves it."""
        before = self._times()
        yield
        self._tree.spare.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self._tree.spare))
        for number, (path, time) in enumerate(self._times().items()):
            if before.get(path) != time and os.path.isfile(path) and not os.path.islink(path):
                self._copies[path] = Path(shutil.copy2(path, folder / str(number)))

    def restore(self) -> None:
        """Make each of those files as it was then."""
        for path, copy in self._copies.items():
            if os.path.lexists(path) and not os.path.isdir(path):
                os.unlink(path)
            if not os.path.lexists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copy2(copy, path)

    def _times(self) -> dict[str, int]:
        return {path: os.lstat(path).st_mtime_ns for path in files_in(self._tree.parked)}

"""Find out what a workload does with its tree: which programs it starts, and what it writes there."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from optstat.measure.layouts.layout import Layout
from optstat.measure.layouts.linked_files import linked_files
from optstat.measure.project.sides import Tree
from optstat.measure.project.sources import files_in

_MOST_KEPT_BYTES = 256 << 20
_BUILT = (".o", ".a")  # No workload writes these.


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


class Snapshot:
    """A Snapshot holds the files of a parked `tree` as they are now, to undo what a workload writes there.

    A miscompiled program may damage its own input, and so make a sound one fail in the next run. In a large
    tree only the smaller files are kept.
    """

    def __init__(self, tree: Tree) -> None:
        self._root = tree.parked
        self._states = {path: _state_of(path) for path in files_in(self._root)}
        self._written: set[str] = set()
        self._copies: dict[str, Path] = {}
        tree.spare.mkdir(parents=True, exist_ok=True)
        folder, room = Path(tempfile.mkdtemp(dir=tree.spare)), _MOST_KEPT_BYTES
        sizes = {
            path: state[0] for path, state in self._states.items() if state and not path.endswith(_BUILT)
        }
        for path in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[path]) < 0:
                break
            with suppress(PermissionError):
                self._copies[path] = Path(shutil.copy2(path, folder / str(len(self._copies))))

    def restore(self, *, looks_everywhere: bool) -> None:
        """Put back what was changed or removed, and remove what is new.

        Unless it `looks_everywhere`, only those files are looked at that were found written before.
        """
        paths = self._states.keys() | files_in(self._root) if looks_everywhere else self._written
        for path in [path for path in paths if _state_of(path) != self._states.get(path)]:
            self._written.add(path)
            if path in self._copies or path not in self._states:
                with suppress(OSError):  # A folder may now stand in its place.
                    Path(path).unlink(missing_ok=True)
                    if path in self._copies:
                        Path(path).parent.mkdir(parents=True, exist_ok=True)
                        shutil.copy2(self._copies[path], path)


def _state_of(path: str) -> tuple[int, int] | None:
    """Return the size and the time of a plain file, or None if there is none at `path`."""
    with suppress(OSError):
        if stat.S_ISREG((facts := os.lstat(path)).st_mode):
            return facts.st_size, facts.st_mtime_ns
    return None

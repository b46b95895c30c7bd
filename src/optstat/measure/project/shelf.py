"""Keep the copies of projects in the cache folder: one command at a time, and within a limit of size."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from optstat.measure.project.sides import Tree
from optstat.measure.replay.blob_store import cache_folder, key_of, size_limit
from optstat.model.errors import OptstatError, naming_the_file

_KEY_LENGTH = 12
_BLOCK_BYTES = 512  # the unit of st_blocks
# These files in a side's folder hold its name on the shelf, and its size in bytes as of its last use.
_SLOT, _SIZE = "slot", "size"
_CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # By convention, backups skip such a folder.


@dataclass(frozen=True)
class Shelf:
    """A Shelf is the folder in the cache that holds all the copies of one project.

    Each side has a folder with its copy and its tools, which is at `active` or below `parked`.
    """

    home: Path
    subfolder: Path  # the project, relative to the top of what is copied

    @property
    def active(self) -> Path:
        """Return the path at which a side's folder lies while it is built or run."""
        return self.home / "side"

    @property
    def work(self) -> Path:
        """Return the folder in which the active side may build: its copy, and any `../build` beside that."""
        return self.active / "work"

    @property
    def top(self) -> Path:
        """Return the top of the active side's copy, which is that of the repository if there is one."""
        return self.work / "copy"

    @property
    def place(self) -> Path:
        """Return the project's folder in the active side's copy."""
        return self.top / self.subfolder

    @property
    def tools(self) -> Path:
        """Return the folder of the active side's stand-in, with its settings and its records."""
        return self.active / "tools"

    @property
    def spare(self) -> Path:
        """Return the folder for files that last only as long as this command."""
        return self.home / "spare"

    def tree_for(self, *facts: object) -> Tree:
        """Return the parked Tree of the side that `facts` identify. It holds an earlier build, or nothing."""
        folder, inside = self.folder_for(*facts), self.place.relative_to(self.active)
        (self.spare / folder.name).mkdir(exist_ok=True)
        return Tree(self.place, folder / inside, self.spare / folder.name, len(inside.parts))

    def folder_for(self, *facts: object) -> Path:
        """Return the folder that `facts` identify, which lasts as long as the cache has room for it."""
        slot = key_of(*facts)[:_KEY_LENGTH]
        folder = self.home / "parked" / slot
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _SLOT).write_text(slot)
        (folder / _SIZE).unlink(missing_ok=True)
        return folder

    def parked_tools(self, tree: Tree) -> Path:
        """Return where the tools of a side lie while its tree is parked."""
        return tree.moved_folders()[1] / self.tools.name


@contextmanager
def locked_shelf(project: Path, subfolder: Path) -> Iterator[Shelf]:
    """Yield the Shelf of a project, which no other command can use meanwhile. Afterwards, trim the cache.

    `subfolder` is the project's path below the top of what is copied. What a killed command left is cleared.
    """
    limit, builds = size_limit(), cache_folder().resolve() / "builds"
    shelf = Shelf(builds / key_of(str(project))[:_KEY_LENGTH], subfolder)
    if os.pathsep in str(builds):
        raise OptstatError(f"{builds}: PATH cannot hold a folder with '{os.pathsep}'; set OPTSTAT_CACHE_DIR")
    with naming_the_file(shelf.home):
        shelf.home.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        (builds / "CACHEDIR.TAG").write_text(_CACHE_TAG)
    with _lock(shelf.home) as is_ours:
        if not is_ours:
            raise OptstatError(
                f"{project}: another command is building or running this project; wait for it, "
                "or give this one its own OPTSTAT_CACHE_DIR"
            )
        with naming_the_file(shelf.home):
            _clear(shelf)
            shelf.spare.mkdir()
        try:
            yield shelf
        finally:
            with suppress(OSError):
                _clear(shelf)
                _trim(shelf, limit)


def bytes_of(tree: Tree) -> int:
    """Return the bytes that a parked side takes on disk."""
    return _use_and_size(tree.moved_folders()[1])[1]


def remove_tree(folder: Path) -> None:
    """Remove a folder if it exists, even if a build has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


@contextmanager
def _lock(home: Path) -> Iterator[bool]:
    """Try to lock a shelf's folder for the block, and yield whether that worked. Dying lifts the lock."""
    descriptor = os.open(home, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


def _clear(shelf: Shelf) -> None:
    """Park the side that an interrupted command left active, if any, and remove all other folders."""
    with suppress(OSError):
        shelf.active.rename(shelf.home / "parked" / (shelf.active / _SLOT).read_text())
    for folder in shelf.home.iterdir():
        if folder.is_dir() and folder.name != "parked":
            remove_tree(folder)


def _trim(own: Shelf, limit: float) -> None:
    """Remove the sides that were used longest ago, of any project, until the rest take at most `limit` bytes.

    The caller holds the lock of the shelf `own`. A shelf that another command has locked is left alone.
    """
    sides = []
    for home in filter(Path.is_dir, own.home.parent.iterdir()):
        with suppress(OSError), _lock(home) as is_free:
            if is_free or home == own.home:
                _clear(Shelf(home, Path()))
                sides += [(*_use_and_size(folder), folder) for folder in home.glob("parked/*")]
    total = sum(size for _, size, _ in sides)
    for _, size, folder in sorted(sides):
        if total <= limit:
            break
        home = folder.parents[1]
        with suppress(OSError), _lock(home) as is_free:
            if is_free or home == own.home:
                remove_tree(folder)
                total -= size
                for stand_in in [] if any(folder.parent.iterdir()) else home.glob("stand-in-*"):
                    stand_in.unlink()


def _use_and_size(folder: Path) -> tuple[int, int]:
    """Return when a parked side was last used, in ns, and the bytes that it takes on disk."""
    with suppress(OSError, ValueError):
        return (folder / _SLOT).stat().st_mtime_ns, int((folder / _SIZE).read_text())
    found = (
        os.lstat(f"{parent}/{name}") for parent, inner, files in os.walk(folder) for name in inner + files
    )
    size = sum({facts.st_ino: facts.st_blocks * _BLOCK_BYTES for facts in found}.values())
    (folder / _SIZE).write_text(str(size))
    return (folder / _SLOT).stat().st_mtime_ns if (folder / _SLOT).exists() else 0, size

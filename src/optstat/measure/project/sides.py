"""Describe what building one side of a project leaves: its tree, its artifacts, its compiles and links."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.systems import System


@dataclass(frozen=True)
class Tree:
    """A Tree is one side's private copy of a project.

    All sides are built and run at one path, `place`, so that the paths in their binaries, their working
    directories and their arguments are the same. A tree waits at `parked` while another one is there.
    """

    place: Path
    parked: Path
    spare: Path  # a folder on the same file system, for files that need last only for this measurement
    depth: int = 0  # how many of the folders above the tree move with it, such as the rest of its repository

    @contextmanager
    def in_place(self) -> Iterator[Path]:
        """Move the tree to the path that all sides share, yield that path, and move it back afterwards."""
        place, parked = self.moved_folders()
        parked.rename(place)
        try:
            yield self.place
        finally:
            place.rename(parked)

    def moved_folders(self) -> tuple[Path, Path]:
        """Return the two paths of the folder that moves: while the tree is in place, and while parked."""
        return (self.place, *self.place.parents)[self.depth], (self.parked, *self.parked.parents)[self.depth]


@dataclass(frozen=True)
class Link:
    """A Link is a call of the compiler driver that made a program or a shared library.

    Its paths hold while the side's tree is in place.
    """

    argv: tuple[str, ...]  # as it really ran, with the system applied and response files expanded
    directory: Path
    output: Path  # absolute
    variables: Mapping[str, str] = field(default_factory=dict)  # those that differ from optstat's own
    cpu_ns: int | None = None  # None if it was not timed


@dataclass(frozen=True)
class Side:
    """A Side is a project as it was built under one system, at one revision.

    The paths in `compiles` and `links` hold while `tree` is in place. The `output` of a compile's workload is
    its object file, and is relative to the workload's directory unless it is absolute.
    """

    name: str
    tree: Tree
    system: System | None  # None if the build chose its own compilers
    commit: str | None = None  # the full id of the revision, or of the commit under the working tree
    status: str = "ok"  # or `failed` or `timeout`, for the build
    message: str | None = None  # the end of a failed build's log, and the command that repeats it
    artifacts: tuple[str, ...] = ()  # the files to compare, relative to the tree
    compiles: tuple[Compile, ...] = ()  # Those that an earlier build made have `is_cached` set.
    links: tuple[Link, ...] = ()  # in the order in which they ended, with the last one for each output
    warnings: tuple[str, ...] = ()
    bypassed: tuple[str, ...] = ()  # the objects and programs that were made without the stand-in
    uncompared_archives: tuple[str, ...] = ()  # the static libraries that the default artifacts leave out

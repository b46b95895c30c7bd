"""Name the source files of one binary, so that a file has one name, and the same in another checkout."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

# Rust's standard library and cargo's downloads lie below folders that are named after a hash.
_RUST_ROOT = re.compile(
    r"/rustc/[0-9a-f]{40}/|/rust/deps/|.*/lib/rustlib/src/rust/|.*/registry/src/[^/]+-[0-9a-f]{16}/"
)
_DRIVE = re.compile(r"(?:.*/)?([A-Za-z]:/)")
# A file outside the compile directory is taken for part of the project if the two share this many folders.
_SHARED_FOLDERS = 2

_Folder = tuple[bool, tuple[str, ...]]  # Whether its path is absolute, and the parts of that.


class SourceFile(NamedTuple):
    """A SourceFile is a path as debug information spells it, with the unit that it is spelled for."""

    path: str
    directory: str  # The folder in which the compiler ran.
    main_file: str  # The file that the compiler was given.

    @property
    def resolved(self) -> str:
        """The path with the directory before it, which is the same for every unit that uses the file."""
        return _resolved(self.path, self.directory)


def source_names(
    files: Iterable[SourceFile], directories: Iterable[str] = (), further: Iterable[SourceFile] = ()
) -> dict[SourceFile, str]:
    """Return the name of each file: its path from the nearest compile directory, unless it lies far from all.

    `directories` are those of all units of the binary. So a name depends neither on the order of the units
    nor on which of them use the file. The `further` files are named too, and change no name of the others.
    """
    rounds = [list(files), list(further)]
    steps = _steps_up({*directories, *(file.directory for file in rounds[0])})
    names: dict[str, str] = {}
    for of_round in rounds:
        near = {file.resolved for file in of_round if _is_near(file)}
        namesakes = defaultdict(list)
        for path in sorted({file.resolved for file in of_round} - names.keys()):
            namesakes[_name_of(path, steps, is_near=path in near)].append(path)
        taken = set(names.values())
        # Names of their own are given first, so that no name that had to be lengthened takes one.
        for name, paths in sorted(namesakes.items(), key=lambda each: (len(each[1]), each[0])):
            for path, own in _told_apart(name, paths, taken).items():
                names[path] = path if own in taken else own
                taken.add(names[path])
    return {file: names[file.resolved] for of_round in rounds for file in of_round}


def _steps_up(directories: Iterable[str]) -> dict[_Folder, int]:
    """Return, for each folder at or above a compile directory, the fewest steps up from one to it."""
    steps: dict[_Folder, int] = {}
    for directory in directories:
        folders, is_absolute = _parts(_resolved(".", directory)), _is_absolute(_slashed(directory))
        for depth in range(len(folders) + 1):
            above = is_absolute, folders[:depth]
            steps[above] = min(len(folders) - depth, steps.get(above, len(folders)))
    return steps


def _is_near(file: SourceFile) -> bool:
    """Return whether a file belongs to the project of the unit that spells it so.

    The way to any other, such as a system header, would depend on how deep the checkout lies.
    """
    if _is_absolute(file.resolved) != _is_absolute(_slashed(file.directory)):
        return False
    folders = _parts(_resolved(".", file.directory))
    shared = _shared_count(_parts(file.resolved)[:-1], folders)
    in_project = _shared_count(_parts(_resolved(file.main_file, file.directory))[:-1], folders)
    is_given_so = not _is_absolute(_slashed(file.path))
    return is_given_so or shared == len(folders) or shared >= (in_project or _SHARED_FOLDERS)


def _name_of(path: str, steps: dict[_Folder, int], *, is_near: bool) -> str:
    """Return a resolved path relative to the nearest compile directory, or whole if it is far from all."""
    if root := _RUST_ROOT.match(path):
        return path[root.end() :]
    parts = _parts(path)
    for shared in reversed(range(len(parts))):
        if (up := steps.get((_is_absolute(path), parts[:shared]))) is not None:
            return "../" * up + "/".join(parts[shared:]) if is_near or shared >= _SHARED_FOLDERS else path
    return path


def _told_apart(name: str, paths: list[str], taken: Collection[str]) -> dict[str, str]:
    """Return a name for each of the paths that would all be called `name`, by adding the folders above.

    One that lies less deep than the others keeps the name, since the folder above it may be the checkout.
    """
    parts = {path: _parts(path) for path in paths}
    least = min(map(len, parts.values()))
    highest = [path for path in paths if len(parts[path]) == least]
    names = {highest[0]: name} if len(highest) == 1 and name not in taken else {}
    shown = len([part for part in _parts(name) if part != ".."])
    for path in (path for path in paths if path not in names):
        others = [parts[other] for other in paths if other != path]
        alike = max((_shared_count(parts[path][::-1], other[::-1]) for other in others), default=0)
        names[path] = "/".join(parts[path][-1 - max(alike, shown) :])
    return names


@lru_cache(maxsize=4096)
def _resolved(path: str, directory: str) -> str:
    """Return a path that may be relative to `directory` as one that is not, and has no needless steps."""
    path, directory = _slashed(path), _slashed(directory)
    # With -fdebug-prefix-map the directory itself may be relative, and then begins the paths below it.
    if not _is_absolute(path) and not path.startswith(f"{directory}/"):
        path = posixpath.join(directory, path)
    return posixpath.normpath(path)


def _slashed(path: str) -> str:
    """Return a path with forward slashes. One with a drive letter starts there, whatever precedes it."""
    path = path.replace("\\", "/")
    return path[drive.start(1) :] if ":" in path and (drive := _DRIVE.match(path)) else path


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.split("/") if part not in ("", "."))


def _shared_count(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    """Return how many folders two paths have in common at their start."""
    differing = (index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))

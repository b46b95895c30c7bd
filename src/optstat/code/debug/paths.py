"""Name the source files of one binary, so that a file has one name, and the same in another checkout."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# Rust's standard library and cargo's downloads lie below folders that are named after a hash.
_RUST_ROOT = re.compile(
    r"/rustc/[0-9a-f]{40}/|/rust/deps/|.*/lib/rustlib/src/rust/|.*/registry/src/[^/]+-[0-9a-f]{16}/"
)
_DRIVE = re.compile(r"(?:.*/)?([A-Za-z]:/)")
# A file outside the compile directory is taken for part of the project if the two share this many folders.
_SHARED_FOLDERS = 2


class SourceFile(NamedTuple):
    """A SourceFile is a path as debug information spells it, with the unit that it is spelled for."""

    path: str
    directory: str  # The folder in which the compiler ran.
    main_file: str  # The file that the compiler was given.

    @property
    def resolved(self) -> str:
        """The path with the directory before it, which is the same for every unit that uses the file."""
        return _resolved(self.path, self.directory)


def source_names(files: Iterable[SourceFile]) -> dict[SourceFile, str]:
    """Return the name of each file: its path relative to the compile directory, unless it lies far from that.

    Units may have been compiled in different folders. A file that several of them use is named as the first
    names it. If two files would get one name, the later is named relative to the folder of the earlier.
    """
    names: dict[SourceFile, str] = {}
    by_path: dict[str, str] = {}
    named_in: dict[str, SourceFile] = {}
    for file in dict.fromkeys(files):
        path = file.resolved
        if path not in by_path:
            name = _name_of(path, file, is_near=not _is_absolute(_slashed(file.path)))
            if earlier := named_in.get(name):
                name = _name_of(path, earlier, is_near=False)
            by_path[path] = path if name in named_in else name
            named_in[by_path[path]] = file
        names[file] = by_path[path]
    return names


def _name_of(path: str, within: SourceFile, *, is_near: bool) -> str:
    """Return a resolved path relative to the compile directory of `within`, or whole if it is far from that.

    The way to a system header would depend on how deep the checkout lies. `is_near` says that the compiler
    itself was given a relative path.
    """
    if root := _RUST_ROOT.match(path):
        return path[root.end() :]
    folders = _parts(_resolved(".", within.directory))
    parts = _parts(path)
    if _is_absolute(path) != _is_absolute(_slashed(within.directory)):
        return path
    shared = _shared_count(parts[:-1], folders)
    in_project = _shared_count(_parts(_resolved(within.main_file, within.directory))[:-1], folders)
    if is_near or shared == len(folders) or shared >= min(_SHARED_FOLDERS, in_project or _SHARED_FOLDERS):
        return "/".join([*[".."] * (len(folders) - shared), *parts[shared:]])
    return path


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


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _shared_count(one: list[str], other: list[str]) -> int:
    """Return how many folders two paths have in common at their start."""
    differing = (index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))

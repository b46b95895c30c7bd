"""List the files that a compile read, and take digests of them, to tell later whether they have changed."""

import hashlib
import os
import re
import stat
import sys
import time
from functools import lru_cache
from pathlib import Path

from xxhash import xxh3_128

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System

# Sources with these suffixes do not go through the preprocessor, so they have no headers.
PREPROCESSED = (".s", ".i", ".ii", ".ll", ".bc")
# After a file's path, this stands for the time at which the file was last modified.
TIME_SUFFIX = "/*time"
_LISTING = "optstat-inputs.d"
# A file may change twice within one tick of its clock, so a hash of one this young is not reused.
_YOUNG_NS = 2_000_000_000


class Digests:
    """A Digests hashes the contents of files. It reads each file once, and remembers the result."""

    def __init__(self) -> None:
        self._known: dict[str, str | None] = {}
        self._started = time.time_ns()

    def of(self, file: str) -> str | None:
        """Return the hash of a file's content, or None if it is not a readable file."""
        if file not in self._known:
            self._known[file] = (state_of(file) or "").partition(" ")[0] or None
        return self._known[file]

    def was_touched(self, file: str) -> bool:
        """Return True if `file` no longer exists, or was modified after this Digests object was created.

        The stored hash of such a file may not match the content that a compiler read.
        """
        try:
            return os.stat(file).st_ctime_ns >= self._started
        except OSError:
            return True

    def copied(self, file: str, to: str) -> None:
        """Remember the content hash of `file` as that of the path `to` as well.

        This lets the hash of a copy be looked up before the copy has reached `to`.
        """
        self._known[to] = self.of(file)


def state_of(path: str) -> str | None:
    """Return a text that changes with what is at `path`, or None if that is no readable file or folder.

    For a file, the text's first word is the hash of its content. A path that ends in `/*` stands for the
    names in a folder, and one that ends in TIME_SUFFIX for a file's time. A link that leads nowhere has its
    target as its state.
    """
    try:
        if path.endswith("/*"):
            return " " + xxh3_128(ascii(sorted(os.listdir(path[:-1]))).encode()).hexdigest()
        if path.endswith(TIME_SUFFIX):
            return f" {os.stat(path.removesuffix(TIME_SUFFIX)).st_mtime_ns}"
        facts, now = os.stat(path), time.time_ns()
        is_young = stat.S_ISREG(facts.st_mode) and now - facts.st_ctime_ns < _YOUNG_NS
        return _state(path, facts.st_mode, (facts.st_ino, facts.st_ctime_ns, is_young and now))
    except OSError:
        return f" -> {os.readlink(path)}" if os.path.islink(path) else None


@lru_cache(1 << 16)
def _state(path: str, mode: int, version: object) -> str | None:
    """Return the hash, the `mode` and the real path of a file as one text. A folder's has no hash.

    Return None for anything else, such as a pipe. The answer is remembered for as long as `version` is equal.
    """
    if not stat.S_ISREG(mode):
        return f" {os.path.realpath(path)}" if stat.S_ISDIR(mode) else None
    with open(path, "rb") as stream:
        return f"{hashlib.file_digest(stream, xxh3_128).hexdigest()} {mode} {os.path.realpath(path)}"


def listing_flags(system: System, workload: Workload, folder: Path) -> list[str]:
    """Return the flags that make a compiler write the names of the headers it reads to a file in `folder`.

    The list is empty if the compiler does not take gcc's flags, or if the source needs no preprocessing.
    """
    if not system.family.takes_gcc_flags or workload.source.suffix in PREPROCESSED:
        return []
    return ["-MD", "-MF", str(folder / _LISTING), "-MT", "object"]


def listed_inputs(system: System, workload: Workload, folder: Path) -> tuple[str, ...]:
    """Return the paths of the files that a compile read: the source, its headers, and files named in flags.

    The headers are read from the dependency file that the compiler wrote to `folder`, as asked by the flags
    from `listing_flags`.
    """
    # Thousands of compiles name the same headers, so the paths are interned to save memory.
    headers = [
        sys.intern(os.path.join(workload.directory, name)) for name in _prerequisites(folder / _LISTING)
    ]
    named = [
        os.path.join(workload.directory, flag.rpartition("=")[2]) for flag in (*workload.flags, *system.flags)
    ]
    precompiled = [f"{file}.{suffix}" for file in named for suffix in ("gch", "pch")]
    others = filter(os.path.isfile, named + precompiled)
    return tuple(dict.fromkeys([str(workload.source), *headers, *others]))


def _prerequisites(listing: Path) -> list[str]:
    """Read a make rule such as `a.o: a.c a.h` from the file `listing`, and return the names after the colon.

    Escapes in the names are undone. Return [] if the file does not exist.
    """
    if not listing.is_file():
        return []
    names = os.fsdecode(listing.read_bytes()).replace("\\\n", " ").partition(":")[2]
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in re.findall(r"(?:\\[ #]|\S)+", names)]

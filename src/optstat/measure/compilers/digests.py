"""Tell whether the files that a compile read are still the same."""

import hashlib
import os
import re
import sys
import time
from pathlib import Path

from xxhash import xxh3_128

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.systems import System

PREPROCESSED = (".s", ".i", ".ii", ".ll", ".bc")
_LISTING = "optstat-inputs.d"


class Digests:
    """Each file is read once."""

    def __init__(self) -> None:
        self._known: dict[str, str | None] = {}
        self._started = time.time_ns()

    def of(self, file: str) -> str | None:
        """None for what is not a readable file."""
        if file not in self._known:
            digest = None
            if os.path.isfile(file) and os.access(file, os.R_OK):
                with open(file, "rb") as stream:
                    digest = hashlib.file_digest(stream, xxh3_128).hexdigest()
            self._known[file] = digest
        return self._known[file]

    def was_touched(self, file: str) -> bool:
        """Whether it may have changed between a compile's reading it and ours."""
        try:
            return os.stat(file).st_ctime_ns >= self._started
        except OSError:
            return True

    def copied(self, file: str, to: str) -> None:
        """For a copy that is not in its place yet."""
        self._known[to] = self.of(file)


def listing_flags(system: System, workload: Workload, folder: Path) -> list[str]:
    """They make the compiler list every header that it reads."""
    is_listed = system.family.takes_gcc_flags and workload.source.suffix not in PREPROCESSED
    return ["-MD", "-MF", str(folder / _LISTING), "-MT", "object"] * is_listed


def listed_inputs(system: System, workload: Workload, folder: Path) -> tuple[str, ...]:
    """The source, its headers, and the files that flags name."""
    listing = folder / _LISTING
    rule = (
        os.fsdecode(listing.read_bytes()).replace("\\\n", " ").partition(":")[2] if listing.is_file() else ""
    )
    names = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in re.findall(r"(?:\\[ #]|\S)+", rule))
    # Thousands of compiles name the same headers.
    headers = [sys.intern(os.path.join(workload.directory, name)) for name in names]
    named = [
        os.path.join(workload.directory, flag.rpartition("=")[2]) for flag in (*workload.flags, *system.flags)
    ]
    others = (*named, *(f"{file}.{kind}" for file in named for kind in ("gch", "pch")))
    return tuple(dict.fromkeys([str(workload.source), *headers, *filter(os.path.isfile, others)]))

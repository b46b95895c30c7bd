"""Recognise the files in which LLVM writes its statistics."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from optstat.formats.reading.request import GZIP, inflated

START = rb'\A\W*\{\s*"[^".]+\.[^"]+"\s*:\s*\d'  # A file begins with a counter, such as "gvn.NumGVNLoad": 3.
_HEAD_BYTES = 1024


def statistics_files(folder: Path, suffixes: Collection[str] = (".stats", ".json")) -> Iterator[Path]:
    """Yield the files of LLVM's statistics below a folder, in the order of their paths.

    These are the files with one of the `suffixes` that begin as LLVM's do. They may be gzipped. A `*.stats`
    file that is empty or begins with `{` always counts, so that a damaged one is reported. Hidden folders are
    skipped.
    """
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            suffix = os.path.splitext(name.removesuffix(".gz"))[1]
            if suffix in suffixes and (path := Path(parent, name)).is_file():
                head = _first_bytes(path)
                if re.match(START, head) or (suffix == ".stats" and head.lstrip()[:1] in (b"", b"{")):
                    yield path


def _first_bytes(path: Path) -> bytes:
    """Return the start of a file, unpacked if the file is gzipped."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    return next(inflated(path), b"")[:_HEAD_BYTES] if head.startswith(GZIP) else head

"""Limit how large an input may be. docs/formats.md states the same limits."""

from pathlib import Path

from optstat.model.errors import OptstatError

IN_MEMORY = 4 << 30  # text and JSON are parsed whole, and take several times their size
IN_PLACE = 32 << 30  # for files that are mapped into memory, or read column by column
STREAMED = 1 << 40  # for files that are read through a window of fixed size
MOST_INFLATION = 200  # a gzip file may unpack to this many times its size


def check_size(path: Path, size: int, limit: int) -> None:
    """Raise an error that names `path` if `size` is more than `limit`. Both are in bytes."""
    if size > limit:
        raise OptstatError(f"{path}: has more than {limit >> 30:,} GiB, the limit for this format; split it")

"""How large an input may be. docs/formats.md states these."""

from pathlib import Path

from optstat.model.errors import OptstatError

IN_MEMORY = 4 << 30  # text and JSON are parsed whole, and take several times their size
IN_PLACE = 32 << 30  # what is mapped, or read by columns
STREAMED = 1 << 40
MOST_INFLATION = 200


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise OptstatError(f"{path}: has more than {limit >> 30:,} GiB, the limit for this format; split it")

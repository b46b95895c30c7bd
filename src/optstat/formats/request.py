"""What a reader is given."""

import gzip
import io
import os
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError

GZIP = b"\x1f\x8b"
_MOST_INFLATION, _PIECE = 200, 1 << 24


@dataclass(frozen=True)
class Request:
    path: Path
    tables: Collection[str] | None = None  # a reader may leave out the others
    format: str = ""
    mcpu: str | None = None  # asks for perf_score, on this CPU
    salvage: bool = False  # a truncated capture is read as far as it is whole
    by: Collection[str] = ()  # what the command groups by, which a reader may then make keys

    keys: Collection[str] = ()  # columns of a plain table that are keys although they hold numbers

    def asks_for(self, table: str) -> bool:
        """Whether a table that is built only on request is wanted."""
        return bool({table, EVERY_TABLE} & set(self.tables or ()))

    @property
    def system(self) -> str:
        """The name of a system that the input does not name."""
        return path_text(self.path)


def path_text(path: str | os.PathLike[str]) -> str:
    """A path as valid Unicode, whatever bytes it has on disk."""
    return os.fsencode(path).decode(errors="backslashreplace")


def inflated(path: Path, size: int) -> bytes:
    """Up to `size` bytes of a gzip file's contents."""
    try:
        with gzip.open(path) as stream:
            return b"".join(islice(iter(lambda: stream.read(min(size, _PIECE)), b""), -(-size // _PIECE)))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OptstatError(f"{path}: damaged gzip: {error}") from None


def read_text(path: Path) -> str:
    """Of a plain or a gzipped file."""
    data = path.read_bytes()
    if data.startswith(GZIP):
        limit = max(_MOST_INFLATION * len(data), _PIECE)
        if len(data := inflated(path, limit + 1)) > limit:
            raise OptstatError(
                f"{path}: inflates to more than {_MOST_INFLATION} times its size; unpack it first"
            )
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptstatError(f"{path}:{line}: not UTF-8 text: byte {error.object[error.start]:#04x}") from None

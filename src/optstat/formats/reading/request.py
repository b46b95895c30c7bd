"""What a reader is given."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.limits import IN_MEMORY, MOST_INFLATION, check_size
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError

GZIP = b"\x1f\x8b"
_PIECE, _ALWAYS_INFLATED = 1 << 20, 16 << 20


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


def inflated(path: Path) -> Iterator[bytes]:
    """A gzip file's contents in pieces. A bomb is refused as soon as the part that was read shows it."""
    try:
        with path.open("rb") as packed, gzip.open(packed) as stream:
            while piece := stream.read(_PIECE):
                check_size(path, stream.tell(), IN_MEMORY)
                if stream.tell() > max(MOST_INFLATION * packed.tell(), _ALWAYS_INFLATED):
                    raise OptstatError(
                        f"{path}: inflates to more than {MOST_INFLATION} times its size; unpack it first"
                    )
                yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OptstatError(f"{path}: damaged gzip: {error}") from None


def read_text(path: Path) -> str:
    """Of a plain or a gzipped file."""
    check_size(path, path.stat().st_size, IN_MEMORY)
    data = path.read_bytes()
    data = b"".join(inflated(path)) if data.startswith(GZIP) else data
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptstatError(f"{path}:{line}: not UTF-8 text: byte {error.object[error.start]:#04x}") from None

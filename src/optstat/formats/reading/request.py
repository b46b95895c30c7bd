"""Define the Request that every reader is given, and read the text of a file that may be gzipped."""

import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.limits import IN_MEMORY, MOST_INFLATION, check_size
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError

GZIP = b"\x1f\x8b"  # Every gzip file starts with these bytes.
_PIECE_BYTES = 1 << 20
_ALWAYS_INFLATED_BYTES = 16 << 20  # Up to this size, a gzip file may inflate by any factor.


@dataclass(frozen=True)
class Request:
    """A Request tells a reader which file or folder to read, and how.

    `mcpu`, `salvage`, `keys`, `sizes_only` and `debug_files` reach only the readers whose Format declares
    that they use them.
    """

    path: Path
    format: str  # The format's name, for a reader that serves several.
    tables: Collection[str] = ()  # If any are named, the reader may leave out the others.
    by: Collection[str] = ()  # The columns that the command groups by, which the reader may make keys.
    mcpu: str | None = None  # The CPU for which to estimate perf_score, if that is wanted.
    salvage: bool = False  # Whether to read a truncated capture up to its last whole record.
    keys: Collection[str] = ()  # The columns of a plain table that are keys although they hold numbers.
    debug_files: Sequence[Path] = ()  # The debug files of binaries, or folders that hold them.
    metrics: Collection[str] = ()  # What the user named as metrics. An item may be a list, as in `a,b`.
    finds_sweeps: bool = True  # Whether a plain table's reader looks for keys among the numbers.
    sizes_only: bool = False  # Whether to leave machine code undecoded and unhashed,
    focus: str | None = None  # or all but the functions that have this in their names.
    jobs: int = 1  # The number of cores that the reader may use.
    picked: str | None = None  # The NAME in `PATH::NAME`, for a reader that gives it only on request.

    def names_metric(self, name: str) -> bool:
        """Return whether the user named a metric of a table of benchmarks, alone or as `benchmark.NAME`."""
        named = {*self.metrics, *(part.strip() for names in self.metrics for part in names.split(","))}
        return not named.isdisjoint([name, f"benchmark.{name}"])

    def asks_for(self, table: str) -> bool:
        """Return whether the request asks for `table`, either by name or by asking for every table.

        Readers call this before they build an optional table.
        """
        return table in self.tables or EVERY_TABLE in self.tables

    @property
    def system(self) -> str:
        """Return the name to give a system that the input does not name, which is the input's path."""
        return path_text(self.path)


def path_text(path: str | os.PathLike[str]) -> str:
    """Return a path as valid Unicode text, with a backslash escape for each byte that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def inflated(path: Path) -> Iterator[bytes]:
    """Yield the unpacked contents of a gzip file, piece by piece.

    Raise if the file is damaged. To protect memory, also raise once the unpacked data passes a fixed size
    limit, or is implausibly large for the packed bytes read so far.
    """
    try:
        with path.open("rb") as packed, gzip.open(packed) as stream:
            while piece := stream.read(_PIECE_BYTES):
                check_size(path, stream.tell(), IN_MEMORY)
                if stream.tell() > max(MOST_INFLATION * packed.tell(), _ALWAYS_INFLATED_BYTES):
                    raise OptstatError(
                        f"{path}: inflates to more than {MOST_INFLATION} times its size; unpack it first"
                    )
                yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OptstatError(f"{path}: damaged gzip: {error}") from None


def read_bytes(path: Path) -> bytes:
    """Return the contents of a file, unpacked if it is gzipped. Raise if it is too large."""
    check_size(path, path.stat().st_size, IN_MEMORY)
    data = path.read_bytes()
    return b"".join(inflated(path)) if data.startswith(GZIP) else data


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, which may be gzipped. Raise if it is too large or not UTF-8."""
    data = read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptstatError(f"{path}:{line}: not UTF-8 text: byte {error.object[error.start]:#04x}") from None

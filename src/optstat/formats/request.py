"""What a reader is given."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError


@dataclass(frozen=True)
class Request:
    path: Path
    tables: Collection[str] | None = None  # a reader may leave out the others
    format: str = ""
    mcpu: str | None = None  # asks for perf_score, on this CPU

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


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OptstatError(f"{path}:{line}: not UTF-8 text: byte {error.object[error.start]:#04x}") from None

"""Hold the lines of a profile in a frame, so that a file of millions of lines is parsed column by column."""

import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from optstat.formats.reading.request import read_bytes
from optstat.model.errors import OptstatError

TEXT = pl.col("text")


@dataclass(frozen=True)
class Lines:
    """A Lines holds the lines of a text file in `frame`, whose columns are `line`, from 1, and `text`.

    The texts have no spaces at their ends. `is_ended` says whether the last line has its line end.
    """

    path: Path
    frame: pl.DataFrame
    is_ended: bool

    @classmethod
    def read(cls, path: Path) -> "Lines":
        """Read the lines of a file, which may be gzipped."""
        return cls.of(path, read_bytes(path))

    @classmethod
    def of(cls, path: Path, data: bytes) -> "Lines":
        """Split `data`, which errors will attribute to `path`, into lines."""
        # Profilers copy paths and the names of threads byte for byte, so these need not be UTF-8.
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="backslashreplace").read()
        texts = pl.Series("text", text.split("\n"), pl.String).str.strip_chars_end()
        return cls(path, texts.to_frame().with_row_index("line", 1), is_ended=not texts[-1])

    def refuse(self, faulty: pl.DataFrame, cause: str) -> None:
        """Raise an error that quotes the first line in `faulty` and gives the cause, if there is any line."""
        if faulty.height:
            line = faulty["line"][0]
            raise OptstatError(f"{self.path}:{line}: {cause}: {self.frame['text'][line - 1].strip()!r:.80}")

    @property
    def truncation_warnings(self) -> list[str]:
        """Return a list with one warning if the last line has no line end, and else an empty list."""
        if self.is_ended:
            return []
        return [f"{self.path.name} has no line end; if it was cut short, part of the profile is missing"]

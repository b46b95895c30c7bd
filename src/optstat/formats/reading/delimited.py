"""CSV and TSV as tools write them and as spreadsheets save them, with errors that name the line."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NoReturn

import polars as pl

from optstat.formats.reading.headers import SEPARATORS, header_of, unquoted
from optstat.formats.reading.request import GZIP, read_text
from optstat.model.columns import INTERNAL, is_unusable
from optstat.model.errors import OptstatError

RECORD = f"{INTERNAL}record"
_HEAD_BYTES = 1 << 20
# The marks between thousands and before decimals.
_NOTATIONS = ((",", "."), (".", ","), (" ", ","), (" ", "."))


@dataclass(frozen=True)
class Sheet:
    """`header_line` counts from 1. `source` is the file itself where Polars can read it in place."""

    path: Path
    source: Path | bytes
    header_line: int
    separator: str
    header: list[str]

    @classmethod
    def open(cls, path: Path, header_mark: str | None = None) -> "Sheet":
        """The header is the first line in which `header_mark` is found, or else the first full one."""
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        source: Path | bytes = path
        if head.startswith(GZIP) or len(head) < _HEAD_BYTES or b"\n" not in head:
            head = source = read_text(path).encode()
        lines = head[:_HEAD_BYTES].decode("utf-8-sig", errors="replace").split("\n")
        if header_mark is None:
            found = header_of(lines)
        else:
            place = next((n for n, line in enumerate(lines) if re.search(header_mark, line, re.I)), None)
            found = None if place is None else (place, max(SEPARATORS, key=unquoted(lines[place]).count))
        if found is None:
            raise OptstatError(f"{path}: has no header line that names its columns")
        number, separator, line = found[0] + 1, found[1], lines[found[0]]
        try:
            header = [name.strip() for name in next(csv.reader([line], delimiter=separator))]
        except csv.Error as error:
            raise OptstatError(f"{path}:{number}: the header is broken: {error}") from None
        return cls(path, source, number, separator, header)

    @property
    def doubts(self) -> list[str]:
        """For the file of a tool, which ends every line."""
        if isinstance(self.source, bytes):
            ending = self.source[-1:]
        else:
            with self.source.open("rb") as stream:
                stream.seek(-1, io.SEEK_END)
                ending = stream.read()
        return [f"{self.path.name} has no line end; if it was cut short, its last value is wrong"] * (
            ending != b"\n"
        )

    def find(self, *spellings: str) -> str | None:
        """The first of some columns that the header has, as it is spelled there."""
        spelled = {name.lower(): name for name in reversed(self.header)}
        return next((spelled[name.lower()] for name in spellings if name.lower() in spelled), None)

    def need(self, *spellings: str) -> str:
        if (name := self.find(*spellings)) is None:
            raise OptstatError(f"{self.path}:{self.header_line}: the column '{spellings[0]}' is missing")
        return name

    def cells(self, names: Iterable[str] | None = None, *, is_ragged: bool = False) -> pl.DataFrame:
        """RECORD and some columns as text, null where a cell is empty. Empty rows are left out."""
        wanted = list(dict.fromkeys(filter(None, self.header if names is None else names)))
        for name in filter(is_unusable, wanted):
            raise OptstatError(f"{self.path}:{self.header_line}: '{name}' cannot name a column")
        places = {name: str(place) for place, name in enumerate(self.header)}
        if len(places) < len(self.header):
            for name in (name for name in wanted if self.header.count(name) > 1):
                raise OptstatError(f"{self.path}:{self.header_line}: two columns are named '{name}'")
        last = str(len(self.header) - 1)
        rows = pl.scan_csv(
            self.source,
            has_header=False,
            skip_lines=self.header_line - 1,
            separator=self.separator,
            schema=dict.fromkeys(map(str, range(len(self.header))), pl.String),
            glob=False,
        )
        try:
            # Only with the last column does Polars count the fields of a row.
            frame = (
                rows.select(list({last, *(places[name] for name in wanted)}))
                .collect(engine="streaming")
                .slice(1)
            )
        except pl.exceptions.PolarsError:
            self._check_widths(is_ragged)
            raise OptstatError(f"{self.path}: cannot be read as CSV; is a quote broken?") from None
        if frame[last].has_nulls() and not is_ragged:
            self._check_widths(is_ragged)
        frame = pl.DataFrame({name: frame[places[name]] for name in wanted}).with_row_index(RECORD)
        if _blank(frame[wanted[0]]).any():
            frame = frame.filter(~pl.all_horizontal(_blank(column) for column in frame.drop(RECORD)))
        return frame

    def fail(self, record: int, cause: str) -> NoReturn:
        line = next(islice(self._records(), record, None), (self.header_line,))[0]
        raise OptstatError(f"{self.path}:{line}: {cause}")

    def refuse_where(self, cells: pl.DataFrame, is_bad: pl.Series, name: str, expected: str) -> None:
        if is_bad.any():
            record, text = cells.filter(is_bad).select(RECORD, pl.col(name).fill_null("")).row(0)
            self.fail(
                record, f"'{name}' is {f'{text!r:.60}, and not {expected}' if text.strip() else 'empty'}"
            )

    def texts(self, cells: pl.DataFrame, name: str) -> pl.Series:
        """A column that no row may leave empty."""
        texts = cells[name].str.strip_chars()
        self.refuse_where(cells, (texts == "").fill_null(True), name, "text")
        return texts

    def integers(self, cells: pl.DataFrame, name: str, *, may_be_empty: bool = False) -> pl.Series:
        values = cells[name].cast(pl.Int64, strict=False)
        if values.has_nulls():
            values = cells[name].str.strip_chars().str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
            is_excused = _blank(cells[name]) & may_be_empty
            self.refuse_where(cells, values.is_null() & ~is_excused, name, "a whole number")
        return values

    def numbers(self, cells: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Floats, null where a cell is empty or not finite. The columns share one notation."""
        texts = pl.concat([cells[name] for name in names])
        values = self.parsed(texts)
        if values.null_count() > texts.null_count():
            for place in (values.is_null() & ~_blank(texts)).arg_true().head(1):
                column, row = divmod(place, cells.height)
                hint = "; save it without marks between thousands" * bool(
                    re.search(r"\d[,.]\d{3}", texts[place])
                )
                self.fail(
                    cells[RECORD][row], f"'{names[column]}' is {texts[place]!r:.60}, and not a number{hint}"
                )
        if not values.is_finite().all():
            values = values.set(~values.is_finite().fill_null(True), None)
        return pl.DataFrame(
            {name: values.slice(i * cells.height, cells.height) for i, name in enumerate(names)}
        )

    def parsed(self, texts: pl.Series) -> pl.Series:
        """Null for what is no number. Of notations that fit equally and disagree, none is taken."""
        values = texts.cast(pl.Float64, strict=False)
        if values.null_count() == texts.null_count():
            return values
        texts = texts.str.strip_chars().str.replace_all("[\u00a0\u202f']", " ")
        readings = [_in_notation(texts, *marks) for marks in _NOTATIONS]
        fewest = min(reading.null_count() for reading in readings)
        best = [reading for reading in readings if reading.null_count() == fewest]
        # Where commas part the cells they are no decimal marks, unless nothing else fits.
        is_clear = self.separator == "," or all(best[0].equals(other) for other in best[1:])
        return best[0] if is_clear else texts.cast(pl.Float64, strict=False)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each with the number of its first line. Slow, so only to find a fault."""
        lines = islice(io.StringIO(read_text(self.path)), self.header_line, None)
        reader, line = csv.reader(lines, delimiter=self.separator, strict=True), self.header_line + 1
        try:
            for row in reader:
                yield line, row
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise OptstatError(f"{self.path}:{line}: a quote is broken: {error}") from None

    def _check_widths(self, is_ragged: bool) -> None:
        width = len(self.header)
        for line, row in self._records():
            is_data = "".join(row).strip() and not row[0].startswith("==")  # Nsight Compute's log
            if is_data and (len(row) > width or (len(row) < width and not is_ragged)):
                hint = "is a quote broken" + (", or the file cut short?" if len(row) < width else "?")
                raise OptstatError(
                    f"{self.path}:{line}: has {len(row)} fields and the header {width}; {hint}"
                )


def _blank(texts: pl.Series) -> pl.Series:
    return (texts.str.strip_chars() == "").fill_null(True)


def _in_notation(texts: pl.Series, thousands: str, decimal: str) -> pl.Series:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    fits = texts.str.contains(rf"(?i)^[-+]?({whole}([{decimal}]\d*)?(e[-+]?\d+)?|nan|inf)$")
    plain = texts.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    return pl.select(pl.when(fits).then(plain.cast(pl.Float64, strict=False))).to_series()

"""Read CSV and TSV as tools write them and as spreadsheets save them, with errors that name the line."""

import csv
import io
import mmap
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NoReturn

import polars as pl

from optstat.formats.reading.headers import guessed_header, is_comment, marked_header
from optstat.formats.reading.request import GZIP, read_text
from optstat.model.columns import INTERNAL, is_unusable
from optstat.model.errors import OptstatError
from optstat.model.paths import scannable
from optstat.model.text.wording import counted, some_of

RECORD = f"{INTERNAL}record"  # the column that numbers the rows below the header, from 0
_AN_ID = r".*(_[iI]d|ID|[a-z]Id)|[pt]?id"
_HEAD_BYTES = 1 << 20
# A notation for numbers is the mark between thousands and the mark before decimals.
_NOTATIONS = ((",", "."), (".", ","), (" ", ","), (" ", "."))


@dataclass(frozen=True)
class Sheet:
    """A Sheet is a CSV or TSV file whose header has been found. Its methods read and check the rows.

    `header_line` counts from 1. `source` is the path where Polars can read the file in place, and otherwise
    the file's contents.
    """

    path: Path
    source: Path | bytes
    header_line: int
    separator: str
    header: list[str]
    _not_finite: Counter[str] = field(default_factory=Counter)  # what `numbers` has left out, by column

    @classmethod
    def open(cls, path: Path, header_mark: str | None = None) -> "Sheet":
        """Find the header and the separator of a CSV or TSV file, and return a Sheet for reading its rows.

        The header is the first line in which the regular expression `header_mark` is found. With None, it is
        guessed as the first line that looks like a complete row of column names. Raise if there is no header.
        """
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
        source = scannable(path)
        if head.startswith(GZIP) or len(head) < _HEAD_BYTES or b"\n" not in head:
            head = source = read_text(path).encode()
        lines = head[:_HEAD_BYTES].decode("utf-8-sig", errors="replace").split("\n")
        located = guessed_header(lines) if header_mark is None else marked_header(lines, header_mark)
        if located is None:
            raise OptstatError(f"{path}: has no header line that names its columns")
        number = located.place + 1
        try:
            header = [
                name.strip() for name in next(csv.reader([lines[located.place]], delimiter=located.separator))
            ]
        except csv.Error as error:
            raise OptstatError(f"{path}:{number}: the header is broken: {error}") from None
        return cls(path, source, number, located.separator, header)

    def with_headings(self, by_place: Mapping[int, str]) -> "Sheet":
        """Return the Sheet with other names for the columns at some places, counted from 0."""
        return replace(self, header=[by_place.get(place, name) for place, name in enumerate(self.header)])

    def without_comments(self) -> tuple["Sheet", int]:
        """Return the Sheet without the `#` lines below its header, and how many of them were rows.

        A line that has all its cells is a comment only if a space follows the `#`, and is else a row with a
        name such as `#1`. So is `# of calls`.
        """
        if not self._has(b"\n#"):
            return self, 0
        lines, rows, is_quoted = self._text().split("\n"), 0, False
        for place in range(self.header_line, len(lines)):
            line = lines[place]
            if not is_quoted and line.startswith("#"):
                fields = next(csv.reader([line[: csv.field_size_limit()]], delimiter=self.separator))
                is_row = len(fields) == len(self.header) and any(
                    re.match(r"\s*[-+.]?\d", x) for x in fields[1:]
                )
                if not is_row or (is_comment(line) and re.match(r"# (?!of\b)", line)):
                    lines[place], rows = "", rows + is_row
            is_quoted ^= lines[place].count('"') % 2 == 1
        return replace(self, source="\n".join(lines).encode()), rows

    def without_other_tables(self, next_table: str) -> tuple["Sheet", int]:
        """Return the Sheet up to the first line that matches `next_table`, and how many others hold cells.

        Those are the lines with a separator above the header, and from that line on.
        """
        lines = self._text().split("\n")
        below = range(self.header_line, len(lines))
        end = next((place for place in below if re.match(next_table, lines[place])), len(lines))
        others = (*lines[: self.header_line - 1], *lines[end:])
        count = sum(self.separator in line.rstrip(self.separator) for line in others)
        return replace(self, source="\n".join([*lines[:end], ""][: len(lines)]).encode()), count

    def _text(self) -> str:
        """Return the text that the rows are read from."""
        return (
            self.source.decode(errors="replace") if isinstance(self.source, bytes) else read_text(self.path)
        )

    def _has(self, part: bytes) -> bool:
        """Return whether some bytes occur in the file, without loading a large one."""
        if isinstance(self.source, bytes):
            return part in self.source
        with self.source.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            return mapped.find(part) >= 0

    @property
    def warnings(self) -> list[str]:
        """Return warnings about the values that `numbers` has left out so far, and about a missing line end.

        This suits the files of tools that end every line, where a missing end suggests that the file was cut.
        """
        warnings = not_finite_warnings(self._not_finite)
        if isinstance(self.source, bytes):
            ending = self.source[-1:]
        else:
            with self.source.open("rb") as stream:
                stream.seek(-1, io.SEEK_END)
                ending = stream.read()
        if ending != b"\n":
            warnings.append(f"{self.path.name} has no line end; if it was cut short, its last value is wrong")
        return warnings

    def about_other_columns(self, taken: Iterable[str | None], unneeded: str = "") -> list[str]:
        """Return a warning if there are numbers in a column that is not among those `taken` by the reader.

        `unneeded` is a regular expression for the columns that describe a row, or follow from its figures.
        Ids are among those, as are the numbers of the rows, which pandas writes first and without a heading.
        """
        known = set(taken)

        def is_other(place: int, name: str) -> bool:
            if not name:
                return place > 0
            return name not in known and not re.fullmatch(f"{_AN_ID}|(?i:{unneeded})", name)

        others = {
            place: name or f"column {place + 1}"
            for place, name in enumerate(self.header)
            if is_other(place, name)
        }
        if not others:
            return []
        # Their own headings may be empty or come twice.
        stand_ins = {place: f"other column {place}" for place in others}
        cells = self.with_headings(stand_ins).cells(stand_ins.values(), is_ragged=True)
        names = [name for place, name in others.items() if self.parsed(cells[stand_ins[place]]).count()]
        return [f"passed over {counted(len(names), 'column')} of numbers: {some_of(names)}"] if names else []

    def find(self, *spellings: str) -> str | None:
        """Return the name of the column that matches one of `spellings`, ignoring case, or None if none does.

        The spellings are tried in order. The name is returned as the header writes it.
        """
        spelled = {name.lower(): name for name in reversed(self.header)}
        return next((spelled[name.lower()] for name in spellings if name.lower() in spelled), None)

    def need(self, *spellings: str) -> str:
        """Return the name of the column that matches one of `spellings`, and raise if none does.

        Case is ignored. The spellings are tried in order. The name is returned as the header writes it.
        """
        if (name := self.find(*spellings)) is None:
            raise OptstatError(f"{self.path}:{self.header_line}: the column '{spellings[0]}' is missing")
        return name

    def cells(self, names: Iterable[str] | None = None, *, is_ragged: bool = False) -> pl.DataFrame:
        """Return the named columns, or all if `names` is None, as a frame of text with null for empty cells.

        Empty rows are left out. An extra first column holds each row's number below the header, for use in
        error messages. A row with fewer fields than the header is an error unless `is_ragged`.
        """
        wanted = list(dict.fromkeys(filter(None, self.header if names is None else names)))
        for name in wanted:
            if is_unusable(name):
                raise OptstatError(
                    f"{self.path}:{self.header_line}: '{name}' cannot name a column; rename it"
                )
        places = {name: str(place) for place, name in enumerate(self.header)}
        if len(places) < len(self.header):
            for name in wanted:
                if self.header.count(name) > 1:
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
            # Polars counts the fields of a row only if the last column is selected.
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
        """Raise an error that names the file, the line of row number `record`, and the cause."""
        line = next(islice(self._records(), record, None), (self.header_line,))[0]
        raise OptstatError(f"{self.path}:{line}: {cause}")

    def refuse_where(self, cells: pl.DataFrame, is_bad: pl.Series, name: str, expected: str) -> None:
        """Raise for the first row where `is_bad` is true, saying that its cell `name` is not `expected`."""
        if is_bad.any():
            record, text = cells.filter(is_bad).select(RECORD, pl.col(name).fill_null("")).row(0)
            if not text.strip():
                self.fail(record, f"'{name}' is empty")
            self.fail(record, f"'{name}' is {text!r:.60}, and not {expected}")

    def texts(self, cells: pl.DataFrame, name: str) -> pl.Series:
        """Return the column `name` of `cells` without surrounding spaces, and raise if a cell is empty."""
        texts = cells[name].str.strip_chars()
        self.refuse_where(cells, (texts == "").fill_null(True), name, "text")
        return texts

    def integers(self, cells: pl.DataFrame, name: str, *, may_be_empty: bool = False) -> pl.Series:
        """Return the column `name` of `cells` as integers, and raise if a cell holds anything else.

        With `may_be_empty`, an empty cell is null and no error.
        """
        values = cells[name].cast(pl.Int64, strict=False)
        if values.has_nulls():
            values = cells[name].str.strip_chars().str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
            is_excused = _blank(cells[name]) & may_be_empty
            self.refuse_where(cells, values.is_null() & ~is_excused, name, "a whole number")
        return values

    def numbers(self, cells: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Return the columns `names` of `cells` as floats, and raise if a cell is not a number.

        A cell that is empty, infinite or NaN becomes null, and the last two kinds are counted in `warnings`.
        The same decimal mark, point or comma, is assumed for all the columns.
        """
        texts = pl.concat([cells[name] for name in names])
        values = self.parsed(texts)
        if values.null_count() > texts.null_count():
            is_bad = values.is_null() & ~_blank(texts)
            if is_bad.any():
                place = is_bad.arg_true()[0]
                column, row = divmod(place, cells.height)
                cause = f"'{names[column]}' is {texts[place]!r:.60}, and not a number"
                if re.search(r"\d[,.]\d{3}", texts[place]):
                    cause += "; save it without marks between thousands"
                self.fail(cells[RECORD][row], cause)
        if not values.is_finite().all():
            is_lost = ~values.is_finite().fill_null(True)
            self._not_finite.update(pl.Series(names).gather(is_lost.arg_true() // cells.height))
            values = values.set(is_lost, None)
        return pl.DataFrame(
            {name: values.slice(index * cells.height, cells.height) for index, name in enumerate(names)}
        )

    def parsed(self, texts: pl.Series) -> pl.Series:
        """Return the texts as floats, with null for any text that is not a number.

        One notation, such as `1,234.5` or `1.234,5`, is used for all the texts: the one that fits the most of
        them. Two notations may fit equally well and give different values, as for `1,234`. In that case a
        comma-separated file reads it as 1234, and any other file accepts only plain numbers such as `1234.5`.
        """
        values = texts.cast(pl.Float64, strict=False)
        if values.null_count() == texts.null_count():
            return values
        texts = texts.str.strip_chars().str.replace_all("[\u00a0\u202f']", " ")
        readings = [_in_notation(texts, *marks) for marks in _NOTATIONS]
        fewest = min(reading.null_count() for reading in readings)
        best = [reading for reading in readings if reading.null_count() == fewest]
        # In a file that separates its cells with commas, a comma is a decimal mark only if nothing else fits.
        is_clear = self.separator == "," or all(best[0].equals(other) for other in best[1:])
        return best[0] if is_clear else texts.cast(pl.Float64, strict=False)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row below the header as the number of its first line and its fields.

        This is slow, so it serves only to find a fault.
        """
        lines = islice(io.StringIO(self._text()), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, strict=True)
        line = self.header_line + 1
        try:
            for row in reader:
                yield line, row
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise OptstatError(f"{self.path}:{line}: a quote is broken: {error}") from None

    def _check_widths(self, is_ragged: bool) -> None:
        """Raise for the first row with more fields than the header, or with fewer unless `is_ragged`."""
        width = len(self.header)
        for line, row in self._records():
            # Nsight Compute mixes in lines of its log, which start with "==".
            is_data = "".join(row).strip() and not row[0].startswith("==")
            if is_data and (len(row) > width or (len(row) < width and not is_ragged)):
                hint = (
                    "is a quote broken, or the file cut short?" if len(row) < width else "is a quote broken?"
                )
                raise OptstatError(
                    f"{self.path}:{line}: has {len(row)} fields and the header {width}; {hint}"
                )


def not_finite_warnings(counts: Counter[str]) -> list[str]:
    """Return a warning if any values were infinite or NaN. `counts` says how many there were by column."""
    lost = +counts
    amount = counted(lost.total(), "value")
    return [f"passed over {amount} without a finite number: {some_of(lost)}"] if lost else []


def _blank(texts: pl.Series) -> pl.Series:
    """Return for each text whether it is null or only white space."""
    return (texts.str.strip_chars() == "").fill_null(True)


def _in_notation(texts: pl.Series, thousands: str, decimal: str) -> pl.Series:
    """Parse texts as floats with the given thousands and decimal marks. A text that does not fit is null."""
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    fits = texts.str.contains(rf"(?i)^[-+]?({whole}([{decimal}]\d*)?(e[-+]?\d+)?|nan|inf)$")
    plain = texts.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    return pl.select(pl.when(fits).then(plain.cast(pl.Float64, strict=False))).to_series()

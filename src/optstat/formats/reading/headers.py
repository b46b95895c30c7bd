"""Find the header line of a CSV or TSV file, which may come after titles or the output of a program."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

_SEPARATORS = "\t;,"
_LINES_EXAMINED = 40
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*([a-zµ%]{1,3})?\s*", re.IGNORECASE)
_NOT_A_NAME = re.compile(rf"{_NUMBER.pattern}|nan?|null|none|inf|timeout|fail(ed)?|error", re.IGNORECASE)
_WORD_FOR_ROWS = re.compile(
    r"|(\w+[ _])?(name|bench(mark)?|test|case|kernel|function|method"
    r"|program|workload|impl\w*|algorithm|model)s?",
    re.IGNORECASE,
)
_SOURCE_CODE = re.compile(r"^\s*[{\[]|[{};]\s*$")


class HeaderLine(NamedTuple):
    """A HeaderLine says which line is the header, counted from 0, and what separates its cells."""

    place: int
    separator: str


def separator_of(line: str) -> str:
    """Return the separator that occurs most often in a line outside quotes, or a comma if none occurs."""
    plain = _unquoted(line)
    commonest = max(_SEPARATORS, key=plain.count)
    return commonest if commonest in plain else ","


def marked_header(lines: Sequence[str], mark: str) -> HeaderLine | None:
    """Return the first line in which the regular expression `mark` is found, ignoring case, or None."""
    for place, line in enumerate(lines):
        if re.search(mark, line.rstrip("\r"), re.IGNORECASE):
            return HeaderLine(place, separator_of(line))
    return None


def guessed_header(lines: Sequence[str]) -> HeaderLine | None:
    """Guess which line is the header of a CSV-like table, and return its index and separator.

    The header is the first line with several cells, none of them a number, that fits the lines below it. To
    fit, at least half of the lines below must have as many cells as the header. None of those may have more
    filled cells than the header, not counting the first column.

    Failing that, it is the last comment above the rows, as NumPy writes it, or a line such as `size,1,2,4`.
    Return None if no line qualifies.
    """
    places = list(islice((n for n, line in enumerate(lines) if not is_comment(line)), _LINES_EXAMINED))
    uncommented = [lines[place] for place in places]
    if (found := _header_among(uncommented, _are_names)) and found[0]:
        return HeaderLine(places[found[1].place], found[1].separator)
    first_row = next((place for place in places if lines[place].strip()), len(lines))
    above = max(first_row - 1, 0)
    with_comment = _header_among(lines[above : above + _LINES_EXAMINED], _are_names)
    if with_comment and with_comment[0]:
        return HeaderLine(above + with_comment[1].place, with_comment[1].separator)
    found = _header_among(uncommented, _are_numbered_names) or found
    return HeaderLine(places[found[1].place], found[1].separator) if found else None


def is_comment(line: str) -> bool:
    """Return whether a line starts with `#`. One whose first cell is just that heads a column of numbers."""
    return bool(re.match(r"\s*#(?![\t;,].*\w)", line))


def _are_names(cells: Sequence[str], _: Sequence[Sequence[str]]) -> bool:
    """Return whether none of the cells is a number."""
    return not any(map(_NUMBER.fullmatch, cells))


def _are_numbered_names(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Return whether cells are headings although some are numbers, given the rows `below` them.

    The first is then empty or a word for rows, or else some text heads a column of numbers, or else rising
    whole numbers head columns of fractions.
    """
    if not below or len(set(cells)) < len(cells):
        return False
    columns = [(cell.strip(), texts) for cell, texts in zip(cells, zip(*below, strict=True), strict=True)]
    wholes = [
        int(cell) for cell, texts in columns if re.fullmatch(r"\d{1,18}", cell) and "." in "".join(texts)
    ]
    return bool(
        _WORD_FOR_ROWS.fullmatch(columns[0][0])
        or any(
            re.match(r"\w\w|[A-Za-z]", cell)
            and not _NOT_A_NAME.fullmatch(cell)
            and all(map(_NUMBER.fullmatch, texts))
            for cell, texts in columns
        )
        or (len(wholes) == len(cells) - 1 > 1 and wholes == sorted(wholes))
    )


def _header_among(
    lines: Sequence[str], are_headings: Callable[[Sequence[str], Sequence[Sequence[str]]], bool]
) -> tuple[bool, HeaderLine] | None:
    """Return the line that best fits those below it as their header, and whether it has any rows below it.

    `are_headings` is given a line's cells and the equally wide rows below it. Return None if no line fits.
    """
    plain = list(map(_unquoted, lines))
    candidates = []
    for separator in _SEPARATORS:
        split = [line.split(separator) for line in plain]
        rows = [(place, cells) for place, cells in enumerate(split) if "".join(cells).strip()]
        for index, (place, cells) in enumerate(rows):
            below = [row for _, row in rows[index + 1 :]]
            as_wide = [row for row in below if len(row) == len(cells)]
            # The first cell is left out, because pandas leaves the column of row numbers unnamed.
            is_full = all(_filled(row[1:]) <= _filled(cells[1:]) for row in as_wide)
            if len(cells) > 1 and is_full and 2 * len(as_wide) >= len(below) and are_headings(cells, as_wide):
                # A header with rows below it wins, then the earliest, then the widest.
                candidates.append((not as_wide, place, -len(cells), separator))
                break
    if not candidates:
        return None
    is_alone, place, _, separator = min(candidates)
    return not is_alone, HeaderLine(place, separator)


def looks_like_a_table(lines: Sequence[str]) -> bool:
    """Return whether the lines look like a CSV or TSV table: a header, with at least one number below it.

    A header that looks like JSON or source code does not count.
    """
    header = guessed_header(lines)
    if header is None or _SOURCE_CODE.search(lines[header.place].rstrip(header.separator + "\r")):
        return False
    below = lines[header.place + 1 : header.place + _LINES_EXAMINED]
    rows = (_unquoted(line).split(header.separator) for line in below)
    return any(_NUMBER.fullmatch(cell) for row in rows if len(row) > 1 for cell in row)


def _unquoted(text: str) -> str:
    """Return the text with its double quotes removed, and the separators inside quoted parts removed too.

    Those separators are commas, semicolons, tabs and line feeds. For example, `a,"b,c"` gives `a,bc`, which
    can safely be split at its commas.
    """
    return re.sub(r'"[^"]*"', lambda quoted: re.sub(r'[\t;,\n"]', "", quoted[0]), text)


def _filled(cells: Sequence[str]) -> int:
    """Return how many of the cells are not blank."""
    return sum(bool(cell.strip()) for cell in cells)

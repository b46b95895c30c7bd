"""Find the header line of a CSV or TSV file, which may come after titles or the output of a program."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_SEPARATORS = "\t;,"
_LINES_EXAMINED = 40
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*([a-zµ%]{1,3})?\s*", re.IGNORECASE)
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
        if re.search(mark, line, re.IGNORECASE):
            return HeaderLine(place, separator_of(line))
    return None


def guessed_header(lines: Sequence[str]) -> HeaderLine | None:
    """Guess which line is the header of a CSV-like table, and return its index and separator.

    The header is the first line with several cells, none of them a number, that fits the lines below it. To
    fit, at least half of the lines below must have as many cells as the header. None of those may have more
    filled cells than the header, not counting the first column. Return None if no line qualifies.
    """
    plain = [_unquoted(line) for line in lines[:_LINES_EXAMINED]]
    candidates = []
    for separator in _SEPARATORS:
        split = [line.split(separator) for line in plain]
        rows = [(place, cells) for place, cells in enumerate(split) if "".join(cells).strip()]
        for index, (place, cells) in enumerate(rows):
            below = [row for _, row in rows[index + 1 :]]
            as_wide = [row for row in below if len(row) == len(cells)]
            # The first cell is left out, because pandas leaves the column of row numbers unnamed.
            is_full = all(_filled(row[1:]) <= _filled(cells[1:]) for row in as_wide)
            is_names = not any(map(_NUMBER.fullmatch, cells))
            if len(cells) > 1 and is_full and is_names and 2 * len(as_wide) >= len(below):
                # A header with rows below it wins, then the earliest, then the widest.
                candidates.append((not as_wide, place, -len(cells), separator))
                break
    if not candidates:
        return None
    _, place, _, separator = min(candidates)
    return HeaderLine(place, separator)


def looks_like_a_table(lines: Sequence[str]) -> bool:
    """Return whether the lines look like a CSV or TSV table: a header, with at least one number below it.

    A header that looks like JSON or source code does not count.
    """
    header = guessed_header(lines)
    if header is None or _SOURCE_CODE.search(lines[header.place].rstrip(header.separator + "\r")):
        return False
    rows = (_unquoted(line).split(header.separator) for line in lines[header.place + 1 : _LINES_EXAMINED])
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

"""Find the header of a table whose columns are not known beforehand."""

import re
from collections.abc import Sequence

SEPARATORS = "\t;,"
_LINES = 40
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*([a-zµ%]{1,3})?\s*", re.IGNORECASE)


def unquoted(text: str) -> str:
    """With the contents of quotes made harmless."""
    return re.sub(r'"[^"]*"', lambda quoted: re.sub(r'[\t;,\n"]', "", quoted[0]), text)


def header_of(lines: Sequence[str]) -> tuple[int, str] | None:
    """Its place, and the separator: the first line of names that is as full as the rows below it."""
    plain = [unquoted(line) for line in lines[:_LINES]]
    found = []
    for separator in SEPARATORS:
        rows = [(n, cells) for n, line in enumerate(plain) if "".join(cells := line.split(separator)).strip()]
        for at, (place, cells) in enumerate(rows):
            below = [row for _, row in rows[at + 1 :] if len(row) == len(cells)]
            # pandas leaves the column of row numbers unnamed.
            is_full = all(_filled(row[1:]) <= _filled(cells[1:]) for row in below)
            is_names = not any(map(_NUMBER.fullmatch, cells))
            if len(cells) > 1 and is_full and is_names and (2 * len(below) >= len(rows) - at - 1):
                found.append((not below, place, -len(cells), separator))
                break
    return (min(found)[1], min(found)[3]) if found else None


def looks_like_a_table(lines: Sequence[str]) -> bool:
    found = header_of(lines)
    if found is None or re.search(r"^\s*[{\[]|[{};]\s*$", lines[found[0]].rstrip(found[1] + "\r")):
        return False
    rows = (unquoted(line).split(found[1]) for line in lines[found[0] + 1 : _LINES])
    return any(_NUMBER.fullmatch(cell) for row in rows if len(row) > 1 for cell in row)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)

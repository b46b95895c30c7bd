"""Define how a reader declares its format: the mark by which it is recognised, and what the reader can do."""

import codecs
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.limits import IN_MEMORY
from optstat.formats.reading.options import ReaderOption

# A Recogniser is given an input's path and first bytes, and returns a true value if it knows the format.
# A folder has no bytes.
Recogniser = Callable[[Path, bytes], object]

# An object opens with a quoted name, and a list with a value that text in brackets would not have.
_JSON_START = re.compile(rb'(\s*(//|#|```).*\n)*+\s*(\{\s*(["}]|\Z)|\[\s*([\[{"\]]|\Z|-?[\d.]+\s*,))')


@dataclass(frozen=True)
class Format:
    """A Format says how to recognise one kind of input, and what its reader can do.

    `most_bytes` limits the size of the file. The reader is given only the options that it `uses`, and the
    user is warned of any other. `converts_to` has the units, such as `ns`, to which the reader scales the
    format's own. `is_one_measurement` says that a folder of this format is one input, and no series of them.
    A format that `is_also_a_table` is read as plain CSV for a user who names a column that only that has.
    """

    recognises: Recogniser
    most_bytes: int = IN_MEMORY
    uses: Collection[ReaderOption] = ()
    reads_gzip: bool = True
    converts_to: Collection[str] = ()
    is_one_measurement: bool = False
    is_also_a_table: bool = False


def head_has(pattern: bytes) -> Recogniser:
    """Return a function that tests whether the regular expression `pattern` occurs in a file's first bytes.

    In the pattern, `^` matches at the start of any line.
    """
    return lambda _, head: re.search(pattern, head, re.MULTILINE)


def header_with(*headings: str) -> str:
    """Return a regular expression for a line of CSV that has all these cells, in any order.

    Each heading is a regular expression, and may have a unit in brackets after it.
    """
    cell = r'(?=(?:.*[,;\t])?[ "]*(?:%s)(?: ?[\[(]\w+[\])])?[ "]*(?:[,;\t]|$))'
    return "^" + "".join(cell % heading for heading in headings)


def has_header(pattern: str) -> Recogniser:
    """Return a function that tests whether a line among a file's first matches `pattern`, ignoring case."""
    flags = re.IGNORECASE | re.MULTILINE
    return lambda _, head: b"\0" not in head and re.search(pattern.encode(), plain_head(head), flags)


def plain_head(head: bytes) -> bytes:
    """Return the start of a file without a byte-order mark, and with line feeds for any line ends."""
    return re.sub(rb"\r\n?", b"\n", head.removeprefix(codecs.BOM_UTF8))


def starts_as_json(head: bytes) -> bool:
    """Return whether a file starts with a JSON object or list, perhaps below comments or a code fence."""
    return bool(_JSON_START.match(head.removeprefix(codecs.BOM_UTF8)))

"""Recognise the profiles that are text by the first bytes of their files."""

import codecs
import re

_HEADER_LINES = rb"((#.*|[a-z]+:.*|[ \t]*)\n){0,200}"
_CALLGRIND = rb"# callgrind format\b|%s?events:.*\n%s(f[lin]=|ob=|totals:)" % (_HEADER_LINES, _HEADER_LINES)
# A sample of perf ends in its time or its event. A frame follows, on the same line or the next.
_PERF_SAMPLE = (
    rb'(?m)^[^,;"\t\n]{0,99}(\d\.\d{6,9}:( +\d+)?( +[A-Za-z_]\S{0,199}:.{0,999})?|\d\]? +[A-Za-z_]\S{0,199}:)'
    rb"( *\n[ \t]*| +)[0-9a-f]{1,16} ([^\s,;]+|\S.{0,9999} \((inlined|[/\[].{0,999})\))\s*$"
)
_FOLDED_STACK = re.compile(rb"[^\0]*\S[ \t]+\d+(\.\d*)?")


def is_callgrind(head: bytes) -> bool:
    """Return whether a file has callgrind's mark, or a header that names the events and then a function."""
    return bool(re.match(_CALLGRIND, _plain(head)))


def is_perf_script(head: bytes) -> bool:
    """Return whether a file has a sample as `perf script` prints it."""
    return b"\0" not in head and bool(re.search(_PERF_SAMPLE, _plain(head)))


def is_folded(head: bytes) -> bool:
    """Return whether each line of a file ends in a number, and some line has frames between semicolons."""
    *whole, last = _plain(head).split(b"\n")
    # The last line may go on beyond these bytes.
    stacks = [line.strip() for line in whole or [last] if line.strip() and not line.startswith(b"# ")]
    return all(map(_FOLDED_STACK.fullmatch, stacks)) and any(re.search(rb"\S;\S", line) for line in stacks)


def _plain(head: bytes) -> bytes:
    """Return the start of a file without a byte-order mark, and with line feeds for any line ends."""
    return re.sub(rb"\r\n?", b"\n", head.removeprefix(codecs.BOM_UTF8))

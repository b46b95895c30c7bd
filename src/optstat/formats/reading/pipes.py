"""Save standard input or a pipe to a file, since readers look at an input more than once."""

import atexit
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from optstat.formats.reading.limits import IN_MEMORY, check_size
from optstat.model.errors import OptstatError
from optstat.model.scratch import temporary_folder

STANDARD_INPUT = "-"
_PIECE_BYTES = 1 << 20

# The copies last as long as the process, because `explain` reads a binary's code again.
_copies = ExitStack()
atexit.register(_copies.close)


def is_piped(path: Path) -> bool:
    """Return whether `path` is `-` or a pipe, such as a shell's `<(...)` gives."""
    return os.fspath(path) == STANDARD_INPUT or path.is_fifo() or path.is_socket()


def shown_name(path: Path) -> str:
    """Return what messages and reports call a piped input."""
    return "stdin" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def saved(path: Path) -> Path:
    """Read a piped input to its end, and return the path of a temporary file that holds it."""
    copy = _copies.enter_context(temporary_folder()) / Path(shown_name(path)).name
    if os.fspath(path) != STANDARD_INPUT:
        with path.open("rb") as stream:
            _copy(stream, copy, path)
    elif sys.stdin is None or sys.stdin.isatty():
        raise OptstatError("- is standard input, and nothing is piped into it")
    else:
        _copy(sys.stdin.buffer, copy, Path(shown_name(path)))
    return copy


def _copy(stream: BinaryIO, copy: Path, named: Path) -> None:
    """Write a stream to the file `copy`. Raise if it is empty, or as soon as it is too long."""
    with copy.open("wb") as file:
        while piece := stream.read(_PIECE_BYTES):
            file.write(piece)
            check_size(named, file.tell(), IN_MEMORY)
        if not file.tell():
            raise OptstatError(f"{named}: nothing came through; a pipe can be read only once")

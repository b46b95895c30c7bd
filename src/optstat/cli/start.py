"""Start the command line. This is the entry point, and the one place that prints an OptstatError."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from optstat.cli.output.console import complain, note
from optstat.cli.output.iree_statistics import is_bundle, print_statistics
from optstat.formats.iree import IREE_FORMATS
from optstat.model.errors import OptstatError

_BAD_USAGE_STATUS = 2
_INTERRUPTED_STATUS = 130  # A shell gives this status to a program that Ctrl-C ended.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main_and_leave() -> None:
    """Run `main`, and then end the process without the slow work of taking its modules apart."""
    statuses: list[object] = []

    def leave() -> None:
        if statuses and isinstance(status := statuses[0], int):
            with suppress(OSError, AttributeError):  # Python then reports a broken stream in its own way.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    atexit.register(leave)  # It runs after all the clean-up that is registered later.
    try:
        main()
    except SystemExit as ending:
        statuses.append(ending.code)
        raise


def main() -> None:
    """Run the command that `sys.argv` names and exit. Bad usage or input gives a message and status 2."""
    # Imports make many objects and few cycles, so looking for those is mostly wasted.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        if sys.stdout is None:
            raise OptstatError("standard output is closed")
        _exit_if_done_without_click(sys.argv[1:])
        from optstat.cli.app import run

        run()
    except OptstatError as error:
        complain("error", error._message)
        for line in error._excerpt:
            note(line)
        sys.exit(_BAD_USAGE_STATUS)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_STATUS)


def _exit_if_done_without_click(arguments: list[str]) -> None:
    """Run the command and exit if `arguments` are just `profile FILE --format iree-jsonl` (or `iree-text`).

    For any other arguments, do nothing. This shortcut avoids importing Click, which would be a large part of
    that command's running time.
    """
    words = []
    for argument in arguments:
        words += argument.split("=") if argument.startswith("--format=") else [argument]
    match words:
        case ["profile", source, "--format", format] | ["profile", "--format", format, source]:
            if format in IREE_FORMATS and is_bundle(source):
                print_statistics(source, format, salvage=False)
                sys.exit(0)

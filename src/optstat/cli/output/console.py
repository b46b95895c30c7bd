"""Write results to standard output, and warnings, errors, questions and progress to standard error."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO, TypedDict

from optstat.cli.output.waiting import end_waiting, new_bar
from optstat.model.errors import OptstatError
from optstat.report.dialects.blocks import MAX_WIDTH, TextWithDoubts
from optstat.report.dialects.escaping import printable

_WIDEST, _NARROWEST = 160, 60  # A report's width in a terminal stays between these.
_MOST_LISTED_COMMANDS = 4
_LABEL_COLOURS = {"error": 31, "warning": 33}  # These are the ANSI codes of red and yellow.


class Appearance(TypedDict):
    """An Appearance holds the arguments of `render` that depend on where the text will go."""

    colour: bool
    width: int


def wants_colour(stream: TextIO) -> bool:
    """Return whether text that is written to `stream` should be coloured.

    The environment variable NO_COLOR turns colour off. Failing that, FORCE_COLOR turns it on. With neither,
    colour is used if the stream is a terminal that supports it.
    """
    if os.environ.get("NO_COLOR"):
        return False
    return os.environ.get("FORCE_COLOR", "0") not in ("", "0") or (
        stream.isatty() and os.environ.get("TERM") != "dumb"
    )


def appearance() -> Appearance:
    """Return the colour and the width that suit standard output, as arguments for `render`."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else MAX_WIDTH
    return {"colour": wants_colour(sys.stdout), "width": min(max(columns, _NARROWEST), _WIDEST)}


def complain(label: str, message: str) -> None:
    """Print `label: message` to standard error. The label is `error` or `warning`."""
    shown = f"\x1b[{_LABEL_COLOURS[label]}m{label}\x1b[0m" if wants_colour(sys.stderr) else label
    from optstat.code.functions.readable import with_readable_symbols  # Most commands have no complaint.

    _print_to_stderr(f"{shown}: {printable(with_readable_symbols([message])[0])}")


def print_result(text: str | bytes, warnings: Iterable[str] = ()) -> None:
    """Print the result to standard output, and each distinct warning to standard error.

    The warnings come first, unless the result has a place for its doubts.
    """
    end_waiting()
    place = text.doubts_at if isinstance(text, TextWithDoubts) else 0
    if place:
        _print_to_stdout(text[:place])
    for warning in dict.fromkeys(warnings):
        complain("warning", warning)
    _print_to_stdout(text[place:] if place else text)


def _print_to_stdout(text: str | bytes) -> None:
    """Write to standard output at once, and carry on if nobody reads it any more."""
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Exit status 1, Click's answer, would look like a failed gate.
        _silence(sys.stdout)
    except OSError as error:
        _silence(sys.stdout)
        raise OptstatError(f"standard output: {error.strerror}") from None


def note(message: str) -> None:
    """Print a remark to standard error, with its control characters made harmless."""
    _print_to_stderr(printable(message))


def _print_to_stderr(line: str) -> None:
    """Print a line to standard error, and carry on if that is closed."""
    end_waiting()
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # Nobody listens, which is no reason to lose the result.
        _silence(sys.stderr)


def _silence(stream: TextIO) -> None:
    """Point a broken stream at the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def consent(commands: Sequence[str], is_own: bool, *, trust: bool) -> bool:
    """Show the compile commands that a Run recorded, and return whether they may be run again.

    The answer is yes without asking if the user made the Run on this machine (`is_own`) or gave --trust
    (`trust`). Otherwise the user is asked, and without a terminal to ask on the answer is no.
    """
    is_allowed = is_own or trust
    shown = commands[:_MOST_LISTED_COMMANDS] if is_allowed else commands
    note("compiling again:" if is_allowed else "a Run that you did not make here asks to run:")
    for command in shown:
        note(f"  {command}")
    if len(commands) > len(shown):
        note(f"  ... and {len(commands) - len(shown):,} more")
    if is_allowed or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return is_allowed
    print("Run these commands? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Show a progress bar on standard error while the block runs, and yield the function that updates it.

    That function takes a label, the steps done and the steps in all. Without a terminal, None is yielded.
    """
    if not sys.stderr.isatty():
        yield None
        return
    end_waiting()
    with new_bar(auto_refresh=True) as bar:
        task = bar.add_task("starting", total=None, steps="")
        yield lambda label, done, total: bar.update(
            task, description=label, completed=done, total=total, steps=f"{done}/{total}"
        )

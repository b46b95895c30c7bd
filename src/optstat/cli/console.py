"""Results to standard output; warnings, errors and progress to standard error."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from optstat.model.errors import OptstatError
from optstat.report.dialects.escaping import printable

_WIDEST, _NARROWEST = 100, 60
_MOST_COMMANDS = 4
_LABEL_COLOURS = {"error": 31, "warning": 33}


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return os.environ.get("FORCE_COLOR", "0") not in ("", "0") or (
        stream.isatty() and os.environ.get("TERM") != "dumb"
    )


def appearance() -> dict[str, Any]:
    """The arguments of `render` that suit standard output."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDEST
    return {"colour": wants_colour(sys.stdout), "width": min(max(columns, _NARROWEST), _WIDEST)}


def complain(label: str, message: str) -> None:
    shown = f"\x1b[{_LABEL_COLOURS[label]}m{label}\x1b[0m" if wants_colour(sys.stderr) else label
    _tell(f"{shown}: {printable(message)}")


def print_result(text: str | bytes, warnings: Iterable[str] = ()) -> None:
    for warning in dict.fromkeys(warnings):
        complain("warning", warning)
    try:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Exit status 1, Typer's answer, would look like a failed gate.
        _silence(sys.stdout)
    except OSError as error:
        _silence(sys.stdout)
        raise OptstatError(f"standard output: {error.strerror}") from None


def note(message: str) -> None:
    _tell(printable(message))


def _tell(line: str) -> None:
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:  # nobody listens, which is no reason to lose the result
        _silence(sys.stderr)


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def consent(commands: Sequence[str], is_own: bool, *, trust: bool) -> bool:
    """Shows the commands, and asks about those of someone else's Run. What is asked about is shown whole."""
    is_allowed = is_own or trust
    shown = commands[:_MOST_COMMANDS] if is_allowed else commands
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
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda label, done, total: bar.update(task, description=label, completed=done, total=total)

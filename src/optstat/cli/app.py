"""Build the Typer application from the commands, in the order in which --help lists them."""

import signal
import sys
from typing import Annotated

import typer

from optstat import __version__
from optstat.cli import (
    build,
    demo,
    derive,
    diff,
    explain,
    history,
    metrics,
    ops,
    profile,
    replay,
    show,
    versus,
)
from optstat.cli.flags.groups import expand_groups
from optstat.model.store.destination import remove_leftovers

_SIGNAL_STATUS = 128  # A shell adds the signal's number to this for a program that a signal ended.

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    replay.replay,
    versus.versus,
    build.build,
    show.show,
    diff.diff,
    explain.explain,
    ops.ops,
    profile.profile,
    derive.derive,
    history.history,
    metrics.metrics,
):
    app.command()(expand_groups(command))


def _print_version(is_asked: bool) -> None:
    """Print the version and exit, if --version was given."""
    if is_asked:
        print(f"optstat {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out what got better or worse when a compiler, its flags or a kernel changed.

    Start with: optstat demo
    """


def run() -> None:
    """Parse `sys.argv` with Typer, run the command that it names, and exit."""
    # Ending by an exception, not on the spot, removes half-written folders.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(_SIGNAL_STATUS + number))
    remove_leftovers()
    app(prog_name="optstat")

"""The command line: wires the commands up."""

import signal
import sys
from typing import Annotated

import typer

from optstat import __version__
from optstat.cli import demo, derive, diff, explain, history, metrics, ops, profile, replay, show, versus

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    replay.replay,
    versus.versus,
    show.show,
    diff.diff,
    explain.explain,
    ops.ops,
    profile.profile,
    derive.derive,
    history.history,
    metrics.metrics,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"optstat {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """What got better or worse when a compiler, its flags or a kernel changed. Start with: optstat demo"""


def run() -> None:
    # Ending by an exception, not on the spot, removes half-written folders.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    app(prog_name="optstat")

"""Build the command line from the commands, each of which is loaded only when it is used."""

import os
import signal
import sys
from importlib import import_module
from inspect import getdoc
from typing import Any

import click

from optstat import __version__
from optstat.cli.flags.declaring import call_with, parameters_of
from optstat.cli.help import CommandWithSections
from optstat.cli.limits import limited_to
from optstat.cli.output.waiting import showing_long_work
from optstat.model.store.destination import remove_leftovers

_SIGNAL_STATUS = 128  # A shell adds the signal's number to this for a program that a signal ended.
# Each is a function in the module of its name. --help lists them in this order.
_COMMANDS = "demo replay versus build show diff explain ops profile derive history metrics".split()  # noqa: SIM905


def _command(name: str) -> click.Command:
    """Load the command of this name. It gets a plain -j, unless it declares one itself."""
    function = getattr(import_module(f"optstat.cli.{name}"), name)
    parameters = parameters_of(function)
    if all(parameter.name != "jobs" for parameter in parameters):
        meaning = "Use at most N cores [default: all]."
        parameters.append(click.Option(["--jobs", "-j"], type=click.IntRange(1), metavar="N", help=meaning))

    def callback(**values: Any) -> None:
        try:
            with limited_to(values["jobs"]), showing_long_work():
                call_with(function, values)
        except KeyboardInterrupt:  # Click would print an empty line.
            sys.exit(_SIGNAL_STATUS + signal.SIGINT)

    return CommandWithSections(name, params=parameters, callback=callback, help=getdoc(function))


class _Commands(click.Group):
    """A _Commands is a group that loads a command when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name all are loaded, so that Click can suggest one.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            if name not in self.commands:
                self.add_command(_command(name))
        return self.commands.get(cmd_name)


def _complete(context: click.Context, flag: click.Parameter, is_asked: bool) -> None:
    """Print or install the shell's completion script and exit, if this flag was given."""
    if is_asked and not context.resilient_parsing:
        from optstat.cli.completion import install, script

        print((install if flag.name == "install_completion" else script)(app))
        context.exit()


_COMPLETING: dict[str, Any] = {"is_flag": True, "callback": _complete, "expose_value": False}


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="optstat %(version)s", help="Print the version.")
@click.option("--install-completion", help="Install completion for your shell.", **_COMPLETING)
@click.option("--show-completion", help="Print the completion script for your shell.", **_COMPLETING)
def app() -> None:
    """Find out what got better or worse when a compiler, its flags or a kernel changed.

    Start with: optstat demo
    """


def run() -> None:
    """Parse `sys.argv`, run the command that it names, and exit."""
    # Ending by an exception, not on the spot, removes half-written folders.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(_SIGNAL_STATUS + number))
    remove_leftovers()
    if os.environ.get("_OPTSTAT_COMPLETE") == "complete_bash":  # Scripts that are already installed ask so.
        _complete_plainly()
    try:
        app.main(prog_name="optstat", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # Click would exit with status 1, which is that of a failed gate.
        raise KeyboardInterrupt from None
    sys.exit(0)


def _complete_plainly() -> None:
    """Print the words that may complete bash's command line, one to a line, and exit."""
    from click.shell_completion import BashComplete

    completion = BashComplete(app, {}, "optstat", "")
    for item in completion.get_completions(*completion.get_completion_args()):
        if item.type == "plain":
            print(item.value)
    sys.exit(0)

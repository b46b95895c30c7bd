"""Print or install the script with which a shell completes optstat's commands and flags."""

import os
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from optstat.model.errors import OptstatError, naming_the_file

# Bash and fish load these files by themselves. Zsh does so once the folder is in its `fpath`.
_PLACES = {
    "bash": "~/.local/share/bash-completion/completions/optstat",
    "zsh": "~/.zfunc/_optstat",
    "fish": "~/.config/fish/completions/optstat.fish",
}


def script(app: click.Command) -> str:
    """Return the completion script for the user's shell."""
    completion = get_completion_class(_shell())
    assert completion
    return completion(app, {}, "optstat", "_OPTSTAT_COMPLETE").source()


def install(app: click.Command) -> str:
    """Write the completion script where the user's shell looks for it, and return what to tell the user."""
    path = Path(_PLACES[_shell()]).expanduser()
    with naming_the_file(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script(app))
    setup = "; ~/.zshrc needs `fpath+=~/.zfunc` before `compinit`" if _shell() == "zsh" else ""
    return f"Wrote {path}, which takes effect in a new shell{setup}."


def _shell() -> str:
    """Return the name of the user's shell, or raise if there is no completion for it."""
    shell = os.path.basename(os.environ.get("SHELL", "bash"))
    if shell not in _PLACES:
        raise OptstatError(f"there is completion for bash, zsh and fish, and SHELL names {shell}")
    return shell

"""Print docs/commands.md from the command line's own help."""

import click

from optstat.cli.app import app

print("""# Commands

Made by `make docs` from what `optstat COMMAND --help` prints.

`optstat --install-completion` sets up completion for the shell that `SHELL` names: bash, zsh or fish.
The script comes from Click. For zsh, `~/.zshrc` needs `fpath+=~/.zfunc` before `compinit`. If you
installed completion for zsh or fish with an older optstat, run the command again.

Results go to standard output; progress and warnings to standard error. Colour follows the terminal,
`NO_COLOR` and `FORCE_COLOR`. The exit status is 0 when done, also if some rows failed to compile or
run, 1 if a [gate](gate.md) failed, and 2 for bad usage or input.
""")
options: dict[tuple[str, str], list[str]] = {}
context = click.Context(app)
for name in app.list_commands(context):
    command = app.get_command(context, name)
    summary, _, example = command.help.replace("\b", "").partition("Example:")
    arguments = [p.metavar for p in command.params if not p.opts[0].startswith("-")]
    print(f"## {' '.join([name, *arguments])}\n\n{summary.strip()}\n\n```sh\n{example.strip()}\n```\n")
    for option in (p for p in command.params if p.opts[0].startswith("-")):
        options.setdefault(option.get_help_record(click.Context(command)), []).append(name)
print("## Options\n\n| option | meaning | commands |\n| --- | --- | --- |")
for (spelling, text), names in sorted(options.items(), key=lambda item: item[0][0].partition("--")[2]):
    print(f"| `{spelling.replace('|', ', ')}` | {text} | {', '.join(names)} |")

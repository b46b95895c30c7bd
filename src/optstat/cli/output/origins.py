"""Work out how the inputs and the flags of the running command can be given to the next one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from optstat.formats.reading.pipes import is_piped
from optstat.model.store.manifest import is_run
from optstat.report.next_steps import Origin

# `explain` takes these, and needs them to see the same rows and values.
_OF_VALUES = (
    "--declare --expression --defs --const --arch --dialect --estimate --no-renames --pair --min-effect"
)
_OF_READING = "--from --key --salvage --debug-file --perf-score --mcpu"
_OF_DIFF = "--base --rank --table --metric --match --by --why --weight --sizes-only"
_OF_GATE = "--max-total --max-each --max-value --strict --config --no-config"


def origin_of_inputs(
    sources: Sequence[str], sides: Sequence[Sequence[str]], systems: Sequence[str]
) -> Origin:
    """Return the Origin of a diff of `sources`, which are grouped in `sides`, and gave these `systems`."""
    if any(is_piped(Path(source.partition("::")[0])) for source in sources):
        return Origin()
    if len(sources) == 1:
        folders = {name: Path(sources[0], name) for name in systems}
        inputs = {
            name: str(each) if is_run(each) else f"{sources[0]}::{name}" for name, each in folders.items()
        }
    else:
        inputs = {name: side[0] for name, side in zip(systems, sides, strict=True) if len(side) == 1}
    reading = _given(f"{_OF_READING} {_OF_VALUES}")
    are_distinct = len(set(systems)) == len(systems)
    return Origin(
        inputs if are_distinct else {}, reading, [*sources, *reading, *_given(f"{_OF_DIFF} {_OF_GATE}")]
    )


def origin_of_stored(folders: Mapping[str, Path]) -> Origin:
    """Return the Origin of Runs that the running command has measured, given the folder of each."""
    inputs, reading = {name: str(folder) for name, folder in folders.items()}, _given(_OF_VALUES)
    return Origin(inputs, reading, [*inputs.values(), *reading, *_given(f"{_OF_DIFF} {_OF_GATE}")])


def _given(flags: str) -> list[str]:
    """Return those of some flags that the user gave to the running command, with their values."""
    context, words = click.get_current_context(), []
    for parameter in context.command.params:
        flag, name = parameter.opts[0], parameter.name or ""
        if flag in flags.split() and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            values = context.params[name] if parameter.multiple else [context.params[name]]
            words += [flag if value is True else f"{flag}={value}" for value in values]
    return words

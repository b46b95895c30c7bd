"""Let a command take a group of flags as one parameter.

Typer makes a flag of each parameter of a command. Here a parameter may also be a dataclass whose fields are
declared as such parameters are. A field that is added to the dataclass becomes a flag of every command that
takes the group.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command for Typer, so that each dataclass parameter is replaced by the dataclass's fields.

    A field may itself be a group. The flags keep their order, which is that of --help. Two flags of one
    command must not have the same name in Python, and raise a ValueError if they do.
    """

    @wraps(command)
    def expanded(**values: Any) -> None:
        _call_with_groups(command, values)

    parameters = list(_flat_parameters(command))
    expanded.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _flat_parameters(function: Callable[..., object]) -> Iterator[Parameter]:
    """Yield the parameters of a function or dataclass, with the fields of each group in the group's place."""
    for parameter in signature(function).parameters.values():
        if _is_group(parameter):
            yield from _flat_parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call_with_groups(function: Callable[..., object], values: Mapping[str, object]) -> object:
    """Call a function or dataclass with the flags' values, building each group that it takes from them."""
    arguments = {
        name: _call_with_groups(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in signature(function).parameters.items()
    }
    return function(**arguments)


def _is_group(parameter: Parameter) -> bool:
    return is_dataclass(parameter.annotation)

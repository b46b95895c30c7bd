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
    """Wrap a command so that Typer sees each field of its dataclass parameters as a separate flag.

    The wrapper builds the dataclasses from the flags' values and calls the command. Dataclasses may be
    nested, and --help lists the flags in the order of the fields. Raise ValueError if two flags have the same
    Python name.
    """

    @wraps(command)
    def expanded(**values: Any) -> None:
        _call_with_groups(command, values)

    parameters = list(_flat_parameters(command))
    expanded.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _flat_parameters(function: Callable[..., object]) -> Iterator[Parameter]:
    """Yield the parameters of a function or dataclass, each made keyword-only.

    A parameter whose type is a dataclass is replaced by that dataclass's fields, recursively.
    """
    for parameter in signature(function).parameters.values():
        if _is_group(parameter):
            yield from _flat_parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call_with_groups(function: Callable[..., object], values: Mapping[str, object]) -> object:
    """Call a function or dataclass with its arguments taken by name from `values`, and return the result.

    An argument whose type is a dataclass is first built from `values` in the same way.
    """
    arguments = {
        name: _call_with_groups(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in signature(function).parameters.items()
    }
    return function(**arguments)


def _is_group(parameter: Parameter) -> bool:
    return is_dataclass(parameter.annotation)

"""Declare a command's arguments and flags in its annotations, and turn them into Click's parameters.

A parameter may also be a dataclass whose fields are declared in the same way. A field that is added to the
dataclass becomes a flag of every command that takes the group.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from inspect import Parameter, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click


class Argument:
    """An Argument declares a positional argument, which --help calls `metavar`."""

    def __init__(self, *, metavar: str, help: str) -> None:
        self.metavar, self.help = metavar, help


class Option:
    """An Option declares a flag by its spellings. `min` is the least value of one that takes an integer."""

    def __init__(
        self, *spellings: str, help: str, metavar: str | None = None, min: int | None = None
    ) -> None:
        self.spellings, self.help, self.metavar, self.min = spellings, help, metavar, min


class DescribedArgument(click.Argument):
    """A DescribedArgument is an argument that has a line in --help."""

    description = ""


def parameters_of(function: Callable[..., object]) -> list[click.Parameter]:
    """Return Click's parameter for each one that a function declares, with those of its groups in place.

    Raise ValueError if two have the same Python name.
    """
    declared = list(_flat_parameters(function))
    names = [parameter.name for parameter in declared]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"two flags are called {', '.join(sorted(repeated))}")
    return list(map(_for_click, declared))


def call_with(function: Callable[..., object], values: Mapping[str, Any]) -> object:
    """Call a function or dataclass with the `values` that Click parsed, and return the result.

    An argument whose type is a dataclass is first built from `values` in the same way.
    """

    def argument(parameter: Parameter) -> object:
        if is_dataclass(parameter.annotation):
            return call_with(parameter.annotation, values)  # type: ignore[arg-type]
        value = values[parameter.name]
        return (list(value) or None) if isinstance(value, tuple) else value

    return function(**{name: argument(each) for name, each in signature(function).parameters.items()})


def _flat_parameters(function: Any) -> Iterator[Parameter]:
    """Yield the parameters of a function or dataclass, with a dataclass's fields in place of itself."""
    for parameter in signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flat_parameters(parameter.annotation)
        else:
            yield parameter


def _for_click(parameter: Parameter) -> click.Parameter:
    """Return Click's form of a parameter that is annotated with its type and an Argument or an Option."""
    kind, declared = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):
        (kind,) = (each for each in get_args(kind) if each is not NoneType)
    if is_list := get_origin(kind) is list:
        (kind,) = get_args(kind)
    if isinstance(declared, Argument):
        argument = DescribedArgument(
            [parameter.name],
            type=_click_type(kind),
            nargs=-1 if is_list else 1,
            required=parameter.default is Parameter.empty,
            metavar=declared.metavar,
        )
        argument.description = declared.help
        return argument
    return click.Option(
        [parameter.name, *declared.spellings],
        type=_click_type(kind) if declared.min is None else click.IntRange(declared.min),
        is_flag=kind is bool,
        multiple=is_list,
        default=parameter.default,
        show_default=bool(parameter.default),
        metavar=declared.metavar,
        help=declared.help,
    )


def _click_type(kind: Any) -> Any:
    """Return what Click is to convert a value with, for a Python type."""
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind), case_sensitive=False)
    return click.Path(readable=False, path_type=Path) if kind is Path else kind

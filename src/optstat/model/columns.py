"""Define how columns are declared. Formatting, totals, verdicts and docs all follow from the declarations."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args

from optstat.model.errors import OptstatError

NumberType = Literal["integer", "float"]
Direction = Literal["lower", "higher"]
Aggregation = Literal["sum", "mean", "min", "max", "geomean"]

# The name of every temporary column starts with this prefix, so that none can clash with a user's column.
INTERNAL = "__optstat_"


def is_unusable(name: str) -> bool:
    """Return whether `name` cannot safely be the name of a column.

    That is so for `*` and `^...$`, which Polars takes as patterns, and for a name that starts with the prefix
    of optstat's temporary columns.
    """
    return name == "*" or (name.startswith("^") and name.endswith("$")) or name.startswith(INTERNAL)


def check_column_name(name: object) -> None:
    """Raise unless `name` can name a column: it must be text that is neither empty nor reserved."""
    if not isinstance(name, str) or not name:
        raise OptstatError(f"a column's name must be text that is not empty, not {name!r}")
    if name in ("table", "sample") or is_unusable(name):
        raise OptstatError(f"'{name}' is reserved and cannot name a column")


@dataclass(frozen=True)
class Info:
    """An Info declares a column of text. Such a column is never aggregated."""

    name: str
    description: str = ""

    def __post_init__(self) -> None:
        check_column_name(self.name)
        _check_text(self.name, "description", self.description)


@dataclass(frozen=True)
class Metric:
    """A Metric declares a number that is measured for each key of a table.

    `better` is the good direction, `aggregate` makes a total over keys, and values under `floor` are raised
    to it in ratios. `dims` maps each dimension to its size. Any difference in an exact metric is a change; a
    `noisy` one is judged on its samples. An empty `unit` is an unknown one. Every output marks an `estimated`
    metric. One that is `of_build` describes the build, as compile time does, so equal code does not promise
    an equal value.
    """

    name: str
    _: KW_ONLY
    type: NumberType = "integer"
    unit: str = ""
    better: Direction | None = None
    aggregate: Aggregation | None = "sum"
    description: str = ""
    floor: float | None = None
    dims: Mapping[str, int] = field(default_factory=dict, hash=False)
    noisy: bool = False
    estimated: bool = False
    of_build: bool = False

    def __post_init__(self) -> None:
        check_column_name(self.name)
        _check_choice(self.name, "type", self.type, get_args(NumberType))
        _check_choice(self.name, "better", self.better, (*get_args(Direction), None))
        _check_choice(self.name, "aggregate", self.aggregate, (*get_args(Aggregation), None))
        _check_text(self.name, "unit", self.unit)
        _check_text(self.name, "description", self.description)
        _check_flag(self.name, "noisy", self.noisy)
        _check_flag(self.name, "of_build", self.of_build)
        if self.floor is not None and not (type(self.floor) in (int, float) and 0 < self.floor < math.inf):
            raise OptstatError(f"'{self.name}': floor must be a number above 0, not {self.floor!r}")
        for dimension in self.dims:
            check_column_name(dimension)


Column = Metric | Info


def _check_choice(name: str, attribute: str, value: object, choices: tuple[str | None, ...]) -> None:
    """Raise unless `value`, which is an attribute of the column `name`, is one of the choices."""
    if value not in choices:
        listed = ", ".join(choice or "none" for choice in choices)
        raise OptstatError(f"'{name}': {attribute} must be one of {listed}, not {value!r}")


def _check_text(name: str, attribute: str, value: object) -> None:
    """Raise unless `value`, which is an attribute of the column `name`, is text."""
    if not isinstance(value, str):
        raise OptstatError(f"'{name}': {attribute} must be text, not {value!r}")


def _check_flag(name: str, attribute: str, value: object) -> None:
    """Raise unless `value`, which is an attribute of the column `name`, is True or False."""
    if not isinstance(value, bool):
        raise OptstatError(f"'{name}': {attribute} must be true or false, not {value!r}")

"""Hold the contents of a Run, and check them against their declarations.

The queries and the store work on `RunData`. `Run` adds the methods that call them, so imports point one way.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.table import PLAIN, SAMPLE, Shape, Table
from optstat.model.traits import TableTraits


@dataclass(frozen=True, eq=False, repr=False)
class RunData:
    """A RunData holds the meta, the registry and the tables of one system, such as a compiler with its flags.

    `meta` is plain JSON, whose fields docs/store.md lists. `native` holds the source's own rows, for the
    writers of that format. `objects` is the folder of the object files that were kept with the Run.
    """

    meta: dict[str, Any]
    registry: Registry
    tables: Mapping[str, Table]
    native: pl.DataFrame | None = field(default=None, kw_only=True)
    objects: Path | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for table in self.tables.values():
            _check_table(table, self.registry)

    @property
    def name(self) -> str:
        """Return the name of the system that produced this Run."""
        return meta_of(self).system

    @property
    def warnings(self) -> list[str]:
        """Return the messages that say what was skipped or is doubtful in this Run."""
        return meta_of(self).warnings

    @property
    def absent(self) -> dict[str, str]:
        """Return the metrics that could not be measured or computed, as a map from name to reason."""
        return meta_of(self).absent


AnyRun = TypeVar("AnyRun", bound=RunData)


def table_where(run: RunData, has_trait: Callable[[TableTraits], object]) -> Table | None:
    """Return the Run's first table for which `has_trait` is true, or None if there is no such table.

    `has_trait` is called with each table's TableTraits, which say what kind of data the table holds.
    """
    return next((table for table in run.tables.values() if has_trait(traits_of(table.name))), None)


def _check_table(table: Table, registry: Registry) -> None:
    """Raise if a table is malformed, or does not agree with the declarations in `registry`.

    Each of its frames must have the columns that identify its rows, and every other column must be declared
    and hold the declared kind of data.
    """
    if not table.keys:
        raise OptstatError(f"table '{table.name}' has no key")
    for shape, frame in table.frames.items():
        schema = frame.schema
        for name in (*table.keys, *shape.index):
            if name not in schema:
                raise OptstatError(f"table '{table.name}' lacks its column '{name}'")
        if shape.kind == "sample" and frame.height and not schema[SAMPLE].is_integer():
            raise OptstatError(
                f"column '{SAMPLE}' of table '{table.name}' numbers the samples, "
                f"so it must hold integers, not {schema[SAMPLE]}"
            )
        for name in table.columns_of(shape):
            column = registry.get(name)
            if column is None:
                raise OptstatError(f"column '{name}' of table '{table.name}' is not declared")
            if cause := _misfit(column, shape, schema[name]):
                raise OptstatError(
                    f"column '{name}' of table '{table.name}' does not fit its declaration: {cause}"
                )


def _misfit(column: Column, shape: Shape, dtype: pl.DataType) -> str | None:
    """Return a phrase that says how stored data contradicts its declaration `column`, or None if it fits.

    `dtype` is the type of the data, and `shape` describes the frame that holds it.
    """
    if not isinstance(column, Metric):
        if shape != PLAIN:
            return "an info field belongs in the table's rows"
        return None if dtype == pl.String else f"an info field holds text, not {dtype}"
    if tuple(column.dims) != shape.dims:
        return f"the metric has the dimensions {list(column.dims)}, and its frame has {list(shape.dims)}"
    if shape.kind == "summary":
        return None if dtype == pl.Struct else f"a summary is a struct, not {dtype}"
    return None if dtype.is_numeric() else f"a metric holds numbers, not {dtype}"

"""The contents of a Run, checked against their declarations.

The queries and the store work on this class. `Run` adds the methods that call them, so imports point one way.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.table import PLAIN, Table
from optstat.model.traits import TableTraits


@dataclass(frozen=True, eq=False, repr=False)
class RunData:
    """The meta, the registry and the tables of one system.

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
        """The name of the system."""
        return meta_of(self).system

    @property
    def warnings(self) -> list[str]:
        """What was skipped or is doubtful in this Run."""
        return meta_of(self).warnings

    @property
    def absent(self) -> dict[str, str]:
        """Why the system could not give a metric, by the metric's name."""
        return meta_of(self).absent


AnyRun = TypeVar("AnyRun", bound=RunData)


def table_where(run: RunData, has_trait: Callable[[TableTraits], object]) -> Table | None:
    """Return the first table of a Run whose traits pass the test, or None if there is none."""
    return next((table for table in run.tables.values() if has_trait(traits_of(table.name))), None)


def _check_table(table: Table, registry: Registry) -> None:
    if not table.keys:
        raise OptstatError(f"table '{table.name}' has no key")
    for shape, frame in table.frames.items():
        for name in (*table.keys, *shape.index):
            if name not in frame.columns:
                raise OptstatError(f"table '{table.name}' lacks its column '{name}'")
        schema = frame.schema
        for name in table.columns_of(shape):
            column, dtype = registry.get(name), schema[name]
            if column is None:
                raise OptstatError(f"column '{name}' of table '{table.name}' is not declared")
            if isinstance(column, Metric):
                holds = dtype == pl.Struct if shape.kind == "summary" else dtype.is_numeric()
                fits = holds and tuple(column.dims) == shape.dims
            else:
                fits = shape == PLAIN and dtype == pl.String
            if not fits:
                raise OptstatError(f"column '{name}' of table '{table.name}' does not fit its declaration")

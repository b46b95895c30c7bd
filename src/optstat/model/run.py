"""A Run: all that one system produced."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from optstat.model.catalog import STANDARD
from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.flat_views import flat_frames, sample_frames
from optstat.model.registry import Registry
from optstat.model.table import PLAIN, Table

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`meta` is plain JSON; docs/store.md lists its fields.

    `native` holds the source's own rows for that format's writers. `objects` is the folder of the
    object files that were kept with the Run.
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
        return str(self.meta.get("system", "run"))

    @property
    def warnings(self) -> list[str]:
        return self._listed("warnings")

    @property
    def absent(self) -> dict[str, str]:
        """Why the system could not give a metric, by the metric's name."""
        reasons = self.meta.get("absent")
        return {name: str(why) for name, why in reasons.items()} if isinstance(reasons, dict) else {}

    def _listed(self, field: str) -> list[str]:
        """A field of the meta that is a list of texts."""
        names = self.meta.get(field)
        return list(map(str, names)) if isinstance(names, list) else []

    def table(self, name: str, *, samples: bool = False) -> pl.DataFrame:
        """A table as `show` prints it: a row per key, or per sample."""
        if name not in self.tables:
            raise unknown_name("table", name, self.tables)
        frames = (sample_frames if samples else flat_frames)(self.tables[name], self.registry)
        if not frames:
            raise OptstatError(f"table '{name}' has no samples")
        return pl.concat(frames.values(), how="diagonal_relaxed").cast({pl.Int32: pl.Int64})

    def select(
        self, *, tables: Names = None, metrics: Names = None, match: str | None = None, by: Names = None
    ) -> "Run":
        """Part of the Run, or its rows folded by key or info columns, as the options of `show` give."""
        from optstat.model.query.selection import Selection

        return Selection.of(tables, metrics, match, by).apply(self)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Store the Run as a folder. Replacing anything that is there needs `force`."""
        from optstat.model.store.run_files import save_runs

        save_runs([self], Path(path), force=force)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {table.rows.height} rows" for name, table in self.tables.items())
        return f"<Run {self.name!r}; {sizes}>"


def standard_run(meta: dict[str, Any], tables: Iterable[Table], extra: Iterable[Column] = ()) -> Run:
    """A Run whose columns come from the catalog, apart from those in `extra`."""
    by_name = {table.name: table for table in tables}
    used = {name for table in by_name.values() for name in table.columns}
    own = {column.name: column for column in extra}
    standard = (column for name, column in STANDARD.items() if name in used and name not in own)
    return Run(meta, Registry([*standard, *own.values()]), by_name)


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

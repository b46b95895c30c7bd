"""Define the Run, which every input becomes and every command works on."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from optstat.model.catalog import STANDARD
from optstat.model.columns import Column
from optstat.model.errors import unknown_name
from optstat.model.meta import meta_of
from optstat.model.query.flat_views import flat_table
from optstat.model.query.selection import Names, Selection
from optstat.model.registry import Registry
from optstat.model.run_data import RunData
from optstat.model.store.run_files import save_runs
from optstat.model.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Run(RunData):
    """A Run holds all that one system produced: its meta, the declarations of its columns, and its tables."""

    def table(self, name: str, *, samples: bool = False) -> pl.DataFrame:
        """Return the named table as one frame, as `optstat show` prints it.

        The frame has a row for each of the table's keys or, if `samples` is set, for each repeated
        measurement.
        """
        if name not in self.tables:
            raise unknown_name("table", name, self.tables)
        means = meta_of(self).printed_means
        return flat_table(self.tables[name], self.registry, samples=samples, means=means)

    def select(
        self, *, tables: Names = None, metrics: Names = None, match: str | None = None, by: Names = None
    ) -> "Run":
        """Return a Run with only the given `tables` and `metrics`, and the rows whose names `match`.

        `match` is a regular expression. `by` names key or text columns, and merges the rows that agree in
        them into one. An argument of None restricts nothing. The arguments work as the options of
        `optstat show` do.
        """
        return Selection.of(tables, metrics, match, by).apply(self)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Store the Run as a folder. Replacing anything that is there needs `force`."""
        save_runs([self], Path(path), force=force)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {table.rows.height} rows" for name, table in self.tables.items())
        return f"<Run {self.name!r}; {sizes}>"


def as_run(data: RunData) -> Run:
    """Return the same contents as a Run, the subclass of RunData that adds methods such as `select`."""
    return Run(data.meta, data.registry, data.tables, native=data.native, objects=data.objects)


def standard_run(meta: dict[str, Any], tables: Iterable[Table], extra: Iterable[Column] = ()) -> Run:
    """Return a Run of the metadata and the tables, and declare the columns that the tables use.

    A standard column gets optstat's built-in declaration. `extra` declares any others, and may override a
    built-in one.
    """
    by_name = {table.name: table for table in tables}
    used = {name for table in by_name.values() for name in table.columns}
    declared = {column.name: column for column in extra}
    standard = (column for name, column in STANDARD.items() if name in used and name not in declared)
    return Run(meta, Registry([*standard, *declared.values()]), by_name)

"""Hold the passes that one compile ran, and build the `pass` table from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from optstat.model.catalog import TABLES
from optstat.model.run import Run, standard_run
from optstat.model.table import Table

_TEXT_COLUMNS = ("name", "function", "stage")


@dataclass(frozen=True)
class PassRuns:
    """A PassRuns holds what was measured of the passes of one compile.

    `rows` has a row for each run of a pass, in order, with `name`, `function` and metrics of the pass table.
    `totals` has metrics of the whole module, by name.
    """

    rows: pl.DataFrame
    totals: dict[str, int] = field(default_factory=dict)


def pass_rows(columns: Mapping[str, Sequence[object]]) -> pl.DataFrame:
    """Return a frame of compiler passes, built from a list of values for each column name.

    The columns `name`, `function` and `stage` are typed as text, and all others as integers.
    """
    return pl.DataFrame(
        dict(columns), {name: pl.String if name in _TEXT_COLUMNS else pl.Int64 for name in columns}
    )


def pass_table(by_module: Mapping[str, PassRuns]) -> Table:
    """Return the `pass` table, with a row for each run of a compiler pass in each of the given modules.

    The column `ordinal` numbers a module's passes in order, from 0. Columns that hold no value are left out.
    """
    frames = [
        runs.rows.with_columns(module=pl.lit(module), ordinal=pl.int_range(pl.len(), dtype=pl.Int64))
        for module, runs in by_module.items()
    ]
    rows = pl.concat(frames, how="diagonal")
    standard = TABLES["pass"]
    filled = [
        column.name
        for column in standard.columns
        if column.name in rows.columns and rows[column.name].count()
    ]
    return Table("pass", standard.keys, rows.select(*standard.keys, *filled))


def run_of_one_compile(system: str, module: str, runs: PassRuns, warnings: Sequence[str] = ()) -> Run:
    """Return a Run named `system` that describes the compilation of the single module named `module`.

    Its `pass` table has a row for each run of a compiler pass in `runs`, and its `module` table has the
    totals.
    """
    totals = Table("module", ("module",), pl.DataFrame([{"module": module, **runs.totals}]))
    return standard_run({"system": system, "warnings": list(warnings)}, [pass_table({module: runs}), totals])

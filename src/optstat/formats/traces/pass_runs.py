"""One compile's passes, and the tables that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from optstat.model.catalog import TABLES
from optstat.model.run import Run, standard_run
from optstat.model.table import Table

_TEXT = ("name", "function", "stage")


@dataclass(frozen=True)
class PassRuns:
    """`rows` has `name`, `function` and metrics of the pass table, in order. `totals` are the module's."""

    rows: pl.DataFrame
    totals: dict[str, int] = field(default_factory=dict)


def pass_rows(columns: Mapping[str, Sequence[object]]) -> pl.DataFrame:
    return pl.DataFrame(dict(columns), {name: pl.String if name in _TEXT else pl.Int64 for name in columns})


def pass_table(by_module: Mapping[str, PassRuns]) -> Table:
    frames = [
        runs.rows.with_columns(module=pl.lit(module), ordinal=pl.int_range(pl.len(), dtype=pl.Int64))
        for module, runs in by_module.items()
    ]
    rows, standard = pl.concat(frames, how="diagonal"), TABLES["pass"]
    filled = [c.name for c in standard.columns if c.name in rows.columns and rows[c.name].count()]
    return Table("pass", standard.keys, rows.select(*standard.keys, *filled))


def run_of_one_compile(system: str, module: str, runs: PassRuns, warnings: Sequence[str] = ()) -> Run:
    totals = Table("module", ("module",), pl.DataFrame([{"module": module, **runs.totals}]))
    return standard_run({"system": system, "warnings": list(warnings)}, [pass_table({module: runs}), totals])

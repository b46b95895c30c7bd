"""Compute the op histograms of a Run, as `optstat ops` prints them."""

import polars as pl

from optstat.model.catalog import OP_METRICS
from optstat.model.errors import OptstatError
from optstat.model.histogram import CATEGORIES, OpHistogram
from optstat.model.query.flat_views import flat_table
from optstat.model.query.selection import Names, Selection
from optstat.model.run_data import RunData, table_where
from optstat.model.table import Table


def ops(run: RunData, *, match: str | None = None, by: Names = None) -> pl.DataFrame:
    """Return a frame with a row for each function, which counts the function's instructions by category.

    There is a column for each of seven categories, such as `memory` and `arithmetic`. The column `total` is
    their sum, and `dominant` names the category with the highest count. `memory_bound` and `arithmetic_bound`
    are true if more than half of the instructions are in that category.

    `match` is a regular expression that selects functions by name. `by` names columns to group the functions
    by, and there is then a row for each group. Raise if the Run has no instruction counts.
    """
    functions = function_table(run)
    given = [name for name in OP_METRICS if name in functions.columns]
    chosen = Selection.of(functions.name, given, match, by).apply(run)
    table = chosen.tables[functions.name]
    rows = flat_table(table, chosen.registry).filter(pl.any_horizontal(pl.col(given).is_not_null()))
    keys = list(table.keys)
    if "demangled" in rows.columns:
        keys.append("demangled")
    counts = (pl.col(name) if name in given else pl.lit(0) for name in OP_METRICS)
    frame = rows.select(
        *keys,
        *(
            count.fill_null(0).cast(pl.Int64).alias(name)
            for count, name in zip(counts, CATEGORIES, strict=True)
        ),
    )
    total = pl.sum_horizontal(CATEGORIES)
    most = pl.max_horizontal(CATEGORIES)
    return frame.with_columns(
        total=total,
        dominant=pl.coalesce(
            pl.when(pl.col(name) == most, most > 0).then(pl.lit(name)) for name in CATEGORIES
        ),
        memory_bound=2 * pl.col("memory") > total,
        arithmetic_bound=2 * pl.col("arithmetic") > total,
    )


def function_table(run: RunData) -> Table:
    """Return the table of a Run's functions. Raise if there is none, or if it has no op counts."""
    functions = table_where(run, lambda traits: traits.holds_functions)
    if functions is None or not set(OP_METRICS) & set(functions.columns):
        why = (
            "; ".join(run.warnings[:1])
            or "they are counted in machine code, LLVM IR, PTX or a Vyre descriptor"
        )
        raise OptstatError(f"{run.name}: has no op counts: {why}")
    return functions


def summed(rows: pl.DataFrame) -> OpHistogram:
    """Return one histogram that adds up all the rows of a frame that `ops` returned."""
    return OpHistogram(*rows.select(CATEGORIES).sum().row(0))

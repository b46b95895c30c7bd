"""Take modules out of a Run that `replay` made, so that it compares fairly with a Run that lacks them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from optstat.code.module import Module, read_module
from optstat.code.tables import CodeTables, code_tables
from optstat.code.textual.languages import language_of
from optstat.code.textual.reading import read_textual
from optstat.code.tools import ToolError
from optstat.measure.output.results import extras_for
from optstat.measure.output.statistics import summed_over
from optstat.model.catalog import STANDARD
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import Table

# The table of functions adds a suffix such as ~2 to a module, to tell rows of the same name apart.
_MODULE = pl.col("module").cast(pl.String).str.replace(r"~\d+$", "")


def statuses_of(run: Run) -> dict[str, str]:
    """Return the status, such as `ok`, of each of a Run's modules by name. It is empty if there are none."""
    table = table_where(run, lambda traits: traits.holds_modules)
    if table is None:
        return {}
    return dict(zip(table.info("module"), table.info("status").fill_null("ok"), strict=True))


def without_modules(run: Run, modules: Collection[str]) -> Run:
    """Return the Run as it would be if the named modules had not been compiled."""
    dropped = sorted(statuses_of(run).keys() & set(modules))
    if not dropped:
        return run
    tables = {
        name: table.filter(~_MODULE.is_in(dropped)) if "module" in table.keys else table
        for name, table in run.tables.items()
    }
    rest = _with_shared_symbols(replace(run, tables=tables), run)
    return summed_over(rest, statuses_of(rest)) or rest


def with_modules_skipped(run: Run, reasons: Mapping[str, str]) -> Run:
    """Return the Run without the results of some modules, which get the status `skipped` and a message.

    `reasons` maps each such module to its message. A module that failed keeps its failure.
    """
    skipped = [name for name, status in statuses_of(run).items() if status == "ok" and name in reasons]
    modules = table_where(run, lambda traits: traits.holds_modules)
    if modules is None or not skipped:
        return run
    is_skipped = pl.col("module").is_in(skipped)
    modules = modules.blank_where(is_skipped, run.registry.metrics)
    message = pl.col("module").replace_strict(reasons, default=None, return_dtype=pl.String)
    rows = modules.rows.with_columns(
        status=pl.when(is_skipped).then(pl.lit("skipped")).otherwise(modules.info("status")),
        message=pl.when(is_skipped).then(message).otherwise(modules.info("message")),
    )
    rest = without_modules(run, skipped)
    registry = (
        run.registry if "message" in run.registry else Registry([*run.registry.values(), STANDARD["message"]])
    )
    return replace(rest, registry=registry, tables={**rest.tables, modules.name: replace(modules, rows=rows)})


def _with_shared_symbols(rest: Run, whole: Run) -> Run:
    """Return `rest`, which is the Run `whole` less some modules, with the shared symbols that it lost.

    A Run lists an inline function, a template's instance or a vtable only under the first module that has a
    copy. If that module was taken out, the copy in the next module is measured from the Run's object files.
    """
    functions = table_where(whole, lambda traits: traits.holds_functions)
    variables = table_where(whole, lambda traits: traits.holds_variables)
    lost = {
        table.name: table.rows.filter(linkage="comdat").join(
            rest.tables[table.name].rows, on=table.keys, how="anti"
        )
        for table in (functions, variables)
        if table is not None and "linkage" in table.columns
    }
    lost = {name: rows for name, rows in lost.items() if rows.height}
    if not lost:
        return rest
    try:
        code = code_tables(
            [_measured(rest, name) for name, status in statuses_of(rest).items() if status == "ok"]
        )
    except (OptstatError, ToolError, OSError):
        warning = "its objects cannot be read, so inline functions of the modules left out may show as added"
        return replace(rest, meta=rest.meta | {"warnings": [*rest.warnings, warning]})
    added = {}
    if functions is not None and functions.name in lost and "code_hash" in functions.columns:
        added = _copies_of_functions(code, lost[functions.name])
    for table in code.others:
        if table.name in lost and "linkage" in table.columns:
            added[table.name] = table.rows.filter(linkage="comdat").join(
                lost[table.name], on="name", how="semi"
            )
    tables = {
        name: _with_rows(table, added[name]) if name in added else table
        for name, table in rest.tables.items()
    }
    return replace(rest, tables=tables)


def _copies_of_functions(code: CodeTables, lost: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the rows that `code` has of its copies of the `lost` functions, by the name of their table."""
    functions = code.functions
    found = functions.rows.filter(linkage="comdat").join(lost, on="name", how="semi")
    # An object does not hold what the compiler said of a function, such as its stack frame. Equal code does.
    said = [name for name in lost.columns if name not in found.columns]
    found = found.join(
        lost.select("name", "code_hash", *said).unique(["name", "code_hash"]),
        on=["name", "code_hash"],
        how="left",
    )
    return {functions.name: found} | {
        table.name: table.rows.join(found, on=functions.keys, how="semi")
        for table in code.others
        if set(functions.keys) <= set(table.keys)
    }


def _measured(run: Run, module: str) -> Module:
    """Measure the object file that a Run keeps for a module. Raise OptstatError or OSError if it has none."""
    if run.objects is None or ".." in Path(module).parts:
        raise OptstatError(f"{module}: its object file was not kept")
    path = run.objects / f"{module}.o"
    data, extras = memoryview(path.read_bytes()), extras_for(meta_of(run).mca_cpu)
    if language := language_of(data, path.name):
        return read_textual(module, data, language, extras)
    return read_module(module, data, extras=extras)


def _with_rows(table: Table, rows: pl.DataFrame) -> Table:
    """Return the table with `rows` appended. Columns that the table does not have are dropped from them."""
    known = rows.select(name for name in rows.columns if name in table.rows.columns)
    return replace(table, rows=pl.concat([table.rows, known], how="diagonal_relaxed"))

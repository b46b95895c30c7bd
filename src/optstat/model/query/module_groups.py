"""Work out the groups of `--by module` in programs and libraries, which are their compile units.

The key `module` does not serve. It comes from the symbol table, which gives the file of a static only, so a
group made from it would lack the file's global functions.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import Info
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun, RunData, table_where
from optstat.model.table import Table
from optstat.model.text.wording import some_of

NO_SOURCE = "[no source]"
REMEDY = "compile with -g, or name the debug file with --debug-file"
MODULE_GROUP = "module_group"  # The key itself is still needed to pair the rows.
_UNIT = "compile_unit"


def with_module_groups(runs: Sequence[AnyRun]) -> list[AnyRun]:
    """Return the Runs with the group of each function and variable of a linked file in MODULE_GROUP.

    A file that has no compile units in one of the Runs is one group in all, and that Run gains a warning.
    """
    linked = [_linked_files(run) for run in runs]
    if not any(linked):
        return list(runs)
    holders = [_file_of_rows(run, files) for run, files in zip(runs, linked, strict=True)]
    lacking = [_files_without_units(run, of_rows) for run, of_rows in zip(runs, holders, strict=True)]
    whole = {file: file for files in lacking for file in files}
    if whole and all(len(files) <= 1 for files in linked):
        # Lone files are each other's counterpart, whatever they are called.
        names = [file for files in linked for file in files]
        whole = dict.fromkeys(names, names[-1])
    is_alone = all(len(files) <= 1 for files in linked)
    grouped = []
    for run, of_rows, own in zip(runs, holders, lacking, strict=True):
        tables = {
            name: _with_group(run.tables[name], file, whole, is_alone) for name, file in of_rows.items()
        }
        meta = run.meta
        if own:
            warning = (
                f"--by module lacks the debug information to divide {some_of(sorted(own))} by source file, "
                f"and keeps it whole; {REMEDY}"
            )
            meta = meta | {"warnings": [*run.warnings, warning]}
        registry = Registry({**run.registry, MODULE_GROUP: Info(MODULE_GROUP)}.values())
        grouped.append(replace(run, meta=meta, tables={**run.tables, **tables}, registry=registry))
    return grouped


def _with_group(table: Table, files: pl.Series, whole: dict[str, str], is_alone: bool) -> Table:
    """Return a table with MODULE_GROUP, given the linked file of each row. It is null in any other row.

    `whole` has the one group of each file that is not divided. With `is_alone`, no group names its file.
    """
    file, unit = pl.lit(files), pl.lit(table.info(_UNIT).cast(pl.String)).fill_null(NO_SOURCE)
    divided = pl.when(file.is_not_null()).then(unit if is_alone else pl.format("{}({})", file, unit))
    group = pl.coalesce(file.replace_strict(whole, default=None, return_dtype=pl.String), divided)
    return replace(table, rows=table.rows.with_columns(group.alias(MODULE_GROUP)))


def _modules(run: RunData) -> list[str]:
    """Return the names in the Run's table of modules."""
    table = table_where(run, lambda traits: traits.holds_modules)
    return table.info("module").drop_nulls().to_list() if table else []


def _linked_files(run: RunData) -> list[str]:
    """Return the Run's programs and libraries, unless it watched their build and so has complete keys."""
    meta = meta_of(run)
    if meta.artifacts:
        return []
    # A Run of an earlier version does not list them, but its hashes say what kind of files it has.
    forms = {scheme.split("-")[1] for scheme in (meta.hash_scheme or "").split("+") if "-" in scheme}
    return meta.linked or (_modules(run) if forms and forms <= {"linked", "stripped"} else [])


def _file_of_rows(run: RunData, linked: Sequence[str]) -> dict[str, pl.Series]:
    """Return, for each table that may have compile units, the linked file that each row is in, or null."""
    modules, files = set(_modules(run)), set(linked)

    def file_of(module: str) -> str | None:
        stem, _, number = module.rpartition("~")
        name = stem if number.isdigit() and module not in modules else module
        if name in modules:
            return name if name in files else None
        starts = (name[:at] for at, sign in enumerate(name) if sign == "(")
        # Where only one file was read, the key of a static is just the name of its source.
        return next((start for start in starts if start in files), linked[0] if len(linked) == 1 else None)

    of_rows = {}
    for name, table in run.tables.items():
        if "module" in table.keys and any(column.name == _UNIT for column in traits_of(name).columns):
            keys = table.rows["module"].cast(pl.String)
            distinct = keys.drop_nulls().unique()
            holders = pl.Series(list(map(file_of, distinct)), dtype=pl.String)
            of_rows[name] = keys.replace_strict(distinct, holders, default=None, return_dtype=pl.String)
    return of_rows


def _files_without_units(run: RunData, of_rows: dict[str, pl.Series]) -> set[str]:
    """Return the linked files in which no row has a compile unit. `of_rows` has each row's file, by table."""
    known = (files.filter(run.tables[name].info(_UNIT).is_not_null()) for name, files in of_rows.items())
    present = {file for files in of_rows.values() for file in files.drop_nulls().unique()}
    return present.difference(*(files.unique() for files in known))

"""Work out the groups of `--by` that are no plain column of a table of functions or variables.

`directory` follows from `source`, and `namespace` and `template` from the name. Every row gets a group, so
that the groups add up to the table.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.columns import Info
from optstat.model.errors import OptstatError
from optstat.model.query.debug_search import NO_SOURCES, refused_debug_files
from optstat.model.query.module_groups import MODULE_GROUP, NO_SOURCE, REMEDY, with_module_groups
from optstat.model.registry import Registry
from optstat.model.run_data import AnyRun, RunData
from optstat.model.table import Table
from optstat.model.text.wording import some_of

_NO_NAMESPACE, _NO_NAME = "[global]", "[nameless]"
_FROM_SOURCE, _FROM_NAME = ("source", "directory"), ("namespace", "template")


def derived_columns(table: Table) -> tuple[str, ...]:
    """Return the columns that a table can be grouped by even if it does not hold them."""
    return (*_FROM_SOURCE, *_FROM_NAME) if traits_of(table.name).has_sources and "name" in table.keys else ()


def can_group(table: Table, by: Sequence[str]) -> bool:
    """Return whether a table has all the columns `by`, or they can be derived."""
    return set(by) <= {*table.rows.columns, *derived_columns(table)}


def with_groups(runs: Sequence[AnyRun], by: Sequence[str], chosen: Collection[str]) -> list[AnyRun]:
    """Return the Runs with each column of `by` filled in, in every table for which it can be derived.

    The Runs are those that will be compared, and are given the same kind of groups. Raise if `by` needs
    sources and a Run has none. Where the groups of `module` are coarser than asked, a Run gains a warning.
    Nothing is done unless such a table is among the `chosen`.
    """
    if not by or not any(table.name in chosen for run in runs for table in _symbol_tables(run)):
        return list(runs)
    for run in runs:
        _check_has_sources(run, by)
    if wanted := [column for column in by if column in (*_FROM_SOURCE, *_FROM_NAME)]:
        runs = [_with_columns(run, wanted) for run in runs]
    return with_module_groups(runs) if "module" in by and "name" not in by else list(runs)


def group_labels(table: Table, by: Sequence[str]) -> pl.DataFrame:
    """Return a frame with the columns `by`, which has the group of each of a table's rows."""
    labels = table.rows.select(by)
    if "module" in by and MODULE_GROUP in table.rows.columns:
        return labels.with_columns(module=table.rows[MODULE_GROUP].fill_null(labels["module"]))
    return labels


def _symbol_tables(run: RunData) -> list[Table]:
    """Return the Run's tables whose rows are functions or variables."""
    return [table for table in run.tables.values() if derived_columns(table)]


def _has_any(run: RunData, column: str) -> bool:
    return any(table.info(column).count() for table in _symbol_tables(run))


def lacks_sources(run: RunData, by: Sequence[str]) -> bool:
    """Return whether the columns `by` need sources, and the Run has functions or variables but no source."""
    needed = [column for column in by if column in _FROM_SOURCE and not _has_any(run, column)]
    has_rows = any(table.rows.height for table in _symbol_tables(run))
    return bool(needed) and has_rows and not _has_any(run, "source")


def _check_has_sources(run: RunData, by: Sequence[str]) -> None:
    """Raise if a Run lacks the sources that the columns `by` need, and say why it does."""
    if lacks_sources(run, by):
        causes = [warning for warning in run.warnings if NO_SOURCES in warning] + refused_debug_files(run)
        why = some_of(causes, 1) if causes else f"it has no debug information; {REMEDY}"
        raise OptstatError(f"{run.name}: cannot be grouped by {','.join(by)}: {why}")


def _with_columns(run: AnyRun, columns: Sequence[str]) -> AnyRun:
    """Return the Run with these columns derived. One that the user has made a column of that name stays."""
    tables = dict(run.tables)
    for table in _symbol_tables(run):
        has_gaps = "source" not in table.keys and table.info("source").dtype == pl.String
        missing = [
            name for name in columns if name not in table.rows.columns or (name == "source" and has_gaps)
        ]
        # A row such as `[not inlined]` stands for the rest of the table, and is a group of its own.
        own_name = pl.col("name").cast(pl.String)
        is_rest = own_name.str.contains(r"^\[[a-z ]+\]$")
        derived = {name: pl.when(is_rest).then(own_name).otherwise(_column(table, name)) for name in missing}
        tables[table.name] = replace(table, rows=table.rows.with_columns(**derived))
    new = [Info(name) for name in columns if name not in run.registry]
    return replace(run, tables=tables, registry=Registry([*run.registry.values(), *new]))


def _column(table: Table, name: str) -> pl.Series:
    """Return the value of one derived column for each of a table's rows."""
    if name in _FROM_SOURCE:
        source = table.info("source").cast(pl.String)
        if name == "directory":
            source = source.str.replace(r"^[^/]*$", "./").str.replace(r"(.)/[^/]*$", "$1")
        return source.fill_null(NO_SOURCE)
    from optstat.model.text import name_parts  # Compiling its patterns takes a while.

    symbols = table.rows["name"].cast(pl.String)
    names = table.info("demangled").cast(pl.String).fill_null(symbols)
    is_go = bool((symbols == "runtime.main").any())
    is_of_impl = names.str.starts_with("<")  # Only its symbol has the crate of Rust's `<u64>::pow`.
    symbol_of = dict(zip(names.filter(is_of_impl), symbols.filter(is_of_impl), strict=True))
    group_of: Callable[[str], str] = (
        (lambda each: name_parts.namespace_of(each, symbol_of.get(each, ""), is_go=is_go) or _NO_NAMESPACE)
        if name == "namespace"
        else (lambda each: name_parts.template_of(name_parts.without_inline_namespaces(each), is_go=is_go))
    )
    distinct = names.drop_nulls().unique()
    groups = names.replace_strict(distinct, list(map(group_of, distinct)), return_dtype=pl.String)
    return groups.zip_with(
        table.info("linkage").cast(pl.String).ne_missing("nameless"), pl.Series([_NO_NAME])
    )

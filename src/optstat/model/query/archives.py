"""Tell which modules are members of an archive, and account for the bytes that are in none of them."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from optstat.model.catalog import ARCHIVE, FILE_SIZE, traits_of
from optstat.model.run_data import AnyRun, table_where
from optstat.model.table import Table

_OF_FILE = f"({ARCHIVE})"  # In a folder, the archive's name comes first.


def are_archives(modules: pl.Series) -> pl.Series:
    """Return for each name of a module whether it stands for an archive's own bytes."""
    names = modules.cast(pl.String)
    return ((names == ARCHIVE) | names.str.ends_with(_OF_FILE)).fill_null(False)


def files_of(modules: Iterable[str], sections: Table) -> pl.Series:
    """Return the file that holds each of the named modules, given their Run's table of `sections`.

    That is the module itself, or its archive or universal file. An archive that was read alone is ARCHIVE.
    """
    names, known = pl.Series(modules, dtype=pl.String), sections.info("module").cast(pl.String).unique()
    archives = known.filter(are_archives(known)).to_list()
    if ARCHIVE in archives:
        return pl.repeat(ARCHIVE, names.len(), eager=True)
    for archive in (name.removesuffix(_OF_FILE) for name in archives):
        names = names.set(names.str.starts_with(f"{archive}("), archive)
    return names


def with_archive_rows(run: AnyRun, *, for_total: bool) -> AnyRun:
    """Return the Run with a module for each archive's own bytes, so that the modules add up to the files.

    Those bytes include the skipped members. With `for_total`, such a member is therefore ok, and adds 0.
    A Run without archives is returned as it is.
    """
    modules = table_where(run, lambda traits: traits.holds_modules)
    sections = table_where(run, lambda traits: traits.holds_sections)
    if modules is None or sections is None or not {"module", FILE_SIZE} <= set(sections.rows.columns):
        return run
    own = sections.rows.filter(are_archives(sections.rows["module"]))
    if not own.height or tuple(modules.keys) != ("module",):
        return run
    own = own.group_by("module", maintain_order=True).agg(pl.col(FILE_SIZE).sum(), status=pl.lit("ok"))
    added = own.filter(~pl.col("module").is_in(modules.info("module").implode()))  # A universal file has one.
    rows = pl.concat([modules.rows, added], how="diagonal_relaxed")
    if for_total:
        is_member = files_of(rows["module"], sections).is_in(files_of(own["module"], sections).implode())
        is_counted = is_member & (rows["status"] == "skipped")
        rows = rows.with_columns(
            pl.when(is_counted).then(0).otherwise(FILE_SIZE).alias(FILE_SIZE),
            status=pl.when(is_counted).then(pl.lit("ok")).otherwise("status"),
        )
    return replace(run, tables={**run.tables, modules.name: replace(modules, rows=rows)})


def height_without_archives(table: Table) -> int:
    """Return the number of a table's rows, less those that `with_archive_rows` may have added."""
    is_extended = traits_of(table.name).holds_modules
    return table.rows.height - (int(are_archives(table.info("module")).sum()) if is_extended else 0)

"""Divide the size of a Run's linked files, on disk and in memory, into a few parts that add up."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from optstat.model.catalog import (
    EMBEDDED_DATA,
    FILE_SIZE,
    FIRMWARE_SIZES,
    LOADED_SIZE,
    ZEROED_SIZE,
    traits_of,
)
from optstat.model.meta import meta_of
from optstat.model.query.archives import files_of
from optstat.model.run_data import AnyRun, RunData, table_where
from optstat.model.table import Table

CODE, DATA, DEBUG, OTHER = "code", "data", "debug", "other"
PARTS = (CODE, DATA, "unwind", DEBUG, OTHER)  # the values of a section's `kind`
DIVIDED_SIZES = (FILE_SIZE, LOADED_SIZE)


@dataclass(frozen=True)
class FileSizes:
    """A FileSizes holds the sizes of some linked files together.

    `totals` has the bytes of each size that all the files have, by the name of its metric. Only firmware has
    flash and RAM. `parts` has the bytes of each of PARTS, for those sizes that are among DIVIDED_SIZES.
    `files` is their number, in which the slices of a universal file count once. `unlinked` has the size of
    each object file and archive beside them, which is in none of these figures.
    """

    modules: list[str]
    files: int
    unlinked: dict[str, int]
    totals: dict[str, int]
    parts: dict[str, dict[str, int]]


def file_sizes(run: RunData, left_out: Collection[str] = ()) -> FileSizes | None:
    """Return the sizes of a Run's linked files, but for the modules that are `left_out`.

    Return None if there is no such file, or if the Run's sections do not add up to those files. They do not
    where rows or columns were filtered away, or where the sizes varied between pooled runs.
    """
    modules = table_where(run, lambda traits: traits.holds_modules)
    sections = table_where(run, lambda traits: traits.holds_sections)
    if modules is None or sections is None or "kind" not in sections.columns:
        return None
    names = sorted(set(meta_of(run).linked).difference(left_out))
    files, pieces = (_rows_of(table, names) for table in (modules, sections))
    if not files.height or not _is_whole(files, FILE_SIZE):
        return None
    totals = {name: _sum(files[name]) for name in (*DIVIDED_SIZES, *FIRMWARE_SIZES) if _is_whole(files, name)}
    divided = [name for name in DIVIDED_SIZES if name in totals]
    if not all(_is_whole(pieces, name) for name in divided):
        return None
    parts = {name: _parts(pieces, name) for name in divided}
    if any(sum(parts[name].values()) != totals[name] for name in parts):
        return None
    count = files_of(files["module"], sections).n_unique()
    return FileSizes(
        files["module"].to_list(), count, _unlinked(sections, {*names, *left_out}), totals, parts
    )


def _unlinked(sections: Table, others: Collection[str]) -> dict[str, int]:
    """Return the bytes of each file that has sections, by its name, less those of the modules `others`."""
    rows = sections.rows.filter(~sections.info("module").cast(pl.String).is_in(list(others)))
    sizes = rows.group_by("module").agg(pl.col(FILE_SIZE).sum())
    sizes = sizes.with_columns(module=files_of(sizes["module"], sections))
    return dict(sizes.group_by("module").sum().sort("module").rows())


def with_objects_trimmed(run: AnyRun) -> AnyRun:
    """Return the Run with the size in the file of each object cut to that of its sections that are loaded."""
    modules = table_where(run, lambda traits: traits.holds_modules)
    sections = table_where(run, lambda traits: traits.holds_sections)
    if modules is None or sections is None or FILE_SIZE not in modules.rows.columns:
        return run
    if not all(name in sections.rows.columns for name in ("module", "kind", *DIVIDED_SIZES)):
        return run
    kept = sections.rows.group_by("module").agg(pl.col(FILE_SIZE).filter(pl.col(LOADED_SIZE) > 0).sum())
    kept = kept.filter(~pl.col("module").is_in(meta_of(run).linked))
    sizes = pl.col("module").replace_strict(kept["module"], kept[FILE_SIZE], default=pl.col(FILE_SIZE))
    trimmed = replace(modules, rows=modules.rows.with_columns(sizes.alias(FILE_SIZE)))
    return replace(run, tables={**run.tables, modules.name: trimmed})


def accounts_for_files(table: str, metric: str) -> bool:
    """Return whether a metric is one of the standard ones that account for the bytes of whole files.

    Those are the sizes of sections and variables, and a module's sizes in the file and in memory.
    """
    traits = traits_of(table)
    if traits.holds_sections or traits.holds_variables:
        return any(column.name == metric for column in traits.columns)
    return traits.holds_modules and metric in (*DIVIDED_SIZES, ZEROED_SIZE, *FIRMWARE_SIZES)


def _rows_of(table: Table, modules: list[str]) -> pl.DataFrame:
    """Return the rows of a table that belong to the named modules."""
    return table.rows.filter(table.info("module").cast(pl.String).is_in(modules))


def _is_whole(rows: pl.DataFrame, metric: str) -> bool:
    """Return whether every one of the rows has an integer for the metric."""
    return metric in rows.columns and rows[metric].dtype.is_integer() and not rows[metric].has_nulls()


def _parts(sections: pl.DataFrame, metric: str) -> dict[str, int]:
    """Return the sum of a size over the sections of each of PARTS. Data inside code counts as data."""
    parts = {part: _sum(sections.filter(kind=part)[metric]) for part in PARTS}
    if EMBEDDED_DATA in sections.columns:
        # A section may be in the file and not in memory, or the reverse.
        embedded = pl.min_horizontal(pl.col(EMBEDDED_DATA).fill_null(0), metric)
        moved = _sum(sections.filter(kind=CODE).select(embedded).to_series())
        parts[CODE] -= moved
        parts[DATA] += moved
    return parts


def _sum(values: pl.Series) -> int:
    return int(values.cast(pl.Int128).sum())

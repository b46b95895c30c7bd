"""Bring Runs to one definition of text and data, where only some can tell data in code from the code.

Symbols say what is data in an executable section, so a stripped file counts it as text. So does a Run that
was stored before sections were measured.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.match.stripping import unequally_stripped
from optstat.model.catalog import DATA_SIZE, EMBEDDED_DATA, FILE_SIZE, LOADED_SIZE, TEXT_SIZE, traits_of
from optstat.model.run import Run
from optstat.model.run_data import table_where

_ONCE_DATA = ".relro_padding"  # Runs without sections count lld's padding as data.
_TO_TEXT, _TO_DATA = "to_text", "to_data"


def with_same_text(base: Run, head: Run, warnings: list[str]) -> list[Run]:
    """Return the two Runs with text and data divided as both can, and append a warning if that moves any."""
    runs = [base, head]
    if any(map(_predates_sections, runs)):
        return as_the_oldest_counts(runs, warnings)
    reason = "a stripped file does not tell that data from code"
    return [
        _undivided(run, modules["module"].to_list(), reason, warnings)
        for run, modules in zip(runs, unequally_stripped(base, head), strict=True)
    ]


def as_the_oldest_counts(runs: Sequence[Run], warnings: list[str]) -> list[Run]:
    """Return the Runs with text and data counted as before sections were measured, if any is that old."""
    if (oldest := next(filter(_predates_sections, runs), None)) is None:
        return list(runs)
    reason = f"an earlier release stored {oldest.name}, and counted so"
    found: list[str] = []
    runs = [_undivided(run, None, reason, found) for run in runs]
    warnings += dict.fromkeys(found)
    return runs


def _predates_sections(run: Run) -> bool:
    """Return whether a Run has the sizes of text, and none of those that came with the table of sections."""
    modules = table_where(run, lambda traits: traits.holds_modules)
    return (
        modules is not None
        and modules.info(TEXT_SIZE).count() > 0
        and FILE_SIZE not in modules.columns
        and table_where(run, lambda traits: traits.holds_sections) is None
    )


def _undivided(run: Run, names: Collection[str] | None, reason: str, warnings: list[str]) -> Run:
    """Return the Run with all of the named modules' executable sections as text, and warn with `reason`.

    None names all modules, and asks for the definitions of a Run without sections.
    """
    modules = table_where(run, lambda traits: traits.holds_modules)
    sections = table_where(run, lambda traits: traits.holds_sections)
    if modules is None or sections is None or not (names is None or names):
        return run
    if not {"module", "name", EMBEDDED_DATA} <= set(sections.rows.columns) or "module" not in modules.keys:
        return run
    is_chosen = pl.lit(True) if names is None else pl.col("module").is_in(names)
    is_padding = (pl.col("name") == _ONCE_DATA) & (names is None)
    padding = pl.when(is_padding).then(sections.info(LOADED_SIZE).cast(pl.Int64))
    moves = (
        sections.rows.with_columns(padding.alias(_TO_DATA))
        .filter(is_chosen)
        .group_by("module")
        .agg(pl.col(EMBEDDED_DATA).sum().alias(_TO_TEXT), pl.col(_TO_DATA).sum())
    )
    if moves[_TO_TEXT].sum():
        warnings.append(f"data in executable sections is compared as {TEXT_SIZE}, since {reason}")
    if moves[_TO_DATA].sum():
        warnings.append(f"{_ONCE_DATA} is compared as {DATA_SIZE}, since {reason}")
    if not moves[_TO_TEXT].sum() and not moves[_TO_DATA].sum():
        return run
    to_text, to_data = (
        pl.col("module").replace_strict(moves["module"], moves[column], default=0)
        for column in (_TO_TEXT, _TO_DATA)
    )
    changes = {TEXT_SIZE: to_text, DATA_SIZE: to_data - to_text}
    if coverage := traits_of(modules.name).coverage:
        changes[coverage.unattributed] = to_text
    rows = modules.rows.with_columns(
        pl.col(metric) + change for metric, change in changes.items() if metric in modules.rows.columns
    )
    unknown = sections.rows.with_columns(pl.when(~is_chosen).then(EMBEDDED_DATA).alias(EMBEDDED_DATA))
    tables = {modules.name: replace(modules, rows=rows), sections.name: replace(sections, rows=unknown)}
    return replace(run, tables={**run.tables, **tables})

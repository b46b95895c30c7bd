"""Decide what a rule on the size of files holds, where the same bytes are in several tables or rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.gate.coverage import any_name_matches, trims_objects
from optstat.compare.gate.outcome import FindingRows
from optstat.compare.gate.rules import Rule
from optstat.compare.match.pairing import Pairing
from optstat.model.catalog import FILE_SIZE, STANDARD, traits_of
from optstat.model.columns import Metric
from optstat.model.meta import meta_of
from optstat.model.query.groups import can_group
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.run_data import table_where


def without_doubles(
    rule: Rule, by_table: Mapping[str, list[Metric]], runs: Sequence[Run], selection: Selection
) -> dict[str, list[Metric]]:
    """Return a rule's metrics `by_table`, so that a size which files and their sections have is held once.

    It is held in the files, unless the rule or the options in `selection` speak of sections.
    """
    files = next((name for name in by_table if traits_of(name).holds_modules), None)
    sections = next((name for name in by_table if traits_of(name).holds_sections), None)
    if files is None or sections is None:
        return dict(by_table)
    shared = {metric.name for metric in by_table[files]} & {metric.name for metric in by_table[sections]}
    held = _tables_meant(rule, files, sections, runs, Selection() if rule.is_from_file else selection)
    kept = {
        name: [
            metric
            for metric in metrics
            if name in held or name not in (files, sections) or metric.name not in shared
        ]
        for name, metrics in by_table.items()
    }
    if sections not in held:  # What else a pattern takes of the sections is a part of those sizes.
        del kept[sections]
    return {name: metrics for name, metrics in kept.items() if metrics}


def _tables_meant(
    rule: Rule, files: str, sections: str, runs: Sequence[Run], selection: Selection
) -> set[str]:
    """Return which of the two named tables a rule is meant for."""

    def is_grouped(table: str) -> bool:
        return all(
            can_group(run.tables[table], selection.group_columns) for run in runs if table in run.tables
        )

    if (sections in selection.tables and files not in selection.tables) or (
        is_grouped(sections) and not is_grouped(files)
    ):
        return {sections}
    if rule.has_wildcard:  # Its regular expressions are for functions, whose names some sections share.
        return {files}
    for pattern in filter(None, (rule.match, selection.match)):
        if named := {table for table in (files, sections) if any_name_matches(pattern, rule, table, runs)}:
            return named
    is_exempted = [
        bool(rule.exclude and any_name_matches(rule.exclude, rule, table, runs))
        for table in (files, sections)
    ]
    return {sections} if is_exempted == [False, True] else {files}


def has_no_variables(rule: Rule, table: str, runs: Sequence[Run], selection: Selection) -> bool:
    """Return whether a rule holds all the variables of the named table, and the Runs are known to have none.

    Their total is then 0, where an empty table of any other kind suggests that the wrong input was gated.
    """
    if not traits_of(table).holds_variables or rule.match is not None or selection.match is not None:
        return False
    return all(
        table in run.tables and not run.tables[table].rows.height and not meta_of(run).stripped
        for run in runs
    )


def trimming_warnings(rule: Rule, failures: Sequence[FindingRows], runs: Sequence[Run]) -> list[str]:
    """Return a warning if a rule failed on a size of object files that is not their whole size."""
    has_failed = any(
        rows.metric
        and rows.frame["rule"][0] == rule.origin
        and trims_objects(rule, rows.frame["table"][0], rows.metric.name)
        for rows in failures
    )
    if has_failed and any(_has_objects(run) for run in runs):
        return [
            f"{rule.origin}: of an object file, a pattern holds the {FILE_SIZE} of its loaded sections only"
        ]
    return []


def _has_objects(run: Run) -> bool:
    """Return whether a Run has the sections of a file that is not linked."""
    sections = table_where(run, lambda traits: traits.holds_sections)
    return sections is not None and not sections.info("module").is_in(meta_of(run).linked).all()


def without_compiles(pairing: Pairing, metrics: Sequence[Metric], runs: Sequence[Run]) -> Pairing:
    """Return the pairing without the compiles of `optstat build`, if the `metrics` are sizes of artifacts.

    A build's table of modules has a row for each source too. Its bytes are in an artifact, so it lacks none.
    """
    are_sizes = all(
        metric.name in STANDARD and metric.unit == "bytes" and not metric.noisy for metric in metrics
    )
    artifacts = [name for run in runs for name in meta_of(run).artifacts]
    if not (artifacts and are_sizes and traits_of(pairing.head.name).holds_modules):
        return pairing
    rows = pairing.labels(pairing.pairs, ["module", "command", "status"])
    is_compile = pl.col("command").is_not_null() & ~pl.col("module").is_in(artifacts)
    is_kept = rows.select(~(is_compile & (pl.col("status") == "ok")).fill_null(False)).to_series()
    return pairing if is_kept.all() else replace(pairing, pairs=pairing.pairs.filter(is_kept))

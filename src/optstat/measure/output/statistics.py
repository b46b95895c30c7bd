"""Build the tables of LLVM's counters: one with each module's, and one with their sums over the corpus."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from optstat.formats.results.llvm_stats import (
    COUNT,
    TABLE,
    WITHOUT_STATISTICS,
    are_from_build_with_statistics,
)
from optstat.formats.results.repetitions import number_series
from optstat.measure.probes.subject import Findings
from optstat.model.catalog import STANDARD, TABLES
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of

_PARTS, _PART = "module_statistic", "statistic_count"  # the table of each module's counters, and its metric


def with_statistics(run: Run, findings: Mapping[str, Findings]) -> Run:
    """Return the Run with tables of the LLVM counters in `findings`, which is keyed by module.

    If the compiler gave no counters, the Run gets a warning that says why, and no tables.
    """
    counted = {name: probed.statistics for name, probed in findings.items() if probed.statistics is not None}
    rows = sorted((module, *counter) for module, counters in counted.items() for counter in counters.items())
    lacking = sorted(findings.keys() - counted.keys())
    reason = run.absent.get(COUNT.name)
    if not are_from_build_with_statistics(name for _, name, _ in rows):
        reason = WITHOUT_STATISTICS if counted else reason or "no module compiled"
        absent, warning = run.absent | {COUNT.name: reason}, f"--stats counted nothing: {reason}"
        gaps = {"absent": absent, "absent_tables": dict.fromkeys((TABLE, _PARTS), reason)}
        return replace(run, meta=run.meta | gaps | {"warnings": [*run.warnings, warning]})
    modules, names, counts = zip(*rows, strict=True)
    frame = pl.DataFrame({"module": modules, "name": names, _PART: number_series(_PART, list(counts))})
    parts = Table(_PARTS, TABLES[_PARTS].keys, frame)
    declared = (column for column in (COUNT, STANDARD[_PART]) if column.name not in run.registry)
    warnings = [f"the sums of --stats lack {some_of(lacking)}: {reason}"] if lacking else []
    return replace(
        run,
        meta=run.meta | {"summed_over": sorted(counted), "warnings": [*run.warnings, *warnings]},
        registry=Registry([*run.registry.values(), *declared]),
        tables={**run.tables, TABLE: _sums(parts), _PARTS: parts},
    )


def summed_over(run: Run, modules: Collection[str]) -> Run | None:
    """Return the Run with its LLVM counters summed over only the named modules.

    Return None if the Run lacks the counters of single modules, or their sums.
    """
    if not {TABLE, _PARTS} <= run.tables.keys():
        return None
    kept = sorted(set(meta_of(run).summed_over).intersection(modules))
    parts = run.tables[_PARTS].filter(pl.col("module").is_in(kept))
    tables = {**run.tables, TABLE: _sums(parts), _PARTS: parts}
    return replace(run, meta=run.meta | {"summed_over": kept}, tables=tables)


def _sums(parts: Table) -> Table:
    """Return a table with the sum of each counter, given a table with a row for each module and counter."""
    sums: dict[str, int] = {}
    for name, count in parts.rows.select("name", _PART).sort("name").iter_rows():
        sums[name] = sums.get(name, 0) + int(count)
    names = pl.Series("name", list(sums), pl.String)
    return Table(TABLE, ("name",), pl.DataFrame([names, number_series(COUNT.name, list(sums.values()))]))

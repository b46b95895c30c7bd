"""Add to a Run the metrics that its compiler reported through the file named in OPTSTAT_REPORT."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from optstat.formats.protocol.lines import Line, Values, parse_line
from optstat.formats.protocol.tables import ReportTables
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.measure.compilers.compiling import Compile
from optstat.measure.output.merging import joined
from optstat.model.catalog import COMPILE_RESOURCE_METRICS
from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of


class _ReportLine(NamedTuple):
    """A _ReportLine is one parsed line that a compile reported, with its place for messages."""

    place: str
    compiled: Compile
    content: Line


def with_reports(run: Run, compiles: Sequence[Compile], comdat_copies: pl.DataFrame) -> Run:
    """Return the Run plus the metrics and metadata that the compiler wrote to the file $OPTSTAT_REPORT.

    Each of `compiles` holds the JSON lines that one compile wrote there. `comdat_copies` has the module and
    the name of each duplicate of an inline or template function, whose values are ignored so that they count
    once. An invalid line is left out with a warning, so that hours of compiling are not lost to it.
    """
    problems: list[str] = []
    in_order = sorted(compiles, key=lambda compiled: (compiled.round, compiled.workload.module))
    lines = [line for compiled in in_order for line in _parsed_lines(compiled, problems)]
    declared, meta = _declarations_and_meta(lines, problems)
    reported, tables = _gathered_values(lines, declared, set(comdat_copies.rows()), problems).build()
    warnings = []
    if problems:
        warnings.append(
            f"left out {counted(len(problems), 'line')} of OPTSTAT_REPORT; the first: {problems[0]}"
        )
    merged = _merged(run, reported, tables, warnings)
    return replace(
        merged, meta={**meta, **run.meta, "warnings": [*run.warnings, *meta.get("warnings", ()), *warnings]}
    )


def _parsed_lines(compiled: Compile, problems: list[str]) -> Iterator[_ReportLine]:
    """Parse and yield the JSON lines that a compiler wrote to the file $OPTSTAT_REPORT during one compile.

    The name of the compiled module is added to the key of each line of values. An invalid line is skipped,
    and a message about it is appended to `problems`.
    """
    module = compiled.workload.module
    for number, text in numbered_lines(compiled.report.decode("utf-8-sig", errors="replace")):
        place = f"{module}, line {number}"
        try:
            entry = parse_object(text)
            if "values" in entry and isinstance(key := entry.get("key", {}), dict):
                entry["key"] = {**key, "module": module}
            yield _ReportLine(place, compiled, parse_line(entry))
        except OptstatError as error:
            problems.append(f"{place}: {error}")


def _declarations_and_meta(
    lines: Sequence[_ReportLine], problems: list[str]
) -> tuple[Registry, dict[str, Any]]:
    """Return the column declarations and the merged metadata that the lines of a compiler's report contain.

    A declaration that conflicts with an earlier one is skipped, and a message is appended to `problems`.
    """
    declared, meta = Registry(), dict[str, Any]()
    for place, _, content in lines:
        try:
            if isinstance(content, dict):
                meta |= content
            elif not isinstance(content, Values):
                declared.declare(content)
        except OptstatError as error:
            problems.append(f"{place}: {error}")
    return declared, meta


def _gathered_values(
    lines: Sequence[_ReportLine], declared: Registry, copies: set[tuple[Any, ...]], problems: list[str]
) -> ReportTables:
    """Collect the metric values in the lines of a compiler's reports into tables, and return these.

    A metric that is `declared` as noisy gets a sample from each compile that did not come from the cache. Any
    other metric takes its value from the first compile of each source. Functions whose (module, name) is in
    `copies` are skipped. A message for each unusable line is appended to `problems`.
    """
    parts = []
    noisy = {name for name, metric in declared.metrics.items() if metric.noisy}
    for number, (_, compiled, content) in enumerate(lines):
        if not isinstance(content, Values) or (content.key["module"], content.key.get("name")) in copies:
            continue
        exact = {name: value for name, value in content.values.items() if name not in noisy}
        samples = {name: value for name, value in content.values.items() if name in noisy}
        parts.append((number, content._replace(values=exact if compiled.round == 0 else {})))
        if samples and not compiled.is_cached:
            parts.append((number, content._replace(values=samples, sample=None)))
    gathered = ReportTables.despite_faults(declared, parts)
    problems += (f"{lines[number].place}: {why}" for number, (_, why) in sorted(gathered.faults.items()))
    return gathered


def _merged(run: Run, reported: Registry, tables: dict[str, Table], warnings: list[str]) -> Run:
    """Return the Run with the `tables` and the columns that its compiler `reported` merged into it.

    A reported column is dropped if optstat measures one of that name itself. A reported table whose keys
    differ from those of the Run's table of that name is renamed. Each case appends a message to `warnings`.
    """
    clashing = [name for name, column in reported.items() if _clashes(run, column, tables)]
    if clashing:
        warnings.append(f"optstat measures {some_of(clashing)} itself: the reported values were left out")
    added = [column for name, column in reported.items() if name not in run.registry and name not in clashing]
    registry = Registry([*run.registry.values(), *added])
    merged = dict(run.tables)
    for name, table in tables.items():
        table = table.without(clashing)
        if name in merged and set(table.keys) != set(merged[name].keys):
            warnings.append(f"the reported table '{name}' has other keys: it is kept as '{name}_reported'")
            name = f"{name}_reported"
        merged[name] = joined(merged[name], table) if name in merged else replace(table, name=name)
    return replace(run, registry=registry, tables=merged)


def _clashes(run: Run, column: Column, tables: dict[str, Table]) -> bool:
    """Return whether a column that the compiler reported must be dropped, since optstat provides it itself.

    If the Run has a column of the same name, the result is True when either column is a metric. When both are
    descriptive fields, such as `status`, it is True only if the column was reported for a table that the Run
    has too. `tables` are the reported tables.

    If the Run has no such column, the result is False, with one exception. Compile time and memory are
    dropped if any compile came from the cache, since the reported values would be stale.
    """
    if column.name not in run.registry:
        # A Run that came from the cache has no times, and must not get stale ones from the cached reports.
        return meta_of(run).cached > 0 and column.name in COMPILE_RESOURCE_METRICS
    if isinstance(column, Metric) or isinstance(run.registry[column.name], Metric):
        return True
    return any(column.name in table.columns and name in run.tables for name, table in tables.items())

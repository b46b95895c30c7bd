"""Add to a Run the metrics that its compiler reported through the file named in OPTSTAT_REPORT."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from optstat.formats.protocol.lines import Line, Values, parse_line
from optstat.formats.protocol.tables import ReportTables
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.measure.compilers.compiling import Compile
from optstat.model.catalog import COMPILE_RESOURCE_METRICS
from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import PLAIN, Table
from optstat.model.text.wording import counted, some_of


class _ReportLine(NamedTuple):
    """A _ReportLine is one parsed line that a compile reported, with its place for messages."""

    place: str
    compiled: Compile
    content: Line


def with_reports(run: Run, compiles: Sequence[Compile], comdat_copies: pl.DataFrame) -> Run:
    """Return the Run with the metrics, tables and meta that these compiles reported added to it.

    `comdat_copies` has the module and name of each duplicate function, whose values are passed over. A line
    that cannot be used is left out with a warning, so that hours of compiling are not lost to it.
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
    """Yield the lines that a compile reported, with its module in their keys. Bad ones go to `problems`."""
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
    """Return the columns that the lines declare and the meta that they give. Conflicts go to `problems`."""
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
    """Gather the lines' values into tables, except for the functions in `copies`. Faults go to `problems`.

    Each fresh compile adds a sample of a noisy metric. Exact values come from the first round or the cache.
    """
    gathered = ReportTables(declared)
    noisy = {name for name, metric in declared.metrics.items() if metric.noisy}
    for place, compiled, content in lines:
        if not isinstance(content, Values) or (content.key["module"], content.key.get("name")) in copies:
            continue
        exact = {name: value for name, value in content.values.items() if name not in noisy}
        samples = {name: value for name, value in content.values.items() if name in noisy}
        try:
            gathered.add(content._replace(values=exact if compiled.round == 0 else {}))
            gathered.add(content._replace(values={} if compiled.is_cached else samples, sample=None))
        except OptstatError as error:
            problems.append(f"{place}: {error}")
    return gathered


def _merged(run: Run, reported: Registry, tables: dict[str, Table], warnings: list[str]) -> Run:
    """Return the Run with the reported columns and tables added, and note in `warnings` what was not.

    Where optstat measures a column itself, its own values and declaration win.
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
        merged[name] = _joined(merged[name], table) if name in merged else replace(table, name=name)
    return replace(run, registry=registry, tables=merged)


def _clashes(run: Run, column: Column, tables: dict[str, Table]) -> bool:
    """Return whether a reported column has the name of one that optstat measures in this Run.

    An info field such as `status` clashes only in a table that the Run has, and may serve any other.
    """
    if column.name not in run.registry:
        # A Run that came from the cache has no times, and must not get stale ones from the cached reports.
        return meta_of(run).cached > 0 and column.name in COMPILE_RESOURCE_METRICS
    if isinstance(column, Metric) or isinstance(run.registry[column.name], Metric):
        return True
    return any(column.name in table.columns and name in run.tables for name, table in tables.items())


def _joined(measured: Table, reported: Table) -> Table:
    """Return one table with the rows and columns of two that have the same keys."""
    frames = measured.frames
    for shape, frame in reported.frames.items():
        frame = frame.cast(dict.fromkeys(measured.keys, pl.String))
        if shape in frames:
            index = [*measured.keys, *shape.index]
            frame = frames[shape].join(
                frame, on=index, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
            )
        frames[shape] = frame
    return Table(measured.name, measured.keys, frames.pop(PLAIN), frames)

"""Add to a Run what its compiler wrote to OPTSTAT_REPORT."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.protocol.lines import Line, Values, parse_line
from optstat.formats.protocol.tables import ReportTables
from optstat.formats.reading.json_lines import numbered_lines, parse_object
from optstat.measure.compilers.compiling import Compile
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import PLAIN, Table
from optstat.model.text.wording import counted, some_of


def with_reports(run: Run, compiles: Sequence[Compile], comdat_copies: pl.DataFrame) -> Run:
    """A line that cannot be used is left out and counted: hours of compiling are not lost to it."""
    problems: list[str] = []
    lines = [
        item
        for done in sorted(compiles, key=lambda c: (c.round, c.workload.module))
        for item in _lines(done, problems)
    ]
    declared, meta = Registry(), dict[str, Any]()
    for place, _, line in lines:
        try:
            if isinstance(line, dict):
                meta |= line
            elif not isinstance(line, Values):
                declared.declare(line)
        except OptstatError as error:
            problems.append(f"{place}: {error}")

    gathered, copies = ReportTables(declared), set(comdat_copies.rows())
    noisy = {name for name, metric in declared.metrics.items() if metric.noisy}
    for place, done, line in lines:
        if isinstance(line, Values) and (line.key["module"], line.key.get("name")) not in copies:
            # Each round adds samples of what is noisy; what is exact is taken from the first, or the cache.
            samples = {
                name: value for name, value in line.values.items() if name in noisy and not done.is_cached
            }
            once = {
                name: value for name, value in line.values.items() if name not in noisy and not done.round
            }
            try:
                gathered.add(line._replace(values=once))
                gathered.add(line._replace(values=samples, sample=None))
            except OptstatError as error:
                problems.append(f"{place}: {error}")

    warnings = (
        [f"left out {counted(len(problems), 'line')} of OPTSTAT_REPORT; the first: {problems[0]}"]
        if problems
        else []
    )
    merged = _merged(run, *gathered.build(), warnings)
    return replace(
        merged, meta={**meta, **run.meta, "warnings": [*run.warnings, *meta.get("warnings", ()), *warnings]}
    )


def _lines(done: Compile, problems: list[str]) -> Iterator[tuple[str, Compile, Line]]:
    for number, text in numbered_lines(done.report.decode("utf-8-sig", errors="replace")):
        place = f"{done.workload.module}, line {number}"
        try:
            entry = parse_object(text)
            if "values" in entry and isinstance(key := entry.get("key", {}), dict):
                entry["key"] = {**key, "module": done.workload.module}
            yield place, done, parse_line(entry)
        except OptstatError as error:
            problems.append(f"{place}: {error}")


def _merged(run: Run, reported: Registry, tables: dict[str, Table], warnings: list[str]) -> Run:
    clashing = [
        name
        for name, column in reported.items()
        if name in run.registry and _clashes(run, name, column, tables)
    ]
    if clashing:
        warnings.append(f"optstat measures {some_of(clashing)} itself: the reported values were left out")
    registry = Registry(
        [*run.registry.values(), *(c for name, c in reported.items() if name not in run.registry)]
    )
    merged = dict(run.tables)
    for name, table in tables.items():
        table = table.without(clashing)
        if name in merged and set(table.keys) != set(merged[name].keys):
            warnings.append(f"the reported table '{name}' has other keys: it is kept as '{name}_reported'")
            name = f"{name}_reported"
        merged[name] = _joined(merged[name], table) if name in merged else replace(table, name=name)
    return replace(run, registry=registry, tables=merged)


def _clashes(run: Run, name: str, column: object, tables: dict[str, Table]) -> bool:
    """An info field such as `status` may serve another table too."""
    if isinstance(column, Metric) or isinstance(run.registry[name], Metric):
        return True
    return any(name in table.columns and key in run.tables for key, table in tables.items())


def _joined(measured: Table, reported: Table) -> Table:
    frames = measured.frames
    for shape, frame in reported.frames.items():
        frame = frame.cast(dict.fromkeys(measured.keys, pl.String))
        index = [*measured.keys, *shape.index]
        is_shared = shape in frames
        frames[shape] = (
            frames[shape].join(
                frame, on=index, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
            )
            if is_shared
            else frame
        )
    return Table(measured.name, measured.keys, frames.pop(PLAIN), frames)

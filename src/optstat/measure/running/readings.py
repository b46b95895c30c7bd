"""Turn one run of a workload into a Reading, which has one value for each row and metric."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from optstat.formats.inputs import read_runs
from optstat.formats.reading.options import ReadOptions
from optstat.measure.running.executions import MOST_RESULT_BYTES, Execution
from optstat.model.catalog import FAILURES, STANDARD, TABLES
from optstat.model.columns import Column, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.summaries import VALUE, statistic, summarise
from optstat.model.run import Run
from optstat.model.scratch import temporary_folder
from optstat.model.table import PLAIN, ROW, Shape, Table

TABLE = "benchmark"
PEAK, _CPU, _WALL = "peak_rss_bytes", "run_cpu_ns", "run_wall_ns"
_OUTPUT, _REPORT = "its output", "OPTSTAT_REPORT"
# These patterns recognise what harnesses print for people. Each has the advice that the error gives.
_HINTS = {
    rb"(?m)^Benchmark +Time +CPU +Iterations": (
        "that is Google Benchmark's table for people; add --benchmark_format=json"
    ),
    rb"(?m)^ +Time \((mean|abs)": "that is hyperfine's text for people; add --export-json /dev/stdout",
    rb"(?m)^(ok|\?) +\t": "go test ran no benchmark; add -bench .",
}

# A Series names one metric of one row: the table, the metric and the row's key.
Series = tuple[object, ...]


@dataclass(frozen=True)
class Reading:
    """A Reading holds what one process measured. Its tables have single values, and no samples."""

    tables: list[Table]
    columns: Mapping[str, Column]
    watched: Mapping[Series, float] = field(default_factory=dict)  # the values that the stopping rule tests
    failed_rows: frozenset[tuple[object, ...]] = frozenset()
    warnings: tuple[str, ...] = ()
    passed_over: tuple[str, ...] = ()
    possible_parameters: tuple[str, ...] = ()  # numbers with no direction that differ in rows of one name


def timed_reading(name: str, execution: Execution | None) -> Reading:
    """Return the times and the peak memory of a run as the row `name`. Without a run they are null."""
    figures: dict[str, int | None] = dict.fromkeys((_CPU, _WALL, PEAK))
    watched: dict[Series, float] = {}
    if execution:
        figures = {_CPU: execution.cpu_ns, _WALL: execution.wall_ns, PEAK: execution.peak_rss_bytes}
        watched = {(TABLE, _CPU): execution.cpu_ns, (TABLE, _WALL): execution.wall_ns}
    rows = pl.DataFrame(
        [
            pl.Series("name", [name]),
            *(pl.Series(metric, [value], pl.Int64) for metric, value in figures.items()),
        ]
    )
    return Reading(
        [Table(TABLE, TABLES[TABLE].keys, rows)], {each: STANDARD[each] for each in figures}, watched
    )


def printed_reading(execution: Execution, parameters: Collection[str] = ()) -> Reading:
    """Read the results that a benchmark program wrote to OPTSTAT_REPORT, or else printed.

    Repetitions inside the process are reduced to their median. In a plain table, the columns of numbers that
    are named in `parameters` become keys. OptstatError is raised if there is no result.
    """
    source = _REPORT if execution.report.strip() else _OUTPUT
    if (len(execution.report) if source == _REPORT else execution.printed_bytes) > MOST_RESULT_BYTES:
        raise OptstatError(f"{source} has more than {MOST_RESULT_BYTES >> 20} MiB, which is too much to read")
    with temporary_folder() as folder:
        path = folder / "results"
        try:
            if source == _REPORT:
                run = _read(path, execution.report, "report")
            else:
                run = _read_output(path, execution.output)
                if keys := [name for name in parameters if name in run.registry.metrics]:
                    run = read_runs(path, ReadOptions(keys=keys, finds_sweeps=False))[0]
        except OptstatError as error:
            raise OptstatError(str(error).replace(str(path), source)) from None
    tables = [_single_values(table, run.registry.metrics) for table in run.tables.values()]
    return Reading(
        tables,
        run.registry,
        {series: value for table in tables for series, value in _headlines(table, run.registry.metrics)},
        frozenset(
            (table.name, *key)
            for table in tables
            for key in table.rows.filter(table.info("status").is_in(FAILURES)).select(table.keys).rows()
        ),
        tuple(text.replace(str(path), source) for text in run.warnings),
        tuple(text.replace(str(path), source) for text in meta_of(run).passed_over),
        _possible_parameters(run),
    )


def fixed_parameters(candidates: Sequence[str], first: Execution, second: Execution) -> list[str]:
    """Return those of the `candidates` that are parameters of a benchmark program, going by two of its runs.

    A column is one if, as a key, it gives more rows, the same in both runs, and leaves a column to measure.
    """

    def rows(execution: Execution, keys: list[str]) -> set[tuple[object, ...]]:
        try:
            tables = printed_reading(execution, keys).tables
        except OptstatError:
            return set()
        return {key for table in tables for key in table.rows.select(table.keys).iter_rows()}

    parameters: list[str] = []
    count = len(rows(first, parameters))
    for name in candidates:
        split = rows(first, [*parameters, name])
        if len(split) > count and split == rows(second, [*parameters, name]):
            parameters.append(name)
            count = len(split)
    return parameters


def _read_output(path: Path, output: bytes) -> Run:
    """Read results from a program's `output`, by way of a file at `path`.

    A JSON document is also found between other lines, such as the commands that make echoes.
    """
    if not output.strip():
        raise OptstatError("it printed nothing, and wrote nothing to OPTSTAT_REPORT")
    first, last = re.search(rb"(?m)^\{", output), output.rfind(b"}")
    try:
        try:
            return _read(path, output)
        except OptstatError:
            if not first or output[first.start() : last + 1] == output.strip():
                raise
            return _read(path, output[first.start() : last + 1])
    except OptstatError as error:
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, output)), None)
        if not hint and "optstat reads these formats" not in str(error):
            raise
        start = output.lstrip()[:60].splitlines()[0].decode(errors="replace")
        advice = hint or f"it starts with {start!r}. To time the whole command, use --run"
        raise OptstatError(f"its output is in no format that optstat reads: {advice}") from None


def _read(path: Path, content: bytes, format: str | None = None) -> Run:
    """Write `content` to `path` and read it. Raise unless it has the results of exactly one system."""
    path.write_bytes(content)
    run, *others = read_runs(path, ReadOptions(format=format, finds_sweeps=False))
    if others:
        raise OptstatError(f"{path} holds the results of {len(others) + 1} systems, and not of one")
    if not any(
        table.rows.height and {"status", *run.registry.metrics} & set(table.columns)
        for table in run.tables.values()
    ):
        raise OptstatError(f"{path} holds no result")
    return run


def _possible_parameters(run: Run) -> tuple[str, ...]:
    """Return the metrics that differ between a row's repetitions, and are no time and have no direction."""
    is_spread = (pl.col(statistic("min")) != pl.col(statistic("max"))).any()
    return tuple(
        name
        for table in run.tables.values()
        for name, metric in run.registry.metrics.items()
        if name in table.columns and metric.unit != "ns" and not metric.better
        if summarise(table, metric).select(is_spread).item()
    )


def _single_values(table: Table, metrics: Mapping[str, Metric]) -> Table:
    """Return the table with each metric's samples, or its summary, replaced by their median."""
    frames = {PLAIN: table.rows.drop(*metrics, strict=False).with_row_index(ROW)}
    for metric in (metric for name, metric in metrics.items() if name in table.columns):
        shape, index = Shape("value", tuple(metric.dims)), [ROW, *metric.dims]
        cells = summarise(table, metric).select(*index, pl.col(VALUE).alias(metric.name))
        if shape in frames:
            cells = frames[shape].join(
                cells, on=index, how="full", coalesce=True, maintain_order="left_right"
            )
        frames[shape] = cells
    rows = frames.pop(PLAIN).drop(ROW)
    keys = rows.select(table.keys)
    shaped = {shape: keys[frame[ROW]].hstack(frame.drop(ROW)) for shape, frame in frames.items()}
    return Table(table.name, table.keys, rows, shaped)


def _headlines(table: Table, metrics: Mapping[str, Metric]) -> Iterator[tuple[Series, float]]:
    """Yield the values of the table's first noisy metric. If it declares none, any may be, so yield all."""
    present = [name for name in metrics if name in table.rows.columns]
    for headline in [name for name in present if metrics[name].noisy][:1] or present:
        for value, *key in table.rows.select(headline, *table.keys).drop_nulls(headline).iter_rows():
            yield (table.name, headline, *key), value

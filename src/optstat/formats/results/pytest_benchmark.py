"""Read the JSON of pytest-benchmark, a plugin that times Python functions in tests.

It writes these files with `--benchmark-json`, and when it saves a run.
"""

from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import results_run, time_metric, typed_document
from optstat.formats.results.seconds import Seconds, samples_and_summaries
from optstat.model.environment import Environment, environment
from optstat.model.run import Run
from optstat.model.text.wording import counted, numbered, some_of


class _Stats(Seconds, kw_only=True):
    """A _Stats holds a benchmark's statistics, and in `data` the seconds of each round if they were saved."""

    rounds: int | None = None
    data: tuple[float, ...] = ()


class _Benchmark(msgspec.Struct):
    """A _Benchmark is one entry of the file's list of benchmarks."""

    name: str
    stats: _Stats
    fullname: str | None = None
    group: Any = None
    extra_info: Any = None
    cprofile: Any = None


class _Document(msgspec.Struct):
    """A _Document holds the parts of the file that optstat reads."""

    benchmarks: list[_Benchmark]
    commit_info: dict[str, Any] = {}
    datetime: str | None = None
    machine_info: Any = None


FORMAT = Format(
    head_has(rb'"machine_info"\s*:|"benchmarks"\s*:\s*\[[^\0]*"stats"\s*:\s*\{'), converts_to=["ns"]
)


def read(request: Request) -> list[Run]:
    """Return one Run with the time of each benchmark: its samples if the file has them, or a summary."""
    document = typed_document(request.path, _Document)
    stats = [benchmark.stats for benchmark in document.benchmarks]
    rows = pl.DataFrame(
        {
            "name": numbered([benchmark.fullname or benchmark.name for benchmark in document.benchmarks]),
            "group": [
                None if benchmark.group is None else str(benchmark.group) for benchmark in document.benchmarks
            ],
        },
        {"name": pl.String, "group": pl.String},
    )
    repetitions, summaries = samples_and_summaries(
        rows, [entry.data for entry in stats], [entry.rounds for entry in stats], {"time": stats}
    )
    commit = document.commit_info.get("id")
    meta = {
        "time": document.datetime,
        "commit": None if commit in (None, "unversioned") else str(commit),
        "environment": _environment(document.machine_info) or None,
        "warnings": _left_out(document.benchmarks, repetitions, summaries),
    }
    return [
        results_run(
            request,
            repetitions,
            ["name"],
            [time_metric("time", "Of one call.")],
            meta,
            summaries=summaries,
            share_a_process=True,
        )
    ]


def _left_out(benchmarks: list[_Benchmark], repetitions: pl.DataFrame, summaries: pl.DataFrame) -> list[str]:
    """Return warnings that count the figures of `benchmarks` that the frames of their times lack."""
    warnings = []
    if lost := sum(len(benchmark.stats.data) for benchmark in benchmarks) - repetitions["time"].count():
        warnings.append(f"passed over {counted(lost, 'round')} without a finite time")
    has_no_rounds = pl.Series([not benchmark.stats.data for benchmark in benchmarks], dtype=pl.Boolean)
    if (untimed := summaries.filter(has_no_rounds, pl.col("time").is_null())["name"]).len():
        warnings.append(
            f"{counted(untimed.len(), 'benchmark')} without rounds, mean or median: {some_of(untimed)}"
        )
    extras = [
        name
        for benchmark in benchmarks
        if isinstance(benchmark.extra_info, dict)
        for name, value in benchmark.extra_info.items()
        for _ in range(_numbers_in(value))
    ]
    if extras:
        warnings.append(
            f"passed over {counted(len(extras), 'number')} in extra_info: {some_of(dict.fromkeys(extras))}"
        )
    if profiled := sum(bool(benchmark.cprofile) for benchmark in benchmarks):
        warnings.append(f"passed over the cProfile figures of {counted(profiled, 'benchmark')}")
    return warnings


def _numbers_in(value: object) -> int:
    """Return how many numbers a JSON value is or holds."""
    count, waiting = 0, [value]
    while waiting:
        each = waiting.pop()
        waiting += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
        count += type(each) in (int, float)
    return count


def _environment(machine: object) -> Environment:
    """Return what the file's `machine_info` says of the machine and of Python. It is None if absent."""
    if not isinstance(machine, dict):
        return {}
    cpu = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
    python = (machine.get(name) for name in ("python_implementation", "python_version"))
    return environment(
        host=machine.get("node"),
        os=machine.get("system"),
        cpu_arch=machine.get("machine"),
        cpu=cpu.get("brand_raw") or cpu.get("brand"),
        cpu_count=cpu.get("count"),
        runtime=" ".join(str(part) for part in python if part),
    )

"""Read the JSON of BenchmarkDotNet, .NET's harness. Each iteration is a sample, and each launch a process."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from optstat.formats.harnesses.processes import Figure, run_of_figures
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import time_metric, typed_document, unreserved_name
from optstat.model.columns import Metric
from optstat.model.environment import environment
from optstat.model.run import Run
from optstat.model.text.wording import counted

FORMAT = Format(head_has(rb'\A\W*\{[^\0]*"HostEnvironmentInfo"\s*:'))
_TIME = time_metric("time", "Time of one operation.")
_ALLOCATED = Metric("BytesAllocatedPerOperation", unit="bytes", better="lower")
_STATISTICS = {"N": "count", "Mean": "mean", "Median": "median", "StandardDeviation": "deviation"}
_STATISTICS |= {"Min": "min", "Max": "max"}
# `Type.Method: Job-ABCDEF(Runtime=.NET 9.0) [N=10]` names a job, whose id may change from run to run.
_JOB = re.compile(r".*: (?:Job-[A-Z]{6})?(.*)", re.DOTALL)


class _Measurement(msgspec.Struct, rename="pascal"):
    """A _Measurement is one iteration. Those of the stage `Result` are free of overhead and outliers."""

    operations: float
    nanoseconds: float
    iteration_mode: Any = None
    iteration_stage: Any = None
    launch_index: int = 1


class _Descriptor(msgspec.Struct, rename="pascal"):
    """A _Descriptor says what a diagnoser's figure is."""

    id: str
    legend: str | None = None
    unit: str | None = None
    the_greater_the_better: bool = False


class _Diagnosis(msgspec.Struct, rename="pascal"):
    """A _Diagnosis is one figure of a diagnoser, such as the collections for each 1,000 operations."""

    value: Any
    descriptor: _Descriptor


class _Benchmark(msgspec.Struct, rename="pascal"):
    """A _Benchmark is one method with one set of parameters, in one job. A failure has no statistics."""

    method: str = ""
    type: str = ""
    parameters: str = ""
    full_name: str = ""  # Old versions have only the parts above.
    display_info: str = ""
    statistics: dict[str, Any] | None = None
    memory: dict[str, Any] | None = None
    measurements: list[_Measurement] | None = None
    metrics: list[_Diagnosis] | None = None


class _Document(msgspec.Struct, rename="pascal"):
    """A _Document holds the parts of the file that optstat reads."""

    benchmarks: list[_Benchmark]
    host_environment_info: dict[str, Any] = {}


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark, and for each job if a benchmark ran in several."""
    document = typed_document(request.path, _Document)
    benchmarks, host = document.benchmarks, document.host_environment_info
    labels = pl.DataFrame(
        [(_name(each), _job(each), "ok" if each.statistics else "failed") for each in benchmarks],
        dict.fromkeys(("name", "job", "status"), pl.String),
        orient="row",
    )
    if labels["name"].is_unique().all() or labels["job"].n_unique() == 1:
        labels = labels.drop("job")
    measured_on = environment(
        os=host.get("OsVersion"),
        cpu=host.get("ProcessorName"),
        cpu_count=host.get("LogicalCoreCount"),
        cpu_arch=host.get("Architecture"),
        runtime=host.get("RuntimeVersion"),
        build_type=host.get("Configuration"),
    )
    figures = [figure for row, benchmark in enumerate(benchmarks) for figure in _figures(row, benchmark)]
    meta = {"environment": measured_on or None, "warnings": _about_collections(benchmarks)}
    return [run_of_figures(request, labels, figures, meta)]


def _about_collections(benchmarks: list[_Benchmark]) -> list[str]:
    """Return a warning if benchmarks count garbage collections only in `Memory`, and not among `Metrics`."""
    lost = sum(
        bool(count)
        for benchmark in benchmarks
        for name, count in (benchmark.memory or {}).items()
        if name.endswith("Collections") and not benchmark.metrics
    )
    return [f"left out {counted(lost, 'count')} of collections, which `Metrics` lacks"] if lost else []


def _name(benchmark: _Benchmark) -> str:
    """Return a benchmark's full name, with its parameters."""
    parameters = f"({benchmark.parameters})" if benchmark.parameters else ""
    return benchmark.full_name or f"{benchmark.type}.{benchmark.method}{parameters}"


def _job(benchmark: _Benchmark) -> str:
    """Return the name and the settings of the job in which a benchmark ran."""
    named = _JOB.fullmatch(benchmark.display_info.partition(" [")[0])
    job = named[1] if named else ""
    return job[1:].removesuffix(")") if job.startswith("(") else job


def _figures(row: int, benchmark: _Benchmark) -> Iterator[Figure]:
    """Yield a benchmark's time, and what its diagnosers measured."""
    statistics = benchmark.statistics or {}
    launches: dict[int, list[float | None]] = {}
    for each in benchmark.measurements or ():
        if (each.iteration_mode, each.iteration_stage) == ("Workload", "Result"):
            time = each.nanoseconds / each.operations if each.operations else None
            launches.setdefault(each.launch_index, []).append(time)
    values = statistics.get("OriginalValues")
    samples = list(launches.values()) or [values if isinstance(values, list) else []]
    yield Figure(row, _TIME, samples, {field: statistics.get(name) for name, field in _STATISTICS.items()})
    allocated = (benchmark.memory or {}).get(_ALLOCATED.name)
    if allocated is not None:
        yield Figure(row, _ALLOCATED, [[allocated]])
    for diagnosis in benchmark.metrics or ():
        described = diagnosis.descriptor
        if described.id != "Allocated Memory" or allocated is None:
            metric = Metric(
                unreserved_name(described.id, ["job", _TIME.name]),
                type="float",
                unit="bytes" if described.unit == "B" else "",
                better="higher" if described.the_greater_the_better else "lower",
                description=described.legend or "",
                noisy=described.unit != "B",
            )
            yield Figure(row, metric, [[diagnosis.value]])

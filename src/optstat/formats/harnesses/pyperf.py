"""Read the JSON of pyperf and pyperformance. Each value is a sample, and each run a process."""

from typing import Any

import msgspec
import polars as pl

from optstat.formats.harnesses.processes import Figure, run_of_figures
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import time_metric, typed_document
from optstat.model.columns import Metric
from optstat.model.environment import environment
from optstat.model.errors import OptstatError
from optstat.model.run import Run

FORMAT = Format(head_has(rb'"benchmarks"\s*:\s*\[\s*\{[^\0]*"runs"\s*:\s*\['), converts_to=["ns"])
# Each of pyperf's units has a metric, and a factor to the metric's unit.
_BY_UNIT = {
    "second": (time_metric("time", "Time of one loop."), 1e9),
    "byte": (Metric("memory", unit="bytes", better="lower", aggregate="max", noisy=True), 1),
    "integer": (Metric("value", type="float", noisy=True), 1),
}
_VERSIONS = ("1.0", 6)  # Before these, the values had another name.


class _Process(msgspec.Struct):
    """A _Process is one run of a worker. One that only calibrated has no values."""

    values: list[float] = []


class _Benchmark(msgspec.Struct):
    """A _Benchmark holds the runs of one benchmark, and the metadata that it shares with no other."""

    runs: list[_Process]
    metadata: dict[str, Any] = {}


class _Document(msgspec.Struct):
    """A _Document holds the parts of the file that optstat reads."""

    benchmarks: list[_Benchmark]
    metadata: dict[str, Any] = {}
    version: Any = _VERSIONS[0]


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each benchmark. Warm-ups are no samples."""
    document = typed_document(request.path, _Document)
    if document.version not in _VERSIONS:
        raise OptstatError(
            f"{request.path}: pyperf's layout {document.version!r:.20} is not read; "
            "write it anew with `python -m pyperf convert FILE -o NEW`"
        )
    rows, figures = [], []
    for row, benchmark in enumerate(document.benchmarks):
        described = document.metadata | benchmark.metadata
        name, unit = described.get("name"), str(described.get("unit", "second"))
        if not isinstance(name, str) or unit not in _BY_UNIT:
            raise OptstatError(
                f'{request.path}: benchmark {row} needs a "name", and one of the units {", ".join(_BY_UNIT)}'
            )
        processes = [run.values for run in benchmark.runs if run.values]
        rows.append((name, "ok" if processes else "missing"))
        figures.append(Figure(row, _BY_UNIT[unit][0], processes, factor=_BY_UNIT[unit][1]))
    labels = pl.DataFrame(rows, {"name": pl.String, "status": pl.String}, orient="row")
    shared = document.metadata
    measured_on = environment(
        host=shared.get("hostname"),
        os=shared.get("platform"),
        cpu=shared.get("cpu_model_name"),
        cpu_count=shared.get("cpu_count"),
        runtime=" ".join(str(shared.get(name, "")) for name in ("python_implementation", "python_version")),
    )
    return [run_of_figures(request, labels, figures, {"environment": measured_on or None})]

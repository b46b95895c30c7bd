"""Read the `--export-json` output of hyperfine, a tool that times repeated runs of shell commands."""

import msgspec
import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import results_run, time_metric, typed_document
from optstat.formats.results.seconds import Seconds, samples_and_summaries
from optstat.model.columns import Metric
from optstat.model.run import Run
from optstat.model.text.wording import counted, numbered


class _Result(Seconds, kw_only=True):
    """A _Result holds what hyperfine measured of one command. Its times are in seconds."""

    command: str
    user: float | None = None
    system: float | None = None
    times: tuple[float, ...] = ()
    memory_usage_byte: tuple[int, ...] = ()
    exit_codes: tuple[int | None, ...] = ()


class _Document(msgspec.Struct):
    """A _Document holds the part of the file that optstat reads."""

    results: list[_Result]


METRICS = (
    time_metric("time", "Wall time of one run."),
    time_metric("user_time", "Mean time in user mode."),
    time_metric("system_time", "Mean time in the kernel."),
    Metric("memory_usage_byte", unit="bytes", better="lower", aggregate="max", noisy=True),
)


FORMAT = Format(head_has(rb'"results"\s*:\s*\[\s*\{[^\0]*"command"\s*:'), converts_to=["ns"])


def read(request: Request) -> list[Run]:
    """Return one Run with a row for each command, and a sample for each time that it ran."""
    results = typed_document(request.path, _Document).results
    failures = [_failure(result) for result in results]
    rows = pl.DataFrame(
        {
            "name": numbered([result.command for result in results]),
            "status": ["failed" if failure else "ok" for failure in failures],
            "message": failures,
        },
        dict.fromkeys(("name", "status", "message"), pl.String),
    )
    means = {
        "user_time": [Seconds(mean=result.user) for result in results],
        "system_time": [Seconds(mean=result.system) for result in results],
    }
    repetitions, summaries = samples_and_summaries(
        rows, [result.times for result in results], [None] * len(results), {"time": results, **means}
    )
    warnings = []
    if lost := sum(len(result.times) for result in results) - repetitions["time"].count():
        warnings.append(f"passed over {counted(lost, 'run')} without a finite time")
    if all(len(result.memory_usage_byte) == len(result.times) > 0 for result in results):
        sizes, borrowed = _own_memory(results)
        repetitions = repetitions.with_columns(memory_usage_byte=sizes)
        if borrowed:
            warnings.append(
                f"memory_usage_byte is absent for {counted(borrowed, 'run')}: hyperfine gives the peak of "
                "all commands so far, and an earlier one took as much; give each command its own hyperfine"
            )
    elif unplaced := sum(len(result.memory_usage_byte) for result in results):
        warnings.append(f"passed over {counted(unplaced, 'figure')} of memory: not every run has one")
    meta = {"rows_are_systems": True, "printed_means": ["time"], "warnings": warnings or None}
    return [results_run(request, repetitions, ["name"], METRICS, meta, summaries=summaries)]


def _own_memory(results: list[_Result]) -> tuple[pl.Series, int]:
    """Return the peak memory of each run where it is its command's own, and how many runs' is not.

    hyperfine asks for the peak of all its children, so its figures never fall.
    """
    runs = pl.DataFrame(
        [(place, size) for place, result in enumerate(results) for size in result.memory_usage_byte],
        {"command": pl.Int64, "size": pl.Float64},
        orient="row",
    )
    size = pl.col("size")
    earlier_peak = pl.when(pl.col("command").is_first_distinct()).then(size.shift()).forward_fill()
    is_borrowed = ((size.diff() >= 0).all() & (size > 0) & (size == earlier_peak)).fill_null(False)
    # hyperfine writes 0 where the operating system does not report the memory.
    own = pl.when(size != 0, ~is_borrowed).then(size.cast(pl.Int64, strict=False))
    return runs.select(own).to_series(), runs.select(is_borrowed.sum()).item()


def _failure(result: _Result) -> str | None:
    """Return a message that says how a command failed and how often, or None if every run succeeded."""
    bad = [code for code in result.exit_codes if code != 0]
    if not bad:
        return None
    ending = "a signal" if bad[0] is None else f"exit status {bad[0]}"
    return f"{ending} in {len(bad)} of {len(result.exit_codes)} runs"

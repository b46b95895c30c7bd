"""hyperfine's `--export-json`."""

import msgspec
import polars as pl

from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import results_run, time_metric, typed_document
from optstat.formats.results.seconds import Seconds, timed
from optstat.model.columns import Metric
from optstat.model.run import Run
from optstat.model.text.wording import numbered


class _Result(Seconds, kw_only=True):
    command: str
    user: float | None = None
    system: float | None = None
    times: tuple[float, ...] = ()
    memory_usage_byte: tuple[int, ...] = ()
    exit_codes: tuple[int | None, ...] = ()


class _Document(msgspec.Struct):
    results: list[_Result]


_METRICS = (
    time_metric("time", "Wall time of one run."),
    time_metric("user_time", "Mean time in user mode."),
    time_metric("system_time", "Mean time in the kernel."),
    Metric("memory_usage_byte", unit="bytes", better="lower", aggregate="max", noisy=True),
)


def read(request: Request) -> list[Run]:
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
    repetitions, summaries = timed(
        rows, [r.times for r in results], [None] * len(results), {"time": results, **means}
    )
    if all(len(result.memory_usage_byte) == len(result.times) > 0 for result in results):
        sizes = pl.Series(
            [size for result in results for size in result.memory_usage_byte], dtype=pl.Int64, strict=False
        )
        # 0 is written where the system does not tell.
        repetitions = repetitions.with_columns(memory_usage_byte=sizes.set(sizes == 0, None))
    return [
        results_run(request, repetitions, ["name"], _METRICS, {"rows_are_systems": True}, summaries=summaries)
    ]


def _failure(result: _Result) -> str | None:
    bad = [code for code in result.exit_codes if code != 0]
    ending = f"exit status {bad[0]}" if bad and bad[0] is not None else "a signal"
    return f"{ending} in {len(bad)} of {len(result.exit_codes)} runs" if bad else None

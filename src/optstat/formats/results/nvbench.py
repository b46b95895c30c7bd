"""Read the `--json` output of NVBench, NVIDIA's library for benchmarking CUDA kernels.

A benchmark has a "state" for each combination of its parameters. Each state has "summaries": figures that are
named by tags such as `nv/cold/time/gpu/mean`.
"""

import re
from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import (
    number_series,
    results_run,
    scaled,
    summary_frame,
    time_metric,
    typed_document,
    unreserved_name,
    with_namesakes_numbered,
)
from optstat.model.columns import Metric
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted, numbered, some_of

# These tags describe the spread of a time, or how it was measured, so they do not become metrics.
_ABOUT_A_TIME = re.compile(r"nv/.*/(sample_size|walltime|stdev/\w+|iqr/\w+|ir/\w+|q[13]|min|max)")
_RATES = {"item_rate": "items/s", "byte_rate": "bytes/s"}


class _Datum(msgspec.Struct):
    """A _Datum is one named field of a summary. The one named `value` holds the figure."""

    name: str
    value: Any


class _Summary(msgspec.Struct):
    """A _Summary is one figure of a state. Its `hint` says what kind it is, such as `duration`."""

    tag: str
    hint: str | None = None
    data: list[_Datum] | None = None


class _State(msgspec.Struct):
    """A _State is one benchmark, run with one combination of parameters on one device."""

    name: str
    device: int | None = None
    summaries: list[_Summary] | None = None
    is_skipped: bool = False
    skip_reason: str | None = None


class _Benchmark(msgspec.Struct):
    """A _Benchmark holds the states of one benchmark. The layout of 2021 has them by name, not in a list."""

    name: str
    states: list[_State] | dict[str, Any] | None = None


class _Device(msgspec.Struct):
    """A _Device gives the name of the GPU with an index."""

    id: int
    name: str
    sm_version: Any = None
    ptx_version: Any = None  # that which the benchmark was compiled for
    number_of_sms: Any = None


class _Document(msgspec.Struct):
    """A _Document holds the parts of the file that optstat reads."""

    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None


FORMAT = Format(
    head_has(rb'"(sm_version|is_skipped|type_config_index)"\s*:|"tag"\s*:\s*"nv/'), converts_to=["ns"]
)


def read(request: Request) -> list[Run]:
    """Read NVBench's JSON, and return one Run with a row for each benchmark, set of parameters and GPU.

    The figures that NVBench reports become metrics named by their tags, such as `nv/cold/time/gpu/mean`.
    """
    document = typed_document(request.path, _Document)
    if any(isinstance(benchmark.states, dict) for benchmark in document.benchmarks):
        raise OptstatError(
            f"{request.path}: has NVBench's old layout of 2021, which is not read; "
            "run the benchmark again with a current NVBench"
        )
    names = numbered([benchmark.name for benchmark in document.benchmarks])
    states = [
        (name, state)
        for name, benchmark in zip(names, document.benchmarks, strict=True)
        if isinstance(benchmark.states, list)
        for state in benchmark.states
    ]
    # A GPU's index depends on the machine, so a GPU is known by its name, numbered if several share one.
    indexes = {state.device for _, state in states}
    used = [device for device in document.devices or () if device.id in indexes]
    devices: dict[int | None, str] = dict(
        zip([device.id for device in used], numbered([device.name for device in used]), strict=True)
    )
    labels = pl.DataFrame(
        [
            (_name(name, state), devices.get(state.device), _status(state), state.skip_reason)
            for name, state in states
        ],
        dict.fromkeys(("name", "device", "status", "message"), pl.String),
        orient="row",
    )
    labels = with_namesakes_numbered(labels, ["name", "device"])
    given = [
        {
            summary.tag: datum.value
            for summary in state.summaries or ()
            for datum in summary.data or ()
            if datum.name == "value"
        }
        for _, state in states
    ]
    hints = {summary.tag: summary.hint for _, state in states for summary in state.summaries or ()}
    values = {
        tag: number_series(unreserved_name(tag, ["device"]), [figures.get(tag) for figures in given])
        for tag in hints
    }
    tags = sorted((tag for tag in hints if not _ABOUT_A_TIME.fullmatch(tag)), key=_importance)
    means = {tag: _time_statistics(tag, values) for tag in tags if re.fullmatch(r"nv/.*time.*/mean", tag)}
    singles = (
        scaled(pl.lit(values[tag]), 1e9).alias(values[tag].name) if hints[tag] == "duration" else values[tag]
        for tag in tags
        if tag not in means
    )
    metrics = [_declaration(values[tag], "duration" if tag in means else hints[tag]) for tag in tags]
    keys = ["name", "device"]
    summaries = summary_frame(labels.select(keys), means)
    warnings = _lost_figures([state for _, state in states], {tag: values[tag] for tag in tags})
    return [
        results_run(
            request,
            labels.with_columns(singles),
            keys,
            metrics,
            {"environment": _environment(used) or None, "warnings": warnings},
            summaries=summaries if means else None,
            share_a_process=True,
        )
    ]


def _lost_figures(states: list[_State], values: dict[str, pl.Series]) -> list[str]:
    """Return warnings that count the summaries that have no number, or that a later one replaced.

    `values` has the number that was read for each state, by the tag of each metric.
    """
    unread, replaced = [], []
    is_null = {tag: column.is_null().to_list() for tag, column in values.items()}
    for place, state in enumerate(states):
        figures: dict[str, list[str]] = {}
        for summary in state.summaries or ():
            # With --jsonbin, a summary names the file of the samples that the others sum up.
            if summary.tag in values and not (summary.hint or "").startswith("file/"):
                given = (str(datum.value) for datum in summary.data or () if datum.name == "value")
                figures.setdefault(summary.tag, []).extend(given)
        unread += [tag for tag in figures if is_null[tag][place]]
        replaced += [tag for tag, given in figures.items() for figure in given if figure != given[-1]]
    lost = {"without a finite number": unread, "whose tag came again in the same state": replaced}
    return [
        f"passed over {counted(len(tags), 'figure')} {why}: {some_of(dict.fromkeys(tags))}"
        for why, tags in lost.items()
        if tags
    ]


def _environment(devices: list[_Device]) -> Environment:
    """Return what the file says of the GPUs that were used, and of the code that was built for them."""

    def versions(prefix: str, numbers: list[object]) -> str:
        """Return versions such as 700 as NVIDIA's compiler writes them, such as `sm_70`."""
        return together(f"{prefix}_{number // 10}" for number in numbers if type(number) is int)

    return environment(
        gpu=together(device.name for device in devices),
        gpu_arch=versions("sm", [device.sm_version for device in devices]),
        gpu_units=together(device.number_of_sms for device in devices),
        target=versions("compute", [device.ptx_version for device in devices]),
    )


def _name(benchmark: str, state: _State) -> str:
    """Return the row name for an NVBench benchmark that ran with one set of parameters, its `state`.

    For example, the benchmark `sort` with the state `Device=0 T=I32` gives `sort T=I32`.
    """
    return " ".join(filter(None, (benchmark, re.sub(r"^Device=\d+ ?", "", state.name))))


def _status(state: _State) -> str:
    """Return `ok`, `skipped` or `failed` for one benchmark run with one set of parameters.

    NVBench marks a run that threw an exception as skipped, so a skip whose reason is `Unexpected error` is
    reported as `failed`.
    """
    if not state.is_skipped:
        return "ok"
    return "failed" if (state.skip_reason or "").startswith("Unexpected error") else "skipped"


def _importance(tag: str) -> tuple[bool, ...]:
    """Return a sort key that puts the most important of NVBench's metric names first.

    `nv/cold/time/gpu/mean` leads, followed by the other GPU times, the remaining times, and everything else.
    """
    return tag != "nv/cold/time/gpu/mean", "/time/" not in tag, "/gpu/" not in tag


def _time_statistics(tag: str, values: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Return the `mean`, `min`, `max` and `deviation` in ns, and the sample `count`, of one NVBench timing.

    `tag` is NVBench's name for the timing's mean, such as `nv/cold/time/gpu/mean`. `values` maps every such
    name in the file to its column. A statistic that the file lacks is left out.
    """
    stem = tag.removesuffix("/mean")
    count = values.get(f"nv/{tag.split('/')[1]}/sample_size")
    fields = {
        field: values[f"{stem}/{field}"] for field in ("mean", "min", "max") if f"{stem}/{field}" in values
    }
    if f"{stem}/stdev/relative" in values:
        fields["deviation"] = values[f"{stem}/stdev/relative"] * fields["mean"]
    in_ns = {field: pl.select(scaled(pl.lit(seconds), 1e9)).to_series() for field, seconds in fields.items()}
    return in_ns if count is None else in_ns | {"count": count}


def _declaration(values: pl.Series, hint: str | None) -> Metric:
    name = values.name
    if hint == "duration":
        return time_metric(name)
    if hint in _RATES or name.endswith("/utilization"):
        return Metric(name, unit=_RATES.get(hint or "", ""), better="higher", aggregate="geomean", noisy=True)
    if values.dtype.is_integer() or (hint in (None, "bytes") and (values == values.round()).all()):
        return Metric(name, unit="bytes" if hint == "bytes" else "")
    return Metric(name, aggregate=None, noisy=True)

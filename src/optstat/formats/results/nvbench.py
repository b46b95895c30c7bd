"""NVBench's `--json`."""

import re
from typing import Any

import msgspec
import polars as pl

from optstat.formats.reading.request import Request
from optstat.formats.results.repetitions import (
    number_series,
    own_name,
    results_run,
    scaled,
    summary_frame,
    time_metric,
    typed_document,
)
from optstat.model.columns import Metric
from optstat.model.run import Run
from optstat.model.text.wording import numbered

# These describe a time, or the measuring, and are no result themselves.
_ABOUT_A_TIME = re.compile(r"nv/.*/(sample_size|walltime|stdev/\w+|iqr/\w+|ir/\w+|q[13]|min|max)")
_RATES = {"item_rate": "items/s", "byte_rate": "bytes/s"}


class _Datum(msgspec.Struct):
    name: str
    value: Any


class _Summary(msgspec.Struct):
    tag: str
    hint: str | None = None
    data: list[_Datum] | None = None


class _State(msgspec.Struct):
    name: str
    device: int | None = None
    summaries: list[_Summary] | None = None
    is_skipped: bool = False
    skip_reason: str | None = None


class _Benchmark(msgspec.Struct):
    name: str
    states: list[_State] | None = None


class _Device(msgspec.Struct):
    id: int
    name: str


class _Document(msgspec.Struct):
    benchmarks: list[_Benchmark]
    devices: list[_Device] | None = None


def read(request: Request) -> list[Run]:
    document = typed_document(request.path, _Document)
    names = numbered([benchmark.name for benchmark in document.benchmarks])
    states = [
        (name, state) for name, b in zip(names, document.benchmarks, strict=True) for state in b.states or ()
    ]
    # A GPU's index depends on the machine, so it goes by its name, and by its place among its like.
    indexes = {state.device for _, state in states}
    used = [device for device in document.devices or () if device.id in indexes]
    devices: dict[int | None, str] = dict(
        zip([d.id for d in used], numbered([d.name for d in used]), strict=True)
    )
    labels = pl.DataFrame(
        [
            (_name(name, state), devices.get(state.device), _status(state), state.skip_reason)
            for name, state in states
        ],
        dict.fromkeys(("name", "device", "status", "message"), pl.String),
        orient="row",
    )
    repeat = pl.int_range(1, pl.len() + 1).over("name", "device")
    labels = labels.with_columns(
        name=pl.when(repeat > 1).then(pl.format("{}#{}", "name", repeat)).otherwise("name")
    )
    given = [
        {s.tag: datum.value for s in state.summaries or () for datum in s.data or () if datum.name == "value"}
        for _, state in states
    ]
    hints = {summary.tag: summary.hint for _, state in states for summary in state.summaries or ()}
    values = {tag: number_series(own_name(tag, ["device"]), [own.get(tag) for own in given]) for tag in hints}
    tags = sorted((tag for tag in hints if not _ABOUT_A_TIME.fullmatch(tag)), key=_importance)
    means = {tag: _mean(tag, values) for tag in tags if re.fullmatch(r"nv/.*time.*/mean", tag)}
    singles = (
        scaled(pl.lit(values[tag]), 1e9).alias(values[tag].name) if hints[tag] == "duration" else values[tag]
        for tag in tags
        if tag not in means
    )
    metrics = [_declaration(values[tag], "duration" if tag in means else hints[tag]) for tag in tags]
    keys = ["name", "device"]
    summaries = summary_frame(labels.select(keys), means)
    return [
        results_run(
            request, labels.with_columns(singles), keys, metrics, {}, summaries=summaries if means else None
        )
    ]


def _name(benchmark: str, state: _State) -> str:
    return " ".join(filter(None, (benchmark, re.sub(r"^Device=\d+ ?", "", state.name))))


def _status(state: _State) -> str:
    """A state that threw is skipped too, with a reason that says so."""
    is_failed = (state.skip_reason or "").startswith("Unexpected error")
    return "ok" if not state.is_skipped else "failed" if is_failed else "skipped"


def _importance(tag: str) -> tuple[bool, ...]:
    return tag != "nv/cold/time/gpu/mean", "/time/" not in tag, "/gpu/" not in tag


def _mean(tag: str, values: dict[str, pl.Series]) -> dict[str, pl.Series]:
    stem, count = tag.removesuffix("/mean"), values.get(f"nv/{tag.split('/')[1]}/sample_size")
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
        return Metric(name, unit="bytes" * (hint == "bytes"))
    return Metric(name, aggregate=None, noisy=True)

"""Read the text that Linux's `perf script` prints: a line for each sample, and its stack if one was recorded.

    app  4711 [001]  1977.095945:     250000 cpu-clock:u:
                1740 step+0x12 (/home/me/app)
                1120 main+0x40 (/home/me/app)

Without a stack, the address, symbol and binary follow on the sample's own line. Old versions print no period.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from optstat.formats.cpu_profiles.hotspots import event_metric, hotspot_run, standard_metric
from optstat.formats.cpu_profiles.lines import TEXT, Lines
from optstat.formats.reading.marks import Format, plain_head
from optstat.formats.reading.request import Request
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.text.wording import counted

_EVENT = r"(?P<event>[A-Za-z_]\S*):(?: +(?P<frame>.*))?$"
_TIMED_SAMPLE = rf"(?:^| )\d+\.\d{{6,9}}:(?: +(?P<period>\d{{1,20}}))?(?: +{_EVENT}|$)"
# Without a time before it, a number may be a thread's or the period, so it is not taken as the period.
_UNTIMED_SAMPLE = rf"\S +-?\d+(?:/-?\d+)? +(?:\[\d+\] +)?{_EVENT}"
_FRAME = r"^\s*[0-9a-f]{1,16} +\S"
_BINARY = r" \((inlined|[/\[].*|[^\s()]+\.[^\s()]+)\)$"
_INLINED = "inlined"  # perf prints this in place of the binary of a function that was inlined
_MODIFIERS = re.compile(r":[ukhIGHpPSDWebRX]+$")
_ON_A_KIND_OF_CORE = re.compile(r"^(?:cpu|cpu_core|cpu_atom|armv\d\w*)/([\w-]+)(?::(\w+))?/(\w*)$")
_METRICS_BY_EVENT = {
    "cpu-clock": "self_ns",
    "task-clock": "self_ns",
    "cycles": "self_cycles",
    "cpu-cycles": "self_cycles",
}


# A sample of perf ends in its time or its event. A frame follows, on the same line or the next.
_PERF_SAMPLE = (
    rb'(?m)^[^,;"\t\n]{0,99}(\d\.\d{6,9}:( +\d+)?( +[A-Za-z_]\S{0,199}:.{0,999})?|\d\]? +[A-Za-z_]\S{0,199}:)'
    rb"( *\n[ \t]*| +)[0-9a-f]{1,16} ([^\s,;]+|\S.{0,9999} \((inlined|[/\[].{0,999})\))\s*$"
)


def _is_perf_script(_: Path, head: bytes) -> bool:
    """Return whether a file has a sample as `perf script` prints it."""
    return b"\0" not in head and bool(re.search(_PERF_SAMPLE, plain_head(head)))


FORMAT = Format(_is_perf_script)


def read(request: Request) -> list[Run]:
    """Read the output of `perf script`, and return one Run with each function's own cost of each event."""
    return [run_of_samples(request, Lines.read(request.path), [])]


def run_of_samples(request: Request, lines: Lines, warnings: list[str]) -> Run:
    """Return the Run for the `lines` that `perf script` printed. It starts with the given warnings."""
    kinds = _with_kinds(lines)
    samples = _samples(kinds)
    if not samples.height:
        raise OptstatError(f"{request.path}: holds no sample of `perf script`, with a time or an event")
    samples = _with_functions(samples, kinds)
    if not samples["address"].count():
        raise OptstatError(f"{request.path}: no sample has an address; give `perf script` -F +ip,+sym,+dso")
    samples = samples.with_columns(
        pl.col("event").replace({event: _on_any_core(event) for event in samples["event"].unique()})
    )
    events = samples.group_by("event", maintain_order=True).agg(
        count=pl.len(), has_periods=~pl.col("period").has_nulls()
    )
    metrics = _metrics(dict(events.select("event", "has_periods").rows()))
    costs = samples.group_by("object", "function").agg(
        (pl.col("period") if has_periods else pl.col("line").is_not_null().cast(pl.Int64))
        .filter(pl.col("event") == event)
        .sum()
        .alias(metrics[event].name)
        for event, _, has_periods in events.rows()
    )
    unweighted = samples.filter(pl.col("period").is_not_null(), pl.col("period").has_nulls().over("event"))
    if unweighted.height:
        note = (
            f"passed over the periods of {counted(unweighted.height, 'sample')}: others of the same event "
            "have none, so each counts as 1"
        )
        warnings = [*warnings, note]
    if (headless := _stacks_without_sample(kinds)).len():
        note = f"passed over {counted(headless.len(), 'stack')} without a sample, from line {headless[0]}"
        warnings = [*warnings, note]
    meta = {
        **gaps_meta(passed_over=[f"stacks without a sample in {request.system}"] if headless.len() else []),
        "detail": ", ".join(f"{counted(count, 'sample')} of {event}" for event, count, _ in events.rows()),
        "warnings": [*warnings, *_warnings(kinds), *lines.truncation_warnings],
    }
    return hotspot_run(request, costs, list(metrics.values()), meta)


def _with_kinds(lines: Lines) -> pl.DataFrame:
    """Return the lines that are neither blank nor comments, each with its `kind`.

    That is `sample`, `frame`, `record` for perf's other records, or `other`.
    """
    frame = lines.frame
    if not lines.is_ended and not frame["text"][-1].endswith(")"):
        frame = frame[:-1]  # The symbol on this line may be cut short.
    is_indented = TEXT.str.starts_with("\t")
    kind = (
        pl.when(is_indented & TEXT.str.contains(_FRAME))
        .then(pl.lit("frame"))
        .when(TEXT.str.contains("PERF_RECORD_", literal=True))
        .then(pl.lit("record"))
        .when(TEXT.str.contains(_TIMED_SAMPLE) | TEXT.str.contains(_UNTIMED_SAMPLE))
        .then(pl.lit("sample"))
        .when(TEXT.str.contains(_FRAME))
        .then(pl.lit("frame"))
        .otherwise(pl.lit("other"))
    )
    return frame.filter(TEXT != "", ~TEXT.str.contains(r"^#( |$)")).with_columns(kind=kind)


def _stacks_without_sample(kinds: pl.DataFrame) -> pl.Series:
    """Return the number of each line at which a stack begins that no sample's line comes before."""
    kind = pl.col("kind")
    # A blank line ends each stack, and `kinds` has no blank lines.
    follows_a_gap = (pl.col("line").diff() > 1) & (kind.shift() != "sample")
    return kinds.select("line", "kind").filter(kind == "frame", follows_a_gap.fill_null(True))["line"]


def _samples(kinds: pl.DataFrame) -> pl.DataFrame:
    """Return the `line`, `event` and `period` of each sample, and in `frame` the rest of its line."""
    headers = kinds.filter(kind="sample")
    is_timed = headers["text"].str.contains(_TIMED_SAMPLE)
    parts = [
        rows.select("line", TEXT.str.extract_groups(pattern)).unnest("text")
        for rows, pattern in (
            (headers.filter(is_timed), _TIMED_SAMPLE),
            (headers.filter(~is_timed), _UNTIMED_SAMPLE),
        )
    ]
    samples = pl.concat(parts, how="diagonal").sort("line")
    return samples.with_columns(pl.col("period").cast(pl.Int128), pl.col("event").fill_null("an event"))


def _with_functions(samples: pl.DataFrame, kinds: pl.DataFrame) -> pl.DataFrame:
    """Return the samples with the `address`, `function` and `object` at which each was taken, where known.

    Of the frames that perf prints for one address, the outermost is the function that holds the inlined ones.
    """
    is_sample = pl.col("kind") == "sample"
    stacks = kinds.filter(pl.col("kind").is_in(["sample", "frame"])).with_columns(
        line=pl.when(is_sample).then("line").forward_fill(),
        may_be_innermost=(is_sample | TEXT.str.ends_with(f"({_INLINED})")).shift(1),
    )
    frames = stacks.filter(~is_sample, "may_be_innermost").select("line", frame="text")
    without_stack = samples.join(frames, on="line", how="anti").filter(pl.col("frame").str.contains(_FRAME))
    frames = pl.concat([frames, without_stack.select("line", "frame")])
    frames = frames.join(_parsed(frames["frame"].unique()), on="frame", maintain_order="left")
    # The innermost frames are those before the address first changes.
    is_innermost = pl.col("address").rle_id() == pl.col("address").rle_id().first()
    if (frames["object"] == _INLINED).any():
        frames = frames.filter(is_innermost.over("line")).unique("line", keep="last")
    frames = frames.with_columns(pl.col("object", "function").replace([_INLINED, "[unknown]", ""], None))
    return samples.drop("frame").join(frames, on="line", how="left", maintain_order="left")


def _parsed(frames: pl.Series) -> pl.DataFrame:
    """Return each `frame`, such as `1740 step+0x12 (/bin/app)`, with its `address`, `function`, `object`."""
    frame = pl.col("frame")
    symbol = frame.str.replace(_BINARY, "").str.replace(r"^\s*\S+ *", "")
    return frames.to_frame("frame").with_columns(
        address=frame.str.extract(r"\S+", 0),
        function=symbol.str.replace(r"\+0x[0-9a-f]+$", ""),
        object=frame.str.extract(_BINARY),
    )


def _on_any_core(event: str) -> str:
    """Return an event's name without the kind of core that counted it: `cycles:P` for `cpu_core/cycles/P`."""
    parts = _ON_A_KIND_OF_CORE.fullmatch(event)
    return f"{parts[1]}:{parts[2] or ''}{parts[3]}".rstrip(":") if parts else event


def _metrics(has_periods: dict[str, bool]) -> dict[str, Metric]:
    """Return a Metric for each event. `has_periods` says of each whether its samples say what they stand for.

    Events that differ only in their modifiers, as `cycles:u` and `cycles:k` do, keep them in their names.
    """
    uses = Counter(_MODIFIERS.sub("", event) for event in has_periods)
    metrics: dict[str, Metric] = {}
    for event, has_period in has_periods.items():
        bare = _MODIFIERS.sub("", event)
        name, standard = (bare, _METRICS_BY_EVENT.get(bare)) if uses[bare] == 1 else (event, None)
        taken = [metric.name for metric in metrics.values()]
        if not has_period and len(has_periods) == 1:
            metric = standard_metric("self_samples")
        elif not has_period:
            metric = event_metric(
                f"{name} samples", f"Samples of {event} in the function itself.", noisy=True
            )
        elif standard and standard not in taken:
            metric = standard_metric(standard)
        else:
            unit = "ns" if _METRICS_BY_EVENT.get(bare) == "self_ns" else "count"
            metric = event_metric(
                name, f"{event} in the function itself, from sampling.", noisy=True, unit=unit
            )
        metrics[event] = (
            replace(metric, name=f"{metric.name}_{len(taken)}") if metric.name in taken else metric
        )
    return metrics


def _warnings(kinds: pl.DataFrame) -> list[str]:
    """Return warnings that count the samples that perf lost, and the lines that were not understood."""
    warnings = []
    records = kinds.filter(kind="record")["text"]
    if lost := records.str.extract(r"PERF_RECORD_LOST\w*:? lost (\d{1,15})").cast(pl.Int64).sum():
        warnings.append(f"perf lost {counted(int(lost), 'event')}, which are in no row")
    if (others := kinds.filter(kind="other")["line"]).len():
        warnings.append(f"passed over {counted(others.len(), 'line')} of other text, from line {others[0]}")
    return warnings

"""AMD's counter dumps: the CSV of rocprofv3 and rocprof, and folders of them or of rocprofiler-compute."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.counters.amd_devices import block_of, device_meta, devices_beside
from optstat.formats.counters.amd_sheets import DISPATCH, Dispatches, read_dispatches
from optstat.formats.counters.launches import LABELS, counter, counter_run
from optstat.formats.reading.request import Request
from optstat.model.catalog import STANDARD
from optstat.model.columns import INTERNAL, Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.table import SAMPLE
from optstat.model.text.wording import counted, some_of

_REPEAT = f"{INTERNAL}repeat"
_CHANNEL = re.compile(r"(.+)\[([0-9]{1,4})\]")
_CHANNELS_PER_DIE = 16
# A dump does not mark hardware counters, but they are in capitals and start with the name of their block.
_HARDWARE = re.compile(
    r"(CP[CFG]|GDS|GL[12][AC]|GRBM|GRBMH|SPI|SQ[CG]?|SX|TA|TC[ACP]|TD|UTCL[12]|ATC|GCEA)_\w+(?<!_sum|_avr|_max|_min)(?<!_UTIL)"
)
_FOLLOWS_THE_CLOCK = re.compile(
    r"(?i)GRBM|busy|cycle|stall|active|level|wait|idle|util|latency|occupancy|_ns$"
)
_KIBIBYTES = ("FETCH_SIZE", "WRITE_SIZE", "FetchSize", "WriteSize")
_ACCUMULATED = "SQ_ACCUM_PREV_HIRES"


def read(request: Request) -> list[Run]:
    files, warnings = _dumps(request.path)
    passes = [read_dispatches(path) for path in files]
    devices = [
        device
        for path, found in zip(files, passes, strict=True)
        for device in devices_beside(path, found.frame["device"].unique().to_list())
    ]
    if files[0].name == "pmc_perf.csv":
        passes += _accumulated(files[0].parent)
    meta, doubts = device_meta(devices)
    frame, misfits = _merged(passes)
    counters = list(dict.fromkeys(name for found in passes for name in found.counters))
    absent = {name: "no dispatch has a value" for name in counters if not frame[name].count()}
    channels = [name for name in counters if _CHANNEL.fullmatch(name) and name not in absent]
    totals = [name for name in counters if not _CHANNEL.fullmatch(name) and name not in absent]
    if not totals and not channels and "duration_ns" not in frame.columns:
        raise OptstatError(f"{request.path}: holds no counter")
    by_channel, dims, gaps = _by_channel(frame, channels, meta)
    dimensioned = by_channel.drop(*LABELS, *dims).columns
    # The plain column beside the channels is their total.
    both = {name: f"{name}_sum" for name in totals if name in dimensioned}
    frame = frame.drop(*channels, *absent, *(set(both.values()) & set(totals))).rename(both)
    totals = list(dict.fromkeys(both.get(name, name) for name in totals))
    timed = ["duration_ns"] if "duration_ns" in frame.columns and frame["duration_ns"].count() else []
    settings = frame.drop(*LABELS, *totals, "duration_ns", strict=False).columns
    metrics: list[Metric] = [
        *(STANDARD.metrics[name] for name in timed),
        *(counter(name, unit="KiB" * (name in _KIBIBYTES)) for name in totals),
        *(counter(name, dims=dims) for name in dimensioned),
        *(counter(name, type="integer", description="A setting of the launch.") for name in settings),
    ]
    warnings += [*(text for found in passes for text in found.warnings), *doubts, *misfits, *gaps]
    if twins := [n for n in totals if f"{n}_ACCUM" in totals and frame[n].equals(frame[f"{n}_ACCUM"])]:
        warnings.append(f"{some_of(twins)}: equal to the accumulated reading, and so no plain level")
    meta |= {
        "units_summed": {name: block_of(name) for name in totals if _HARDWARE.fullmatch(name)},
        "one_capture": [metric.name for metric in metrics if _FOLLOWS_THE_CLOCK.search(metric.name)],
        "absent": absent,
        "warnings": warnings,
    }
    launches = {
        (): frame.select(*LABELS, *timed, *totals, *settings),
        **({tuple(dims): by_channel} if dims else {}),
    }
    return [counter_run(request, launches, metrics, meta, "duration_ns" if timed else None)]


def _dumps(path: Path) -> tuple[list[Path], list[str]]:
    if not path.is_dir():
        return [path], []
    if (path / "pmc_perf.csv").is_file():
        return [path / "pmc_perf.csv"], []
    found = sorted(path.rglob("*counter_collection.csv"))
    if not (filled := [file for file in found if file.stat().st_size]):
        raise OptstatError(f"{path}: has no pmc_perf.csv, and no counter_collection.csv that holds anything")
    empty = len(found) - len(filled)
    return filled, [f"passed over {counted(empty, 'empty counter file')}"] * bool(empty)


def _accumulated(folder: Path) -> list[Dispatches]:
    """Each level counter has a file of its own, in which one column holds what the hardware added up."""
    passes = []
    for path in sorted(folder.glob("SQ*LEVEL*.csv")):
        if _ACCUMULATED in (found := read_dispatches(path)).counters:
            name = f"{path.stem}_ACCUM"
            frame = found.frame.select("name", "device", DISPATCH, pl.col(_ACCUMULATED).alias(name))
            passes.append(Dispatches(frame, [name], found.warnings))
    return passes


def _merged(passes: Sequence[Dispatches]) -> tuple[pl.DataFrame, list[str]]:
    """Files of the same counters are further processes; files of other counters are further passes."""
    groups: dict[frozenset[str], list[pl.DataFrame]] = {}
    for found in passes:
        groups.setdefault(frozenset(found.counters), []).append(found.frame)
    frame, *others = (pl.concat(frames, how="diagonal_relaxed") for frames in groups.values())
    # A pass may number its dispatches otherwise, so the nth of a kernel on a device meets the nth.
    identity = ["name", "device", _REPEAT]
    nth = pl.col(DISPATCH).rank("ordinal").over("name", "device").alias(_REPEAT)
    unmatched = 0
    for other in (other.with_columns(nth) for other in others):
        frame = frame if _REPEAT in frame.columns else frame.with_columns(nth)
        shared, heights = (
            [n for n in other.columns if n in frame.columns and n not in identity],
            frame.height + other.height,
        )
        frame = frame.join(
            other,
            on=identity,
            how="full",
            coalesce=True,
            nulls_equal=True,
            suffix=INTERNAL,
            maintain_order="left_right",
        )
        frame = frame.with_columns(pl.col(name).fill_null(pl.col(name + INTERNAL)) for name in shared)
        frame, unmatched = (
            frame.drop(name + INTERNAL for name in shared),
            unmatched + 2 * frame.height - heights,
        )
    is_numbered = frame[DISPATCH].n_unique() == frame.height
    number = pl.col(DISPATCH) if is_numbered else pl.int_range(pl.len())
    warning = f"the passes do not line up: {counted(unmatched, 'dispatch')} had no partner in another pass"
    return frame.with_columns(number.alias(SAMPLE)).drop(DISPATCH, _REPEAT, strict=False), [warning] * bool(
        unmatched
    )


def _by_channel(
    frame: pl.DataFrame, columns: Sequence[str], meta: dict[str, Any]
) -> tuple[pl.DataFrame, dict[str, int], list[str]]:
    """Columns such as `TCC_HIT[17]` as a row for each channel; the sizes of their dimensions; warnings."""
    found: dict[str, dict[int, str]] = {}
    for parts in filter(None, map(_CHANNEL.fullmatch, columns)):
        found.setdefault(parts[1], {})[int(parts[2])] = parts[0]
    if not found:
        return frame.select(LABELS), {}, []
    constants = meta.get("constants", {})
    stated, dies = (min(int(constants.get(name, 0)), 10**4) for name in ("total_l2_chan", "num_xcc"))
    count = max(stated, *(max(indexes) + 1 for indexes in found.values()))
    # Without sysinfo.csv the count tells: no single die has more than 32 channels.
    has_dies = dies > 1 or (not dies and count > 2 * _CHANNELS_PER_DIE)
    dims = {"DIMENSION_INSTANCE": count}
    if has_dies:
        dims = {"DIMENSION_XCC": -(-count // _CHANNELS_PER_DIE), "DIMENSION_INSTANCE": _CHANNELS_PER_DIE}
    used = sorted({index for indexes in found.values() for index in indexes})
    channel = pl.lit(pl.Series(used)).gather(pl.int_range(len(used) * frame.height) // frame.height)
    places = {
        "DIMENSION_XCC": channel // _CHANNELS_PER_DIE,
        "DIMENSION_INSTANCE": channel % dims["DIMENSION_INSTANCE"],
    }
    nothing = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
    stacked = pl.concat([frame.select(LABELS)] * len(used), rechunk=True).with_columns(
        *(places[name].alias(name) for name in dims),
        *(
            pl.concat([frame[own[i]] if i in own else nothing for i in used], rechunk=True).alias(name)
            for name, own in found.items()
        ),
    )
    short = [f"{name} ({len(own)})" for name, own in found.items() if len(own) < count]
    gaps = [f"fewer than the {count} channels were recorded for {some_of(short)}"] * bool(short)
    return stacked, dims, gaps

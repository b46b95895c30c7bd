"""Read the hardware counters that AMD's GPU profilers dump.

The input is a CSV file of rocprofv3 or of the older rocprof, a folder of such files, or a folder that
rocprofiler-compute wrote. A GPU can count only a few things at once, so these tools run the program several
times, in "passes". A "dispatch" is one launch of a kernel, and a "channel" is a slice of the L2 cache.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.counters.amd_sheets import DISPATCH, Dispatches, later_pass_warnings, read_dispatches
from optstat.formats.counters.launches import LABELS, counter, counter_run
from optstat.formats.reading.amd_devices import block_of, device_meta, devices_beside, other_files
from optstat.formats.reading.folder_listing import listing_of, skipped_warnings, unreadable_by_name
from optstat.formats.reading.limits import IN_PLACE
from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request
from optstat.model.catalog import STANDARD
from optstat.model.columns import INTERNAL, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run
from optstat.model.table import SAMPLE
from optstat.model.text.wording import counted, some_of

_REPEAT = f"{INTERNAL}repeat"
_CHANNEL = re.compile(r"(.+)\[([0-9]{1,4})\]")
_CHANNELS_PER_DIE = 16
_MOST_CHANNELS = 10**4  # bounds what a damaged device file can claim
# A dump does not mark hardware counters, but they are in capitals and start with the name of their block.
_HARDWARE = re.compile(
    r"(CP[CFG]|GDS|GL[12][AC]|GRBM|GRBMH|SPI|SQ[CG]?|SX|TA|TC[ACP]|TD|UTCL[12]|ATC|GCEA)_\w+(?<!_sum|_avr|_max|_min)(?<!_UTIL)"
)
# These counters depend on timing, so the dispatches of one capture are not independent runs.
_FOLLOWS_THE_CLOCK = re.compile(
    r"(?i)GRBM|busy|cycle|stall|active|level|wait|idle|util|latency|occupancy|_ns$"
)
_KIBIBYTES = ("FETCH_SIZE", "WRITE_SIZE", "FetchSize", "WriteSize")
_ACCUMULATED = "SQ_ACCUM_PREV_HIRES"
_LEVEL_FILES = "SQ*LEVEL*.csv"


def _is_dump(file: Path) -> bool:
    """Return whether a file is named as rocprofv3 or `rocpd convert` names the counters of dispatches."""
    return bool(re.search(r"(?<!spm_)counter_collection(_trace)?\.csv$", file.name))


def _holds_amd_counters(path: Path, head: bytes) -> bool:
    """Return whether an input is a CSV file of AMD's GPU counters, or a folder that has one."""
    if path.is_dir():
        return (path / "pmc_perf.csv").is_file() or any(map(_is_dump, path.rglob("*counter_collection*")))
    marks = rb"\bcounter_name\b|\bgpu[-_]id\b"
    header = rb"(?im)^(?=.*\bkernel_?name\b)(?=.*\b(dispatch_id|index)\b).*(%s)" % marks
    return b"\0" not in head and bool(re.search(header, head))


FORMAT = Format(_holds_amd_counters, IN_PLACE, is_one_measurement=True)


def read(request: Request) -> list[Run]:
    """Read a file or folder of AMD GPU counters, and return one Run with a sample for each kernel dispatch.

    A profiler may write a file for each process, and may run the program several times to collect different
    counters. All those files are merged.
    """
    files, warnings, unreadable = _dumps(request.path)
    passes = [read_dispatches(path) for path in files]
    devices = [
        device
        for path, dispatches in zip(files, passes, strict=True)
        for device in devices_beside(path, dispatches.frame["device"].unique().to_list())
    ]
    if files[0].name == "pmc_perf.csv":
        sums, sum_warnings = _accumulated(files[0].parent)
        passes, warnings = passes + sums, warnings + sum_warnings
    meta, device_warnings = device_meta(devices)
    meta = {**meta, **gaps_meta(unreadable=unreadable)}
    frame, merge_warnings = _merged(passes)
    counters = list(dict.fromkeys(name for dispatches in passes for name in dispatches.counters))
    absent = {name: "no dispatch has a value" for name in counters if not frame[name].count()}
    channels = [name for name in counters if _CHANNEL.fullmatch(name) and name not in absent]
    totals = [name for name in counters if not _CHANNEL.fullmatch(name) and name not in absent]
    if not totals and not channels and "duration_ns" not in frame.columns:
        raise OptstatError(f"{request.path}: holds no counter")
    by_channel, dims, channel_warnings = _by_channel(frame, channels, meta)
    dimensioned = by_channel.drop(*LABELS, *dims).columns
    # The plain column beside the channels is their total.
    total_names = {name: f"{name}_sum" for name in totals if name in dimensioned}
    doubled = [name for name, total in total_names.items() if total in totals]
    if differing := [name for name in doubled if not frame[name].equals(frame[total_names[name]])]:
        warnings.append(
            f"passed over the _sum of {counted(len(differing), 'counter')} whose total is in a column of "
            f"its own name: {some_of(differing)}"
        )
    frame = frame.drop(*channels, *absent, *(total_names[name] for name in doubled)).rename(total_names)
    totals = list(dict.fromkeys(total_names.get(name, name) for name in totals))
    timed = ["duration_ns"] if "duration_ns" in frame.columns and frame["duration_ns"].count() else []
    settings = frame.drop(*LABELS, *totals, "duration_ns", strict=False).columns
    metrics: list[Metric] = [
        *(STANDARD.metrics[name] for name in timed),
        *(counter(name, unit="KiB" if name in _KIBIBYTES else "") for name in totals),
        *(counter(name, dims=dims) for name in dimensioned),
        *(counter(name, type="integer", description="A setting of the launch.") for name in settings),
    ]
    warnings += [
        *(text for dispatches in passes for text in dispatches.warnings),
        *device_warnings,
        *merge_warnings,
        *channel_warnings,
    ]
    twins = [
        name for name in totals if f"{name}_ACCUM" in totals and frame[name].equals(frame[f"{name}_ACCUM"])
    ]
    if twins:
        warnings.append(
            f"{some_of(twins)}: equal to its _ACCUM counter, so it holds the accumulated reading "
            "and not a plain level"
        )
    meta |= {
        "units_summed": {name: block_of(name) for name in totals if _HARDWARE.fullmatch(name)},
        "one_capture": [metric.name for metric in metrics if _FOLLOWS_THE_CLOCK.search(metric.name)],
        "absent": absent,
        "warnings": warnings,
    }
    launches: dict[tuple[str, ...], pl.DataFrame] = {(): frame.select(*LABELS, *timed, *totals, *settings)}
    if dims:
        launches[tuple(dims)] = by_channel
    return [counter_run(request, launches, metrics, meta, "duration_ns" if timed else None)]


def _dumps(path: Path) -> tuple[list[Path], list[str], dict[str, str]]:
    """Return the counter files at `path`, warnings, and why each unreadable place below it is so."""
    if not path.is_dir():
        return [path], [], {}
    if (joined := path / "pmc_perf.csv").is_file():
        return [joined], other_files(sorted(path.iterdir()), [joined, *path.glob(_LEVEL_FILES)]), {}
    listing = listing_of(path)
    files = [file for file in listing.files if _is_dump(file)]
    if not (filled := [file for file in files if file.stat().st_size]):
        raise OptstatError(f"{path}: has no pmc_perf.csv, and no counter_collection.csv that holds anything")
    unreadable = unreadable_by_name(listing, path)
    warnings = skipped_warnings(unreadable)
    warnings += other_files(listing.files, files)
    if empty := len(files) - len(filled):
        warnings.append(f"passed over {counted(empty, 'empty counter file')}")
    return filled, warnings, unreadable


def _accumulated(folder: Path) -> tuple[list[Dispatches], list[str]]:
    """Read the `SQ*LEVEL*.csv` files in `folder`, and return the dispatches of each, and warnings.

    AMD's rocprofiler-compute writes these files. Each is about one GPU counter of operations in flight, and
    has that counter's sum over each kernel dispatch. Each item of the list holds just the sums of one file,
    as a counter named after the file: `SQ_LEVEL_WAVES.csv` gives `SQ_LEVEL_WAVES_ACCUM`. The other counters
    in these files only fill up the pass, and are counted in a warning.
    """
    passes, others = [], Counter[str]()
    for path in sorted(folder.glob(_LEVEL_FILES)):
        dispatches = read_dispatches(path)
        others[path.name] = sum(
            dispatches.frame[name].count() for name in {*dispatches.counters} - {_ACCUMULATED}
        )
        if _ACCUMULATED in dispatches.counters:
            name = f"{path.stem}_ACCUM"
            frame = dispatches.frame.select("name", "device", DISPATCH, pl.col(_ACCUMULATED).alias(name))
            passes.append(Dispatches(frame, [name], dispatches.warnings))
    warning = (
        f"passed over {counted(others.total(), 'value')} in {some_of(+others)}, "
        f"where only {_ACCUMULATED} is read"
    )
    return passes, [warning] if others.total() else []


def _merged(passes: Sequence[Dispatches]) -> tuple[pl.DataFrame, list[str]]:
    """Merge several files of GPU counters, and return a frame with a row for each dispatch, and warnings.

    Each item of `passes` is one file. Files with the same counters come from different processes, so their
    rows are appended. Files with different counters come from repeated runs of the program, so their columns
    are joined, dispatch by dispatch. Warnings count the dispatches that one of the runs lacked, and the
    values that differ from those of an earlier run.
    """
    groups: dict[frozenset[str], list[pl.DataFrame]] = {}
    for dispatches in passes:
        groups.setdefault(frozenset(dispatches.counters), []).append(dispatches.frame)
    frame, *others = (pl.concat(frames, how="diagonal_relaxed") for frames in groups.values())
    # Passes may number their dispatches differently, so the nth dispatch of a kernel on a device is joined
    # with the nth of the other pass.
    identity = ["name", "device", _REPEAT]
    nth = pl.col(DISPATCH).rank("ordinal").over("name", "device").alias(_REPEAT)
    unmatched, repeated = 0, Counter[str]()
    for other_pass in others:
        other = other_pass.with_columns(nth)
        if _REPEAT not in frame.columns:
            frame = frame.with_columns(nth)
        shared = [name for name in other.columns if name in frame.columns and name not in identity]
        heights = frame.height + other.height
        frame = frame.join(
            other,
            on=identity,
            how="full",
            coalesce=True,
            nulls_equal=True,
            suffix=INTERNAL,
            maintain_order="left_right",
        )
        for name in shared:
            if name != DISPATCH:
                repeated[name] += int((frame[name] != frame[name + INTERNAL]).sum())
        frame = frame.with_columns(pl.col(name).fill_null(pl.col(name + INTERNAL)) for name in shared)
        frame = frame.drop(name + INTERNAL for name in shared)
        unmatched += 2 * frame.height - heights
    is_numbered = frame[DISPATCH].n_unique() == frame.height
    number = pl.col(DISPATCH) if is_numbered else pl.int_range(pl.len())
    warning = f"the passes do not line up: {counted(unmatched, 'dispatch')} had no partner in another pass"
    frame = frame.with_columns(number.alias(SAMPLE)).drop(DISPATCH, _REPEAT, strict=False)
    return frame, ([warning] if unmatched else []) + later_pass_warnings(repeated)


def _by_channel(
    frame: pl.DataFrame, columns: Sequence[str], meta: dict[str, Any]
) -> tuple[pl.DataFrame, dict[str, int], list[str]]:
    """Stack per-channel `columns`, such as `TCC_HIT[0]` and `TCC_HIT[1]`, into one column such as `TCC_HIT`.

    `frame` has a row for each dispatch. Return three things: a frame with a row for each dispatch and cache
    channel; the name and size of each index column that identifies a channel in it; and warnings about
    missing channels. `meta["constants"]` may say how many channels and dies the GPU has.
    """
    columns_by_counter: dict[str, dict[int, str]] = {}
    for parts in filter(None, map(_CHANNEL.fullmatch, columns)):
        columns_by_counter.setdefault(parts[1], {})[int(parts[2])] = parts[0]
    if not columns_by_counter:
        return frame.select(LABELS), {}, []
    constants = meta.get("constants", {})
    stated, dies = (min(int(constants.get(name, 0)), _MOST_CHANNELS) for name in ("total_l2_chan", "num_xcc"))
    count = max(stated, *(max(indexes) + 1 for indexes in columns_by_counter.values()))
    # Without sysinfo.csv, the count of channels shows whether there are several dies: no single die has more
    # than 32 channels.
    has_dies = dies > 1 or (not dies and count > 2 * _CHANNELS_PER_DIE)
    dims = {"DIMENSION_INSTANCE": count}
    if has_dies:
        dims = {"DIMENSION_XCC": -(-count // _CHANNELS_PER_DIE), "DIMENSION_INSTANCE": _CHANNELS_PER_DIE}
    used = sorted({index for indexes in columns_by_counter.values() for index in indexes})
    channel = pl.lit(pl.Series(used)).gather(pl.int_range(len(used) * frame.height) // frame.height)
    places = {
        "DIMENSION_XCC": channel // _CHANNELS_PER_DIE,
        "DIMENSION_INSTANCE": channel % dims["DIMENSION_INSTANCE"],
    }
    nothing = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
    stacked = pl.concat([frame.select(LABELS)] * len(used), rechunk=True).with_columns(
        *(places[name].alias(name) for name in dims),
        *(
            pl.concat(
                [frame[by_index[index]] if index in by_index else nothing for index in used], rechunk=True
            ).alias(name)
            for name, by_index in columns_by_counter.items()
        ),
    )
    short = [
        f"{name} ({len(by_index)})" for name, by_index in columns_by_counter.items() if len(by_index) < count
    ]
    gaps = [f"fewer than the {count} channels were recorded for {some_of(short)}"] if short else []
    return stacked, dims, gaps

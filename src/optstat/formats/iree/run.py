"""Read a profile bundle of IREE, a compiler and runtime for machine-learning models, as a Run."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from optstat.formats.iree import layouts
from optstat.formats.iree import statistics as types
from optstat.formats.iree.groups import Columns, is_valid
from optstat.formats.iree.layouts import NONE, ItemFamily
from optstat.formats.iree.statistics import RowKey, Statistics, read_statistics
from optstat.formats.iree.writers import WRITERS
from optstat.formats.reading.limits import STREAMED
from optstat.formats.reading.marks import Format
from optstat.formats.reading.options import ReaderOption
from optstat.formats.reading.request import Request
from optstat.formats.traces.dispatches import dispatch_run, extra_keys
from optstat.model.building import Key, TableBuilder
from optstat.model.catalog import TABLES
from optstat.model.errors import OptstatError
from optstat.model.numbers import integer_series, narrowed
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

_SIDES = {types.DEVICE_QUEUE: "device", types.HOST_OPERATION: "host", types.HOST_QUEUE: "waiting"}
_DISPATCH = 2  # the number of "dispatch" in layouts.QUEUE_TYPES
# These columns join each dispatch to the row of its kernel.
_IDS = ("is_in_ticks", "place", "executable", "function")


FORMAT = Format(
    lambda path, head: head.startswith(b"IRPF") or path.suffix == ".ireeprof",
    STREAMED,
    uses=[ReaderOption.SALVAGE],
    reads_gzip=False,
)


def read(request: Request) -> list[Run]:
    """Read an IREE profile, and return one Run whose `dispatch` table has the times of its kernels.

    The Run also has a `queue` and a `memory` table if the profile has events of those kinds.
    """
    parts: list[pl.DataFrame] = []
    anonymous = 0

    def keep_dispatches(family: ItemFamily, events: Columns) -> None:
        """Append a frame with the ids and duration of each kernel dispatch in a batch of `events` to `parts`.

        `family` is the kind of the events. A dispatch that names no function is left out, and counted in
        `anonymous`.
        """
        nonlocal anonymous
        if "executable" not in events:
            return
        function = (events["command"] >> 32).astype(np.uint32)
        is_in_ticks = family is layouts.DISPATCHES
        is_kernel = (events["executable"] != 0) & (function != NONE)
        anonymous += int((~is_kernel & (is_in_ticks or events["type"] == _DISPATCH)).sum())
        ids = {"place": events["place"], "executable": events["executable"], "function": function}
        raw = (events["end"] - events["start"]).view(np.uint64)
        frame = pl.DataFrame({**ids, "raw": raw, "is_valid": is_valid(events["start"], events["end"])})
        parts.append(frame.filter(is_kernel).with_columns(is_in_ticks=is_in_ticks))

    statistics = read_statistics(request.path, salvage=request.salvage, on_events=keep_dispatches)
    kernels = _kernels(statistics)
    warnings = [*statistics.warnings, *_left_out(statistics)]
    if anonymous:
        warnings.append(f"left out {counted(anonymous, 'dispatch')} without a function")
    if unnamed := kernels.filter(~pl.col("is_named"))["name"].n_unique():
        warnings.append(
            f"no name for {counted(unnamed, 'kernel')}, and ids change between builds; "
            "capture executable-metadata too"
        )
    others = [
        table for table in (_operations(statistics, request, name) for name in ("queue", "memory")) if table
    ]
    totals = kernels.select("name", "device", "queue", "total_ns", "total_ticks")
    losses = {
        "dispatches without a function": anonymous,
        "dropped records": statistics.dropped,
        "records after the cut": statistics.was_cut_short,
        "kernels that share their ids": statistics.renamed,
    }
    lost = [what for what, is_lost in losses.items() if is_lost]
    run = dispatch_run(
        request, _dispatches(parts, kernels, statistics), warnings, totals=totals, others=others, lost=lost
    )
    return [replace(run, native=_native(statistics))]


def _left_out(statistics: Statistics) -> list[str]:
    """Return warnings that count the records, names and queue times of a profile that are in no table."""
    warnings = []
    if statistics.unread:
        kinds = (kind.decode(errors="replace").rpartition(".")[2] or "untyped" for kind in statistics.unread)
        chunks = counted(sum(statistics.unread.values()), "chunk")
        warnings.append(f"passed over {chunks} of other data: {some_of(sorted(kinds))}")
    if statistics.unknown_records:
        warnings.append(f"passed over {counted(statistics.unknown_records, 'record')} of an unknown type")
    if statistics.renamed:
        warnings.append(
            f"the ids of {counted(statistics.renamed, 'kernel')} came again with another name, as when "
            "captures are joined: the first name gets all the dispatches"
        )
    # The host records when an operation was ready only for some kinds, so a wait without a time is no loss.
    timed = (types.DEVICE_QUEUE, types.HOST_OPERATION)
    if untimed := sum(row.invalid for key, row in statistics.rows.items() if key.row_type in timed):
        operations = counted(untimed, "queue operation")
        warnings.append(f"{operations} without a valid time: counted in events, but not in any span")
    return warnings


def _kernels(statistics: Statistics) -> pl.DataFrame:
    """Return a frame with a row for each kernel on each queue, with its ids, name, device and total time.

    The time is in the column `total_ns`, or in `total_ticks` if the device's clock ticks cannot be converted
    to ns. Ticks are added up before they are converted, so that the total is rounded as IREE's `iree-profile`
    tool rounds it.
    """
    rows = {
        key: row
        for key, row in statistics.rows.items()
        if key.row_type in (types.DISPATCH, types.HOST_FUNCTION)
    }
    totals = [statistics.in_ns(key, row.duration) if row.is_timed else None for key, row in rows.items()]
    ticks = [
        row.duration if row.is_timed and ns is None else None
        for row, ns in zip(rows.values(), totals, strict=True)
    ]

    def name_of(key: RowKey) -> str:
        name = statistics.name_of(key)
        return name.decode(errors="backslashreplace") if name else key.function_ids

    ids = [
        (
            key.is_in_ticks,
            key.queue << 32 | key.device,
            key.executable,
            key.function,
            name_of(key),
            bool(statistics.name_of(key)),
            str(key.device),
            str(key.queue),
        )
        for key in rows
    ]
    kinds = (pl.Boolean, pl.UInt64, pl.UInt64, pl.UInt32, pl.String, pl.Boolean, pl.String, pl.String)
    frame = pl.DataFrame(
        ids, list(zip((*_IDS, "name", "is_named", "device", "queue"), kinds, strict=True)), orient="row"
    )
    frame = frame.with_columns(integer_series("total_ns", totals), integer_series("total_ticks", ticks))
    # A part of a kernel's time must not pass for the whole, so each part gets a row of its own.
    is_mixed = pl.all_horizontal(pl.col("total_ns", "total_ticks").count().over("name") > 0)
    part = (
        pl.when(pl.col("total_ticks").is_null())
        .then(pl.lit(" (scaled part)"))
        .otherwise(pl.lit(" (part in ticks)"))
    )
    return frame.with_columns(name=pl.when(is_mixed).then(pl.col("name") + part).otherwise("name"))


def _dispatches(parts: list[pl.DataFrame], kernels: pl.DataFrame, statistics: Statistics) -> pl.DataFrame:
    """Return a frame with a row for each kernel dispatch, giving its `name`, `device`, `queue` and duration.

    The frames in `parts` have each dispatch's kernel ids and raw duration. `kernels` has the name for those
    ids, and `statistics` has each device's clock rate. The duration goes in the column `duration_ns`. If
    clock ticks cannot be converted to ns, it goes in `duration_ticks` instead. A dispatch with invalid
    timestamps has null in both columns.
    """
    if not kernels.height:
        return kernels.select("name", "device", "queue", duration_ns="total_ns")
    labels = kernels.select(*_IDS, "name", "device", "queue", is_scaled=pl.col("total_ns").is_not_null())
    events = pl.concat(parts).join(labels, on=_IDS, maintain_order="left")
    ns = events["raw"].to_numpy().copy()
    for device, scale in statistics.scales.items():
        is_to_scale = pl.all_horizontal(
            "is_in_ticks", "is_scaled", "is_valid", pl.col("device") == str(device)
        )
        rows = events.select(pl.arg_where(is_to_scale)).to_series().to_numpy()
        fits = int(ns[rows].max(initial=1)) * scale.ns + scale.ticks < 2**64
        ns[rows] = scale.of(ns[rows] if fits else ns[rows].astype(object))
    valid = pl.lit(narrowed(pl.Series(ns)))
    return events.select(
        "name",
        "device",
        "queue",
        duration_ns=pl.when("is_valid", "is_scaled").then(valid),
        duration_ticks=pl.when("is_valid", ~pl.col("is_scaled")).then(valid),
    )


def _operations(statistics: Statistics, request: Request, name: str) -> Table | None:
    """Return a table of event counts and bytes for each kind of operation in an IREE profile.

    `name` is `queue` for queue operations, which also get their total time, or `memory` for memory
    operations. `request` may ask to split the rows by device or queue. Return None if `statistics` has no
    events of that sort.
    """
    places = extra_keys(request, ("device", "queue"))
    sums: dict[Key, Counter[str]] = {}
    for key, row in statistics.rows.items():
        label = [str(getattr(key, place)) for place in places]
        if name == "memory" and key.row_type == types.MEMORY:
            sums.setdefault((key.event_name, *label), Counter()).update(
                events=row.count, payload_bytes=row.bytes
            )
        elif name == "queue" and key.row_type in _SIDES:
            figures = {"events": row.count, "payload_bytes": row.bytes}
            if row.is_timed:
                ns = statistics.in_ns(key, row.duration)
                figures |= {"span_ticks": row.duration} if ns is None else {"span_ns": ns}
            sums.setdefault((_SIDES[key.row_type], key.event_name, *label), Counter()).update(figures)
    table = TableBuilder(name, (*TABLES[name].keys, *places))
    for labels, figures in sums.items():
        table.values(labels, figures)
    return table.build() if table else None


def _native(statistics: Statistics) -> pl.DataFrame:
    """Render the statistics in IREE's own report formats, and return a one-row frame with a column for each.

    The frame is kept with the Run, so that these reports can be printed without the original profile. A
    report that cannot be rendered is left out.
    """
    outputs = {}
    for name, write in WRITERS.items():
        with suppress(OptstatError):
            outputs[name] = [write(statistics)]
    return pl.DataFrame(outputs)

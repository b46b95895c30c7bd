"""Print an IREE bundle's statistics byte for byte as IREE's own `iree-profile statistics` does."""

import io
import json
from collections.abc import Iterator
from functools import cache

from optstat.formats.iree import statistics as types
from optstat.formats.iree.layouts import U64_MAX
from optstat.formats.iree.statistics import ROW_TYPES, RowKey, Statistics, StatisticsRow
from optstat.model.errors import OptstatError

_BYTES = "latin-1"  # names are bytes, and go out as they came
_TOTALS = {
    types.DISPATCH: "dispatch_function",
    types.HOST_FUNCTION: "host_execution_function",
    types.HOST_OPERATION: "host_execution_queue",
    types.DEVICE_QUEUE: "device_queue",
    types.HOST_QUEUE: "host_queue_ready",
}
_LABELS = {
    types.DISPATCH: "dispatch",
    types.HOST_FUNCTION: "host_execute",
    types.DEVICE_QUEUE: "device_queue",
    types.HOST_QUEUE: "host_queue",
    types.HOST_OPERATION: "host_execute_queue",
    types.MEMORY: "memory",
}
_FLAGS = ("has_timing", "has_payload_bytes", "has_operation_count", "has_tile_totals")
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def as_jsonl(statistics: Statistics) -> bytes:
    """Return the statistics as JSON Lines: a summary line, and then a line for each row."""
    summary = {
        "type": "statistics_summary",
        "row_count": len(statistics.rows),
        "dropped_record_count": statistics.dropped,
    }
    # The text can have many megabytes, so it is held only once.
    text = io.BytesIO()
    text.write(f"{_encode(summary)}\n".encode())
    text.writelines(_json_line(statistics, key, row).encode(_BYTES) for key, row in statistics.rows.items())
    return text.getvalue()


def as_text(statistics: Statistics) -> bytes:
    """Return the statistics of an IREE profile as a text report for people.

    The report has the total times, and then a line for each kernel and each kind of queue or memory
    operation.
    """
    return "".join(
        ["\nIREE HAL device statistics:\n", *(f"  {line}\n" for line in _lines(statistics))]
    ).encode(_BYTES)


WRITERS = {"iree-jsonl": as_jsonl, "iree-text": as_text}


def _json_line(statistics: Statistics, key: RowKey, row: StatisticsRow) -> str:
    """Return one row as a line of JSON, with the fields in the order in which `iree-profile` writes them."""
    is_timed = row.is_timed
    opening = _opening(
        key.row_type, key.is_in_ticks, is_timed, row.bytes > 0, row.operations > 0, row.tiles > 0
    )
    start, shortest = (row.start, row.shortest) if is_timed else (0, 0)
    total_ns, shortest_ns, longest_ns = [
        "null" if not is_timed or (ns := statistics.in_ns(key, value)) is None else ns
        for value in (row.duration, shortest, row.longest)
    ]
    event, name = key.event_name, statistics.name_of(key)
    # Filling in a text takes a fraction of the time that encoding a dict of these fields would.
    return (
        f'{opening},"physical_device_ordinal":{key.device},"queue_ordinal":{key.queue},'
        f'"event_type":{key.type},"event_name":{_encode(event) if event else "null"},'
        f'"executable_id":{key.executable},"command_buffer_id":{key.buffer},'
        f'"function_ordinal":{key.function},"command_index":{key.command},'
        f'"function_name":{_encode(name.decode(_BYTES)) if name else "null"},'
        f'"sample_count":{row.count},"invalid_sample_count":{row.invalid},'
        f'"operation_count":{row.operations},"payload_bytes":{row.bytes},'
        f'"tile_count":{row.tiles},"tile_duration_sum_ns":{row.tile_ns},'
        f'"first_start_time":{start},"last_end_time":{row.end},'
        f'"total_duration":{row.duration},"minimum_duration":{shortest},"maximum_duration":{row.longest},'
        f'"total_duration_ns":{total_ns},"minimum_duration_ns":{shortest_ns},'
        f'"maximum_duration_ns":{longest_ns}}}\n'
    )


@cache
def _opening(row_type: int, is_in_ticks: bool, *flags: bool) -> str:
    """Return the start of a row's JSON, which many rows share. `flags` has a value for each of _FLAGS."""
    if row_type == types.MEMORY:
        domain, domain_value, duration_unit = "none", 0, "none"
    elif is_in_ticks:
        domain, domain_value, duration_unit = "device_tick", 1, "device_tick"
    else:
        domain, domain_value, duration_unit = "iree_host_time_ns", 2, "ns"
    fields = {
        "type": "statistics_row",
        "row_type": ROW_TYPES[row_type - 1],
        "row_type_value": row_type,
        "time_domain": domain,
        "time_domain_value": domain_value,
        "duration_unit": duration_unit,
        "flags": sum(is_set << bit for bit, is_set in enumerate(flags)),
        **dict(zip(_FLAGS, flags, strict=True)),
    }
    return _encode(fields).removesuffix("}")


def _lines(statistics: Statistics) -> Iterator[str]:
    """Yield the lines of the text report below its title, and raise if a total does not fit in 64 bits."""
    rows = statistics.rows
    if not rows and not statistics.dropped:
        yield "no profiling records captured"
        return
    yield f"aggregate_rows={len(rows)}"
    if statistics.dropped:
        yield f"dropped_records={statistics.dropped}"
    if not rows:
        return
    totals = dict.fromkeys(_TOTALS, 0)
    unscaled = 0
    for key, row in rows.items():
        ns = statistics.in_ns(key, row.duration) if row.is_timed else 0
        if ns is None:
            unscaled += 1
        if key.row_type in totals:
            totals[key.row_type] += ns or 0
            if totals[key.row_type] > U64_MAX:
                raise OptstatError(
                    f"{statistics.path}: at offset {row.offset}: {_TOTALS[key.row_type]}_total passes 64 bits"
                )
    yield from (f"{_TOTALS[row_type]}_total={_time(ns)}" for row_type, ns in totals.items())
    if unscaled:
        yield f"unscaled_timing_rows={unscaled}"
    yield from (
        f"{_LABELS[key.row_type]} {_row_text(statistics, key, row)}"
        for key, row in rows.items()
        if key.row_type in _LABELS
    )


def _row_text(statistics: Statistics, key: RowKey, row: StatisticsRow) -> str:
    """Return the line of the text report for one statistics row, such as a kernel's count and times.

    `key` identifies the row. `statistics` supplies kernel names and clock rates. The caller adds the line's
    first word, such as `dispatch`.
    """

    def duration(value: int) -> str:
        if not row.is_timed:
            return "-"
        ns = statistics.in_ns(key, value)
        return f"{value} ticks" if ns is None else _time(ns)

    place = f"p={key.device} q={key.queue} {key.event_name}"
    if key.row_type == types.MEMORY:
        return f"{place} count={row.count} bytes={row.bytes}"
    timing = f"  count={row.count} total={duration(row.duration)} avg={duration(row.duration // row.count)}"
    if row.invalid:
        timing += f" invalid={row.invalid}"
    tiles = f" tiles={row.tiles} tile_sum={_time(row.tile_ns)}" if row.tiles else ""
    if key.event_name:
        operations = f" operations={row.operations}" if row.operations else ""
        payload = f" payload={row.bytes}B" if row.bytes else ""
        return place + timing + operations + tiles + payload
    name = statistics.name_of(key)
    label = name.partition(b"\0")[0].decode(_BYTES) if name else key.function_ids
    return label + timing + tiles


def _time(ns: int) -> str:
    """Return a time as text in ns, us or ms. The last two have three decimals, cut off and not rounded."""
    if ns < 1000:
        return f"{ns} ns"
    thousandths, unit = (ns, "us") if ns < 10**6 else (ns // 1000, "ms")
    return f"{thousandths // 1000}.{thousandths % 1000:03} {unit}"

"""A bundle's rows, as `iree-profile statistics` has them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from optstat.formats.iree import layouts
from optstat.formats.iree.clocks import Clocks, Scale
from optstat.formats.iree.container import Container, Items
from optstat.formats.iree.groups import SUMS, Columns, Groups, columns_of
from optstat.formats.iree.layouts import FUNCTION, NONE, U64_MAX, ItemFamily
from optstat.model.text.wording import counted, some_of

ROW_TYPES = (
    *(f"dispatch_{part}" for part in ("function", "command_buffer", "command_operation")),
    *("queue_device_operation", "queue_host_operation"),
    *(
        f"host_execution_{part}"
        for part in ("function", "command_buffer", "command_operation", "queue_operation")
    ),
    "memory_lifecycle",
)
# Row types count from 1. That of a function is followed by those of its command buffer and of its command.
DISPATCH, DEVICE_QUEUE, HOST_QUEUE, HOST_FUNCTION, HOST_OPERATION, MEMORY = 1, 4, 5, 6, 9, 10
_BY_OPERATION = {
    layouts.DEVICE_QUEUE: DEVICE_QUEUE,
    layouts.HOST_QUEUE: HOST_QUEUE,
    layouts.HOST_EXECUTION: HOST_OPERATION,
    layouts.MEMORY: MEMORY,
}
_BY_FUNCTION = {layouts.DISPATCHES: DISPATCH, layouts.HOST_EXECUTION: HOST_FUNCTION}


class RowKey(NamedTuple):
    row_type: int
    device: int
    queue: int
    type: int = 0
    executable: int = 0
    buffer: int = 0
    function: int = NONE
    command: int = NONE

    @property
    def is_in_ticks(self) -> bool:
        return self.row_type <= DEVICE_QUEUE

    @property
    def event_name(self) -> str | None:
        names = layouts.MEMORY_TYPES if self.row_type == MEMORY else layouts.QUEUE_TYPES
        return names.get(self.type, "unknown") if self.row_type in _BY_OPERATION.values() else None


@dataclass(slots=True)
class StatisticsRow:
    """`offset` is that of its first event. The five timings mean something only if `is_timed`."""

    offset: int
    count: int = 0
    invalid: int = 0
    operations: int = 0
    bytes: int = 0
    tiles: int = 0
    tile_ns: int = 0
    duration: int = 0
    start: int = U64_MAX
    shortest: int = U64_MAX
    end: int = 0
    longest: int = 0

    @property
    def is_timed(self) -> bool:
        return self.count > self.invalid

    def add(self, group: dict[str, Any]) -> None:
        for name in group.keys() & SUMS:
            setattr(self, name, getattr(self, name) + group[name])
        if "start" not in group:
            self.invalid = self.count
            return
        self.start, self.shortest = min(self.start, group["start"]), min(self.shortest, group["shortest"])
        self.end, self.longest = max(self.end, group["end"]), max(self.longest, group["longest"])


@dataclass(frozen=True)
class Statistics:
    path: Path
    rows: dict[RowKey, StatisticsRow]  # in order of first appearance
    names: dict[tuple[int, int], bytes]  # by executable and function
    scales: dict[int, Scale]  # by device
    dropped: int
    warnings: list[str]

    def name_of(self, key: RowKey) -> bytes | None:
        return self.names.get((key.executable, key.function)) or None

    def in_ns(self, key: RowKey, duration: int) -> int | None:
        if not key.is_in_ticks:
            return duration
        return self.scales[key.device].within_64_bits(duration) if key.device in self.scales else None


def read_statistics(
    path: Path, *, salvage: bool, on_events: Callable[[ItemFamily, Columns], None] | None = None
) -> Statistics:
    """`on_events` sees every event, in the order of the file within each family."""
    groups = {family: Groups() for family in layouts.EVENTS}
    clocks, names = Clocks(), dict[tuple[int, int], bytes]()
    with path.open("rb") as stream:
        container = Container(path, stream, salvage=salvage)
        for items in container.items():
            if items.family is layouts.FUNCTIONS:
                _add_names(names, items, container)
            elif items.family is layouts.CLOCKS:
                clocks.add(columns_of(items))
            else:
                events = columns_of(items)
                groups[items.family].add(items, events)
                if on_events:
                    on_events(items.family, events)

    rows: dict[RowKey, StatisticsRow] = {}
    found = ((family, group) for family, own in groups.items() for group in own.rows())
    for family, group in sorted(found, key=lambda pair: pair[1]["offset"]):
        for key in _keys_of(family, group):
            (rows.get(key) or rows.setdefault(key, StatisticsRow(group["offset"]))).add(group)
    for key, row in rows.items():
        if max(row.operations, row.bytes, row.tiles, row.tile_ns, row.duration) > U64_MAX:
            container.fail(
                row.offset, f"a sum passes 64 bits in the {ROW_TYPES[key.row_type - 1]} row of this event"
            )
    statistics = Statistics(
        path, rows, names, clocks.scales(), container.dropped, list(dict.fromkeys(container.warnings))
    )
    statistics.warnings.extend(_losses(statistics))
    return statistics


def _add_names(names: dict[tuple[int, int], bytes], items: Items, container: Container) -> None:
    start, data = 0, items.data
    while start < len(data):
        if len(data) - start < FUNCTION.itemsize:
            container.fail(
                items.base + start, f"a function needs 64 bytes, and its chunk has {len(data) - start} left"
            )
        size, executable, function, length = data[start : start + FUNCTION.itemsize].view(FUNCTION)[0].item()
        if not FUNCTION.itemsize + length <= size <= len(data) - start:
            container.fail(
                items.base + start, f"a function of {size:,} bytes with a name of {length:,} does not fit"
            )
        names.setdefault((executable, function), data[start + FUNCTION.itemsize :][:length].tobytes())
        start += size


def _keys_of(family: ItemFamily, group: dict[str, Any]) -> Iterator[RowKey]:
    queue, device = divmod(group["place"], 2**32)
    buffer = group.get("buffer", 0)
    if family in _BY_OPERATION:
        yield RowKey(_BY_OPERATION[family], device, queue, group["type"], buffer=buffer)
    if family in _BY_FUNCTION:
        first, executable, (function, index) = (
            _BY_FUNCTION[family],
            group["executable"],
            divmod(group["command"], 2**32),
        )
        if executable and function != NONE:
            yield RowKey(first, device, queue, executable=executable, function=function)
        if buffer:
            yield RowKey(first + 1, device, queue, buffer=buffer)
        if buffer and index != NONE:
            yield RowKey(first + 2, device, queue, 0, executable, buffer, function, index)


def _losses(statistics: Statistics) -> Iterator[str]:
    if statistics.dropped:
        yield f"the driver dropped {counted(statistics.dropped, 'record')}: counts and totals are too low"
    timed = ((key, row) for key, row in statistics.rows.items() if row.is_timed)
    if devices := sorted({key.device for key, row in timed if statistics.in_ns(key, row.duration) is None}):
        yield f"unscaled ticks: the clock of device {some_of(map(str, devices), 8)} does not allow ns"

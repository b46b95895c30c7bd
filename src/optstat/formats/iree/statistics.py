"""Add up the events of an IREE bundle into the rows that IREE's `iree-profile statistics` reports."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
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
# A row type is its place in ROW_TYPES, counted from 1. The type for a function is followed by the types for
# its command buffer and for its command.
DISPATCH = 1
DEVICE_QUEUE = 4
HOST_QUEUE = 5
HOST_FUNCTION = 6
HOST_OPERATION = 9
MEMORY = 10
_BY_OPERATION = {
    layouts.DEVICE_QUEUE: DEVICE_QUEUE,
    layouts.HOST_QUEUE: HOST_QUEUE,
    layouts.HOST_EXECUTION: HOST_OPERATION,
    layouts.MEMORY: MEMORY,
}
_BY_FUNCTION = {layouts.DISPATCHES: DISPATCH, layouts.HOST_EXECUTION: HOST_FUNCTION}


class RowKey(NamedTuple):
    """A RowKey identifies one row of the statistics. Fields that its row type does not use keep their
    defaults.

    `type` is the kind of queue or memory event, `buffer` a command buffer, and `command` an index in that
    buffer.
    """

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
        """Return whether the row's times are in ticks of the device's clock, and not in ns of the host's."""
        return self.row_type <= DEVICE_QUEUE

    @property
    def function_ids(self) -> str:
        """Return the ids of the executable and the function as text, to label a kernel that has no name."""
        return f"executable={self.executable} function={self.function}"

    @property
    def event_name(self) -> str | None:
        """Return the name of the row's queue or memory event, such as `copy`, or None for other row types."""
        names = layouts.MEMORY_TYPES if self.row_type == MEMORY else layouts.QUEUE_TYPES
        return names.get(self.type, "unknown") if self.row_type in _BY_OPERATION.values() else None


@dataclass(slots=True)
class StatisticsRow:
    """A StatisticsRow holds the sums and extremes of the events of one row.

    `offset` is the place of its first event in the file. `duration` and the four fields after it mean
    something only if `is_timed`.
    """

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
        """Return whether at least one of the row's events has a valid time."""
        return self.count > self.invalid

    def add(self, group: dict[str, Any]) -> None:
        """Add a group of events to this row's totals.

        `group` has the events' sums, such as `count` and `bytes`. It may also have their earliest `start`,
        latest `end`, and `shortest` and `longest` duration, which then update the row's own. If `group` has
        no `start`, every event in the row is counted as having no valid time.
        """
        for name in group.keys() & SUMS:
            setattr(self, name, getattr(self, name) + group[name])
        if "start" not in group:
            self.invalid = self.count
            return
        self.start, self.shortest = min(self.start, group["start"]), min(self.shortest, group["shortest"])
        self.end, self.longest = max(self.end, group["end"]), max(self.longest, group["longest"])


@dataclass(frozen=True)
class Statistics:
    """A Statistics holds the rows of one bundle, with its function names, clock scales and warnings.

    `dropped` counts the records that the driver lost.
    """

    path: Path
    rows: dict[RowKey, StatisticsRow]  # in order of first appearance
    names: dict[tuple[int, int], bytes]  # by executable and function
    scales: dict[int, Scale]  # by device
    dropped: int
    warnings: list[str]
    was_cut_short: bool = False  # whether the end of a truncated file was lost
    unread: Mapping[bytes, int] = field(default_factory=dict)  # chunks of other measurements, by content type
    renamed: int = 0  # how many functions' ids came again with another name

    def name_of(self, key: RowKey) -> bytes | None:
        """Return the name of the row's function, or None if the bundle gives none."""
        return self.names.get((key.executable, key.function)) or None

    def in_ns(self, key: RowKey, duration: int) -> int | None:
        """Return `duration` in ns, where `key` identifies the statistics row that it belongs to.

        A time from the host is already in ns, and is returned unchanged. A time from a device is in clock
        ticks, and is converted. Return None if that device's clock rate is unknown, or if the result does not
        fit in 64 bits.
        """
        if not key.is_in_ticks:
            return duration
        return self.scales[key.device].within_64_bits(duration) if key.device in self.scales else None


def read_statistics(
    path: Path, *, salvage: bool, on_events: Callable[[ItemFamily, Columns], None] | None = None
) -> Statistics:
    """Read the IREE profile at `path`, and return its event counts and times by kernel, queue and operation.

    With `salvage`, a truncated file is read up to its last complete record, and causes no error. If
    `on_events` is given, it is called for each batch of events, with their kind and an array for each field.
    Batches of the same kind come in the order of the file.
    """
    groups = {family: Groups() for family in layouts.EVENTS}
    clocks = Clocks()
    names: dict[tuple[int, int], bytes] = {}
    renamed: set[tuple[int, int]] = set()
    with path.open("rb") as stream:
        container = Container(path, stream, salvage=salvage)
        for items in container.items():
            if items.family is layouts.FUNCTIONS:
                renamed |= _add_names(names, items, container)
            elif items.family is layouts.CLOCKS:
                clocks.add(columns_of(items))
            else:
                events = columns_of(items)
                groups[items.family].add(items, events)
                if on_events:
                    on_events(items.family, events)

    rows: dict[RowKey, StatisticsRow] = {}
    all_groups = (
        (family, group) for family, family_groups in groups.items() for group in family_groups.rows()
    )
    for family, group in sorted(all_groups, key=lambda pair: pair[1]["offset"]):
        for key in _keys_of(family, group):
            if key not in rows:
                rows[key] = StatisticsRow(group["offset"])
            rows[key].add(group)
    for key, row in rows.items():
        if max(row.operations, row.bytes, row.tiles, row.tile_ns, row.duration) > U64_MAX:
            container.fail(
                row.offset, f"a sum passes 64 bits in the {ROW_TYPES[key.row_type - 1]} row of this event"
            )
    statistics = Statistics(
        path,
        rows,
        names,
        clocks.scales(),
        container.dropped,
        list(dict.fromkeys(container.warnings)),
        container.was_cut_short,
        container.unread,
        len(renamed),
    )
    statistics.warnings.extend(_losses(statistics))
    return statistics


def _add_names(
    names: dict[tuple[int, int], bytes], items: Items, container: Container
) -> set[tuple[int, int]]:
    """Parse the function names in `items`, and add them to `names` under (executable id, function id).

    An entry that `names` already has is kept. Return the ids for which that meant passing over another name.
    `container` is the profile's file, and is used to report damage.
    """
    data = items.data
    start = 0
    renamed = set()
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
        name = data[start + FUNCTION.itemsize :][:length].tobytes()
        if names.setdefault((executable, function), name) != name and name:
            renamed.add((executable, function))
        start += size
    return renamed


def _keys_of(family: ItemFamily, group: dict[str, Any]) -> Iterator[RowKey]:
    """Yield the key of each statistics row that a group of profile events counts towards.

    `family` is the kind of the events, and `group` has the ids that they share. For example, a group of
    kernel dispatches counts towards up to three rows: one for the kernel, one for the command buffer, and one
    for the single command in that buffer.
    """
    queue, device = divmod(group["place"], 2**32)
    buffer = group.get("buffer", 0)
    if family in _BY_OPERATION:
        yield RowKey(_BY_OPERATION[family], device, queue, group["type"], buffer=buffer)
    if family in _BY_FUNCTION:
        first = _BY_FUNCTION[family]
        executable = group["executable"]
        function, index = divmod(group["command"], 2**32)
        if executable and function != NONE:
            yield RowKey(first, device, queue, executable=executable, function=function)
        if buffer:
            yield RowKey(first + 1, device, queue, buffer=buffer)
        if buffer and index != NONE:
            yield RowKey(first + 2, device, queue, 0, executable, buffer, function, index)


def _losses(statistics: Statistics) -> Iterator[str]:
    """Yield warnings about records that the driver dropped, and ticks that cannot be converted to ns."""
    if statistics.dropped:
        yield f"the driver dropped {counted(statistics.dropped, 'record')}: counts and totals are too low"
    timed = ((key, row) for key, row in statistics.rows.items() if row.is_timed)
    if devices := sorted({key.device for key, row in timed if statistics.in_ns(key, row.duration) is None}):
        named = some_of(map(str, devices), 8)
        yield f"unscaled ticks: the clock samples of device {named} do not allow a conversion to ns"

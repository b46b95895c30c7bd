"""Add up the events of an IREE bundle into the rows that IREE's `iree-profile statistics` reports."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optstat.formats.iree import layouts
from optstat.formats.iree.clocks import Clocks, Scale
from optstat.formats.iree.container import Container, Items
from optstat.formats.iree.groups import Columns, Groups, Totals, columns_of, numbered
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
_KeyColumns = tuple[np.ndarray | int, ...]  # the fields of many RowKeys; a number is the same in all


class RowKey(NamedTuple):
    """A RowKey identifies one row of the statistics. Unused fields are 0, or NONE for the last two.

    `type` is the kind of queue or memory event, `buffer` a command buffer, and `command` an index in that
    buffer.
    """

    row_type: int
    device: int
    queue: int
    type: int
    executable: int
    buffer: int
    function: int
    command: int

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
    count: int
    invalid: int
    operations: int
    bytes: int
    tiles: int
    tile_ns: int
    duration: int
    start: int
    shortest: int
    end: int
    longest: int

    @property
    def is_timed(self) -> bool:
        """Return whether at least one of the row's events has a valid time."""
        return self.count > self.invalid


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
    unknown_records: int = 0  # how many records had a type that the format did not have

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

    rows = _rows(groups)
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
        container.unknown_records,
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
    data = items.data.data
    start = 0
    renamed = set()
    while start < len(data):
        if len(data) - start < FUNCTION.size:
            container.fail(
                items.base + start, f"a function needs 64 bytes, and its chunk has {len(data) - start} left"
            )
        size, executable, function, length = FUNCTION.unpack_from(data, start)
        if not FUNCTION.size + length <= size <= len(data) - start:
            container.fail(
                items.base + start, f"a function of {size:,} bytes with a name of {length:,} does not fit"
            )
        name = data[start + FUNCTION.size :][:length].tobytes()
        if names.setdefault((executable, function), name) != name and name:
            renamed.add((executable, function))
        start += size
    return renamed


def _rows(groups: dict[ItemFamily, Groups]) -> dict[RowKey, StatisticsRow]:
    """Add up each family's groups into the rows of the statistics, in order of first appearance."""
    numbers: dict[tuple[int, ...], int] = {}
    shares = []
    for family, of_family in groups.items():
        for is_counted, key in _keys_of(family, of_family):
            chosen = np.flatnonzero(is_counted)
            columns = (column[chosen] for column in np.broadcast_arrays(*key))
            shares.append((numbered(numbers, columns), of_family.totals, chosen))
    totals = Totals(len(numbers))
    for share in shares:
        totals.merge(*share)
    rows = map(StatisticsRow, *(totals.values(each.name) for each in fields(StatisticsRow)))
    # The sort is stable, so the rows that one event starts stay in the order of `_keys_of`.
    return dict(sorted(zip(map(RowKey._make, numbers), rows, strict=True), key=lambda pair: pair[1].offset))


def _keys_of(family: ItemFamily, groups: Groups) -> Iterator[tuple[np.ndarray, _KeyColumns]]:
    """Yield, for each row type, whether each of the `groups` counts towards such a row, and that row's key.

    `family` is the kind of the events. For example, a group of kernel dispatches counts towards up to three
    rows: one for the kernel, one for the command buffer, and one for the single command in that buffer.
    """
    ids = {name: column[: len(groups)] for name, column in groups.keys.items()}
    queue, device = np.divmod(ids["place"], 2**32)
    function, index = np.divmod(ids["command"], 2**32)
    executable, buffer = ids["executable"], ids["buffer"]
    if family in _BY_OPERATION:
        yield (
            np.ones(len(groups), bool),
            (_BY_OPERATION[family], device, queue, ids["type"], 0, buffer, NONE, NONE),
        )
    if family in _BY_FUNCTION:
        first = _BY_FUNCTION[family]
        has_function, has_buffer = (executable != 0) & (function != NONE), buffer != 0
        yield has_function, (first, device, queue, 0, executable, 0, function, NONE)
        yield has_buffer, (first + 1, device, queue, 0, 0, buffer, NONE, NONE)
        yield has_buffer & (index != NONE), (first + 2, device, queue, 0, executable, buffer, function, index)


def _losses(statistics: Statistics) -> Iterator[str]:
    """Yield warnings about records that the driver dropped, and ticks that cannot be converted to ns."""
    if statistics.dropped:
        yield f"the driver dropped {counted(statistics.dropped, 'record')}: counts and totals are too low"
    timed = ((key, row) for key, row in statistics.rows.items() if row.is_timed)
    if devices := sorted({key.device for key, row in timed if statistics.in_ns(key, row.duration) is None}):
        named = some_of(map(str, devices), 8)
        yield f"unscaled ticks: the clock samples of device {named} do not allow a conversion to ns"

"""Add up the events of an IREE bundle in groups, in memory that grows with the groups and not the events.

The events of a group agree in every field that could put them in different rows of the statistics.
"""

from collections.abc import Iterable

import numpy as np

from optstat.formats.iree.container import Items, gathered
from optstat.formats.iree.layouts import U64_MAX

Columns = dict[str, np.ndarray]

KEYS = ("place", "type", "buffer", "executable", "command")
SUMS = ("count", "invalid", "operations", "bytes", "tiles", "tile_ns", "duration")
_LEAST = ("offset", "start", "shortest")
_MOST = ("end", "longest")
# The hash of a group multiplies by one of these large odd numbers for each key.
_MIXERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F],
    np.uint64,
)
# The low and the high 32 bits of the addends are summed apart, so that no sum overflows. The column of the
# high halves has this prefix.
_HIGH = "high_"
_LONG_CHUNK = 512  # with this many items in a chunk, reading fields in place beats copying whole items
_SLOTS_PER_GROUP = 64  # with at least so many slots in the hash table, few groups share one


def columns_of(items: Items) -> Columns:
    """Decode a batch of fixed-size binary items, and return an array of values for each field name.

    The result always has `place`, the device and queue of each item. If the items have no such field, it is
    taken from the records that contain them.
    """
    assert items.family.item is not None
    layout = items.family.item
    names = layout.names or ()
    if len(items.starts) < _LONG_CHUNK * len(items.chunks):
        records = gathered(items.data, layout, items.starts)
        # Each column is read several times, which is quicker if its values lie together.
        return {"place": items.places, **{name: records[name].copy() for name in names}}
    chunks = [np.ndarray((count,), layout, items.data, start) for start, count in items.chunks.tolist()]
    return {
        "place": items.places,
        **{name: np.concatenate([chunk[name] for chunk in chunks]) for name in names},
    }


def is_valid(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return for each event whether its `start` time was recorded and its `end` is not before its start.

    In an unsigned array (device ticks), a start of 0 means "not recorded". In a signed array (host times), a
    negative start means that.
    """
    return np.asarray((start > 0 if start.dtype.kind == "u" else start >= 0) & (end >= start))


class Totals:
    """A Totals holds the sums and extremes of numbered sets of events, as columns of 64-bit integers."""

    def __init__(self, size: int) -> None:
        self._columns = {
            name: np.full(size, U64_MAX if name in _LEAST else 0, np.uint64)
            for name in (*_LEAST, *_MOST, *SUMS, *(_HIGH + name for name in SUMS))
        }

    def __len__(self) -> int:
        return len(self._columns["count"])

    def add(self, numbers: np.ndarray, **values: np.ndarray | np.uint64) -> None:
        """Add each of the `values` to the total of its name, in the set whose number is beside it."""
        for name, column in values.items():
            if name in _LEAST:
                np.minimum.at(self._columns[name], numbers, column)
            elif name in _MOST:
                np.maximum.at(self._columns[name], numbers, column)
            elif (largest := column.max(initial=0)) >= 2**32:
                np.add.at(self._columns[name], numbers, column & 0xFFFFFFFF)
                np.add.at(self._columns[_HIGH + name], numbers, column >> 32)
            elif largest:
                # `at` is many times slower if it has to convert the type itself.
                np.add.at(self._columns[name], numbers, column.astype(np.uint64, copy=False))

    def merge(self, numbers: np.ndarray, other: "Totals", chosen: np.ndarray) -> None:
        """Add the totals of the `chosen` sets of `other` to the sets with these `numbers`."""
        for name, column in self._columns.items():
            reducer = np.minimum if name in _LEAST else np.maximum if name in _MOST else np.add
            reducer.at(column, numbers, other._columns[name][chosen])

    def values(self, name: str) -> list[int]:
        """Return one total of every set. A sum is exact, even if it passes 64 bits."""
        column = self._columns[name]
        if name in SUMS and (high := self._columns[_HIGH + name]).any():
            column = column.astype(object) + (high.astype(object) << 32)
        return list(column.tolist())


class Groups:
    """A Groups adds up the events of one family, grouped by those of KEYS that the family has.

    Groups are numbered in order of first appearance. `keys` and `totals` are indexed by that number, and have
    spare room after the last group.
    """

    def __init__(self) -> None:
        self.keys: Columns = {name: np.zeros(1, np.uint64) for name in KEYS}
        self.totals = Totals(1)
        self._numbers: dict[tuple[int, ...], int] = {}
        # For each hash, the number of the latest group that had it.
        self._slots = np.zeros(_SLOTS_PER_GROUP, np.int32)

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, items: Items, events: Columns) -> None:
        """Add a batch of events to the running totals that are kept for each group of events with equal ids.

        `events` has an array for each field of the events. `items` is the same batch before decoding, and
        gives each event's position in the file.
        """
        known = len(self)
        numbers = self._numbered({name: events[name] for name in KEYS if name in events})
        if len(self) > known:
            self.totals.add(numbers, offset=(items.base + items.starts).astype(np.uint64))
        addends = {name: events[name] for name in SUMS if name in events}
        if "tile_ns" in events:
            addends["tile_ns"] = np.where(events["tiles"] != 0, events["tile_ns"].clip(0), 0).view(np.uint64)
        self.totals.add(numbers, count=np.uint64(1), **addends)
        if "start" in events:
            self._add_times(numbers, events["start"], events["end"])
        else:
            self.totals.add(numbers, invalid=np.uint64(1))

    def _add_times(self, numbers: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        """Add the valid times to the groups with these `numbers`, and count the invalid ones."""
        if not (valid := is_valid(start, end)).all():
            self.totals.add(numbers[~valid], invalid=np.uint64(1))
            numbers, start, end = numbers[valid], start[valid], end[valid]
        start, end = start.view(np.uint64), end.view(np.uint64)
        duration = end - start
        self.totals.add(numbers, start=start, end=end, duration=duration, shortest=duration, longest=duration)

    def _numbered(self, keys: Columns) -> np.ndarray:
        """Return the number of each event's group, and start a group for each new combination of `keys`."""
        # The hash table answers for nearly all events at once. Only the rest are looked up one by one.
        numbers = self._slots.take(self._hashes(keys)).astype(np.intp)
        is_wrong = numbers >= len(self)
        for name, column in keys.items():
            is_wrong |= self.keys[name].take(numbers) != column
        if len(wrong := np.flatnonzero(is_wrong)):
            missed = {name: column[wrong] for name, column in keys.items()}
            numbers[wrong] = found = numbered(self._numbers, missed.values())
            if len(self) > len(self.totals):
                self._grow()
            self._slots[self._hashes(missed)] = found
            for name, column in missed.items():
                self.keys[name][found] = column
        return numbers

    def _hashes(self, keys: Columns) -> np.ndarray:
        """Return the slot in the hash table for each row of `keys`."""
        mixed = np.zeros(len(keys["place"]), np.uint64)
        for column, mixer in zip(keys.values(), _MIXERS, strict=False):
            mixed ^= column
            mixed *= mixer
        mixed >>= 64 - (len(self._slots) - 1).bit_length()
        return mixed.view(np.int64)

    def _grow(self) -> None:
        """Make room for all groups, and empty the hash table. The size is a power of two, as hashes need."""
        size, old = 1 << len(self).bit_length(), np.arange(len(self.totals))
        totals = Totals(size)
        totals.merge(old, self.totals, old)
        self.totals = totals
        self.keys = {
            name: np.append(column, np.zeros(size - len(old), np.uint64))
            for name, column in self.keys.items()
        }
        self._slots = np.zeros(size * _SLOTS_PER_GROUP, np.int32)


def numbered(numbers: dict[tuple[int, ...], int], columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return each row's number in `numbers`, where a new row of `columns` is given the next free one."""
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.intp)

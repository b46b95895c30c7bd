"""Add up the events of an IREE bundle in groups, in memory that grows with the groups and not the events.

The events of a group agree in every field that could put them in different rows of the statistics.
"""

from collections.abc import Iterator
from typing import Any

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
_MOST_WAITING = 1 << 16  # so many partial groups may always wait to be merged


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
        return {"place": items.places, **{name: records[name] for name in names}}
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


class Groups:
    """A Groups adds up the events of one family, grouped by those of KEYS that the family has."""

    def __init__(self) -> None:
        self._parts: list[Columns] = []
        self._waiting = self._merged = 0

    def add(self, items: Items, events: Columns) -> None:
        """Add a batch of events to the running totals that are kept for each group of events with equal ids.

        `events` has an array for each field of the events. `items` is the same batch before decoding, and
        gives each event's position in the file.
        """
        keys = [name for name in KEYS if name in events]
        # Sorting by 16 bits of a hash is quick. Keys whose hashes collide only give more partial groups,
        # which are merged later.
        mixed = np.zeros(len(items.starts), np.uint64)
        for name, mixer in zip(keys, _MIXERS, strict=False):
            mixed ^= events[name]
            mixed *= mixer
        order = np.argsort((mixed >> 48).astype(np.uint16), kind="stable")
        ordered = {name: column[order] for name, column in events.items()}
        firsts = _firsts([ordered[name] for name in keys])
        part = {name: ordered[name][firsts] for name in keys}
        part["offset"] = items.base + items.starts[order[firsts]]
        part["count"] = _run_lengths(firsts, len(order))
        if "tile_ns" in ordered:
            ordered["tile_ns"] = np.where(ordered["tiles"] != 0, ordered["tile_ns"].clip(0), 0).view(
                np.uint64
            )
        if "start" in ordered:
            ordered["duration"] = _timings(ordered, firsts, part)
        for name in ordered.keys() & SUMS:
            part[name], part[_HIGH + name] = _sums(ordered[name], firsts)

        self._parts.append(part)
        self._waiting += len(firsts)
        if self._waiting > max(_MOST_WAITING, self._merged):
            self._merge()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield a dict of totals for each group of events with equal ids.

        It has the ids (such as `place` and `executable`), the sums (such as `count` and `bytes`), and the
        file `offset` of the group's first event. If the events have times, it also has the earliest `start`,
        the latest `end`, and the `shortest` and `longest` duration, ignoring invalid times.
        """
        self._merge()
        for part in self._parts:
            columns = {name: column.tolist() for name, column in part.items()}
            for name in columns.keys() & SUMS:
                if any(high := columns.pop(_HIGH + name, ())):
                    columns[name] = [
                        low + (upper << 32) for low, upper in zip(columns[name], high, strict=True)
                    ]
            yield from (
                dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
            )

    def _merge(self) -> None:
        """Combine the separate totals of all batches so far, so that each group of events has one entry."""
        if not self._parts:
            return
        joined = {name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]}
        keys = [name for name in KEYS if name in joined]
        order = np.lexsort([joined[name] for name in keys])
        firsts = _firsts([joined[name][order] for name in keys])
        reducers = dict.fromkeys((*_LEAST, *keys), np.minimum) | dict.fromkeys(_MOST, np.maximum)
        self._parts = [
            {
                name: reducers.get(name, np.add).reduceat(column[order], firsts)
                for name, column in joined.items()
            }
        ]
        self._waiting = 0
        self._merged = len(firsts)


def _firsts(keys: list[np.ndarray]) -> np.ndarray:
    """Return the index of the first row, and of each row that differs from the row before it.

    `keys` are the columns to compare. For example, the one column `[7, 7, 9, 7]` gives `[0, 2, 3]`.
    """
    is_first = np.zeros(len(keys[0]), bool)
    is_first[0] = True
    for column in keys:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)


def _run_lengths(firsts: np.ndarray, end: int) -> np.ndarray:
    """Return the lengths of consecutive ranges that start at the indexes `firsts`; the last stops at `end`.

    For example, `[0, 2, 3]` and 7 give `[2, 1, 4]`.
    """
    return np.asarray(np.concatenate([firsts[1:], [end]]) - firsts, np.uint64)


def _timings(events: Columns, firsts: np.ndarray, part: Columns) -> np.ndarray:
    """Return each event's duration, or 0 if its times are invalid, and store each group's timings in `part`.

    A group is a stretch of consecutive events, and `firsts` has the index at which each starts. `part` gains
    five arrays with a value for each group: the number of `invalid` events and, over the valid ones, the
    earliest `start`, the latest `end`, and the `shortest` and `longest` duration. The times of invalid events
    are overwritten in `events`.
    """
    invalid = np.flatnonzero(~is_valid(events["start"], events["end"]))
    start, end = events["start"].view(np.uint64), events["end"].view(np.uint64)
    duration = end - start
    part["invalid"] = _run_lengths(np.searchsorted(invalid, firsts), len(invalid))
    start[invalid] = duration[invalid] = U64_MAX
    part["start"] = np.minimum.reduceat(start, firsts)
    part["shortest"] = np.minimum.reduceat(duration, firsts)
    end[invalid] = duration[invalid] = 0
    part["end"] = np.maximum.reduceat(end, firsts)
    part["longest"] = np.maximum.reduceat(duration, firsts)
    return np.asarray(duration)


def _sums(values: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum each stretch of consecutive `values`, where `firsts` has the index at which each stretch starts.

    Return two arrays: the sums of the values' low 32 bits, and the sums of their high 32 bits. They are kept
    apart so that they do not overflow.
    """
    if values.max() < 2**32:
        return np.add.reduceat(values, firsts, dtype=np.uint64), np.zeros(len(firsts), np.uint64)
    return np.add.reduceat(values & 0xFFFFFFFF, firsts), np.add.reduceat(values >> 32, firsts)

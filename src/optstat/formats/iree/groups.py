"""Sum up events by all that could tell their rows apart, in memory that grows only with the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from optstat.formats.iree.container import Items, gathered
from optstat.formats.iree.layouts import U64_MAX

Columns = dict[str, np.ndarray]

KEYS = ("place", "type", "buffer", "executable", "command")
SUMS = ("count", "invalid", "operations", "bytes", "tiles", "tile_ns", "duration")
_LEAST, _MOST = ("offset", "start", "shortest"), ("end", "longest")
_MIXERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93, 0xA0761D6478BD642F],
    np.uint64,
)
_HIGH = "high_"  # a sum is kept as those of its addends' halves, which cannot overflow
_LONG_CHUNK = 512  # from here on, reading fields in place beats copying whole items together
_MOST_WAITING = 1 << 16


def columns_of(items: Items) -> Columns:
    assert items.family.item is not None
    layout, names = items.family.item, items.family.item.names or ()
    if len(items.starts) < _LONG_CHUNK * len(items.chunks):
        records = gathered(items.data, layout, items.starts)
        return {"place": items.places, **{name: records[name] for name in names}}
    chunks = [np.ndarray((count,), layout, items.data, start) for start, count in items.chunks.tolist()]
    return {
        "place": items.places,
        **{name: np.concatenate([chunk[name] for chunk in chunks]) for name in names},
    }


def is_valid(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Ticks are unsigned, and 0 is none; host times are signed."""
    return np.asarray((start > 0 if start.dtype.kind == "u" else start >= 0) & (end >= start))


class Groups:
    """Of one family of events."""

    def __init__(self) -> None:
        self._parts: list[Columns] = []
        self._waiting = self._merged = 0

    def add(self, items: Items, events: Columns) -> None:
        keys = [name for name in KEYS if name in events]
        # Sorting by 16 bits of a hash is quick. Where keys collide, their runs are only shorter.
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
            ordered["tile_ns"] = (ordered["tile_ns"].clip(0) * (ordered["tiles"] != 0)).view(np.uint64)
        if "start" in ordered:
            ordered["duration"] = _timings(ordered, firsts, part)
        for name in ordered.keys() & SUMS:
            part[name], part[_HIGH + name] = _sums(ordered[name], firsts)

        self._parts.append(part)
        self._waiting += len(firsts)
        if self._waiting > max(_MOST_WAITING, self._merged):
            self._merge()

    def rows(self) -> Iterator[dict[str, Any]]:
        """Those that apply of KEYS, SUMS, the first event's `offset`, and the valid ones' extremes."""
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
        if not self._parts:
            return
        joined = {name: np.concatenate([part[name] for part in self._parts]) for name in self._parts[0]}
        keys = [name for name in KEYS if name in joined]
        order = np.lexsort([joined[name] for name in keys])
        firsts = _firsts([joined[name][order] for name in keys])
        ways = dict.fromkeys((*_LEAST, *keys), np.minimum) | dict.fromkeys(_MOST, np.maximum)
        self._parts = [
            {name: ways.get(name, np.add).reduceat(column[order], firsts) for name, column in joined.items()}
        ]
        self._waiting, self._merged = 0, len(firsts)


def _firsts(keys: list[np.ndarray]) -> np.ndarray:
    is_first = np.zeros(len(keys[0]), bool)
    is_first[0] = True
    for column in keys:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)


def _run_lengths(firsts: np.ndarray, end: int) -> np.ndarray:
    return np.asarray(np.concatenate([firsts[1:], [end]]) - firsts, np.uint64)


def _timings(events: Columns, firsts: np.ndarray, part: Columns) -> np.ndarray:
    """Adds the extremes to `part`, and returns the durations, with 0 for an invalid one."""
    invalid = np.flatnonzero(~is_valid(events["start"], events["end"]))
    start, end = events["start"].view(np.uint64), events["end"].view(np.uint64)
    duration = end - start
    part["invalid"] = _run_lengths(np.searchsorted(invalid, firsts), len(invalid))
    start[invalid] = duration[invalid] = U64_MAX
    part["start"], part["shortest"] = (
        np.minimum.reduceat(start, firsts),
        np.minimum.reduceat(duration, firsts),
    )
    end[invalid] = duration[invalid] = 0
    part["end"], part["longest"] = np.maximum.reduceat(end, firsts), np.maximum.reduceat(duration, firsts)
    return np.asarray(duration)


def _sums(values: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.max() < 2**32:
        return np.add.reduceat(values, firsts, dtype=np.uint64), np.zeros(len(firsts), np.uint64)
    return np.add.reduceat(values & 0xFFFFFFFF, firsts), np.add.reduceat(values >> 32, firsts)

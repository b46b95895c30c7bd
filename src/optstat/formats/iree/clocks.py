"""Device ticks as nanoseconds, from the first and the last clock sample of each device."""

from typing import Any, NamedTuple

import numpy as np

from optstat.formats.iree.groups import Columns
from optstat.formats.iree.layouts import U64_MAX

_HAS_TICK, _HAS_CPU_TIME, _HAS_BRACKET, _IS_UNALIGNED = 1, 2, 8, 16


class Scale(NamedTuple):
    """So many ns pass in so many ticks."""

    ns: int
    ticks: int

    def of(self, ticks: Any) -> Any:
        """Halves round up. An array must be of a type that holds the product."""
        return (ticks * self.ns + self.ticks // 2) // self.ticks

    def within_64_bits(self, ticks: int) -> int | None:
        return ns if (ns := self.of(ticks)) <= U64_MAX else None


class Clocks:
    def __init__(self) -> None:
        self._first: dict[int, dict[str, int]] = {}
        self._last: dict[int, dict[str, int]] = {}
        self._unaligned: set[int] = set()

    def add(self, samples: Columns) -> None:
        devices = samples["device"]
        self._unaligned.update(np.unique(devices[samples["flags"] & _IS_UNALIGNED != 0]).tolist())
        distinct, firsts = np.unique(devices, return_index=True)
        lasts = len(devices) - 1 - np.unique(devices[::-1], return_index=True)[1]
        for device, first, last in zip(distinct.tolist(), firsts, lasts, strict=True):
            self._first.setdefault(device, {name: int(column[first]) for name, column in samples.items()})
            self._last[device] = {name: int(column[last]) for name, column in samples.items()}

    def scales(self) -> dict[int, Scale]:
        """Of the devices whose clock allows it."""
        found = {device: _scale(first, self._last[device]) for device, first in self._first.items()}
        return {device: scale for device, scale in found.items() if scale and device not in self._unaligned}


def _scale(first: dict[str, int], last: dict[str, int]) -> Scale | None:
    both, shared_flags = (first, last), first["flags"] & last["flags"]
    if shared_flags & _HAS_CPU_TIME and all(sample["cpu_ns"] < 2**63 for sample in both):
        times = [sample["cpu_ns"] for sample in both]
    elif shared_flags & _HAS_BRACKET and all(0 <= sample["begin"] <= sample["end"] for sample in both):
        times = [(sample["begin"] + sample["end"]) // 2 for sample in both]
    else:
        return None
    scale = Scale(times[1] - times[0], last["tick"] - first["tick"])
    return scale if shared_flags & _HAS_TICK and min(scale) > 0 else None

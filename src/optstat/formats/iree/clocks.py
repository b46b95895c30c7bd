"""Convert device ticks to nanoseconds, from the first and the last clock sample of each device.

A clock sample in an IREE bundle pairs a tick of the device with a time on the host.
"""

from typing import Any, NamedTuple

import numpy as np

from optstat.formats.iree.groups import Columns
from optstat.formats.iree.layouts import U64_MAX

# These are the bits in the flags of a clock sample.
_HAS_TICK = 1
_HAS_CPU_TIME = 2
_HAS_BRACKET = 8  # host times from just before and just after the tick was read
_IS_UNALIGNED = 16


class Scale(NamedTuple):
    """A Scale is the rate of a device's clock: `ns` nanoseconds pass in `ticks` ticks."""

    ns: int
    ticks: int

    def of(self, ticks: Any) -> Any:
        """Convert a number or an array of ticks to whole ns, rounding halves up.

        An array must be of a type that can hold the ticks times `self.ns`.
        """
        return (ticks * self.ns + self.ticks // 2) // self.ticks

    def within_64_bits(self, ticks: int) -> int | None:
        """Convert ticks to ns, or return None if the result does not fit in 64 bits."""
        return ns if (ns := self.of(ticks)) <= U64_MAX else None


class Clocks:
    """A Clocks keeps the first and the last clock sample of each device, to work out its scale."""

    def __init__(self) -> None:
        self._first: dict[int, dict[str, int]] = {}
        self._last: dict[int, dict[str, int]] = {}
        self._unaligned: set[int] = set()

    def add(self, samples: Columns) -> None:
        """Record a batch of clock samples, each of which pairs a device's tick count with the host's time.

        Only the first and the last sample of each device are kept, so batches must come in the order of the
        file.
        """
        devices = samples["device"]
        self._unaligned.update(devices[samples["flags"] & _IS_UNALIGNED != 0].tolist())
        distinct, firsts = np.unique(devices, return_index=True)
        lasts = len(devices) - 1 - np.unique(devices[::-1], return_index=True)[1]
        for device, first, last in zip(distinct.tolist(), firsts, lasts, strict=True):
            self._first.setdefault(device, {name: int(column[first]) for name, column in samples.items()})
            self._last[device] = {name: int(column[last]) for name, column in samples.items()}

    def scales(self) -> dict[int, Scale]:
        """Return the rate at which each device's clock ticks convert to ns, by device number.

        A device is left out if its clock samples give no rate, or if any of them is flagged as not aligned.
        """
        scales = {device: _scale(first, self._last[device]) for device, first in self._first.items()}
        return {device: scale for device, scale in scales.items() if scale and device not in self._unaligned}


def _scale(first: dict[str, int], last: dict[str, int]) -> Scale | None:
    """Return how many ns of the host and how many ticks of the device passed between two clock samples.

    Return None if a sample lacks one of the two readings, or if either clock did not advance.
    """
    both = (first, last)
    shared_flags = first["flags"] & last["flags"]
    if shared_flags & _HAS_CPU_TIME and all(sample["cpu_ns"] < 2**63 for sample in both):
        times = [sample["cpu_ns"] for sample in both]
    elif shared_flags & _HAS_BRACKET and all(0 <= sample["begin"] <= sample["end"] for sample in both):
        times = [(sample["begin"] + sample["end"]) // 2 for sample in both]
    else:
        return None
    scale = Scale(times[1] - times[0], last["tick"] - first["tick"])
    return scale if shared_flags & _HAS_TICK and min(scale) > 0 else None

"""Fill in the fields that an unlinked object leaves open in its DWARF, as a linker would.

libdw can do this only for ELF, and only for the encodings and processors that its version knows.
"""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optstat.code.debug.findings import DamagedDebugError

_FIRST_ADDRESS = 0x1000  # Address 0 ends a list of ranges, and stands for discarded code.
_SPACING = 16


class Field(NamedTuple):
    """A Field says how many bytes a type of relocation changes, and what it does with its value."""

    width: int
    action: Literal["set", "add", "subtract"] = "set"


class Patches(NamedTuple):
    """A Patches holds the relocations of one section as columns. A value is an address plus any addend."""

    offsets: NDArray[np.int64]
    types: NDArray[np.int64]
    values: NDArray[np.int64]
    adds_to_stored: bool  # The addends are in the fields themselves.


def compact_addresses(sizes: Iterable[int]) -> list[int]:
    """Return an address for each loaded section of these sizes, so that they lie close but do not touch."""
    return list(accumulate(((size // _SPACING + 1) * _SPACING for size in sizes), initial=_FIRST_ADDRESS))[
        :-1
    ]


def relocated(
    name: str, data: bytes | memoryview, patches: Patches, fields: Mapping[int, Field], order: str
) -> memoryview:
    """Return a copy of the section `name` with the patches applied. Types not in `fields` stay open."""
    patched = bytearray(data)
    present = set(patches.types.tolist())
    for kind, (width, action) in fields.items():
        if kind not in present:
            continue
        chosen = patches.types == kind
        offsets = patches.offsets[chosen]
        if offsets.min() < 0 or offsets.max() > len(patched) - width:
            raise DamagedDebugError(f"a relocation lies outside {name}")
        # In this view a number starts at every byte.
        numbers = np.ndarray((len(patched) - width + 1,), f"{order}u{width}", patched, strides=(1,))
        values = patches.values[chosen].astype(numbers.dtype)
        if action == "subtract":
            values = numbers[offsets] - values
        elif action == "add" or patches.adds_to_stored:
            values = numbers[offsets] + values
        numbers[offsets] = values
    return memoryview(patched)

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
ULEB128 = 0
_LONGEST_ULEB128 = 10


class Field(NamedTuple):
    """A Field says how many bytes a type of relocation changes, and what it does with its value."""

    width: int  # This is ULEB128 for a number of that encoding, which keeps the length that it has.
    action: Literal["set", "add", "subtract"] = "set"
    kept_bits: int = 0  # These bits of the field are no part of the number.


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
    """Return a copy of the section `name` with the patches applied. Types not in `fields` stay open.

    The types are applied in the order of `fields`, which must have those that set before those that subtract.
    """
    patched = bytearray(data)
    present = set(patches.types.tolist())
    for kind, (width, action, kept_bits) in fields.items():
        if kind not in present:
            continue
        chosen = patches.types == kind
        offsets = patches.offsets[chosen]
        if offsets.min() < 0 or offsets.max() > len(patched) - max(width, 1):
            raise DamagedDebugError(f"a relocation lies outside {name}")
        if width == ULEB128:
            for offset, value in zip(offsets.tolist(), patches.values[chosen].tolist(), strict=True):
                _patch_uleb128(name, patched, offset, value, action)
            continue
        # In this view a number starts at every byte.
        numbers = np.ndarray((len(patched) - width + 1,), f"{order}u{width}", patched, strides=(1,))
        values = patches.values[chosen].astype(numbers.dtype)
        if action == "subtract":
            values = numbers[offsets] - values
        elif action == "add" or patches.adds_to_stored:
            values = numbers[offsets] + values
        numbers[offsets] = values ^ (values ^ numbers[offsets]) & kept_bits
    return memoryview(patched)


def _patch_uleb128(name: str, section: bytearray, offset: int, value: int, action: str) -> None:
    """Set the ULEB128 number at an offset of the section `name` to `value`, or add or subtract that."""
    encoded = section[offset : offset + _LONGEST_ULEB128]
    length = next((count for count, byte in enumerate(encoded, 1) if byte < 0x80), None)
    if length is None:
        raise DamagedDebugError(f"a relocated number in {name} has no end")
    stored = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded[:length]))
    number = {"set": value, "add": stored + value, "subtract": stored - value}[action]
    for place in range(length):
        section[offset + place] = number >> 7 * place & 0x7F | encoded[place] & 0x80

"""The code ranges in .eh_frame, which survive stripping (LSB Core, "Exception Frames")."""

import struct

from optstat.model.errors import OptstatError

_POINTER_FORMATS = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}
_PC_RELATIVE = 0x10


def frame_ranges(data: bytes, address: int, bits: int, order: str) -> list[tuple[int, int, int]]:
    """For each frame: the address of its start field, the start as stored and resolved, and its size."""
    head = struct.Struct(order + "II")
    layouts: dict[int, tuple[struct.Struct, bool]] = {}
    ranges, offset = [], 0
    try:
        while offset + head.size <= len(data):
            length, parent = head.unpack_from(data, offset)
            body = offset + head.size
            if length and not parent:
                encoding = _pointer_encoding(data, body, bits)
                layout = struct.Struct(order + 2 * _pointer_format(encoding, bits))
                layouts[offset] = layout, encoding & 0x70 == _PC_RELATIVE
            elif length:
                layout, is_relative = layouts[offset + 4 - parent]
                start, size = layout.unpack_from(data, body)
                ranges.append((address + body, start + (address + body) * is_relative, size))
            offset += 4 + length
    except (struct.error, LookupError, ValueError):
        raise OptstatError(f"damaged: the unwind record at offset {offset:,} of .eh_frame") from None
    return ranges


def _pointer_format(encoding: int, bits: int) -> str:
    return _POINTER_FORMATS[encoding & 15] if encoding & 15 else "q" if bits == 64 else "I"


def _pointer_encoding(data: bytes, position: int, bits: int) -> int:
    """How the frames of one CIE store their addresses."""
    version, end = data[position], data.index(0, position + 1)
    augmentation = data[position + 1 : end]
    if not augmentation.startswith(b"z"):
        return 0
    position = _after_leb128(data, _after_leb128(data, end + 1))  # the two alignment factors
    position = position + 1 if version == 1 else _after_leb128(data, position)  # the return register
    position = _after_leb128(data, position)  # the length of what follows
    for letter in augmentation[1:].decode():
        if letter == "R":
            return data[position]
        if letter == "P":
            position += 1 + struct.calcsize("<" + _pointer_format(data[position], bits))
        elif letter == "L":
            position += 1
    return 0


def _after_leb128(data: bytes, position: int) -> int:
    while data[position] & 0x80:
        position += 1
    return position + 1

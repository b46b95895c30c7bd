"""Read the ranges of code in .eh_frame, which survive stripping (LSB Core, "Exception Frames")."""

import struct

from optstat.model.errors import OptstatError

_POINTER_FORMATS = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}
_PC_RELATIVE = 0x10


def frame_ranges(data: bytes, address: int, bits: int, order: str) -> list[tuple[int, int, int]]:
    """Return a tuple (field, start, size) for each range of code that an .eh_frame section describes.

    `data` and `address` are the section's bytes and address. `bits` is the file's word size, and `order` is
    its byte order, "<" or ">".

    `start` is the address of the code, and `field` is the address in the section at which `start` is stored.
    An unlinked object has no valid `start` yet, so the caller takes it from the relocation at `field`.
    """
    head = struct.Struct(order + "II")
    layouts: dict[int, tuple[struct.Struct, bool]] = {}
    ranges = []
    offset = 0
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
                site = address + body
                ranges.append((site, site + start if is_relative else start, size))
            offset += 4 + length
    except (struct.error, LookupError, ValueError):
        raise OptstatError(
            f"damaged: the unwind record at offset {offset:,} of .eh_frame cannot be read"
        ) from None
    return ranges


def _pointer_format(encoding: int, bits: int) -> str:
    """Return the `struct` format letter for an address that is stored in this DWARF pointer encoding."""
    if encoding & 15:
        return _POINTER_FORMATS[encoding & 15]
    return "q" if bits == 64 else "I"


def _pointer_encoding(data: bytes, position: int, bits: int) -> int:
    """Return the DWARF pointer encoding that the CIE whose body is at `position` sets for its frames.

    A CIE (common information entry) is a record that holds what several frames share.
    """
    version = data[position]
    end = data.index(0, position + 1)
    augmentation = data[position + 1 : end]
    if not augmentation.startswith(b"z"):
        return 0
    # Skip the two alignment factors, the return register, and the length of what follows.
    position = _after_leb128(data, _after_leb128(data, end + 1))
    position = position + 1 if version == 1 else _after_leb128(data, position)
    position = _after_leb128(data, position)
    for letter in augmentation[1:].decode():
        if letter == "R":
            return data[position]
        if letter == "P":
            position += 1 + struct.calcsize("<" + _pointer_format(data[position], bits))
        elif letter == "L":
            position += 1
    return 0


def _after_leb128(data: bytes, position: int) -> int:
    """Return the position just after the variable-length (LEB128) number that starts at `position`."""
    while data[position] & 0x80:
        position += 1
    return position + 1

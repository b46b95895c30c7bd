"""Hold the DWARF of a binary in a form that does not depend on its container, and unpack it."""

import re
import zlib
from bisect import bisect_right
from dataclasses import dataclass, field

from optstat.code.debug.findings import DamagedDebugError

MOST_SECTION_BYTES = 1 << 32  # Offsets in 32-bit DWARF reach no further.

# Only these are read. Mach-O spells them with `__` and cuts them to 16 letters, and old GNU tools put in a z.
_NEEDED = re.compile(
    r"(?:\.|__)z?debug_(info|abbrev|str|line|line_str|addr|ranges|rnglists|str_offs(?:ets|et|)?)"
)
_GNU_COMPRESSED = b"ZLIB"  # The size follows in 8 bytes.
_PIECE_BYTES = 1 << 24
_WITH_HEADER, _HEADER_BYTES = (".debug_line", ".debug_rnglists"), 12


@dataclass(frozen=True)
class DwarfSections:
    """A DwarfSections holds the sections of DWARF by their names in ELF, unpacked and ready to be read.

    `bits` is the width of an address. Each of the `moves`, which are in order, pairs the address at which a
    section starts in the Image with the one at which it starts in DWARF. Without any, the two agree.
    """

    contents: dict[str, bytes | memoryview]
    bits: int
    order: str = "<"
    moves: list[tuple[int, int]] = field(default_factory=list)

    def check_not_blank(self) -> None:
        """Raise if a section that must open with a header has zeros there, which read as an empty list."""
        for name in _WITH_HEADER:
            if (head := self.contents.get(name, b"")[:_HEADER_BYTES]) and not any(head):
                raise DamagedDebugError(f"{name} starts with zeros")

    def address_of(self, address: int) -> int:
        """Return what an address of the Image is in DWARF, or -1 if it lies before every section."""
        if not self.moves:
            return address % 2**64
        if not (following := bisect_right(self.moves, address, key=lambda move: move[0])):
            return -1
        in_image, in_dwarf = self.moves[following - 1]
        return address - in_image + in_dwarf


def standard_name(section: str) -> str | None:
    """Return the name in ELF of a section of any container, if it is a part of DWARF that is needed."""
    if "debug_" not in section or not (known := _NEEDED.fullmatch(section.rpartition(",")[2])):
        return None
    return ".debug_str_offsets" if known[1].startswith("str_offs") else f".debug_{known[1]}"


def unpacked_by_name(name: str, data: memoryview) -> bytes | memoryview:
    """Return the contents of a section, unpacked if it is called `.zdebug_*` and is packed."""
    if "zdebug_" in name and data[:4] == _GNU_COMPRESSED:
        return unpacked(name, data[12:], int.from_bytes(data[4:12], "big"), is_zstd=False)
    return data


def unpacked(name: str, packed: memoryview, size: int, *, is_zstd: bool) -> bytes:
    """Return the `size` bytes of the section `name`, which is packed with zlib or with Zstandard."""
    if not 0 <= size <= MOST_SECTION_BYTES:
        raise DamagedDebugError(f"{name} is said to unpack to {size:,} bytes, and the limit is 4 GiB")
    try:
        data = _from_zstd(packed, size + 1) if is_zstd else zlib.decompressobj().decompress(packed, size + 1)
    except (zlib.error, ValueError) as error:
        raise DamagedDebugError(f"{name} does not unpack: {error}") from None
    if len(data) != size:
        raise DamagedDebugError(f"{name} does not unpack to the {size:,} bytes that it claims")
    return data


def _from_zstd(packed: memoryview, most: int) -> bytes:
    """Return at most `most` unpacked bytes, or raise ValueError. A linker may have written several frames."""
    import zstandard

    pieces = []
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as stream:
            while most and (piece := stream.read(min(most, _PIECE_BYTES))):
                pieces.append(piece)
                most -= len(piece)
    except zstandard.ZstdError as error:
        raise ValueError(error) from None
    return b"".join(pieces)

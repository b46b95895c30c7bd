"""Tell a binary's format from its first bytes, and read it."""

import struct
from typing import Literal

from optstat.code.containers.archive import MAGIC, THIN_MAGIC
from optstat.code.containers.coff import COFF_ARCHITECTURES, read_coff
from optstat.code.containers.elf_image import read_elf
from optstat.code.containers.image import BITCODE_MAGICS, LTO_REASON, Image, NoCodeError
from optstat.code.containers.macho import read_macho
from optstat.model.errors import OptstatError

Container = Literal["elf", "macho", "coff", "archive", "bitcode", "unsupported"]

_MAGICS: dict[bytes, Container] = {
    b"\x7fELF": "elf",
    b"\xcf\xfa\xed\xfe": "macho",
    MAGIC: "archive",
    THIN_MAGIC: "archive",
    **dict.fromkeys(BITCODE_MAGICS, "bitcode"),
    b"\0\0\xff\xff": "coff",
}
_UNSUPPORTED = {
    b"\xca\xfe\xba\xbe\0\0\0": "a universal Mach-O file; take one architecture out with lipo -thin",
    b"\xce\xfa\xed\xfe": "a 32-bit Mach-O file, which optstat does not read",
    b"MZ\x90\0": "a linked Windows file; optstat reads COFF objects, and ELF of every kind",
    b"MZx\0": "a linked Windows file; optstat reads COFF objects, and ELF of every kind",
    b"\0asm": "a WebAssembly module, which optstat does not read",
}
_COFF_HEADER_BYTES = 20


def container_of(data: bytes | memoryview) -> Container | None:
    """Return the format of the binary that starts with these bytes, or None if it is no known binary."""
    head = bytes(data[:_COFF_HEADER_BYTES])
    for magic, container in _MAGICS.items():
        if head.startswith(magic):
            return container
    if head.startswith(tuple(_UNSUPPORTED)):
        return "unsupported"
    # A COFF object has no magic number, so it is told by a known machine and the lack of an optional header.
    if len(head) == _COFF_HEADER_BYTES:
        machine, optional_header_size = struct.unpack("<H14xH2x", head)
        if machine in COFF_ARCHITECTURES and not optional_header_size:
            return "coff"
    return None


def read_image(data: memoryview) -> Image:
    """Return the Image of an ELF, Mach-O or COFF file.

    Raise OptstatError for a binary format that is known but not read, and NoCodeError for anything else.
    """
    match container_of(data):
        case "elf":
            return read_elf(data)
        case "macho":
            return read_macho(data)
        case "coff":
            return read_coff(data)
        case "bitcode":
            raise NoCodeError(LTO_REASON)
        case "unsupported":
            head = bytes(data[:8])
            raise OptstatError(next(why for magic, why in _UNSUPPORTED.items() if head.startswith(magic)))
    raise NoCodeError("not an object file")

"""Tell a binary's format from its first bytes, and read it."""

import struct
from typing import Literal

from optstat.code.containers.coff import read_coff
from optstat.code.containers.elf_image import read_elf
from optstat.code.containers.image import LTO_REASON, Image, NoCodeError
from optstat.code.containers.macho import read_macho
from optstat.model.errors import OptstatError

Container = Literal["elf", "macho", "coff", "archive", "bitcode", "unsupported"]

_MAGICS: dict[bytes, Container] = {
    b"\x7fELF": "elf",
    b"\xcf\xfa\xed\xfe": "macho",
    b"!<arch>\n": "archive",
    b"!<thin>\n": "archive",
    b"BC\xc0\xde": "bitcode",
    b"\xde\xc0\x17\x0b": "bitcode",
    b"\0\0\xff\xff": "coff",
}
_UNSUPPORTED = {
    b"\xca\xfe\xba\xbe\0\0\0": "a universal Mach-O file; take one architecture out with lipo -thin",
    b"\xce\xfa\xed\xfe": "a 32-bit Mach-O file, which optstat does not read",
    b"MZ\x90\0": "a linked Windows file; optstat reads COFF objects, and ELF of every kind",
    b"MZx\0": "a linked Windows file; optstat reads COFF objects, and ELF of every kind",
    b"\0asm": "a WebAssembly module, which optstat does not read",
}
_COFF_MACHINES = (0x8664, 0xAA64, 0x14C, 0x1C4)


def container_of(data: bytes | memoryview) -> Container | None:
    head = bytes(data[:20])
    for magic, container in _MAGICS.items():
        if head.startswith(magic):
            return container
    if head.startswith(tuple(_UNSUPPORTED)):
        return "unsupported"
    # COFF has no magic: a known machine, and no optional header.
    if len(head) == 20:
        machine, optional_header_size = struct.unpack("<H14xH2x", head)
        if machine in _COFF_MACHINES and not optional_header_size:
            return "coff"
    return None


def read_image(data: memoryview) -> Image:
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

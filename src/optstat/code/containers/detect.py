"""Tell a binary's format from its first bytes, and read it."""

import struct
from pathlib import Path
from typing import Literal

from optstat.code.containers.archive import MAGIC, THIN_MAGIC
from optstat.code.containers.image import LTO_REASON, Image, NoCodeError
from optstat.code.containers.macho.universal import is_universal
from optstat.code.containers.marks import (
    BITCODE_MAGICS,
    COFF_ARCHITECTURES,
    COMPONENT_MAGIC,
    MACHO_MAGICS,
    WASM_MAGIC,
    may_be_pe,
)
from optstat.model.errors import OptstatError

Container = Literal["elf", "macho", "coff", "pe", "wasm", "archive", "bitcode", "unsupported"]

_MAGICS: dict[bytes, Container] = {
    b"\x7fELF": "elf",
    **dict.fromkeys(MACHO_MAGICS, "macho"),
    MAGIC: "archive",
    THIN_MAGIC: "archive",
    **dict.fromkeys(BITCODE_MAGICS, "bitcode"),
    b"\0\0\xff\xff": "coff",
    WASM_MAGIC: "wasm",
    COMPONENT_MAGIC: "archive",  # Its modules are its members.
}
_UNSUPPORTED = {
    b"MZ\x90\0": "a DOS program, or a Windows program without its PE header",
    b"\0asm": "a WebAssembly file of a version that optstat does not read",
}
_COFF_HEADER_BYTES = 20


def container_of(data: bytes | memoryview) -> Container | None:
    """Return the format of the binary that starts with these bytes, or None if it is no known binary."""
    head = bytes(data[:_COFF_HEADER_BYTES])
    for magic, container in _MAGICS.items():
        if head.startswith(magic):
            return container
    if is_universal(head):
        return "archive"  # Its slices are its members.
    if may_be_pe(data):
        return "pe"
    if head.startswith(tuple(_UNSUPPORTED)):
        return "unsupported"
    # A COFF object has no magic number, so it is told by a known machine and the lack of an optional header.
    if len(head) == _COFF_HEADER_BYTES:
        machine, optional_header_size = struct.unpack("<H14xH2x", head)
        if machine in COFF_ARCHITECTURES and not optional_header_size:
            return "coff"
    return None


def read_image(data: memoryview, path: Path | None = None) -> Image:
    """Return the Image of an object or a linked file. With its `path`, a PE file gets names from its PDB.

    Raise OptstatError for a binary format that is known but not read, and NoCodeError for anything else.
    """
    match container_of(data):
        case "elf":
            from optstat.code.containers.elf.image import read_elf

            return read_elf(data)
        case "macho":
            from optstat.code.containers.macho.image import read_macho

            return read_macho(data)
        case "coff":
            from optstat.code.containers.windows.coff import read_coff

            return read_coff(data)
        case "pe":
            from optstat.code.containers.windows.pe import read_pe

            return read_pe(data, path)
        case "wasm":
            from optstat.code.containers.wasm.image import read_wasm

            return read_wasm(data)
        case "bitcode":
            raise NoCodeError(LTO_REASON)
        case "unsupported":
            head = bytes(data[:8])
            raise OptstatError(next(why for magic, why in _UNSUPPORTED.items() if head.startswith(magic)))
    raise NoCodeError("not an object file")

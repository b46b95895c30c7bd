"""Write DWARF as an ELF file that holds nothing else, which libdw and addr2line read whatever its origin."""

import struct

from optstat.code.debug.dwarf_sections import DwarfSections

_EV_CURRENT, _ET_EXEC = 1, 2
_SHT_PROGBITS, _SHT_STRTAB, _SHT_NOBITS = 1, 3, 8
_SHF_LOADED_CODE = 6
_HEADERS = ("4s3B9xHHIAAAIHHHHHH", "IIAAAAIIAA")  # Of the file and of a section. A is as wide as an address.
_CODE, _CODE_BYTES = b".text", (1 << 32) - 1


def as_elf(sections: DwarfSections) -> bytearray:
    """Return an ELF file with these sections.

    It also has an empty `.text`, since GNU's addr2line answers only for an address that lies in a section.
    """
    order, address = sections.order, "Q" if sections.bits == 64 else "I"
    header, section_header = (struct.Struct(order + layout.replace("A", address)) for layout in _HEADERS)
    names = b"\0".join([b"", _CODE, *(name.encode() for name in sections.contents), b".shstrtab", b""])
    contents = {**sections.contents, ".shstrtab": names}
    count = len(contents) + 2
    identity = (
        b"\x7fELF",
        sections.bits // 32,
        1 if order == "<" else 2,
        _EV_CURRENT,
        _ET_EXEC,
        0,
        _EV_CURRENT,
    )
    places = (0, 0, header.size, 0, header.size, 0, 0, section_header.size, count, count - 1)
    parts: list[bytes | memoryview] = [
        header.pack(*identity, *places),
        bytes(section_header.size),
        section_header.pack(1, _SHT_NOBITS, _SHF_LOADED_CODE, 0, 0, _CODE_BYTES, 0, 0, 1, 0),
    ]
    offset = header.size + count * section_header.size
    for name, data in contents.items():
        kind = _SHT_STRTAB if data is names else _SHT_PROGBITS
        name_offset = names.index(b"\0" + name.encode() + b"\0") + 1
        parts.append(section_header.pack(name_offset, kind, 0, 0, offset, len(data), 0, 0, 1, 0))
        offset += len(data)
    return bytearray().join([*parts, *contents.values()])

"""Take the DWARF out of an ELF file."""

import numpy as np

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile, SectionHeader
from optstat.code.containers.image import object_address, records
from optstat.code.debug.dwarf_sections import DwarfSections, standard_name, unpacked, unpacked_by_name
from optstat.code.debug.findings import DamagedDebugError
from optstat.code.debug.relocating import ULEB128, Field, Patches, compact_addresses, relocated
from optstat.code.tools import ToolError

_SHF_GROUP, _SHF_COMPRESSED = 0x200, 0x800
_ZLIB, _ZSTD = 1, 2

_WORD, _LONG = Field(4), Field(8)
_OPCODE_BITS = 0xC0  # A small advance in a frame's description shares its byte with the opcode.
# Where the linker may still shorten code, a length is the difference of two labels.
_RISCV = {
    1: _WORD,
    2: _LONG,
    **{54 + power: Field(1 << power) for power in range(3)},
    **{33 + power: Field(1 << power, "add") for power in range(4)},
    **{37 + power: Field(1 << power, "subtract") for power in range(4)},
    53: Field(1, "set", _OPCODE_BITS),
    52: Field(1, "subtract", _OPCODE_BITS),
    60: Field(ULEB128),
    61: Field(ULEB128, "subtract"),
}
_LOONGARCH = {
    1: _WORD,
    2: _LONG,
    **{kind: Field(width, "add") for kind, width in ((47, 1), (48, 2), (50, 4), (51, 8))},
    **{kind: Field(width, "subtract") for kind, width in ((52, 1), (53, 2), (55, 4), (56, 8))},
    105: Field(1, "add", _OPCODE_BITS),
    106: Field(1, "subtract", _OPCODE_BITS),
    107: Field(ULEB128, "add"),
    108: Field(ULEB128, "subtract"),
}
# These are the types of relocation that DWARF uses for addresses and offsets, from each processor's ABI.
_FIELDS = {
    "x86-64": {1: _LONG, 10: _WORD},
    "i386": {1: _WORD},
    "aarch64": {257: _LONG, 258: _WORD},
    "arm": {2: _WORD},
    "riscv32": _RISCV,
    "riscv64": _RISCV,
    "loongarch": _LOONGARCH,
    "ppc": {1: _WORD},
    "ppc64": {1: _WORD, 38: _LONG},
    "s390": {4: _WORD, 22: _LONG},
    "mips": {2: _WORD, 18: _LONG},
    "amdgpu": {3: _LONG, 6: _WORD},
    "bpf": {2: _LONG, 3: _WORD},
}


def elf_dwarf(file: ElfFile, architecture: str) -> DwarfSections:
    """Return the DWARF of an ELF file. That of an unlinked object is relocated."""
    # An object keeps shared types in groups, as further sections of the same names.
    headers = {
        index: (name, header)
        for index, header in enumerate(file.sections)
        if (name := standard_name(header.name)) and not header.flags & _SHF_GROUP
    }
    contents = {name: _contents(file, header) for name, header in headers.values()}
    if file.type != elf.ET_REL:
        return DwarfSections(contents, file.bits, file.order)
    if architecture not in _FIELDS or (architecture == "mips" and file.bits == 64):
        raise ToolError(f"the relocations in the DWARF of {architecture} objects are not known")
    is_loaded = [bool(header.flags & elf.SHF_ALLOC) for header in file.sections]
    places = compact_addresses(
        header.size * loaded for header, loaded in zip(file.sections, is_loaded, strict=True)
    )
    symbols = file.symbols(file.find(elf.SHT_SYMTAB))
    addresses = symbols.value + (np.array(places, np.int64) * is_loaded)[symbols.section]
    for header in file.sections:
        if header.type in elf.RELOCATION_TYPES and header.info in headers and len(addresses):
            name, table = headers[header.info][0], file.relocations(header, len(addresses))
            values = addresses[table.symbol] + (0 if table.addend is None else table.addend)
            patches = Patches(table.offset, table.type, values, adds_to_stored=table.addend is None)
            contents[name] = relocated(name, contents[name], patches, _FIELDS[architecture], file.order)
    return DwarfSections(
        contents, file.bits, file.order, [(object_address(i), at) for i, at in enumerate(places)]
    )


def _contents(file: ElfFile, header: SectionHeader) -> bytes | memoryview:
    """Return the bytes of a section, unpacked."""
    data = file.contents(header)
    if not header.flags & _SHF_COMPRESSED or not data:
        return unpacked_by_name(header.name, data)
    layout, start = ("I4xQ8x", 24) if file.bits == 64 else ("II4x", 12)
    ((method, size),) = records(data, file.order + layout, 0, 1, f"the header of {header.name}")
    if method not in (_ZLIB, _ZSTD):
        raise DamagedDebugError(f"{header.name} is packed by the unknown method {method}")
    return unpacked(header.name, data[start:], size, is_zstd=method == _ZSTD)

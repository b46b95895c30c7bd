"""Take the DWARF out of Mach-O, COFF, PE and WebAssembly files."""

import numpy as np

from optstat.code.containers.image import Image, object_address, part_of
from optstat.code.containers.macho.tables import MH_OBJECT, MachOFile
from optstat.code.containers.wasm import sections as wasm_sections
from optstat.code.containers.wasm.image import MEMORY_START
from optstat.code.containers.windows.coff import coff_tables, relocation_records
from optstat.code.debug.dwarf_sections import DwarfSections, standard_name, unpacked_by_name
from optstat.code.debug.relocating import Field, Patches, compact_addresses, relocated

_Contents = dict[str, bytes | memoryview]
_Moves = list[tuple[int, int]]

# For each processor, these are the types of COFF relocation for an offset in a section, and for addresses.
_COFF_OFFSETS = {"x86-64": 11, "i386": 11, "aarch64": 8, "arm": 15}
_COFF_ADDRESSES = {
    "x86-64": {1: Field(8), 2: Field(4)},
    "i386": {6: Field(4)},
    "aarch64": {1: Field(4), 14: Field(8)},
    "arm": {1: Field(4)},
}


def other_dwarf(image: Image, data: memoryview) -> DwarfSections:
    """Return the DWARF in `data`, which is the file of an Image that is not ELF, or that file's dSYM."""
    match image.container:
        case "macho":
            contents, moves = _macho_dwarf(MachOFile(data))
        case "coff":
            contents, moves = _coff_dwarf(data)
        case "wasm":
            contents, moves = _wasm_dwarf(image, data)
        case _:
            contents, moves = _pe_dwarf(image, data), []
    return DwarfSections(contents, 64 if image.architecture.endswith("64") else 32, moves=moves)


def _macho_dwarf(file: MachOFile) -> tuple[_Contents, _Moves]:
    """Return the DWARF of a Mach-O file. An object's sections have addresses, which it already uses."""
    contents = {
        name: unpacked_by_name(header.name, part_of(file.data, header.offset, header.size, header.name))
        for header in file.sections
        if (name := standard_name(header.name))
    }
    moves = [(object_address(index), header.address) for index, header in enumerate(file.sections)]
    return contents, moves if file.type == MH_OBJECT else []


def _pe_dwarf(image: Image, data: memoryview) -> _Contents:
    """Return the DWARF that GNU tools and Go leave in a PE file."""
    return {
        name: unpacked_by_name(region.name, part_of(data, region.offset, region.file_size, region.name))
        for region in (image.layout.regions if image.layout else ())
        if (name := standard_name(region.name))
    }


def _coff_dwarf(data: memoryview) -> tuple[_Contents, _Moves]:
    """Return the DWARF of a COFF object, relocated."""
    architecture, headers, symbols, _ = coff_tables(data)
    places = compact_addresses(header.stored_size * header.is_loaded for header in headers)
    offset_type = _COFF_OFFSETS.get(architecture, -1)
    fields = {offset_type: Field(4), **_COFF_ADDRESSES.get(architecture, {})}

    def value_of(index: int, kind: int) -> int:
        symbol = symbols.entries.get(index)
        if symbol is None or not 0 < symbol.section <= len(places):
            return 0
        return symbol.value + (0 if kind == offset_type else places[symbol.section - 1])

    contents: _Contents = {}
    for header in headers:
        if (name := standard_name(header.name)) and name not in contents:
            stored = unpacked_by_name(header.name, part_of(data, header.offset, header.stored_size, name))
            rows = [(at, kind, value_of(index, kind)) for at, index, kind in relocation_records(data, header)]
            offsets, types, values = np.array(rows, np.int64).reshape(-1, 3).T
            contents[name] = relocated(name, stored, Patches(offsets, types, values, True), fields, "<")
    return contents, [(object_address(index), at) for index, at in enumerate(places)]


def _wasm_dwarf(image: Image, data: memoryview) -> tuple[_Contents, _Moves]:
    """Return the DWARF of a WebAssembly file, whose addresses of code count from the start of the code.

    An object's fields already hold what they would if it were linked alone.
    """
    contents: _Contents = {}
    moves = [(MEMORY_START, 0)]
    for section in wasm_sections.read_sections(data):
        if section.is_custom:
            if name := standard_name(section.name):
                contents.setdefault(name, data[section.content : section.end])
        elif section.name == "code":
            moves.append((section.start, 0))
        elif section.name == "data" and image.form == "object":
            segments = enumerate(wasm_sections.read_data(section.cursor(data)), 1)
            moves += ((object_address(number), segment.address or 0) for number, segment in segments)
    return contents, sorted(moves)

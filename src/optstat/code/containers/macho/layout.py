"""Work out where the sections and the linker's tables of a Mach-O file lie, in the file and in memory."""

from collections.abc import Iterator

from optstat.code.containers.image import Content, Section
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region, Segment
from optstat.code.containers.macho.tables import (
    LC_DATA_IN_CODE,
    LC_FUNCTION_STARTS,
    LC_SYMTAB,
    MH_OBJECT,
    MachOFile,
    SectionHeader,
)

_RELOCATION_BYTES = 8
_DYLD_INFO = [("[rebases]", 0, 1), ("[bindings]", 2, 1), ("[bindings]", 4, 1), ("[bindings]", 6, 1)]
_DYLD_INFO += [("[exports]", 8, 1)]
# For each load command, these are the tables that it points at: the row's name, the index of the word that
# has the table's offset, and the bytes of one of the entries that the next word counts.
_TABLES = {
    0xB: [("[indirect symbols]", 12, 4), ("[relocations]", 14, 8), ("[relocations]", 16, 8)],
    0x1D: [("[code signature]", 0, 1)],
    0x1E: [("[split info]", 0, 1)],
    0x22: _DYLD_INFO,
    0x80000022: _DYLD_INFO,
    LC_FUNCTION_STARTS: [("[function starts]", 0, 1)],
    LC_DATA_IN_CODE: [("[data in code]", 0, 1)],
    0x2E: [("[linker hints]", 0, 1)],
    0x80000033: [("[exports]", 0, 1)],
    0x80000034: [("[chained fixups]", 0, 1)],
}
_KINDS = {
    Content.CODE: Kind.CODE,
    Content.STUBS: Kind.CODE,
    Content.CONSTANT: Kind.DATA,
    Content.VARIABLE: Kind.DATA,
}


def macho_layout(file: MachOFile, sections: list[Section]) -> Layout:
    """Return the Layout of a Mach-O file, given the Image's Section for each of its section headers."""
    # __PAGEZERO only keeps addresses free, and allows no access.
    mapped = [] if file.type == MH_OBJECT else [each for each in file.segments if each.protection]

    def table(name: str, offset: int, size: int, kind: Kind = Kind.OTHER) -> Region:
        for segment in mapped:
            if 0 <= offset - segment.offset <= min(segment.file_size, segment.memory_size) - size:
                return Region(name, kind, offset, size, segment.address + offset - segment.offset, size)
        return Region(name, kind, offset, size)

    regions = [table(HEADERS, 0, file.headers_size)]
    for header, section in zip(file.sections, sections, strict=True):
        regions.append(region := _region(header, section))
        if size := header.relocation_count * _RELOCATION_BYTES:
            if region.kind is Kind.DEBUG:
                regions.append(table("[debug relocations]", header.relocations_offset, size, Kind.DEBUG))
            else:
                regions.append(table("[relocations]", header.relocations_offset, size))
    regions += (table(*place) for place in _linker_tables(file))
    return Layout(len(file.data), regions, [Segment(each.address, each.memory_size) for each in mapped])


def _region(header: SectionHeader, section: Section) -> Region:
    """Return the Region of one section."""
    if header.is_unwind_table:
        kind = Kind.UNWIND
    else:
        kind = Kind.DEBUG if header.segment == "__DWARF" else _KINDS.get(section.content, Kind.OTHER)
    loaded = 0 if header.is_for_tools else header.size
    zeroed = loaded if header.is_zeroed else 0
    return Region(header.full_name, kind, header.offset, len(section.data), section.address, loaded, zeroed)


def _linker_tables(file: MachOFile) -> Iterator[tuple[str, int, int]]:
    """Yield the name, the offset and the size of each table that a load command points at."""
    symbols = [("[symbols]", 0, file.symbol_bytes), ("[symbol names]", 2, 1)]
    for command, tables in ({LC_SYMTAB: symbols} | _TABLES).items():
        if words := file.fields(command, f"{tables[-1][1] + 2}I"):
            yield from ((name, words[at], words[at + 1] * width) for name, at, width in tables)

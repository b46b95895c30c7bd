"""Read COFF objects (Microsoft's PE format). Symbols have no sizes, and addends are stored in the code."""

import struct
from dataclasses import replace

from optstat.code.containers.image import (
    Binding,
    Content,
    Image,
    NoCodeError,
    Relocation,
    Section,
    Symbol,
    object_address,
    part_of,
    records,
)
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region
from optstat.code.containers.marks import COFF_ARCHITECTURES
from optstat.code.containers.windows.coff_tables import (
    EXTERNAL,
    STATIC,
    Entry,
    SectionHeader,
    SymbolTable,
    section_headers,
    symbol_table,
)
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

_BIG_OBJECT_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_MANY_RELOCATIONS = 0x01000000
_NO_DUPLICATES = 1

# By relocation type, this has the width of the field where it is not 4.
_WIDTHS = {"x86-64": {1: 8, 10: 2}, "i386": {10: 2}, "aarch64": {13: 2, 14: 8}}
# By PC-relative relocation type, this has how far past the field's start the distance is measured from.
_RELATIVE = {"x86-64": {4 + extra: 4 + extra for extra in range(6)}, "i386": {20: 4}, "aarch64": {17: 4}}
_ARM64_BRANCHES = (3, 15, 16)
_ARM64_PAGE, _ARM64_ADD_OFFSET, _ARM64_LOAD_OFFSET = 4, 6, 7
# By relocation type, these bits of an AArch64 instruction hold the addend.
_ARM64_ADDEND_BITS = {_ARM64_PAGE: 0x60FFFFE0, _ARM64_ADD_OFFSET: 0x3FFC00, _ARM64_LOAD_OFFSET: 0x3FFC00}
_PAGE_BYTES = 4096
_RELOCATION_LAYOUT = "<IIH"


def coff_tables(data: memoryview) -> tuple[str, list[SectionHeader], SymbolTable, int]:
    """Return a COFF object's architecture, sections and symbols, and the offset at which its headers end."""
    is_big = bytes(data[:4]) == b"\0\0\xff\xff"
    if is_big and data[12:28] != _BIG_OBJECT_CLASS:
        raise NoCodeError("an import stub or an LTO object holds no machine code")
    layout = "<6xH36xIII" if is_big else "<HH4xII4x"
    ((machine, section_count, symbols_start, symbol_count),) = records(data, layout, 0, 1, "the COFF header")
    architecture = COFF_ARCHITECTURES.get(machine, f"COFF machine {machine:#x}")
    symbols = symbol_table(data, symbols_start, symbol_count, architecture, is_big=is_big)
    headers, headers_end = section_headers(data, struct.calcsize(layout), section_count, symbols.strings)
    return architecture, headers, symbols, headers_end


def relocation_records(data: memoryview, header: SectionHeader) -> list[tuple[int, int, int]]:
    """Return the offset, the index of the symbol and the type of each relocation of a section."""
    count, skipped = _relocation_count(data, header)
    return records(data, _RELOCATION_LAYOUT, header.relocations_start, count, "the relocations")[skipped:]


def _relocation_count(data: memoryview, header: SectionHeader) -> tuple[int, int]:
    """Return how many records a section's relocations take, and how many of those are no relocation."""
    if header.flags & _MANY_RELOCATIONS:  # The first record holds their number, and counts itself.
        return records(data, "<I", header.relocations_start, 1, "the relocations")[0][0], 1
    return header.relocation_count, 0


def read_coff(data: memoryview) -> Image:
    """Return the Image of a COFF object, in the usual form or the one that /bigobj makes."""
    architecture, headers, symbols, headers_end = coff_tables(data)
    image = Image("coff", architecture, "object", [])
    regions = [Region(HEADERS, Kind.OTHER, 0, headers_end), *symbols.regions]
    for index, header in enumerate(headers):
        stored = (
            part_of(data, header.offset, header.stored_size, f"section '{header.name}'")
            if header.stored_size and not header.is_zeroed
            else data[:0]
        )
        section = Section(header.name, object_address(index), header.stored_size, stored, header.content)
        image.sections.append(section)
        loaded = section.size if header.is_loaded else 0
        zeroed = loaded if header.is_zeroed else 0
        regions += [
            Region(header.name, header.kind, header.offset, len(stored), section.address, loaded, zeroed),
            _add_relocations(image, data, header, symbols),
        ]
    image.layout = Layout(len(data), regions)
    _add_symbols(image, symbols)
    return image


def _add_relocations(image: Image, data: memoryview, header: SectionHeader, symbols: SymbolTable) -> Region:
    """Add the relocations of the image's last section, and return the Region that they take in the file."""
    section, start, (count, _) = image.sections[-1], header.relocations_start, _relocation_count(data, header)
    if section.content is not Content.OTHER and image.architecture in _WIDTHS:
        relocations = []
        for site, index, kind in relocation_records(data, header):
            if index not in symbols.entries:
                raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
            symbol = symbols.entries[index]
            relocations.append(_relocation(image.architecture, section, site, symbol, kind))
        if image.architecture == "aarch64" and section.content is Content.CODE:
            relocations = _with_whole_addends(relocations)
            image.sections[-1] = _without_addends(section, relocations)
        image.relocations += relocations
    size = count * struct.calcsize(_RELOCATION_LAYOUT)
    if header.kind is Kind.DEBUG:
        return Region("[debug relocations]", Kind.DEBUG, start, size)
    return Region("[relocations]", Kind.OTHER, start, size)


def _add_symbols(image: Image, symbols: SymbolTable) -> None:
    """Add the object's functions and variables to the image, and warn of symbols that lie in no section."""
    entries = symbols.entries.values()
    merged = {entry.section for entry in entries if entry.selection not in (None, 0, _NO_DUPLICATES)}
    strays = []
    for entry in entries:
        if entry.section > len(image.sections):
            strays.append(entry.name)
        elif entry.section > 0 and entry.storage in (EXTERNAL, STATIC) and entry.selection is None:
            _add_symbol(image, entry, is_merged=entry.section in merged)
        elif entry.section == 0 and entry.storage == EXTERNAL and entry.value:
            image.commons.append(Symbol(entry.name, 0, entry.value, Binding.GLOBAL, comdat=entry.name))
    if strays:
        image.warnings.append(f"left out symbols whose section the file does not have: {some_of(strays)}")


def _add_symbol(image: Image, entry: Entry, *, is_merged: bool) -> None:
    """Add a symbol to the image's functions or variables. A local label in code is left out.

    `is_merged` says that the linker keeps only one copy of the symbol's section.
    """
    section = image.sections[entry.section - 1]
    is_external = entry.storage == EXTERNAL
    symbol = Symbol(
        "" if entry.name.startswith((".L", "$SG", "$LN")) else entry.name,
        section.address + entry.value,
        0,
        entry.binding,
        comdat=entry.name if is_external and is_merged else None,
    )
    if section.content is not Content.CODE:
        image.variables.append(symbol)
    elif entry.is_function or is_external:
        image.functions.append(symbol)


def _relocation(architecture: str, section: Section, offset: int, symbol: Entry, kind: int) -> Relocation:
    """Return the Relocation that a COFF relocation entry of type `kind` against `symbol` describes.

    It applies at `offset` in `section`. The addend is read from the section's bytes at that offset, which is
    where COFF keeps it.
    """
    width = _WIDTHS[architecture].get(kind, 4)
    stored = section.number_at(offset, width)
    distance = _RELATIVE[architecture].get(kind, 0)
    if architecture == "aarch64" and section.content is Content.CODE:
        addend = _arm64_addend(kind, stored)
        width = 0
        is_plain = kind in _ARM64_BRANCHES
    else:
        addend = stored - distance
        is_plain = bool(distance)
    is_defined = symbol.section > 0
    return Relocation(
        section.address + offset,
        width,
        0 if is_plain else kind,
        None if is_defined else symbol.name,
        object_address(symbol.section - 1) + symbol.value if is_defined else 0,
        addend,
        symbol.selection is not None,
        bool(distance),
    )


def _with_whole_addends(relocations: list[Relocation]) -> list[Relocation]:
    """Return AArch64 relocations in which an offset within a page has the addend of the adrp that it follows.

    The add, load or store itself has room for only the lowest 12 bits.
    """

    def pairing(relocation: Relocation) -> tuple[str | None, int, int]:
        return relocation.external, relocation.base, relocation.addend % _PAGE_BYTES

    # The first adrp stands in until one has been passed, since a loop may be entered in its middle.
    addends = {pairing(each): each.addend for each in reversed(relocations) if each.kind == _ARM64_PAGE}
    whole = []
    for relocation in relocations:
        addend = relocation.addend
        if relocation.kind == _ARM64_PAGE:
            addends[pairing(relocation)] = addend
        elif relocation.kind in _ARM64_ADDEND_BITS:
            addend = addends.get(pairing(relocation), addend)
        whole.append(relocation._replace(addend=addend))
    return whole


def _without_addends(section: Section, relocations: list[Relocation]) -> Section:
    """Return a section of AArch64 code with zeros in place of the addends, which change when things move."""
    code = bytearray(section.data)
    for relocation in relocations:
        if bits := _ARM64_ADDEND_BITS.get(relocation.kind):
            offset = relocation.site - section.address
            struct.pack_into("<i", code, offset, section.number_at(offset, 4) & ~bits)
    return replace(section, data=memoryview(bytes(code)))


def _arm64_addend(kind: int, word: int) -> int:
    """Return the addend that the AArch64 instruction `word` holds for a relocation of type `kind`."""
    if kind == _ARM64_PAGE:
        addend = (word >> 29 & 3) | (word >> 3 & 0x1FFFFC)
        return addend - (addend >> 20 << 21)
    if kind == _ARM64_ADD_OFFSET:
        return word >> 10 & 0xFFF
    if kind == _ARM64_LOAD_OFFSET:
        is_quadword = word & 0x04800000 == 0x04800000
        scale = 4 if is_quadword else word >> 30 & 3
        return (word >> 10 & 0xFFF) << scale
    return 0

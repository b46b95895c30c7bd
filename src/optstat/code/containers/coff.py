"""Read COFF objects (Microsoft's PE format). Symbols have no sizes, and addends are stored in the code."""

import struct
from typing import NamedTuple

from optstat.code.containers.image import (
    Binding,
    Content,
    Image,
    NoCodeError,
    Relocation,
    Section,
    Symbol,
    name_text,
    object_address,
    part_of,
    records,
    string_at,
)
from optstat.model.errors import OptstatError

COFF_ARCHITECTURES = {0x8664: "x86-64", 0xAA64: "aarch64", 0x14C: "i386", 0x1C4: "arm"}
_BIG_OBJECT_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_EXECUTE, _WRITE, _UNINITIALISED, _MANY_RELOCATIONS = 0x20000000, 0x80000000, 0x80, 0x01000000
_NOT_LOADED = 0x02000000 | 0x800 | 0x200  # The flags mean discardable, removed, and for the linker only.
_EXTERNAL, _STATIC, _FUNCTION_TYPE, _NO_DUPLICATES = 2, 3, 0x20, 1

# By relocation type, this has the width of the field where it is not 4.
_WIDTHS = {"x86-64": {1: 8, 10: 2}, "i386": {10: 2}, "aarch64": {13: 2, 14: 8}}
# By PC-relative relocation type, this has how far past the field's start the distance is measured from.
_RELATIVE = {"x86-64": {4 + extra: 4 + extra for extra in range(6)}, "i386": {20: 4}, "aarch64": {17: 4}}
_ARM64_BRANCHES = (3, 15, 16)
_ARM64_PAGE, _ARM64_ADD_OFFSET, _ARM64_LOAD_OFFSET = 4, 6, 7
_RELOCATION_LAYOUT = "<IIH"


class _Entry(NamedTuple):
    """An _Entry is one symbol of a COFF symbol table."""

    name: str
    value: int
    section: int  # Sections count from 1, and a symbol in no section has a lower number.
    is_function: bool
    storage: int
    selection: int | None  # Only a section's own symbol has this. It says how the linker treats copies.


def read_coff(data: memoryview) -> Image:
    """Return the Image of a COFF object, in the usual form or the one that /bigobj makes."""
    if bytes(data[:4]) != b"\0\0\xff\xff":
        header, symbol_layout = "<HH4xII4x", "<8sIhHBB"
    elif data[12:28] == _BIG_OBJECT_CLASS:
        header, symbol_layout = "<6xH36xIII", "<8sIiHBB"
    else:
        raise NoCodeError("an import stub or an LTO object holds no machine code")
    ((machine, section_count, symbols_start, symbol_count),) = records(data, header, 0, 1, "the COFF header")
    architecture = COFF_ARCHITECTURES.get(machine, f"COFF machine {machine:#x}")
    strings_start = symbols_start + symbol_count * struct.calcsize(symbol_layout)
    ((strings_size,),) = records(data, "<I", strings_start, 1, "the end of the symbol table")
    strings = bytes(part_of(data, strings_start, strings_size, "the string table"))
    entries = _entries(data, symbol_layout, symbols_start, symbol_count, strings, architecture)

    image = Image("coff", architecture, "object", [])
    headers = records(data, "<8s8xIII4xH2xI", struct.calcsize(header), section_count, "the section table")
    for index, (name, size, offset, relocations_start, count, flags) in enumerate(headers):
        section = _section(data, _section_name(name, strings), index, size, offset, flags)
        image.sections.append(section)
        if flags & _MANY_RELOCATIONS:  # The first record holds their number, and counts itself.
            ((count,),) = records(data, "<I", relocations_start, 1, "the relocations")
            relocations_start += struct.calcsize(_RELOCATION_LAYOUT)
            count -= 1
        if section.content is not Content.OTHER and architecture in _WIDTHS:
            for site, symbol, kind in records(
                data, _RELOCATION_LAYOUT, relocations_start, count, "the relocations"
            ):
                if symbol not in entries:
                    raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
                image.relocations.append(_relocation(architecture, section, site, entries[symbol], kind))

    merged = {entry.section for entry in entries.values() if entry.selection not in (None, 0, _NO_DUPLICATES)}
    for entry in entries.values():
        if entry.section > section_count:
            raise OptstatError(
                f"damaged: symbol '{entry.name}' is in section {entry.section} of {section_count}"
            )
        if entry.section > 0 and entry.storage in (_EXTERNAL, _STATIC) and entry.selection is None:
            _add_symbol(image, entry, is_merged=entry.section in merged)
    return image


def _entries(
    data: memoryview, layout: str, start: int, count: int, strings: bytes, architecture: str
) -> dict[int, _Entry]:
    """Return the symbols of a COFF symbol table by their index, skipping its auxiliary records.

    The table has `count` records of the `struct` format `layout`, from the offset `start` in `data`. Long
    names are looked up in the string table `strings`. If `architecture` is i386, a name loses its leading
    underscore.
    """
    table = records(data, layout, start, count, "the symbol table")
    entries = {}
    index = 0
    while index < count:
        raw, value, section, kind, storage, extra_records = table[index]
        is_long = raw.startswith(bytes(4))
        name = (
            string_at(strings, int.from_bytes(raw[4:], "little")) if is_long else name_text(raw.rstrip(b"\0"))
        )
        selection = None
        if storage == _STATIC and kind != _FUNCTION_TYPE and extra_records:
            ((selection,),) = records(
                data, "<14xB", start + (index + 1) * struct.calcsize(layout), 1, "a symbol"
            )
        name = name.removeprefix("_") if architecture == "i386" else name
        entries[index] = _Entry(name, value, section, kind == _FUNCTION_TYPE, storage, selection)
        index += 1 + extra_records
    return entries


def _section_name(raw: bytes, strings: bytes) -> str:
    """Return a section's name from its header's field, where `/123` means an offset in the string table."""
    name = raw.rstrip(b"\0")
    return (
        string_at(strings, int(name[1:])) if name.startswith(b"/") and name[1:].isdigit() else name_text(name)
    )


def _section(data: memoryview, name: str, index: int, size: int, offset: int, flags: int) -> Section:
    """Return the Image's Section for the fields of one COFF section header."""
    if flags & _EXECUTE and not flags & _UNINITIALISED:
        content = Content.CODE
    elif flags & _NOT_LOADED or name.startswith((".xdata", ".pdata", ".eh_frame", ".gcc_except_table")):
        content = Content.OTHER
    else:
        content = Content.VARIABLE if flags & _WRITE else Content.CONSTANT
    is_stored = size and not flags & _UNINITIALISED
    stored = part_of(data, offset, size, f"section '{name}'") if is_stored else data[:0]
    return Section(name, object_address(index), size, stored, content)


def _add_symbol(image: Image, entry: _Entry, *, is_merged: bool) -> None:
    """Add a symbol to the image's functions or variables. A local label in code is left out.

    `is_merged` says that the linker keeps only one copy of the symbol's section.
    """
    section = image.sections[entry.section - 1]
    is_external = entry.storage == _EXTERNAL
    symbol = Symbol(
        "" if entry.name.startswith((".L", "$SG", "$LN")) else entry.name,
        section.address + entry.value,
        0,
        Binding.GLOBAL if is_external else Binding.LOCAL,
        comdat=entry.name if is_external and is_merged else None,
    )
    if section.content is not Content.CODE:
        image.variables.append(symbol)
    elif entry.is_function or is_external:
        image.functions.append(symbol)


def _relocation(architecture: str, section: Section, offset: int, symbol: _Entry, kind: int) -> Relocation:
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

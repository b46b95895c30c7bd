"""COFF objects. Symbols have no sizes, and addends are stored in the code."""

import io
import struct
from typing import Any

import lief

from optstat.code.image import (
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
)
from optstat.model.errors import OptstatError

_ARCHITECTURES = {0x8664: "x86-64", 0xAA64: "aarch64", 0x14C: "i386", 0x1C4: "arm"}
_BIG_OBJECT_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_EXECUTE, _WRITE, _UNINITIALISED = 0x20000000, 0x80000000, 0x80
_NOT_LOADED = 0x02000000 | 0x800 | 0x200  # discardable, removed, or information for the linker
_EXTERNAL, _STATIC = lief.COFF.Symbol.STORAGE_CLASS.EXTERNAL, lief.COFF.Symbol.STORAGE_CLASS.STATIC
_NOT_MERGED = lief.COFF.AuxiliarySectionDefinition.COMDAT_SELECTION.NODUPLICATES

# Relocation types (PE format, "Type Indicators"): the width of the field, where it is not 4.
_WIDTHS = {"x86-64": {1: 8, 10: 2}, "i386": {10: 2}, "aarch64": {13: 2, 14: 8}}
# ... and for PC-relative ones, how far from the field's start the distance is measured.
_RELATIVE = {"x86-64": {4 + extra: 4 + extra for extra in range(6)}, "i386": {20: 4}, "aarch64": {17: 4}}
_ARM64_BRANCHES, _ARM64_PAGE, _ARM64_LOW_BITS = (3, 15, 16), 4, (6, 7)


def read_coff(data: memoryview) -> Image:
    architecture = _ARCHITECTURES.get(_checked_machine(data), "an unknown COFF machine")
    lief.logging.disable()
    binary = lief.COFF.parse(io.BytesIO(data))
    if binary is None:
        raise OptstatError("damaged: its COFF tables cannot be read")
    headers = list(binary.sections)
    image = Image("coff", architecture, "object", [_section(data, h, i) for i, h in enumerate(headers)])
    for entry in binary.symbols:
        if entry.section_idx > len(headers):
            raise OptstatError(f"damaged: a symbol is in section {entry.section_idx} of {len(headers)}")
        if entry.section_idx > 0 and entry.storage_class in (_EXTERNAL, _STATIC) and not _is_section(entry):
            _add_symbol(image, entry, headers[entry.section_idx - 1])
    for header, section in zip(headers, image.sections, strict=True):
        if section.content is not Content.OTHER and architecture in _WIDTHS:
            image.relocations += [_relocation(architecture, section, entry) for entry in header.relocations]
    return image


def _checked_machine(data: memoryview) -> int:
    """The machine, once the symbol and string tables are known to be whole."""
    if bytes(data[:4]) != b"\0\0\xff\xff":
        machine, symbols, count = struct.unpack("<H6xII", part_of(data, 0, 16, "the COFF header"))
        symbol_size = 18
    elif data[12:28] == _BIG_OBJECT_CLASS:
        machine, symbols, count = struct.unpack("<6xH40xII", part_of(data, 0, 56, "the COFF header"))
        symbol_size = 20
    else:
        raise NoCodeError("an import stub or an LTO object holds no machine code")
    strings = symbols + count * symbol_size
    (strings_size,) = struct.unpack("<I", part_of(data, strings, 4, "the end of the symbol table"))
    part_of(data, strings, strings_size, "the string table")
    return int(machine)


def _section(data: memoryview, header: Any, index: int) -> Section:
    name = name_text(header.coff_string.string if header.coff_string else header.name)
    flags, size = header.characteristics, header.sizeof_raw_data
    if flags & _EXECUTE:
        content = Content.CODE
    elif flags & _NOT_LOADED or name.startswith((".xdata", ".pdata", ".eh_frame", ".gcc_except_table")):
        content = Content.OTHER
    else:
        content = Content.VARIABLE if flags & _WRITE else Content.CONSTANT
    is_stored = size and not flags & _UNINITIALISED
    stored = part_of(data, header.pointerto_raw_data, size, f"section '{name}'") if is_stored else data[:0]
    return Section(name, object_address(index), size, stored, content)


def _is_section(entry: Any) -> bool:
    return bool(entry.storage_class == _STATIC and not entry.is_function and len(entry.auxiliary_symbols))


def _name(architecture: str, entry: Any) -> str:
    name = name_text(entry.name)
    return name.removeprefix("_") if architecture == "i386" else name


def _add_symbol(image: Image, entry: Any, header: Any) -> None:
    section = image.sections[entry.section_idx - 1]
    name, is_external, comdat = (
        _name(image.architecture, entry),
        entry.storage_class == _EXTERNAL,
        header.comdat_info,
    )
    symbol = Symbol(
        "" if name.startswith((".L", "$SG", "$LN")) else name,
        section.address + entry.value,
        0,
        Binding.GLOBAL if is_external else Binding.LOCAL,
        comdat=name if is_external and comdat and comdat.kind != _NOT_MERGED else None,
    )
    if section.content is not Content.CODE:
        image.variables.append(symbol)
    elif entry.is_function or is_external:
        image.functions.append(symbol)


def _relocation(architecture: str, section: Section, entry: Any) -> Relocation:
    symbol, kind = entry.symbol, int(getattr(entry.type, "value", entry.type)) & 0xFFFF
    if symbol is None:
        raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
    width = _WIDTHS[architecture].get(kind, 4)
    stored = int.from_bytes(
        part_of(section.data, entry.address, width, "a relocated field"), "little", signed=True
    )
    distance = _RELATIVE[architecture].get(kind, 0)
    addend, is_plain = stored - distance, bool(distance)
    if architecture == "aarch64" and section.content is Content.CODE:
        addend, width, is_plain = _arm64_addend(kind, stored), 0, kind in _ARM64_BRANCHES
    is_defined = symbol.section_idx > 0
    return Relocation(
        section.address + entry.address,
        width,
        0 if is_plain else kind,
        None if is_defined else _name(architecture, symbol),
        object_address(symbol.section_idx - 1) + symbol.value if is_defined else 0,
        addend,
        _is_section(symbol),
        bool(distance),
    )


def _arm64_addend(kind: int, word: int) -> int:
    if kind == _ARM64_PAGE:
        addend = (word >> 29 & 3) | (word >> 3 & 0x1FFFFC)
        return addend - (addend >> 20 << 21)
    if kind in _ARM64_LOW_BITS:
        is_quadword = word & 0x04800000 == 0x04800000
        scale = 0 if kind == _ARM64_LOW_BITS[0] else 4 if is_quadword else word >> 30 & 3
        return (word >> 10 & 0xFFF) << scale
    return 0

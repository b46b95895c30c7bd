"""Mach-O objects. Symbols have no sizes, and addends are stored in the code."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import lief

from optstat.code.image import (
    Binding,
    Content,
    Image,
    Relocation,
    Section,
    Symbol,
    name_text,
    object_address,
    part_of,
)
from optstat.model.errors import OptstatError

_ARCHITECTURES = {0x01000007: "x86-64", 0x0100000C: "aarch64"}
_MH_OBJECT = 1
_HAS_INSTRUCTIONS = 0x80000400
_ZEROFILL, _CSTRINGS, _LITERAL_SIZES = (1, 12, 18), 2, {3: 4, 4: 8, 14: 16}
_N_STAB, _N_TYPE, _N_SECT, _N_EXT, _N_WEAK_DEF = 0xE0, 0x0E, 0x0E, 1, 0x80
_ARM64_ADDEND = 10
_PLAIN = {"x86-64": {1, 2, 6, 7, 8}, "aarch64": {2}}
_SUBTRACTOR = {"x86-64": 5, "aarch64": 1}


def read_macho(data: memoryview) -> Image:
    _, cpu, _, file_type, _, commands_size = struct.unpack("<6I", part_of(data, 0, 24, "the Mach-O header"))
    if file_type != _MH_OBJECT:
        raise OptstatError("a linked Mach-O file; optstat reads Mach-O objects, and ELF of every kind")
    part_of(data, 32, commands_size, "the load commands")
    lief.logging.disable()
    parsed = lief.MachO.parse(io.BytesIO(data))
    binary = parsed.at(0) if parsed else None
    if binary is None:
        raise OptstatError("damaged: its Mach-O load commands cannot be read")
    if table := binary.symbol_command:
        part_of(data, table.symbol_offset, 16 * table.numberof_symbols, "the symbol table")
        part_of(data, table.strings_offset, table.strings_size, "the string table")

    headers = list(binary.sections)
    sections = [_section(data, header, index) for index, header in enumerate(headers)]
    # What turns an address of the file into one of the Image, for each section.
    shifts = [
        section.address - header.virtual_address for section, header in zip(sections, headers, strict=True)
    ]
    image = Image("macho", _ARCHITECTURES.get(cpu, f"Mach-O CPU {cpu:#x}"), "object", sections)
    targets = [_add_symbol(image, entry, shifts) for entry in binary.symbols]
    for header, section, shift in zip(headers, sections, shifts, strict=True):
        if section.content is not Content.OTHER and image.architecture in _PLAIN:
            records = part_of(
                data, header.relocation_offset, 8 * header.numberof_relocations, "the relocations"
            )
            image.relocations += _relocations(image.architecture, records, section, shifts, shift, targets)
        if section.content is Content.CODE and binary.data_in_code:
            starts = ((entry.offset + shift, entry.length) for entry in binary.data_in_code.entries)
            image.data_in_code += [
                (at, at + size) for at, size in starts if 0 <= at - section.address < section.size
            ]
    return image


def _section(data: memoryview, header: Any, index: int) -> Section:
    name, kind = name_text(header.name), int(getattr(header.type, "value", header.type))
    if int(header.flags) & _HAS_INSTRUCTIONS:
        content = Content.CODE
    elif header.segment_name in ("__DWARF", "__LD", "__LLVM") or name in ("__eh_frame", "__gcc_except_tab"):
        content = Content.OTHER
    else:
        content = (
            Content.CONSTANT if header.segment_name == "__TEXT" or name == "__const" else Content.VARIABLE
        )
    stored = data[:0] if kind in _ZEROFILL else part_of(data, header.offset, header.size, f"section '{name}'")
    entry_size = 1 if kind == _CSTRINGS else _LITERAL_SIZES.get(kind, 0)
    return Section(name, object_address(index), header.size, stored, content, entry_size, kind == _CSTRINGS)


def _add_symbol(image: Image, entry: Any, shifts: list[int]) -> str | int:
    """Returns what a relocation means by the symbol: an address, or the name of an undefined one."""
    raw_name, index = name_text(entry.name), entry.numberof_sections - 1
    name = raw_name.removeprefix("_")
    if entry.raw_type & _N_STAB or entry.raw_type & _N_TYPE != _N_SECT:
        return name
    if not 0 <= index < len(shifts):
        raise OptstatError(f"damaged: symbol '{name}' is in section {index + 1} of {len(shifts)}")
    is_external, is_weak = entry.raw_type & _N_EXT, entry.description & _N_WEAK_DEF
    symbol = Symbol(
        "" if not is_external and raw_name.startswith(("l", "L")) else name,
        entry.value + shifts[index],
        0,
        Binding.LOCAL if not is_external else Binding.WEAK if is_weak else Binding.GLOBAL,
        comdat=name if is_external and is_weak else None,
    )
    (image.functions if image.sections[index].content is Content.CODE else image.variables).append(symbol)
    return symbol.address


def _relocations(
    architecture: str,
    records: memoryview,
    section: Section,
    shifts: list[int],
    shift: int,
    targets: list[str | int],
) -> Iterator[Relocation]:
    carried = 0
    for offset, packed in struct.iter_unpack("<iI", records):
        number, is_relative, width = packed & 0xFFFFFF, bool(packed >> 24 & 1), 1 << (packed >> 25 & 3)
        is_symbol, kind = packed >> 27 & 1, packed >> 28
        if architecture == "aarch64" and kind == _ARM64_ADDEND:
            carried = number - (number >> 23 << 24)
            continue
        if number - (not is_symbol) not in range(len(targets) if is_symbol else len(shifts)):
            raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
        site = section.address + offset
        in_instruction = architecture == "aarch64" and section.content is Content.CODE
        stored = int.from_bytes(
            part_of(section.data, offset, width, "a relocated field"), "little", signed=True
        )
        addend, width, carried = (carried, 0, 0) if in_instruction else (stored, width, 0)
        from_site = is_relative and not in_instruction
        if is_symbol:
            target = targets[number]
            addend -= 4 * from_site
        else:
            # The field holds what it would if the file were loaded at its own addresses.
            target = object_address(number - 1)
            addend += shifts[number - 1] - target + (site - shift) * from_site
        if kind == _SUBTRACTOR[architecture]:
            continue  # the other half of a difference of two labels names the one that matters
        external, base = (target, 0) if isinstance(target, str) else (None, target)
        canonical_kind = 0 if kind in _PLAIN[architecture] else kind + 1
        yield Relocation(site, width, canonical_kind, external, base, addend, not is_symbol, from_site)

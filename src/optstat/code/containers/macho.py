"""64-bit Mach-O objects (<mach-o/loader.h>). Symbols have no sizes, and addends are stored in the code."""

from collections.abc import Iterator
from typing import NamedTuple

from optstat.code.containers.image import (
    Binding,
    Content,
    Image,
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

_ARCHITECTURES = {0x01000007: "x86-64", 0x0100000C: "aarch64"}
_MH_OBJECT = 1
_LC_SYMTAB, _LC_SEGMENT_64, _LC_DATA_IN_CODE = 0x2, 0x19, 0x29
_HAS_INSTRUCTIONS = 0x80000400
_ZEROFILL, _CSTRINGS, _LITERAL_SIZES = (1, 12, 18), 2, {3: 4, 4: 8, 14: 16}
_N_STAB, _N_TYPE, _N_SECT, _N_EXT, _N_WEAK_DEF = 0xE0, 0x0E, 0x0E, 1, 0x80
_ARM64_ADDEND = 10
_PLAIN = {"x86-64": {1, 2, 6, 7, 8}, "aarch64": {2}}
_SUBTRACTOR = {"x86-64": 5, "aarch64": 1}


class _Header(NamedTuple):
    name: bytes
    segment: bytes
    address: int
    size: int
    offset: int
    relocations_offset: int
    relocation_count: int
    flags: int


def read_macho(data: memoryview) -> Image:
    ((cpu, file_type, command_count),) = records(data, "<4xI4xII12x", 0, 1, "the Mach-O header")
    if file_type != _MH_OBJECT:
        raise OptstatError("a linked Mach-O file; optstat reads Mach-O objects, and ELF of every kind")
    headers: list[_Header] = []
    symbols, strings, islands, offset = [], b"", [], 32
    for _ in range(command_count):
        ((command, size),) = records(data, "<II", offset, 1, "a load command")
        if size < 8:
            raise OptstatError(f"damaged: the load command at byte {offset:,} has no size")
        if command == _LC_SEGMENT_64:
            ((count,),) = records(data, "<I", offset + 64, 1, "a segment")
            headers += map(
                _Header._make, records(data, "<16s16sQQI4xIII12x", offset + 72, count, "the sections")
            )
        elif command == _LC_SYMTAB:
            ((start, count, strings_start, strings_size),) = records(
                data, "<4I", offset + 8, 1, "a load command"
            )
            symbols = records(data, "<IBBHQ", start, count, "the symbol table")
            strings = bytes(part_of(data, strings_start, strings_size, "the string table"))
        elif command == _LC_DATA_IN_CODE:
            ((start, length),) = records(data, "<II", offset + 8, 1, "a load command")
            islands = records(data, "<IH2x", start, length // 8, "the list of data in code")
        offset += size

    sections = [_section(data, header, index) for index, header in enumerate(headers)]
    # What turns an address of the file into one of the Image, for each section.
    shifts = [section.address - header.address for section, header in zip(sections, headers, strict=True)]
    image = Image("macho", _ARCHITECTURES.get(cpu, f"Mach-O CPU {cpu:#x}"), "object", sections)
    targets = [_add_symbol(image, shifts, string_at(strings, name), *rest) for name, *rest in symbols]
    for header, section, shift in zip(headers, sections, shifts, strict=True):
        if section.content is not Content.OTHER and image.architecture in _PLAIN:
            entries = records(
                data, "<iI", header.relocations_offset, header.relocation_count, "the relocations"
            )
            image.relocations += _relocations(image.architecture, entries, section, shifts, shift, targets)
        if section.content is Content.CODE:
            inside = ((at + shift, size) for at, size in islands if 0 <= at - header.address < header.size)
            image.data_in_code += [(at, at + size) for at, size in inside]
    return image


def _section(data: memoryview, header: _Header, index: int) -> Section:
    name, segment = (name_text(text.rstrip(b"\0")) for text in (header.name, header.segment))
    kind = header.flags & 0xFF
    if header.flags & _HAS_INSTRUCTIONS and kind not in _ZEROFILL:
        content = Content.CODE
    elif segment in ("__DWARF", "__LD", "__LLVM") or name in ("__eh_frame", "__gcc_except_tab"):
        content = Content.OTHER
    else:
        content = Content.CONSTANT if segment == "__TEXT" or name == "__const" else Content.VARIABLE
    stored = data[:0] if kind in _ZEROFILL else part_of(data, header.offset, header.size, f"section '{name}'")
    entry_size = 1 if kind == _CSTRINGS else _LITERAL_SIZES.get(kind, 0)
    return Section(name, object_address(index), header.size, stored, content, entry_size, kind == _CSTRINGS)


def _add_symbol(
    image: Image, shifts: list[int], raw_name: str, kind: int, section: int, description: int, value: int
) -> str | int:
    """Returns what a relocation means by the symbol: an address, or the name of an undefined one."""
    name = raw_name.removeprefix("_")
    if kind & _N_STAB or kind & _N_TYPE != _N_SECT:
        return name
    if not 0 < section <= len(shifts):
        raise OptstatError(f"damaged: symbol '{name}' is in section {section} of {len(shifts)}")
    is_external, is_weak = kind & _N_EXT, description & _N_WEAK_DEF
    symbol = Symbol(
        "" if not is_external and raw_name.startswith(("l", "L")) else name,
        value + shifts[section - 1],
        0,
        Binding.LOCAL if not is_external else Binding.WEAK if is_weak else Binding.GLOBAL,
        comdat=name if is_external and is_weak else None,
    )
    is_code = image.sections[section - 1].content is Content.CODE
    (image.functions if is_code else image.variables).append(symbol)
    return symbol.address


def _relocations(
    architecture: str,
    entries: list[tuple[int, int]],
    section: Section,
    shifts: list[int],
    shift: int,
    targets: list[str | int],
) -> Iterator[Relocation]:
    carried = 0
    for offset, packed in entries:
        number, is_relative, width = packed & 0xFFFFFF, bool(packed >> 24 & 1), 1 << (packed >> 25 & 3)
        is_symbol, kind = packed >> 27 & 1, packed >> 28
        if architecture == "aarch64" and kind == _ARM64_ADDEND:
            carried = number - (number >> 23 << 24)
            continue
        if kind == _SUBTRACTOR[architecture]:
            continue  # the other half of a difference of two labels names the one that matters
        if number - (not is_symbol) not in range(len(targets) if is_symbol else len(shifts)):
            raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
        site = section.address + offset
        in_instruction = architecture == "aarch64" and section.content is Content.CODE
        addend, width, carried = (
            (carried, 0, 0) if in_instruction else (section.number_at(offset, width), width, 0)
        )
        from_site = is_relative and not in_instruction
        if is_symbol:
            target = targets[number]
            addend -= 4 * from_site
        else:
            # The field holds what it would if the file were loaded at its own addresses.
            target = object_address(number - 1)
            addend += shifts[number - 1] - target + (site - shift) * from_site
        external, base = (target, 0) if isinstance(target, str) else (None, target)
        canonical_kind = 0 if kind in _PLAIN[architecture] else kind + 1
        yield Relocation(site, width, canonical_kind, external, base, addend, not is_symbol, from_site)

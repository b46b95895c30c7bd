"""Read 64-bit Mach-O objects (<mach-o/loader.h>). Symbols have no sizes, and addends are stored in
the code.
"""

from collections.abc import Iterator
from typing import NamedTuple

from optstat.code.containers.image import (
    FIELD_BYTES,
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
_FILE_HEADER_BYTES = 32
_LC_SYMTAB, _LC_SEGMENT_64, _LC_DATA_IN_CODE = 0x2, 0x19, 0x29
_HAS_INSTRUCTIONS = 0x80000400
# These are section types: zeroed memory, C strings, and pools of literals with the size of one literal.
_ZEROFILL = (1, 12, 18)
_CSTRINGS = 2
_LITERAL_SIZES = {3: 4, 4: 8, 14: 16}
_N_STAB, _N_TYPE, _N_SECT, _N_EXT, _N_WEAK_DEF = 0xE0, 0x0E, 0x0E, 1, 0x80
# These are relocation types. The plain ones are branches and PC-relative addresses.
_ARM64_ADDEND = 10
_PLAIN = {"x86-64": {1, 2, 6, 7, 8}, "aarch64": {2}}
_SUBTRACTOR = {"x86-64": 5, "aarch64": 1}


class _Header(NamedTuple):
    """A _Header holds the fields of one Mach-O section header."""

    name: bytes
    segment: bytes
    address: int
    size: int
    offset: int
    relocations_offset: int
    relocation_count: int
    flags: int


def read_macho(data: memoryview) -> Image:
    """Return the Image of a 64-bit Mach-O object. A linked file is an error."""
    ((cpu, file_type, command_count),) = records(data, "<4xI4xII12x", 0, 1, "the Mach-O header")
    if file_type != _MH_OBJECT:
        raise OptstatError("a linked Mach-O file; optstat reads Mach-O objects, and ELF of every kind")
    headers: list[_Header] = []
    symbols = []
    strings = b""
    islands = []  # Each is the address and the size of some data among the code.
    offset = _FILE_HEADER_BYTES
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
    # Adding a section's shift turns an address of the file into one of the Image.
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
    """Return the Image's Section for the Mach-O section with this header and index."""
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
    """Add a Mach-O symbol to the image's functions or variables, and return its address in the image.

    A symbol that no section of the file defines is not added, and its name is returned instead. `shifts` has,
    for each section, the amount to add to an address in the file to get the address in the image. The other
    arguments are the fields of the symbol's `nlist` entry.
    """
    name = raw_name.removeprefix("_")
    if kind & _N_STAB or kind & _N_TYPE != _N_SECT:
        return name
    if not 0 < section <= len(shifts):
        raise OptstatError(f"damaged: symbol '{name}' is in section {section} of {len(shifts)}")
    is_external = kind & _N_EXT
    is_weak = description & _N_WEAK_DEF
    if not is_external:
        binding = Binding.LOCAL
    elif is_weak:
        binding = Binding.WEAK
    else:
        binding = Binding.GLOBAL
    symbol = Symbol(
        "" if not is_external and raw_name.startswith(("l", "L")) else name,
        value + shifts[section - 1],
        0,
        binding,
        comdat=name if is_external and is_weak else None,
    )
    if image.sections[section - 1].content is Content.CODE:
        image.functions.append(symbol)
    else:
        image.variables.append(symbol)
    return symbol.address


def _relocations(
    architecture: str,
    entries: list[tuple[int, int]],
    section: Section,
    shifts: list[int],
    shift: int,
    targets: list[str | int],
) -> Iterator[Relocation]:
    """Convert the raw Mach-O relocation entries of `section`, and yield them as Relocations.

    Each of `entries` is an offset in the section and a word of packed bit fields. An entry that only supplies
    an addend or a subtracted label yields nothing. `targets[i]` is the address of symbol i, or its name if it
    is undefined.

    optstat gives the sections new addresses. `shifts[i]` is how far section i was moved, and `shift` is how
    far `section` was moved.
    """
    carried = 0  # On AArch64 an addend has an entry of its own, just before the one that it belongs to.
    for offset, packed in entries:
        number = packed & 0xFFFFFF  # This is the index of a symbol, or the number of a section from 1.
        is_relative = bool(packed >> 24 & 1)
        width = 1 << (packed >> 25 & 3)
        is_symbol = packed >> 27 & 1
        kind = packed >> 28
        if architecture == "aarch64" and kind == _ARM64_ADDEND:
            carried = number - (number >> 23 << 24)
            continue
        if kind == _SUBTRACTOR[architecture]:
            continue  # In a difference of two labels, the other entry names the one that matters.
        if number not in (range(len(targets)) if is_symbol else range(1, len(shifts) + 1)):
            raise OptstatError(f"damaged: a relocation in section '{section.name}' refers to nothing")
        site = section.address + offset
        in_instruction = architecture == "aarch64" and section.content is Content.CODE
        if in_instruction:
            addend = carried
            width = 0
        else:
            addend = section.number_at(offset, width)
        carried = 0
        from_site = is_relative and not in_instruction
        if is_symbol:
            target = targets[number]
            if from_site:
                addend -= FIELD_BYTES
        else:
            # The field holds what it would if the file were loaded at its own addresses.
            target = object_address(number - 1)
            addend += shifts[number - 1] - target
            if from_site:
                addend += site - shift
        external, base = (target, 0) if isinstance(target, str) else (None, target)
        canonical_kind = 0 if kind in _PLAIN[architecture] else kind + 1
        yield Relocation(site, width, canonical_kind, external, base, addend, not is_symbol, from_site)

"""Turn the tables of an ELF file into an Image."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.arm import add_arm_details
from optstat.code.containers.elf.contents import content_of
from optstat.code.containers.elf.layout import elf_layout
from optstat.code.containers.elf.tables import ElfFile, SectionHeader, SymbolTable
from optstat.code.containers.image import (
    GLOBAL_SCOPE,
    LTO_REASON,
    Binding,
    Content,
    Image,
    NoCodeError,
    Relocation,
    Section,
    Symbol,
    object_address,
    part_of,
)
from optstat.code.containers.unwind import frame_ranges
from optstat.model.errors import OptstatError
from optstat.model.text.wording import some_of

_ARCHITECTURES = {
    3: "i386",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390",
    40: "arm",
    62: "x86-64",
    183: "aarch64",
    190: "cuda",
    224: "amdgpu",
    243: "riscv{bits}",
    247: "bpf",
    258: "loongarch",
}

# The numbers are relocation types, from each processor's ABI. These ones store the distance from their site.
_FROM_SITE = {
    "x86-64": {2, 4, 9, 13, 15, 19, 20, 22, 24, 26, 34, 41, 42},
    "i386": {2, 4},
    "aarch64": {260, 261, 314},
}
# These ones are plain branches and PC-relative addresses. Relocations are read only for the architectures
# that are listed here, so every architecture whose code is hashed needs an entry, if only an empty one.
_PLAIN = {"x86-64": {2, 4}, "i386": {2, 4}, "aarch64": {273, 274, 279, 280, 282, 283}}
_PLAIN |= {name: set() for name in ("arm", "riscv32", "riscv64", "cuda", "amdgpu")}

_FUNCTION_TYPES = (elf.STT_FUNC, elf.STT_IFUNC)
_MAPPING_SYMBOL = re.compile(r"\$([adtx])(\..*|rv.*)?")
_SPLIT_PIECE = re.compile(r".+\.(cold|eh|__part\.\d+)")  # LLVM gives these a size, and no type.
_MADE_UP_LABEL = re.compile(r"\.L|\.str\b|anon\.[0-9a-f]{32}\.")


def read_elf(data: memoryview, symbols_from: ElfFile | None = None) -> Image:
    """Return the Image of an ELF object, executable or shared library. Raise NoCodeError if it has no code.

    A linked file takes its symbols from its debug file `symbols_from`, if that has any.
    """
    file = ElfFile(data)
    if file.type not in (elf.ET_REL, elf.ET_EXEC, elf.ET_DYN):
        raise NoCodeError("an ELF file that is no object, executable or shared library")
    naming = symbols_from if symbols_from and symbols_from.find(elf.SHT_SYMTAB) else file
    full_table = naming.find(elf.SHT_SYMTAB)
    symbols = naming.symbols(full_table or file.find(elf.SHT_DYNSYM))
    _raise_if_without_code(file, symbols)

    is_object = file.type == elf.ET_REL
    bases = [object_address(i) if is_object else header.address for i, header in enumerate(file.sections)]
    addresses = (symbols.value + (np.array(bases)[symbols.section] if is_object else 0)).tolist()
    linked_form: Literal["linked", "stripped"] = "linked" if full_table else "stripped"
    image = Image(
        "elf",
        _ARCHITECTURES.get(file.machine, f"ELF machine {file.machine}").format(bits=file.bits),
        "object" if is_object else linked_form,
        [
            _section(file, header, base)
            for header, base in zip(file.sections, bases, strict=True)
            if _is_loaded(header)
        ],
        fixed_addresses=file.type == elf.ET_EXEC,
        layout=elf_layout(file, bases),
    )
    if not file.has_section_table:
        image.warnings.append("it has no table of sections, so whole segments count as its text and its data")
    starts = bases if is_object else [header.address for header in naming.sections]
    _add_symbols(image, naming, symbols, addresses, starts)
    _add_symbols_of_no_section(image, symbols)
    frame_starts: dict[int, int] = {}
    for header in _relocation_sections(file) if image.architecture in _PLAIN else ():
        if not is_object:
            _add_slots(image, file, header)
            continue
        relocations = _relocations(image, file, header, bases[header.info], symbols, addresses)
        if file.sections[header.info].name == ".eh_frame":
            frame_starts |= {
                relocation.site: relocation.base + relocation.addend for relocation in relocations
            }
        else:
            image.relocations += relocations
    for section in image.sections:
        if section.name == ".eh_frame" and (frame_starts or not is_object):
            frames = frame_ranges(bytes(section.data), section.address, file.bits, file.order)
            for site, start, size in frames:
                start = frame_starts.get(site, start)
                image.unwind_ranges.append((start, start + size))
    if image.architecture == "arm":
        add_arm_details(image, file, symbols, addresses)
    return image


def _raise_if_without_code(file: ElfFile, symbols: SymbolTable) -> None:
    """Raise NoCodeError if the file holds only gcc's LTO bytecode, or only debug information."""
    executable = [header for header in file.sections if header.flags & elf.SHF_EXEC and header.size]
    if "__gnu_lto_slim" in symbols.names:
        raise NoCodeError(LTO_REASON)
    if executable and all(header.type == elf.SHT_NOBITS for header in executable):
        raise NoCodeError("a file of debug information holds no machine code")


def _is_loaded(header: SectionHeader) -> bool:
    """Return whether the section is not empty and is part of the program's memory."""
    return bool(header.flags & elf.SHF_ALLOC) and header.size > 0


def _section(file: ElfFile, header: SectionHeader, address: int) -> Section:
    """Return the Image's Section for an ELF section that is placed at `address`."""
    is_object = file.type == elf.ET_REL
    is_pool = is_object and bool(header.flags & elf.SHF_MERGE) and header.type != elf.SHT_NOBITS
    return Section(
        header.name,
        address,
        header.size,
        file.contents(header),
        content_of(header, is_object),
        entry_size=min(max(header.entry_size, 0), header.size) if is_pool else 0,
        holds_strings=is_pool and bool(header.flags & elf.SHF_STRINGS),
    )


def _add_symbols(
    image: Image, file: ElfFile, table: SymbolTable, addresses: list[int], bases: list[int]
) -> None:
    """Add the file's functions, variables, labels, source names and ranges of data in code to the image.

    `addresses` has the address of each symbol, and `bases` has that of each section.
    """
    signatures = file.comdat_signatures(table)
    thread_block = _thread_block_size(file)
    # A mapping symbol marks where code or data starts. Each mark is its section, its address, and a flag
    # that is set for data.
    marks: list[tuple[int, int, bool]] = []
    oversized = []
    scope = GLOBAL_SCOPE
    is_arm, is_cuda = image.architecture == "arm", image.architecture == "cuda"
    # The loop runs for hundreds of thousands of symbols, so what it needs is looked up before.
    places = [
        (each.name, each.flags & elf.SHF_ALLOC, each.flags & elf.SHF_EXEC, base + each.size)
        for each, base in zip(file.sections, bases, strict=True)
    ]
    local, weak, shared = Binding.LOCAL, Binding.WEAK, Binding.GLOBAL
    columns = (table.size, table.type, table.binding, table.visibility, table.section)
    for name, address, size, kind, raw_binding, visibility, index in zip(
        table.names, addresses, *(column.tolist() for column in columns), strict=True
    ):
        section, is_loaded, is_code, section_end = places[index]
        if kind == elf.STT_FILE:
            # GNU ld lists the globals that it made local after a file symbol without a name.
            scope = len(image.sources) if name else GLOBAL_SCOPE
            image.sources.append(name)
            continue
        if kind == elf.STT_SECTION or not is_loaded:
            continue
        if kind == elf.STT_NOTYPE and (mark := _MAPPING_SYMBOL.fullmatch(name)):
            marks.append((index, address, mark[1] == "d"))
            continue
        is_static = raw_binding == elf.STB_LOCAL and not visibility and (scope >= 0 or not image.sources)
        if kind == elf.STT_IFUNC:
            binding = Binding.INDIRECT
        else:
            binding = local if is_static else weak if raw_binding == elf.STB_WEAK else shared
        is_function = kind in _FUNCTION_TYPES or bool(
            kind == elf.STT_NOTYPE and size and is_code and _SPLIT_PIECE.fullmatch(name)
        )
        if is_function and is_arm:
            address &= ~1  # Bit 0 means Thumb.
        if size and not 0 < size <= section_end - address and kind != elf.STT_TLS:
            oversized.append(name)
            size = 0
        if not is_function and _MADE_UP_LABEL.match(name):
            plain = ""
        else:
            plain = name.partition("@@")[0] or name if "@" in name else name
        symbol = Symbol(
            plain,
            address,
            size,
            binding,
            scope if is_static else GLOBAL_SCOPE,
            signatures.get(index),
            section,
        )
        if kind == elf.STT_TLS and image.form != "object":
            image.thread_locals.append(symbol._replace(address=address - thread_block))
        elif not is_code:
            image.variables.append(symbol)
        elif is_function and is_cuda and name.startswith("$"):
            continue  # This is a device function, which lies inside its kernel's symbol.
        elif is_function:
            image.functions.append(symbol)
        elif kind == elf.STT_OBJECT:
            image.variables.append(symbol)
            image.data_in_code.append((address, address + size))
        elif raw_binding != elf.STB_LOCAL:
            image.untyped_labels.append(symbol)
    marks.sort()
    for (index, start, is_data), (next_index, next_start, _) in pairwise([*marks, (0, 0, False)]):
        if is_data and file.sections[index].flags & elf.SHF_EXEC:
            end = next_start if next_index == index else bases[index] + file.sections[index].size
            image.data_in_code.append((start, end))
    if oversized:
        image.warnings.append(f"ignored a size that reaches past the symbol's section: {some_of(oversized)}")


def _add_symbols_of_no_section(image: Image, table: SymbolTable) -> None:
    """Add an object's common variables to the image, and warn of symbols whose section does not exist."""
    for index in np.flatnonzero(table.is_common).tolist():
        name = table.names[index]
        image.commons.append(
            Symbol(name, 0, int(table.size[index]), Binding.GLOBAL, comdat=name, section="COMMON")
        )
    if astray := [table.names[index] for index in np.flatnonzero(table.is_astray)]:
        image.warnings.append(f"left out a symbol whose section does not exist: {some_of(astray)}")
        image.lost_functions += (
            table.names[index] for index in np.flatnonzero(table.is_astray & (table.type == elf.STT_FUNC))
        )


def _thread_block_size(file: ElfFile) -> int:
    """Return the aligned size of the block of thread-local variables.

    On x86 an executable's block ends at the thread pointer, so the size turns offsets in the block into
    offsets from that pointer.
    """
    sections = [header for header in file.sections if header.flags & elf.SHF_TLS]
    if not sections:
        return 0
    size = max(header.address + header.size for header in sections) - min(
        header.address for header in sections
    )
    return size + -size % max(1, *(header.alignment for header in sections))


def _relocation_sections(file: ElfFile) -> Iterator[SectionHeader]:
    """Yield the header of each relocation section that is needed to analyse the file's code.

    For a linked file, yield the sections of dynamic relocations. For an unlinked object, yield the sections
    whose relocations patch code, data or .eh_frame.
    """
    for header in file.sections:
        if header.type not in elf.RELOCATION_TYPES:
            continue
        if file.type != elf.ET_REL:
            if header.flags & elf.SHF_ALLOC:
                yield header
        elif _is_loaded(target := file.section(header.info)) and (
            target.name == ".eh_frame" or content_of(target, True) is not Content.OTHER
        ):
            yield header


def _relocations(
    image: Image, file: ElfFile, header: SectionHeader, base: int, symbols: SymbolTable, addresses: list[int]
) -> Iterator[Relocation]:
    """Yield a Relocation for each entry of the relocation section `header` of an unlinked ELF object.

    `base` is the address of the section that the entries patch. `addresses[i]` is the address of symbol i of
    `symbols`.
    """
    table = file.relocations(header, len(addresses))
    offsets = table.offset.tolist()
    if offsets and not len(symbols.section):
        raise OptstatError("damaged: the file has relocations, and no symbol table")
    if table.addend is None:
        data = file.contents(file.sections[header.info])
        least = 2 if image.architecture == "arm" else 4  # arm.py reads each field by its own size.
        stored = (part_of(data, offset, least, "a relocated field") for offset in offsets)
        addends = [int.from_bytes(field, "little", signed=True) for field in stored]
        width = 4
    else:
        addends = table.addend.tolist()
        width = 0
    plain = _PLAIN[image.architecture]
    from_site = _FROM_SITE.get(image.architecture, ())
    is_defined = (symbols.section[table.symbol] != 0).tolist()
    is_section = (symbols.type[table.symbol] == elf.STT_SECTION).tolist()
    for offset, symbol, kind, addend, defined, by_section in zip(
        offsets, table.symbol.tolist(), table.type.tolist(), addends, is_defined, is_section, strict=True
    ):
        external = None if defined else symbols.names[symbol]
        canonical_kind = 0 if kind in plain else kind
        yield Relocation(
            base + offset,
            width,
            canonical_kind,
            external,
            addresses[symbol],
            addend,
            by_section,
            kind in from_site,
        )


def _add_slots(image: Image, file: ElfFile, header: SectionHeader) -> None:
    """Record in `image.slots` what the entries of the global offset table point at.

    The facts come from `header`, a section of dynamic relocations. Each key is the address of an entry. Its
    value is the name of a symbol, or an address if the relocation names no symbol.
    """
    names = file.symbols(file.section(header.link)).names if header.link else [""]
    table = file.relocations(header, len(names))
    addends = table.addend if table.addend is not None else np.zeros_like(table.offset)
    for section in image.sections:
        if section.content is Content.SLOTS:
            inside = (table.offset >= section.address) & (table.offset < section.address + section.size)
            columns = (table.offset[inside].tolist(), table.symbol[inside].tolist(), addends[inside].tolist())
            for slot, symbol, addend in zip(*columns, strict=True):
                image.slots[slot] = names[symbol] if symbol else addend

"""Work out what each section of an ELF file holds, and where it lies in the file and in memory."""

import re

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.firmware import firmware_of
from optstat.code.containers.elf.tables import ElfFile, SectionHeader
from optstat.code.containers.image import Content
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region, Segment

_STUB_SECTIONS = re.compile(r"\.i?plt(\..*)?")
_UNWIND_SECTIONS = re.compile(r"\.(eh_frame|gcc_except_table|sframe|ARM\.ex).*")
_DEBUG_SECTIONS = re.compile(
    r"(\.c?rela?)?(\.gnu\.debuglto_)?\.(z?debug|gdb_index|gnu_debug|stab|line$|ctf$|BTF|apple_|nv_debug).*"
)


def content_of(header: SectionHeader, is_object: bool) -> Content:
    """Return what a loaded ELF section holds (code, constants, variables...), by its flags, type and name.

    `is_object` says that the file is not yet linked. Only then does `.data.rel.ro` count as constants, since
    linking fills it with addresses.
    """
    if header.flags & elf.SHF_EXEC and header.type != elf.SHT_NOBITS:
        return Content.STUBS if _STUB_SECTIONS.fullmatch(header.name) else Content.CODE
    if header.name in (".got", ".got.plt"):
        return Content.SLOTS
    is_table = header.name.startswith(".interp") or _UNWIND_SECTIONS.fullmatch(header.name)
    if is_table or header.type not in (elf.SHT_PROGBITS, elf.SHT_NOBITS):
        return Content.OTHER
    # Once linked, .data.rel.ro holds addresses, which say nothing about the code.
    is_constant = not header.flags & elf.SHF_WRITE or (is_object and header.name.startswith(".data.rel.ro"))
    return Content.CONSTANT if is_constant else Content.VARIABLE


def elf_layout(file: ElfFile, addresses: list[int]) -> Layout:
    """Return the Layout of an ELF file, given the address of each of its sections."""
    loads = [] if file.type == elf.ET_REL else file.loads
    headers = []
    for offset, size in file.header_ranges:
        holder = next((load for load in loads if load.holds(offset, size)), None)
        address = holder.address + offset - holder.offset if holder else 0
        headers.append(Region(HEADERS, Kind.OTHER, offset, size, address, size if holder else 0))
    sections = [
        _region(header, address, is_object=file.type == elf.ET_REL)
        for header, address in zip(file.sections, addresses, strict=True)
        if header.type != elf.SHT_NULL
    ]
    segments = [Segment(load.address, load.memory_size) for load in loads]
    return Layout(len(file.data), headers + sections, segments, firmware=firmware_of(file))


def _region(header: SectionHeader, address: int, *, is_object: bool) -> Region:
    """Return the Region of the section that is placed at `address`."""
    is_zeroed = header.type == elf.SHT_NOBITS
    is_loaded = bool(header.flags & elf.SHF_ALLOC)
    return Region(
        header.name or "[unnamed]",
        _kind(header),
        header.offset,
        0 if is_zeroed else header.size,
        address,
        header.size if is_loaded and (is_object or not header.is_zeroed_per_thread) else 0,
        header.size if is_loaded and is_zeroed else 0,
    )


def _kind(header: SectionHeader) -> Kind:
    """Return the part of the file's size that a section counts in."""
    if not header.flags & elf.SHF_ALLOC:
        return Kind.DEBUG if _DEBUG_SECTIONS.fullmatch(header.name) else Kind.OTHER
    match content_of(header, is_object=False):
        case Content.CODE | Content.STUBS:
            return Kind.CODE
        case Content.CONSTANT | Content.VARIABLE:
            return Kind.DATA
    is_unwind = header.type == elf.SHT_UNWIND or _UNWIND_SECTIONS.fullmatch(header.name)
    return Kind.UNWIND if is_unwind else Kind.OTHER

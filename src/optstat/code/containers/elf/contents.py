"""Tell what each section of an ELF file holds."""

import re

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import SectionHeader
from optstat.code.containers.image import Content
from optstat.code.containers.layout import Kind

_STUB_SECTIONS = re.compile(r"\.i?plt(\..*)?")
# lld fills the last read-only page with .relro_padding, which grows when the code before it shrinks.
_OVERHEAD = (".interp", ".relro_padding")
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
    is_overhead = header.name.startswith(_OVERHEAD) or _UNWIND_SECTIONS.fullmatch(header.name)
    if is_overhead or header.type not in (elf.SHT_PROGBITS, elf.SHT_NOBITS):
        return Content.OTHER
    # Once linked, .data.rel.ro holds addresses, which say nothing about the code.
    is_constant = not header.flags & elf.SHF_WRITE or (is_object and header.name.startswith(".data.rel.ro"))
    return Content.CONSTANT if is_constant else Content.VARIABLE


def kind_of(header: SectionHeader) -> Kind:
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

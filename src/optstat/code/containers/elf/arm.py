"""Read what is peculiar to ELF for 32-bit Arm: modes, build attributes, and addends inside instructions."""

import re
from dataclasses import replace
from itertools import pairwise

from optstat.code.containers import arm_fields
from optstat.code.containers.arm_code import ArmCode, Mode, Stretch
from optstat.code.containers.arm_fields import Field
from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.tables import ElfFile, SymbolTable
from optstat.code.containers.image import Content, Image, Relocation, Section, object_address, records

_SHT_ARM_ATTRIBUTES = 0x70000003
_MAPPING_SYMBOL = re.compile(r"\$([adt])(\..*)?")
# The ABI's attributes for the whole file come first, sorted by tag but for 67 and 64, which may lead.
# Tags 4, 5 and 67 have a string, 6 is the architecture, and 7 is the profile.
_PROFILE = re.compile(
    rb"(?s)A.{4}aeabi\0\x01.{4}(?:[\x04\x05\x43][^\0]*\0|\x40\0)*(?:\x06.)?\x07(?P<profile>[AMRS])"
)

# The numbers are relocation types, from "ELF for the Arm Architecture".
R_ARM_ABS32 = 2
ADDRESS_RELOCATIONS = (2, 3, 43, 45, 47, 49)  # A word or a movw with the address itself, or its distance.
_MARKERS = (0, 40, 100, 101)  # R_ARM_NONE, V4BX and the GNU_VT pair fill in nothing.
_BRANCHES = {
    **dict.fromkeys((1, 27, 28, 29), arm_fields.A32_BRANCH),
    **dict.fromkeys((10, 30), arm_fields.THUMB_BRANCH),
    51: arm_fields.THUMB_CONDITIONAL_BRANCH,
    102: arm_fields.NARROW_BRANCH,
    103: arm_fields.NARROW_CONDITIONAL_BRANCH,
}
_FIELDS = {
    **_BRANCHES,
    **dict.fromkeys((2, 3, 9, 24, 25, 26, 38, 41, 55, 56, 96, *range(104, 109)), arm_fields.WHOLE_WORD),
    42: arm_fields.LOW_31_BITS,
    **dict.fromkeys((43, 44, 45, 46, 84, 85, 86), arm_fields.A32_MOVE),
    **dict.fromkeys((47, 48, 49, 50, 87, 88, 89), arm_fields.THUMB_MOVE),
    **dict.fromkeys(range(132, 136), arm_fields.NARROW_BYTE),
}
_FROM_SITE = (3, 25, 42, 45, 46, 49, 50, 56, 96, 104, 105, 107)


def add_arm_details(image: Image, file: ElfFile, symbols: SymbolTable, addresses: list[int]) -> None:
    """Set `image.arm`, and take the addends of an object's relocations out of its code and data.

    `addresses` has the address of each symbol. A big-endian file only gets another architecture, `armeb`,
    which has no decoder.
    """
    if file.order == ">":
        image.architecture = "armeb"
        image.relocations.clear()
        return
    attributes = file.find(_SHT_ARM_ATTRIBUTES)
    stated = _PROFILE.match(file.contents(attributes)) if attributes else None
    profile = stated["profile"].decode() if stated else ""
    image.arm = ArmCode(_stretches(image, file, symbols, addresses, profile), profile)
    function_values = {
        address
        for address, kind in zip(addresses, symbols.type.tolist(), strict=True)
        if kind == elf.STT_FUNC
    }
    _extract_addends(image, function_values)
    for section in image.sections:
        if section.content is Content.SLOTS:
            _read_slots(image, section, function_values)


def _read_slots(image: Image, table: Section, function_values: set[int]) -> None:
    """Record the address in each entry of a global offset table that the loader fills by no symbol."""
    for index, (value,) in enumerate(records(table.data, "<I", 0, len(table.data) // 4, table.name)):
        if not image.slots.get(slot := table.address + 4 * index):
            image.slots[slot] = value & ~1 if value in function_values else value


def _stretches(
    image: Image, file: ElfFile, symbols: SymbolTable, addresses: list[int], profile: str
) -> list[Stretch]:
    """Return the mode of all the code, from mapping symbols or else from bit 0 of a function's symbol."""
    default = Mode.THUMB if profile == "M" else Mode.UNKNOWN
    marks: dict[int, Stretch] = {}
    first_mark: dict[int, int] = {}
    functions = []
    columns = (symbols.type.tolist(), symbols.section.tolist(), symbols.size.tolist())
    for name, address, kind, index, size in zip(symbols.names, addresses, *columns, strict=True):
        if not file.sections[index].flags & elf.SHF_EXEC:
            continue
        if kind in (elf.STT_FUNC, elf.STT_IFUNC):
            functions.append((index, address & ~1, size, Mode(address & 1)))
        elif kind == elf.STT_NOTYPE and (mark := _MAPPING_SYMBOL.fullmatch(name)):
            first_mark[index] = min(address, first_mark.get(index, address))
            if mark[1] != "d":
                marks[address] = Stretch(address, Mode.THUMB if mark[1] == "t" else Mode.A32, True)
    unmarked = [function for function in functions if function[1] < first_mark.get(function[0], 1 << 63)]
    starts = {section.address: default for section in image.sections if section.content is Content.CODE}
    extents = sorted((address, address + size) for _, address, size, _ in unmarked)
    starts |= {
        end: default for (_, end), (following, _) in pairwise([*extents, (1 << 63, 0)]) if end <= following
    }
    starts |= {address: mode for _, address, _, mode in unmarked}
    return sorted(({start: Stretch(start, mode, False) for start, mode in starts.items()} | marks).values())


def _extract_addends(image: Image, function_values: set[int]) -> None:
    """Give each relocation its true addend, and clear the bits of the section that held it.

    Those bits lie among an instruction's opcode and registers, which must stay in the hash. A relocation of a
    rare type is left with its bits in place. `function_values` has the values of the symbols of functions.
    """
    patched = {relocation.site // object_address(0) for relocation in image.relocations}
    contents = {
        number: bytearray(section.data)
        for section in image.sections
        if (number := section.address // object_address(0)) in patched
    }
    relocations = []
    for relocation in image.relocations:
        if relocation.kind in _MARKERS:
            continue
        number, offset = divmod(relocation.site, object_address(0))
        field = _FIELDS.get(relocation.kind)
        addend = 0 if relocation.width else relocation.addend  # Without a width, the table has the addend.
        if field and relocation.width:
            addend = _take(contents[number], offset, field)
        relocations.append(_with_addend(relocation, addend, function_values))
    image.relocations = relocations
    for index, section in enumerate(image.sections):
        if data := contents.get(section.address // object_address(0)):
            image.sections[index] = replace(section, data=memoryview(bytes(data)))


def _take(data: bytearray, offset: int, field: Field) -> int:
    """Return the value of the field at this offset, and clear its bits."""
    place = slice(offset, offset + field.size)
    stored = int.from_bytes(data[place], "little")
    data[place] = (stored & ~field.mask).to_bytes(len(data[place]), "little")
    return field.read(stored)


def _with_addend(relocation: Relocation, addend: int, function_values: set[int]) -> Relocation:
    """Return a relocation whose base and addend give its target, whatever the mode of the code there."""
    if branch := _BRANCHES.get(relocation.kind):
        addend += 4 if branch.is_thumb else 8  # The processor counts from this far behind the branch.
    return relocation._replace(
        width=0,
        kind=0 if branch else relocation.kind,
        base=relocation.base & ~1 if relocation.base in function_values else relocation.base,
        addend=addend,
        from_site=relocation.kind in _FROM_SITE,
    )

"""Measure the flash and the RAM that a program for a bare machine takes, as its linker counts them.

An ELF file does not record the linker script's memory regions, but it shows them: the sections of a region
follow each other closely, and initial values are stored at one address and used at another.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.contents import content_of
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import Content
from optstat.code.containers.layout import Firmware

_WIDEST_GAP = 4096  # The linker counts a gap inside a region as used. A wider one starts another region.
_FAR = 1 << 24  # An operating system's linker never puts variables this far from the code.


@dataclass
class _Stretch:
    """A _Stretch is a range of memory that is in use: one section, or several that follow each other."""

    start: int
    end: int
    alignment: int
    is_flash: bool  # It holds code or constants that are used in place, or values to be copied to RAM.
    is_copy: bool = False  # It holds values to be copied to RAM.
    has_variables: bool = False


def firmware_of(file: ElfFile) -> Firmware | None:
    """Return the use of flash and of RAM, or None unless the file is a program that is laid out for both."""
    is_for_a_loader = any(each.type in (elf.PT_INTERP, elf.PT_DYNAMIC) for each in file.segments)
    # A kernel that moves as a whole has no segment that is used where it is stored.
    runs_in_place = any(load.address == load.stored_address and load.file_size for load in file.loads)
    if file.type != elf.ET_EXEC or is_for_a_loader or not runs_in_place:
        return None
    regions = _joined(sorted(_stretches(file), key=lambda stretch: (stretch.start, stretch.end)))
    flash = [region for region in regions if region.is_flash]
    ram = [region for region in regions if not region.is_flash and region.end > region.start]
    if not flash:
        return None
    if ram:
        is_far = all(min(abs(one.start - other.end) for other in flash) >= _FAR for one in ram)
        is_firmware = is_far or any(region.is_copy for region in flash)
    else:  # An operating system needs the headers in memory, and variables beside code are not in flash.
        is_firmware = all(load.offset or not load.file_size for load in file.loads) and not any(
            region.has_variables for region in flash
        )
    if not is_firmware:
        return None
    return Firmware(*(sum(region.end - region.start for region in memory) for memory in (flash, ram)))


def _stretches(file: ElfFile) -> Iterator[_Stretch]:
    """Yield the place where each section is used and, if that is another, the place where it is stored."""
    for section in file.sections:
        if not section.flags & elf.SHF_ALLOC or section.is_zeroed_per_thread:
            continue
        used = stored = section.address
        has_bytes = section.type != elf.SHT_NOBITS and section.size > 0
        for load in file.loads if has_bytes else ():
            if load.holds(section.offset, section.size):
                stored = load.stored_address + section.offset - load.offset
        if stored != used:
            yield _Stretch(stored, stored + section.size, section.alignment, is_flash=True, is_copy=True)
        is_read_only = not section.flags & elf.SHF_WRITE or bool(section.flags & elf.SHF_EXEC)
        yield _Stretch(
            used,
            used + section.size,
            section.alignment,
            is_flash=has_bytes and stored == used and is_read_only,
            has_variables=content_of(section, is_object=False) is Content.VARIABLE and section.size > 0,
        )


def _joined(stretches: list[_Stretch]) -> list[_Stretch]:
    """Return the regions that some stretches make up, given in order of address."""
    regions: list[_Stretch] = []
    for stretch in stretches:
        if not regions or stretch.start - regions[-1].end >= max(stretch.alignment, _WIDEST_GAP):
            regions.append(stretch)
            continue
        region = regions[-1]
        region.end = max(region.end, stretch.end)
        region.is_flash |= stretch.is_flash
        region.is_copy |= stretch.is_copy
        region.has_variables |= stretch.has_variables
    return regions

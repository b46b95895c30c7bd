"""Work out where each section of an ELF file lies in the file and in memory."""

from optstat.code.containers.elf import tables as elf
from optstat.code.containers.elf.contents import kind_of
from optstat.code.containers.elf.firmware import firmware_of
from optstat.code.containers.elf.tables import ElfFile, SectionHeader
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region, Segment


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
    kind = kind_of(header)
    return Region(
        header.name or "[unnamed]",
        kind,
        header.offset,
        0 if is_zeroed else header.size,
        address,
        header.size if is_loaded and (is_object or not header.is_zeroed_per_thread) else 0,
        header.size if is_zeroed and kind is Kind.DATA else 0,
    )

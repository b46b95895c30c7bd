"""Read the headers of a PE file, and work out where its parts lie in the file and in memory."""

from enum import IntEnum

from optstat.code.containers.image import Content, Section, part_of, records
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region
from optstat.code.containers.marks import COFF_ARCHITECTURES
from optstat.code.containers.windows.coff_tables import (
    SectionHeader,
    section_headers,
    symbol_table,
)
from optstat.model.errors import OptstatError

_FILE_HEADER_BYTES = 24
# By the optional header's magic number, this has the layout of the image's base, the size of the headers and
# the number of directories, and then the bytes before the directories and those of a pointer.
_OPTIONAL_HEADERS = {0x10B: ("<28xI28xI28xI", 96, 4), 0x20B: ("<24xQ28xI44xI", 112, 8)}
_FILE_ALIGNMENT = 512
_HIGHEST_BASE = 1 << 62


class Directory(IntEnum):
    """A Directory is the index of one of the tables that the optional header points at."""

    EXPORTS = 0
    IMPORTS = 1
    UNWIND_ENTRIES = 3
    CERTIFICATES = 4  # This one is not loaded, and is given by its offset in the file.
    RELOCATIONS = 5
    DOTNET = 14


class PeFile:
    """A PeFile holds the headers and the COFF symbols of one executable or DLL."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        ((start,),) = records(data, "<60xI", 0, 1, "the DOS header")
        ((machine, section_count, symbols_start, symbol_count, optional_size, magic),) = records(
            data, "<4xHH4xIIH2xH", start, 1, "the PE header"
        )
        if magic not in _OPTIONAL_HEADERS:
            raise OptstatError(f"damaged: the PE header at byte {start:,} is of the unknown kind {magic:#x}")
        layout, fixed_size, self.pointer_bytes = _OPTIONAL_HEADERS[magic]
        start += _FILE_HEADER_BYTES
        ((self.base, self._headers_size, directory_count),) = records(data, layout, start, 1, "the PE header")
        self.base %= _HIGHEST_BASE  # Only distances matter, and those of a driver must not overflow.
        self._directories = records(
            data, "<II", start + fixed_size, min(directory_count, 16), "the PE header"
        )
        # Windows on 32-bit Arm has Thumb code without the symbols that tell it from data.
        known = machine in COFF_ARCHITECTURES and COFF_ARCHITECTURES[machine] != "arm"
        self.architecture = COFF_ARCHITECTURES[machine] if known else f"PE machine {machine:#x}"
        self.symbols = symbol_table(data, symbols_start, symbol_count, self.architecture, is_linked=True)
        self.headers, self._headers_end = section_headers(
            data, start + optional_size, section_count, self.symbols.strings
        )
        self.sections = [self._section(header) for header in self.headers]

    def directory(self, which: Directory) -> tuple[int, int]:
        """Return the place and the size of a table, which are 0 if the file has none."""
        place, size = self._directories[which] if which < len(self._directories) else (0, 0)
        return (place, size) if place else (0, 0)

    def _section(self, header: SectionHeader) -> Section:
        """Return the Section with this header, without the zeros that round it up in the file."""
        stored = self.data[:0]
        if header.stored_size and header.offset:
            stored = part_of(self.data, header.offset, header.stored_size, f"section '{header.name}'")
        size = header.memory_size or header.stored_size
        content = Content.OTHER if header.name in (".idata", ".edata", ".buildid") else header.content
        if content is Content.CODE and len(stored) < size:
            # Code must be in the file. Packed programs, and the .textbss of an incremental link, have none.
            content, size = (content, len(stored)) if len(stored) else (Content.VARIABLE, size)
        address = self.base + header.address
        return Section(header.name, address, size, stored[:size], content, has_zero_padding=True)

    def layout(self) -> Layout:
        """Return the file's Layout, in which what was appended after the linker's output is `[overlay]`."""
        regions = [Region(HEADERS, Kind.OTHER, 0, self._headers_end, self.base, self._headers_end)]
        for header, section in zip(self.headers, self.sections, strict=True):
            kind = header.kind
            if section.content is not header.content:
                kind = Kind.OTHER if section.content is Content.OTHER else Kind.DATA
            is_loaded = header.is_loaded or header.name == ".reloc"
            loaded = (header.memory_size or header.stored_size) if is_loaded else 0
            stored = len(section.data)
            zeroed = max(loaded - stored, 0)
            regions.append(Region(header.name, kind, header.offset, stored, section.address, loaded, zeroed))
        regions += self.symbols.regions
        linked_end = max(
            self._headers_size,
            *(region.offset + region.file_size for region in regions if region.file_size),
            *(header.offset + header.stored_size for header in self.headers if header.offset),
        )
        rounding = self.data[linked_end : linked_end + -linked_end % _FILE_ALIGNMENT]
        linked_end += 0 if any(rounding) else len(rounding)
        regions.append(Region("[certificates]", Kind.OTHER, *self.directory(Directory.CERTIFICATES)))
        regions.append(Region("[overlay]", Kind.OTHER, linked_end, max(len(self.data) - linked_end, 0)))
        return Layout(len(self.data), regions)

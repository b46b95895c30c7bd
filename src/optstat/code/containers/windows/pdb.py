"""Read the names and sizes of a PE file's functions and variables from its PDB.

The format is described in "The PDB File Format" of LLVM's documentation.
"""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from optstat.code.containers.image import (
    GLOBAL_SCOPE,
    Binding,
    Content,
    Image,
    Section,
    Symbol,
    mapped,
    part_of,
    records,
    string_at,
)
from optstat.code.containers.linked_symbols import add_symbols
from optstat.code.containers.loader_tables import PdbReference
from optstat.model.errors import OptstatError

_MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
_BLOCK_SIZES = [2**bits for bits in range(9, 16)]
_IDENTITY_STREAM, _MODULES_STREAM, _NO_STREAM, _NO_SIZE = 1, 3, 0xFFFF, 0xFFFFFFFF
_MODULES_HEADER_BYTES = _MODULE_BYTES = 64
_ADDRESS_MAP = 4  # This entry of the optional streams says that the code was reordered after linking.
_PUBLIC, _STATIC_DATA, _GLOBAL_DATA = 0x110E, 0x110C, 0x110D
_STATIC_PROCEDURES, _GLOBAL_PROCEDURES = (0x110F, 0x1146), (0x1110, 0x1147)
_RECORD_HEAD = struct.Struct("<HH")
_PLACE = struct.Struct("<4xIH")  # an offset and a section
_PROCEDURE = struct.Struct("<12xI12xIHx")  # a size, an offset and a section


class _Record(NamedTuple):
    """A _Record is a symbol of a PDB."""

    kind: int
    name: str
    section: int  # Sections count from 1.
    offset: int
    size: int


class _Streams:
    """A _Streams gives the numbered streams of a PDB, each of which is scattered over blocks of the file."""

    def __init__(self, data: memoryview) -> None:
        ((magic, self._block_size, size, map_block),) = records(data, "<32sI8xI4xI", 0, 1, "the header")
        if magic != _MAGIC or self._block_size not in _BLOCK_SIZES:
            raise OptstatError("not a PDB of version 7")
        self._data = data
        self._unread = 2 * len(data)
        directory = self._joined(data, map_block * self._block_size, size)
        self._directory = memoryview(directory)
        ((count,),) = records(self._directory, "<I", 0, 1, "the list of streams")
        self._streams = []  # Each is the offset of a list of blocks in the directory, and a size.
        offset = 4 + 4 * count
        for (stored_size,) in records(self._directory, "<I", 4, count, "the list of streams"):
            size = 0 if stored_size == _NO_SIZE else stored_size
            self._streams.append((offset, size))
            offset += 4 * -(-size // self._block_size)

    def __getitem__(self, number: int) -> bytes:
        if number == _NO_STREAM:
            return b""
        if number >= len(self._streams):
            raise OptstatError(f"damaged: it has no stream {number}")
        return self._joined(self._directory, *self._streams[number])

    def _joined(self, table: memoryview, offset: int, size: int) -> bytes:
        """Return `size` bytes from the blocks whose numbers are listed at `offset` in `table`."""
        self._unread -= size
        if self._unread < 0:
            raise OptstatError("damaged: its streams are larger than the file")
        step = self._block_size
        blocks = records(table, "<I", offset, -(-size // step), "a list of blocks")
        return b"".join(part_of(self._data, block * step, step, "a block") for (block,) in blocks)[:size]


def pdb_beside(path: Path, reference: PdbReference) -> Iterator[Path]:
    """Yield the files in the folder of the PE file at `path` that may be its PDB, the likeliest first."""
    names = dict.fromkeys([f"{path.stem}.pdb", PureWindowsPath(reference.path).name, f"{path.name}.pdb"])
    for name in names:
        # The recorded name is the file's to choose, and may be too long or otherwise no name at all.
        if name.isprintable() and len(name.encode()) < 256 and (path.parent / name).is_file():
            yield path.parent / name


def add_pdb_symbols(image: Image, sections: Sequence[Section], path: Path, reference: PdbReference) -> bool:
    """Add the symbols of the PDB beside `path` to the image, and return whether there was one to read.

    `sections` are in the order of the file's section table. A PDB that is damaged or belongs to another build
    costs the names, with a warning.
    """
    problems = []
    prefix = "_" if image.architecture == "i386" else ""
    for candidate in pdb_beside(path, reference):
        try:
            symbols, units = _read(_Streams(mapped(candidate)), sections, reference, prefix)
        except (OptstatError, OSError) as error:
            problems.append(f"no names were taken from {candidate.name}: {error}")
            continue
        image.sources, image.debug_file = units, candidate
        add_symbols(image, symbols)
        return True
    image.warnings += problems
    return False


def _read(
    streams: _Streams, sections: Sequence[Section], reference: PdbReference, prefix: str
) -> tuple[list[Symbol], list[str]]:
    """Return the symbols of a PDB, and the names of the objects to which their scopes refer.

    `prefix` is what compilers put before the name of a public symbol, and is taken off.
    """
    ((guid,),) = records(memoryview(streams[_IDENTITY_STREAM]), "<12x16s", 0, 1, "its id")
    index = streams[_MODULES_STREAM]
    view = memoryview(index)
    ((age, globals_stream, *sizes, optional_size, names_size),) = records(
        view, "<8xI8xH2x5I4xII8x", 0, 1, "the list of objects"
    )
    if (guid, age) != (reference.guid, reference.age):
        raise OptstatError("it belongs to another build")
    optional_start = _MODULES_HEADER_BYTES + sum(sizes) + names_size
    optional = records(view, "<H", optional_start, optional_size // 2, "the list of optional streams")
    if optional[_ADDRESS_MAP : _ADDRESS_MAP + 1] not in ([], [(_NO_STREAM,)]):
        raise OptstatError("the code was reordered after linking")

    units: list[str] = []
    found = [
        (
            record._replace(name=record.name.removeprefix(prefix)) if record.kind == _PUBLIC else record,
            GLOBAL_SCOPE,
        )
        for record in _records(streams[globals_stream], 0)
    ]
    for name, stream, size in _objects(index, sizes[0]):
        found += ((record, len(units)) for record in _records(streams[stream][:size], 4))
        units.append(PureWindowsPath(name).name)
    # Each object's share of a section bounds the variables in it, which have no sizes.
    shares_start = _MODULES_HEADER_BYTES + sizes[0]
    ((version,),) = records(view, "<I", shares_start, 1, "the shares of sections") if sizes[1] else [(0,)]
    layout = "<H2xII20x" if version == 0xEFFE0000 + 20140516 else "<H2xII16x"
    count = max(sizes[1] - 4, 0) // struct.calcsize(layout)
    ends = [
        Symbol("", sections[number - 1].address + offset + size, 0, Binding.LOCAL)
        for number, offset, size in records(view, layout, shares_start + 4, count, "the shares of sections")
        if 0 < number <= len(sections)
        and sections[number - 1].content is not Content.CODE
        and offset + size < sections[number - 1].size
    ]
    return [*_symbols(found, sections), *ends], units


def _objects(index: bytes, size: int) -> Iterator[tuple[str, int, int]]:
    """Yield the name of each linked object, the number of its stream, and the bytes of symbols in that."""
    offset = _MODULES_HEADER_BYTES
    while offset < _MODULES_HEADER_BYTES + size:
        ((stream, symbols_size),) = records(memoryview(index), "<34xHI24x", offset, 1, "an object")
        offset += _MODULE_BYTES
        yield string_at(index, offset), stream, symbols_size
        library = index.index(0, offset) + 1
        string_at(index, library)  # This raises if the name has no end.
        offset = (index.index(0, library) + 4) & ~3


def _records(stream: bytes, offset: int) -> Iterator[_Record]:
    """Yield the procedures, variables and public symbols among the records of a stream, from `offset` on."""
    try:
        while offset + _RECORD_HEAD.size <= len(stream):
            length, kind = _RECORD_HEAD.unpack_from(stream, offset)
            body, offset = offset + _RECORD_HEAD.size, offset + 2 + length
            if kind in (_PUBLIC, _STATIC_DATA, _GLOBAL_DATA):
                place, section = _PLACE.unpack_from(stream, body)
                yield _Record(kind, string_at(stream[body + _PLACE.size : offset], 0), section, place, 0)
            elif kind in _STATIC_PROCEDURES or kind in _GLOBAL_PROCEDURES:
                size, place, section = _PROCEDURE.unpack_from(stream, body)
                name = string_at(stream[body + _PROCEDURE.size : offset], 0)
                yield _Record(kind, name, section, place, size)
    except struct.error:
        raise OptstatError("damaged: a stream ends in the middle of a symbol") from None


def _symbols(found: list[tuple[_Record, int]], sections: Sequence[Section]) -> list[Symbol]:
    """Return the Symbols for records, each of which comes with the scope of the object that lists it.

    A public symbol has the name as linked, and a procedure has a size but only its name in the source. So
    where both are at one address, the public symbol takes the procedure's size and stands for both.
    """
    placed = [
        (record, scope, sections[record.section - 1].address + record.offset)
        for record, scope in found
        if 0 < record.section <= len(sections) and record.offset < sections[record.section - 1].size
    ]
    sizes = {address: record.size for record, _, address in placed if record.size}
    public = {address for record, _, address in placed if record.kind == _PUBLIC}
    symbols = {}  # A static variable is listed twice, and the later record knows its object.
    for record, scope, address in placed:
        is_data = record.kind in (_STATIC_DATA, _GLOBAL_DATA)
        is_label = is_data and sections[record.section - 1].content is Content.CODE
        if record.kind == _PUBLIC or not (address in public or is_label):
            is_static = record.kind == _STATIC_DATA or record.kind in _STATIC_PROCEDURES
            binding, scope = (Binding.LOCAL, scope) if is_static else (Binding.GLOBAL, GLOBAL_SCOPE)
            symbols[record.name, address] = Symbol(
                record.name, address, sizes.get(address, 0), binding, scope
            )
    return list(symbols.values())

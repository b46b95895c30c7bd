"""Call libdw, the DWARF reader of elfutils, through the interface that its header `libdw.h` declares.

The library is given an ELF file in memory that holds nothing but DWARF, so it serves for every container. The
part of it that asks servers for debug files, libdwfl, is never called.
"""

import ctypes
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char_p, c_size_t, c_ssize_t, c_uint, c_uint8, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from optstat.code.containers.image import name_text
from optstat.code.debug.dwarf_only import as_elf
from optstat.code.debug.dwarf_sections import DwarfSections
from optstat.code.debug.findings import DamagedDebugError
from optstat.code.tools import ToolError

_LIBRARY_NAMES = ("libdw.so.1", "libdw.dylib")
_EV_CURRENT, _DWARF_C_READ = 1, 0
_UT_COMPILE, _UT_SKELETON = 1, 4


class Entry(ctypes.Structure):
    """An Entry is libdw's `Dwarf_Die`: a place in the tree of debugging information entries."""

    _fields_ = (("place", c_void_p), ("unit", c_void_p), ("_abbreviation", c_void_p), ("_padding", c_size_t))


class Attribute(ctypes.Structure):
    """An Attribute is libdw's `Dwarf_Attribute`. Its `unit` is that of the entry in which it was found."""

    _fields_ = (("code", c_uint), ("form", c_uint), ("value", c_void_p), ("unit", c_void_p))


class Operation(ctypes.Structure):
    """An Operation is libdw's `Dwarf_Op`: one step of an expression that gives a location."""

    _fields_ = (("atom", c_uint8), ("number", c_uint64), ("number2", c_uint64), ("offset", c_uint64))


# These are the functions whose result is no `int`. No arguments are declared, since checking them would
# double the cost of a call; so every argument but an `int` must be passed as a ctypes object.
_RESULTS = {
    **dict.fromkeys(("elf_memory", "dwarf_begin_elf", "dwarf_attr", "dwarf_attr_integrate"), c_void_p),
    **dict.fromkeys(("dwarf_begin", "dwarf_cu_die", "dwarf_formref_die", "dwarf_onesrcline"), c_void_p),
    **dict.fromkeys(("dwarf_errmsg", "dwarf_formstring", "dwarf_filesrc", "dwarf_linesrc"), c_char_p),
    "dwarf_ranges": c_ssize_t,
}


@cache
def library() -> ctypes.PyDLL:
    """Return the loaded library, or raise ToolError if it is not installed."""
    for name in _LIBRARY_NAMES:
        try:
            loaded = ctypes.PyDLL(name)  # The calls are too short to repay releasing the interpreter's lock.
            loaded.dwarf_get_units  # noqa: B018  It came with DWARF 5, in elfutils 0.171.
        except (OSError, AttributeError):
            continue
        for function, result in _RESULTS.items():
            getattr(loaded, function).restype = result
        loaded.elf_version(_EV_CURRENT)
        return loaded
    raise ToolError("libdw is not installed; it comes with elfutils, as in apt install libdw1")


def damage(what: str) -> DamagedDebugError:
    """Return an error that says `what` could not be read, with the cause of libdw's latest failure."""
    return DamagedDebugError(f"{what}: {name_text(library().dwarf_errmsg(-1) or b'invalid DWARF')}")


@contextmanager
def opened(sections: DwarfSections) -> Iterator[c_void_p]:
    """Yield a handle on the DWARF in these sections."""
    libdw = library()
    image = as_elf(sections)
    elf = c_void_p(libdw.elf_memory((ctypes.c_char * len(image)).from_buffer(image), c_size_t(len(image))))
    dwarf = c_void_p(libdw.dwarf_begin_elf(elf, _DWARF_C_READ, None))
    try:
        if not dwarf:
            raise damage(".debug_info")
        yield dwarf
    finally:
        libdw.dwarf_end(dwarf)
        libdw.elf_end(elf)


@contextmanager
def opened_file(path: Path) -> Iterator[c_void_p | None]:
    """Yield a handle on the DWARF of a linked ELF file, or None if libdw cannot open it by itself.

    Knowing where the file lies, libdw also looks for its split DWARF there.
    """
    with path.open("rb") as stream:
        dwarf = c_void_p(library().dwarf_begin(stream.fileno(), _DWARF_C_READ))
        try:
            yield dwarf or None
        finally:
            library().dwarf_end(dwarf)


def compile_units(dwarf: c_void_p) -> Iterator[tuple[Entry, Entry | None]]:
    """Yield the top entry of each compile unit, with the entry below which its definitions are.

    The two differ in split DWARF, where the second is in a `.dwo` file, and is None if that is not found.
    """
    libdw, unit, kind = library(), c_void_p(), c_uint8()
    while True:
        top, split = Entry(), Entry()
        status = libdw.dwarf_get_units(dwarf, unit, byref(unit), None, byref(kind), byref(top), byref(split))
        if status > 0:
            return
        if status < 0 or not top.place:
            raise damage("a unit of .debug_info")
        if kind.value == _UT_COMPILE:
            yield top, top
        elif kind.value == _UT_SKELETON:
            yield top, split if split.place else None


def top_of_unit(unit: int) -> Entry:
    """Return the top entry of the unit that an Entry or an Attribute belongs to."""
    top = Entry()
    if not library().dwarf_cu_die(c_void_p(unit), byref(top), None, None, None, None, None, None):
        raise damage("a unit of .debug_info")
    return top


def attribute_of(entry: Entry, code: int) -> Attribute | None:
    """Return an attribute of an entry, or of the declaration or abstract function that it completes."""
    attribute = Attribute()
    return attribute if library().dwarf_attr_integrate(byref(entry), code, byref(attribute)) else None


def referred_to(entry: Entry, code: int) -> Entry | None:
    """Return the entry that one of an entry's own attributes refers to, or None if it lacks the attribute."""
    libdw, attribute, target = library(), Attribute(), Entry()
    if not libdw.dwarf_attr(byref(entry), code, byref(attribute)):
        return None
    if not libdw.dwarf_formref_die(byref(attribute), byref(target)):
        raise damage("a reference in .debug_info")
    return target


def text_of(entry: Entry, *codes: int) -> str | None:
    """Return the value of the first of these attributes that the entry has, which must be a string."""
    for code in codes:
        if attribute := attribute_of(entry, code):
            if (text := library().dwarf_formstring(byref(attribute))) is None:
                raise damage("a name in .debug_info")
            return name_text(text)
    return None


def number_in(attribute: Attribute) -> int:
    """Return the value of an attribute that is a constant."""
    number = c_uint64()
    if library().dwarf_formudata(byref(attribute), byref(number)):
        raise damage("a number in .debug_info")
    return number.value


def ranges_of(entry: Entry) -> list[tuple[int, int]]:
    """Return the start and the end of each range of addresses that an entry's code takes."""
    next_range, base, start, end = library().dwarf_ranges, c_uint64(), c_uint64(), c_uint64()
    reference, results = byref(entry), (byref(base), byref(start), byref(end))
    ranges, offset = [], 0
    while (offset := next_range(reference, c_ssize_t(offset), *results)) > 0:
        if start.value < end.value < 1 << 64:
            ranges.append((start.value, end.value))
    if offset < 0:
        raise damage("a list of address ranges")
    return ranges


def operations_in(location: Attribute) -> list[Operation]:
    """Return the steps of a location's expression, or none if libdw does not know one of them."""
    operations, count = POINTER(Operation)(), c_size_t()
    if library().dwarf_getlocation(byref(location), byref(operations), byref(count)):
        return []
    return [operations[index] for index in range(count.value)]


def indexed_address(location: Attribute, operation: Operation) -> int:
    """Return the address that a step of a location's expression takes from `.debug_addr`."""
    libdw, held, address = library(), Attribute(), c_uint64()
    if libdw.dwarf_getlocation_attr(byref(location), byref(operation), byref(held)) or libdw.dwarf_formaddr(
        byref(held), byref(address)
    ):
        raise damage("an address in .debug_addr")
    return address.value


def listed_file(top: Entry, index: int) -> str:
    """Return the path of the file that has this index in the line table of the unit whose top is given."""
    libdw, files = library(), c_void_p()
    if libdw.dwarf_getsrcfiles(byref(top), byref(files), None):
        raise damage(".debug_line")
    if (path := libdw.dwarf_filesrc(files, c_size_t(index), None, None)) is None:
        raise DamagedDebugError(f"a definition is in file {index}, which .debug_line does not list")
    return name_text(path)


def files_of_lines_at(top: Entry, address: int) -> list[str]:
    """Return the path of the file of each row that a unit's line table has at exactly this address."""
    libdw, lines, count = library(), c_void_p(), c_size_t()
    if libdw.dwarf_getsrclines(byref(top), byref(lines), byref(count)):
        raise damage(".debug_line")
    row_at, read_address, found, is_end = libdw.dwarf_onesrcline, libdw.dwarf_lineaddr, c_uint64(), c_bool()
    result = byref(found)

    def address_at(index: int) -> int:
        read_address(c_void_p(row_at(lines, c_size_t(index))), result)
        return found.value

    paths = []
    for index in range(bisect_left(range(count.value), address, key=address_at), count.value):
        if address_at(index) != address:
            break
        row = c_void_p(row_at(lines, c_size_t(index)))
        libdw.dwarf_lineendsequence(row, byref(is_end))
        if not is_end.value and (path := libdw.dwarf_linesrc(row, None, None)):
            paths.append(name_text(path))
    return paths


def children(parent: Entry) -> Iterator[Entry]:
    """Yield the entries directly below one. Each is valid only until the next is asked for."""
    libdw, entry = library(), Entry()
    status = libdw.dwarf_child(byref(parent), byref(entry))
    while not status:
        yield entry
        status = libdw.dwarf_siblingof(byref(entry), byref(entry))
    if status < 0:
        raise damage("an entry of .debug_info")

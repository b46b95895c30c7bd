"""Split a WebAssembly file into its sections, and read those that the core specification defines."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from optstat.code.containers.wasm.encoding import Cursor

PREAMBLE_BYTES = 8
_SECTION_NAMES = dict(
    enumerate(
        [
            "type",
            "import",
            "function",
            "table",
            "memory",
            "global",
            "export",
            "start",
            "element",
            "code",
            "data",
            "datacount",
            "tag",
        ],
        1,
    )
)
_RECURSION_GROUP, _SUBTYPES = 0x4E, (0x4F, 0x50)
_ARRAY, _STRUCT, _FUNCTION_TYPE = 0x5E, 0x5F, 0x60
_PACKED_TYPES = {0x77: "i16", 0x78: "i8"}
_HAS_MAXIMUM, _IS_64_BIT, _HAS_PAGE_SIZE, _LIMIT_FLAGS = 1, 4, 8, 16
_OF_ONE_TYPE, _OF_ONE_MODULE = 0x7E, 0x7F  # These start a group of imports.
_PASSIVE, _EXPLICIT_INDEX = 1, 2
_END, _GLOBAL_GET, _CONSTANTS = 0x0B, 0x23, (0x41, 0x42)
_ARITHMETIC = (0x6A, 0x6B, 0x6C, 0x7C, 0x7D, 0x7E)


class Space(Enum):
    """A Space is one of a module's numbered lists. Its value is its subsection of the name section."""

    FUNCTION = 1
    TYPE = 4
    TABLE = 5
    MEMORY = 6
    GLOBAL = 7
    ELEMENT = 8
    DATA = 9
    TAG = 11


_EXTERNAL_KINDS = (Space.FUNCTION, Space.TABLE, Space.MEMORY, Space.GLOBAL, Space.TAG)
_NAMED_SPACES = {space.value: space for space in Space}

# An Entity is a function, a global or the like, by its list and its index there.
Entity = tuple[Space, int]


class WasmSection(NamedTuple):
    """A WasmSection is one section of a file. Its id and length lie between `header` and `start`."""

    name: str
    is_custom: bool
    header: int
    start: int
    content: int  # This is past the name of a custom section.
    end: int

    def cursor(self, data: memoryview) -> Cursor:
        """Return a Cursor for the section's content in the file `data`."""
        return Cursor(data, f"section '{self.name}'", self.content, self.end)


class Import(NamedTuple):
    """An Import is something that a module takes from its host, or an object from the linker."""

    space: Space
    name: str
    detail: int  # This is a function's type, or the bits of a memory's addresses.


class DataSegment(NamedTuple):
    """A DataSegment is some initial data, from the offset `start` in the file to `end`."""

    start: int
    end: int
    address: int | None  # This is None unless the segment is put into the first memory at the start.


def read_sections(data: memoryview) -> list[WasmSection]:
    """Return the sections of a file, in order."""
    file = Cursor(data, "the file", PREAMBLE_BYTES)
    sections, seen = [], set()
    while file.left:
        header, code = file.at, file.byte()
        if code and code not in _SECTION_NAMES:
            raise file.unknown("section id", code)
        if code and code in seen:
            raise file.error(f"has a second section '{_SECTION_NAMES[code]}'")
        seen.add(code)
        part = file.part(f"section '{_SECTION_NAMES[code]}'" if code else "a custom section")
        start, name = part.at, _SECTION_NAMES[code] if code else part.name()
        sections.append(WasmSection(name, not code, header, start, part.at, part.end))
    return sections


def read_types(section: Cursor) -> list[str]:
    """Return each type as text, such as `(i32, i32) -> i64`. In it, `#3` stands for the type at index 3."""
    types = []
    for _ in section.items():
        is_group = section.peek() == _RECURSION_GROUP
        section.at += is_group
        types += [_type(section) for _ in (section.items() if is_group else range(1))]
    return types


def _type(section: Cursor) -> str:
    """Read one function, struct or array type."""

    def field() -> str:
        is_packed = section.peek() in _PACKED_TYPES
        stored = _PACKED_TYPES[section.byte()] if is_packed else section.value_type("#{}".format)
        return f"mut {stored}" if section.byte() else stored

    if (form := section.byte()) in _SUBTYPES:
        read_numbers(section)
        form = section.byte()
    if form == _FUNCTION_TYPE:
        parameters, results = section.value_types("#{}".format), section.value_types("#{}".format)
        return f"({parameters}) -> {results}" if results else f"({parameters})"
    if form == _STRUCT:
        return f"struct {', '.join([field() for _ in section.items()])}"
    if form == _ARRAY:
        return f"array {field()}"
    raise section.unknown("kind of type", form)


def read_numbers(section: Cursor) -> list[int]:
    """Read a list of numbers, such as the type of each function."""
    return [section.number() for _ in section.items()]


def read_imports(section: Cursor) -> Iterator[Import]:
    """Yield the imports. Each is named `MODULE.NAME`, or just `NAME` if its module is the usual `env`."""
    for _ in section.items():
        module, name = section.name(), section.name()
        grouping = section.byte() if not name and section.peek() in (_OF_ONE_TYPE, _OF_ONE_MODULE) else None
        if grouping == _OF_ONE_TYPE:
            kind = _import_type(section)
            group = [(section.name(), kind) for _ in section.items()]
        elif grouping == _OF_ONE_MODULE:
            group = [(section.name(), _import_type(section)) for _ in section.items()]
        else:
            group = [(name, _import_type(section))]
        for name, (space, detail) in group:
            yield Import(space, name if module == "env" else f"{module}.{name}", detail)


def _import_type(section: Cursor) -> tuple[Space, int]:
    """Read what kind of thing is imported, and return the `space` and the `detail` of its Import."""
    space = _external_kind(section)
    if space in (Space.TABLE, Space.GLOBAL):
        section.value_type(str)
    if space in (Space.GLOBAL, Space.TAG):
        section.byte()
    if space in (Space.TABLE, Space.MEMORY):
        return space, address_bits(section)
    return space, 0 if space is Space.GLOBAL else section.number()


def read_exports(section: Cursor) -> dict[Entity, list[str]]:
    """Return the names under which each entity is exported."""
    exports: dict[Entity, list[str]] = {}
    for _ in section.items():
        name = section.name()
        exports.setdefault((_external_kind(section), section.number()), []).append(name)
    return exports


def _external_kind(section: Cursor) -> Space:
    if (kind := section.byte()) >= len(_EXTERNAL_KINDS):
        raise section.unknown("kind of entity", kind)
    return _EXTERNAL_KINDS[kind]


def address_bits(section: Cursor) -> int:
    """Read the limits of a memory or a table, and return whether its addresses have 32 or 64 bits."""
    if (flags := section.byte()) >= _LIMIT_FLAGS:
        raise section.unknown("flags of limits", flags)
    for _ in range(1 + (flags & (_HAS_MAXIMUM | _HAS_PAGE_SIZE)).bit_count()):
        section.number()
    return 64 if flags & _IS_64_BIT else 32


def read_bodies(section: Cursor) -> list[tuple[int, int]]:
    """Return the offset in the file and the size of each function's body, which follows its length."""
    bodies = [section.part("a function") for _ in section.items()]
    if section.left or not all(body.left for body in bodies):
        raise section.error("has an empty function, or bytes after the last one,")
    return [(body.at, body.left) for body in bodies]


def read_data(section: Cursor) -> Iterator[DataSegment]:
    """Yield the data segments."""
    for _ in section.items():
        if (mode := section.number()) > _EXPLICIT_INDEX:
            raise section.unknown("kind of segment", mode)
        memory = section.number() if mode == _EXPLICIT_INDEX else 0
        address = None if mode == _PASSIVE else _offset(section)
        content = section.part("a segment")
        yield DataSegment(content.at, content.end, None if memory else address)


def read_function_slots(section: Cursor) -> dict[int, int]:
    """Return the function that each function pointer stands for, as a linker's first segments list them."""
    slots: dict[int, int] = {}
    for _ in section.items():
        if section.number():  # Other kinds of segment are passive, or are for other tables.
            break
        first = _offset(section)
        slots.update(enumerate(read_numbers(section), first))
    return slots


def _offset(section: Cursor) -> int:
    """Read the expression that places a segment, and return its constant part.

    Position-independent code adds that to a global, which is left out here, as it is in its instructions.
    """
    offset = 0
    while (opcode := section.byte()) != _END:
        if opcode in _CONSTANTS:
            offset = section.signed() % (1 << 32)
        elif opcode == _GLOBAL_GET:
            section.number()
        elif opcode not in _ARITHMETIC:
            raise section.unknown("opcode", opcode)
    return offset


def read_names(section: Cursor) -> dict[Entity, str]:
    """Return the names that the name section gives to functions, globals and the like."""
    names = {}
    while section.left:
        space, part = _NAMED_SPACES.get(section.byte()), section.part(section.what)
        if space:
            names.update({(space, part.number()): part.name() for _ in part.items()})
    return names

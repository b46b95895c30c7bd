"""Read WebAssembly objects and linked modules.

The address of code is its offset in the file. Data has addresses of its own, far above those.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from optstat.code.containers.image import Binding, Content, Image, Relocation, Section, Symbol, object_address
from optstat.code.containers.layout import HEADERS, Kind, Layout, Region
from optstat.code.containers.wasm import sections as core
from optstat.code.containers.wasm.encoding import Cursor
from optstat.code.containers.wasm.linking import Linking, LinkSymbol, read_address_fields, read_linking
from optstat.code.containers.wasm.sections import DataSegment, Entity, Import, Space, WasmSection
from optstat.model.errors import OptstatError

MEMORY_START = object_address(0)  # This stands for address 0 in the memory of a linked module.
_MEMORY_OF_OBJECTS = "__linear_memory"
_CONSTANT_SEGMENTS = (".rodata", ".data.rel.ro")
_DEBUG_SECTIONS = (".debug_", ".zdebug_", "reloc..debug_", "external_debug_info", "sourceMappingURL")
_KINDS = {"code": Kind.CODE, "data": Kind.DATA}
_Read = TypeVar("_Read")


@dataclass
class WasmImage(Image):
    """A WasmImage also says what the indexes in its instructions stand for."""

    names: dict[Entity, str] = field(default_factory=dict)
    types: list[str] = field(default_factory=list)  # These are as `read_types` gives them.
    function_types: list[int] = field(default_factory=list)  # by the index of a function
    function_addresses: list[int] = field(default_factory=list)  # by that index; an import has 0
    function_slots: dict[int, int] = field(default_factory=dict)  # The function that a pointer stands for.
    is_understood: bool = True  # If not, types or relocations could not be read.


class _File:
    """A _File gives the sections of a WebAssembly file by name."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.sections = core.read_sections(data)
        self._by_name = {(each.name, each.is_custom): each for each in reversed(self.sections)}

    def section(self, name: str, *, is_custom: bool = False) -> WasmSection | None:
        """Return the first section of this name, or None."""
        return self._by_name.get((name, is_custom))

    def read(self, name: str, reader: Callable[[Cursor], _Read]) -> _Read:
        """Return what `reader` makes of a section that holds a list. An absent one holds an empty list."""
        section = self.section(name)
        return reader(section.cursor(self.data) if section else Cursor(b"\0", name))


def read_wasm(data: memoryview) -> WasmImage:
    """Return the Image of a WebAssembly object or linked module."""
    file = _File(data)
    imports = list(file.read("import", core.read_imports))
    memories = [each for each in imports if each.space is Space.MEMORY]
    own_bits = file.read("memory", lambda section: [core.address_bits(section) for _ in section.items()])
    bits = next(iter([memory.detail for memory in memories] + own_bits), 32)
    linking_section = file.section("linking", is_custom=True)
    exports = file.read("export", core.read_exports)
    # With --emit-relocs a linked module keeps its symbols too, but only it shares its memory with a host.
    shares_memory = (Space.MEMORY, 0) in exports or any(each.name != _MEMORY_OF_OBJECTS for each in memories)
    is_object = linking_section and not shares_memory
    image = WasmImage("wasm", f"wasm{bits}", "object" if is_object else "linked", [], layout=_layout(file))
    linking = read_linking(linking_section.cursor(data)) if linking_section else Linking()

    if names := file.section("name", is_custom=True):
        with _warning_if_damaged(image, "its names are not used"):
            image.names = {
                entity: name for entity, name in core.read_names(names.cursor(data)).items() if name
            }
    if not linking_section and not any(space is Space.FUNCTION for space, _ in image.names):
        image.form = "stripped"
    _add_other_names(image, imports, exports, linking)
    _add_functions(image, file, imports, exports, linking)
    segments = list(file.read("data", core.read_data))
    placed = _add_data(image, data, segments, linking)

    image.is_understood = False
    with _warning_if_damaged(image, "functions have no code_hash"):
        image.types = file.read("type", core.read_types)
        if is_object:
            image.relocations = list(_relocations(image, file, linking, segments, placed))
        else:
            image.function_slots = file.read("element", core.read_function_slots)
        image.is_understood = True
    return image


@contextmanager
def _warning_if_damaged(image: Image, consequence: str) -> Iterator[None]:
    """Turn an error in a section that sizes do not depend on into a warning."""
    try:
        yield
    except OptstatError as error:
        image.warnings.append(f"{error}: {consequence}")


def _layout(file: _File) -> Layout:
    """Return the file's regions. An engine compiles a module, so the file does not say what is loaded."""
    regions = [Region(HEADERS, Kind.OTHER, 0, core.PREAMBLE_BYTES)]
    for section in file.sections:
        name, kind = section.name or "[unnamed]", Kind.OTHER
        if not section.is_custom:
            kind = _KINDS.get(name, kind)
        elif name.startswith(_DEBUG_SECTIONS):
            kind = Kind.DEBUG
        elif name in _KINDS:
            name += " (custom)"
        regions.append(Region(HEADERS, Kind.OTHER, section.header, section.start - section.header))
        regions.append(Region(name, kind, section.start, section.end - section.start, section.start))
    return Layout(len(file.data), regions, is_mapped=False)


def _add_other_names(
    image: WasmImage, imports: list[Import], exports: dict[Entity, list[str]], linking: Linking
) -> None:
    """Complete the names of the name section: a symbol is better, and an import or an export will do."""
    counts = Counter[Space]()
    for each in imports:
        image.names.setdefault((each.space, counts[each.space]), each.name)
        counts[each.space] += 1
    for entity, names in exports.items():
        image.names.setdefault(entity, min(names))
    for symbol in sorted(linking.symbols, key=lambda symbol: (symbol.binding, symbol.name), reverse=True):
        if symbol.name and symbol.space and symbol.space is not Space.DATA:
            image.names[symbol.space, symbol.number] = symbol.name


def _add_functions(
    image: WasmImage, file: _File, imports: list[Import], exports: dict[Entity, list[str]], linking: Linking
) -> None:
    """Add the code section and a symbol for each function to the image. A nameless one has an empty name."""
    bodies, own_types = file.read("code", core.read_bodies), file.read("function", core.read_numbers)
    if len(bodies) != len(own_types):
        raise OptstatError(
            f"truncated or damaged: {len(own_types):,} functions are declared, and {len(bodies):,} have code"
        )
    imported = [each.detail for each in imports if each.space is Space.FUNCTION]
    image.function_types = imported + own_types
    image.function_addresses = [0] * len(imported) + [address for address, _ in bodies]
    if code := file.section("code"):
        content = file.data[code.start : code.end]
        image.sections.append(Section(code.name, code.start, len(content), content, Content.CODE))

    symbols: dict[int, list[LinkSymbol]] = {}
    for symbol in linking.symbols:
        if symbol.space is Space.FUNCTION and symbol.is_defined:
            symbols.setdefault(symbol.number, []).append(symbol)
    for index, (address, size) in enumerate(bodies, len(imported)):
        entity = Space.FUNCTION, index
        if index in symbols:
            comdat = linking.comdats.get(entity)
            image.functions += (
                Symbol(each.name, address, size, each.binding, comdat=comdat) for each in symbols.pop(index)
            )
        else:
            binding = Binding.GLOBAL if entity in exports else Binding.LOCAL
            image.functions.append(Symbol(image.names.get(entity, ""), address, size, binding))
            # Having no size makes these the function's aliases.
            image.functions += (Symbol(name, address, 0, binding) for name in exports.get(entity, ()))
    image.warnings += (f"symbol '{each[0].name}' is of no function here" for each in symbols.values())


def _add_data(
    image: WasmImage, data: memoryview, segments: list[DataSegment], linking: Linking
) -> list[Section]:
    """Add a section for each data segment and the variables in them to the image, and return the sections."""
    placed = []
    for index, segment in enumerate(segments):
        if index < len(linking.segments):
            name = linking.segments[index]
        else:
            name = image.names.get((Space.DATA, index), "data")
        if segment.address is None or image.form == "object":
            address = object_address(index + 1)
        else:
            address = MEMORY_START + segment.address
        content = Content.CONSTANT if name.startswith(_CONSTANT_SEGMENTS) else Content.VARIABLE
        stored = data[segment.start : segment.end]
        placed.append(Section(name, address, len(stored), stored, content))
    image.sections += placed
    for symbol in linking.symbols:
        if symbol.space is not Space.DATA or not symbol.is_defined:
            continue
        name, number = "" if symbol.name.startswith(".L") else symbol.name, symbol.number
        if number < len(placed) and symbol.offset + symbol.size <= placed[number].size:
            address, section = placed[number].address + symbol.offset, placed[number].name
        elif len(placed) <= number < len(linking.segments) and symbol.offset + symbol.size < MEMORY_START:
            # A linker leaves out the segment of zeros, but not its name or its symbols.
            address, section = object_address(number + 1) + symbol.offset, linking.segments[number]
        else:
            if symbol.size:  # Those without a size are the linker's marks, such as __heap_base.
                image.warnings.append(f"symbol '{symbol.name}' lies outside the data, and is left out")
            continue
        comdat = linking.comdats.get((Space.DATA, number))
        image.variables.append(
            Symbol(name, address, symbol.size, symbol.binding, comdat=comdat, section=section)
        )
    return placed


def _relocations(
    image: WasmImage, file: _File, linking: Linking, segments: list[DataSegment], placed: list[Section]
) -> Iterator[Relocation]:
    """Yield the relocations of an object that put addresses into its code and its data."""
    for section in file.sections:
        if not section.is_custom or not section.name.startswith("reloc."):
            continue
        cursor = section.cursor(file.data)
        if (index := cursor.number()) >= len(file.sections):
            raise cursor.error(f"is for section {index:,} of {len(file.sections):,}")
        if (patched := file.sections[index]).is_custom or patched.name not in _KINDS:
            continue
        holder = 0
        for offset, width, symbol, addend in sorted(
            read_address_fields(cursor, linking.symbols), key=lambda each: each.offset
        ):
            site, start, end, shift = patched.start + offset, patched.start, patched.end, 0
            if patched.name == "data" and segments:
                while holder + 1 < len(segments) and segments[holder + 1].start <= site:
                    holder += 1
                start, end, _ = segments[holder]
                shift = placed[holder].address - start
            if not start <= site <= end - width:
                raise OptstatError(f"damaged: a relocation lies outside section '{patched.name}'")
            base = _address_of(symbol, image, placed)
            external = None if base else symbol.name or image.names.get((Space.FUNCTION, symbol.number), "")
            yield Relocation(site + shift, width, 0, external, base, addend, False, False)


def _address_of(symbol: LinkSymbol, image: WasmImage, placed: list[Section]) -> int:
    """Return the address of a function or a variable, or 0 if the file does not define it."""
    if symbol.is_defined and symbol.space is Space.DATA and symbol.number < len(placed):
        return placed[symbol.number].address + min(symbol.offset, placed[symbol.number].size)
    if symbol.space is Space.FUNCTION and symbol.number < len(image.function_addresses):
        return image.function_addresses[symbol.number]
    return 0

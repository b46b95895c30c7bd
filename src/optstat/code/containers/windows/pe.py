"""Turn a PE file into an Image: a Windows executable or DLL, or an EFI program."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from optstat.code.containers.image import GLOBAL_SCOPE, Binding, Content, Image, NoCodeError, Symbol
from optstat.code.containers.linked_symbols import add_symbols
from optstat.code.containers.loader_tables import PeTables, UnwindEntry, pe_tables
from optstat.code.containers.section_map import section_map
from optstat.code.containers.unwind import frame_ranges
from optstat.code.containers.windows.coff_tables import EXTERNAL, FILE, STATIC
from optstat.code.containers.windows.pdb import add_pdb_symbols
from optstat.code.containers.windows.pe_headers import Directory, PeFile
from optstat.code.containers.windows.pe_sections import (
    carved,
    clear_pointers,
    mark_incremental_jumps,
    mark_jump_tables,
)
from optstat.code.ranges.range_map import NO_LABEL
from optstat.model.errors import OptstatError

_UNWIND_ENTRY_BYTES = {"x86-64": 12, "aarch64": 8}
_DECODED = ("x86-64", "aarch64", "i386")


def read_pe(data: memoryview, path: Path | None = None) -> Image:
    """Return the Image of a PE file. If it was read from `path`, its PDB is looked for beside that."""
    file = PeFile(data)
    text = [header for header in file.headers if header.content is Content.CODE]
    if text and not any(header.stored_size for header in text):
        raise NoCodeError("a file of debug information holds no machine code")
    image = Image(
        "pe", file.architecture, "linked", list(file.sections), layout=file.layout(), base=file.base
    )
    tables = pe_tables(data, file.pointer_bytes)
    if file.directory(Directory.DOTNET)[1]:
        image.architecture = ".NET"
    elif tables.is_hybrid:
        image.architecture = "Arm64EC"
    if image.architecture not in _DECODED:
        image.warnings.append(f"the functions of {image.architecture} code are not read")
        image.form = "stripped"
        return image
    _check_tables(image, file, tables)
    image.fixed_addresses = image.architecture == "i386"
    _prepare_sections(image, file, tables)

    symbols = list(_coff_symbols(image, file))
    has_coff_symbols = any(symbol.name for symbol in symbols)
    add_symbols(image, symbols)
    if not has_coff_symbols:
        image.has_unlisted_functions = True
        if not (path and tables.pdb and add_pdb_symbols(image, file.sections, path, tables.pdb)):
            image.form = "stripped"
    named = {symbol.address for symbol in (*image.functions, *image.variables) if symbol.name}
    exports = ((name, _past_stub(image, file.base + address)) for name, address in tables.exports)
    add_symbols(image, [Symbol(name, at, 0, Binding.GLOBAL) for name, at in exports if at not in named])
    _add_unwind_ranges(image, tables.unwind_entries)
    return image


def _check_tables(image: Image, file: PeFile, tables: PeTables) -> None:
    """Raise if a table that the code depends on lies in no section, and warn if LIEF left part of it out."""
    sections = section_map(file.sections)
    for which in (Directory.EXPORTS, Directory.IMPORTS, Directory.UNWIND_ENTRIES, Directory.RELOCATIONS):
        address, size = file.directory(which)
        if size and sections.label_at([file.base + address])[0] == NO_LABEL:
            what = which.name.lower().replace("_", " ")
            raise OptstatError(f"damaged: the {what} should be at {address:#x}, which is in no section")
    if entry_bytes := _UNWIND_ENTRY_BYTES.get(image.architecture):
        listed = file.directory(Directory.UNWIND_ENTRIES)[1] // entry_bytes
        if len(tables.unwind_entries) < listed:
            image.warnings.append(
                f"only {len(tables.unwind_entries):,} of {listed:,} unwind entries can be read, "
                "so the sizes of some functions are estimated"
            )


def _prepare_sections(image: Image, file: PeFile, tables: PeTables) -> None:
    """Mark the slots of imports, the linker's stubs and the jump tables, and clear pointers in constants."""
    clear_pointers(image, [file.base + address for address in tables.pointers], file.pointer_bytes)
    for slots in filter(None, tables.imports):
        image.slots |= {file.base + address: name for address, name in slots.items()}
        start, end = file.base + min(slots), file.base + max(slots) + file.pointer_bytes
        image.sections = carved(image.sections, start, end, Content.SLOTS)
    if image.architecture != "aarch64":
        mark_incremental_jumps(image)
        mark_jump_tables(image)


def _past_stub(image: Image, address: int) -> int:
    """Return where the incremental linker's jump at this address leads, or the address if none is there."""
    target = image.slots.get(address)
    return target if isinstance(target, int) else address


def _coff_symbols(image: Image, file: PeFile) -> Iterator[Symbol]:
    """Yield the symbols that GNU tools and Go leave in a file, and add their source files to the image."""
    scope = GLOBAL_SCOPE
    for entry in file.symbols.entries.values():
        if entry.storage == FILE:
            scope = len(image.sources)
            image.sources.append(entry.name)
        if entry.storage not in (EXTERNAL, STATIC) or not 0 < entry.section <= len(file.sections):
            continue
        section = file.sections[entry.section - 1]
        address = section.address + entry.value
        is_static = entry.storage == STATIC
        if is_static and (entry.selection is not None or entry.name.startswith(".")):
            # This is one object's share of the section, at whose end its last variable ends.
            if section.content is not Content.CODE:
                yield from (Symbol("", at, 0, Binding.LOCAL) for at in (address, address + entry.length))
        elif entry.value < section.size:
            yield Symbol(entry.name, address, 0, entry.binding, scope if is_static else GLOBAL_SCOPE)


def _add_unwind_ranges(image: Image, entries: Sequence[UnwindEntry]) -> None:
    """Add a range for each unbroken stretch of a function's code, from .pdata or else from .eh_frame.

    A stretch that lies apart from its function gets the symbol `NAME.cold.N`, if the function has a name.
    """
    names = {symbol.address: symbol for symbol in image.functions if symbol.name}
    functions: dict[int, int] = {}  # By the start of each entry, this has that of its function.
    parents = {entry.start: entry.parent for entry in entries}
    cold_parts = Counter[int]()
    previous = UnwindEntry(0, 0, None)
    for entry in sorted(entries, key=lambda each: each.start):
        parent = previous.start if entry.parent == previous.end - 1 else entry.parent
        function = entry.start if parent is None else functions.get(parent, _root(parent, parents))
        functions[entry.start] = function
        start, end = image.base + entry.start, image.base + entry.end
        if image.unwind_ranges and entry.start == previous.end and function == functions[previous.start]:
            start = image.unwind_ranges.pop()[0]
        elif function != entry.start and start not in names and (main := names.get(image.base + function)):
            cold_parts[function] += 1
            name = f"{main.name}.cold.{cold_parts[function]}"
            image.functions.append(main._replace(name=name, address=start, size=0))
        image.unwind_ranges.append((start, end))
        previous = entry
    for section in image.sections if not entries else ():
        if section.name.startswith(".eh_fram"):
            frames = frame_ranges(bytes(section.data), section.address, 32, "<")
            image.unwind_ranges += ((start, start + size) for _, start, size in frames)


def _root(start: int, parents: dict[int, int | None]) -> int:
    """Return the start of the function to which the entry at `start` is chained, as Windows follows it."""
    for _ in range(32):
        if (parent := parents.get(start)) is None:
            break
        start = parent
    return start

"""Turn a linked Mach-O file into an Image: an executable, a dynamic library or a bundle."""

import re
from pathlib import PurePosixPath

from optstat.code.containers.image import GLOBAL_SCOPE, Binding, Content, Image, Symbol
from optstat.code.containers.linked_symbols import add_symbols
from optstat.code.containers.loader_tables import macho_tables
from optstat.code.containers.macho.layout import macho_layout
from optstat.code.containers.macho.tables import LC_ENCRYPTION_INFO, Entry, MachOFile
from optstat.code.containers.section_map import section_map
from optstat.model.errors import OptstatError

# These are kinds of notes for debuggers: a function, a static variable, and a source file.
_N_FUN, _N_STSYM, _N_SO = 0x24, 0x26, 0x64
_MADE_UP_LABEL = re.compile(r"[lL](?:tmp|_|\.|CPI|JTI|BB|func_|switch\.)")
_HIGHEST_ADDRESS = 1 << 62


def read_linked_macho(file: MachOFile, symbols_from: MachOFile | None = None) -> Image:
    """Return the Image of a linked Mach-O file. A stripped one may take its symbols from its dSYM."""
    addresses = [each.address for each in file.segments] + [each.address for each in file.sections]
    if not all(0 <= address < _HIGHEST_ADDRESS for address in addresses):
        raise OptstatError("lies at a kernel's addresses, or is damaged; optstat reads no Mach-O kernels")
    sections = [file.section(header, header.address) for header in file.sections]
    base = next((each.address for each in file.segments if each.file_size and not each.offset), 0)
    is_encrypted = (file.fields(LC_ENCRYPTION_INFO, "8xI") or (0,))[0]
    image = Image(
        "macho",
        f"encrypted {file.architecture}" if is_encrypted else file.architecture,
        "linked",
        [each for each, header in zip(sections, file.sections, strict=True) if not header.is_for_tools],
        data_in_code=[(base + at, base + at + size) for at, size in file.data_in_code()],
        layout=macho_layout(file, sections),
        base=base,
    )
    entries = (symbols_from or file).symbols()
    tables = macho_tables(file.data, base)
    image.slots = tables.slots
    symbols = _symbols(image, file, entries)
    named = {symbol.address for symbol in symbols if symbol.name}
    places = section_map(sections).label_at([at % _HIGHEST_ADDRESS for _, at in tables.exports]).tolist()
    symbols += (
        Symbol(name, address, 0, Binding.GLOBAL, section=file.sections[place].full_name)
        for (name, address), place in zip(tables.exports, places, strict=True)
        if place >= 0 and address < _HIGHEST_ADDRESS and address not in named
    )
    # The lowest bit of a start marks Thumb code.
    mask = ~1 if file.architecture == "Mach-O arm" else ~0
    nameless = {start & mask for start in tables.function_starts if start < _HIGHEST_ADDRESS} - named
    add_symbols(image, symbols + [Symbol("", start, 0, Binding.LOCAL) for start in sorted(nameless)])

    has_locals = any(entry.is_defined and not entry.is_external for entry in entries)
    if tables.function_starts:
        is_stripped = not has_locals and any(not function.name for function in image.functions)
    else:
        is_stripped = image.has_unlisted_functions = not has_locals
    if is_stripped:
        image.form = "stripped"
    return image


def _symbols(image: Image, file: MachOFile, entries: list[Entry]) -> list[Symbol]:
    """Return the symbols that lie in a section, and add the source files of the statics to the image."""
    scopes = {}
    scope = GLOBAL_SCOPE
    for entry in entries:
        if entry.kind == _N_SO:  # A directory comes first, then the file, and an empty name at its end.
            scope = len(image.sources) if entry.raw_name else GLOBAL_SCOPE
            image.sources.append(PurePosixPath(entry.raw_name).name)
        elif entry.kind in (_N_FUN, _N_STSYM):
            scopes[entry.raw_name, entry.value] = scope

    symbols = []
    for entry in entries:
        if not entry.is_defined or not 0 < entry.section <= len(file.sections):
            continue
        header = file.sections[entry.section - 1]
        is_made_up = not entry.is_external and _MADE_UP_LABEL.match(entry.raw_name)
        if not 0 <= entry.value - header.address < min(header.size, _HIGHEST_ADDRESS) or (
            is_made_up and header.content(is_object=False) is Content.CODE
        ):
            continue
        binding = Binding.LOCAL if entry.is_static else Binding.WEAK if entry.is_weak else Binding.GLOBAL
        scope = scopes.get((entry.raw_name, entry.value), GLOBAL_SCOPE) if entry.is_static else GLOBAL_SCOPE
        name = "" if is_made_up else entry.name
        symbols.append(Symbol(name, entry.value, 0, binding, scope, section=header.full_name))
    return symbols

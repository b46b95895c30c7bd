"""Turn a Mach-O object into an Image. Its symbols have no sizes."""

from optstat.code.containers.image import (
    Binding,
    Content,
    Image,
    NoCodeError,
    Symbol,
    object_address,
)
from optstat.code.containers.macho.layout import macho_layout
from optstat.code.containers.macho.linked import read_linked_macho
from optstat.code.containers.macho.relocations import relocations_of
from optstat.code.containers.macho.tables import MH_DSYM, MH_OBJECT, Entry, MachOFile
from optstat.model.text.wording import some_of


def read_macho(data: memoryview) -> Image:
    """Return the Image of a Mach-O file of any kind. Raise NoCodeError for a debug file."""
    file = MachOFile(data)
    if file.type == MH_DSYM:
        raise NoCodeError("a file of debug information holds no machine code")
    if file.type == MH_OBJECT:
        return _read_object(file)
    return read_linked_macho(file)


def _read_object(file: MachOFile) -> Image:
    """Return the Image of an object."""
    headers = file.sections
    sections = [file.section(header, object_address(index)) for index, header in enumerate(headers)]
    # Adding a section's shift turns an address of the file into one of the Image.
    shifts = [section.address - header.address for section, header in zip(sections, headers, strict=True)]
    image = Image("macho", file.architecture, "object", sections, layout=macho_layout(file, sections))
    symbols = file.symbols()
    targets = [_add_symbol(image, file, entry) for entry in symbols]
    if strays := [each.name for each in symbols if each.is_defined and not 0 < each.section <= len(headers)]:
        image.warnings.append(f"left out symbols whose section the file does not have: {some_of(strays)}")
    islands = list(file.data_in_code())
    for header, section, shift in zip(headers, sections, shifts, strict=True):
        if section.content is not Content.OTHER:
            entries = file.records(
                "iI", header.relocations_offset, header.relocation_count, "the relocations"
            )
            image.relocations += relocations_of(image.architecture, entries, section, shifts, shift, targets)
        if section.content is Content.CODE:
            inside = ((at + shift, size) for at, size in islands if 0 <= at - header.address < header.size)
            image.data_in_code += [(at, at + size) for at, size in inside]
    return image


def _add_symbol(image: Image, file: MachOFile, entry: Entry) -> str | int:
    """Add a symbol to the image's functions or variables, and return its address in the image.

    For a symbol that no section of the file defines, return its name instead.
    """
    # The slices of a universal archive are never linked together, so their copies are not one definition.
    signature = f"{image.architecture} {entry.name}"
    if entry.is_common:
        image.commons.append(Symbol(entry.name, 0, entry.value, Binding.GLOBAL, comdat=signature))
    if not entry.is_defined or not 0 < entry.section <= len(image.sections):
        return entry.name
    header, section = file.sections[entry.section - 1], image.sections[entry.section - 1]
    binding = Binding.LOCAL if not entry.is_external else Binding.WEAK if entry.is_weak else Binding.GLOBAL
    symbol = Symbol(
        "" if not entry.is_external and entry.raw_name.startswith(("l", "L")) else entry.name,
        section.address + entry.value - header.address,
        0,
        binding,
        comdat=signature if binding is Binding.WEAK else None,
        section=header.full_name,
    )
    if 0 <= entry.value - header.address <= header.size:
        (image.functions if section.content is Content.CODE else image.variables).append(symbol)
    return symbol.address

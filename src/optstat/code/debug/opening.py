"""Open the DWARF of a binary, wherever its container or its debug file keeps it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_void_p
from pathlib import Path

from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import mapped
from optstat.code.debug import libdw
from optstat.code.debug.binaries import Binary
from optstat.code.debug.debug_files import SYSTEM_FOLDER, build_id, linked_name, places_by_build_id
from optstat.code.debug.dwarf_sections import DwarfSections
from optstat.code.debug.elf_dwarf import elf_dwarf
from optstat.code.debug.other_dwarf import other_dwarf
from optstat.code.tools import ToolError


@contextmanager
def opened_dwarf(
    binary: Binary,
) -> Iterator[tuple[c_void_p | None, DwarfSections]]:
    """Yield a handle on the DWARF of a binary, or None if it has none, and the sections behind it."""
    image = binary.image
    path, data = binary.separate or (binary.path, binary.data)
    file = ElfFile(data) if image.container == "elf" else None
    sections = elf_dwarf(file, image.architecture) if file else other_dwarf(image, data)
    if not sections.contents.get(".debug_info"):
        yield None, sections
        return
    sections.check_not_blank()
    with ExitStack() as stack:
        common = None
        if file and (shared_file := _shared_file(file, path)):
            shared = elf_dwarf(shared_file, image.architecture)
            shared.contents.setdefault(".debug_line", bytes(4))  # libdw refuses a file of only strings.
            common = stack.enter_context(libdw.opened(shared))
        dwarf = stack.enter_context(libdw.opened(sections))
        if common:
            libdw.library().dwarf_setalt(dwarf, common)
        elif file and path and image.form != "object" and _lacks_split_units(dwarf):
            # The build may have been moved away from its compile directory, together with its .dwo files.
            dwarf = stack.enter_context(libdw.opened_file(path)) or dwarf
        yield dwarf, sections


def _lacks_split_units(dwarf: c_void_p) -> bool:
    return any(parent is None for _, parent in libdw.compile_units(dwarf))


def _shared_file(file: ElfFile, path: Path | None) -> ElfFile | None:
    """Return the file to which `dwz` moved the DWARF that this one shares with others, if it did."""
    if (link := linked_name(file, ".gnu_debugaltlink")) is None:
        return None
    name, identity = link[0], link[1].hex()
    folder = path.resolve().parent if path else Path()
    # A package of debug files may have been unpacked somewhere else than at the root.
    roots = [root for root in folder.parents if (root / ".dwz").is_dir()]
    moved = [root / ".dwz" / name.partition("/.dwz/")[2] for root in roots]
    for place in (folder / name, *moved, *places_by_build_id(identity, [SYSTEM_FOLDER])):
        if place.is_file() and build_id(shared := ElfFile(mapped(place))) == identity:
            return shared
    raise ToolError(f"{name}, which holds part of the debug information, is missing or of another build")

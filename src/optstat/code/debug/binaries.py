"""Read a binary together with its separate debug file, which may give it its symbols back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from optstat.code.containers.detect import container_of, read_image
from optstat.code.containers.elf.image import read_elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import Image, mapped
from optstat.code.debug.debug_files import DebugFile, DebugSearch, linked_name
from optstat.code.debug.dsym import dsyms_among, dsyms_beside, fitting_dsym
from optstat.code.debug.dwarf_sections import standard_name
from optstat.model.errors import OptstatError
from optstat.model.query.debug_search import NO_SEARCH, NOT_USED

_DEBUG_SUFFIXES = (".debug", ".dbg", ".sym")


@dataclass(frozen=True)
class Binary:
    """A Binary is an Image with the bytes and the path that it was read from, and with its debug file.

    `refused` has each debug file that the user named and that does not fit, with the reason. It may be meant
    for another binary, so that is no fault yet.
    """

    image: Image
    data: memoryview
    path: Path | None = None
    separate: DebugFile | None = None
    refused: dict[Path, str] = field(default_factory=dict)

    @property
    def debug_file(self) -> Path | None:
        """The path of the separate debug file, if one was found."""
        return self.separate.path if self.separate else None

    @property
    def has_own_dwarf(self) -> bool:
        """Whether the binary itself holds DWARF."""
        regions = self.image.layout.regions if self.image.layout else ()
        return any(region.file_size and standard_name(region.name) == ".debug_info" for region in regions)

    @property
    def has_pdb(self) -> bool:
        """Whether the debug file is a PDB, and so holds no DWARF."""
        return self.image.container == "pe" and self.debug_file is not None


def read_binary(data: memoryview, path: Path | None = None, given: Sequence[Path] = ()) -> Binary:
    """Read the object or linked file whose bytes are `data`, and find its debug file if it has one.

    `path` says where the file lies, and `given` are the debug files, or folders of them, that the user named.
    With NO_SEARCH among them, no other is looked for.
    """
    searches, given = NO_SEARCH not in given, [place for place in given if place != NO_SEARCH]
    alone = Binary(read_image(data, path if searches else None), data, path)
    search = {"elf": _with_elf_file, "macho": _with_dsym, "pe": _with_pdb}.get(alone.image.container)
    if search is None or alone.image.form == "object" or not (path or given):
        return alone
    try:
        return search(alone, given, searches=searches)
    except (OptstatError, OSError) as error:
        alone.image.warnings.append(f"its debug file {NOT_USED}: {error}")
        return alone


def _with_elf_file(alone: Binary, given: Sequence[Path], *, searches: bool) -> Binary:
    """Return an ELF program or library with the debug file that was named for it, or that it leads to."""
    search = DebugSearch(ElfFile(alone.data), alone.path, given)
    named = search.among_given()
    refused, search.refused = search.refused, {}
    found = named or (search.on_disk() if searches and not alone.has_own_dwarf else None)
    if found is None:
        return _without_debug_file(alone, refused, search.refused)
    file = DebugFile(found, mapped(found))
    image = read_elf(alone.data, symbols_from=ElfFile(file.data))
    if alone.image.form == "stripped":
        _prefer_exported(image, alone.image)
    if not search.can_verify:
        image.warnings.append(
            f"it has no build id or debug link, so only the sizes of its sections tie it to {found}"
        )
    return replace(alone, image=image, separate=file, refused=refused)


def _with_dsym(alone: Binary, given: Sequence[Path], *, searches: bool) -> Binary:
    """Return a linked Mach-O file with the dSYM that was named for it, or that lies beside it."""
    from optstat.code.containers.macho.linked import read_linked_macho
    from optstat.code.containers.macho.tables import MachOFile

    binary = MachOFile(alone.data)
    refused: dict[Path, str] = {}
    stale: dict[Path, str] = {}
    found = fitting_dsym(binary, dsyms_among(given), refused)
    if found is None and searches and alone.path and not alone.has_own_dwarf:
        found = fitting_dsym(binary, dsyms_beside(alone.path), stale)
    if found is None:
        return _without_debug_file(alone, refused, stale)
    image = alone.image
    if image.form == "stripped":
        image = read_linked_macho(binary, symbols_from=MachOFile(found.data))
    return replace(alone, image=image, separate=found, refused=refused)


def _with_pdb(alone: Binary, given: Sequence[Path], *, searches: bool) -> Binary:
    """Return a PE file with the PDB that was named for it, or that its reader has found beside it."""
    refused = {}
    for place in given:
        # The reader looks beside the path that it is given, first for a PDB of the same stem.
        beside = place / alone.path.name if alone.path and place.is_dir() else place
        image = read_image(alone.data, beside)
        if image.debug_file and (place.is_dir() or image.debug_file == place):
            return replace(alone, image=image, separate=DebugFile(image.debug_file, mapped(image.debug_file)))
        if not place.is_dir():
            refused[place] = "it is not the PDB of this build, by the id that the binary holds"
    pdb = alone.image.debug_file if searches else None
    return replace(alone, separate=DebugFile(pdb, mapped(pdb)) if pdb else None, refused=refused)


def _prefer_exported(image: Image, stripped: Image) -> None:
    """Turn each internal alias of a name that the `stripped` file exports into a label without a size.

    Such a label never leads. So `malloc` keeps the name that it has without the debug file, and does not
    become `__GI___libc_malloc`.
    """
    for symbols, kept in ((image.functions, stripped.functions), (image.variables, stripped.variables)):
        exported = {(each.address, each.name) for each in kept}
        addresses = {each.address for each in symbols if each.size and (each.address, each.name) in exported}
        symbols[:] = [
            each._replace(size=0)
            if each.address in addresses and (each.address, each.name) not in exported
            else each
            for each in symbols
        ]


def _without_debug_file(alone: Binary, refused: dict[Path, str], stale: dict[Path, str]) -> Binary:
    """Return a binary that no debug file fits, with a warning for each `stale` one that lay in its place."""
    alone.image.warnings += [f"{file} {NOT_USED}: {reason}" for file, reason in stale.items()]
    return replace(alone, refused=refused)


def is_meant_as_debug_file(path: Path, binaries: Collection[Path]) -> bool:
    """Return whether a file's name or place says that it holds the debug information of other binaries."""
    in_store = any(folder.suffix == ".dSYM" or folder.name == ".build-id" for folder in path.parents)
    if in_store or path.suffix in (".dwo", ".dwp"):
        return True
    if path.suffix in _DEBUG_SUFFIXES and any(path.stem in (each.name, each.stem) for each in binaries):
        return True
    linking = (each for each in binaries if path.parent in (each.parent, each.parent / ".debug"))
    files = (ElfFile(data) for data in map(mapped, linking) if container_of(data) == "elf")
    return any((link := linked_name(file, ".gnu_debuglink")) and link[0] == path.name for file in files)


def debug_files_beside(path: Path) -> list[Path]:
    """Return the files that must be copied along with the binary at `path`, for it to keep its sources."""
    try:
        data = mapped(path)
        match container_of(data):
            case "elf":
                places = [DebugSearch(ElfFile(data), path, ()).on_disk()]
            case "pe":
                places = [path.with_suffix(".pdb")]
            case _:
                places = [*dsyms_beside(path)]
    except OptstatError:  # Reading the binary itself will say what is wrong.
        return []
    return [place for place in places if place and place.is_relative_to(path.parent) and place.is_file()]

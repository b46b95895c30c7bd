"""Read a binary together with its separate debug file, which may give it its symbols back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from optstat.code.containers.detect import container_of, read_image
from optstat.code.containers.elf.image import read_elf
from optstat.code.containers.elf.tables import ElfFile
from optstat.code.containers.image import Image
from optstat.code.containers.macho.linked import read_linked_macho
from optstat.code.containers.macho.tables import MachOFile
from optstat.code.debug.debug_files import DebugFile, DebugSearch, mapped
from optstat.code.debug.dsym import dsyms_among, dsyms_beside, fitting_dsym
from optstat.code.debug.dwarf_sections import standard_name
from optstat.model.errors import OptstatError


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
    """
    alone = Binary(read_image(data, path), data, path)
    search = {"elf": _with_elf_file, "macho": _with_dsym, "pe": _with_pdb}.get(alone.image.container)
    if search is None or alone.image.form == "object" or not (path or given):
        return alone
    try:
        return search(alone, given)
    except (OptstatError, OSError) as error:
        alone.image.warnings.append(f"its debug file is not used: {error}")
        return alone


def _with_elf_file(alone: Binary, given: Sequence[Path]) -> Binary:
    """Return an ELF program or library with the debug file that was named for it, or that it leads to."""
    search = DebugSearch(ElfFile(alone.data), alone.path, given)
    named = search.among_given()
    refused, search.refused = search.refused, {}
    found = named or (None if alone.has_own_dwarf else search.on_disk())
    if found is None:
        return _without_debug_file(alone, refused, search.refused)
    file = DebugFile(found, mapped(found))
    image = read_elf(alone.data, symbols_from=ElfFile(file.data))
    if not search.can_verify:
        image.warnings.append(
            f"it has no build id or debug link, so only the sizes of its sections tie it to {found}"
        )
    return replace(alone, image=image, separate=file, refused=refused)


def _with_dsym(alone: Binary, given: Sequence[Path]) -> Binary:
    """Return a linked Mach-O file with the dSYM that was named for it, or that lies beside it."""
    binary = MachOFile(alone.data)
    refused: dict[Path, str] = {}
    stale: dict[Path, str] = {}
    found = fitting_dsym(binary, dsyms_among(given), refused)
    if found is None and alone.path and not alone.has_own_dwarf:
        found = fitting_dsym(binary, dsyms_beside(alone.path), stale)
    if found is None:
        return _without_debug_file(alone, refused, stale)
    image = alone.image
    if image.form == "stripped":
        image = read_linked_macho(binary, symbols_from=MachOFile(found.data))
    return replace(alone, image=image, separate=found, refused=refused)


def _with_pdb(alone: Binary, given: Sequence[Path]) -> Binary:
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
    pdb = alone.image.debug_file
    return replace(alone, separate=DebugFile(pdb, mapped(pdb)) if pdb else None, refused=refused)


def _without_debug_file(alone: Binary, refused: dict[Path, str], stale: dict[Path, str]) -> Binary:
    """Return a binary that no debug file fits, with a warning for each `stale` one that lay in its place."""
    alone.image.warnings += [f"{file} is not used: {reason}" for file, reason in stale.items()]
    return replace(alone, refused=refused)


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

"""Read a binary together with its separate debug file, which may give it its symbols back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from optstat.code.containers.detect import read_image
from optstat.code.containers.elf import ElfFile
from optstat.code.containers.elf_image import read_elf
from optstat.code.containers.image import Image
from optstat.code.debug.debug_files import DebugSearch, mapped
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
    debug_file: Path | None = None
    refused: dict[Path, str] = field(default_factory=dict)

    @property
    def has_own_dwarf(self) -> bool:
        """Whether the binary itself holds DWARF."""
        regions = self.image.layout.regions if self.image.layout else ()
        return any(region.file_size and standard_name(region.name) == ".debug_info" for region in regions)


def read_binary(data: memoryview, path: Path | None = None, given: Sequence[Path] = ()) -> Binary:
    """Read the object or linked file whose bytes are `data`, and find its debug file if it has one.

    `path` says where the file lies, and `given` are the debug files, or folders of them, that the user named.
    """
    alone = Binary(read_image(data), data, path)
    image = alone.image
    if image.container != "elf" or image.form == "object" or not (path or given):
        return alone
    try:
        search = DebugSearch(ElfFile(data), path, given)
        named = search.among_given()
        refused, search.refused = search.refused, {}
        found = named or (None if alone.has_own_dwarf else search.on_disk())
    except OptstatError as error:
        image.warnings.append(f"no debug file is looked for: {error}")
        return alone
    if found is None:
        image.warnings += [f"{file} is not used: {reason}" for file, reason in search.refused.items()]
        return Binary(image, data, path, refused=refused)
    try:
        image = read_elf(data, symbols_from=ElfFile(mapped(found)))
    except OptstatError as error:
        image.warnings.append(f"the symbols of {found} are not used: {error}")
    if not search.can_verify:
        image.warnings.append(
            f"it has no build id or debug link, so only the sizes of its sections tie it to {found}"
        )
    return Binary(image, data, path, found, refused)

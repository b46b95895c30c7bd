"""Find the dSYM of a linked Mach-O file: the debug file that `dsymutil` makes, which has the same UUID."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from uuid import UUID

from optstat.code.containers.detect import container_of
from optstat.code.containers.image import mapped
from optstat.code.containers.macho.tables import MachOFile
from optstat.code.containers.macho.universal import is_universal, universal_slices
from optstat.code.debug.debug_files import DebugFile
from optstat.model.errors import OptstatError

_INSIDE = "Contents/Resources/DWARF"
_BUNDLE_DEPTH = 3  # The dSYM of App.app/Contents/MacOS/App is App.app.dSYM.


def dsyms_beside(path: Path) -> list[Path]:
    """Return the files of the dSYM bundles that are named after a binary or the bundle that it is in."""
    real = path.resolve()
    bundles = [folder for folder in real.parents[:_BUNDLE_DEPTH] if folder.suffix]
    return [
        file
        for each in dict.fromkeys([path.absolute(), real, *bundles])
        for file in _files_in(Path(f"{each}.dSYM"))
    ]


def dsyms_among(given: Sequence[Path]) -> Iterator[Path]:
    """Yield the debug files that these paths stand for, as files, bundles or folders of bundles."""
    for path in given:
        if path.is_dir():
            for bundle in (path, *sorted(path.glob("*.dSYM"))):
                yield from _files_in(bundle)
        else:
            yield path


def fitting_dsym(binary: MachOFile, places: Iterable[Path], refused: dict[Path, str]) -> DebugFile | None:
    """Return the first of these files that has the binary's UUID. Note in `refused` why others do not fit."""
    for path in places:
        try:
            data = mapped(path)
            slices = [body for _, body in universal_slices(data)] if is_universal(data[:8]) else [data]
            by_id = {MachOFile(body).uuid: body for body in slices if container_of(body) == "macho"}
        except (OSError, OptstatError) as error:
            refused[path] = str(error)
            continue
        if not binary.uuid:
            refused[path] = "the binary has no UUID to check it by"
        elif binary.uuid in by_id:
            return DebugFile(path, by_id[binary.uuid])
        elif ids := " or ".join(str(UUID(bytes=each)) for each in by_id if each):
            refused[path] = f"it is of another build: its UUID is {ids}, not {UUID(bytes=binary.uuid)}"
        else:
            refused[path] = "it is no Mach-O file with a UUID"
    return None


def _files_in(bundle: Path) -> list[Path]:
    return sorted(file for file in (bundle / _INSIDE).glob("*") if file.is_file())

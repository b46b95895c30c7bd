"""The folders that a measurement writes, one Run for each system."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.systems import System
from optstat.model.errors import OptstatError
from optstat.model.store.destination import Origin, staging
from optstat.model.store.manifest import OBJECTS, is_run


@dataclass(frozen=True)
class Output:
    path: Path
    staged: Path
    origin: Origin

    def object_path(self, module: str) -> Path:
        return self.staged / OBJECTS / f"{module}.o"


@contextmanager
def staged_outputs(
    folder: Path, systems: Sequence[System], command: str, inputs: Sequence[Path], *, force: bool
) -> Iterator[dict[str, Output]]:
    """Checks every destination before any work, and leaves nothing behind unless `publish_runs` is called."""
    if folder.exists() and (not folder.is_dir() or is_run(folder)):
        raise OptstatError(
            f"{folder}: is {'a Run' if folder.is_dir() else 'a file'}; -o names the folder to put Runs in"
        )
    request = {"command": command, "inputs": sorted(path_text(path.resolve()) for path in inputs)}
    origins = {system.name: {**request, "with": system.command} for system in systems}
    with ExitStack() as stack:
        yield {
            name: Output(
                folder / name, stack.enter_context(staging(folder / name, origin, force=force)), origin
            )
            for name, origin in origins.items()
        }

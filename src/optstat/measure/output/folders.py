"""Check and reserve the folders that a measurement writes, one Run for each system."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from optstat.formats.reading.request import path_text
from optstat.model.errors import OptstatError
from optstat.model.store.destination import Origin, staging
from optstat.model.store.manifest import OBJECTS, is_run


@dataclass(frozen=True)
class Output:
    """An Output says where one system's Run will be stored, and where it is written until it is whole."""

    path: Path  # the Run's final folder
    staged: Path  # the hidden folder that is written first, and then moved to `path`
    origin: Origin  # the request that makes the Run; the same request may replace it without --force

    def object_path(self, module: str) -> Path:
        """Return the path for a module's object file in the temporary folder where the Run is written."""
        return self.staged / OBJECTS / f"{module}.o"


@contextmanager
def staged_outputs(
    folder: Path, systems: Mapping[str, str], command: str, inputs: Sequence[Path], *, force: bool
) -> Iterator[dict[str, Output]]:
    """Reserve the folder `folder`/NAME for each system's Run, and yield {system name: Output}.

    `systems` maps each name to its compiler's command. Each Output has a temporary folder, in which the Run
    is written before it is moved into place. Leaving the `with` block removes those that are still there.

    If a destination is already taken, OptstatError is raised at once. The exceptions are that `force` is
    set, that the Run there holds only failures, or that it is an earlier Run of the same request. That means
    the same optstat `command`, the same `inputs` and the same compiler command.
    """
    if folder.exists() and (not folder.is_dir() or is_run(folder)):
        kind = "a Run" if folder.is_dir() else "a file"
        raise OptstatError(f"{folder}: is {kind}; -o names the folder to put Runs in")
    request = {"command": command, "inputs": sorted(path_text(path.resolve()) for path in inputs)}
    origins = {name: {**request, "with": compiler} for name, compiler in systems.items()}
    with ExitStack() as stack:
        yield {
            name: Output(
                folder / name, stack.enter_context(staging(folder / name, origin, force=force)), origin
            )
            for name, origin in origins.items()
        }

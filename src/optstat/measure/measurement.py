"""Check and set up a measurement, and store its Runs. `replay` and `versus` both start and end here."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.identity import identify_all
from optstat.measure.compilers.systems import System, check_sources
from optstat.measure.compilers.worker_terms import same_compilers
from optstat.measure.output.folders import Output, staged_outputs
from optstat.measure.output.provenance import shared_meta, system_meta
from optstat.measure.probes.valgrind import require_valgrind
from optstat.measure.process.cluster import Cluster
from optstat.measure.process.pool import Pool
from optstat.model.errors import OptstatError, PathLike
from optstat.model.store.destination import remove_leftovers

if TYPE_CHECKING:
    from optstat.model.run import Run


@dataclass(frozen=True)
class Measurement:
    """A Measurement holds what one `replay` or `versus` works with, from its start to its stored Runs."""

    systems: list[System]  # with their families and versions filled in
    outputs: dict[str, Output]  # by the system's name
    digests: Digests
    pool: Pool
    cluster: Cluster | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])

    def meta_by_system(self, root: Path | None, jobs: int) -> dict[str, dict[str, Any]]:
        """Return the metadata for each system's Run, such as its compiler and host, by system name.

        `root` is the folder of the sources, if there is one, and `jobs` is the number of parallel jobs to
        record. Call this after measuring, since only then is it known which hosts of a cluster took part.
        """
        shared = shared_meta(self.id, root, jobs, self.cluster.hosts if self.cluster else None)
        return {
            system.name: system_meta(system, position) | shared
            for position, system in enumerate(self.systems)
        }

    def publish(self, runs: Sequence["Run"], compiles: Mapping[str, Sequence[Compile]]) -> list["Run"]:
        """Write each system's Run to its output folder, and return the Runs as they were stored.

        `compiles` maps each system's name to its compiles. Their commands and input files are recorded beside
        the Run, so that they can be repeated later.
        """
        from optstat.measure.output.publishing import publish_runs  # It loads Polars.

        return publish_runs(runs, self.outputs, compiles, self.digests)


@contextmanager
def start_measurement(
    command: str,
    systems: Sequence[System],
    workloads: Sequence[Workload],
    inputs: Sequence[Path],
    output: Path,
    *,
    jobs: int,
    valgrind: bool,
    cluster: str | None,
    force: bool,
) -> Iterator[Measurement]:
    """Set up what `optstat replay` or `optstat versus` needs for measuring, and yield it as a Measurement.

    This checks the sources, reserves a folder below `output` for each system, asks the compilers for their
    versions, and starts a pool for `jobs` parallel commands. `cluster` is the address of a Dask scheduler to
    connect to, if any. With `valgrind`, an error is raised unless valgrind is installed.

    `command` ("replay" or "versus") and `inputs` (the paths that the user named) identify the request. An
    earlier result of the same request may be replaced, and anything else only with `force`. Leaving the
    `with` block ends all processes, and discards any Run that `Measurement.publish` has not stored.
    """
    check_sources(workloads, systems)
    if valgrind:
        require_valgrind()
    remove_leftovers()
    digests = Digests()
    with ExitStack() as stack:
        commands = {system.name: system.command for system in systems}
        outputs = stack.enter_context(staged_outputs(output, commands, command, inputs, force=force))
        pool = stack.enter_context(Pool(jobs))
        identified = identify_all(pool, systems)
        workers = None
        if cluster:
            workers = stack.enter_context(Cluster(cluster, same_compilers(identified, digests), digests.of))
        yield Measurement(identified, outputs, digests, pool, workers)


def require_positive(**options: float | None) -> None:
    """Raise an error that names all the options, unless each of them is above 0 or is None."""
    if not all(value is None or value > 0 for value in options.values()):
        *others, last = options
        raise OptstatError(f"{', '.join(others)} and {last} must each be above 0")


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return one path or a sequence of them as a list of paths."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given]

"""Send whole rounds to the workers of a cluster, with the trees and layouts that each worker lacks."""

import platform
import sys
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from optstat import __version__
from optstat.measure.process.cluster import Cluster
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Tree
from optstat.measure.running.depot import Depot, RemoteRound, take_round
from optstat.measure.running.executions import Execution
from optstat.measure.running.parcels import Relocation, pack
from optstat.measure.running.turns import Turn
from optstat.measure.runtime.building import Runtime, temporary_runtime
from optstat.model.errors import OptstatError
from optstat.model.scratch import new_folder_name

_PART_BYTES = 32 << 20
_MOST_SHIPMENTS = 5  # of one parcel to one worker
_SHARED_ROOT = Path("/tmp")  # A depot has one path on all machines, so TMPDIR cannot decide it.


@dataclass(frozen=True)
class _SamePlatform:
    """A _SamePlatform requires a worker to have this machine's kind of system, and its optstat."""

    expected: str

    def fault(self, launcher: Launcher) -> str | None:
        """Return a message on how this worker differs from the user's machine, or None if it does not."""
        return None if _platform() == self.expected else f"it has {_platform()}, and not {self.expected}"

    def digest_of(self, file: str) -> str | None:
        """Return None: a round reads no file that was not sent to it."""
        return None


def _platform() -> str:
    python = ".".join(map(str, sys.version_info[:2]))
    return f"optstat {__version__} and Python {python} on {platform.system()} {platform.machine()}"


class Workers:
    """Workers takes rounds on a cluster, in copies of the `trees` of the sides with these names."""

    def __init__(self, cluster: Cluster, trees: Mapping[str, Tree], runtime: Runtime, timeout: float) -> None:
        self._cluster = cluster
        self._trees = trees
        self._runtime = runtime
        self._timeout = timeout
        folder = _SHARED_ROOT / new_folder_name()
        tree = next(iter(trees.values()))
        top = tree.moved_folders()[0]
        self._relocation = Relocation.into(folder, top)
        self.depot = Depot(folder, self._relocation.place, tree.place.relative_to(top))
        self._parcels: dict[Hashable, str] = {}
        self._shipments: Counter[tuple[str, str]] = Counter()

    @property
    def width(self) -> int:
        """Return how many rounds can run at once."""
        return self._cluster.threads

    @property
    def hosts(self) -> list[str]:
        """Return the names of the machines that took part."""
        return sorted(self._cluster.hosts)

    def take(self, rounds: Sequence[Sequence[Turn]]) -> list[list[Execution]]:
        """Take the turns of each round in their order and on one worker, and return their Executions."""
        waiting = {number: self._remote_round(number, turns) for number, turns in enumerate(rounds)}
        taken = {}
        while waiting:
            replies = list(self._cluster.run(take_round, waiting.values()))
            for reply in replies:
                if not reply.lacking:
                    taken[reply.number] = reply.executions
                    del waiting[reply.number]
            for address, parcel in {(reply.address, parcel) for reply in replies for parcel in reply.lacking}:
                self._ship(parcel, address)
        return [taken[number] for number in range(len(rounds))]

    def _remote_round(self, number: int, turns: Sequence[Turn]) -> RemoteRound:
        """Return a round as it is sent to a worker, and pack what it needs."""
        trees = {
            turn.side: self._parcel(turn.side, {"tree": self._trees[turn.side].moved_folders()[1]})
            for turn in turns
        }
        parcels, moved = list(trees.values()), []
        for turn in turns:
            files = {}
            if turn.layout.files:
                members = {str(place): path for place, path in enumerate(turn.layout.files.values())}
                parcels.append(self._parcel(tuple(map(_version_of, members.values())), members))
                folder = self.depot.path_of(parcels[-1])
                files = {
                    name: folder / member for name, member in zip(turn.layout.files, members, strict=True)
                }
            moved.append(replace(turn, layout=replace(turn.layout, files=files)))
        return RemoteRound(number, self.depot, moved, trees, parcels, self._runtime, self._timeout)

    def _parcel(self, identity: Hashable, members: Mapping[str, Path]) -> str:
        """Return the name of the parcel with this `identity`, and pack its `members` the first time."""
        if identity not in self._parcels:
            name = self._parcels[identity] = str(len(self._parcels))
            pack(members, self._archive(name), self._relocation)
        return self._parcels[identity]

    def _archive(self, parcel: str) -> Path:
        return self._runtime.folder / f"{parcel}.tar"

    def _ship(self, parcel: str, address: str) -> None:
        """Send a parcel to the worker at `address`, unless it is lost or its machine has it by now."""
        if self._cluster.call(Path.exists, self.depot.path_of(parcel), on=address) != [False]:
            return
        self._shipments[parcel, address] += 1
        if self._shipments[parcel, address] > _MOST_SHIPMENTS:
            raise OptstatError(f"the worker {address} keeps losing the files in {self.depot.folder}")
        size = self._archive(parcel).stat().st_size
        with self._archive(parcel).open("rb") as stream:
            for offset in range(0, size, _PART_BYTES):
                part = (parcel, offset, stream.read(_PART_BYTES), offset + _PART_BYTES >= size)
                if not self._cluster.call(self.depot.receive, *part, on=address):
                    return


def _version_of(file: Path) -> Hashable:
    """Return what tells a file from any other, and from one that was at its path before."""
    facts = file.stat()
    return file, facts.st_ino, facts.st_mtime_ns


def check_cluster(address: str) -> None:
    """Raise OptstatError unless a Dask scheduler answers at `address`, and all its workers are suitable."""
    with _cluster_at(address):
        pass


@contextmanager
def _cluster_at(address: str) -> Iterator[Cluster]:
    """Yield a connection to the Dask scheduler at `address`, whose workers have been checked."""
    with Cluster(address, _SamePlatform(_platform()), lambda _: None) as cluster:
        _ = cluster.threads  # Asking checks the workers, and raises if there is none.
        yield cluster


@contextmanager
def connected_workers(address: str, trees: Mapping[str, Tree], timeout: float) -> Iterator[Workers]:
    """Yield the Workers of the Dask scheduler at `address`, and remove their copies when the block ends."""
    with _cluster_at(address) as cluster, temporary_runtime() as runtime:
        workers = Workers(cluster, trees, runtime, timeout)
        try:
            yield workers
        finally:
            with suppress(OptstatError):  # The workers then remove them later by themselves.
                cluster.cancel()
                cluster.call(workers.depot.remove)

"""Keep the trees and layouts of one measurement on a worker's machine, and take rounds in them.

All workers of a machine share one Depot, and take turns with it. So each file travels to a machine once, and
no round disturbs the timing of another.
"""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Tree
from optstat.measure.running.executions import Execution, Stopwatch
from optstat.measure.running.parcels import unpack
from optstat.measure.running.turns import ThisMachine, Turn
from optstat.measure.runtime.building import Runtime
from optstat.model.errors import OptstatError
from optstat.model.scratch import claim

_IDLE_SECONDS = 600  # A depot that was not used for so long has lost its optstat, and is removed.
_POLL_SECONDS = 5
_guarded: set[tuple[Path, int]] = set()  # the depots, with their inodes, that a thread here looks after


@dataclass(frozen=True)
class Depot:
    """A Depot is a folder with the same path on every worker's machine."""

    folder: Path
    place: Path  # where a side's copy lies while it runs
    project: Path  # the folder in a copy at which workloads run

    def tree_of(self, parcel: str) -> Tree:
        """Return the side's copy that came in the named parcel."""
        parked = self.path_of(parcel) / "tree" / self.project
        return Tree(self.place / self.project, parked, self.folder, len(self.project.parts))

    def path_of(self, parcel: str) -> Path:
        """Return the folder that holds the contents of the named parcel, once it has arrived."""
        return self.folder / "parcels" / parcel

    def receive(self, parcel: str, offset: int, data: bytes, is_last: bool) -> None:
        """Store a part of a parcel that starts at `offset`, and unpack the parcel after its last part."""
        with self._turn():
            archive = self.path_of(f"{parcel}.tar")
            with archive.open("ab" if offset else "wb") as stream:
                is_in_order = stream.tell() == offset  # It is not if the depot was emptied in between.
                stream.write(data)
            if is_last and is_in_order and not self.path_of(parcel).exists():
                with self._changing():
                    unpack(archive, self.path_of(parcel))
            if is_last or not is_in_order:
                archive.unlink()

    def remove(self) -> None:
        """Remove the depot from this machine, once no round uses it."""
        if self.folder.exists():
            with suppress(OSError), self._turn():
                shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def holding(self, parcels: Sequence[str]) -> Iterator[list[str]]:
        """Keep other workers out for the block, which may move files, and yield those `parcels` that lack."""
        with self._turn(), self._changing():
            yield [parcel for parcel in parcels if not self.path_of(parcel).exists()]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Make the depot if need be, and keep other workers out of it for the block."""
        self._make()
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (self.folder / "changing").exists():  # A worker died with files out of their places.
                for leftover in (self.place, self.folder / "parcels"):
                    shutil.rmtree(leftover, ignore_errors=True)
                (self.folder / "changing").unlink()
            for folder in (self.place.parent, self.folder / "parcels"):
                folder.mkdir(parents=True, exist_ok=True)
            yield

    def _make(self) -> None:
        """Make the folder if need be, and see that no optstat command takes it for an abandoned one."""
        descriptor = None
        while descriptor is None:  # A command may remove the folder before it is claimed.
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                if self.folder.lstat().st_uid != os.getuid():
                    raise OptstatError(
                        f"{self.folder} is another user's; run all workers of a machine as one user"
                    )
                descriptor = claim(self.folder)
        identity = self.folder, os.fstat(descriptor).st_ino
        if identity in _guarded:
            os.close(descriptor)
        else:
            _guarded.add(identity)
            threading.Thread(target=self._guard, args=(descriptor, identity), daemon=True).start()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Leave a mark in the depot unless the block runs to its end."""
        (self.folder / "changing").touch()
        yield
        (self.folder / "changing").unlink()

    def _guard(self, descriptor: int, identity: tuple[Path, int]) -> None:
        """Hold the claim on the depot that `descriptor` has, and remove the depot once it is long idle."""
        with suppress(OSError):
            # Each turn changes the folder at its start and its end.
            while (self.folder / "changing").exists() or (
                time.time() < self.folder.stat().st_mtime + _IDLE_SECONDS
            ):
                time.sleep(_POLL_SECONDS)
            self.remove()
        _guarded.discard(identity)
        os.close(descriptor)


@dataclass(frozen=True)
class RemoteRound:
    """A RemoteRound is one round as it travels to a worker. Its layouts name files in the depot."""

    number: int  # its position among those that were sent together
    depot: Depot
    turns: list[Turn]
    trees: Mapping[str, str]  # the parcel of each side
    parcels: list[str]  # all that the round needs
    runtime: Runtime
    timeout: float


@dataclass(frozen=True)
class Reply:
    """A Reply has the Executions of a round, or else the parcels that the worker at `address` lacks."""

    number: int
    address: str
    executions: list[Execution]
    lacking: list[str]


def take_round(launcher: Launcher, remote: RemoteRound) -> Reply:
    """Take all turns of a round on this worker, after a warm-up of whatever has not run on this machine."""
    from distributed import get_worker

    depot, address = remote.depot, get_worker().address
    with depot.holding(remote.parcels) as lacking:
        if lacking:
            return Reply(remote.number, address, [], lacking)
        trees = {side: depot.tree_of(parcel) for side, parcel in remote.trees.items()}
        machine = ThisMachine(trees, Stopwatch(launcher, remote.runtime, remote.timeout))
        for turn in remote.turns:
            log = depot.path_of(remote.trees[turn.side]) / "warmed"
            log.touch()
            if (line := ascii(turn.command)) not in log.read_text().splitlines():
                if not turn.is_warm_up:
                    machine.take([[replace(turn, is_warm_up=True)]])
                log.write_text(f"{log.read_text()}{line}\n")
        return Reply(remote.number, address, machine.take([remote.turns])[0], [])

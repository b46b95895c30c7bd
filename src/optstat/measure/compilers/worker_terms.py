"""Check that a cluster's worker has this machine's compilers, so that its compiles stand for local ones."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.identity import identify, identity_of
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher
from optstat.model.text.wording import some_of


@dataclass(frozen=True)
class SameCompilers:
    """A SameCompilers requires a worker to have this machine's working directory and compilers.

    Its methods run on the worker. `command_id` is new for each command of optstat, so that a worker makes the
    check, and reads each file, once for each command.
    """

    command_id: str
    directory: Path
    systems: tuple[System, ...]
    identities: tuple[tuple[tuple[str, object], ...], ...]  # the items of `identity_of`, for each system

    def fault(self, launcher: Launcher) -> str | None:
        """Return a message on how this worker's compilers differ from the user's, or None if they match.

        This is called on a cluster's worker. A worker that lacks the user's working directory gets a message
        too.
        """
        if not self.directory.is_dir():
            return f"it lacks the working directory {self.directory}"
        for system, expected in zip(self.systems, map(dict, self.identities), strict=True):
            actual = identity_of(identify(launcher, system, self.directory), _digests_for(self.command_id))
            if parts := [name for name in expected | actual if actual.get(name) != expected.get(name)]:
                return f"its compiler for '{system.name}' differs from this machine's in {some_of(parts)}"
        return None

    def digest_of(self, file: str) -> str | None:
        """Return the digest of a file on the machine that runs this, or None if it cannot be read."""
        return _digests_for(self.command_id).of(file)


def same_compilers(systems: Sequence[System], digests: Digests) -> SameCompilers:
    """Return a check that a cluster's worker has the same compilers for `systems` as this machine has.

    The check holds this machine's compiler versions and file hashes. `digests` supplies the hashes.
    """
    identities = tuple(tuple(identity_of(system, digests).items()) for system in systems)
    return SameCompilers(uuid.uuid4().hex, Path.cwd(), tuple(systems), identities)


@lru_cache(maxsize=4)
def _digests_for(command_id: str) -> Digests:
    """Return this worker's cache of file hashes for the optstat invocation that `command_id` identifies.

    A new invocation gets an empty cache, since files may have changed in between.
    """
    return Digests()

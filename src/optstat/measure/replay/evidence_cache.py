"""Keep each module's source lines and remarks in the cache, so that no module is compiled twice for them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from optstat.measure.compilers.digests import Digests
from optstat.measure.output.evidence import evidence_flags
from optstat.measure.output.recipe_format import Recipe
from optstat.measure.replay.blob_store import BlobStore, key_of
from optstat.model.store.manifest import OBJECTS


@dataclass(frozen=True)
class EvidenceCache:
    """An EvidenceCache stores and finds the source lines and remarks of one Run's modules, as zip archives.

    An entry belongs to one compile. So a later Run finds it only if that Run took the same compile from the
    cache. Equal code is not enough, since a rebuilt compiler may give other remarks on it.
    """

    recipe: Recipe
    folder: Path  # the Run's folder
    measurement: str | None  # the id of the replay that made the Run
    store: BlobStore = field(default_factory=BlobStore)

    def find(self, module: str) -> bytes | None:
        """Return the archive that is stored for a module, or None if there is none that this Run may use."""
        archive: bytes | None = self.store.get(self._key(module))
        return archive

    def keep(self, module: str, archive: bytes) -> None:
        """Store the archive of a module. A failure to write raises nothing."""
        self.store.put(self._key(module), archive)

    def _key(self, module: str) -> str:
        """Return a hash of the replay that compiled a module, and of its command, inputs and object."""
        recipe, system = self.recipe, self.recipe.system
        return key_of(
            "evidence",
            recipe.cached.get(module, self.measurement),
            replace(system, name="", command=""),
            evidence_flags(system.family),
            recipe.workloads[module],
            [(file, recipe.digests.get(file)) for file in (*system.programs, *recipe.inputs[module])],
            Digests().of(str(self.folder / OBJECTS / f"{module}.o")),
        )

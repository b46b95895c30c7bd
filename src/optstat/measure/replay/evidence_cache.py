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

    An entry is keyed on what the Run recorded of the compile, and on the object that it made. Another Run
    may use the entry only for a module that it took from the compile cache. Otherwise a part of the compiler
    that optstat cannot see may have changed, and with it the remarks.
    """

    recipe: Recipe
    folder: Path  # the Run's folder
    measurement: str | None  # the id of the replay that made the Run
    store: BlobStore = field(default_factory=BlobStore)

    def find(self, module: str) -> bytes | None:
        """Return the archive that is stored for a module, or None if there is none that this Run may use."""
        measurement, archive = self.store.get(self._key(module)) or (None, None)
        return archive if measurement == self.measurement or module in self.recipe.cached else None

    def keep(self, module: str, archive: bytes) -> None:
        """Store the archive of a module. A failure to write raises nothing."""
        self.store.put(self._key(module), (self.measurement, archive))

    def _key(self, module: str) -> str:
        """Return a hash of a module's command, compiler, source, headers and object file."""
        recipe, system = self.recipe, self.recipe.system
        return key_of(
            "evidence",
            replace(system, name="", command=""),
            evidence_flags(system.family),
            recipe.workloads[module],
            [(file, recipe.digests.get(file)) for file in (*system.programs, *recipe.inputs[module])],
            Digests().of(str(self.folder / OBJECTS / f"{module}.o")),
        )

"""Store the source lines and remarks of every module in a Run, for `replay --keep-evidence`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.runner import run_compiler
from optstat.measure.measurement import Measurement
from optstat.measure.output.evidence import ModuleEvidence, evidence_flags, evidence_path
from optstat.measure.output.recipe import recipe_of
from optstat.measure.output.recipe_format import Recipe, decode_recipe, encode_recipe
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.evidence_cache import EvidenceCache
from optstat.model.meta import meta_of
from optstat.model.progress import Progress
from optstat.model.text.wording import counted, some_of

if TYPE_CHECKING:
    from optstat.model.run import Run


def with_evidence_kept(
    run: "Run",
    compiles: Sequence[Compile],
    measurement: Measurement,
    timeout: float,
    progress: Progress,
    *,
    uses_cache: bool,
) -> "Run":
    """Write the source lines and remarks of a new Run's `compiles` into the folder where it is being stored.

    Return the Run, with a warning if some could not be had. `timeout` limits each further compile, in
    seconds. With `uses_cache`, evidence that was made before is not compiled for again.
    """
    if (recipe := recipe_of(compiles, measurement.digests)) is None:
        return run
    recipe = decode_recipe(encode_recipe(recipe))  # This is what `explain` reads, so both share their keys.
    folder = measurement.outputs[run.name].staged
    cache = EvidenceCache(recipe, folder, meta_of(run).measurement) if uses_cache else None
    warnings = _store_evidence(measurement.pool, recipe, folder, cache, timeout, progress)
    return replace(run, meta=run.meta | {"warnings": [*run.warnings, *warnings]})


def _store_evidence(
    pool: Pool, recipe: Recipe, folder: Path, cache: EvidenceCache | None, timeout: float, progress: Progress
) -> list[str]:
    """Write the source lines and remarks of each module of `recipe` into the Run's `folder`.

    What the `cache` lacks is compiled on `pool`, for at most `timeout` seconds a module. Return a list with a
    warning if some modules gave no evidence, and otherwise an empty list.
    """
    if recipe.system.family.writes_ir:  # `explain` needs only the IR, which the Run holds anyway.
        return []
    if not evidence_flags(recipe.system.family):
        return ["--keep-evidence kept nothing, since optstat cannot ask this compiler for lines and remarks"]

    def keep(launcher: Launcher, module: str) -> str | None:
        """Store one module's evidence. Return None, or the module's name if it gave no evidence."""
        archive = cache.find(module) if cache else None
        if archive is None:
            if (archive := _compiled_evidence(launcher, recipe, module, timeout)) is None:
                return module
            if cache:
                cache.keep(module, archive)
        path = evidence_path(folder, module)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(archive)
        return None

    lacking = []
    for count, module in enumerate(pool.run(keep, recipe.workloads), 1):
        if module:
            lacking.append(module)
        progress("keeping evidence", count, len(recipe.workloads))
    if cache:
        cache.store.trim()
    warning = (
        f"--keep-evidence kept nothing of {counted(len(lacking), 'module')} that changed meanwhile, or did "
        f"not compile with -g and remarks: {some_of(sorted(lacking))}"
    )
    return [warning] if lacking else []


def _compiled_evidence(launcher: Launcher, recipe: Recipe, module: str, timeout: float) -> bytes | None:
    """Compile a module with debug information and remarks, and return these as a zip archive.

    Return None if the compile fails, or if its source or a header is no longer as `recipe` recorded it.
    """
    system, workload = recipe.system, recipe.workloads[module]
    argv_for = partial(system.compile_command, workload, extra=evidence_flags(system.family))
    with run_compiler(launcher, workload, argv_for, timeout, system=system) as ended:
        if ended.outcome.status != "ok" or not ended.output.is_file():
            return None
        now = Digests()
        if any(now.of(file) != recipe.digests.get(file) for file in recipe.inputs[module]):
            return None
        return ModuleEvidence.left_in(ended.folder, ended.output.read_bytes()).packed()

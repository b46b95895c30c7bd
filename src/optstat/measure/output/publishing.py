"""Store the Runs of a measurement, each with its recipe, and move them to where the user asked for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import Digests
from optstat.measure.output.folders import Output
from optstat.measure.output.recipe import write_recipe
from optstat.model.run import Run
from optstat.model.store.destination import publish
from optstat.model.store.manifest import OBJECTS
from optstat.model.store.run_files import write_run
from optstat.model.text.wording import some_of


def publish_runs(
    runs: Sequence[Run],
    outputs: dict[str, Output],
    compiles: Mapping[str, Sequence[Compile]],
    digests: Digests,
    sides: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Run]:
    """Write each Run to its output folder, and return the Runs as they were stored.

    `outputs` and `compiles` are keyed by the system's name. Beside each Run goes a record of its compile
    commands and of its input files' hashes, which come from `digests`. All Runs are written to temporary
    folders before any is moved into place, so that a failure to write leaves earlier results as they were.
    `sides` has, by name, what the recipe of a project's side holds beside its compiles.
    """
    staged = [
        _staged(run, outputs[run.name], compiles[run.name], digests, (sides or {}).get(run.name))
        for run in runs
    ]
    return [_moved_into_place(run, outputs[run.name]) for run in staged]


def _staged(
    run: Run, output: Output, compiles: Sequence[Compile], digests: Digests, side: Mapping[str, Any] | None
) -> Run:
    """Write a Run and the commands of its `compiles` to the temporary folder of `output`.

    Return the Run as written. Its metadata gains `origin`, the optstat command and inputs that made it. It
    also gains a warning if `digests` shows that the compiler's own files were modified during the
    measurement.
    """
    programs = compiles[0].system.programs if compiles else ()
    if changed := [file for file in programs if digests.was_touched(file)]:
        warning = f"{some_of(changed)} changed while it was measured, so results may be of both versions"
        run = replace(run, meta={**run.meta, "warnings": [warning, *run.warnings]})
    run = replace(run, meta={**run.meta, "origin": output.origin, "records_edits": True})
    write_recipe(output.staged, run.meta, compiles, digests, side)
    write_run(run, output.staged)
    return run


def _moved_into_place(run: Run, output: Output) -> Run:
    """Move a written Run from the temporary folder of `output` to its final folder.

    Return a copy of the Run that points to its object files in the final folder.
    """
    warnings = publish(output.staged, output.path)
    objects = (output.path / OBJECTS).resolve()
    return replace(
        run,
        meta={**run.meta, "warnings": run.warnings + warnings},
        objects=objects if objects.is_dir() else None,
    )

"""Read from two Runs of `optstat build` how their sides were made, and how their sources differ."""

import os
import shlex
from collections.abc import Sequence

from optstat.causes.bisect.bisection import NOT_TRUSTED
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import RunCode
from optstat.measure.mixtures.stored_side import StoredSide, side_from
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of


def stored_sides(runs: tuple[RunCode, RunCode], consent: Consent) -> list[StoredSide]:
    """Return the side of each Run. Raise OptstatError if one has none, or its commands may not be run."""
    stored = list(map(_stored_side, runs))
    if not all(run.is_own for run in runs):
        commands = dict.fromkeys(command for each in stored for command in _commands_of(each))
        if not consent(list(commands), False):
            raise OptstatError(NOT_TRUSTED)
    return stored


def differing_sources(runs: tuple[RunCode, RunCode], stored: Sequence[StoredSide]) -> dict[str, list[str]]:
    """Return for each module of both sides the files of the project that it reads, and that differ."""
    read = []
    for run, each in zip(runs, stored, strict=True):
        assert run.recipe
        root, copy = each.side.tree.parked, each.side.tree.moved_folders()[1]
        own = {
            file: (os.path.relpath(file, root), digest)
            for file, digest in run.recipe.digests.items()
            if file.startswith(f"{copy}/")
        }
        read.append(
            {
                module: {own[file] for file in files if file in own}
                for module, files in run.recipe.inputs.items()
            }
        )
    old, new = read
    return {
        module: sorted({name for name, _ in old[module] ^ new[module]}) for module in old.keys() & new.keys()
    }


def _stored_side(run: RunCode) -> StoredSide:
    """Return the side that a Run's recipe holds, or raise OptstatError with the reason why it has none."""
    meta, name = meta_of(run.run), run.run.name
    if meta.build_failure:
        raise OptstatError(f"--bisect: {name} could not be built, so it has no objects to mix")
    if not meta.artifacts:
        raise OptstatError(f"--bisect: {name} was not made by optstat build, so it has no objects to mix")
    if run.recipe is None:
        raise OptstatError(
            f"--bisect: {name} has no objects of machine code to mix, as under LTO, "
            "or where the build did not call a C or C++ compiler"
        )
    if not run.recipe.side:
        raise OptstatError(
            f"--bisect: {name} does not say how it was linked and run; run optstat build again"
        )
    try:
        return side_from(run.recipe.side)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise OptstatError(f"{name}: its recipe is damaged: {error!r:.100}") from None


def _commands_of(stored: StoredSide) -> list[str]:
    """Return all that a bisection may run for a side: its workloads, build, links and compiles."""
    side, order = stored.side, stored.order
    system = [shlex.join([*side.system.words, *side.system.flags])] if side.system else []
    return [
        *(workload.command for workload in order.workloads),
        f"in a copy of {order.project}: {order.command or 'its usual build'}",
        *filter(None, [order.train]),
        *system,
        *(
            shlex.join([*(f"{name}={text}" for name, text in link.variables.items()), *link.argv])
            for link in side.links
        ),
        *(compiled.command for compiled in side.compiles),
    ]

"""Take a stored Run as the base of a replay, and leave out the modules whose sources are not the same."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.formats.inputs import with_warnings
from optstat.formats.library import read
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.systems import System
from optstat.measure.output.recipe import read_recipe
from optstat.measure.output.subsets import statuses_of, with_modules_skipped, without_modules
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.same_sources import Recorded, SourceCheck
from optstat.model.errors import OptstatError, PathLike
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.store.manifest import RECIPE
from optstat.model.text.wording import counted, some_of


@dataclass(frozen=True)
class StoredBase:
    """A StoredBase is an earlier Run that a replay is compared with, and its record of its sources."""

    run: Run
    recorded: Recorded
    label: str  # how messages name it, such as `--against runs/base`

    def aligned_with(self, heads: Sequence[Run]) -> list[Run]:
        """Return the base and then the new Runs `heads`, ready to be compared.

        A module whose input is not the same in all of them gets the status `skipped`, and a warning names it.
        Other warnings say what could not be checked. Raise OptstatError if no module is left to compare.
        """
        base_statuses, head_statuses = statuses_of(self.run), statuses_of(heads[0])
        reasons = {
            name: "it is no longer in the corpus" for name in base_statuses if name not in head_statuses
        }
        reasons |= {name: f"{self.run.name} lacks it" for name in head_statuses if name not in base_statuses}
        warnings: list[str] = []
        with closing(Launcher()) as launcher:
            for head in heads:
                if recorded := _recorded(head):
                    check = SourceCheck(self.recorded, recorded, launcher)
                    modules = [
                        name for name in recorded.recipe.workloads if name in self.recorded.recipe.workloads
                    ]
                    reasons |= {name: reason for name in modules if (reason := check.difference(name))}
                    failed = (self.recorded.recipe.workloads.keys() & head_statuses.keys()) - set(modules)
                    reasons |= {name: reason for name in failed if (reason := check.difference_on_disk(name))}
                    warnings += _doubts(check, [name for name in modules if name not in reasons])
        if unbuilt := sorted(base_statuses.keys() - self.recorded.recipe.workloads.keys() - reasons.keys()):
            warnings.append(f"could not check the sources of {some_of(unbuilt)}, which it did not compile")
        if reasons:
            listed = some_of(f"{name} ({reason})" for name, reason in sorted(reasons.items()))
            if reasons.keys() >= head_statuses.keys():
                raise OptstatError(
                    f"{self.label}: no module has the same sources: {listed}; "
                    "what was compiled is stored, but the base must be replayed again"
                )
            count = counted(len(reasons), "module")
            warnings.insert(0, f"left out {count} whose sources are not the same on both sides: {listed}")
        messages = {name: f"left out by --against: {reason}" for name, reason in reasons.items()}
        base, *others = (with_modules_skipped(run, messages) for run in (self.run, *heads))
        # A module that the base never replayed was named above, like any other that it lacks.
        base = replace(base, meta=base.meta | {"not_replayed": meta_of(heads[0]).not_replayed})
        return [*with_warnings([base], list(dict.fromkeys(warnings))), *others]


def open_base(
    against: PathLike | Run,
    workloads: Sequence[Workload],
    systems: Sequence[System],
    output: Path,
    only: str | None,
) -> StoredBase:
    """Open the Run that `--against` names, and check before any compile that it can serve as the base.

    `workloads` will be compiled with `systems`, and stored below `output`. If the regular expression `only`
    is given, the base keeps just the modules in whose names it is found.

    Raise OptstatError if the Run has no record of its sources, if it shares no unchanged source with
    `workloads`, or if the replay would overwrite it.
    """
    run = against if isinstance(against, Run) else read(against, format="run")
    name = run.name if isinstance(against, Run) else path_text(against)
    label, recorded = f"--against {name}", _recorded(run)
    if recorded is None or run.objects is None:
        raise OptstatError(
            f"{label}: has no record of its sources, since replay did not make it or nothing in it compiled; "
            "`optstat diff` compares Runs without that check"
        )
    folder = run.objects.parent.resolve()
    for system in systems:
        if (output / system.name).resolve() == folder:
            raise OptstatError(f"{label}: --with {system.name} would replace it; choose another name or -o")
    _check_shares_a_source(label, recorded, workloads)
    if any(system.name == run.name for system in systems):
        run = replace(run, meta=run.meta | {"system": f"{run.name} (stored)"})
    if only:
        run = without_modules(run, [module for module in statuses_of(run) if not re.search(only, module)])
    return StoredBase(run, recorded, label)


def _recorded(run: Run) -> Recorded | None:
    """Return a stored Run's record of the files that it compiled, or None if it has no such record."""
    if run.objects is None or (recipe := read_recipe(run.objects.parent, run.meta)) is None:
        return None
    return Recorded(recipe, meta_of(run), run.objects.with_name(RECIPE).stat().st_mtime_ns)


def _check_shares_a_source(label: str, base: Recorded, workloads: Sequence[Workload]) -> None:
    """Raise OptstatError unless the base compiled one of the `workloads`, with the content that it has now.

    `label` starts the error's message.
    """
    stored, now = base.recipe.workloads, Digests()
    shared = [workload for workload in workloads if workload.module in stored]
    if not shared:
        raise OptstatError(
            f"{label}: is of another corpus: it compiled {some_of(stored)}, and not "
            f"{some_of(workload.module for workload in workloads)}; name the same corpus, and use --only for "
            "a part of it"
        )
    digests = base.recipe.digests
    if all(now.of(str(each.source)) != digests.get(str(stored[each.module].source)) for each in shared):
        raise OptstatError(
            f"{label}: no module has the same source any more ({some_of(each.module for each in shared)}); "
            "replay the base again"
        )


def _doubts(check: SourceCheck, modules: Sequence[str]) -> Iterator[str]:
    """Yield warnings on what `check` could not show to be the same for the `modules` that are compared."""
    if unlisted := [name for name in modules if not check.base.lists_headers(name)]:
        yield (
            f"could not check the headers of {counted(len(unlisted), 'module')}, since its compiler did not "
            f"list them: {some_of(unlisted)}"
        )
    if check.only_in_head:
        headers = some_of(sorted(check.only_in_head))
        yield f"could not check {headers}, which only {check.head.meta.system} read"
    if modules and not check.base.meta.records_edits:
        yield (
            "was stored by an older optstat, so two things could not be checked: whether a file changed "
            "while it was replayed, and the headers inside its precompiled headers"
        )
    if reflagged := [name for name in modules if check.has_other_flags(name)]:
        yield (
            f"the recorded flags of {counted(len(reflagged), 'module')} are not the same on both sides, "
            f"and a change may come from that: {some_of(reflagged)}"
        )

"""Notice when a workload needs a file that its copy of the project lacks, or changes what was built there."""

import os
import re
from contextlib import suppress
from pathlib import Path

from optstat.measure.project.sides import Side, Tree
from optstat.measure.running.trials import Trial
from optstat.model.text.wording import some_of

_RELATIVE_PATH = re.compile(r"(?<![\w./+@-])[\w.][\w./+@-]*(?<!\.)")


def missing_file_hint(trial: Trial, project: Path, tree: Tree) -> str | None:
    """Return a warning if a trial failed or complained, and it names files that only the `project` has.

    The names are looked for in its command and in what it said. `tree` is the side's copy, and is parked.
    """
    execution = trial.usual.execution
    if not (execution.is_broken or execution.returncode or execution.errors.strip()):
        return None
    text = f"{trial.usual.command.command}\n{execution.excerpt}"
    missing = [
        name
        for name in dict.fromkeys(map(os.path.normpath, _RELATIVE_PATH.findall(text)))
        if os.path.exists(project / name) and not os.path.lexists(tree.parked / name)
    ]
    if not missing:
        return None
    return (
        f"the project has {some_of(missing)}, but this side's copy does not: a copy has nothing that git "
        "ignores, and that of a revision only what was committed. Name an input by its absolute path"
    )


def artifact_times(side: Side) -> dict[str, int]:
    """Return when each artifact that is in a side's parked tree was last written."""
    times = {}
    for name in side.artifacts:
        with suppress(OSError):
            times[name] = (side.tree.parked / name).stat().st_mtime_ns
    return times


def rewriting_warnings(side: Side, before: dict[str, int]) -> list[str]:
    """Return a warning if any artifact was written after `artifact_times` gave `before`."""
    if names := [name for name, time in artifact_times(side).items() if time != before.get(name)]:
        return [
            f"a workload wrote {some_of(names)} anew, so what was timed may not be what was built; "
            "build only in --command"
        ]
    return []

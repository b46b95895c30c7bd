"""Time the workloads of built sides against each other. docs/workloads.md describes the rules."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from optstat.measure.layouts.schedule import Layouts
from optstat.measure.process.processes import Launcher
from optstat.measure.project.sides import Side
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.copy_checks import artifact_times, missing_file_hint, rewriting_warnings
from optstat.measure.running.executions import Stopwatch
from optstat.measure.running.remote import Workers, connected_workers
from optstat.measure.running.rounds import Rounds, warm_up
from optstat.measure.running.tables import declared_columns, workload_runs
from optstat.measure.running.trials import Workload
from optstat.measure.running.turns import Machines, ThisMachine
from optstat.measure.runtime.building import temporary_runtime
from optstat.measure.versus.rounds import Plan
from optstat.model.progress import Progress
from optstat.model.run import Run


def time_workloads(
    sides: Sequence[Side],
    commands: Sequence[WorkloadCommand],
    layouts: Layouts,
    *,
    project: Path,
    plan: Plan,
    budget: float,
    timeout: float,
    are_revisions: bool,
    cluster: str | None,
    progress: Progress,
) -> dict[str, Run]:
    """Run the commands on each side that was built, and return a Run of their samples by the side's name.

    A sample's number is that of its round. The first side that was built is the base, whose output and exit
    status the others must have; if the sides `are_revisions`, a difference is only a warning. `budget` is
    the seconds for all rounds, and `timeout` those for one run. `cluster` is a Dask scheduler's address.
    `project` is the user's folder, of which the sides are copies.
    """
    trees = {side.name: side.tree for side in sides if side.status == "ok"}
    if not trees:
        return {}
    built_at = {side.name: artifact_times(side) for side in sides}
    with ExitStack() as stack:
        machines: Machines
        if cluster and commands:
            machines = stack.enter_context(connected_workers(cluster, trees, timeout))
        else:
            launcher, runtime = (
                stack.enter_context(closing(Launcher())),
                stack.enter_context(temporary_runtime()),
            )
            machines = ThisMachine(trees, Stopwatch(launcher, runtime, timeout))
        workloads: list[Workload] = []
        for command in commands:
            progress("warming up", len(workloads), len(commands))
            workloads.append(warm_up(machines, command, list(trees), are_revisions=are_revisions))
        declared_columns(workloads)  # A conflict should come before the long part.
        Rounds(workloads, machines, layouts, progress).take(plan, budget)
    for trial in (trial for workload in workloads for trial in workload.trials):
        if hint := missing_file_hint(trial, project, trees[trial.side]):
            trial.warnings.append(hint)
    runs = workload_runs(workloads, list(trees))
    hosts = {"workers": machines.hosts} if isinstance(machines, Workers) else {}
    for side in (side for side in sides if side.name in runs):
        run = runs[side.name]
        warnings = [*run.warnings, *rewriting_warnings(side, built_at[side.name])]
        unlike = [each.command.name for each in workloads if side.name in each.sides_unlike_base]
        facts = hosts | {"warnings": warnings} | ({"unlike_base": unlike} if unlike else {})
        runs[side.name] = replace(run, meta=run.meta | facts)
    return runs

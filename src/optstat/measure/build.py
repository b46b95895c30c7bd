"""Build a project under several systems or at several revisions, run it, and make a Run of each side."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.identity import identify_all
from optstat.measure.compilers.systems import System, parse_systems
from optstat.measure.layouts.schedule import Layouts
from optstat.measure.measurement import require_positive
from optstat.measure.mixtures.stored_side import BuildOrder, side_entry
from optstat.measure.output.folders import Output, staged_outputs
from optstat.measure.output.provenance import shared_meta, system_meta
from optstat.measure.output.publishing import publish_runs
from optstat.measure.output.results import extras_for
from optstat.measure.probes.valgrind import require_valgrind
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher
from optstat.measure.project.building import built_sides, side_names
from optstat.measure.project.evidence import KeptCode
from optstat.measure.project.results import built_run, unbuilt_run
from optstat.measure.project.sides import Side
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.profiling import profile_workloads
from optstat.measure.running.remote import check_cluster
from optstat.measure.running.timing import time_workloads
from optstat.measure.versus.rounds import Plan
from optstat.model.catalog import MIN_EFFECT
from optstat.model.cores import usable_cores
from optstat.model.errors import OptstatError, PathLike, naming_the_file
from optstat.model.progress import Progress
from optstat.model.run import Run, standard_run
from optstat.model.store.destination import remove_leftovers

# Sampling the hotspots takes this share of the budget for timing, beside it.
_PROFILING_SHARE = 0.25


def build(
    project: PathLike,
    systems: Mapping[str, str] | None = None,
    output: PathLike = "optstat-runs",
    *,
    revisions: Sequence[str] = (),
    command: str | None = None,
    artifacts: Sequence[str] = (),
    train: str | None = None,
    run: Mapping[str, str] | None = None,
    bench: Sequence[str] = (),
    layouts: int | None = None,
    jobs: int | None = None,
    rounds: int | None = None,
    budget: float = 60,
    min_effect: float = MIN_EFFECT,
    timeout: float = 60,
    valgrind: bool = False,
    mcpu: str | None = None,
    cache: bool = True,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Run]:
    """Build and run `project` once for each side, store the Runs as `output`/name, and return them.

    The sides are the `systems`, which map names to compilers with their flags, or else the git `revisions`.
    `run` maps the name of each workload to its shell command, and `bench` has the commands of benchmark
    programs. `progress` is called with a label, the steps done and the steps in all. The other options are
    those of `optstat build`.
    """
    options = BuildOptions.checked(
        command=command,
        artifacts=artifacts,
        train=train,
        run=run,
        bench=bench,
        layouts=layouts,
        jobs=jobs,
        plan=Plan(rounds, min_effect),
        budget=budget,
        timeout=timeout,
        valgrind=valgrind,
        mcpu=mcpu,
        cache=cache,
        cluster=cluster,
        progress=progress,
    )
    return build_sides(Path(project), systems or {}, as_list(revisions), Path(output), options, force=force)


def build_sides(
    root: Path,
    systems: Mapping[str, str],
    revisions: Sequence[str],
    output: Path,
    options: "BuildOptions",
    *,
    force: bool,
) -> list[Run]:
    """Do what `build` does for the project at `root`, with options that are checked already."""
    with naming_the_file(output), ExitStack() as stack:
        parsed = parse_systems(systems) if systems else []
        remove_leftovers()
        outputs = stack.enter_context(reserved_outputs(output, root, parsed, revisions, force=force))
        with Pool(1) as pool:
            identified = identify_all(pool, parsed)
        sides = stack.enter_context(
            built_sides(
                root,
                identified,
                revisions,
                command=options.command,
                artifacts=options.artifacts,
                train=options.train,
                jobs=options.jobs,
                uses_cache=options.cache,
                progress=options.progress,
            )
        )
        return measured_runs(root, sides, outputs, options, are_revisions=bool(revisions))


def reserved_outputs(
    folder: Path, project: Path, systems: Sequence[System], revisions: Sequence[str], *, force: bool
) -> AbstractContextManager[dict[str, Output]]:
    """Reserve a place in `folder` for the Run of each side that the `systems` and `revisions` give."""
    # Revisions share one system, or have none.
    commands = cycle([system.command for system in systems] or [""])
    requests = dict(zip(side_names(systems, revisions), commands, strict=False))
    return staged_outputs(folder, requests, "build", [project], force=force)


def measured_runs(
    project: Path,
    sides: Sequence[Side],
    outputs: dict[str, Output],
    options: "BuildOptions",
    *,
    are_revisions: bool,
) -> list[Run]:
    """Read the artifacts of the sides, run their workloads, store their Runs in `outputs` and return them."""
    built = [side for side in sides if side.status == "ok"]
    # The code is kept before any workload has had a chance to change it.
    digests, kept = Digests(), {side.name: KeptCode(side, outputs[side.name]) for side in built}
    parts = options.run_workloads(project, built, are_revisions=are_revisions)
    workers = {
        host for of_side in parts.values() for part in of_side for host in part.meta.get("workers", ())
    }
    shared = shared_meta(uuid.uuid4().hex[:16], project.resolve(), options.jobs, workers or None)
    shared["rounds"] = options.plan.rounds
    metas = {
        side.name: shared | _side_meta(side, position) | ({"revision": side.name} if are_revisions else {})
        for position, side in enumerate(sides)
    }
    runs = {
        side.name: built_run(
            metas[side.name], side, kept[side.name], extras_for(options.mcpu), parts[side.name], built
        )
        for side in built
    }
    in_order = [
        runs.get(side.name) or unbuilt_run(metas[side.name], side, list(runs.values())) for side in sides
    ]
    compiles = {name: _under_one_system(kept[name].compiles) if name in kept else [] for name in metas}
    order = BuildOrder(
        project.resolve(),
        options.command,
        options.artifacts,
        options.train,
        options.workloads,
        options.timeout,
        are_revisions,
    )
    stored = {side.name: side_entry(side, order) for side in built}
    return publish_runs(in_order, outputs, compiles, digests, stored)


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """A BuildOptions holds the options of `build` that say how to build a side and to run its workloads."""

    command: str | None
    artifacts: Sequence[str]
    train: str | None
    workloads: Sequence[WorkloadCommand]
    layouts: int | None
    jobs: int
    plan: Plan
    budget: float
    timeout: float
    valgrind: bool
    mcpu: str | None
    cache: bool
    cluster: str | None
    progress: Progress
    profiling_share: float = _PROFILING_SHARE

    @classmethod
    def checked(
        cls,
        *,
        artifacts: Sequence[str],
        run: Mapping[str, str] | None,
        bench: Sequence[str],
        jobs: int | None,
        progress: Progress | None,
        **others: Any,
    ) -> Self:
        """Return the options for these arguments of `build`, or raise OptstatError if they make no sense."""
        options = cls(
            artifacts=as_list(artifacts),
            workloads=_workload_commands(run or {}, as_list(bench)),
            jobs=jobs or usable_cores(),
            progress=progress or (lambda *_: None),
            **others,
        )
        rounds, layouts, cluster = options.plan.rounds, options.layouts, options.cluster
        require_positive(
            rounds=rounds, layouts=layouts, jobs=jobs, budget=options.budget, timeout=options.timeout
        )
        if not options.workloads:
            _refuse_without_workload(
                layouts=layouts, rounds=rounds, valgrind=options.valgrind, cluster=cluster
            )
        if options.valgrind:
            require_valgrind()
        if cluster:
            check_cluster(cluster)  # A wrong address should not cost a build.
        return options

    def run_workloads(
        self, project: Path, sides: Sequence[Side], *, are_revisions: bool
    ) -> dict[str, list[Run]]:
        """Time and profile the workloads on all sides, and return the parts of each side's Run by name."""
        commands = self.workloads
        if not commands:
            return {side.name: [] for side in sides}
        with closing(Launcher()) as launcher:
            layouts = Layouts(sides, self.layouts, launcher, self.budget)
            timings = time_workloads(
                sides,
                commands,
                layouts,
                project=project,
                plan=self.plan,
                budget=self.budget,
                timeout=self.timeout,
                are_revisions=are_revisions,
                cluster=self.cluster,
                progress=self.progress,
            )
            profiles = profile_workloads(
                sides,
                commands,
                layouts,
                valgrind=self.valgrind,
                seconds=self.budget * self.profiling_share,
                timeout=self.timeout,
                progress=self.progress,
                timings=timings,
            )
        return {
            name: [
                timed,
                profiles[name],
                standard_run(layouts.meta(name) | {"warnings": layouts.warnings(name)}, []),
            ]
            for name, timed in timings.items()
        }


def as_list(given: str | Sequence[str]) -> list[str]:
    """Return one text or a sequence of them as a list of texts."""
    return [given] if isinstance(given, str) else list(given)


def _workload_commands(run: Mapping[str, str], bench: Sequence[str]) -> list[WorkloadCommand]:
    """Return the commands of --run and then of --bench. Raise OptstatError if one is empty or repeated."""
    commands = [WorkloadCommand(name, command) for name, command in run.items()]
    commands += (WorkloadCommand(command, command, prints_results=True) for command in bench)
    for place, each in enumerate(commands):
        flag = "--bench" if each.prints_results else "--run"
        if not (each.name.strip() and each.command.strip()):
            raise OptstatError(
                f"{flag} {each.name}: the {'name' if each.command.strip() else 'command'} is empty"
            )
        if any(each.name == earlier.name for earlier in commands[:place]):
            raise OptstatError(f"{flag} {each.name}: is given twice")
    return commands


def _refuse_without_workload(**options: object) -> None:
    """Raise OptstatError if any of these options, which only say how to run workloads, is set."""
    for name, value in options.items():
        if value and (name, value) != ("layouts", 1):
            raise OptstatError(
                f"--{name} says how to run workloads; name one with --run NAME=CMD or --bench CMD"
            )


def _side_meta(side: Side, position: int) -> dict[str, Any]:
    """Return the Run metadata that tells one side from the others: its name, compiler and commit."""
    system = side.system or next((compiled.system for compiled in side.compiles), None)
    of_system = system_meta(system, position) if system else {"position": position}
    return of_system | {"system": side.name, "commit": side.commit}


def _under_one_system(compiles: Sequence[Compile]) -> list[Compile]:
    """Return the compiles with one System for all, since a recipe has just one.

    That is the driver for C if the build used it, which compiles C++ too. The driver for C++ would take C
    sources for C++.
    """
    of_c = (compiled for compiled in compiles if compiled.workload.source.suffix == ".c")
    model = next(of_c, next(iter(compiles), None))
    return [replace(compiled, system=model.system) for compiled in compiles] if model else []

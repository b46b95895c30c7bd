"""Compile a corpus under several systems, and make a Run of each."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compiling import Compile, compile_once
from optstat.measure.corpus import Workload, read_corpus
from optstat.measure.digests import Digests
from optstat.measure.outputs import Output, staged_outputs
from optstat.measure.probes import Findings, Subject
from optstat.measure.probes.valgrind import probe_compile_instructions, require_valgrind
from optstat.measure.processes import Launcher
from optstat.measure.provenance import shared_meta, system_meta
from optstat.measure.runtime import temporary_runtime
from optstat.measure.scheduler import Pool, Progress, Task, interleaved, usable_cpus
from optstat.measure.systems import System, identified, parse_systems
from optstat.model.errors import OptstatError, naming_the_file

if TYPE_CHECKING:
    from optstat.code.module import Extras, Module
    from optstat.model.run import Run

PathLike = str | os.PathLike[str]


def replay(
    corpus: PathLike | Sequence[PathLike],
    systems: Mapping[str, str],
    output: PathLike = "optstat-runs",
    *,
    jobs: int | None = None,
    rounds: int = 1,
    timeout: float = 600,
    trace: bool = False,
    valgrind: bool = False,
    mcpu: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list["Run"]:
    """Compile `corpus` under each of `systems` (name to command), and store the Runs as `output`/name.

    `progress` is called with a label, the steps done and the steps in all.
    """
    if rounds < 1 or not timeout > 0 or (jobs is not None and jobs < 1):
        raise OptstatError("rounds, jobs and timeout must each be above 0")
    paths = [Path(corpus)] if isinstance(corpus, str | os.PathLike) else [Path(path) for path in corpus]
    with naming_the_file(output):
        sides, sources = parse_systems(systems), read_corpus(paths)
        if valgrind:
            require_valgrind()
        jobs = min(jobs or len(usable_cpus()), len(sources.workloads) * max(len(sides), rounds))
        with staged_outputs(Path(output), sides, "replay", paths, force=force) as outputs:
            with Pool(jobs) as pool:
                known = {system.name: system for system in pool.run(identified, sides)}
                sides = [known[system.name] for system in sides]
                compiles, modules, extras = _compile_all(
                    pool, sources.workloads, sides, rounds, timeout, outputs, mcpu, progress
                )
                usable = [
                    done
                    for name, own in compiles.items()
                    for done in own
                    if done.round == 0 and modules[name][done.workload.module].status == "ok"
                ]
                findings = (
                    _probe_all(pool, usable, timeout, trace, valgrind, progress) if trace or valgrind else {}
                )
            from optstat.measure.results import publish_runs, run_of

            meta = {**shared_meta(sources.root, jobs), "rounds": rounds}
            runs = [
                run_of(
                    {**system_meta(system, position), **meta},
                    compiles[system.name],
                    modules[system.name],
                    findings.get(system.name, {}),
                    extras[system.name],
                )
                for position, system in enumerate(sides)
            ]
            return publish_runs(runs, outputs, compiles, Digests())


def _compile_all(
    pool: Pool,
    workloads: Sequence[Workload],
    systems: Sequence[System],
    rounds: int,
    timeout: float,
    outputs: dict[str, Output],
    mcpu: str | None,
    progress: Progress | None,
) -> tuple[dict[str, list[Compile]], dict[str, dict[str, "Module"]], dict[str, "Extras"]]:
    # The largest go first, so that no worker is left alone with one at the end.
    by_size = sorted(workloads, key=lambda work: -work.source.stat().st_size if work.source.exists() else 0)
    tasks = interleaved(by_size, systems, range(rounds))
    if rounds == 1:  # no timing verdict will be given, so the sides need not wait for each other
        tasks = [replace(task, systems=(system,)) for task in tasks for system in task.systems]
    given_up: set[tuple[str, str]] = set()

    def step(launcher: Launcher, task: Task[Workload, System]) -> list[Compile]:
        done = []
        for system in task.systems:
            if (system.name, task.workload.module) not in given_up:
                keep_as = outputs[system.name].object_path(task.workload.module) if task.round == 0 else None
                done.append(compile_once(launcher, task.workload, system, task.round, timeout, keep_as))
                if done[-1].status != "ok":
                    given_up.add((system.name, task.workload.module))
        return done

    compiles: dict[str, list[Compile]] = {system.name: [] for system in systems}
    modules: dict[str, dict[str, Module]] = {system.name: {} for system in systems}
    started = pool.run(step, tasks)
    # Polars and NumPy load while the compilers already work.
    from optstat.measure.results import extras_for, measured_module

    extras = {system.name: extras_for(mcpu) for system in systems}
    for count, results in enumerate(started, 1):
        for done in results:
            name, module = done.system.name, done.workload.module
            compiles[name].append(done)
            if done.status != "ok" or (done.round == 0 and module not in modules[name]):
                modules[name][module] = measured_module(done, outputs[name].object_path(module), extras[name])
        if progress:
            progress("compiling", count, len(tasks))
    return compiles, modules, extras


def _probe_all(
    pool: Pool,
    compiles: Sequence[Compile],
    timeout: float,
    trace: bool,
    valgrind: bool,
    progress: Progress | None,
) -> dict[str, dict[str, Findings]]:
    """By system and module."""
    from optstat.measure.probes.passes import probe_passes

    def step(launcher: Launcher, done: Compile) -> tuple[Compile, Findings]:
        subject, found = Subject(launcher, runtime, done.workload, done.system, timeout), Findings()
        for probe in (*[probe_passes] * trace, *[probe_compile_instructions] * valgrind):
            probe(subject, found)
        return done, found

    findings: dict[str, dict[str, Findings]] = {}
    with temporary_runtime() as runtime:
        for count, (done, found) in enumerate(pool.run(step, compiles), 1):
            findings.setdefault(done.system.name, {})[done.workload.module] = found
            if progress:
                progress("probing", count, len(compiles))
    return findings

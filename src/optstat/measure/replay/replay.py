"""Compile a corpus under several systems, and make a Run of each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import read_corpus
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.measurement import as_paths, require_positive, start_measurement
from optstat.measure.probes import Findings, Subject
from optstat.measure.probes.valgrind import probe_compile_instructions
from optstat.measure.process.pool import Progress, usable_cpus
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.compile_cache import Reuse
from optstat.measure.replay.compile_stage import CompileStage
from optstat.measure.runtime import Runtime, temporary_runtime
from optstat.model.errors import PathLike, naming_the_file

if TYPE_CHECKING:
    from optstat.code.module import Extras, Module
    from optstat.model.run import Run


def replay(
    corpus: PathLike | Sequence[PathLike],
    systems: Mapping[str, str],
    output: PathLike = "optstat-runs",
    *,
    jobs: int | None = None,
    rounds: int | None = None,
    timeout: float = 600,
    trace: bool = False,
    valgrind: bool = False,
    mcpu: str | None = None,
    cache: bool = True,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list["Run"]:
    """Compile `corpus` under each of `systems` (name to command), and store the Runs as `output`/name.

    `progress` is called with a label, the steps done and the steps in all.
    """
    require_positive(rounds=rounds, jobs=jobs, timeout=timeout)
    paths = as_paths(corpus)
    progress = progress or (lambda *_: None)
    with naming_the_file(output), ExitStack() as stack:
        parsed, sources = parse_systems(systems), read_corpus(paths)
        total = len(sources.workloads) * len(parsed) * (rounds or 1)
        jobs = min(jobs or len(usable_cpus()), total)
        measurement = stack.enter_context(
            start_measurement(
                "replay",
                parsed,
                sources.workloads,
                paths,
                Path(output),
                jobs=jobs,
                valgrind=valgrind,
                cluster=cluster,
                force=force,
            )
        )
        sides, workers, digests = measurement.systems, measurement.cluster, measurement.digests
        jobs = workers.threads if workers else jobs
        reuse = (
            Reuse(sides, sources.root, Path(output), digests)
            if cache and rounds is None and not trace
            else None
        )
        stage = CompileStage(measurement.pool, workers, reuse, measurement.outputs, timeout)
        started = stage.start(sources.workloads, sides, rounds or 1)
        # Polars and NumPy load while the compilers already work.
        from optstat.measure.output.results import extras_for, run_of

        extras = {system.name: extras_for(mcpu) for system in sides}
        compiles, modules = _measured(
            started, stage, extras, lambda count: progress("compiling", count, total)
        )
        usable = [
            done
            for name, own in compiles.items()
            for done in own
            if done.round == 0 and modules[name][done.workload.module].status == "ok"
        ]
        findings = _probe_all(stage, usable, trace, valgrind, progress) if trace or valgrind else {}
        metas = measurement.meta_by_system(sources.root, jobs)
        meta: dict[str, object] = {"rounds": rounds or 1}
        if reuse and reuse.cache.fault:
            meta["warnings"] = [f"the cache could not be written: {reuse.cache.fault}"]
        runs = [
            run_of(
                metas[system.name] | meta,
                compiles[system.name],
                modules[system.name],
                findings.get(system.name, {}),
                extras[system.name],
            )
            for system in sides
        ]
        runs = measurement.publish(runs, compiles)
        if reuse:
            reuse.finish()
        return runs


def _measured(
    started: Iterable[Compile], stage: CompileStage, extras: dict[str, "Extras"], tell: Callable[[int], None]
) -> tuple[dict[str, list[Compile]], dict[str, dict[str, "Module"]]]:
    """By system, and then by module."""
    from optstat.measure.output.results import measured_module

    compiles: dict[str, list[Compile]] = {name: [] for name in extras}
    modules: dict[str, dict[str, Module]] = {name: {} for name in extras}
    for count, done in enumerate(started, 1):
        name, module = done.system.name, done.workload.module
        compiles[name].append(done)
        if done.status != "ok" or (done.round == 0 and module not in modules[name]):
            path = stage.outputs[name].object_path(module)
            measure = partial(measured_module, done, path, extras[name])
            reuse = None if extras[name].cost else stage.reuse
            modules[name][module] = reuse.measured(done, path, measure) if reuse else measure()
        tell(count)
    return compiles, modules


def _probe_all(
    stage: CompileStage, compiles: Sequence[Compile], trace: bool, valgrind: bool, progress: Progress
) -> dict[str, dict[str, Findings]]:
    """By system and module."""
    rivals: dict[str, list[Compile]] = {}
    for done in compiles:
        rivals.setdefault(done.workload.module, []).append(done)
    findings: dict[str, dict[str, Findings]] = {}
    with temporary_runtime() as runtime:
        step = partial(_probed, runtime=runtime, timeout=stage.timeout, trace=trace, valgrind=valgrind)
        for count, results in enumerate((stage.cluster or stage.pool).run(step, rivals.values()), 1):
            for done, found in results:
                findings.setdefault(done.system.name, {})[done.workload.module] = found
            progress("probing", count, len(rivals))
    return findings


def _probed(
    launcher: Launcher, rivals: list[Compile], runtime: Runtime, timeout: float, trace: bool, valgrind: bool
) -> list[tuple[Compile, Findings]]:
    from optstat.measure.probes.passes import probe_passes

    results = [(done, Findings()) for done in rivals]
    for done, found in results:
        for probe in (*[probe_passes] * trace, *[probe_compile_instructions] * valgrind):
            probe(Subject(launcher, runtime, done.workload, done.system, timeout), found)
    return results

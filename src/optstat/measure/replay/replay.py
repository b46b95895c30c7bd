"""Compile a corpus under several systems, and make a Run of each."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import read_corpus
from optstat.measure.compilers.systems import parse_systems
from optstat.measure.measurement import as_paths, require_positive, start_measurement
from optstat.measure.output.fidelity import edit_warnings
from optstat.measure.probes.subject import Findings, Subject
from optstat.measure.probes.valgrind import probe_compile_instructions
from optstat.measure.process.pool import Progress, usable_cpus
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.compile_cache import CompileCache
from optstat.measure.replay.compile_stage import CompileStage
from optstat.measure.runtime.building import Runtime, temporary_runtime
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
    drop_flags: Sequence[str] = (),
    cache: bool = True,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list["Run"]:
    """Compile `corpus` under each of `systems`, store the Runs as `output`/name, and return them.

    `corpus` is one or more compilation databases, folders or source files, and `systems` maps names to
    commands. `progress` is called with a label, the steps done and the steps in all. The other options are
    those of `optstat replay`.
    """
    require_positive(rounds=rounds, jobs=jobs, timeout=timeout)
    paths, began = as_paths(corpus), time.time_ns()
    progress = progress or (lambda *_: None)
    with naming_the_file(output), ExitStack() as stack:
        parsed, sources = (
            parse_systems(systems),
            read_corpus(paths, drop_flags=[drop_flags] if isinstance(drop_flags, str) else drop_flags),
        )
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
        identified, workers, digests = measurement.systems, measurement.cluster, measurement.digests
        jobs = workers.threads if workers else jobs
        # Rounds and traces are asked for to get times, and a time is never taken from the cache.
        uses_cache = cache and rounds is None and not trace
        compile_cache = CompileCache(identified, sources.root, Path(output), digests) if uses_cache else None
        stage = CompileStage(measurement.pool, workers, compile_cache, measurement.outputs, timeout)
        started = stage.start(sources.workloads, identified, rounds or 1)
        # Polars and NumPy load while the compilers already work.
        from optstat.measure.output.results import extras_for, replay_run

        extras = {system.name: extras_for(mcpu) for system in identified}
        compiles, modules = _measure_objects(
            started, stage, extras, lambda count: progress("compiling", count, total)
        )
        usable = [
            compiled
            for name, of_system in compiles.items()
            for compiled in of_system
            if compiled.round == 0 and modules[name][compiled.workload.module].status == "ok"
        ]
        findings = _probe_all(stage, usable, trace, valgrind, progress) if trace or valgrind else {}
        metas = measurement.meta_by_system(sources.root, jobs)
        warnings = [*sources.warnings, *edit_warnings(compiles.values(), began)]
        meta: dict[str, object] = {"rounds": rounds or 1, "warnings": warnings}
        if compile_cache and compile_cache.store.fault:
            warnings.append(f"the cache could not be written: {compile_cache.store.fault}")
        runs = [
            replay_run(
                metas[system.name] | meta,
                compiles[system.name],
                modules[system.name],
                findings.get(system.name, {}),
                extras[system.name],
            )
            for system in identified
        ]
        runs = measurement.publish(runs, compiles)
        if compile_cache:
            compile_cache.finish()
        return runs


def _measure_objects(
    started: Iterable[Compile],
    stage: CompileStage,
    extras: dict[str, "Extras"],
    report_count: Callable[[int], None],
) -> tuple[dict[str, list[Compile]], dict[str, dict[str, "Module"]]]:
    """Measure the object file of each compile in `started` as it finishes, and return two dictionaries.

    The first maps a system's name to its compiles. The second maps a system's name and then a module's name
    to the measured Module, which counts as failed if any repeat of its compile failed. `extras` has each
    system's optional metrics, and `report_count` is called with the number of compiles so far.
    """
    from optstat.measure.output.results import measured_module

    compiles: dict[str, list[Compile]] = {name: [] for name in extras}
    modules: dict[str, dict[str, Module]] = {name: {} for name in extras}
    for count, compiled in enumerate(started, 1):
        name, module = compiled.system.name, compiled.workload.module
        compiles[name].append(compiled)
        if compiled.status != "ok" or (compiled.round == 0 and module not in modules[name]):
            path = stage.outputs[name].object_path(module)
            measure = partial(measured_module, compiled, path, extras[name])
            if stage.cache and not extras[name].cost:  # The cache's keys do not cover a cost model.
                modules[name][module] = stage.cache.measured(compiled, path, measure)
            else:
                modules[name][module] = measure()
        report_count(count)
    return compiles, modules


def _probe_all(
    stage: CompileStage, compiles: Sequence[Compile], trace: bool, valgrind: bool, progress: Progress
) -> dict[str, dict[str, Findings]]:
    """Repeat each compile to take extra measurements, and return these by system name and then module name.

    `trace` asks for the time and the effect of each pass, and `valgrind` for the number of instructions that
    the compiler executes.
    """
    by_module: dict[str, list[Compile]] = {}
    for compiled in compiles:
        by_module.setdefault(compiled.workload.module, []).append(compiled)
    findings: dict[str, dict[str, Findings]] = {}
    with temporary_runtime() as runtime:
        step = partial(
            _probe_workload, runtime=runtime, timeout=stage.timeout, trace=trace, valgrind=valgrind
        )
        for count, results in enumerate((stage.cluster or stage.pool).run(step, by_module.values()), 1):
            for compiled, probed in results:
                findings.setdefault(compiled.system.name, {})[compiled.workload.module] = probed
            progress("probing", count, len(by_module))
    return findings


def _probe_workload(
    launcher: Launcher,
    compiles: list[Compile],
    runtime: Runtime,
    timeout: float,
    trace: bool,
    valgrind: bool,
) -> list[tuple[Compile, Findings]]:
    """Repeat each of one source's compiles to take extra measurements, and return (compile, findings) pairs.

    `trace` asks for the time and the effect of each pass, and `valgrind` for the number of instructions that
    the compiler executes.
    """
    from optstat.measure.probes.passes import probe_passes  # It loads Polars.

    results = [(compiled, Findings()) for compiled in compiles]
    for compiled, findings in results:
        subject = Subject(launcher, runtime, compiled.workload, compiled.system, timeout)
        if trace:
            probe_passes(subject, findings)
        if valgrind:
            probe_compile_instructions(subject, findings)
    return results

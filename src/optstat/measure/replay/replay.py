"""Compile a corpus under several systems, and make a Run of each."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.corpus import read_corpus
from optstat.measure.compilers.scripts import shared_files
from optstat.measure.compilers.systems import System, parse_systems
from optstat.measure.measurement import as_paths, require_positive, start_measurement
from optstat.measure.output.fidelity import edits_during
from optstat.measure.probes.subject import Findings, Subject
from optstat.measure.probes.valgrind import probe_compile_instructions
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.compile_cache import CompileCache
from optstat.measure.replay.compile_stage import CompileStage
from optstat.measure.replay.keeping_evidence import with_evidence_kept
from optstat.measure.replay.only import chosen_workloads, partial_meta
from optstat.measure.runtime.building import Runtime, temporary_runtime
from optstat.model.cores import usable_cores
from optstat.model.errors import OptstatError, PathLike, naming_the_file
from optstat.model.meta import gaps_meta
from optstat.model.progress import Progress

if TYPE_CHECKING:
    from optstat.code.module import Extras, Module
    from optstat.model.run import Run

# A Probe compiles a source again to measure something, and adds that to the findings.
Probe = Callable[[Subject, Findings], None]


def replay(
    corpus: PathLike | Sequence[PathLike],
    systems: Mapping[str, str],
    output: PathLike = "optstat-runs",
    *,
    against: "PathLike | Run | None" = None,
    only: str | None = None,
    keep_evidence: bool = False,
    stats: bool = False,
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

    `against` is a stored Run of the same corpus, or its path. The result then starts with that Run, and a
    module whose sources are not the same in all the returned Runs has the status `skipped` in each.
    """
    require_positive(rounds=rounds, jobs=jobs, timeout=timeout)
    paths, began = as_paths(corpus), time.time_ns()
    progress = progress or (lambda *_: None)
    with naming_the_file(output), ExitStack() as stack:
        parsed, sources = (
            parse_systems(systems),
            read_corpus(paths, drop_flags=[drop_flags] if isinstance(drop_flags, str) else drop_flags),
        )
        workloads, base = chosen_workloads(sources.workloads, only), None
        if against is not None:
            from optstat.measure.replay.against import open_base  # It loads Polars.

            base = open_base(against, workloads, parsed, Path(output), only)
        total = len(workloads) * len(parsed) * (rounds or 1)
        jobs = min(jobs or usable_cores(), total)
        about_files = _shared_file_warnings(parsed, cluster) if total > 1 else []
        jobs = 1 if about_files else jobs
        measurement = stack.enter_context(
            start_measurement(
                "replay",
                parsed,
                workloads,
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
        compile_cache = None
        if uses_cache:
            compile_cache = CompileCache(identified, sources.root, Path(output), digests, measurement.id)
        stage = CompileStage(measurement.pool, workers, compile_cache, measurement.outputs, timeout)
        started = stage.start(workloads, identified, rounds or 1)
        # Polars and NumPy load while the compilers already work.
        from optstat.measure.output.results import extras_for, replay_run

        progress("compiling", 0, total)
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
        probes = _probes(trace=trace, valgrind=valgrind, stats=stats)
        findings = _probe_all(stage, usable, probes, progress) if probes else {}
        metas = measurement.meta_by_system(sources.root, jobs)
        edits = edits_during(compiles.values(), began)
        warnings = [*sources.warnings, *about_files, *edits.warnings]
        # A gate counts these as unread, since no side is known to have compiled the files as they now are.
        gaps = gaps_meta(passed_over=(f"{module} as edited" for module in edits.modules))
        for name, meta in metas.items():
            about_cache = compile_cache.warnings(name) if compile_cache else []
            meta |= {"rounds": rounds or 1, "warnings": warnings + about_cache} | gaps
            meta |= partial_meta(sources.workloads, workloads)
        runs = [
            replay_run(
                metas[system.name],
                compiles[system.name],
                modules[system.name],
                findings.get(system.name, {}),
                extras[system.name],
            )
            for system in identified
        ]
        if stats:
            from optstat.measure.output.statistics import with_statistics

            runs = [with_statistics(run, findings.get(run.name, {})) for run in runs]
        if keep_evidence:
            runs = [
                with_evidence_kept(run, compiles[run.name], measurement, timeout, progress, uses_cache=cache)
                for run in runs
            ]
        runs = measurement.publish(runs, compiles)
        if compile_cache:
            compile_cache.finish()
        return base.aligned_with(runs) if base else runs


def _shared_file_warnings(systems: Sequence[System], cluster: str | None) -> list[str]:
    """Return a warning for each system whose compiles share a file, and so must not run at the same time.

    Raise OptstatError instead if they are to run on a `cluster`.
    """
    warnings = []
    for system in systems:
        if system.is_template and (files := shared_files(system.command)):
            fault = f"every compile of --with {system.name} writes and reads {files[0]}"
            advice = f"name it {{out}}{Path(files[0]).suffix or '.tmp'}"
            if cluster:
                raise OptstatError(f"{fault}, so they cannot run on a cluster; {advice}")
            warnings.append(f"{fault}, so they ran one at a time; {advice}")
    return warnings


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


def _probes(*, trace: bool, valgrind: bool, stats: bool) -> list[Probe]:
    """Return the functions that take the extra measurements which were asked for.

    `trace` asks for the time and the effect of each pass, `valgrind` for the number of instructions that the
    compiler executes, and `stats` for LLVM's counters.
    """
    from optstat.measure.probes.passes import probe_passes  # These load Polars.
    from optstat.measure.probes.statistics import probe_statistics

    asked = {probe_passes: trace, probe_compile_instructions: valgrind, probe_statistics: stats}
    return [probe for probe, is_asked in asked.items() if is_asked]


def _probe_all(
    stage: CompileStage, compiles: Sequence[Compile], probes: Sequence[Probe], progress: Progress
) -> dict[str, dict[str, Findings]]:
    """Run all `probes` on each compile, and return what they measured by system name and then module name."""
    by_module: dict[str, list[Compile]] = {}
    for compiled in compiles:
        by_module.setdefault(compiled.workload.module, []).append(compiled)
    findings: dict[str, dict[str, Findings]] = {}
    with temporary_runtime() as runtime:
        step = partial(_probe_workload, runtime=runtime, timeout=stage.timeout, probes=probes)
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
    probes: Sequence[Probe],
) -> list[tuple[Compile, Findings]]:
    """Run all `probes` on each of one source's compiles, and return (compile, findings) pairs."""
    results = [(compiled, Findings()) for compiled in compiles]
    for compiled, findings in results:
        subject = Subject(launcher, runtime, compiled.workload, compiled.system, timeout)
        for probe in probes:
            probe(subject, findings)
    return results

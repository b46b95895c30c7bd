"""Compile, check, run and time kernels under several systems, and make a Run of each."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Literal

from optstat.measure.compilers.systems import parse_systems
from optstat.measure.layouts.rota import Rota
from optstat.measure.measurement import as_paths, require_positive, start_measurement
from optstat.measure.output.results import extras_for
from optstat.measure.runtime.building import host_compiler, temporary_runtime
from optstat.measure.versus.kernels import named_kernels, read_kernels
from optstat.measure.versus.remote import run_on_cluster
from optstat.measure.versus.results import versus_run
from optstat.measure.versus.rounds import Plan
from optstat.measure.versus.stages import Settings, Stages
from optstat.measure.versus.suite.sources import keep_sources, write_suite
from optstat.measure.versus.trial import TOLERANCE, Trial
from optstat.model.catalog import MIN_EFFECT
from optstat.model.errors import OptstatError, PathLike, naming_the_file
from optstat.model.progress import Progress
from optstat.model.run import Run


def versus(
    kernels: PathLike | Sequence[PathLike],
    systems: Mapping[str, str],
    output: PathLike = "optstat-runs",
    *,
    jobs: int | None = None,
    rounds: int | None = None,
    layouts: int | None = None,
    budget: float = 60,
    min_effect: float = MIN_EFFECT,
    clock: Literal["cpu", "wall"] = "cpu",
    tolerance: float = TOLERANCE,
    timeout: float = 60,
    trace: bool = False,
    valgrind: bool = False,
    mcpu: str | None = None,
    cluster: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> list[Run]:
    """Measure `kernels` under each of `systems`, store the Runs as `output`/name, and return them.

    `kernels` are source files or folders, and an empty list stands for the built-in suite. `systems` maps
    names to commands. `progress` is called with a label, the steps done and the steps in all. The other
    options are those of `optstat versus`.
    """
    require_positive(rounds=rounds, jobs=jobs, budget=budget, timeout=timeout)
    if layouts is not None and layouts < 1:
        raise OptstatError("layouts must be 1 or more")
    if not (0 <= tolerance < math.inf and 0 <= min_effect < math.inf and clock in ("cpu", "wall")):
        raise OptstatError("tolerance and min_effect must be 0 or more, and clock must be cpu or wall")
    paths = as_paths(kernels)
    settings = Settings(
        Plan(rounds, min_effect), budget, clock, tolerance, timeout, trace, valgrind, mcpu, layouts
    )
    with naming_the_file(output), temporary_runtime() as runtime, ExitStack() as stack:
        parsed = parse_systems(systems)
        root, workloads = read_kernels(paths) if paths else (None, [])
        host_compiler("versus")  # Without one, fail before any work is done.
        measurement = stack.enter_context(
            start_measurement(
                "versus",
                parsed,
                workloads,
                paths,
                Path(output),
                jobs=1,
                valgrind=valgrind,
                cluster=cluster,
                force=force,
            )
        )
        identified, outputs = measurement.systems, measurement.outputs
        chosen = named_kernels(workloads, identified) if paths else write_suite(runtime.folder / "suite")
        trials_by_kernel = {kernel: [Trial(kernel, system) for system in identified] for kernel in chosen}
        # The workers of a cluster must agree on the layout of each round without talking to each other.
        rota = Rota(layouts, watches_clock=not measurement.cluster)
        stages = Stages(trials_by_kernel, runtime, settings, progress or (lambda *_: None), rota)
        extras = {system.name: replace(extras_for(mcpu), call_graph=True) for system in identified}
        if measurement.cluster:
            mca_cpu = run_on_cluster(measurement.cluster, stages, outputs, extras, is_suite=not paths)
        else:
            mca_cpu = stages.run(outputs, extras, jobs)
        meta = measurement.meta_by_system(root, jobs or 1)
        options = {"rounds": rounds, "clock": clock, "mca_cpu": mca_cpu}
        unusual = {} if tolerance == TOLERANCE else {"tolerance": tolerance}
        runs, builds = [], {}
        for position, system in enumerate(identified):
            trials = [trials[position] for trials in trials_by_kernel.values()]
            if not paths:
                keep_sources(trials, outputs[system.name], measurement.digests)
            builds[system.name] = [trial.build for trial in trials if trial.build]
            runs.append(versus_run(meta[system.name] | options | unusual, trials, extras[system.name], rota))
        return measurement.publish(runs, builds)

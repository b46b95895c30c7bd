"""Run `versus` on a cluster. One worker measures a kernel under all systems, so that samples are pairs."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from optstat.code.module import NO_EXTRAS, Extras
from optstat.measure.compilers.compiling import confirm_failure
from optstat.measure.layouts.rota import Rota
from optstat.measure.output.folders import Output
from optstat.measure.output.results import measured_module
from optstat.measure.process.cluster import Cluster
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime
from optstat.measure.versus.stages import Settings, Stages
from optstat.measure.versus.suite.sources import write_suite
from optstat.measure.versus.trial import Trial
from optstat.model.scratch import temporary_folder

# A worker sends back the trials of one kernel, and the CPU that llvm-mca modelled.
_WorkerResult = tuple[list[Trial], str | None]


def run_on_cluster(
    cluster: Cluster,
    stages: Stages,
    outputs: dict[str, Output],
    extras: dict[str, Extras],
    *,
    is_suite: bool,
) -> str | None:
    """Build and time the benchmark kernels of `stages` on a cluster, and store the results in `stages`.

    The workers send back the object files, which are saved and measured on this machine. `outputs` says where
    to save them, and `extras` says which optional metrics to compute. Both dictionaries are keyed by system
    name. `is_suite` says that the kernels are optstat's built-in ones, whose sources each worker writes for
    itself.

    Return the names of the CPUs that llvm-mca modelled, joined by commas, or None if llvm-mca did not run.
    """
    # Kernels that wait for a free thread must share the time budget.
    share = min(cluster.threads / len(stages.trials_by_kernel), 1)
    settings = replace(stages.settings, budget=stages.settings.budget * share)
    step = partial(_measure_on_worker, runtime=stages.runtime, settings=settings, is_suite=is_suite)
    kernels, cpus = {kernel.name: kernel for kernel in stages.trials_by_kernel}, set()
    results = cluster.run(step, stages.trials_by_kernel.values(), partial(_files_read, is_suite=is_suite))
    for count, (trials, cpu) in enumerate(results, 1):
        kernel = kernels[trials[0].kernel.name]
        for trial in trials:
            assert trial.build
            trial.kernel, build, name = kernel, trial.build, trial.system.name
            path = outputs[name].object_path(trial.workload.module)
            trial.build = replace(build, workload=trial.workload).saved_as(path)
            if trial.build.status != "ok":
                with closing(Launcher()) as launcher:
                    confirm_failure(launcher, trial.build, settings.timeout)
            trial.module = measured_module(trial.build, path, extras[name])
        stages.trials_by_kernel[kernel] = trials
        cpus.add(cpu)
        stages.progress("measuring", count, len(kernels))
    return ", ".join(sorted(filter(None, cpus))) or None


def _measure_on_worker(
    _: Launcher, trials: list[Trial], runtime: Runtime, settings: Settings, is_suite: bool
) -> _WorkerResult:
    """Build, check and time one kernel on a cluster's worker. `trials` has an entry for each compiler.

    Return new Trials with the results and the object files' bytes, and the name of the CPU that llvm-mca
    modelled, or None if it did not run. `is_suite` says that the kernel is a built-in one, whose source the
    worker writes for itself.
    """
    with temporary_folder() as folder:
        kernel = trials[0].kernel
        if is_suite:
            kernel = next(member for member in write_suite(folder / "suite") if member.name == kernel.name)
        trials = [Trial(kernel, trial.system) for trial in trials]
        outputs = {
            trial.system.name: Output(folder, folder / str(position), {})
            for position, trial in enumerate(trials)
        }
        stages = Stages(
            {kernel: trials}, runtime, settings, lambda *_: None, Rota(settings.layouts, watches_clock=False)
        )
        cpu = stages.run(outputs, dict.fromkeys(outputs, NO_EXTRAS), jobs=1)
        for trial in trials:
            assert trial.build
            path = outputs[trial.system.name].object_path(trial.workload.module)
            trial.build = replace(trial.build, code=path.read_bytes() if path.exists() else b"")
            if trial.program and trial.program.executable:
                trial.program.executable.unlink()
            trial.module = trial.program = None
    return trials, cpu


def _files_read(result: _WorkerResult, is_suite: bool) -> set[str]:
    """Return the paths of the sources and headers that a worker's compiles read, to compare with local ones.

    `is_suite` says that the kernel is one of optstat's built-in ones. Its source is then left out, since the
    worker wrote that itself.
    """
    sources = {str(trial.workload.source) for trial in result[0]}
    files = {file for trial in result[0] if trial.build for file in trial.build.inputs}
    return files - sources if is_suite else files | sources

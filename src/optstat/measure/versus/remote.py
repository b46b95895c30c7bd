"""`versus` on a cluster: each kernel's whole contest is held on one worker."""

import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from optstat.code.module import NO_EXTRAS, Extras
from optstat.measure.compilers.compiling import confirm_failure
from optstat.measure.output.folders import Output
from optstat.measure.output.results import measured_module
from optstat.measure.process.cluster import Cluster
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime import Runtime
from optstat.measure.versus.stages import Contest, Settings
from optstat.measure.versus.suite import write_suite
from optstat.measure.versus.trial import Entrant

_Outcome = tuple[list[Entrant], str | None]


def hold_on(
    cluster: Cluster,
    contest: Contest,
    outputs: dict[str, Output],
    extras: dict[str, Extras],
    *,
    is_suite: bool,
) -> str | None:
    """As `Contest.hold` does."""
    share = min(cluster.threads / len(contest.field), 1)
    settings = replace(contest.settings, budget=contest.settings.budget * share)
    step = partial(_held, runtime=contest.runtime, settings=settings, is_suite=is_suite)
    kernels, cpus = {kernel.name: kernel for kernel in contest.field}, set()
    results = cluster.run(step, contest.field.values(), partial(_files_read, is_suite=is_suite))
    for count, (rivals, cpu) in enumerate(results, 1):
        kernel = kernels[rivals[0].kernel.name]
        for entrant in rivals:
            assert entrant.build
            entrant.kernel, build, name = kernel, entrant.build, entrant.system.name
            path = outputs[name].object_path(entrant.workload.module)
            entrant.build = replace(build, workload=entrant.workload).saved_as(path)
            if entrant.build.status != "ok":
                with closing(Launcher()) as launcher:
                    confirm_failure(launcher, entrant.build, settings.timeout)
            entrant.module = measured_module(entrant.build, path, extras[name])
        contest.field[kernel] = rivals
        cpus.add(cpu)
        contest.progress("measuring", count, len(kernels))
    return ", ".join(sorted(filter(None, cpus))) or None


def _held(
    _: Launcher, rivals: list[Entrant], runtime: Runtime, settings: Settings, is_suite: bool
) -> _Outcome:
    with tempfile.TemporaryDirectory(prefix="optstat-") as scratch:
        kernel, folder = rivals[0].kernel, Path(scratch)
        if is_suite:
            kernel = next(own for own in write_suite(folder / "suite") if own.name == kernel.name)
        rivals = [Entrant(kernel, entrant.system) for entrant in rivals]
        outputs = {e.system.name: Output(folder, folder / str(n), {}) for n, e in enumerate(rivals)}
        contest = Contest({kernel: rivals}, runtime, settings, lambda *_: None)
        cpu = contest.hold(outputs, dict.fromkeys(outputs, NO_EXTRAS), jobs=1)
        for entrant in rivals:
            assert entrant.build
            path = outputs[entrant.system.name].object_path(entrant.workload.module)
            entrant.build = replace(entrant.build, code=path.read_bytes() if path.exists() else b"")
            if entrant.program and entrant.program.executable:
                entrant.program.executable.unlink()
            entrant.module = entrant.program = None
    return rivals, cpu


def _files_read(outcome: _Outcome, is_suite: bool) -> set[str]:
    """A worker writes the sources of the suite itself."""
    sources = {str(entrant.workload.source) for entrant in outcome[0]}
    files = {file for entrant in outcome[0] if entrant.build for file in entrant.build.inputs}
    return files - sources if is_suite else files | sources

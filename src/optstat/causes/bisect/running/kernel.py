"""Find the flags or the LLVM pass that make a kernel of `versus` slower, faster or wrong."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from xxhash import xxh3_128_intdigest

from optstat.causes.bisect.bisection import flags_of, searchable_builds
from optstat.causes.bisect.measuring import compile_log, compile_to, option_listing
from optstat.causes.bisect.running.compiles import Compiler, CompileSearch
from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.bisect.running.first_steps import fresh_change, tries_to_fail
from optstat.causes.bisect.running.request import Request
from optstat.causes.bisect.running.sampling import OutOfTimeError, Sampler, UnusableError
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.run_code import RunCode
from optstat.measure.probes.subject import Subject
from optstat.measure.probes.valgrind import probe_kernel_instructions
from optstat.measure.process.processes import Launcher
from optstat.measure.runtime.building import Runtime, temporary_runtime
from optstat.measure.runtime.programs import KernelError, Mode, link_program
from optstat.measure.versus.kernel_layouts import KernelLayouts
from optstat.measure.versus.kernels import Kernel
from optstat.measure.versus.trial import TOLERANCE, Trial, agree
from optstat.model.catalog import HARDWARE_COUNTER_METRICS, KERNEL_TIME
from optstat.model.errors import OptstatError

COUNTED = "kernel_instructions"
_TIMEOUT_SECONDS = 60
_PATIENCE, _GRACE_SECONDS = 20, 1  # A variant hangs if it takes so many times the good side's time, and more.


@dataclass(frozen=True)
class _Object:
    """An _Object is a compiled kernel. Its flags count too, since it is linked with them."""

    digest: int
    words: tuple[str, ...]
    path: Path = field(compare=False)
    build: Build = field(compare=False)


def bisect_kernel(
    request: Request, runs: tuple[RunCode, RunCode], module: str, consent: Consent
) -> RunBisection:
    """Compile, link and run a kernel's source `module` in many ways, to find what makes its change.

    Raise OptstatError if the Runs' compilers or metric cannot be searched, or `consent` refuses.
    """
    request.require_metric_among([KERNEL_TIME, COUNTED, *HARDWARE_COUNTER_METRICS])
    failing = runs[1 - request.good_side].recipe
    has_passes = bool(request.failure and failing and failing.system.family.llvm_route)
    builds = searchable_builds(runs, (module, module), consent, one_suffices=has_passes)
    result = request.blank_result()
    if result.reason:
        return result
    meta = runs[1].run.meta
    tolerance = float(given) if isinstance(given := meta.get("tolerance"), int | float) else TOLERANCE
    with closing(Launcher()) as launcher, temporary_runtime() as runtime:
        kernel = _KernelRuns(
            request, launcher, runtime, "wall" if meta.get("clock") == "wall" else "cpu", tolerance
        )
        sampler = Sampler[_Object](kernel.prepared, request.effort.budget, request.effort.progress)
        try:
            sides = kernel.object_of(builds[0]), kernel.object_of(builds[1])
            kernel.learn(sides)
            whole = fresh_change(request, sampler, sides, result)
        except UnusableError as error:
            raise OptstatError(f"--bisect: {request.name} cannot be measured again, since {error}") from None
        except OutOfTimeError:
            result.give_up("inconclusive", "the time ran out; raise --budget")
            return result
        if whole is not None:
            result.reason = "no flag or pass could be shown to make the change"
            compiler = Compiler[_Object](
                lambda chosen: kernel.object_of(chosen[module]),
                partial(compile_log, launcher),
                partial(option_listing, launcher),
                lambda build: build.command,
            )
            is_same = _digest_of(runs[0], module) == _digest_of(runs[1], module)
            CompileSearch(sampler, sides, whole, compiler, {module: builds}, result).search(
                has_same_sources=is_same
            )
            result.notes += ["the two sides compiled different sources"] * (not is_same)
        result.runs, result.compiles = sampler.runs, len(kernel.objects)
    return result


def _digest_of(run: RunCode, module: str) -> str | None:
    """Return the hash of a module's source, as a Run compiled it."""
    assert run.recipe
    return run.recipe.digests.get(next(iter(run.recipe.inputs[module]), ""))


@dataclass
class _KernelRuns:
    """A _KernelRuns compiles variants of one kernel, and runs them as `versus` does."""

    request: Request
    launcher: Launcher
    runtime: Runtime
    clock: Mode
    tolerance: float
    objects: dict[str, _Object] = field(default_factory=dict)  # by the command
    _trials: dict[_Object, Trial] = field(default_factory=dict)
    _expected: float | None = None  # the result of optstat_check on the good side
    _timeout: float = _TIMEOUT_SECONDS
    _tries: int = 1
    _layouts: int = 0  # how many have been made

    def object_of(self, build: Build) -> _Object:
        """Compile a Build, unless that has been done, or raise UnusableError."""
        if build.command not in self.objects:
            try:
                path = compile_to(self.launcher, build, self.runtime.folder)
            except CompileError as error:
                raise UnusableError(f"it did not compile: {error}") from None
            digest = xxh3_128_intdigest(path.read_bytes())
            self.objects[build.command] = _Object(
                digest, (*build.system.words, *flags_of(build)), path, build
            )
        return self.objects[build.command]

    def learn(self, sides: tuple[_Object, _Object]) -> None:
        """Run the sides, to learn the right result, and how long and how often a variant must run to fail."""
        good, started = self._trial_of(sides[self.request.good_side]), time.monotonic()
        if fault := self._fault(good):
            raise UnusableError(fault)
        self._expected = good.checked.check
        if self.request.failure:
            self._timeout = min(_PATIENCE * (time.monotonic() - started) + _GRACE_SECONDS, _TIMEOUT_SECONDS)
            bad = self._trial_of(sides[1 - self.request.good_side])
            self._tries = tries_to_fail(lambda: self._fault(bad) is not None)

    @contextmanager
    def prepared(self, variant: _Object, varies_layout: bool) -> Iterator[Callable[[], float]]:
        """Link a variant, and yield the function that runs it and returns the value that is sought."""
        is_new, trial, metric = variant not in self._trials, self._trial_of(variant), self.request.metric
        if metric is None:
            yield lambda: float(any(self._fault(trial) for _ in range(self._tries)))
            return
        if (is_new or not trial.checked.figures) and (fault := self._fault(trial)):
            raise UnusableError(fault)
        if metric.name == COUNTED:
            yield partial(self._count, trial)
            return
        self._layouts += 1
        if varies_layout and trial.program:
            trial.layouts = trial.layouts or KernelLayouts(trial.program, trial.workload.directory)
            trial.layouts.add(self.launcher, self._layouts, _TIMEOUT_SECONDS)
        yield partial(self._time, trial, self._layouts, metric.name)

    def _trial_of(self, variant: _Object) -> Trial:
        """Return a variant's Trial, and link its program if that is new."""
        if variant not in self._trials:
            workload, system = variant.build.workload, variant.build.system
            try:
                program = link_program(
                    self.launcher, self.runtime, workload, system, variant.path, _TIMEOUT_SECONDS
                )
            except KernelError as error:
                raise UnusableError(f"it failed {error.message.splitlines()[0]}") from None
            self._trials[variant] = Trial(Kernel(self.request.name, (workload,)), system, program=program)
        return self._trials[variant]

    def _fault(self, trial: Trial) -> str | None:
        """Run a variant once to check it, and return what went wrong, or None."""
        assert trial.program
        try:
            trial.checked = trial.program.run(self.launcher, "check", self._timeout)
        except KernelError as error:
            return f"it failed {error.message.splitlines()[0]}"
        digest = trial.checked.check
        is_right = digest is None or self._expected is None or agree(digest, self._expected, self.tolerance)
        return None if is_right else "it gave another result"

    def _time(self, trial: Trial, layout: int, metric: str) -> float:
        trial.time_run(self.launcher, 0, layout, self.clock, self._timeout)
        if not trial.is_ok:
            raise UnusableError(f"it failed {(trial.message or '').splitlines()[0]}")
        if metric not in trial.runs[0]:
            raise UnusableError(trial.findings.absent[metric])
        return trial.runs[0][metric]

    def _count(self, trial: Trial) -> float:
        assert trial.program
        subject = Subject(self.launcher, self.runtime, trial.workload, trial.system, self._timeout)
        trial.findings.values.clear()
        probe_kernel_instructions(subject, trial.program, trial.findings, lambda _: None)
        if COUNTED not in trial.findings.values:
            raise UnusableError(trial.findings.absent[COUNTED])
        return trial.findings.values[COUNTED]

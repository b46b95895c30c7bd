"""Profile the workloads of built projects, in runs apart from the timed ones."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from optstat.measure.hotspots.binaries import Binaries
from optstat.measure.hotspots.costs import NOT_SAMPLED, PROJECT
from optstat.measure.hotspots.counting import SLOWDOWN, count_once
from optstat.measure.hotspots.sampling import CannotSampleError, Starter, sample_once, sampler_of
from optstat.measure.hotspots.table import INSTRUCTIONS, TABLE, TIME, Profile, hotspot_tables, share_places
from optstat.measure.layouts.layout import Layout
from optstat.measure.layouts.schedule import Layouts
from optstat.measure.output.results import absences
from optstat.measure.probes.subject import Findings, UnavailableError
from optstat.measure.process.processes import Launcher, Outcome
from optstat.measure.project.sides import Side
from optstat.measure.running.commands import WorkloadCommand
from optstat.measure.running.once import run_once
from optstat.measure.runtime.building import Runtime, temporary_runtime
from optstat.model.building import TableBuilder
from optstat.model.catalog import TABLES
from optstat.model.progress import Progress
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import some_of

COUNTED = "run_instructions"  # the metric that holds all that valgrind counted of a workload
_FEWEST_ROUNDS = 4  # These are taken even when the time is up.
_MOST_ROUNDS = 20
# A short workload goes through the rounds again, until a side has this many runs or this much CPU time.
_MOST_RUNS = 200
_ENOUGH_NS = 4e9
_SAMPLING_SLOWDOWN = 2
_FEWEST_NS_TO_JUDGE = 20e6  # Less time has too few samples to say where it did not go.


@dataclass
class _Trial:
    """A _Trial is one workload on one side, as it is profiled."""

    command: WorkloadCommand
    side: Side
    profile: Profile = field(default_factory=Profile)
    findings: Findings = field(default_factory=Findings)
    not_relinked: Counter[str] = field(default_factory=Counter)  # ns in own files that no layout replaced
    ns_in_layouts: int = 0  # the CPU time of the runs for which some file was replaced
    usual_status: int | None = None  # the exit status of a plain run, once there was cause to ask


def profile_workloads(
    sides: Sequence[Side],
    commands: Sequence[WorkloadCommand],
    layouts: Layouts,
    *,
    valgrind: bool,
    seconds: float,
    timeout: float,
    progress: Progress,
    timings: Mapping[str, Run] | None = None,
) -> dict[str, Run]:
    """Find the functions in which each workload spends its time, and return a Run for each built side.

    The Run has the table `hotspot`. With `valgrind`, instructions are counted too, and their totals make a
    table `benchmark`. Sampling takes about `seconds` in all, but a few runs at least. A workload that did
    not succeed in a side's Run among `timings` is left out there.
    """
    built = [side for side in sides if side.status == "ok"]
    by_command = [[_Trial(command, side) for side in built] for command in commands]
    with temporary_runtime() as runtime, closing(Launcher()) as launcher:
        profiler = _Profiler(launcher, runtime, layouts, timeout, progress)
        for trials in by_command:
            working = [trial for trial in trials if _ran_well(trial, timings or {}, valgrind)]
            profiler.sample(working, seconds / len(commands))
            if valgrind:
                profiler.count(working)
            share_places(trial.profile for trial in working)
    return {side.name: _run_of([trials[place] for trials in by_command]) for place, side in enumerate(built)}


def _ran_well(trial: _Trial, timings: Mapping[str, Run], valgrind: bool) -> bool:
    """Return whether a workload succeeded when it was timed. If not, note that as why it has no profile."""
    timed = timings[trial.side.name].tables.get("benchmark") if trial.side.name in timings else None
    rows = timed.rows.filter(name=trial.command.name).to_dicts() if timed else []
    status = next((row["status"] for row in rows if row.get("status") not in ("ok", None)), None)
    if status:
        metrics = (TIME, INSTRUCTIONS) if valgrind else (TIME,)
        trial.findings.absent |= dict.fromkeys(metrics, f"its status was {status} when it was timed")
    return not status


@dataclass
class _Profiler:
    """A _Profiler runs workloads under the sampler and under callgrind, and fills in their trials."""

    launcher: Launcher
    runtime: Runtime
    layouts: Layouts
    timeout: float
    progress: Progress
    binaries: dict[str, Binaries] = field(default_factory=dict)  # by side

    def sample(self, trials: Sequence[_Trial], seconds: float) -> None:
        """Sample one workload on all sides in turn, for about `seconds`.

        Sample N is taken in the layouts of timed round N, so the layouts that a Run declares hold for both.
        """
        try:
            sampler = sampler_of(self.runtime)
            deadline = time.monotonic() + seconds
            for step in range(_MOST_RUNS):
                working = [trial for trial in trials if TIME not in trial.findings.absent]
                has_enough = step >= _MOST_ROUNDS and all(
                    trial.profile.total_times.total() > _ENOUGH_NS for trial in working
                )
                if not working or (step >= _FEWEST_ROUNDS and (has_enough or time.monotonic() > deadline)):
                    break
                layouts = self.layouts.for_round(step % _MOST_ROUNDS)
                for done, trial in enumerate(random.sample(working, len(working)), 1):
                    self._sample_run(trial, sampler, step % _MOST_ROUNDS, layouts[trial.side.name])
                    self.progress(f"sampling {trial.command.name}, run {step + 1}", done, len(working))
        except CannotSampleError as reason:
            for trial in trials:
                trial.findings.absent[TIME] = str(reason)
        for trial in trials:
            if TIME in trial.findings.absent:
                trial.profile.drop_times()
                trial.ns_in_layouts = 0

    def count(self, trials: Sequence[_Trial]) -> None:
        """Count the instructions of one workload on each side, as the build itself linked it."""
        for done, trial in enumerate(trials):
            self.progress(f"counting {trial.command.name}", done, len(trials))
            with trial.findings.trying(INSTRUCTIONS), self._in_place(trial, Layout(), SLOWDOWN) as start:
                if trial.command.prints_results:
                    raise UnavailableError("a benchmark program chooses by the clock how much work it does")
                binaries = self.binaries[trial.side.name]
                trial.profile.instructions = count_once(start, binaries, trial.side.tree.spare)

    def _sample_run(self, trial: _Trial, sampler: Path, round_number: int, layout: Layout) -> None:
        """Sample one run of a workload, and add it to a round of its trial."""
        with trial.findings.trying(TIME), self._in_place(trial, layout, _SAMPLING_SLOWDOWN) as start:
            binaries = self.binaries[trial.side.name]
            sampled = sample_once(start, sampler, self.runtime.folder / "samples", binaries)
            trial.profile.add(round_number, sampled.costs)
            if relinked := {(binaries.root / name).resolve() for name in layout.files}:
                trial.ns_in_layouts += sampled.costs.total()
                for path in sampled.in_own_files.keys() - relinked:
                    trial.not_relinked[binaries.shown(path)] += sampled.in_own_files[path]

    @contextmanager
    def _in_place(self, trial: _Trial, layout: Layout, slowdown: float) -> Iterator[Starter]:
        """Put a trial's tree in place with a layout, and yield a function that runs its workload there.

        That function reports success for any exit status that the workload also has in a plain run.
        """
        with trial.side.tree.in_place() as root:
            if trial.side.name not in self.binaries:
                self.binaries[trial.side.name] = Binaries(trial.side, root, self.launcher)
            trial.profile.binaries = self.binaries[trial.side.name].seen

            def start(prefix: Sequence[str], variables: Mapping[str, str]) -> Outcome:
                timeout, added = self.timeout * slowdown, {**layout.variables, **variables}
                outcome = run_once(
                    self.launcher, trial.command, root, timeout, variables=added, prefix=prefix
                )
                # Some programs answer with their exit status, as grep does.
                if outcome.returncode > 0 and trial.usual_status is None:
                    trial.usual_status = run_once(self.launcher, trial.command, root, self.timeout).returncode
                is_usual = outcome.returncode > 0 and outcome.returncode == trial.usual_status
                return replace(outcome, returncode=0) if is_usual else outcome

            with layout.applied_to(root):
                yield start


def _run_of(trials: Sequence[_Trial]) -> Run:
    """Return the Run of one side, from its trial of each workload."""
    tables = hotspot_tables({trial.command.name: trial.profile for trial in trials})
    totals = TableBuilder("benchmark", TABLES["benchmark"].keys)
    for trial in trials:
        if trial.profile.instructions:
            totals.values((trial.command.name,), {COUNTED: trial.profile.instructions.total()})
            trial.findings.values[INSTRUCTIONS] = trial.profile.instructions.total()
        if trial.profile.times:
            trial.findings.values[TIME] = trial.profile.total_times.total()
    absent = absences({trial.command.name: trial.findings for trial in trials})
    if INSTRUCTIONS in absent:
        absent[COUNTED] = absent[INSTRUCTIONS]
    meta: dict[str, object] = {"absent": absent, "warnings": [w for each in trials for w in _warnings(each)]}
    if trials and not tables:
        meta["absent_tables"] = {TABLE: absent[TIME]}
    return standard_run(meta, [*tables, *([totals.build()] if totals else [])])


def _warnings(trial: _Trial) -> Iterator[str]:
    """Yield what a reader must know about a workload's profile, or about what the profile shows of it."""
    name, times = trial.command.name, trial.profile.total_times
    for metric, reason in trial.findings.absent.items():
        if not reason.startswith("its status"):  # The timing has reported that.
            yield f"{name} has no {metric}: {reason}"
    seen = times.total() - times[NOT_SAMPLED]
    if seen > _FEWEST_NS_TO_JUDGE and not any(place.origin == PROJECT for place in times):
        binaries = some_of(dict.fromkeys(place.binary for place, _ in times.most_common() if place.origin))
        yield f"{name} spends no time in the project's code, only in {binaries}: does it run what was built?"
    if trial.ns_in_layouts and trial.not_relinked.total() > trial.ns_in_layouts / 2:
        files = some_of(path for path, _ in trial.not_relinked.most_common())
        yield (
            f"{name} spends most of its time in {files}, which the layouts did not link anew, so its verdict "
            "holds for one layout; run the file that the build linked, and not a copy"
        )

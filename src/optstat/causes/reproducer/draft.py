"""Find a text that shows a gap by itself, and make a test script that has been seen to accept it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build
from optstat.causes.rebuild.run_code import RunCode, sides_of
from optstat.causes.reproducer.commands import SIDES, Headers, files_named_by
from optstat.causes.reproducer.compilers import version_of
from optstat.causes.reproducer.folder import check_folder
from optstat.causes.reproducer.reducers import reducer_command
from optstat.causes.reproducer.script import COMMANDS, TEST, Counter, commands_script, test_script
from optstat.causes.reproducer.subject import Subject, subject_of
from optstat.causes.reproducer.texts import Candidate, candidates, differing_sources
from optstat.causes.reproducer.trials import Trial, Trials, gap_of, shown
from optstat.causes.reproducer.verifying import working_test
from optstat.compare.comparison import Comparison
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.meta import meta_of
from optstat.model.text.wording import some_of

_SURVIVING_SHARE = 0.5  # A text serves if it shows this share of the original gap.


@dataclass(frozen=True)
class Side:
    """A Side is what a bug report says about one of the two compilers."""

    name: str
    given: str  # the command as the user gave it to optstat
    version: str | None
    target: str | None
    command: str  # which compiles the reproducer's file
    figure: float | None  # on that file; None if the function is not there


@dataclass(frozen=True)
class Reproducer:
    """A Reproducer is a checked file and test script, with the facts about them, ready to be written."""

    folder: Path
    subject: Subject
    sides: tuple[Side, ...]
    file: str
    origin: str  # how the file was made, such as "base's preprocessed text"
    least_gap: float
    reducer: str  # the command that reduces the file, in `folder`
    needs_optstat: bool  # whether the test does
    caveats: list[str]
    contents: dict[str, bytes]  # by name, without the report


def draft_reproducer(
    comparison: Comparison, name: str, metric: str | None, folder: str | os.PathLike[str], consent: Consent
) -> Reproducer:
    """Return a Reproducer of the change in `metric` of the row called `name`, for `folder`. Write nothing.

    `consent` is asked before anything is compiled. Raise OptstatError if it refuses, if `folder` must not be
    replaced, or if no single file shows the gap.
    """
    check_folder(Path(folder))
    subject = subject_of(comparison, name, metric)
    sides = sides_of(comparison.internal.runs, [])
    builds = _builds_of(sides, subject.modules)
    names = [side.run.name for side in sides] if comparison.base != comparison.head else list(SIDES)
    groups = candidates(builds, names)
    preprocessing = (each.command for group in groups for each in group if each.preprocessor)
    commands = [*(build.command for build in builds), *preprocessing]
    if not consent(list(dict.fromkeys(commands)), all(side.is_own for side in sides)):
        raise OptstatError(
            "--reproducer must run these commands, and a Run is not your own; pass --trust to allow it"
        )
    edited = differing_sources(sides, builds)
    with closing(Launcher()) as launcher, naming_the_file(folder):
        trials = Trials(launcher, subject, builds, names)
        trial = _best_trial(trials, groups, edited)
        test = working_test(launcher, trials, trial)
        versions = [version_of(launcher, build) for build in builds]
        targets = [trials.target(place) for place in range(len(builds))]
    lines = [shlex.join(command) for command in trial.commands]
    facts = zip(names, builds, versions, targets, lines, trial.figures, strict=True)
    file = trial.candidate.name
    return Reproducer(
        Path(folder),
        subject,
        tuple(Side(name, build.system.command, *rest) for name, build, *rest in facts),
        file,
        trial.candidate.label,
        test.least_gap,
        reducer_command(trial.candidate, builds, Path(folder)),
        test.counter is Counter.OPTSTAT,
        list(_caveats(trials, trial, edited)),
        {
            file: trial.content,
            TEST: os.fsencode(test_script(test)),
            COMMANDS: os.fsencode(commands_script(lines)),
        },
    )


def _builds_of(sides: Sequence[RunCode], modules: Sequence[str]) -> list[Build]:
    """Return how each side compiled its module. Raise OptstatError if a side did not, or does not say how."""
    compiling = []
    for side, module in zip(sides, modules, strict=True):
        if side.recipe is None:
            raise OptstatError(
                f"--reproducer needs the source and the command of a compile, and {side.run.name} has none;"
                " make both Runs with replay, versus or build, and without LTO"
            )
        if module in meta_of(side.run).artifacts:
            raise OptstatError(
                f"--reproducer takes a function or a source file, and this code is known only as {module}"
            )
        if side.source_module(module) in side.recipe.workloads:
            compiling.append(side.run.name)
    if len(compiling) == 1:
        raise OptstatError(f"--reproducer: only {compiling[0]} has a compile of {modules[1]} by itself")
    return list(map(_build_of, sides, modules))


def _build_of(side: RunCode, module: str) -> Build:
    """Return how one side compiled `module`. Raise OptstatError if one file cannot stand for that compile."""
    build = side.build_of(module)
    if build.workload.cxx_modules:
        raise OptstatError(f"--reproducer: {module} uses C++20 modules, which preprocessing does not resolve")
    if build.workload.source.suffix in build.system.family.device_suffixes:
        raise OptstatError(f"--reproducer cannot measure the GPU code of {module}")
    return build


def _best_trial(trials: Trials, groups: Sequence[Sequence[Candidate]], edited: Sequence[str]) -> Trial:
    """Return the Trial closest to the original gap, from the first of the `groups` in which the gap survives.

    If it survives in none, raise OptstatError with what became of each. `edited` has the files that differ
    between the sides.
    """
    wanted, tried = gap_of(trials.original), []
    for group in groups:
        surviving = []
        for candidate in group:
            trial = trials.of(candidate)
            tried.append(trial)
            if trial.problem is None and trial.figures == trials.original:
                return trial
            if trial.problem is None and gap_of(trial.figures) / wanted >= _SURVIVING_SHARE:
                surviving.append(trial)
        if surviving:
            return min(surviving, key=lambda trial: abs(gap_of(trial.figures) - wanted))
    gap = f"the gap in {trials.subject.title} ({shown(trials.original)})"
    if edited:
        reason = (
            f"the sources differ between the sides ({some_of(edited)}), and neither version alone shows {gap}"
        )
    elif any(trial.candidate.preprocessor for trial in tried):
        reason = f"{gap} does not survive preprocessing{_likely_cause(trials, tried)}"
    else:
        reason = f"{gap} does not show in the source by itself"
    outcomes = (f"  {trial.candidate.label}: {trial.problem or shown(trial.figures)}" for trial in tried)
    raise OptstatError(f"--reproducer: {reason}; nothing was written", list(outcomes))


def _likely_cause(trials: Trials, tried: Sequence[Trial]) -> str:
    """Return the end of a sentence on why a gap is gone after preprocessing."""
    if any(build.system.profile_of(build.workload) for build in trials.builds):
        return ", probably because gcc's profile fits only the original file"
    if all(trial.problem for trial in tried):
        return ", since no text suits both compilers"
    return ", so it probably comes from macros or headers that differ between the sides"


def _caveats(trials: Trials, trial: Trial, edited: Sequence[str]) -> Iterator[str]:
    """Yield each way in which the reproducer is less than the original change, or needs more than itself."""
    subject, candidate = trials.subject, trial.candidate
    if subject.is_for_timing:
        yield f"the reproducer keeps the gap in {subject.title}, and does not test the run time"
    if edited:
        yield f"the sources differ between the sides ({some_of(edited)}); this uses {candidate.label}"
    if trial.figures != trials.original:
        yield (
            f"{subject.title} is {shown(trial.figures)} on {candidate.label},"
            f" and was {shown(trials.original)} in the project"
        )
    if candidate.headers is not Headers.ALL and re.search(rb"(?m)^\s*#\s*include\b", trial.content):
        yield f"no preprocessed text shows the gap, so {candidate.name} still includes headers"
    if files := dict.fromkeys(file for command in trial.commands for file in files_named_by(command)):
        yield f"the reproducer's commands need files of this machine: {some_of(files)}"

"""Find a text that shows a gap by itself, and make a test script that has been seen to accept it."""

import math
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build
from optstat.causes.rebuild.run_code import RunCode, sides_of
from optstat.causes.reproducer.commands import SIDES, Headers, files_named_by, output_name, standalone_command
from optstat.causes.reproducer.compilers import version_of
from optstat.causes.reproducer.folder import check_folder
from optstat.causes.reproducer.script import (
    CHECKS,
    COMMANDS,
    TEST,
    Counter,
    Test,
    commands_script,
    test_script,
)
from optstat.causes.reproducer.subject import IR_SIZE, Subject, subject_of
from optstat.causes.reproducer.texts import (
    IR_SUFFIXES,
    TIMEOUT_SECONDS,
    Candidate,
    candidates,
    differing_sources,
    first_error,
)
from optstat.causes.reproducer.trials import Trial, Trials, gap_of
from optstat.compare.comparison import Comparison
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.process.processes import Launcher
from optstat.model.catalog import CODE_SIZE, IR_HASH_SCHEME
from optstat.model.errors import OptstatError, naming_the_file
from optstat.model.text.figures import plain
from optstat.model.text.wording import some_of

_SURVIVING_SHARE = 0.5  # A text serves if it shows this share of the original gap.
_KEPT_SHARE = 0.5  # The test asks for this share of the text's gap, until the user edits it.
_LEAST_SECONDS, _SECONDS_FACTOR = 60, 10  # The limit for a variant's compile follows from the original's.
_CHECKS = ("return-type", "uninitialized")
_CHECKS_FOR_C = (
    "implicit-int",
    "implicit-function-declaration",
    "int-conversion",
    "incompatible-pointer-types",
)
_TEST_FIGURES = re.compile(r"(?m)^\w+: base ([\d.e+-]+), head ([\d.e+-]+),")


@dataclass(frozen=True)
class Side:
    """A Side is what a bug report says about one of the two compilers."""

    name: str
    given: str  # the command as the user gave it to optstat
    version: str | None
    target: str | None
    command: str  # which compiles the reproducer's file
    figure: float | None  # on that file; None if the function is not there
    original: float | None  # on the source in its project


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
        test = _working_test(launcher, trials, trial)
        versions = [version_of(launcher, build) for build in builds]
        targets = [trials.target(place) for place in range(len(builds))]
    lines = [shlex.join(command) for command in trial.commands]
    facts = zip(names, builds, versions, targets, lines, trial.figures, trials.original, strict=True)
    file = trial.candidate.name
    return Reproducer(
        Path(folder),
        subject,
        tuple(Side(name, build.system.command, *rest) for name, build, *rest in facts),
        file,
        trial.candidate.label,
        test.least_gap,
        _reducer(trial.candidate, builds, Path(folder)),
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
    gap = f"the gap in {trials.subject.title} ({_shown(trials.original)})"
    if edited:
        reason = (
            f"the sources differ between the sides ({some_of(edited)}), and neither version alone shows {gap}"
        )
    elif any(trial.candidate.preprocessor for trial in tried):
        reason = f"{gap} does not survive preprocessing{_likely_cause(trials, tried)}"
    else:
        reason = f"{gap} does not show in the source by itself"
    outcomes = (f"  {trial.candidate.label}: {trial.problem or _shown(trial.figures)}" for trial in tried)
    raise OptstatError(f"--reproducer: {reason}; nothing was written", list(outcomes))


def _likely_cause(trials: Trials, tried: Sequence[Trial]) -> str:
    """Return the end of a sentence on why a gap is gone after preprocessing."""
    if any(build.system.profile_of(build.workload) for build in trials.builds):
        return ", probably because gcc's profile fits only the original file"
    if all(trial.problem for trial in tried):
        return ", since no text suits both compilers"
    return ", so it probably comes from macros or headers that differ between the sides"


def _working_test(launcher: Launcher, trials: Trials, trial: Trial) -> Test:
    """Return the fastest and strictest Test whose script accepts the Trial's text, with optstat's figures."""
    candidate, gap = trial.candidate, abs(gap_of(trial.figures))
    can_check = [
        bool(candidate.preprocessor) and each.system.family.takes_gcc_flags for each in trials.builds
    ]
    test = Test(
        trials.subject,
        candidate.name,
        [
            standalone_command(build, side, candidate.name, candidate.headers, [*flags, *[CHECKS] * checks])
            for build, side, flags, checks in zip(
                trials.builds, SIDES, trials.frame_flags, can_check, strict=True
            )
        ],
        [output_name(build, side) for build, side in zip(trials.builds, SIDES, strict=True)],
        trial.figures,
        math.ceil(gap * _KEPT_SHARE) if isinstance(gap, int) else float(f"{gap * _KEPT_SHARE:.3g}"),
        max(_LEAST_SECONDS, math.ceil(trial.seconds * _SECONDS_FACTOR)),
    )
    is_ir = any(module.hash_scheme == IR_HASH_SCHEME for module in trials.modules)
    quick = {(CODE_SIZE, False): [Counter.ELF_SYMBOLS], (IR_SIZE, True): [Counter.IR_LINES]}
    counters = [*quick.get((trials.subject.metric.name, is_ir), []), Counter.OPTSTAT]
    warnings = _CHECKS + _CHECKS_FOR_C * candidate.name.endswith((".c", ".i"))
    strictness = [[f"-Werror={warning}" for warning in warnings], []] if any(can_check) else [[]]
    for counter, checks in product(counters, strictness):
        test = replace(test, counter=counter, checks=checks)
        if (problem := _problem_of(launcher, test, trial.content)) is None:
            return test
    raise OptstatError(
        f"--reproducer: the test script fails on {candidate.label}: {problem}; nothing was written"
    )


def _problem_of(launcher: Launcher, test: Test, content: bytes) -> str | None:
    """Run a Test's script as C-Vise would, and return what is wrong, or None if its figures are right."""
    with scratch_folder() as (folder, environment):
        (folder / TEST).write_bytes(os.fsencode(test_script(test)))
        (folder / "variant").mkdir()
        (folder / "variant" / test.file).write_bytes(content)
        outcome = launcher.run(
            ["/bin/sh", str(folder / TEST)], folder / "variant", environment, 2 * TIMEOUT_SECONDS
        )
    printed = _TEST_FIGURES.search(outcome.output)
    if outcome.status != "ok" or not printed:
        return first_error(outcome)
    expected = [float(figure or 0) for figure in test.figures]
    return (
        None
        if list(map(float, printed.groups())) == expected
        else f"it prints {printed[0]} for {_shown(test.figures)}"
    )


def _reducer(candidate: Candidate, builds: Sequence[Build], folder: Path) -> str:
    """Return the command that reduces the file of `candidate`, to be run in `folder`."""
    if not candidate.name.endswith(IR_SUFFIXES):
        is_c = candidate.preprocessor or candidate.name.endswith((".i", ".ii"))
        program = "cvise" if is_c else "cvise --not-c"
        if shlex.quote(path := str(folder.resolve())) == path:
            return f"{program} ./{TEST} {candidate.name}"
        # C-Vise gives the test's absolute path to a shell without quoting it.
        return f"""REPRODUCER="$PWD" {program} --commands '"$REPRODUCER/{TEST}"' {candidate.name}"""
    # LLVM reads older IR and not newer, so the variants must come from the older side's llvm-reduce.
    older = min((build.system for build in builds), key=lambda system: system.major_version or math.inf)
    compiler = shutil.which(older.words[0])
    beside = shutil.which("llvm-reduce", path=Path(compiler).resolve().parent) if compiler else None
    usual = shutil.which("llvm-reduce")
    program = beside if beside and not (usual and os.path.samefile(beside, usual)) else "llvm-reduce"
    return shlex.join([program, f"--test=./{TEST}", candidate.name])


def _caveats(trials: Trials, trial: Trial, edited: Sequence[str]) -> Iterator[str]:
    """Yield each way in which the reproducer is less than the original change, or needs more than itself."""
    subject, candidate = trials.subject, trial.candidate
    if subject.is_for_timing:
        yield f"the reproducer keeps the gap in {subject.title}, and does not test the run time"
    if edited:
        yield f"the sources differ between the sides ({some_of(edited)}); this uses {candidate.label}"
    if trial.figures != trials.original:
        yield (
            f"{subject.title} is {_shown(trial.figures)} on {candidate.label},"
            f" and was {_shown(trials.original)} in the project"
        )
    if candidate.headers is not Headers.ALL and re.search(rb"(?m)^\s*#\s*include\b", trial.content):
        yield f"no preprocessed text shows the gap, so {candidate.name} still includes headers"
    if files := dict.fromkeys(file for command in trial.commands for file in files_named_by(command)):
        yield f"the reproducer's commands need files of this machine: {some_of(files)}"


def _shown(figures: Sequence[float | None]) -> str:
    """Return the two sides' figures as in `80 → 732`."""
    return " → ".join("absent" if figure is None else plain(figure) for figure in figures)

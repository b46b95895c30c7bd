"""Choose the form of a reproducer's test script by running it, and comparing its figures with optstat's."""

import math
import os
import re
from dataclasses import replace
from itertools import product

from optstat.causes.reproducer.commands import SIDES, output_name, standalone_command
from optstat.causes.reproducer.script import (
    CHECKS,
    TEST,
    Counter,
    Test,
    test_script,
)
from optstat.causes.reproducer.subject import IR_SIZE
from optstat.causes.reproducer.texts import (
    TIMEOUT_SECONDS,
    first_error,
)
from optstat.causes.reproducer.trials import Trial, Trials, gap_of, shown
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.process.processes import Launcher
from optstat.model.catalog import CODE_SIZE, IR_HASH_SCHEME
from optstat.model.errors import OptstatError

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


def working_test(launcher: Launcher, trials: Trials, trial: Trial) -> Test:
    """Return the fastest and strictest Test whose script accepts the Trial's text, with optstat's figures."""
    candidate, gap = trial.candidate, abs(gap_of(trial.figures))
    can_check = [candidate.is_c_family and each.system.family.takes_gcc_flags for each in trials.builds]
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
        else f"it prints {printed[0]} for {shown(test.figures)}"
    )

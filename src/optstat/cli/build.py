"""Define `optstat build`, which builds a project its own way, compares what comes out, and runs it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.comparing import DiffFlags
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import FormulaFlags
from optstat.cli.flags.measuring import Jobs, SystemFlags
from optstat.cli.flags.output import Format
from optstat.cli.output.console import note, progress_bar
from optstat.cli.output.diffs import DiffPrinter
from optstat.compare.plan import DiffPlan
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of

if TYPE_CHECKING:
    from optstat.measure.build import BuildOptions
    from optstat.model.progress import Progress


@dataclass(frozen=True, kw_only=True)
class SideFlags(SystemFlags):
    """A SideFlags holds the flags that say which sides of a project to build, and how."""

    systems: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="NAME=CMD",
            help="Build with this compiler, whose flags come last. Repeatable; the first is the base.",
        ),
    ] = None
    revisions: Annotated[
        list[str] | None,
        Option(
            "--rev",
            metavar="REV",
            help="Build this git revision. Repeatable; a lone one is the base of the working tree.",
        ),
    ] = None
    command: Annotated[
        str | None,
        Option(
            "--command",
            metavar="CMD",
            help="Build with this shell command [default: by the Makefile, CMake, Meson or Cargo file].",
        ),
    ] = None
    artifacts: Annotated[
        list[str] | None,
        Option(
            "--artifact",
            metavar="GLOB",
            help="Compare these files. Repeatable [default: the programs and libraries that were linked].",
        ),
    ] = None
    train: Annotated[
        str | None,
        Option(
            "--train", metavar="CMD", help="Run this to make the profile for a system with -fprofile-use."
        ),
    ] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Build every side from nothing.")] = False
    jobs: Jobs = None


@dataclass(frozen=True, kw_only=True)
class WorkloadFlags:
    """A WorkloadFlags holds the flags that say what to run on each side, and how often."""

    run: Annotated[
        list[str] | None,
        Option("--run", metavar="NAME=CMD", help="Time this shell command on each side. Repeatable."),
    ] = None
    bench: Annotated[
        list[str] | None,
        Option(
            "--bench", metavar="CMD", help="Run this benchmark program, and read its results. Repeatable."
        ),
    ] = None
    layouts: Annotated[
        int | None,
        Option(
            "--layouts",
            min=1,
            metavar="N",
            help="Link each side N ways; 1 turns that off [default: as many as help].",
        ),
    ] = None
    rounds: Annotated[
        int | None,
        Option(
            "--rounds",
            min=1,
            metavar="N",
            help="Take exactly N samples of each side [default: until the verdicts settle].",
        ),
    ] = None
    budget: Annotated[float, Option("--budget", metavar="SECONDS", help="The time for timing workloads.")] = (
        60
    )
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="Stop a workload that takes longer than this.")
    ] = 60
    valgrind: Annotated[
        bool, Option("--valgrind", help="Count each workload's instructions too, function by function.")
    ] = False

    def workloads(self) -> dict[str, str]:
        """Return the command of each --run by its name. One without `NAME=` is named by its command."""
        workloads: dict[str, str] = {}
        for text in self.run or ():
            parts = re.fullmatch(r"([^\s=]*)=(.*)", text, re.DOTALL)
            name, command = parts.groups() if parts else (text, text)
            if name in workloads:
                raise OptstatError(f"--run {name}: two workloads have this name; name each, as in NAME=CMD")
            workloads[name] = command
        return workloads


def build(
    project: Annotated[Path, Argument(metavar="PROJECT", help="The project's folder, which is only read.")],
    *,
    sides: SideFlags,
    running: WorkloadFlags,
    bisect: Annotated[
        bool, Option("--bisect", help="Find the first commit between two --rev that fails the gate.")
    ] = False,
    format: Format = "text",
    comparing: DiffFlags,
    formulas: FormulaFlags,
) -> None:
    """Build a project its own way, run it, and print the diff.

    \b
    Example: optstat build . --with gcc='gcc -O2' --with clang='clang -O2' --run fib='./lua fib.lua'
    """
    from optstat.measure.build import build_sides

    commands, preparation = sides.commands(), formulas.preparation()
    printer = DiffPrinter(comparing, format, trust=True, uses_cache=not sides.no_cache)
    revisions, plan = sides.revisions or (), printer.plan
    if bisect:
        from optstat.causes.commits.bisecting import search_commits
        from optstat.report.causes.commits import step_line

        with progress_bar() as progress:
            search = search_commits(
                project,
                commands,
                revisions,
                sides.output,
                _options(sides, running, plan, progress),
                plan,
                prepare=preparation.apply,
                force=sides.force,
                tell=lambda step: note(step_line(step)),
            )
        printer.print_search(search, sides.output)
        return
    with progress_bar() as progress:
        options = _options(sides, running, plan, progress)
        options = replace(options, cache=options.cache and not plan.needs_fresh_compiles)
        runs = build_sides(project, commands, revisions, sides.output, options, force=sides.force)
    for run in runs:
        if log := meta_of(run).build_failure:
            note(f"{run.name} did not build:")
            for line in log.splitlines():
                note(f"  {line}")
    printer.print_measured(runs, sides.output, preparation)


def _options(
    sides: SideFlags, running: WorkloadFlags, plan: DiffPlan, progress: "Progress | None"
) -> "BuildOptions":
    """Return what the flags say about building a side and running its workloads."""
    from optstat.measure.build import BuildOptions
    from optstat.measure.versus.rounds import Plan

    return BuildOptions.checked(
        command=sides.command,
        artifacts=sides.artifacts or (),
        train=sides.train,
        run=running.workloads(),
        bench=running.bench or (),
        layouts=running.layouts,
        jobs=sides.jobs,
        plan=Plan(running.rounds, plan.min_effect),
        budget=running.budget,
        timeout=running.timeout,
        valgrind=running.valgrind,
        mcpu=sides.cost_cpu(plan),
        cache=not sides.no_cache,
        cluster=sides.cluster,
        progress=progress,
    )

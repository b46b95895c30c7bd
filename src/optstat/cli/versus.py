from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from optstat.cli import formulas, gate, options
from optstat.cli.comparing import Printing
from optstat.cli.console import progress_bar
from optstat.cli.options import RunFormat


class Clock(StrEnum):
    cpu = "cpu"
    wall = "wall"


def versus(
    kernels: Annotated[
        list[Path] | None,
        Argument(
            metavar="[KERNEL]...",
            help="C, C++, Rust or LLVM IR files, or folders [default: the built-in suite].",
        ),
    ] = None,
    systems: options.With = None,
    output: options.Runs = options.DEFAULT_RUNS,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs", "-j", min=1, metavar="N", help="At a time [default: all CPUs to build, one to time]."
        ),
    ] = None,
    cluster: options.Cluster = None,
    rounds: Annotated[
        int | None,
        Option(
            "--rounds", min=1, metavar="N", help="Just N samples a side [default: until the verdicts settle]."
        ),
    ] = None,
    budget: Annotated[
        float,
        Option("--budget", metavar="SECONDS", help="For sampling: half for kernels, half for compiles."),
    ] = 60,
    clock: Annotated[
        Clock, Option("--clock", case_sensitive=False, help="The calling thread's CPU time, or wall time.")
    ] = Clock.cpu,
    tolerance: Annotated[
        str, Option("--tolerance", metavar="SHARE", help="How far optstat_check may differ, relatively.")
    ] = "1e-6",
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="The limit for one compile, or one sample.")
    ] = 60,
    trace: options.Trace = False,
    valgrind: Annotated[bool, Option("--valgrind", help="Count each kernel's instructions exactly.")] = False,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    force: options.Force = False,
    format: options.FormatOfRuns = RunFormat.text,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
    why: options.Why = False,
    max_total: gate.MaxTotal = None,
    max_each: gate.MaxEach = None,
    config: gate.Config = None,
    no_config: gate.NoConfig = False,
    expressions: formulas.Expressions = None,
    defs: formulas.Defs = None,
    constants: formulas.Constants = None,
    declare: options.Declare = None,
) -> None:
    """Compile, check and time kernels under each system.

    \b
    Example: optstat versus --with gcc='gcc -O2' --with clang='clang -O2' --with jit=llvm:O2
    """
    from optstat.measure.versus.versus import versus as measure

    commands, effect = options.named_commands(systems), options.share("--min-effect", min_effect)
    declared, derived = options.declarations(declare), formulas.formulas_of(expressions, defs, constants)
    rules = gate.rules_of(max_total, max_each, config, no_config)
    printing = Printing(
        format, top, table, metric, match, by, effect, declared, derived, rules, why, trust=True
    )
    with progress_bar() as progress:
        runs = measure(
            kernels or [],
            commands,
            output,
            jobs=jobs,
            rounds=rounds,
            budget=budget,
            min_effect=effect,
            clock="wall" if clock is Clock.wall else "cpu",
            tolerance=options.share("--tolerance", tolerance),
            timeout=timeout,
            trace=trace,
            valgrind=valgrind,
            mcpu=printing.cost_cpu(perf_score, mcpu),
            cluster=cluster,
            force=force,
            progress=progress,
        )
    printing.print_measured(runs, output, rank=True)

"""Define `optstat versus`, which compiles kernels under several systems, times them and ranks the systems."""

from pathlib import Path
from typing import Annotated, Literal

from optstat.cli.flags.comparing import DiffFlags, parse_share
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import FormulaFlags
from optstat.cli.flags.measuring import MeasuringFlags
from optstat.cli.flags.output import FormatOfRuns
from optstat.cli.output.console import progress_bar
from optstat.cli.output.diffs import DiffPrinter


def versus(
    kernels: Annotated[
        list[Path] | None,
        Argument(
            metavar="[KERNEL]...",
            help="C, C++, Rust or LLVM IR files, or folders [default: the built-in suite].",
        ),
    ] = None,
    *,
    measuring: MeasuringFlags,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            min=1,
            metavar="N",
            help="Run N jobs at a time [default: one for each CPU while building, and one while timing].",
        ),
    ] = None,
    rounds: Annotated[
        int | None,
        Option(
            "--rounds",
            min=1,
            metavar="N",
            help="Take exactly N samples of each system [default: until the verdicts settle].",
        ),
    ] = None,
    layouts: Annotated[
        int | None,
        Option(
            "--layouts",
            min=1,
            metavar="N",
            help="Link each kernel in N ways; 1 turns that off [default: as many as are cheap].",
        ),
    ] = None,
    budget: Annotated[
        float,
        Option(
            "--budget", metavar="SECONDS", help="The time for sampling: half for kernels, half for compiles."
        ),
    ] = 60,
    clock: Annotated[
        Literal["cpu", "wall"],
        Option("--clock", help="Measure the calling thread's CPU time, or wall time."),
    ] = "cpu",
    tolerance: Annotated[
        str,
        Option(
            "--tolerance",
            metavar="SHARE",
            help="The share by which a kernel's optstat_check may differ from the first system's.",
        ),
    ] = "1e-6",
    timeout: Annotated[
        float,
        Option(
            "--timeout", metavar="SECONDS", help="Stop a compile or a sample that takes longer than this."
        ),
    ] = 60,
    valgrind: Annotated[bool, Option("--valgrind", help="Count each kernel's instructions exactly.")] = False,
    format: FormatOfRuns = "text",
    comparing: DiffFlags,
    formulas: FormulaFlags,
) -> None:
    """Compile, check and time kernels under each system.

    \b
    Example: optstat versus --with gcc='gcc -O2' --with clang='clang -O2' --with jit=llvm:O2
    """
    from optstat.measure.versus.versus import versus as measure

    commands, preparation = measuring.commands(), formulas.preparation()
    printer = DiffPrinter(comparing, format, rank=True, trust=True)
    with progress_bar() as progress:
        runs = measure(
            kernels or [],
            commands,
            measuring.output,
            jobs=jobs,
            rounds=rounds,
            layouts=layouts,
            budget=budget,
            min_effect=printer.plan.min_effect,
            clock=clock,
            tolerance=parse_share("--tolerance", tolerance),
            timeout=timeout,
            trace=measuring.trace,
            valgrind=valgrind,
            mcpu=measuring.cost_cpu(printer.plan),
            cluster=measuring.cluster,
            force=measuring.force,
            progress=progress,
        )
    printer.print_measured(runs, measuring.output, preparation)

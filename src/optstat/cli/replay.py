"""Define `optstat replay`, which compiles a project under several systems and compares the results."""

from pathlib import Path
from typing import Annotated

from optstat.cli.flags.comparing import DiffFlags, Trust
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import FormulaFlags
from optstat.cli.flags.measuring import Jobs, MeasuringFlags
from optstat.cli.flags.output import Format
from optstat.cli.output.console import progress_bar
from optstat.cli.output.diffs import DiffPrinter, loading_reports


def replay(
    corpus: Annotated[
        list[Path], Argument(metavar="CORPUS...", help="A compile_commands.json, a folder, or source files.")
    ],
    *,
    measuring: MeasuringFlags,
    against: Annotated[
        Path | None,
        Option(
            "--against",
            metavar="RUN",
            help="Take this stored Run as the base, and check that its sources are the same.",
        ),
    ] = None,
    only: Annotated[
        str | None, Option("--only", metavar="REGEX", help="Compile only the modules whose name matches.")
    ] = None,
    keep_evidence: Annotated[
        bool,
        Option(
            "--keep-evidence",
            help="Store source lines and remarks in the Run, so that explain and --why need no compiler.",
        ),
    ] = False,
    stats: Annotated[
        bool,
        Option("--stats", help="Sum LLVM's statistics over the corpus, in an extra compile of each module."),
    ] = False,
    jobs: Jobs = None,
    rounds: Annotated[
        int | None,
        Option(
            "--rounds", min=1, metavar="N", help="Compile afresh N times, interleaved, to judge compile time."
        ),
    ] = None,
    drop_flag: Annotated[
        list[str] | None,
        Option(
            "--drop-flag",
            metavar="PATTERN",
            help="Leave out the recorded flags that match, as in '-fconserve-*'. May be repeated.",
        ),
    ] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the cache.")] = False,
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="Stop a compile that takes longer than this.")
    ] = 600,
    valgrind: Annotated[
        bool, Option("--valgrind", help="Count the compiler's instructions exactly; about 100 times slower.")
    ] = False,
    format: Format = "text",
    comparing: DiffFlags,
    trust: Trust = False,
    formulas: FormulaFlags,
) -> None:
    """Compile a project under each system, and print the diff.

    \b
    Example: optstat replay compile_commands.json --with base='gcc -O2' --with head='gcc -O3'
    """
    from optstat.measure.replay.replay import replay as measure

    commands, preparation = measuring.commands(), formulas.preparation()
    # A stored base may come from anyone, so its commands are not run without asking.
    printer = DiffPrinter(comparing, format, trust=trust or against is None, uses_cache=not no_cache)
    with progress_bar() as progress:
        runs = measure(
            corpus,
            commands,
            measuring.output,
            against=against,
            only=only,
            keep_evidence=keep_evidence,
            stats=stats,
            jobs=jobs,
            rounds=rounds,
            timeout=timeout,
            trace=measuring.trace,
            valgrind=valgrind,
            mcpu=measuring.cost_cpu(printer.plan),
            drop_flags=drop_flag or (),
            cache=not (no_cache or printer.plan.needs_fresh_compiles),
            cluster=measuring.cluster,
            force=measuring.force,
            progress=loading_reports(progress),
        )
    printer.print_measured(runs, measuring.output, preparation, stored_base=against)

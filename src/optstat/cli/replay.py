from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from optstat.cli import formulas, gate, options
from optstat.cli.comparing import Printing
from optstat.cli.console import progress_bar
from optstat.cli.options import OutputFormat

_TIMED = ("compile_ns", "compile_cpu_ns", "peak_rss_bytes")  # asking for one bypasses the cache


def replay(
    corpus: Annotated[
        list[Path], Argument(metavar="CORPUS...", help="A compile_commands.json, a folder, or source files.")
    ],
    systems: options.With = None,
    output: options.Runs = options.DEFAULT_RUNS,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    rounds: Annotated[
        int | None,
        Option(
            "--rounds", min=1, metavar="N", help="Compile afresh N times, interleaved, to judge compile time."
        ),
    ] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither read nor write the cache.")] = False,
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="The limit for one compile.")
    ] = 600,
    trace: options.Trace = False,
    valgrind: Annotated[
        bool, Option("--valgrind", help="Count the compiler's instructions exactly; about 100 times slower.")
    ] = False,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    force: options.Force = False,
    format: options.Format = OutputFormat.text,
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
    """Compile a project under each system, and print the diff.

    \b
    Example: optstat replay compile_commands.json --with base='gcc -O2' --with head='gcc -O3'
    """
    from optstat.measure.replay.replay import replay as measure

    commands, effect = options.named_commands(systems), options.share("--min-effect", min_effect)
    declared, derived = options.declarations(declare), formulas.formulas_of(expressions, defs, constants)
    rules = gate.rules_of(max_total, max_each, config, no_config)
    printing = Printing(
        format, top, table, metric, match, by, effect, declared, derived, rules, why, trust=True
    )
    with progress_bar() as progress:
        runs = measure(
            corpus,
            commands,
            output,
            jobs=jobs,
            rounds=rounds,
            timeout=timeout,
            trace=trace,
            valgrind=valgrind,
            mcpu=printing.cost_cpu(perf_score, mcpu),
            cache=not no_cache and not any(map(printing.names, _TIMED)),
            cluster=cluster,
            force=force,
            progress=progress,
        )
    printing.print_measured(runs, output)

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from optstat.cli import options
from optstat.cli.console import appearance, note, print_result, progress_bar
from optstat.cli.diff import print_diff
from optstat.cli.options import OutputFormat


def replay(
    corpus: Annotated[
        list[Path], Argument(metavar="CORPUS...", help="A compile_commands.json, a folder, or source files.")
    ],
    systems: options.With = None,
    output: options.Runs = options.DEFAULT_RUNS,
    jobs: options.Jobs = None,
    rounds: Annotated[
        int,
        Option("--rounds", min=1, metavar="N", help="Compile N times, interleaved, to judge compile time."),
    ] = 1,
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="The limit for one compile.")
    ] = 600,
    force: options.Force = False,
    format: options.Format = OutputFormat.text,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
    declare: options.Declare = None,
) -> None:
    """Compile a project under each system, store the Runs, and print the diff.

    \b
    Example: optstat replay compile_commands.json --with base='gcc -O2' --with head='gcc -O3'
    """
    from optstat.measure.replay import replay as measure

    commands, declared = options.named_commands(systems), options.declarations(declare)
    effect = options.share("--min-effect", min_effect)
    if match is not None:
        from optstat.model.selection import Selection

        Selection.of(table, metric, match, by)  # a bad pattern should not have to wait for the compiles
    with progress_bar() as progress:
        runs = measure(
            corpus,
            commands,
            output,
            jobs=jobs,
            rounds=rounds,
            timeout=timeout,
            force=force,
            progress=progress,
        )
    from optstat.model.selection import redeclared
    from optstat.report.render import render

    note(f"stored {', '.join(str(output / run.name) for run in runs)}")
    runs = redeclared(runs, declared)
    if len(runs) > 1:
        print_diff(runs, format, top, tables=table, metrics=metric, match=match, by=by, min_effect=effect)
    else:
        chosen = runs[0].select(tables=table, metrics=metric, match=match, by=by)
        print_result(render(chosen, format, top=top, **appearance()), chosen.warnings)

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from optstat.cli import options
from optstat.cli.console import appearance, note, print_result, warnings_of
from optstat.cli.options import RunFormat


def show(
    source: Annotated[
        str,
        Argument(metavar="INPUT", help="A binary, a folder, a Run or a report; PATH::NAME picks a system."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Also store the whole input as a Run.")
    ] = None,
    format: options.FormatOfRuns = RunFormat.text,
    samples: Annotated[bool, Option("--samples", help="A row per sample instead of per key.")] = False,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
    declare: options.Declare = None,
    force: options.Force = False,
) -> None:
    """Look at any input, convert it, or store it as a Run.

    \b
    Example: optstat show libfoo.a --match '^parse' --top 20
    """
    from optstat.formats.inputs import read_all
    from optstat.model.catalog import EVERY_TABLE
    from optstat.model.selection import Selection
    from optstat.model.store import save_runs
    from optstat.report.render import render

    selection = Selection.of(table, metric, match, by)
    runs = read_all(
        source,
        format=input_format,
        tables=[EVERY_TABLE] if output else selection.wanted_tables,
        declare=options.declarations(declare),
        salvage=salvage,
        by=() if output else selection.group_columns,
        mcpu=options.cost_cpu(perf_score, mcpu, metric),
    )
    shown = runs
    if (
        output and by and any("dispatch" in run.tables for run in runs)
    ):  # what is stored has no keys of a --by
        shown = read_all(
            source,
            format=input_format,
            declare=options.declarations(declare),
            salvage=salvage,
            by=selection.group_columns,
        )
    chosen = [run.select(tables=table, metrics=metric, match=match, by=by) for run in shown]
    text = render(chosen, format, top=top, samples=samples, **appearance())
    warnings = warnings_of(runs)
    if samples and not any(
        shape.kind == "sample" for run in chosen for t in run.tables.values() for shape in t.shaped
    ):
        warnings.append(f"{source} has no samples")
    if output:
        warnings += save_runs(
            runs, output, {"command": "show", "inputs": [str(Path(source).resolve())]}, force=force
        )
    print_result(text, warnings)
    if output:
        note(f"stored in {output}")

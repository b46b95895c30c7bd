from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from optstat.cli import formulas, options
from optstat.cli.console import appearance, note, print_result
from optstat.cli.options import RunFormat
from optstat.model.text.wording import warnings_of

if TYPE_CHECKING:
    from optstat.model.run import Run


def show(
    source: Annotated[
        str,
        Argument(metavar="INPUT", help="A binary, a folder, a Run or a report; PATH::NAME picks a system."),
    ],
    output: options.Store = None,
    format: options.FormatOfRuns = RunFormat.text,
    samples: options.Samples = False,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    expressions: formulas.Expressions = None,
    defs: formulas.Defs = None,
    constants: formulas.Constants = None,
    arch: formulas.Arch = None,
    dialect: formulas.Dialect = formulas.DialectName.optstat,
    estimate: formulas.Estimate = False,
    perf_score: options.PerfScore = False,
    mcpu: options.Mcpu = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
    key: options.Keys = None,
    declare: options.Declare = None,
    force: options.Force = False,
) -> None:
    """Look at any input, convert it, or store it as a Run.

    \b
    Example: optstat show libfoo.a --match '^parse' --top 20
    """
    from optstat.formats.inputs import read_runs
    from optstat.model.catalog import EVERY_TABLE, PLACES
    from optstat.model.query.selection import Selection
    from optstat.report.render import render

    selection = Selection.of(table, metric, match, by)
    derived = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)

    def read(tables: list[str] | None, places: list[str]) -> list["Run"]:
        cpu = options.cost_cpu(perf_score, mcpu, metric)
        runs = read_runs(
            source, format=input_format, tables=tables, salvage=salvage, by=places, mcpu=cpu, keys=key or ()
        )
        return formulas.prepared(runs, derived, options.declarations(declare))

    # What is stored is whole, and has no keys of a --by.
    stored = read([EVERY_TABLE], []) if output else []
    is_split = not set(PLACES).isdisjoint(selection.group_columns)
    runs = stored if stored and not is_split else read(selection.wanted_tables, selection.group_columns)
    chosen = list(map(selection.apply, runs))
    text, warnings = render(chosen, format, top=top, samples=samples, **appearance()), warnings_of(chosen)
    if samples and not any(
        shape.kind == "sample" for run in chosen for t in run.tables.values() for shape in t.shaped
    ):
        warnings.append(f"{source} has no samples")
    if output:
        warnings += store(stored, output, "show", source, force=force)
    print_result(text, warnings)
    if output:
        note(f"stored in {output}")


def store(runs: Sequence["Run"], output: Path, command: str, source: str, *, force: bool) -> list[str]:
    from optstat.model.store.run_files import save_runs

    return save_runs(runs, output, {"command": command, "inputs": [str(Path(source).resolve())]}, force=force)

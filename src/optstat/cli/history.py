import re
from typing import Annotated

from typer import Argument

from optstat.cli import formulas, options
from optstat.cli.console import appearance, print_result
from optstat.cli.options import OutputFormat


def history(
    sources: Annotated[
        list[str], Argument(metavar="INPUT...", help="Oldest first; one if it holds the whole series.")
    ],
    format: options.Format = OutputFormat.text,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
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
) -> None:
    """Where a series of runs changed.

    \b
    Example: optstat history results/*.json --metric real_time
    """
    from optstat.compare.history import history as find_changes
    from optstat.formats.inputs import read, read_all
    from optstat.model.query.selection import Selection
    from optstat.report.render import render

    effect = options.share("--min-effect", min_effect)
    derived = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)
    selection = Selection.of(table, metric, match, by)
    wishes = options.wishes(selection, input_format, key, options.cost_cpu(perf_score, mcpu, metric), salvage)
    runs = (
        read_all(sources[0], **wishes)
        if len(sources) == 1
        else [read(source, **wishes) for source in sources]
    )
    runs = formulas.prepared(runs, derived, options.declarations(declare))
    found = find_changes(runs, tables=table, metrics=metric, match=match, by=by, min_effect=effect)
    if sources == sorted(sources) and _is_out_of_order(sources):
        found.warnings.append(
            "the inputs are taken as given, in which 10 comes before 2; order them with ls -v"
        )
    print_result(render(found, format, top=top, **appearance()), found.warnings)


def _is_out_of_order(names: list[str]) -> bool:
    """For names that differ only in their numbers."""
    numbers = [[int(digits) for digits in re.findall(r"[0-9]{1,30}", name)] for name in names]
    return len({re.sub(r"[0-9]+", "", name) for name in names}) == 1 and numbers != sorted(numbers)

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from optstat.cli import formulas, options
from optstat.cli.console import appearance, print_result
from optstat.cli.options import OutputFormat
from optstat.model.errors import OptstatError

if TYPE_CHECKING:
    from optstat.model.run import Run


def diff(
    sources: Annotated[
        list[str],
        Argument(metavar="BASE HEAD...", help="Any inputs; one is enough if it holds several systems."),
    ],
    base: Annotated[
        str | None, Option("--base", metavar="NAME", help="The system to compare with [default: the first].")
    ] = None,
    format: options.Format = OutputFormat.text,
    table: options.Tables = None,
    metric: options.Metrics = None,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    min_effect: options.MinEffect = options.DEFAULT_MIN_EFFECT,
    rank: Annotated[bool, Option("--rank", help="Print a ranking of all the systems, side by side.")] = False,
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
    declare: options.Declare = None,
) -> None:
    """What changed between two or more inputs.

    \b
    Example: optstat diff old/libfoo.so new/libfoo.so --by module
    """
    from optstat.formats.inputs import pick_system, read, read_all
    from optstat.model.selection import Selection

    effect = options.share("--min-effect", min_effect)
    selection = Selection.of(table, metric, match, by)
    derived = formulas.formulas_of(expressions, defs, constants, arch, dialect, estimate)
    wishes: dict[str, Any] = {
        "format": input_format,
        "tables": selection.wanted_tables,
        "by": selection.group_columns,
        "salvage": salvage,
        "mcpu": options.cost_cpu(perf_score, mcpu, metric),
    }
    runs = (
        read_all(sources[0], **wishes)
        if len(sources) == 1
        else [read(source, **wishes) for source in sources]
    )
    if len(runs) < 2:
        raise OptstatError(f"{sources[0]}: holds only one system; name a second input to compare it with")
    if base is not None:
        chosen = pick_system(runs, base, "--base")
        runs.sort(key=lambda run: run is not chosen)
    runs = formulas.prepared(runs, derived, options.declarations(declare))
    choices = {"tables": table, "metrics": metric, "match": match, "by": by, "min_effect": effect}
    print_diff(
        runs,
        format,
        top,
        rank=rank,
        were_named=len(sources) > 1 or (base is not None and not _has_results(runs[0])),
        **choices,
    )


def print_diff(
    runs: Sequence["Run"],
    format: str,
    top: int | None,
    *,
    rank: bool = False,
    were_named: bool = True,
    **choices: Any,
) -> None:
    """Each Run against the first. Unless the user named it, one with no key in common is passed over."""
    from optstat.compare.comparison import NothingInCommonError
    from optstat.compare.comparison import diff as compare
    from optstat.report.render import render

    comparisons, passed_over = [], list[str]()
    # A system without any result is no base to rank by, nor one for a whole file.
    first = next((run for run in runs if _has_results(run)), runs[0])
    if first is not runs[0] and len(runs) > 2 and ((rank and format == "text") or not were_named):
        passed_over.append(f"{runs[0].name} has no results, so {first.name} is the base")
        runs = [first, *(run for run in runs if run is not first)]
    for head in runs[1:]:
        try:
            comparisons.append(compare(runs[0], head, **choices))
        except NothingInCommonError as error:
            if were_named or (head is runs[-1] and not comparisons):
                raise
            passed_over.append(f"{head.name} is left out: {error}")
    comparisons[0].warnings += passed_over
    warnings = (warning for comparison in comparisons for warning in comparison.warnings)
    print_result(render(comparisons, format, top=top, rank=rank, **appearance()), warnings)


def _has_results(run: "Run") -> bool:
    return any((table.info("status").fill_null("ok") == "ok").any() for table in run.tables.values())

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from optstat.cli import options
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
    input_format: options.From = None,
    declare: options.Declare = None,
) -> None:
    """What changed between two or more inputs.

    \b
    Example: optstat diff old/libfoo.so new/libfoo.so --by module
    """
    from optstat.formats.inputs import pick_system, read, read_all
    from optstat.model.selection import redeclared

    if len(sources) == 1:
        runs = read_all(sources[0], format=input_format, tables=table)
    else:
        runs = [read(source, format=input_format, tables=table) for source in sources]
    if len(runs) < 2:
        raise OptstatError(f"{sources[0]}: holds only one system; name a second input to compare it with")
    if base is not None:
        chosen = pick_system(runs, base, "--base")
        runs.sort(key=lambda run: run is not chosen)
    runs = redeclared(runs, options.declarations(declare))
    print_diff(runs, format, top, tables=table, metrics=metric, match=match, by=by)


def print_diff(runs: Sequence["Run"], format: OutputFormat, top: int | None, **choices: Any) -> None:
    """Each Run against the first."""
    from optstat.compare.comparison import diff as compare
    from optstat.report.render import render

    comparisons = [compare(runs[0], head, **choices) for head in runs[1:]]
    warnings = (warning for comparison in comparisons for warning in comparison.warnings)
    print_result(render(comparisons, format, top=top, **appearance()), warnings)

"""Define `optstat history`, which finds the places where a series of runs changed."""

from typing import Annotated, Literal

from optstat.cli.flags.comparing import EffectFlags
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import InputFormulaFlags
from optstat.cli.flags.output import Format, Top
from optstat.cli.flags.reading import ReadingFlags
from optstat.cli.flags.selecting import SelectionFlags
from optstat.cli.output.console import appearance, print_result


def history(
    sources: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="The runs, oldest first, or one folder or file that holds the whole series.",
        ),
    ],
    *,
    order: Annotated[
        Literal["given", "name", "time"] | None,
        Option(
            "--order",
            help="Take the runs as given, by name with 2 before 10, or by their recorded time "
            "[default: as given, unless a folder or a wildcard gave them].",
        ),
    ] = None,
    format: Format = "text",
    top: Top = None,
    selecting: SelectionFlags,
    effect: EffectFlags,
    reading: ReadingFlags,
    formulas: InputFormulaFlags,
) -> None:
    """Find where a series of runs changed.

    \b
    Example: optstat history results/*.json --metric real_time
    """
    from optstat.compare.history import history as find_changes
    from optstat.compare.series.reading import read_series
    from optstat.report.render import render

    min_effect, preparation, selection = effect.share(), formulas.preparation(), selecting.selection()
    runs, warnings = read_series(sources, preparation.widened(reading.options(selection)), order)
    changes = find_changes(
        preparation.apply(runs),
        tables=selection.tables,
        metrics=selection.metrics,
        match=selection.match,
        by=selection.by,
        min_effect=min_effect,
        order="given",
    )
    changes.warnings[:0] = warnings
    print_result(render(changes, format, top=top, **appearance()), changes.warnings)

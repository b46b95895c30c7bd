"""Define `optstat history`, which finds the places where a series of runs changed."""

import re
from typing import Annotated

from typer import Argument

from optstat.cli.flags.comparing import EffectFlags
from optstat.cli.flags.formulas import InputFormulaFlags
from optstat.cli.flags.output import Format, Top
from optstat.cli.flags.reading import ReadingFlags
from optstat.cli.flags.selecting import SelectionFlags
from optstat.cli.output.console import appearance, print_result


def history(
    sources: Annotated[
        list[str],
        Argument(
            metavar="INPUT...", help="The runs, oldest first, or one input that holds the whole series."
        ),
    ],
    *,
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
    from optstat.formats.inputs import read_systems
    from optstat.report.render import render

    min_effect, preparation, selection = effect.share(), formulas.preparation(), selecting.selection()
    changes = find_changes(
        preparation.apply(read_systems(sources, reading.options(selection))),
        tables=selection.tables,
        metrics=selection.metrics,
        match=selection.match,
        by=selection.by,
        min_effect=min_effect,
    )
    if _is_misordered_by_shell(sources):
        changes.warnings.append(
            "the inputs are taken as given, in which 10 comes before 2; order them with ls -v"
        )
    print_result(render(changes, format, top=top, **appearance()), changes.warnings)


def _is_misordered_by_shell(names: list[str]) -> bool:
    """Return whether names that differ only in their numbers are sorted as text, and not by those numbers.

    A shell's wildcard gives that order, in which `run10` comes before `run2`.
    """
    numbers = [[int(digits) for digits in re.findall(r"[0-9]{1,30}", name)] for name in names]
    differ_only_in_numbers = len({re.sub(r"[0-9]+", "", name) for name in names}) == 1
    return differ_only_in_numbers and names == sorted(names) and numbers != sorted(numbers)

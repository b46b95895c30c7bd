"""Define `optstat diff`, which compares inputs with a base and can fail on a regression."""

import os
from collections import Counter
from typing import Annotated

from optstat.cli.flags.comparing import DiffFlags, Trust
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import InputFormulaFlags
from optstat.cli.flags.output import Format
from optstat.cli.flags.reading import ReadingFlags
from optstat.cli.output.diffs import DiffPrinter
from optstat.model.errors import OptstatError


def diff(
    sources: Annotated[
        list[str],
        Argument(
            metavar="BASE HEAD...",
            help="Any inputs, or just one that holds several systems. Pool repeated runs as A1 A2 vs B1 B2.",
        ),
    ],
    *,
    base: Annotated[
        str | None,
        Option(
            "--base", metavar="NAME", help="Compare the other systems with this one [default: the first]."
        ),
    ] = None,
    rank: Annotated[bool, Option("--rank", help="Print a ranking of all the systems, side by side.")] = False,
    format: Format = "text",
    comparing: DiffFlags,
    trust: Trust = False,
    reading: ReadingFlags,
    formulas: InputFormulaFlags,
) -> None:
    """Print what changed between two or more inputs.

    \b
    Example: optstat diff old/libfoo.so new/libfoo.so --by module
    """
    from optstat.cli.output.origins import origin_of_inputs
    from optstat.compare.several import has_results, read_sides, with_base_first

    preparation = formulas.preparation()
    printer = DiffPrinter(comparing, format, rank=rank, trust=trust)
    options = reading.options(comparing.selecting.selection())
    runs = read_sides(sides := _split_into_sides(sources), options, preparation, printer.plan)
    origin = origin_of_inputs(sources, sides, [run.name for run in runs])
    if base is not None:
        runs = with_base_first(runs, base)
    # A base that the user named must not give way to another, even if it has no results.
    printer.print_diff(
        runs, origin, may_leave_out=len(sources) == 1 and (base is None or has_results(runs[0]))
    )


def _split_into_sides(sources: list[str]) -> list[list[str]]:
    """Group the input arguments of `optstat diff` into one list for each side of the comparison.

    The word `vs` separates the sides: `a1 a2 vs b1` gives `[[a1, a2], [b1]]`. Without `vs`, each input is its
    own side. With `vs`, raise if a side is empty or names the same file twice.
    """
    if len(sources) == 1 or not any(source.lower() == "vs" for source in sources):
        return [[source] for source in sources]
    sides: list[list[str]] = [[]]
    for source in sources:
        if source.lower() == "vs":
            sides.append([])
        else:
            sides[-1].append(source)
    if not all(sides):
        raise OptstatError("vs needs inputs on both sides, as in A1 A2 vs B1 B2")
    for side in sides:
        path, count = Counter(map(os.path.realpath, side)).most_common(1)[0]
        if count > 1:
            raise OptstatError(f"{path}: is named twice on one side, and would pass for two runs")
    return sides

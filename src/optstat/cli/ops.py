"""Define `optstat ops`, which counts the operations of each function by category or by mnemonic."""

from dataclasses import replace
from typing import Annotated

from optstat.cli.flags.declaring import Argument
from optstat.cli.flags.output import Format, Top
from optstat.cli.flags.reading import InputFormat
from optstat.cli.flags.selecting import By, Match
from optstat.cli.output.console import appearance, print_result
from optstat.formats.reading.options import ReadOptions
from optstat.model.text.wording import warnings_of

_MNEMONIC = "mnemonic"  # This names both a column for --by and the table that has it as a key.


def ops(
    source: Annotated[
        str, Argument(metavar="INPUT", help="Machine code, LLVM IR, PTX, Vyre descriptors or a Run.")
    ],
    format: Format = "text",
    top: Top = None,
    match: Match = None,
    by: By = None,
    input_format: InputFormat = None,
) -> None:
    """Count the code's operations by category, or --by mnemonic.

    \b
    Example: optstat ops libfoo.a --match '^parse'
    """
    from optstat.formats.inputs import read_runs
    from optstat.model.query.selection import Selection
    from optstat.report.render import render, render_view

    selection = Selection.of(None, None, match, by)
    if _MNEMONIC in selection.group_columns:
        selection = replace(selection, tables=(_MNEMONIC,))
        options = ReadOptions(format=input_format, tables=selection.tables, by=selection.group_columns)
        runs = list(map(selection.apply, read_runs(source, options)))
        text = render(runs, format, top=top, **appearance())
    else:
        runs = read_runs(source, ReadOptions(format=input_format))
        text = render_view("ops", runs, format, top=top, match=match, by=by, **appearance())
    print_result(text, warnings_of(runs))

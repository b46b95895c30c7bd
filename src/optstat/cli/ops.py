from typing import Annotated

from typer import Argument

from optstat.cli import options
from optstat.cli.console import appearance, print_result
from optstat.cli.options import OutputFormat
from optstat.cli.show import show
from optstat.model.text.wording import warnings_of


def ops(
    source: Annotated[
        str, Argument(metavar="INPUT", help="Machine code, LLVM IR, PTX, Vyre descriptors or a Run.")
    ],
    format: options.Format = OutputFormat.text,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    input_format: options.From = None,
) -> None:
    """What the code does: its ops by category, or --by mnemonic.

    \b
    Example: optstat ops libfoo.a --match '^parse'
    """
    from optstat.formats.inputs import read_runs
    from optstat.model.query.selection import Selection
    from optstat.report.render import render_view

    if "mnemonic" in Selection.of(None, None, match, by).group_columns:
        shown_as = options.RunFormat(format)
        show(
            source,
            format=shown_as,
            table=["mnemonic"],
            match=match,
            by=by,
            top=top,
            input_format=input_format,
        )
        return
    runs = read_runs(source, format=input_format)
    text = render_view("ops", runs, format, top=top, match=match, by=by, **appearance())
    print_result(text, warnings_of(runs))

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from optstat.cli import options
from optstat.cli.console import appearance, print_result
from optstat.cli.start import print_statistics
from optstat.formats.iree import IREE_FORMATS
from optstat.model.errors import OptstatError
from optstat.model.text.wording import warnings_of


class ProfileFormat(StrEnum):
    text = "text"
    markdown = "markdown"
    html = "html"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"
    iree_jsonl = "iree-jsonl"
    iree_text = "iree-text"


def profile(
    source: Annotated[
        str, Argument(metavar="INPUT", help="An .ireeprof bundle, a Chrome or rocprofv3 trace, or a Run.")
    ],
    format: Annotated[
        ProfileFormat,
        Option("--format", case_sensitive=False, help="The last two are those of iree-profile statistics."),
    ] = ProfileFormat.text,
    match: options.Match = None,
    by: options.By = None,
    top: options.Top = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
) -> None:
    """Where a device's time went: kernels, queues and memory.

    \b
    Example: optstat profile run.ireeprof --match matmul
    """
    is_irees = format in IREE_FORMATS
    if is_irees and (match or by or top is not None):
        raise OptstatError(
            f"--format {format} prints what iree-profile prints, so it takes no --match, --by or --top"
        )
    if is_irees and print_statistics(source, format, salvage=salvage):
        return

    from optstat.formats.inputs import read_runs
    from optstat.model.catalog import EVERY_TABLE
    from optstat.model.query.selection import Selection
    from optstat.report.render import render, render_view

    runs = read_runs(
        source,
        format=input_format,
        tables=[EVERY_TABLE],
        salvage=salvage,
        by=Selection.of(None, None, match, by).group_columns,
    )
    warnings = warnings_of(runs)
    if is_irees:
        print_result(render(runs, format).encode(errors="surrogateescape"), warnings)
    else:
        print_result(
            render_view("profile", runs, format, top=top, match=match, by=by, **appearance()), warnings
        )

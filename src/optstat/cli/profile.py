"""Define `optstat profile`, which sums up the kernels, queues and memory events of a device's trace."""

from typing import Annotated

from optstat.cli.flags.declaring import Argument
from optstat.cli.flags.output import FormatOfProfiles, Top
from optstat.cli.flags.reading import InputFormat, Salvage
from optstat.cli.flags.selecting import By, Match
from optstat.cli.output.console import appearance, print_result
from optstat.cli.output.iree_statistics import is_bundle, print_statistics
from optstat.formats.reading.options import ReadOptions
from optstat.model.catalog import EVERY_TABLE
from optstat.model.errors import OptstatError
from optstat.model.text.wording import warnings_of
from optstat.report.output_formats import FOR_PROFILES_ONLY


def profile(
    source: Annotated[
        str, Argument(metavar="INPUT", help="An .ireeprof bundle, a Chrome or rocprofv3 trace, or a Run.")
    ],
    format: FormatOfProfiles = "text",
    top: Top = None,
    match: Match = None,
    by: By = None,
    input_format: InputFormat = None,
    salvage: Salvage = False,
) -> None:
    """Show where a device's time went: kernels, queues and memory.

    \b
    Example: optstat profile run.ireeprof --match matmul
    """
    imitates_iree = format in FOR_PROFILES_ONLY
    if imitates_iree and (match or by or top is not None):
        raise OptstatError(
            f"--format {format} prints what iree-profile prints, so it takes no --match, --by or --top"
        )
    if imitates_iree and input_format in (None, "iree") and is_bundle(source):
        print_statistics(source, format, salvage=salvage)
        return

    from optstat.formats.inputs import read_runs
    from optstat.model.query.selection import Selection
    from optstat.report.render import render, render_view

    groups = Selection.of(None, None, match, by).group_columns
    runs = read_runs(
        source, ReadOptions(format=input_format, salvage=salvage, tables=[EVERY_TABLE], by=groups)
    )
    if imitates_iree:
        # A name that is not UTF-8 must come out as the bytes that the bundle has.
        print_result(render(runs, format).encode(errors="surrogateescape"), warnings_of(runs))
    else:
        text = render_view("profile", runs, format, top=top, match=match, by=by, **appearance())
        print_result(text, warnings_of(runs))

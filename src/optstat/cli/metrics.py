"""Define `optstat metrics`, which lists the declarations of an input's metrics or of the standard ones."""

from typing import Annotated

from optstat.cli.flags.declaring import Argument
from optstat.cli.flags.formulas import Declare, parse_declarations
from optstat.cli.flags.output import Format
from optstat.cli.flags.reading import InputFlags
from optstat.cli.flags.selecting import Tables
from optstat.cli.output.console import appearance, print_result
from optstat.model.errors import unknown_name


def metrics(
    source: Annotated[
        str | None,
        Argument(metavar="[INPUT]", help="Any input [default: list what optstat itself measures]."),
    ] = None,
    *,
    format: Format = "text",
    tables: Tables = None,
    reading: InputFlags,
    declare: Declare = None,
) -> None:
    """List the metrics, with their units and directions.

    \b
    Example: optstat metrics optstat-runs/base
    """
    from optstat.formats.inputs import read_input
    from optstat.model.query.redeclaring import redeclared
    from optstat.report.render import render_registry
    from optstat.report.run.registry import listing_of, standard_listing

    if source is None:
        listing, warnings = standard_listing(), []
        if reading != InputFlags() or declare:
            warnings.append("--from, --key, --salvage and --declare have no effect without an INPUT")
    else:
        loaded = read_input(source, reading.options())
        listing = listing_of(redeclared(loaded.runs, parse_declarations(declare)))
        warnings = loaded.option_warnings
    for name in tables or ():
        if name not in listing:
            raise unknown_name("table", name, filter(None, listing))
    chosen = {name: entry for name, entry in listing.items() if not tables or name in tables}
    print_result(render_registry(chosen, format, **appearance()), warnings)

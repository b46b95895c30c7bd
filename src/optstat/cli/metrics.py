from typing import Annotated

from typer import Argument

from optstat.cli import options
from optstat.cli.console import appearance, print_result
from optstat.cli.options import OutputFormat


def metrics(
    source: Annotated[
        str | None, Argument(metavar="[INPUT]", help="Without one, what optstat itself measures.")
    ] = None,
    format: options.Format = OutputFormat.text,
    table: options.Tables = None,
    salvage: options.Salvage = False,
    input_format: options.From = None,
    key: options.Keys = None,
    declare: options.Declare = None,
) -> None:
    """List the metrics, with their units and directions.

    \b
    Example: optstat metrics optstat-runs/base
    """
    from optstat.formats.inputs import read_runs
    from optstat.model.errors import unknown_name
    from optstat.model.query.redeclaring import redeclared
    from optstat.report.render import render_registry
    from optstat.report.run.registry import listing_of, standard_listing

    if source is None:
        listing = standard_listing()
    else:
        listing = listing_of(
            redeclared(
                read_runs(source, input_format, keys=key or (), salvage=salvage),
                options.declarations(declare),
            )
        )
    for name in table or ():
        if name not in listing:
            raise unknown_name("table", name, filter(None, listing))
    chosen = {name: entry for name, entry in listing.items() if not table or name in table}
    print_result(render_registry(chosen, format, **appearance()))

"""Declare the flags that choose the tables, metrics and rows to look at."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.declaring import Option

if TYPE_CHECKING:
    from optstat.model.query.selection import Selection

Tables = Annotated[
    list[str] | None, Option("--table", metavar="NAME", help="Take only this table. Repeatable.")
]
Match = Annotated[
    str | None, Option("--match", metavar="REGEX", help="Take only the rows whose name or alias matches.")
]
By = Annotated[
    list[str] | None,
    Option(
        "--by",
        metavar="COLUMN",
        help="Group the rows by a key or info column, or by directory, namespace or template. Repeatable.",
    ),
]


@dataclass(frozen=True)
class SelectionFlags:
    """A SelectionFlags holds --table, --metric, --match and --by."""

    tables: Tables = None
    metrics: Annotated[
        list[str] | None,
        Option("--metric", metavar="NAME", help="Take only this metric, or TABLE.METRIC. Repeatable."),
    ] = None
    match: Match = None
    by: By = None

    def selection(self) -> "Selection":
        """Return a Selection of the tables, metrics and rows that the user asked to see, and their grouping.

        Raise if --match is not a valid regular expression. Calling this imports Polars, which is slow.
        """
        from optstat.model.query.selection import Selection

        return Selection.of(self.tables, self.metrics, self.match, self.by)

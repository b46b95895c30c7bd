"""Show once the keys that are the same in every row, and say how a plain table's columns were taken."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import traits_of
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of
from optstat.report.dialects.blocks import Block, Paragraph, Span

_MOST_NAMED = 6


def telling_keys(keys: Sequence[str], *tables: Table) -> list[str]:
    """Return those of the `keys` that a grid shows, for a table or for the two sides of one."""
    shared = _shared_keys(tables)
    return [key for key in keys if key not in shared]


def shared_keys_line(*tables: Table) -> list[Block]:
    """Return a line with the keys that `telling_keys` leaves out and their values, or no line without any."""
    shared = [f"{key} {'-' if value is None else value}" for key, value in _shared_keys(tables).items()]
    return [Paragraph([Span(f"in every row: {some_of(shared, _MOST_NAMED)}", "faint")])] if shared else []


def columns_taken_lines(*runs: Run) -> list[Block]:
    """Return a line that says how the columns of plain tables were taken, or one for each if they differ."""
    taken = {run.name: text for run in runs if (text := meta_of(run).columns_taken)}
    if len(set(taken.values())) == 1:
        return [Paragraph([Span(f"columns: {next(iter(taken.values()))}", "faint")])]
    return [Paragraph([Span(f"columns of {name}: {text}", "faint")]) for name, text in taken.items()]


def _shared_keys(tables: Sequence[Table]) -> dict[str, object]:
    """Return the value of each key that never varies in the tables. A standard key never counts as one.

    Nor does the first key where no other is left to name a row.
    """
    keys, standard = tables[0].keys, ("name", "module", *traits_of(tables[0].name).keys)
    shared = {}
    for key in keys:
        if key not in standard and all(key in table.keys for table in tables):
            values = pl.concat(table.rows[key].unique().cast(pl.String) for table in tables).unique()
            if values.len() == 1:
                shared[key] = values[0]
    if len(shared) == len(keys):
        shared.pop(keys[0], None)
    return shared

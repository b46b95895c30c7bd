"""The report of `optstat metrics`: the declaration of each column, table by table."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from optstat.model.catalog import TABLES
from optstat.model.columns import Column, Info, Metric
from optstat.model.numbers import one_row
from optstat.model.run import Run
from optstat.report.dialects.blocks import Block, Grid, GridColumn, Heading
from optstat.report.dialects.printing import Report

# The keys and columns of each table. Columns that are declared but never used are under None.
Listing = Mapping[str | None, tuple[Sequence[str], Sequence[Column]]]

_COLUMNS = [
    GridColumn("name", "label"),
    *(GridColumn(title, "word") for title in ("kind", "unit", "better", "total")),
    GridColumn("description", "prose"),
]


def standard_listing() -> Listing:
    """Return {table name: (key names, column declarations)} for every table that optstat predefines."""
    return {name: (table.keys, table.columns) for name, table in TABLES.items()}


def listing_of(runs: Sequence[Run]) -> Listing:
    """Return {table name: (key names, column declarations)} for all tables of the Runs.

    A declaration that several Runs share is listed once. Columns that a Run declares but has in no table are
    listed under None.
    """
    listing: dict[str | None, tuple[Sequence[str], list[Column]]] = {}
    for run in runs:
        for name, column in run.registry.items():
            homes: list[tuple[str | None, Sequence[str]]]
            homes = [(table.name, table.keys) for table in run.tables.values() if name in table.columns]
            for home, keys in homes or [(None, ())]:
                columns = listing.setdefault(home, (keys, []))[1]
                if column not in columns:
                    columns.append(column)
    return listing


def column_entry(column: Column) -> dict[str, Any]:
    """Return the JSON object that declares a column: its name, kind, unit, description and so on.

    A column is either a numeric metric or a descriptive info field. For an info field, the entries that apply
    only to metrics, such as `unit`, are None.
    """
    if isinstance(column, Info):
        blank = dict.fromkeys(column_entry(Metric(column.name)))
        return blank | {"name": column.name, "kind": "info", "description": column.description}
    entry = {
        "name": column.name,
        "kind": "metric",
        "type": column.type,
        "unit": column.unit or None,
        "better": column.better,
        "aggregate": column.aggregate,
        "description": column.description,
        "floor": column.floor,
        "dims": dict(column.dims),
        "noisy": column.noisy,
        "estimated": column.estimated,
    }
    return entry | {"of_build": True} if column.of_build else entry


def registry_report(listing: Listing) -> Report:
    """Return the Report of `optstat metrics`, which documents the columns of the data tables in `listing`.

    `listing` maps each table's name to its keys and its column declarations. The report has a section for
    each table. Each line of a section describes one column, with its name, unit and meaning.
    """
    entries = [
        {"table": table, **column_entry(column)}
        for table, (_, columns) in listing.items()
        for column in columns
    ]

    def blocks(_top: int) -> list[Block]:
        all_blocks: list[Block] = []
        for table, (keys, columns) in listing.items():
            title = f"{table} (keys: {', '.join(keys)})" if table else "declared, but without values"
            all_blocks += [Heading(title), Grid(_COLUMNS, [registry_row(column) for column in columns])]
        return all_blocks

    def flat_row(entry: dict[str, Any]) -> pl.DataFrame:
        sizes = " ".join(f"{name}={size}" for name, size in (entry["dims"] or {}).items())
        return one_row(entry | {"dims": sizes or None})

    return Report(
        blocks=blocks,
        document=lambda: {"metrics": entries},
        flat_rows=lambda: list(map(flat_row, entries)),
        nested_rows=lambda: entries,
    )


def registry_row(column: Column) -> list[str]:
    """Return the six texts that describe a metric or a descriptive field in the output of `optstat metrics`.

    They are its name, its kind (`exact`, `noisy` or `info`), its unit, whether `lower` or `higher` is better,
    how it is totalled (such as `sum`), and its description.
    """
    if isinstance(column, Info):
        return [column.name, "info", "", "", "", column.description]
    notes = [column.description, *(f"{name}: {size}." for name, size in column.dims.items())]
    if column.floor:
        notes.append(f"Floor {column.floor:g}.")
    if column.estimated:
        notes.append("An estimate.")
    if column.of_build:
        notes.append("Describes the build.")
    kind = "noisy" if column.noisy else "exact"
    return [
        column.name,
        kind,
        column.unit,
        column.better or "-",
        column.aggregate or "-",
        " ".join(notes).strip(),
    ]

"""The registry, for people and for programs."""

from collections.abc import Mapping, Sequence
from typing import Any

from optstat.model.catalog import TABLES
from optstat.model.columns import Column, Info, Metric
from optstat.model.run import Run
from optstat.report.dialects.blocks import Block, Grid, GridColumn, Heading

# The keys and columns of each table. Columns that are declared but never used are under None.
Listing = Mapping[str | None, tuple[Sequence[str], Sequence[Column]]]


def standard_listing() -> Listing:
    return {name: (table.keys, table.columns) for name, table in TABLES.items()}


def listing_of(runs: Sequence[Run]) -> Listing:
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
    """Return a column's declaration for machine output. An info field has null where only metrics differ."""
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


def registry_entries(listing: Listing) -> list[dict[str, Any]]:
    return [
        {"table": table, **column_entry(column)}
        for table, (_, columns) in listing.items()
        for column in columns
    ]


def registry_blocks(listing: Listing) -> list[Block]:
    titles = [
        GridColumn("name", "label"),
        *(GridColumn(title, "word") for title in ("kind", "unit", "better", "total")),
    ]
    blocks: list[Block] = []
    for table, (keys, columns) in listing.items():
        blocks.append(
            Heading(f"{table} (keys: {', '.join(keys)})" if table else "declared, but without values")
        )
        blocks.append(
            Grid([*titles, GridColumn("description", "prose")], [registry_row(column) for column in columns])
        )
    return blocks


def registry_row(column: Column) -> list[str]:
    if isinstance(column, Info):
        return [column.name, "info", "", "", "", column.description]
    notes = [column.description, *(f"{name}: {size}." for name, size in column.dims.items())]
    notes += [f"Floor {column.floor:g}."] if column.floor else []
    notes += ["An estimate."] * column.estimated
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

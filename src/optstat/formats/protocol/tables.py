"""Build tables from the values of protocol lines."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from optstat.formats.protocol.blocks import Block, Blocks, add_line
from optstat.formats.protocol.cells import (
    Cells,
    Conflict,
    Integers,
    Place,
    by_shape,
    joined,
    settled,
    sorted_groups,
)
from optstat.formats.protocol.gathering import Faults, Gathered, Gathering
from optstat.formats.protocol.lines import Values
from optstat.model.columns import INTERNAL, Column, Info, Metric
from optstat.model.numbers import integer_series
from optstat.model.registry import Registry
from optstat.model.table import PLAIN, Shape, Table


class ReportTables:
    """A ReportTables puts the values that one system reported in their cells, and builds its tables.

    `faults` says which lines contradict a declaration or an earlier line. Only the earliest of them is
    certain. To go on in spite of them, use `despite_faults`.
    """

    def __init__(
        self, declared: Registry, blocks: Sequence[Block], cuts: dict[int, Place] | None = None
    ) -> None:
        gathering = Gathering(declared, blocks, cuts or {})
        self._columns = {**declared, **gathering.columns}
        self._sizes = {name: dict.fromkeys(dims, 0) for name, dims in gathering.dims.items()}
        self._keys: dict[str, pl.DataFrame] = {}
        self._cells: dict[str, dict[Shape, dict[str, Cells]]] = {}
        self._conflicts: dict[Place, Place] = {}  # from a value to the earlier one that it contradicts
        self.faults: Faults = gathering.faults
        for name, table in gathering.tables.items():
            if table.labels:
                self._settle(name, table)

    @classmethod
    def despite_faults(cls, declared: Registry, parts: Sequence[tuple[int, Values]]) -> "ReportTables":
        """Return tables in which each line counts up to its fault, with every faulty line in `faults`.

        `parts` has the lines in order, each with its number. A line may come in several parts.
        """
        shared: Blocks = {}
        for position, (_, part) in enumerate(parts):
            add_line(shared, position, part)
        if not (tables := cls(declared, list(shared.values()))).faults:
            return tables
        # Only the first fault of a Block is found, so each part now gets a Block of its own.
        steps = accumulate((1 + len(part.values) for _, part in parts), initial=0)
        blocks = [Block.of(number, part, step) for (number, part), step in zip(parts, steps, strict=False)]
        known: Faults = {}
        while True:
            tables = cls(declared, blocks, {line: place for line, (place, _) in known.items()})
            faults = tables.faults
            # A value that stands after a fault does not count, so a conflict with it may yet go away.
            certain = {
                line: (place, message)
                for line, (place, message) in faults.items()
                if (earlier := tables._conflicts.get(place))
                and (earlier.line not in faults or earlier < faults[earlier.line][0])
            }
            if not certain:
                tables.faults = known | faults
                return tables
            known |= certain

    def build(self) -> tuple[Registry, dict[str, Table]]:
        """Return the registry of all declared and used columns, and the tables by name."""
        floats = {
            name
            for shapes in self._cells.values()
            for columns in shapes.values()
            for name, cells in columns.items()
            if float in map(type, cells.values)
        }
        registry = Registry(
            replace(column, dims=self._sizes.get(name, {}), type="float" if name in floats else column.type)
            if isinstance(column, Metric)
            else column
            for name, column in self._columns.items()
        )
        return registry, {
            name: _table(name, keys, self._cells[name], registry) for name, keys in self._keys.items()
        }

    def _settle(self, table_name: str, table: Gathered) -> None:
        """Find the rows of a table and the value of each cell, and note the conflicts as faults."""
        self._keys[table_name], row_of_line = _rows(table)
        indexes_of_line = _indexes(table, len(row_of_line))
        found = []
        conflicts: list[tuple[Conflict, str]] = []
        for name, reported in table.columns.items():
            given = reported.cells(row_of_line, indexes_of_line)
            for dimension, indexes in zip(reported.dims, given.address[1:], strict=False):
                self._sizes[name][dimension] = max(self._sizes[name][dimension], int(indexes.max()) + 1)
            for shape, cells in by_shape(given, reported.dims):
                kept, differing = settled(name, cells)
                found.append((cells.first_place(), shape, name, kept))
                conflicts += ((conflict, name) for conflict in differing)
        shapes = self._cells[table_name] = {PLAIN: {}}
        for _, shape, name, cells in sorted(found, key=lambda item: item[0]):
            shapes.setdefault(shape, {})[name] = cells
        key_of_row = _keys_as_written(table, row_of_line) if conflicts else {}
        for (place, value, earlier_place, earlier, row), name in conflicts:
            if place.line not in self.faults or place < self.faults[place.line][0]:
                self._conflicts[place] = earlier_place
                message = (
                    f'"{name}" of {json.dumps(key_of_row[row], ensure_ascii=False)} is {value!r} here, '
                    f"but was {earlier!r}; "
                    'give repeated measurements a "sample" each, and different things different keys'
                )
                self.faults[place.line] = place, message


def _rows(table: Gathered) -> tuple[pl.DataFrame, Integers]:
    """Return a table's keys in the order in which they first come, and the row for each line's number."""
    names = sorted((name for name, role in table.roles.items() if role == "key"), key="module".__ne__)
    lines = joined([numbers for numbers, _ in table.labels])
    order = lines.argsort(kind="stable")
    fields: dict[str, list[Any]] = {name: [] for name in names}
    for numbers, given in table.labels:
        for name, values in fields.items():
            values += given.get(name) or [None] * len(numbers)
    keys = pl.DataFrame([_key_series(name, values) for name, values in fields.items()])[order]
    position = f"{INTERNAL}position"
    first = keys.with_row_index(position).select(pl.col(position).min().over(names)).to_series().to_numpy()
    is_first = first == np.arange(len(first))
    row_of_line = np.empty(lines.max() + 1, np.int64)
    row_of_line[lines[order]] = (is_first.cumsum() - 1)[first]
    rows = keys.filter(is_first)
    for name, values in fields.items():
        # 1 and "1" are one key, so only the first line of each row has a say in the type of a column.
        if rows[name].dtype == pl.String and int in map(type, values):
            rows = rows.with_columns(_key_series(name, [values[place] for place in order[is_first].tolist()]))
    return rows, row_of_line


def _indexes(table: Gathered, length: int) -> dict[str, Integers]:
    """Return, for each dimension of a table, the index that each line gives, or else 0, by its number."""
    indexes = {name: np.zeros(length, np.int64) for name, role in table.roles.items() if role == "dimension"}
    for numbers, given in table.labels:
        for name in given.keys() & indexes.keys():
            indexes[name][numbers] = given[name]
    return indexes


def _keys_as_written(table: Gathered, row_of_line: Integers) -> dict[int, dict[str, Any]]:
    """Return the key of each row as the row's first line gives it."""
    written = {
        line: {name: values[position] for name, values in given.items() if table.roles[name] == "key"}
        for lines, given in table.labels
        for position, line in enumerate(lines)
    }
    return {int(row_of_line[line]): written[line] for line in sorted(written, reverse=True)}


def _table(name: str, keys: pl.DataFrame, shapes: dict[Shape, dict[str, Cells]], registry: Registry) -> Table:
    """Build a Table from its keys and cells. Rows whose status is not `ok` lose their metrics."""
    frames = {
        shape: pl.DataFrame(list(_frame_columns(keys, shape, columns, registry)))
        for shape, columns in shapes.items()
    }
    table = Table(name, tuple(keys.columns), frames.pop(PLAIN), frames)
    if "status" not in table.columns:
        return table
    return table.blank_where(pl.col("status") != "ok", registry.metrics)


def _frame_columns(
    keys: pl.DataFrame, shape: Shape, columns: dict[str, Cells], registry: Registry
) -> Iterator[pl.Series]:
    """Yield the columns of a table's frame of this `shape`: the keys, the indexes and then the values."""
    if shape == PLAIN:
        height, positions = keys.height, [cells.address[0] for cells in columns.values()]
        yield from keys
    else:
        address = [
            np.concatenate([cells.address[part] for cells in columns.values()])
            for part in range(1 + len(shape.index))
        ]
        order, is_first = sorted_groups(address)
        ranks = np.empty_like(order)
        ranks[order] = is_first.cumsum() - 1
        positions = np.split(ranks, np.cumsum([len(cells.values) for cells in columns.values()])[:-1])
        rows, *indexes = (array[order[is_first]] for array in address)
        height = len(rows)
        yield from keys[rows]
        yield from map(pl.Series, shape.index, indexes)
    for (name, cells), own in zip(columns.items(), positions, strict=True):
        series = _series(registry[name], cells.values)
        if len(own) < height:
            series = series.gather(
                pl.repeat(None, height, dtype=pl.Int64, eager=True).scatter(own, np.arange(len(own)))
            )
        yield series


def _key_series(name: str, values: list[str | int | None]) -> pl.Series:
    """Return a key column: as text if any value is text, and else as integers."""
    types = set(map(type, values))
    if types >= {str, int}:
        values = [None if value is None else str(value) for value in values]
    return pl.Series(name, values, pl.String if str in types else pl.Int64)


def _series(column: Column, values: NDArray[np.object_]) -> pl.Series:
    """Return the values, of which none is None, as a Series of the type that the column declares."""
    if isinstance(column, Info):
        return pl.Series(column.name, values.tolist(), pl.String)
    try:
        return pl.Series(column.name, values.astype(np.float64 if column.type == "float" else np.int64))
    except OverflowError:
        return integer_series(column.name, list(map(int, values)))

"""Gather the values of protocol lines into tables."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from optstat.formats.protocol.lines import VECTOR_DIMENSION, Values
from optstat.model.catalog import STANDARD
from optstat.model.columns import Column, Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.numbers import integer_series
from optstat.model.registry import Registry
from optstat.model.table import PLAIN, Shape, Table

# A cell is addressed by the position of its key in the table, then the indexes of the dimensions, then the
# sample if there is one.
_Cell = tuple[int, ...]


@dataclass
class _Gathered:
    """A _Gathered holds what the lines so far have said about one table.

    `keys` maps each key to its row, and `key_values` lists the keys by row. `cells` has the values by shape,
    column and cell. `roles` says whether each name is a key, a dimension or a value. `sample_counts` numbers
    the samples of noisy metrics whose lines give no number.
    """

    keys: dict[tuple[tuple[str, str], ...], int] = field(default_factory=dict)
    key_values: list[dict[str, str | int]] = field(default_factory=list)
    cells: dict[Shape, dict[str, dict[_Cell, Any]]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    sample_counts: Counter[tuple[str, _Cell]] = field(default_factory=Counter)


class ReportTables:
    """A ReportTables gathers the values that one system reported, and builds its tables from them.

    All declarations must be known before the first value is added.
    """

    def __init__(self, declared: Registry) -> None:
        self.declared = declared
        self.columns: dict[str, Column] = {}
        self.sizes: dict[str, dict[str, int]] = {}
        self.tables: dict[str, _Gathered] = {}

    def add(self, line: Values) -> None:
        """Add the values of one line, and raise if they contradict a declaration or an earlier line."""
        table = self.tables.setdefault(line.table, _Gathered())
        for role, names in (("key", line.key), ("dimension", line.dims), ("value", line.values)):
            for name in names:
                _claim(table, name, role)
        identity = tuple(sorted((name, str(value)) for name, value in line.key.items()))
        row = table.keys.setdefault(identity, len(table.keys))
        if row == len(table.key_values):
            table.key_values.append(line.key)
        for name, value in line.values.items():
            if value is None:
                continue
            column = self._column(name, value)
            if isinstance(column, Info):
                _set(table, PLAIN, name, (row,), value if isinstance(value, str) else json.dumps(value))
            elif isinstance(value, list):
                _claim(table, VECTOR_DIMENSION, "dimension")
                for index, item in enumerate(value):
                    self._add_number(
                        table, column, row, line.dims | {VECTOR_DIMENSION: index}, line.sample, item
                    )
            else:
                self._add_number(table, column, row, line.dims, line.sample, value)

    def build(self) -> tuple[Registry, dict[str, Table]]:
        """Return the registry of all declared and used columns, and the tables by name."""
        floats = {
            name
            for table in self.tables.values()
            for columns in table.cells.values()
            for name, cells in columns.items()
            if any(isinstance(value, float) for value in cells.values())
        }
        registry = Registry(
            replace(column, dims=self.sizes.get(name, {}), type="float" if name in floats else column.type)
            if isinstance(column, Metric)
            else column
            for name, column in {**self.declared, **self.columns}.items()
        )
        return registry, {name: _table(name, gathered, registry) for name, gathered in self.tables.items()}

    def _column(self, name: str, value: object) -> Column:
        """Return the description of the column `name`: a Metric for numbers, or an Info for text.

        If the column is new and the file did not declare it, `value` decides which. Raise if `value` is text
        and the column is a Metric. Also raise if `value` is a number and the column is an Info that the file
        did not declare.
        """
        column = self.columns.get(name)
        is_text = isinstance(value, str)
        if column is None:
            column = self.columns[name] = self.declared.get(name) or _undeclared_column(name, is_text)
        # A declared info field takes numbers too, and keeps them as text.
        if is_text != isinstance(column, Info) and (is_text or name not in self.declared):
            expected = "a number" if isinstance(column, Metric) else "text"
            why = "as it is declared" if name in self.declared else "as it was before"
            raise OptstatError(f'"{name}" must be {expected}, {why}, not {json.dumps(value)[:40]}')
        return column

    def _add_number(
        self,
        table: _Gathered,
        metric: Metric,
        row: int,
        dims: dict[str, int],
        sample: int | None,
        value: float | None,
    ) -> None:
        """Store `value` as a measurement of `metric` in row number `row` of the table. None stores nothing.

        `dims` has the value's index in each of the metric's dimensions, such as `{"core": 3}`, and must name
        the same dimensions every time. `sample` is the number of the repeat. If it is None, a noisy metric
        takes the next number, and any other metric is stored as a single value.
        """
        names = tuple(sorted(dims))
        sizes = self.sizes.setdefault(metric.name, dict.fromkeys(names, 0))
        if tuple(sizes) != names:
            raise OptstatError(
                f'"{metric.name}" has the dimensions {list(names)} here, but {list(sizes)} before'
            )
        for name, index in dims.items():
            sizes[name] = max(sizes[name], index + 1)
        cell = (row, *(dims[name] for name in names))
        if metric.noisy and sample is None:
            sample = table.sample_counts[metric.name, cell]
            table.sample_counts[metric.name, cell] += 1
        if value is None:
            return
        if sample is None:
            _set(table, Shape("value", names), metric.name, cell, value)
        else:
            _set(table, Shape("sample", names), metric.name, (*cell, sample), value)


def _undeclared_column(name: str, is_text: bool) -> Column:
    """Return the declaration to assume for a column that the file uses without declaring it.

    It is a text column (an Info) if `is_text`, and otherwise a Metric that does not vary between runs.
    """
    if not is_text:
        return Metric(name)
    standard = STANDARD.get(name)
    return standard if isinstance(standard, Info) else Info(name)


def _claim(table: _Gathered, name: str, role: str) -> None:
    """Record that the table uses the column `name` in a `role`: as a key, a dimension or a value.

    Raise if the table has already used that name in another role.
    """
    if table.roles.setdefault(name, role) != role:
        raise OptstatError(f'"{name}" is both a {table.roles[name]} and a {role} of its table')


def _set(table: _Gathered, shape: Shape, name: str, cell: _Cell, value: object) -> None:
    """Store `value` in the column `name` of the table, and raise if a different value is already there.

    `shape` selects the part of the table, such as single values or samples. `cell` is the row's number,
    followed by any dimension indexes and sample number. In the column `status`, a conflict between `ok` and
    another status is no error, and the other status wins.
    """
    cells = table.cells.setdefault(shape, {}).setdefault(name, {})
    earlier = cells.setdefault(cell, value)
    if earlier != value and name == "status" and "ok" in (earlier, value):
        cells[cell] = value if earlier == "ok" else earlier
    elif earlier != value:
        key = json.dumps(table.key_values[cell[0]], ensure_ascii=False)
        raise OptstatError(
            f'"{name}" of {key} is {value!r} here, but was {earlier!r}; '
            'give repeated measurements a "sample" each, and different things different keys'
        )


def _table(name: str, gathered: _Gathered, registry: Registry) -> Table:
    """Build a Table from the gathered values. Rows whose status is not `ok` lose their metrics."""
    key_names = sorted(
        (column_name for column_name, role in gathered.roles.items() if role == "key"),
        key=lambda column_name: column_name != "module",
    )
    keys = pl.DataFrame(
        [_key_series(key, [row.get(key) for row in gathered.key_values]) for key in key_names]
    )
    frames = {}
    for shape, columns in {PLAIN: {}, **gathered.cells}.items():
        present = {cell for cells in columns.values() for cell in cells}
        order = [(row,) for row in range(keys.height)] if shape == PLAIN else sorted(present)
        row, *indexes = zip(*order, strict=True)
        frames[shape] = keys[list(row)].with_columns(
            *(pl.Series(index, values, pl.Int64) for index, values in zip(shape.index, indexes, strict=True)),
            *(_series(registry[column], list(map(cells.get, order))) for column, cells in columns.items()),
        )
    table = Table(name, tuple(key_names), frames.pop(PLAIN), frames)
    if "status" not in table.columns:
        return table
    return table.blank_where(pl.col("status") != "ok", registry.metrics)


def _key_series(name: str, values: list[str | int | None]) -> pl.Series:
    """Return a key column: as text if any value is text, and else as integers."""
    if any(isinstance(value, str) for value in values):
        return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
    return pl.Series(name, values, pl.Int64)


def _series(column: Column, values: list[Any]) -> pl.Series:
    """Return the values as a Series of the type that the column declares."""
    if isinstance(column, Info):
        return pl.Series(column.name, values, pl.String)
    if column.type == "float":
        return pl.Series(
            column.name, [None if value is None else float(value) for value in values], pl.Float64
        )
    return integer_series(column.name, [None if value is None else int(value) for value in values])

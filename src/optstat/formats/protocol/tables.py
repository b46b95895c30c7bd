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

# A key's position in its table, then the indexes of the dimensions, then the sample if there is one.
_Cell = tuple[int, ...]


@dataclass
class _Gathered:
    """One table so far."""

    keys: dict[tuple[tuple[str, str], ...], int] = field(default_factory=dict)
    key_values: list[dict[str, str | int]] = field(default_factory=list)
    cells: dict[Shape, dict[str, dict[_Cell, Any]]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    sample_counts: Counter[tuple[str, _Cell]] = field(default_factory=Counter)


class ReportTables:
    """The lines of one system. All declarations must be known before the first value."""

    def __init__(self, declared: Registry) -> None:
        self.declared = declared
        self.columns: dict[str, Column] = {}
        self.sizes: dict[str, dict[str, int]] = {}
        self.tables: dict[str, _Gathered] = {}

    def add(self, line: Values) -> None:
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
        column = self.columns.get(name)
        if column is None:
            standard = STANDARD.get(name)
            as_text = standard if isinstance(standard, Info) else Info(name)
            column = self.columns[name] = self.declared.get(name) or (
                as_text if isinstance(value, str) else Metric(name)
            )
        if isinstance(value, str) != isinstance(column, Info) and (
            isinstance(value, str) or name not in self.declared
        ):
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
        if value is not None and sample is None:
            _set(table, Shape("value", names), metric.name, cell, value)
        elif value is not None and sample is not None:
            _set(table, Shape("sample", names), metric.name, (*cell, sample), value)


def _claim(table: _Gathered, name: str, role: str) -> None:
    if table.roles.setdefault(name, role) != role:
        raise OptstatError(f'"{name}" is both a {table.roles[name]} and a {role} of its table')


def _set(table: _Gathered, shape: Shape, name: str, cell: _Cell, value: object) -> None:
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
    key_names = sorted(
        (n for n, role in gathered.roles.items() if role == "key"), key=lambda n: n != "module"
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
    return (
        table.blank_where(pl.col("status") != "ok", registry.metrics) if "status" in table.columns else table
    )


def _key_series(name: str, values: list[str | int | None]) -> pl.Series:
    if any(isinstance(value, str) for value in values):
        return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
    return pl.Series(name, values, pl.Int64)


def _series(column: Column, values: list[Any]) -> pl.Series:
    if isinstance(column, Info):
        return pl.Series(column.name, values, pl.String)
    if column.type == "float":
        return pl.Series(
            column.name, [None if value is None else float(value) for value in values], pl.Float64
        )
    return integer_series(column.name, [None if value is None else int(value) for value in values])

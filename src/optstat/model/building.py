"""Build a Table from figures that arrive one at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from optstat.model.numbers import integer_series
from optstat.model.table import SAMPLE, SUMMARY_FIELDS, Shape, Table
from optstat.model.text.wording import counted

Key = tuple[str | int | None, ...]


class TableBuilder:
    """None is never stored. Of a figure that is given twice, the last counts."""

    def __init__(self, name: str, keys: Sequence[str]) -> None:
        self._name, self._keys = name, tuple(keys)
        self._cells: dict[str, dict[Key, dict[str, Any]]] = {"value": {}, "sample": {}, "summary": {}}
        self._replaced = 0

    def __bool__(self) -> bool:
        return bool(self._cells["value"])

    @property
    def warnings(self) -> list[str]:
        again = f"{counted(self._replaced, 'figure')} of the table {self._name} came again with another value"
        return [f"{again}: the last one counts"] * bool(self._replaced)

    def values(self, key: Key, values: Mapping[str, object]) -> None:
        """Metrics with one value for the key, and info fields."""
        self._put("value", key, values)

    def sample(self, key: Key, number: int, values: Mapping[str, object]) -> None:
        self.values(key, {})
        self._put("sample", (*key, number), values)

    def summary(self, key: Key, metric: str, **fields: float | None) -> None:
        self.values(key, {})
        self._put("summary", key, {metric: fields})

    def build(self) -> Table:
        shaped = {
            Shape("sample"): self._frame("sample", (*self._keys, SAMPLE)),
            Shape("summary"): self._frame("summary", self._keys),
        }
        filled = {
            shape: frame for shape, frame in shaped.items() if frame.width > len(self._keys + shape.index)
        }
        return Table(self._name, self._keys, self._frame("value", self._keys), filled)

    def _put(self, kind: str, index: Key, values: Mapping[str, object]) -> None:
        cell = self._cells[kind].setdefault(index, {})
        for name, value in values.items():
            if value is not None:
                self._replaced += cell.get(name, value) != value
                cell[name] = value

    def _frame(self, kind: str, index: Sequence[str]) -> pl.DataFrame:
        cells = self._cells[kind]
        names = dict.fromkeys(name for cell in cells.values() for name in cell)
        labels = (
            _series(name, [key[place] for key in cells], pl.String()) for place, name in enumerate(index)
        )
        column = _summaries if kind == "summary" else _series
        return pl.DataFrame(
            [*labels, *(column(name, [cell.get(name) for cell in cells.values()]) for name in names)]
        )


def _series(name: str, values: list[Any], when_empty: pl.DataType | None = None) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int} or not (kinds or when_empty):
        return integer_series(name, values)
    return pl.Series(name, values, when_empty if not kinds else pl.String if str in kinds else pl.Float64)


def _summaries(name: str, cells: list[Any]) -> pl.Series:
    fields = (_series(field, [cell and cell.get(field) for cell in cells]) for field in SUMMARY_FIELDS)
    is_given = pl.Series([cell is not None for cell in cells])
    return pl.select(pl.when(is_given).then(pl.DataFrame(list(fields)).to_struct()).alias(name)).to_series()

"""Build a Table from figures that arrive one at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from optstat.model.numbers import integer_series
from optstat.model.table import SAMPLE, SUMMARY_FIELDS, Shape, Table
from optstat.model.text.wording import counted

Key = tuple[str | int | None, ...]


class TableBuilder:
    """A TableBuilder collects values, samples and summaries key by key, and then makes a Table of them.

    A value of None is never stored. If a figure is given twice, the last one counts. The builder is true once
    it has a key.
    """

    def __init__(self, name: str, keys: Sequence[str]) -> None:
        self._name = name
        self._keys = tuple(keys)
        self._cells: dict[str, dict[Key, dict[str, Any]]] = {"value": {}, "sample": {}, "summary": {}}
        self._replaced = 0

    def __bool__(self) -> bool:
        return bool(self._cells["value"])

    @property
    def warnings(self) -> list[str]:
        """Return a list with one warning if a recorded value was overwritten by a different one.

        The list is empty if that never happened.
        """
        return replacement_warnings(self._name, self._replaced)

    def values(self, key: Key, values: Mapping[str, object]) -> None:
        """Record `values`, a map from column names to values, in the row that `key` identifies.

        Use this for text fields and for metrics that were measured once. Use `sample` for repeated
        measurements.
        """
        self._put("value", key, values)

    def sample(self, key: Key, number: int, values: Mapping[str, object]) -> None:
        """Record one of the repeated measurements of the row that `key` identifies.

        `number` tells this sample from the row's others, and `values` holds its values by metric name.
        """
        self.values(key, {})
        self._put("sample", (*key, number), values)

    def summary(self, key: Key, metric: str, **fields: float | None) -> None:
        """Record ready-made statistics of one metric for the row that `key` identifies.

        The keywords may be `count`, `median`, `p10`, `p90`, `mean`, `deviation`, `min` and `max`.
        """
        self.values(key, {})
        self._put("summary", key, {metric: fields})

    def build(self) -> Table:
        """Return a Table of all that was recorded, with the keys in the order in which they first came."""
        shaped = {
            Shape("sample"): self._frame("sample", (*self._keys, SAMPLE)),
            Shape("summary"): self._frame("summary", self._keys),
        }
        filled = {
            shape: frame for shape, frame in shaped.items() if frame.width > len(self._keys + shape.index)
        }
        return Table(self._name, self._keys, self._frame("value", self._keys), filled)

    def _put(self, kind: str, index: Key, values: Mapping[str, object]) -> None:
        """Store `values`, a map from column names to values, in the row that `index` identifies.

        `kind` says what is being stored: "value" for single values, "sample" for a repeated measurement, or
        "summary" for statistics. Values of None are skipped. If a new value replaces a different one, this is
        counted, so that `warnings` can report it.
        """
        cell = self._cells[kind].setdefault(index, {})
        for name, value in values.items():
            if value is not None:
                if cell.get(name, value) != value:
                    self._replaced += 1
                cell[name] = value

    def _frame(self, kind: str, index: Sequence[str]) -> pl.DataFrame:
        """Return all that was recorded of one `kind` ("value", "sample" or "summary") as a frame.

        `index` names the leading columns, which identify a row. A column for each recorded name follows.
        """
        cells = self._cells[kind]
        names = dict.fromkeys(name for cell in cells.values() for name in cell)
        labels = (
            _series(name, [key[place] for key in cells], pl.String()) for place, name in enumerate(index)
        )
        make_column = _summaries if kind == "summary" else _series
        return pl.DataFrame(
            [*labels, *(make_column(name, [cell.get(name) for cell in cells.values()]) for name in names)]
        )


def replacement_warnings(table: str, count: int) -> list[str]:
    """Return a list with the warning that `count` figures of a table were overwritten, unless none was."""
    if not count:
        return []
    figures = f"{counted(count, 'figure')} of the table {table}"
    return [f"{figures} came again with another value: the last one counts"]


def _series(name: str, values: list[Any], when_empty: pl.DataType | None = None) -> pl.Series:
    """Return the values as a column of integers, text or floats, whichever holds them all.

    If there is no value but None, the column is of the type `when_empty`, or else of integers.
    """
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int} or not (kinds or when_empty):
        return integer_series(name, values)
    if not kinds:
        return pl.Series(name, values, when_empty)
    return pl.Series(name, values, pl.String if str in kinds else pl.Float64)


def _summaries(name: str, cells: list[Any]) -> pl.Series:
    """Return a column of structs called `name`, with one struct for each dictionary in `cells`.

    Each dictionary holds statistics such as `median` and `p90`. A statistic that it lacks becomes null, and
    so does an item of `cells` that is None.
    """
    fields = (_series(field, [cell and cell.get(field) for cell in cells]) for field in SUMMARY_FIELDS)
    is_given = pl.Series([cell is not None for cell in cells])
    return pl.select(pl.when(is_given).then(pl.DataFrame(list(fields)).to_struct()).alias(name)).to_series()

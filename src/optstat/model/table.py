"""A table: frames of several shapes under the same keys."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import polars as pl

from optstat.model.columns import INTERNAL

SAMPLE = "sample"
ROW = f"{INTERNAL}row"
SUMMARY_FIELDS = ("count", "median", "p10", "p90", "mean", "deviation", "min", "max")

Kind = Literal["value", "sample", "summary"]


@dataclass(frozen=True)
class Shape:
    """What tells a frame's rows apart besides the keys, and what its cells hold.

    A `value` frame has a number per key and index of `dims`. A `sample` frame has the column `sample`
    as well. A `summary` frame has a struct of SUMMARY_FIELDS for each metric, each field nullable.
    """

    kind: Kind = "value"
    dims: tuple[str, ...] = ()

    @property
    def index(self) -> tuple[str, ...]:
        return (*self.dims, SAMPLE) if self.kind == "sample" else self.dims


PLAIN = Shape()
LARGE = 500_000  # from this many rows on, memory is worth some time


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` has every key once, with the info fields and the metrics that have one value per key.

    `shaped` has the metrics of every other shape. What was not measured is null, or has no row there.
    """

    name: str
    keys: tuple[str, ...]
    rows: pl.DataFrame
    shaped: Mapping[Shape, pl.DataFrame] = field(default_factory=dict)

    @property
    def frames(self) -> dict[Shape, pl.DataFrame]:
        return {PLAIN: self.rows, **self.shaped}

    @cached_property
    def _homes(self) -> dict[str, list[Shape]]:
        homes: dict[str, list[Shape]] = {}
        for shape in self.frames:
            for name in self.columns_of(shape):
                homes.setdefault(name, []).append(shape)
        return homes

    @cached_property
    def _positions(self) -> dict[Shape, pl.Series]:
        return {}

    @property
    def columns(self) -> list[str]:
        """The metrics and info fields of all shapes."""
        return list(self._homes)

    def columns_of(self, shape: Shape) -> list[str]:
        labels = {*self.keys, *shape.index}
        return [name for name in self.frames[shape].columns if name not in labels]

    def shapes_of(self, column: str) -> list[Shape]:
        return list(self._homes.get(column, ()))

    def numbered(self, shape: Shape, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """A frame, or its index and some columns, with ROW in place of the keys: their position in `rows`."""
        frame = self.frames[shape]
        if shape not in self._positions:
            positions = self.rows.select(self.keys).with_row_index(ROW)
            if shape != PLAIN:
                keys = frame.select(self.keys)
                positions = keys.join(
                    positions, on=self.keys, how="left", nulls_equal=True, maintain_order="left"
                )
            self._positions[shape] = positions[ROW]
        names = (*shape.index, *(self.columns_of(shape) if columns is None else columns))
        numbered = pl.DataFrame([self._positions[shape], *map(frame.get_column, names)])
        return numbered.drop_nulls(ROW) if self._positions[shape].has_nulls() else numbered

    def with_frames(self, change: Callable[[Shape, pl.DataFrame], pl.DataFrame]) -> "Table":
        frames = {shape: change(shape, frame) for shape, frame in self.frames.items()}
        return replace(self, rows=frames.pop(PLAIN), shaped=frames)

    def filter(self, keep: pl.Expr | pl.Series) -> "Table":
        """The keys for which `keep` holds in `rows`, in every shape."""
        rows = self.rows.filter(keep)
        shaped = {
            shape: frame.join(rows, on=self.keys, how="semi", nulls_equal=True, maintain_order="left")
            for shape, frame in self.shaped.items()
        }
        return replace(self, rows=rows, shaped=shaped)

    def without(self, columns: Collection[str]) -> "Table":
        slim = self.with_frames(lambda shape, frame: frame.drop(set(self.columns_of(shape)) & set(columns)))
        return replace(slim, shaped={s: frame for s, frame in slim.shaped.items() if slim.columns_of(s)})

    def blank_where(self, condition: pl.Expr | pl.Series, columns: Collection[str]) -> "Table":
        """The table with `columns` null for the keys that meet a condition on `rows`."""
        flag = f"{INTERNAL}blank"
        flags = self.rows.select(*self.keys, pl.when(condition).then(True).alias(flag))

        def blank(shape: Shape, frame: pl.DataFrame) -> pl.DataFrame:
            names = [name for name in self.columns_of(shape) if name in columns]
            if not names:
                return frame
            flagged = frame.join(flags, on=self.keys, how="left", nulls_equal=True, maintain_order="left")
            kept = (pl.when(pl.col(flag).is_null()).then(pl.col(name)) for name in names)
            return flagged.with_columns(kept).drop(flag)

        return self.with_frames(blank)

    def info(self, name: str) -> pl.Series:
        """A key or info column of `rows`, all null if the table lacks it."""
        if name in self.rows.columns:
            return self.rows[name]
        return pl.repeat(None, self.rows.height, dtype=pl.String, eager=True).alias(name)

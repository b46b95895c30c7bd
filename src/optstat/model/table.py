"""Define the Table, which holds frames of several shapes under the same keys."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import polars as pl

from optstat.model.columns import INTERNAL
from optstat.model.errors import OptstatError, unknown_name

SAMPLE = "sample"
ROW = f"{INTERNAL}row"  # This temporary column holds the position of a key in `Table.rows`.
SUMMARY_FIELDS = ("count", "median", "p10", "p90", "mean", "deviation", "min", "max")

Kind = Literal["value", "sample", "summary"]
_KINDS = get_args(Kind)


def _column_names(names: object, what: str) -> tuple[str, ...]:
    """Return one name, or a collection of names, as a tuple. Raise for anything else.

    `what` describes the argument in the error message.
    """
    if isinstance(names, str):
        return (names,)
    if isinstance(names, Collection) and all(isinstance(name, str) for name in names):
        return tuple(names)
    raise OptstatError(f"{what} must be names of columns, not {names!r}")


@dataclass(frozen=True)
class Shape:
    """A Shape says what tells the rows of a table's frame apart besides the keys, and what its cells hold.

    A `value` frame has a number for each key and each index of the dimensions `dims`. A `sample` frame has
    the integer column `sample` as well, which numbers repeated measurements. A `summary` frame has a struct
    of SUMMARY_FIELDS for each metric, in which any field may be null.
    """

    kind: Kind = "value"
    dims: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise unknown_name("kind of Shape", str(self.kind), _KINDS)
        object.__setattr__(self, "dims", _column_names(self.dims, "the dims of a Shape"))

    @property
    def index(self) -> tuple[str, ...]:
        """Return the columns that, with the table's keys, identify a row in a frame of this shape.

        They are the dimensions and, in a frame of samples, the column `sample`.
        """
        return (*self.dims, SAMPLE) if self.kind == "sample" else self.dims


PLAIN = Shape()
LARGE = 500_000  # From this many rows on, it is worth some time to save memory.


@dataclass(frozen=True, eq=False)
class Table:
    """A Table holds the measurements of one kind of thing, such as functions, identified by its `keys`.

    `rows` has every key once, with the info fields and the metrics that have one value per key. `shaped` has
    a frame for every other Shape, as in `{Shape("sample"): samples}`. What was not measured is null, or has
    no row in its frame.
    """

    name: str
    keys: tuple[str, ...]
    rows: pl.DataFrame
    shaped: Mapping[Shape, pl.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", _column_names(self.keys, f"the keys of table '{self.name}'"))
        for shape in self.shaped:
            if not isinstance(shape, Shape):
                raise OptstatError(
                    f"table '{self.name}': each frame is given under a Shape, "
                    f"such as Shape('sample'), and not under {shape!r}"
                )
            if shape == PLAIN:
                raise OptstatError(f"table '{self.name}': metrics with one value per key belong in its rows")
        shaped = {shape: _with_wide_sample_numbers(frame) for shape, frame in self.shaped.items()}
        object.__setattr__(self, "shaped", shaped)

    @property
    def frames(self) -> dict[Shape, pl.DataFrame]:
        """Return all the table's frames by their Shape. The first is `rows`, with a row for each key."""
        return {PLAIN: self.rows, **self.shaped}

    @cached_property
    def _shapes_by_column(self) -> dict[str, list[Shape]]:
        shapes: dict[str, list[Shape]] = {}
        for shape in self.frames:
            for name in self.columns_of(shape):
                shapes.setdefault(name, []).append(shape)
        return shapes

    @cached_property
    def _positions(self) -> dict[Shape, pl.Series]:
        """Return the dictionary, empty at first, in which the method `numbered` caches its row lookups.

        It maps a frame's Shape to a series. For each row of that frame, the series gives the index of the row
        of `self.rows` that has the same key.
        """
        return {}

    @property
    def columns(self) -> list[str]:
        """Return the names of all the table's metrics and text fields, without the key columns."""
        return list(self._shapes_by_column)

    def columns_of(self, shape: Shape) -> list[str]:
        """Return the names of the metrics and text fields in the table's frame of this shape.

        The columns that only identify a row (keys, dimensions and `sample`) are left out.
        """
        labels = {*self.keys, *shape.index}
        return [name for name in self.frames[shape].columns if name not in labels]

    def shapes_of(self, column: str) -> list[Shape]:
        """Return the shapes of those frames of the table that have the named metric or text field.

        The list is empty if the table has no such column.
        """
        return list(self._shapes_by_column.get(column, ()))

    def numbered(self, shape: Shape, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return the table's frame of this `shape`, with the key columns replaced by one integer column, ROW.

        ROW is the index of the row of `self.rows` that has the same key. Rows whose key is not in `self.rows`
        are dropped. `columns` names the metrics and text fields to keep, and None keeps all of them. The
        columns for dimensions and sample numbers are always kept.
        """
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
        """Return a copy of the table in which each frame is replaced by `change(shape, frame)`."""
        frames = {shape: change(shape, frame) for shape, frame in self.frames.items()}
        return replace(self, rows=frames.pop(PLAIN), shaped=frames)

    def filter(self, keep: pl.Expr | pl.Series) -> "Table":
        """Return a copy of the table with only the rows for which `keep` is true.

        `keep` is evaluated on `self.rows`, which has one row for each key. The samples and other data of the
        keys that fail it are dropped too.
        """
        rows = self.rows.filter(keep)
        shaped = {
            shape: frame.join(rows, on=self.keys, how="semi", nulls_equal=True, maintain_order="left")
            for shape, frame in self.shaped.items()
        }
        return replace(self, rows=rows, shaped=shaped)

    def without(self, columns: Collection[str]) -> "Table":
        """Return a copy of the table without the named metrics and text fields.

        A secondary frame, such as that of the samples, is dropped if no metric remains in it.
        """
        slim = self.with_frames(lambda shape, frame: frame.drop(set(self.columns_of(shape)) & set(columns)))
        return replace(
            slim, shaped={shape: frame for shape, frame in slim.shaped.items() if slim.columns_of(shape)}
        )

    def blank_where(self, condition: pl.Expr | pl.Series, columns: Collection[str]) -> "Table":
        """Return a copy of the table in which `columns` are set to null in the rows that meet `condition`.

        `condition` is evaluated on `self.rows`. The samples and summaries of those rows are set to null too.
        """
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
        """Return the column `name` of `self.rows`, or a text column of nulls if there is no such column."""
        if name in self.rows.columns:
            return self.rows[name]
        return pl.Series(name, dtype=pl.String).clear(self.rows.height)


def _with_wide_sample_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with its `sample` column cast to Int64 if that holds 8-bit or 16-bit integers.

    Any other frame is returned unchanged. The code that compares Runs cannot work with such narrow types.
    """
    numbers = frame.get_column(SAMPLE, default=None)
    if numbers is not None and numbers.dtype in (pl.Int8, pl.UInt8, pl.Int16, pl.UInt16):
        return frame.with_columns(numbers.cast(pl.Int64))
    return frame

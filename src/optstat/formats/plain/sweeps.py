"""Find the columns of numbers that tell a plain table's rows apart, as the sizes of a sweep do.

The question only arises where rows have equal keys. Taken for samples, the sizes would hide any change. But a
measurement that is taken for a key stops its rows from matching, so a column needs signs of design.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from optstat.formats.plain.headings import names_a_measurement, names_a_repetition, names_an_axis
from optstat.model.columns import INTERNAL

_GROUP, _VALUE = f"{INTERNAL}group", f"{INTERNAL}value"
_WIDER_THAN_NOISE = 1.5  # The largest value of a sweep is at least this many times the smallest.


class Sweep(NamedTuple):
    """A Sweep names the columns that are taken for `keys`, and the `doubtful` ones that could be keys too."""

    keys: list[str]
    doubtful: list[str]


@dataclass(frozen=True)
class _Candidate:
    """A _Candidate is a column of numbers, with the group of equal keys that each of its rows is in."""

    rows: pl.DataFrame

    @cached_property
    def _steps(self) -> pl.DataFrame:
        """The distinct values of each group in their order, with how often each occurs as `len`."""
        return self.rows.drop_nulls().group_by(_GROUP, _VALUE, maintain_order=True).len()

    @cached_property
    def _distinct(self) -> pl.Series:
        return self._steps[_VALUE].unique().sort()

    @property
    def is_whole(self) -> bool:
        """Whether all the numbers are whole, even if they are written as `256.000000`."""
        return bool((self._distinct == self._distinct.round()).all())

    @property
    def is_ordered(self) -> bool:
        """Whether the values of each group first occur in rising order, or all in falling order."""
        gaps = self._steps.select(pl.col(_VALUE).diff().over(_GROUP).drop_nulls().sign()).to_series()
        return gaps.n_unique() == 1

    @property
    def is_balanced(self) -> bool:
        """Whether the values of a group occur equally often."""
        return bool(self._steps.select((pl.col("len").n_unique().over(_GROUP) == 1).all()).item())

    @property
    def is_grid(self) -> bool:
        """Whether the values come back by design: in other groups, or each as often as the others."""
        return self.is_balanced and 2 * self._distinct.len() <= self.rows.height

    @property
    def is_counter(self) -> bool:
        """Whether the values are 0, 1, 2 and so on, or 1, 2, 3."""
        steps = self._distinct
        return steps[0] in (0, 1) and bool((steps.diff() == 1).all()) and self.is_ordered

    @property
    def is_wide(self) -> bool:
        """Whether the values of some group are further apart than repeated measurements usually are."""
        value = pl.col(_VALUE)
        return bool(
            self._steps.select((value.max() >= _WIDER_THAN_NOISE * value.min()).over(_GROUP).any()).item()
        )

    @property
    def is_planned(self) -> bool:
        """Whether the values rise in equal steps above 1 or by equal factors, or are all round."""
        steps = self._distinct
        gaps, factors = (each.diff().drop_nulls().round_sig_figs(6) for each in (steps, steps.log()))
        is_regular = steps.len() >= 3 and (factors.n_unique() == 1 or (gaps.n_unique() == 1 and gaps[0] != 1))
        is_round = (steps.log(2).round(9) % 1 == 0) | ((steps == steps.round_sig_figs(2)) & (steps % 5 == 0))
        return is_regular or is_round.all()

    @property
    def step_count(self) -> int:
        """The number of distinct values."""
        return self._distinct.len()


def sweep_in(
    labels: pl.DataFrame,
    numbers: pl.DataFrame,
    measured: Collection[str],
    timed: Collection[str],
    *,
    may_choose: bool,
) -> Sweep:
    """Return which of the columns `numbers` were chosen, going by their headings, places and values.

    `labels` has the keys of each row, and may have no column. The user has said that the columns in
    `measured` are metrics, and those in `timed` have a unit of time or a rate. Unless `may_choose`, no column
    becomes a key, and those that could are doubtful.
    """
    groups = pl.lit(labels.to_struct().rank("dense") if labels.width else 0)
    rows = numbers.with_columns(groups.alias(_GROUP))
    counters = [name for name in numbers.columns if names_a_repetition(name)]
    names = [name for name in numbers.columns if name not in counters]
    if len(names) < 2 or (counters and rows.n_unique([_GROUP, *counters]) == rows.height):
        return Sweep([], [])
    # A few repeated rows are more likely a slip, or namesakes, than a sweep.
    may_choose = may_choose and 2 * rows[_GROUP].is_duplicated().sum() > rows.height
    keys: list[str] = []
    likely: list[str] = []
    possible: list[str] = []
    is_leading = True  # The axes of a sweep mostly stand before what was measured.
    for name in names:
        if not _varies(rows, name, []):
            continue
        column = _Candidate(rows.select(_GROUP, pl.col(name).cast(pl.Float64).alias(_VALUE)))
        is_axis, is_placed = names_an_axis(name), is_leading and name != names[-1]
        is_open = (
            name not in (*measured, *timed) and not names_a_measurement(name) and len(keys) < len(names) - 1
        )
        if _varies(rows, name, keys):
            is_chosen = _is_chosen(column, is_axis=is_axis, is_placed=is_placed, is_alone=not labels.width)
        else:  # It follows an axis, as N and K do where the matrices are square.
            is_chosen = is_placed and (
                (is_axis and column.is_whole) or any(rows[name].equals(rows[key]) for key in keys)
            )
        if is_chosen and is_open and may_choose:
            keys.append(name)
            continue
        is_leading = False
        if name in measured or not column.step_count:
            continue
        if is_chosen or (is_open and (is_axis or (column.is_whole and column.is_ordered and column.is_wide))):
            likely.append(name)
        elif (
            is_open and is_placed and column.is_whole and rows.n_unique([_GROUP, *keys, name]) == rows.height
        ):
            possible.append(name)
    return Sweep(keys, [name for name in (*likely, *possible) if _varies(rows, name, keys)])


def _is_chosen(column: _Candidate, *, is_axis: bool, is_placed: bool, is_alone: bool) -> bool:
    """Return whether the values of a column show design. `is_alone` says that the table has no other key.

    It takes less if the heading `is_axis`, or if the column `is_placed` before the measurements.
    """
    if column.step_count < 2:
        return False
    if is_axis:
        is_spread = column.is_whole and column.is_wide and column.is_balanced
        return (column.is_grid and (column.is_ordered or is_spread)) or (
            is_spread and (column.is_planned or (column.is_ordered and is_placed) or column.is_counter)
        )
    if not (column.is_ordered and column.is_balanced and column.is_wide) or column.is_counter:
        return False
    is_long = column.step_count >= 3
    if not is_placed:
        return is_long and column.is_whole and column.is_grid and column.is_planned
    return column.is_grid or (is_long and column.is_whole and (column.is_planned or is_alone))


def _varies(rows: pl.DataFrame, name: str, keys: Sequence[str]) -> bool:
    """Return whether a column differs between rows that agree in their group and in the columns `keys`."""
    return rows.n_unique([_GROUP, *keys, name]) > rows.n_unique([_GROUP, *keys])

"""Find the columns of numbers that tell a plain table's rows apart, as the sizes of a sweep do.

The question only arises where rows have equal keys. Taken for samples, the sizes would hide any change.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from optstat.formats.plain.headings import names_a_measurement, names_a_repetition, names_an_axis
from optstat.model.columns import INTERNAL

_GROUP = f"{INTERNAL}group"


class Sweep(NamedTuple):
    """A Sweep names the columns that are taken for `keys`, and the `doubtful` ones that could be keys too."""

    keys: list[str]
    doubtful: list[str]


def sweep_in(
    labels: pl.DataFrame, numbers: pl.DataFrame, measured: Collection[str], *, may_choose: bool
) -> Sweep:
    """Return which of the columns `numbers` were chosen, going by their headings, places and values.

    `labels` has the keys of each row, and may have no column. The columns in `measured` are known not to be
    chosen. Unless `may_choose`, no column becomes a key, and those that could are doubtful.
    """
    groups = labels.select(pl.struct(pl.all()).rank("dense")) if labels.width else None
    rows = numbers.with_columns((pl.lit(0) if groups is None else groups.to_series()).alias(_GROUP))
    names = [name for name in numbers.columns if not names_a_repetition(name)]
    candidates = [name for name in names if name not in measured and not names_a_measurement(name)]
    # A few repeated rows are more likely a slip, or namesakes, than a sweep.
    may_choose = may_choose and 2 * rows[_GROUP].is_duplicated().sum() > rows.height
    keys: list[str] = []
    doubtful: list[str] = []
    is_leading = True  # The axes of a sweep stand before what was measured.
    for name in names:
        is_candidate = name in candidates and (name != names[-1] or len(candidates) < len(names))
        if is_candidate and not _varies(rows, name, []):
            continue
        is_axis = is_candidate and names_an_axis(name)
        is_placed = is_candidate and is_leading and name != names[-1]
        tells_more = _varies(rows, name, keys)
        if is_axis and (is_placed or tells_more):
            is_chosen = _is_grid(rows, name) or _is_planned(rows[name])
            is_chosen |= is_placed and _is_whole(rows[name]) and (bool(keys) or rows[_GROUP].n_unique() == 1)
        elif is_placed and tells_more:
            is_chosen = _is_grid(rows, name) or (_is_whole(rows[name]) and _is_planned(rows[name]))
            is_chosen |= labels.is_empty() and not keys and _is_ordered(rows, name) and _is_whole(rows[name])
        else:
            is_chosen = is_placed and any(rows[name].equals(rows[key]) for key in keys)
        if is_chosen and may_choose:
            keys.append(name)
            continue
        is_leading = False
        if is_chosen or is_axis or (is_placed and (_is_whole(rows[name]) or _is_ordered(rows, name))):
            doubtful.append(name)
    return Sweep(keys, [name for name in doubtful if _varies(rows, name, keys)])


def _varies(rows: pl.DataFrame, name: str, keys: Sequence[str]) -> bool:
    """Return whether a column differs between rows that agree in their group and in the columns `keys`."""
    return rows.n_unique([_GROUP, *keys, name]) > rows.n_unique([_GROUP, *keys])


def _is_whole(values: pl.Series) -> bool:
    """Return whether all the numbers are whole, even if they are written as `256.000000`."""
    return values.dtype.is_integer() or bool((values == values.round()).all())


def _is_grid(rows: pl.DataFrame, name: str) -> bool:
    """Return whether most values of a column come back in other groups, or all equally often in one."""
    distinct = rows[name].n_unique()
    counts = rows[name].to_frame().group_by(name).len(_GROUP)[_GROUP]
    if counts.n_unique() == 1 and distinct < rows.height:
        return True
    pairs = rows.select(_GROUP, name).unique()
    return pairs.height == rows.height and 2 * distinct <= pairs.height and _is_ordered(rows, name)


def _is_planned(values: pl.Series) -> bool:
    """Return whether the distinct values rise in equal steps or by equal factors, or are all round."""
    steps = values.drop_nulls().unique().sort().cast(pl.Float64)
    if steps.len() >= 3:
        for gaps in (steps.diff(), steps.log().diff()):
            if gaps.drop_nulls().round_sig_figs(6).n_unique() == 1:
                return True
    is_power_of_two = steps.log(2).round(9) % 1 == 0
    is_round = (steps == steps.round_sig_figs(2)) & (steps % 10 == 0)
    return bool((is_power_of_two | is_round | (steps == 5)).all())


def _is_ordered(rows: pl.DataFrame, name: str) -> bool:
    """Return whether a column rises from row to row within each group, in at least three steps overall."""
    rises = rows.select((pl.col(name).cast(pl.Float64).diff().over(_GROUP) > 0).drop_nulls()).to_series()
    return rises.len() >= 3 and rises.all()

"""Follow the rows of one table through a series of Runs."""

import polars as pl

from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, MATCH_HINTS, match_rows
from optstat.model.catalog import traits_of
from optstat.model.table import PLAIN, ROW, Table


class RowIds:
    """Gives each row an id that stays the same in every Run in which the row appears.

    `labels` has a row for each id so far, with its keys as they were last spelled. `keys` names those keys.
    """

    def __init__(self) -> None:
        self.labels = pl.DataFrame()
        self.keys: tuple[str, ...] = ()
        self._last_keys = pl.DataFrame()
        self._last_ids: pl.Series | None = None

    def of(self, table: Table) -> pl.Series:
        """Return an id for each row of a table, which stays the same for that row from Run to Run.

        Call this with the same table of each Run in turn. A row that matches one from an earlier call gets
        that row's id, and any other gets a new one.
        """
        keys = table.rows.select(table.keys)
        if self._last_ids is not None and self._last_keys.equals(keys):
            return self._last_ids
        ids = self._known_ids(table)
        fresh = ids.is_null().cum_sum().cast(pl.Int64) + self.labels.height - 1
        ids = ids.fill_null(fresh.cast(pl.UInt32, strict=False))

        hints = (name for name in MATCH_HINTS if name in table.columns_of(PLAIN))
        latest = table.rows.select(*table.keys, *hints, ids.alias(ROW))
        if self.labels.width:
            latest = pl.concat([self.labels.with_row_index(ROW), latest], how="diagonal_relaxed")
        self.labels = latest.unique(ROW, keep="last").sort(ROW).drop(ROW)
        self.keys = tuple(dict.fromkeys([*self.keys, *table.keys]))
        self._last_keys, self._last_ids = keys, ids
        return ids

    def _known_ids(self, table: Table) -> pl.Series:
        """Return for each table row the id of the matching row in an earlier Run, or null if it has none."""
        traits = traits_of(table.name)
        ids = pl.repeat(None, table.rows.height, dtype=pl.UInt32, eager=True)
        if traits.holds_modules and traits.pairs_lone_modules and self.labels.height == ids.len() == 1:
            return ids.fill_null(0)
        if not self.labels.height or set(self.keys).isdisjoint(table.keys):
            return ids
        known = Table(table.name, self.keys, self.labels)
        all_usable = (pl.repeat(True, side.rows.height, eager=True) for side in (known, table))
        pairs = match_rows(known, table, *all_usable)
        return ids.scatter(pairs[HEAD_ROW], pairs[BASE_ROW])

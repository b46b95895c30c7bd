"""Keep track of which rows have a partner while the rules for renames are tried in turn."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from optstat.compare.match.renames.kinds import PAIRED_BY, WAYS, PairedBy
from optstat.compare.match.renames.versions import ordinary_namespaces
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, module_spellings, pair_unique
from optstat.model.catalog import INSTRUCTION_COUNT
from optstat.model.table import ROW, Table

NO_PARTNER = -1
Rows = np.ndarray  # row numbers in one table
_WAYS = [None, *PairedBy]


class Partners:
    """A Partners holds the partner of each row of the base's table (side 0) and of the head's (side 1).

    It starts from the pairs in `matched`. Only rows that are true in their side's mask `usable` get a
    partner. `has_hashes` says that the hashes of the two sides' code compare.
    """

    def __init__(
        self, tables: tuple[Table, Table], usable: list[pl.Series], matched: pl.DataFrame, has_hashes: bool
    ) -> None:
        self.tables = tables
        self.has_hashes = has_hashes and all("code_hash" in table.columns for table in tables)
        self.of = [np.full(table.rows.height, NO_PARTNER, np.int32) for table in tables]
        self._usable = [mask.to_numpy() for mask in usable]
        self._ways = np.zeros(tables[1].rows.height, np.uint8)  # for each row of the head, a place in _WAYS
        self._matched = matched
        self.add(matched, None)

    def add(self, pairs: pl.DataFrame, way: PairedBy | None) -> None:
        """Record the pairs in a frame of `base_row` and `head_row`. `way` is None for a match by name."""
        old, new = pairs[BASE_ROW].to_numpy(), pairs[HEAD_ROW].to_numpy()
        self.of[0][old], self.of[1][new], self._ways[new] = new, old, _WAYS.index(way)

    def remove(self, pairs: pl.DataFrame) -> None:
        """Leave both rows of each of these pairs without a partner."""
        self.of[0][pairs[BASE_ROW].to_numpy()] = self.of[1][pairs[HEAD_ROW].to_numpy()] = NO_PARTNER

    def pairs(self) -> pl.DataFrame:
        """Return a frame of the pairs in the head's order, with `base_row`, `head_row` and `paired_by`."""
        new = np.flatnonzero(self.of[1] != NO_PARTNER)
        ways = pl.Series(PAIRED_BY, _WAYS, WAYS).gather(self._ways[new])
        return pair_frame(self.of[1][new], new).with_columns(ways)

    def result(self) -> pl.DataFrame:
        """Return all the pairs, with the column `paired_by` only if any of them was not matched by name."""
        old, new = (self._matched[row].to_numpy() for row in (BASE_ROW, HEAD_ROW))
        if self._ways[self.of[1] != NO_PARTNER].any():
            return self.pairs()
        is_as_matched = (self.of[1] != NO_PARTNER).sum() == len(new) and (self.of[1][new] == old).all()
        return self._matched if is_as_matched else self.pairs().drop(PAIRED_BY)

    def left(self, side: int) -> Rows:
        """Return the rows of a side that may get a partner, and have none."""
        return np.flatnonzero(self._usable[side] & (self.of[side] == NO_PARTNER))

    def usable(self, side: int) -> Rows:
        """Return the rows of a side that have a partner or may get one."""
        return np.flatnonzero(self._usable[side])

    @property
    def is_open(self) -> bool:
        """Whether both sides have rows left."""
        return all(len(self.left(side)) for side in (0, 1))

    def described(self, side: int, rows: Rows) -> pl.DataFrame:
        """Return a frame of what is known of some rows of a side, after their numbers in the column ROW.

        `readable` is the demangled name, or else the name. `place` is the module as both sides spell it, and
        null if the other side has no such module. `size` is the number of instructions.
        """
        table, numbers = self.tables[side], pl.Series(ROW, rows, pl.UInt32)
        texts = ("name", "demangled", "linkage", "code_hash", "module")
        size = table.info(INSTRUCTION_COUNT).gather(numbers).cast(pl.Float64, strict=False).alias("size")
        frame = pl.DataFrame(
            [numbers, size, *(table.info(name).gather(numbers).cast(pl.String) for name in texts)]
        )
        places = self._places[side]
        return frame.with_columns(
            readable=pl.coalesce("demangled", "name").fill_null(""),
            place=pl.col("module").replace_strict(*places, default=None, return_dtype=pl.String),
        )

    def pair_equal(
        self, frames: list[pl.DataFrame], way: PairedBy | None, *identity: pl.Expr | str
    ) -> pl.DataFrame:
        """Pair those rows of the two `frames` that are still left and have the same, unique `identity`.

        The frames have row numbers in the column ROW. A null in the identity's first part rules a row out.
        Return the new pairs.
        """
        identities = (frame.select(ROW, *identity) for frame in self.still_left(frames))
        pairs = pair_unique(*(frame.drop_nulls(frame.columns[1]) for frame in identities))
        self.add(pairs, way)
        return pairs

    def still_left(self, frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield each side's frame without the rows that have a partner by now."""
        for partners, frame in zip(self.of, frames, strict=True):
            yield frame.filter(partners[frame[ROW].to_numpy()] == NO_PARTNER)

    @cached_property
    def ordinary_namespaces(self) -> list[str]:
        """The namespaces that look like the version of a library, but are a part of a name."""
        return ordinary_namespaces(self.tables)

    @cached_property
    def _places(self) -> list[tuple[pl.Series, pl.Series]]:
        """For each side, its modules and the closest spelling of each that the other side has too."""
        spellings = module_spellings(pl.col("module"))
        modules = (table.info("module").cast(pl.String) for table in self.tables)
        # Hashes are several times quicker to tell apart than long paths are.
        distinct = (each.gather(each.hash().arg_unique()).to_frame() for each in modules)
        spelled = [
            frame.select(spelling.alias(str(index)) for index, spelling in enumerate(spellings))
            for frame in distinct
        ]
        return [
            (
                own["0"],
                own.select(
                    pl.coalesce(
                        pl.when(pl.col(theirs.name).is_in(theirs.implode())).then(theirs.name)
                        for theirs in other
                    )
                ).to_series(),
            )
            for own, other in (spelled, spelled[::-1])
        ]


def pair_frame(old: Rows, new: Rows) -> pl.DataFrame:
    """Return a frame of pairs, given their row numbers in the base and in the head."""
    return pl.DataFrame({BASE_ROW: old.astype(np.uint32), HEAD_ROW: new.astype(np.uint32)})


def beside(pairs: pl.DataFrame, frames: list[pl.DataFrame], *columns: str) -> pl.DataFrame:
    """Return the pairs whose rows are in the two `frames`, with each column as base_NAME and head_NAME."""
    for frame, row, side in zip(frames, (BASE_ROW, HEAD_ROW), ("base", "head"), strict=True):
        own = frame.select(pl.col(ROW).alias(row), pl.col(columns).name.prefix(f"{side}_"))
        pairs = pairs.join(own, on=row, maintain_order="left")
    return pairs

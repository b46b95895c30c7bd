"""Read the stored sketches of the functions that have no partner, and work out their neighbours."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from optstat.compare.match.renames.partners import NO_PARTNER, Partners, Rows
from optstat.model.sketch_columns import REFERENCES, SKETCH
from optstat.model.sketch_format import RECORD, scrambled
from optstat.model.table import Table

_ID = np.dtype("<u4")
_UNPAIRED = 0  # stands for the id of a function that has no partner
_CALLER = np.uint64(1 << 32)  # sets a caller apart from the same function as a callee


@dataclass(frozen=True)
class SketchedSide:
    """A SketchedSide holds the sketches of one table, and the references between its rows.

    `records` has a RECORD for each row, which is all zeros where there is none. The other arrays have an
    entry for each reference: the row that makes it, the id that it refers to, and the row with that id. That
    is NO_PARTNER if no row or several have it.
    """

    records: np.ndarray
    users: Rows
    ids: np.ndarray
    used: Rows

    @classmethod
    def of(cls, table: Table) -> "SketchedSide":
        """Read a table's sketches. What is not in the format that this optstat writes counts as absent."""
        sketches, references = (
            table.info(name).cast(pl.String).str.decode("hex", strict=False).fill_null(b"")
            for name in (SKETCH, REFERENCES)
        )
        records = np.zeros(table.rows.height, RECORD)
        is_sound = sketches.bin.size() == RECORD.itemsize
        records[is_sound.to_numpy()] = np.frombuffer(b"".join(sketches.filter(is_sound).to_list()), RECORD)
        is_sound = references.bin.size() % _ID.itemsize == 0
        references = references.filter(is_sound)
        ids = np.frombuffer(b"".join(references.to_list()), _ID)
        users = np.repeat(is_sound.arg_true().to_numpy(), references.bin.size().to_numpy() // _ID.itemsize)
        own = pl.DataFrame({"id": records["id"].copy()}).with_row_index().filter(pl.col("id").is_unique())
        used = pl.Series(ids).replace_strict(
            own["id"], own["index"], default=NO_PARTNER, return_dtype=pl.Int32
        )
        return cls(records, users, ids, used.to_numpy())


class SketchedCode:
    """A SketchedCode tells what the functions of both sides refer to, in terms that the two share."""

    def __init__(self, partners: Partners) -> None:
        self.partners = partners
        self.sides = [SketchedSide.of(table) for table in partners.tables]

    @staticmethod
    def is_in(partners: Partners) -> bool:
        """Return whether both tables have sketches, which Runs of IR and of earlier releases lack."""
        return all(SKETCH in table.columns for table in partners.tables)

    def neighbours(self, side: int, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Return the callers, callees, variables and constants of some rows, less the unpaired functions.

        The first array has places in `rows`, and the second a number for the neighbour that is the same on
        both sides.
        """
        sketched, shared, places = self.sides[side], self._shared_ids(side), self._places(side, rows)
        users, targets = self._references(side, places, shared)
        is_wanted = places[sketched.used] != NO_PARTNER
        callees, callers = places[sketched.used[is_wanted]], shared[sketched.users[is_wanted]]
        is_known = np.concatenate([targets, callers]) != _UNPAIRED
        return np.concatenate([users, callees])[is_known], np.concatenate([targets, callers | _CALLER])[
            is_known
        ]

    def hashes(self, side: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return for some rows a `code_hash` that follows renamed callees, and whether it is complete.

        In one that is not, all the callees without a partner count as the same. The hash is 0 if unknown.
        """
        users, targets = self._references(side, self._places(side, rows), self._shared_ids(side))
        # The references of a function are stored in their order, which is a part of its code.
        numbers = np.arange(len(users))
        ranks = numbers - np.maximum.accumulate(numbers * (np.diff(users, prepend=NO_PARTNER) != 0))
        bodies = self.sides[side].records["body"][rows]
        hashes = bodies.copy()
        np.add.at(hashes, users, scrambled(targets | ranks.astype(np.uint64) << np.uint64(32)))
        is_complete = np.bincount(users[targets == _UNPAIRED], minlength=len(rows)) == 0
        return hashes * ((bodies != 0) & self.partners.has_hashes), is_complete

    def _references(self, side: int, places: Rows, shared: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Return the place of the user and the shared id of the target, for each reference of some rows."""
        sketched = self.sides[side]
        wanted = np.flatnonzero(places[sketched.users] != NO_PARTNER)
        used = sketched.used[wanted]
        return places[sketched.users[wanted]], np.where(
            used == NO_PARTNER, sketched.ids[wanted], shared[used]
        )

    def _shared_ids(self, side: int) -> np.ndarray:
        """Return for each row of a side the id that it has in the head, or _UNPAIRED."""
        in_head, partners = self.sides[1].records["id"].astype(np.uint64), self.partners.of[side]
        return np.asarray((in_head if side else in_head[partners]) * (partners != NO_PARTNER))

    def _places(self, side: int, rows: Rows) -> Rows:
        """Return each table row's place in `rows`, or NO_PARTNER. An extra entry serves the index -1."""
        places = np.full(len(self.sides[side].records) + 1, NO_PARTNER, np.int32)
        places[rows] = np.arange(len(rows))
        return places

"""Try the rules for renames in their order, from the surest to the guess."""

from functools import cache

import numpy as np
import polars as pl

from optstat.compare.match.renames.by_code import (
    confirm_same_code,
    differ_in_names_only,
    pair_by_body,
    pair_by_hash,
)
from optstat.compare.match.renames.by_name import pair_by_names, with_stems
from optstat.compare.match.renames.instances import pair_instances, without_instances
from optstat.compare.match.renames.kinds import PAIRED_BY, PairedBy
from optstat.compare.match.renames.partners import Partners
from optstat.compare.match.renames.serials import HAS_SERIAL, pair_serials, without_serials
from optstat.compare.match.renames.similarity import similar_pairs
from optstat.compare.match.renames.sketched_code import SketchedCode
from optstat.model.table import ROW

_ROUNDS = 5  # Each round of guesses gives the next one more neighbours to go by.
_LEAST_YIELD = 0.005  # A round that pairs no more than this share of what is left is the last.


def with_renames(partners: Partners) -> pl.DataFrame:
    """Pair what matching by name has left over in `partners`, and return all the pairs.

    If any was not matched by name, they have the columns `paired_by` and `same_code`. The latter is true
    where the code is the same even if a renamed callee has changed its hash, and otherwise false.
    """

    @cache
    def sketched() -> SketchedCode | None:
        return SketchedCode(partners) if SketchedCode.is_in(partners) else None

    pair_instances(partners)
    frames = None
    if partners.is_open:
        frames = _left(partners)
        pair_by_names(partners, [frame.filter(~HAS_SERIAL) for frame in without_instances(partners, frames)])
    pair_serials(partners, sketched)
    if partners.is_open:
        frames = _left(partners, frames)
        if partners.has_hashes:
            pair_by_hash(partners, frames)
        if partners.is_open and (code := sketched()):
            _guess(code, list(map(without_serials, frames)))
            confirm_same_code(code, frames)
    pairs = partners.result()
    if PAIRED_BY not in pairs.columns:
        return pairs
    is_same = pl.col(PAIRED_BY).eq_missing(PairedBy.CODE)
    if partners.has_hashes and (code := sketched()):
        is_same |= differ_in_names_only(code, pairs)
    return pairs.with_columns(same_code=is_same)


def _left(partners: Partners, earlier: list[pl.DataFrame] | None = None) -> list[pl.DataFrame]:
    """Describe each side's rows that have no partner. Those in an `earlier` result are taken from it."""
    frames = []
    for side, known in enumerate(partners.still_left(earlier) if earlier else (None, None)):
        rows = partners.left(side)
        rows = rows if known is None else rows[~np.isin(rows, known[ROW].to_numpy())]
        fresh = with_stems(partners.described(side, rows))
        frames.append(fresh if known is None else pl.concat([known, fresh]))
    return frames


def _guess(code: SketchedCode, frames: list[pl.DataFrame]) -> None:
    """Pair the functions that are left in the two `frames` by their likeness, round by round."""
    partners = code.partners
    pair_by_body(code, frames)
    for _ in range(_ROUNDS):
        if not partners.is_open:
            return
        pairs = similar_pairs(code, list(partners.still_left(frames)))
        partners.add(pairs, PairedBy.GUESS)
        if pairs.height <= _LEAST_YIELD * min(len(partners.left(side)) for side in (0, 1)):
            return

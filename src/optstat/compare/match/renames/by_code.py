"""Pair functions whose code is the same, also where a callee was renamed along with them."""

import polars as pl

from optstat.compare.match.renames.kinds import IS_GUESS, PairedBy
from optstat.compare.match.renames.partners import Partners, beside
from optstat.compare.match.renames.sketched_code import SketchedCode
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW, sharing
from optstat.model.table import ROW

# Unrelated functions of up to this many instructions often have the same code, as `return 0` has.
_TINY = 4
# If some callees have no partner yet, it takes this many instructions to tell a function by its code.
_DISTINCTIVE = 12


def pair_by_hash(partners: Partners, frames: list[pl.DataFrame]) -> None:
    """Pair the rows of the two `frames` that alone have their `code_hash`, or alone in their module."""
    frames = [_without_commonplace(partners, side, frame) for side, frame in enumerate(frames)]
    partners.pair_equal(frames, PairedBy.CODE, "code_hash")
    partners.pair_equal(frames, PairedBy.CODE, "place", "code_hash")


def pair_by_body(code: SketchedCode, frames: list[pl.DataFrame]) -> None:
    """Pair functions whose code is the same but for the names of callees that were renamed, or may have been.

    The pairs are guesses until `confirm_same_code` has seen the partners of the callees.
    """
    frames = _with_hashes(code, list(code.partners.still_left(frames)))
    is_telling = pl.col("size") >= _DISTINCTIVE
    code.partners.pair_equal(frames, PairedBy.GUESS, pl.when(is_telling).then("hash"))


def confirm_same_code(code: SketchedCode, frames: list[pl.DataFrame]) -> None:
    """Take a guess for sure if the two have the same code once each callee stands for its partner.

    `frames` has the rows among which that code must be unique.
    """
    partners = code.partners
    frames = [_without_commonplace(partners, side, frame) for side, frame in enumerate(frames)]
    frames = [frame.filter("is_complete", pl.col("hash").is_unique()) for frame in _with_hashes(code, frames)]
    guesses = beside(partners.pairs().filter(IS_GUESS), frames, "hash")
    partners.add(guesses.filter(pl.col("base_hash") == pl.col("head_hash")), PairedBy.CODE)


def differ_in_names_only(code: SketchedCode, pairs: pl.DataFrame) -> pl.Series:
    """Return for each of all the `pairs` whether only the renaming of callees sets their code apart.

    A callee that is paired by a guess counts as another callee.
    """
    guesses = pairs.filter(IS_GUESS)
    code.partners.remove(guesses)
    in_base, in_head = pairs[BASE_ROW].to_numpy(), pairs[HEAD_ROW].to_numpy()
    is_same = code.sides[0].records["body"][in_base] == code.sides[1].records["body"][in_head]
    (old, _), (new, is_complete) = code.hashes(0, in_base[is_same]), code.hashes(1, in_head[is_same])
    is_same[is_same.copy()] = (old == new) & (new != 0) & is_complete
    code.partners.add(guesses, PairedBy.GUESS)
    return pl.Series(is_same)


def _with_hashes(code: SketchedCode, frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Return the rows of each frame whose code the other may have, with `hash` and `is_complete`."""
    frames = [
        frame.with_columns(body=side.records["body"][frame[ROW].to_numpy()])
        for side, frame in zip(code.sides, frames, strict=True)
    ]
    frames = sharing(frames, "body")
    columns = (code.hashes(side, frame[ROW].to_numpy()) for side, frame in enumerate(frames))
    return [
        frame.with_columns(hash=hashes, is_complete=is_complete).filter(pl.col("hash") != 0)
        for frame, (hashes, is_complete) in zip(frames, columns, strict=True)
    ]


def _without_commonplace(partners: Partners, side: int, frame: pl.DataFrame) -> pl.DataFrame:
    """Return a side's rows without the tiny functions whose code another function of that side has too."""
    tiny = frame.filter(pl.col("size") <= _TINY)["code_hash"]
    if not tiny.len():
        return frame
    hashes = partners.tables[side].info("code_hash")
    hashes = hashes.filter(hashes.is_in(tiny.implode()))
    return frame.filter(
        ~pl.col("code_hash").is_in(hashes.filter(hashes.is_duplicated()).implode()).fill_null(False)
    )

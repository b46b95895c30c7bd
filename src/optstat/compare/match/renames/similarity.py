"""Guess which functions are each other's counterpart, from similar code and common neighbours."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from optstat.compare.match.renames.partners import Rows, pair_frame
from optstat.compare.match.renames.sketched_code import SketchedCode
from optstat.model.sketch_format import least_features, shortened
from optstat.model.table import ROW

_NEIGHBOUR_BINS = 32
_LEAST_SCORE = 0.5
_LEAST_CODE_SCORE = 0.25
_LEAST_SCORE_OF_CODE_ALONE = 0.55
_FEWEST_FEATURES = 8  # Less code than this looks like too much else, unless its neighbours or name agree.
_LEAST_LEAD = 0.05  # over the next best candidate of either function
_MOST_GROWTH = 2.5  # in instructions, between two functions whose names have nothing in common
_STEM_BONUS, _BODY_BONUS, _PLACE_BONUS = 0.2, 0.1, 0.06
_MOST_PAIRS = 40_000  # With more pairs than this, only those that the index yields are scored.
_MOST_IN_BUCKET = 16  # pairs that share one key of the index; a key that more share tells nothing
_CHUNK = 1 << 14  # pairs that are scored at a time


@dataclass(frozen=True)
class _Features:
    """A _Features holds what is compared of one side's functions, in arrays with a row for each.

    The first three are MinHash sketches. A `body`, `stem` or `place` of 0 is unknown.
    """

    mnemonics: np.ndarray
    instructions: np.ndarray
    neighbours: np.ndarray
    body: np.ndarray
    stem: np.ndarray
    place: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, code: SketchedCode, side: int, frame: pl.DataFrame) -> "_Features":
        rows = frame[ROW].to_numpy()
        records = code.sides[side].records[rows]
        neighbours = least_features(*code.neighbours(side, rows), len(rows), _NEIGHBOUR_BINS)
        stem, place = (
            (frame[name].hash() * frame[name].is_not_null()).to_numpy() for name in ("stem", "place")
        )
        return cls(
            np.ascontiguousarray(records["mnemonics"]),
            np.ascontiguousarray(records["whole_instructions"]),
            shortened(neighbours, np.uint16),
            records["body"].copy(),
            stem,
            place,
            frame["size"].fill_null(1).to_numpy(),
        )

    def keys(self) -> np.ndarray:
        """Return a matrix of each function's keys in the index, of which similar functions share some.

        A key is a band of four bins of code, one neighbour, the body or the stem. It is 0 for none.
        """
        bands = (sketch.view(np.uint32) for sketch in (self.mnemonics, self.instructions))
        return np.column_stack(
            [*bands, self.neighbours, self.body.astype(np.uint32), self.stem.astype(np.uint32)]
        )


def similar_pairs(code: SketchedCode, frames: list[pl.DataFrame], within: str | None = None) -> pl.DataFrame:
    """Return the pairs of functions that are each other's best likeness, and clearly so.

    `frames` has each side's described rows with their `stem`. With `within`, two rows must agree in that
    column. The result has `base_row`, `head_row`, the `score`, and its `lead` over the next best.
    """
    old, new = (_Features.of(code, side, frame) for side, frame in enumerate(frames))
    left, right = _candidates(old, new)
    if within:
        groups = [frame[within].hash().to_numpy() for frame in frames]
        is_within = groups[0][left] == groups[1][right]
        left, right = left[is_within], right[is_within]
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(left) + 1, _CHUNK))
    scores, is_enough = map(
        np.concatenate, zip(*(_scores(old, new, left[chunk], right[chunk]) for chunk in chunks), strict=True)
    )
    leads = np.minimum(_leads(left, scores, len(old.size)), _leads(right, scores, len(new.size)))
    chosen = is_enough & (leads >= _LEAST_LEAD)
    pairs = pair_frame(frames[0][ROW].to_numpy()[left[chosen]], frames[1][ROW].to_numpy()[right[chosen]])
    return pairs.with_columns(score=scores[chosen], lead=leads[chosen])


def _candidates(old: _Features, new: _Features) -> tuple[Rows, Rows]:
    """Return the places in `old` and in `new` of the pairs that are worth a score."""
    counts = len(old.size), len(new.size)
    if counts[0] * counts[1] <= _MOST_PAIRS:
        return np.divmod(np.arange(counts[0] * counts[1]), max(counts[1], 1))
    # An entry has a key above the number of its function, in which the base's come first. Sorting the entries
    # of one column of keys therefore puts each bucket's functions together, with the base's in front.
    keys = np.vstack([old.keys(), new.keys()]).T
    found = []
    for column in keys:
        functions = np.flatnonzero(column)
        entries = np.sort(column[functions].astype(np.uint64) << np.uint64(32) | functions.astype(np.uint64))
        key, function = entries >> np.uint64(32), entries.astype(np.uint32).astype(np.int64)
        bounds = np.flatnonzero(np.concatenate([[True], key[1:] != key[:-1], [True]])[: len(key) + 1])
        in_base = np.diff(np.concatenate([[0], (function < counts[0]).cumsum()])[bounds])
        in_head = np.diff(bounds) - in_base
        sizes = in_base * in_head
        sizes *= sizes <= _MOST_IN_BUCKET
        bucket = np.repeat(np.arange(len(sizes)), sizes)
        left, right = np.divmod(np.arange(len(bucket)) - (sizes.cumsum() - sizes)[bucket], in_head[bucket])
        starts = bounds[bucket]
        found.append(
            function[starts + left] * counts[1] + function[starts + in_base[bucket] + right] - counts[0]
        )
    pairs = np.sort(np.concatenate(found))
    return np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], counts[1])


def _scores(old: _Features, new: _Features, left: Rows, right: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return how alike the functions of each pair are, and whether that is enough for a guess."""
    mnemonics, _ = _likeness(old.mnemonics[left], new.mnemonics[right])
    instructions, features = _likeness(old.instructions[left], new.instructions[right])
    neighbours, known = _likeness(old.neighbours[left], new.neighbours[right])
    of_code = (mnemonics + instructions) / 2
    # One or two neighbours say less than many do.
    weight = known / (2 * known + 2)
    same_stem = _are_same(old.stem[left], new.stem[right])
    likeness = of_code + weight * (neighbours - of_code) + _STEM_BONUS * same_stem
    growth = np.maximum(old.size[left], new.size[right]) / np.maximum(
        np.minimum(old.size[left], new.size[right]), 1
    )
    is_plausible = (of_code >= _LEAST_CODE_SCORE) & (growth <= _MOST_GROWTH)
    is_supported = (neighbours > 0) | (
        (features >= _FEWEST_FEATURES) & (of_code >= _LEAST_SCORE_OF_CODE_ALONE)
    )
    is_enough = (likeness >= _LEAST_SCORE) & (same_stem | (is_plausible & is_supported))
    # These two only decide between candidates.
    same_body = _are_same(old.body[left], new.body[right])
    same_place = _are_same(old.place[left], new.place[right])
    return likeness + _BODY_BONUS * same_body + _PLACE_BONUS * same_place, is_enough


def _are_same(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return whether each two hashes are known and equal."""
    return np.asarray((old == new) & (old != 0))


def _likeness(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the Jaccard index of each two MinHash sketches. Return it, and the bins that either fills."""

    def count(flags: np.ndarray) -> np.ndarray:
        return np.asarray(np.bitwise_count(flags.view(np.uint64)) @ np.ones(flags.shape[1] // 8, np.uint8))

    filled = count((old | new) != 0).astype(np.float32)
    return 1 - count(old != new) / np.maximum(filled, 1) - (filled == 0), filled


def _leads(functions: Rows, scores: np.ndarray, count: int) -> np.ndarray:
    """Return by how much each pair's score exceeds the best other score of its one function."""
    best, second = np.zeros(count, scores.dtype), np.zeros(count, scores.dtype)
    np.maximum.at(best, functions, scores)
    is_best = scores == best[functions]
    np.maximum.at(second, functions, scores * ~is_best)
    is_tied = np.bincount(functions[is_best], minlength=count) > 1
    return np.asarray(scores - np.where(is_best & ~is_tied[functions], second[functions], best[functions]))

"""Divide the bytes of each piece of code among the functions that were inlined into it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from optstat.code.debug.definitions import Definitions, InlinedCall
from optstat.code.debug.findings import Share
from optstat.code.debug.paths import SourceFile
from optstat.code.ranges.range_map import NO_LABEL, RangeMap


class DescribedPiece(NamedTuple):
    """A DescribedPiece is a piece of code at its address in DWARF, with the function that DWARF has there."""

    number: int
    start: int
    size: int
    function: int  # The place of the function's entry.


def inlined_shares(definitions: Definitions, pieces: Sequence[DescribedPiece]) -> list[Share]:
    """Return what each inlined function takes of each piece. A byte belongs to the innermost call."""
    functions = {piece.function for piece in pieces}
    # Discarded functions, and those that the linker folded into another, describe addresses of live code.
    calls = [call for call in definitions.inlined_calls if call.caller in functions and call.ranges]
    if not calls:
        return []
    calls.sort(key=lambda call: -call.depth)
    origin = min(piece.start for piece in pieces)  # A kernel's addresses do not fit a signed number.

    def places(addresses: list[int]) -> Any:
        return (np.array(addresses, np.uint64) - np.uint64(origin)).view(np.int64)

    starts = places([piece.start for piece in pieces])
    by_piece = RangeMap.of(starts, starts + [piece.size for piece in pieces])
    low, high = (places([each[side] for call in calls for each in call.ranges]) for side in (0, 1))
    call_of_range = np.repeat(np.arange(len(calls)), [len(call.ranges) for call in calls])
    by_call = RangeMap.of(low, high, call_of_range)

    cuts = np.unique(np.concatenate([by_piece.starts, by_piece.ends, by_call.starts, by_call.ends]))
    first_ranges = np.searchsorted(call_of_range, np.arange(len(calls)))
    # A row is either a stretch of bytes, or a call that is counted in the piece where it begins.
    piece = np.concatenate([by_piece.label_at(cuts[:-1]), by_piece.label_at(low[first_ranges])])
    call = np.concatenate([by_call.label_at(cuts[:-1]), np.arange(len(calls))])
    sizes = np.concatenate([np.diff(cuts), np.zeros(len(calls), np.int64)])
    kept = (piece != NO_LABEL) & (call != NO_LABEL)

    callees, callee_of_call = _callees(definitions, calls)
    pairs, row = np.unique(piece[kept] * len(callees) + callee_of_call[call[kept]], return_inverse=True)
    totals = (
        np.bincount(row, weights).astype(np.int64).tolist() for weights in (sizes[kept], sizes[kept] == 0)
    )
    return [
        Share(pieces[pair // len(callees)].number, name, file, size, count)
        for pair, size, count in zip(pairs.tolist(), *totals, strict=True)
        for name, file in [callees[pair % len(callees)]]
    ]


def _callees(
    definitions: Definitions, calls: Sequence[InlinedCall]
) -> tuple[list[tuple[str, SourceFile | None]], Any]:
    """Return the name and file of each function that the calls inline, and each call's index in these."""
    indexes: dict[int, int] = {}
    callees: list[tuple[str, SourceFile | None]] = []
    for call in calls:
        if call.callee.place not in indexes:
            indexes[call.callee.place] = len(callees)
            callees.append((definitions.qualified_name_of(call.callee), definitions.file_of(call.callee)))
    return callees, np.array([indexes[call.callee.place] for call in calls])

"""Count the ops of each piece of code: by category, by trait and by mnemonic."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optstat.code.decode.rules import CATEGORY_BITS, NOT_COUNTED, Rules, Trait
from optstat.model.catalog import OP_METRICS
from optstat.model.text.wording import counted, some_of

Integers = NDArray[np.int64]
# These are no metrics. They decide a part of stack_ops once the pieces of a function are together.
FRAME_COLUMNS = {"frame_ops": Trait.FRAME, "frame_setups": Trait.SETS_FRAME}
_TRAIT_COLUMNS = {
    "vector_ops": Trait.VECTOR,
    "call_ops": Trait.CALL,
    "branch_ops": Trait.BRANCH,
    "stack_ops": Trait.STACK,
    "unknown_ops": Trait.UNKNOWN,
    **FRAME_COLUMNS,
}
_TALLY_COLUMNS = ("inst_count", *OP_METRICS, *_TRAIT_COLUMNS)


@dataclass(frozen=True)
class Tally:
    """A Tally holds the instruction counts of some pieces of code."""

    counts: dict[str, Integers]  # By metric, with an entry for each piece.
    unknown: Counter[str]  # The mnemonics that no rule knows.
    mnemonics: list[tuple[int, str, int]]  # The index of a piece, a mnemonic, and its count there.


def tally(
    rules: Rules, ops: np.ndarray, sizes: Integers, *, by_mnemonic: bool, first_piece: int = 0
) -> Tally:
    """Count the instructions of several pieces of code, and return the counts of each piece.

    They are counted in total, by category, and by properties such as being a call or a vector operation.
    `ops` has the id that `rules` gave to each instruction, for all the pieces end to end, and `sizes` says
    how many instructions each piece has. With `by_mnemonic`, the result also has counts for each mnemonic, in
    which the pieces are numbered from `first_piece` on.
    """
    kinds, kind_of_op = np.unique(rules.kinds, return_inverse=True)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    by_kind = np.bincount(owners * len(kinds) + kind_of_op[ops], minlength=len(sizes) * len(kinds))
    category = kinds & CATEGORY_BITS
    members = [
        category != NOT_COUNTED,
        *(category == index for index in range(len(OP_METRICS))),
        *(kinds & trait != 0 for trait in _TRAIT_COLUMNS.values()),
    ]
    table = by_kind.reshape(len(sizes), len(kinds))
    counts = {
        name: table[:, member].sum(axis=1) for name, member in zip(_TALLY_COLUMNS, members, strict=True)
    }

    unknown = Counter[str]()
    if counts["unknown_ops"].any():
        unknown.update(
            rules.mnemonics[op] for op in ops[(kinds[kind_of_op] & Trait.UNKNOWN != 0)[ops]].tolist()
        )
    mnemonics: list[tuple[int, str, int]] = []
    if by_mnemonic:
        is_counted = (category != NOT_COUNTED)[kind_of_op][ops]
        cells, totals = np.unique((owners * len(rules.kinds) + ops)[is_counted], return_counts=True)
        pieces, distinct_ops = np.divmod(cells, len(rules.kinds))
        names = [rules.mnemonics[op] for op in distinct_ops.tolist()]
        mnemonics = list(zip((pieces + first_piece).tolist(), names, totals.tolist(), strict=True))
    return Tally(counts, unknown, mnemonics)


def unknown_warning(unknown: Counter[str]) -> str:
    """Return the warning that names the commonest mnemonics that no rule knows, with their counts."""
    names = some_of((f"{mnemonic} ({count:,})" for mnemonic, count in unknown.most_common()), 10)
    return f"no rule knows {counted(unknown.total(), 'instruction')}, counted as other: {names}"

"""What the readers of code as text share: the function that each yields, and how these become a Module."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from optstat.code.decode.op_counts import tally
from optstat.code.decode.rules import Rules
from optstat.code.functions.names import SplitName, split_name
from optstat.code.module import Module
from optstat.model.errors import OptstatError


class TextFunction(NamedTuple):
    """A TextFunction is one function that was read from text.

    `ops` has the op number of each instruction. `hash` is None in a language whose code is not hashed.
    """

    name: str
    linkage: str
    ops: list[int]
    hash: int | None = None


def error_at(text: str, offset: int, cause: str) -> OptstatError:
    """Return an error whose message gives the line of `text` that holds `offset`, and then the cause."""
    return OptstatError(f"line {text.count(chr(10), 0, offset) + 1}: {cause}")


def textual_module(
    name: str, language: str, rules: Rules, functions: Sequence[TextFunction], *, by_mnemonic: bool
) -> Module:
    """Return a Module called `name` with the instruction counts of functions that were read from text.

    `language`, such as "ptx", is recorded as its architecture. `rules` must be those that classified the
    functions' instructions. With `by_mnemonic`, the instructions are also counted for each mnemonic.
    """
    ops = np.array([op for function in functions for op in function.ops], np.int64)
    sizes = np.array([len(function.ops) for function in functions], np.int64)
    counted = tally(rules, ops, sizes, by_mnemonic=by_mnemonic)
    # The id of a Vyre descriptor is the user's, and no compiler has split it.
    names = [
        SplitName(function.name, "", "") if language == "vyre" else split_name(function.name)
        for function in functions
    ]
    whole = {split.function: index for index, split in enumerate(names) if not split.piece}
    pieces = {
        "leader": [
            whole.get(split.function, index) if split.piece else index for index, split in enumerate(names)
        ],
        "name": [split.function for split in names],
        "piece": [split.piece for split in names],
        "symbol": [function.name for function in functions],
        "linkage": [function.linkage for function in functions],
        "comdat": [function.name if function.linkage == "comdat" else None for function in functions],
        "hash": [function.hash for function in functions],
        **{metric: counts.tolist() for metric, counts in counted.counts.items()},
    }
    return Module(name, pieces=pieces, architecture=language, tallies=[counted])

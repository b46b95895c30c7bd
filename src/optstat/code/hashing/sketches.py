"""Sketch each function's code and list what it refers to, so that a diff can recognise it by another name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from optstat.code.decode.instructions import Body, Flow, Instructions, Integers
from optstat.code.decode.rules import Rules
from optstat.code.functions.names import split_name
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.model.sketch_columns import REFERENCES, SKETCH
from optstat.model.sketch_format import BINS, RECORD, least_features, shortened

_LENGTH_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)
_KEEPS_ITS_BYTES = np.array([flow not in (Flow.CALL, Flow.BRANCH, Flow.JUMP) for flow in Flow])
_IS_REAL = np.array([flow not in (Flow.PADDING, Flow.UNDECODED, Flow.FILLER) for flow in Flow])


def reference_id(name: str) -> int:
    """Return the number that stands for a name, as `stable_name` spells it, in `code_references`.

    A function's pieces, such as `f.part`, have the number of the function.
    """
    return xxh3_64_intdigest((split_name(name).function if "." in name else name).encode()) >> 32


@dataclass(frozen=True)
class Meanings:
    """A Meanings holds what hashing a batch gave, with an entry for each span in each list.

    `ids` stand for the spans in `references`, which has the ids that each refers to as hexadecimal text.
    `bodies` are like `hashes`, but leave out the names that the code refers to.
    """

    hashes: list[int | None]
    ids: list[int]
    bodies: list[int]
    references: list[str]

    @classmethod
    def of(
        cls,
        hashes: list[int | None],
        ids: list[int],
        bodies: list[int],
        references: NDArray[np.uint64],
        bounds: Integers,
    ) -> "Meanings":
        """Return the Meanings in which span i refers to the ids `references[bounds[i] : bounds[i + 1]]`."""
        text, ends = references.astype("<u4").tobytes().hex(), (8 * bounds).tolist()
        return cls(hashes, ids, bodies, [text[start:end] for start, end in pairwise(ends)])


def least_features_of(
    body: Body, instructions: Instructions, rules: Rules, addresses: Integers
) -> np.ndarray:
    """Return the MinHash of each span of a batch that has a name.

    `addresses` has the offset of each field that holds an address.
    """
    offset, flow = instructions.offset, instructions.flow
    # An instruction whose bytes depend on where things lie counts as its mnemonic alone.
    length = instructions.length * _KEEPS_ITS_BYTES[flow]
    if len(offset):
        length[np.searchsorted(offset, np.sort(addresses), side="right") - 1] = 0
    is_real = (
        np.repeat(body.is_named, np.diff(np.searchsorted(offset, body.ends), prepend=0)) & _IS_REAL[flow]
    )
    rows = np.flatnonzero(is_real)
    offset, ends = offset[rows], body.ends[body.is_named]
    owners = np.repeat(np.arange(len(ends)), np.diff(np.searchsorted(offset, ends), prepend=0))
    mnemonics = _mnemonic_hashes(rules, len(rules.mnemonics)).take(instructions.op[rows])
    whole = body.uint64_at(offset) & _LENGTH_MASKS.take(length[rows], mode="clip") ^ mnemonics
    pairs = mnemonics.copy()
    pairs[1:] ^= (mnemonics[:-1] >> np.uint64(1)) * (owners[1:] == owners[:-1])
    return np.hstack([least_features(owners, each, len(ends), BINS) for each in (pairs, whole)])


@lru_cache(maxsize=4)
def _mnemonic_hashes(rules: Rules, count: int) -> NDArray[np.uint64]:
    """Return a hash of the mnemonic of each of the first `count` ops that the rules have numbered."""
    return np.array([xxh3_64_intdigest(mnemonic.encode()) for mnemonic in rules.mnemonics[:count]], np.uint64)


def sketch_columns(
    least_of_batches: Sequence[np.ndarray], meanings: Sequence[Meanings], groups: Sequence[SymbolGroup]
) -> dict[str, list[str | None]]:
    """Return the columns `code_sketch` and `code_references`, or none if nothing was decoded.

    `groups[i]` is the function of span i. Each piece of a function gets the values of the whole.
    """
    if not least_of_batches:
        return {}
    named = [index for index, group in enumerate(groups) if group.linkage != "nameless"]
    least, records = np.concatenate(least_of_batches), np.zeros(len(named), RECORD)
    references = [text for each in meanings for text in each.references]
    if meanings:
        records["id"] = np.array([value for each in meanings for value in each.ids])[named]
        records["body"] = np.array([value for each in meanings for value in each.bodies], np.uint64)[named]
    leaders = np.searchsorted(named, [groups[index].leader for index in named])
    pieces = np.flatnonzero(leaders != np.arange(len(named)))
    if len(pieces):
        np.minimum.at(least, leaders[pieces], least[pieces])
        np.add.at(records["body"], leaders[pieces], records["body"][pieces])
    for piece in pieces.tolist() if references else ():
        references[groups[named[piece]].leader] += references[named[piece]]
    short = shortened(least, np.uint8)
    records["mnemonics"], records["whole_instructions"] = short[:, :BINS], short[:, BINS:]

    sketches: list[str | None] = [None] * len(groups)
    for index, sketch in zip(
        named, records[leaders].tobytes().hex(" ", RECORD.itemsize).split(), strict=True
    ):
        sketches[index] = sketch
    of_functions = (None if group.linkage == "nameless" else references[group.leader] for group in groups)
    return {SKETCH: sketches, **({REFERENCES: list(of_functions)} if references else {})}

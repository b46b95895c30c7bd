"""Sketch each function's code and list what it refers to, so that a diff can recognise it by another name."""

from collections.abc import Sequence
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


def reference_id(name: str) -> int:
    """Return the number that stands for a name, as `stable_name` spells it, in `code_references`.

    A function's pieces, such as `f.part`, have the number of the function.
    """
    return xxh3_64_intdigest((split_name(name).function if "." in name else name).encode()) >> 32


class Sketches:
    """A Sketches collects the sketches of a file's spans of code, batch by batch and in their order."""

    def __init__(self) -> None:
        self._least: list[np.ndarray] = []
        self._ids: list[int] = []
        self._bodies: list[int] = []
        self._references: list[str] = []
        self._mnemonic_hashes = np.zeros(0, np.uint64)

    def add_code(self, body: Body, instructions: Instructions, rules: Rules, addresses: Integers) -> None:
        """Sketch the instructions of a batch. `addresses` has the offset of each field with an address."""
        fresh = rules.mnemonics[len(self._mnemonic_hashes) :]
        hashes = np.array([xxh3_64_intdigest(mnemonic.encode()) for mnemonic in fresh], np.uint64)
        self._mnemonic_hashes = np.concatenate([self._mnemonic_hashes, hashes])
        offset, flow = instructions.offset, instructions.flow
        # An instruction whose bytes depend on where things lie counts as its mnemonic alone.
        length = instructions.length * ((flow != Flow.CALL) & (flow != Flow.BRANCH) & (flow != Flow.JUMP))
        if len(offset):
            length[np.searchsorted(offset, np.sort(addresses), side="right") - 1] = 0
        is_named = np.array([bool(span.symbols) for span in body.spans])
        is_real = np.repeat(is_named, np.diff(np.searchsorted(offset, body.ends), prepend=0))
        is_real &= (flow != Flow.PADDING) & (flow != Flow.UNDECODED) & (flow != Flow.FILLER)
        offset, count = offset[is_real], len(body.spans)
        owners = np.repeat(np.arange(count), np.diff(np.searchsorted(offset, body.ends), prepend=0))
        mnemonics = self._mnemonic_hashes.take(instructions.op[is_real])
        whole = body.uint64_at(offset) & _LENGTH_MASKS.take(length[is_real], mode="clip") ^ mnemonics
        pairs = mnemonics.copy()
        pairs[1:] ^= (mnemonics[:-1] >> np.uint64(1)) * (owners[1:] == owners[:-1])
        self._least.append(np.hstack([least_features(owners, each, count, BINS) for each in (pairs, whole)]))

    def add_meanings(
        self, ids: Sequence[int], bodies: Sequence[int], references: NDArray[np.uint64], bounds: Integers
    ) -> None:
        """Record the `id` and the `body` hash of each span of a batch, and the ids that the spans refer to.

        Those of span i are `references[bounds[i] : bounds[i + 1]]`.
        """
        self._ids += ids
        self._bodies += bodies
        text, ends = references.astype("<u4").tobytes().hex(), (8 * bounds).tolist()
        self._references += [text[start:end] for start, end in pairwise(ends)]

    def columns(self, groups: Sequence[SymbolGroup]) -> dict[str, list[str | None]]:
        """Return the columns `code_sketch` and `code_references`, or none if nothing was decoded.

        `groups[i]` is the function of span i. Each piece of a function gets the values of the whole.
        """
        if not self._least:
            return {}
        least, bodies = np.concatenate(self._least), np.array(self._bodies or [0] * len(groups), np.uint64)
        references = list(self._references)
        leaders = np.array([group.leader for group in groups])
        pieces = np.flatnonzero(leaders != np.arange(len(groups)))
        np.minimum.at(least, leaders[pieces], least[pieces])
        np.add.at(bodies, leaders[pieces], bodies[pieces])
        for piece in pieces.tolist() if references else ():
            references[groups[piece].leader] += references[piece]

        records = np.zeros(len(groups), RECORD)
        records["id"] = self._ids or 0
        records["body"] = bodies
        records["mnemonics"], records["whole_instructions"] = np.hsplit(shortened(least, np.uint8), 2)
        text, width = records.tobytes().hex(), 2 * RECORD.itemsize
        sketches = [text[start : start + width] for start in range(0, len(text), width)]

        def of_functions(values: Sequence[str]) -> list[str | None]:
            return [None if group.linkage == "nameless" else values[group.leader] for group in groups]

        return {
            SKETCH: of_functions(sketches),
            **({REFERENCES: of_functions(references)} if references else {}),
        }

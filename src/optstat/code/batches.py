"""Decode some spans of code together, and count their bytes and their instructions."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from optstat.code.containers.image import Image
from optstat.code.decode.inline_data import find_inline_data
from optstat.code.decode.instructions import (
    Body,
    Flow,
    Instructions,
    InstructionSet,
    Integers,
    References,
    WithPools,
)
from optstat.code.decode.op_counts import Tally, tally
from optstat.code.decode.rules import Rules
from optstat.code.functions.call_graph import Calls
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.fingerprint import Links, outward
from optstat.code.hashing.sketches import Meanings, least_features_of
from optstat.model.cores import split_by_size

# This many bytes are decoded at a time, so that the columns of one batch stay in the CPU's cache.
_BATCH_BYTES = 1 << 19


@dataclass(frozen=True)
class Batch:
    """A Batch holds what decoding some spans gave. Each array of `counts` has an entry for each span."""

    counts: dict[str, Integers]
    ops: Tally
    least_features: np.ndarray  # what the sketch of each span is made from
    links: Links  # only the references of spans with a name, since no others are hashed
    calls: Calls
    addresses: Integers  # those that the code may use as data
    meanings: Meanings | None  # for WebAssembly, whose code holds no addresses and is hashed at once


def batches_of(spans: Sequence[CodeSpan]) -> list[slice]:
    """Split the spans into consecutive batches of about 512 KiB of code each."""
    return split_by_size([span.size for span in spans], _BATCH_BYTES)


class BatchDecoder:
    """A BatchDecoder decodes batches of the `spans` of one image, whose relocations are sorted by site.

    With `by_mnemonic`, the instructions are also counted for each mnemonic.
    """

    def __init__(
        self, image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], *, by_mnemonic: bool
    ) -> None:
        self._image, self._isa, self._by_mnemonic = image, isa, by_mnemonic
        self._sites = np.array([relocation.site for relocation in image.relocations], np.int64)
        self._marked_data = sorted(image.data_in_code)
        self._wasm = None
        if image.container == "wasm":
            from optstat.code.hashing.wasm_hashes import WasmHashes

            self._wasm = WasmHashes(isa, spans)

    def decode(self, body: Body, first_span: int) -> Batch:
        """Decode the spans in `body`. In the counts by mnemonic, they are numbered from `first_span` on."""
        isa = self._isa
        instructions, links = decode_body(self._image, isa, body, self._sites, self._marked_data)
        sizes = _true_sizes(body, instructions)
        ops = _tally(body, sizes, instructions, isa.rules, self._by_mnemonic, first_span)
        counts = _byte_counts(body, sizes, instructions, isa) | ops.counts
        if self._wasm:  # Its stack is ordinary memory, and an access does not show that it is to that.
            del counts["stack_ops"]
        references = links.references
        owners = body.span_at(references.instruction)
        return Batch(
            counts,
            ops,
            least_features_of(body, instructions, isa.rules, links.fields),
            links
            if body.is_named.all()
            else replace(links, references=references.take(body.is_named[owners])),
            (references.instruction + (body.addresses - body.starts)[owners], references.target),
            links.addresses(),
            self._wasm.of(body, instructions, links) if self._wasm else None,
        )


def decode_body(
    image: Image, isa: InstructionSet, body: Body, sites: Integers, data: list[tuple[int, int]]
) -> tuple[Instructions, Links]:
    """Decode the code in `body`, and return its instructions and the addresses that they refer to.

    The second result has the relocations in this code, and the addresses in instructions that depend on where
    the linker put things. `sites[i]` is the address that `image.relocations[i]` patches, and `sites` is
    sorted. `data` has sorted (start, end) ranges of addresses that hold data. Those ranges are not decoded,
    and neither is any other data that turns up among the instructions.
    """
    first, last = np.searchsorted(sites, [body.addresses, body.addresses + body.sizes])
    per_span = last - first
    rows = np.repeat(first - (per_span.cumsum() - per_span), per_span) + np.arange(per_span.sum())
    offsets = sites[rows] + np.repeat(body.starts - body.addresses, per_span)

    is_relocated = np.zeros(len(body.bytes) if len(offsets) else 0, bool)
    is_relocated[offsets] = True

    def decode(known_data: list[tuple[int, int]]) -> tuple[Instructions, References]:
        instructions = isa.decode(body, _runs(body, known_data))
        references = isa.references(image, body, instructions)
        if len(offsets):  # A relocation overrides the address that is encoded at its site.
            references = references.take(~is_relocated[references.field])
        return instructions, references

    instructions, references = decode(data)
    if not isinstance(isa, WithPools) and (unmarked := find_inline_data(body, instructions, references)):
        instructions, references = decode(sorted(data + unmarked))

    relocations = [image.relocations[row] for row in rows.tolist()]
    if isinstance(isa, WithPools) and any(relocation.from_site for relocation in relocations):
        distances = isa.relocation_distances(body, instructions, offsets)
    else:
        ends = np.append(instructions.offset + instructions.length, 0)
        holder = np.searchsorted(instructions.offset, offsets, side="right") - 1
        distances = np.maximum(ends[holder] - offsets, 0)
    return instructions, Links(outward(body, references), relocations, offsets, distances)


def _runs(body: Body, data: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the parts of the code in `body` to decode, as (start, end) offsets in `body`.

    That is all of the code except `data`, a sorted list of (start, end) ranges of addresses that hold data.
    """
    whole = list(zip(body.starts.tolist(), body.ends.tolist(), strict=True))
    if not data:
        return whole
    runs = []
    for span, (start, end) in zip(body.spans, whole, strict=True):
        shift = start - span.address
        first = max(bisect_left(data, (span.address,)) - 1, 0)
        for low, high in data[first : bisect_left(data, (span.end,))]:
            if low + shift > start:
                runs.append((start, low + shift))
            start = max(start, high + shift)
        if start < end:
            runs.append((start, end))
    return runs


def _tally(
    body: Body, sizes: Integers, instructions: Instructions, rules: Rules, by_mnemonic: bool, first_span: int
) -> Tally:
    """Count the instructions of each function in `body`, in total and by the categories of `rules`.

    Only the first `sizes[i]` bytes of function i are counted. Padding and invalid instructions are skipped.
    With `by_mnemonic`, the result also has a count for each function and mnemonic. In those counts, function
    i has the number `first_span + i`.
    """
    is_skipped = (instructions.flow == Flow.PADDING) | (instructions.flow == Flow.UNDECODED)
    counts = np.diff(np.searchsorted(instructions.offset, body.ends), prepend=0)
    if (sizes != body.sizes).any():
        is_skipped |= instructions.offset >= np.repeat(body.starts + sizes, counts)
    ops = np.where(is_skipped, rules.nothing, instructions.op)
    return tally(rules, ops, counts, by_mnemonic=by_mnemonic, first_piece=first_span)


def _byte_counts(
    body: Body, sizes: Integers, instructions: Instructions, isa: InstructionSet
) -> dict[str, Integers]:
    """Return the arrays `code_bytes`, `padding_bytes` and `undecoded_bytes`, with an entry for each span.

    `code_bytes` is `sizes` itself. The other two say how many of the first `sizes[i]` bytes of span i are
    no-ops, and how many could not be decoded. Code with literal pools also gets `pool_bytes`.
    """
    first, last = np.searchsorted(instructions.offset, [body.starts, body.starts + sizes])

    def bytes_where(condition: np.ndarray) -> Integers:
        rows = np.flatnonzero(condition)
        running = np.concatenate([[0], instructions.length[rows].cumsum(dtype=np.int64)])
        return np.asarray(running[np.searchsorted(rows, last)] - running[np.searchsorted(rows, first)])

    flow = instructions.flow
    running = np.concatenate([[0], instructions.length.cumsum(dtype=np.int64)])
    return {
        "code_bytes": sizes,
        "padding_bytes": bytes_where(flow == Flow.PADDING),
        "undecoded_bytes": sizes - (running[last] - running[first]) + bytes_where(flow == Flow.UNDECODED),
        **({"pool_bytes": bytes_where(flow == Flow.DATA)} if isinstance(isa, WithPools) else {}),
    }


def _true_sizes(body: Body, instructions: Instructions) -> Integers:
    """Return the size in bytes of each function in `body`, with guessed sizes corrected.

    If the file gives no size for a function, the guess is the distance to the next function. The padding at
    the end of such a function is subtracted here. All other sizes are returned unchanged.
    """
    sizes = body.sizes.copy()
    for index, span in enumerate(body.spans):
        if span.size_from == "estimated":
            start, end = int(body.starts[index]), int(body.ends[index])
            first, last = np.searchsorted(instructions.offset, [start, end]).tolist()
            for row in range(last - 1, first, -1):
                is_at_end = instructions.offset[row] + instructions.length[row] == end
                if not is_at_end or instructions.flow[row] not in (Flow.PADDING, Flow.FILLER):
                    break
                end = int(instructions.offset[row])
            sizes[index] = end - start
    return sizes

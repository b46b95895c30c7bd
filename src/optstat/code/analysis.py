"""Measure every span of code in an Image: its size, its instructions and its hash."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.image import GLOBAL_SCOPE, Image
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
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.code.hashing.arm_targets import ArmTargets
from optstat.code.hashing.fingerprint import Links, hash_spans, outward
from optstat.code.hashing.sketches import Sketches
from optstat.code.hashing.targets import Targets
from optstat.model.text.wording import numbered

# This many bytes are decoded at a time, so that the columns of one batch stay in the CPU's cache.
_BATCH_BYTES = 1 << 19


@dataclass
class Analysis:
    """An Analysis holds what was measured of the spans of one Image.

    `hashes` and each array of `counts` have an entry for every span. A metric that could not be measured is
    not in `counts`. `calls` and `tallies` have an entry for each batch of spans that was decoded together.
    """

    spans: list[CodeSpan]
    counts: dict[str, Integers]
    hashes: list[int | None]
    calls: list[Calls] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    sketches: Sketches = field(default_factory=Sketches)


def analyse(image: Image, isa: InstructionSet | None, *, by_mnemonic: bool) -> Analysis:
    """Find the spans of code in a binary, and measure the size, instruction counts and hash of each.

    A span is a function's main body, or a part that the compiler split off. `isa` decodes the instructions;
    with None, only the sizes are measured. With `by_mnemonic`, the instructions are also counted for each
    mnemonic. As a side effect, the image's relocations are sorted in place.
    """
    spans = find_spans(image)
    if isa is None or not spans:
        return Analysis(
            spans, {"code_bytes": np.array([span.size for span in spans], np.int64)}, [None] * len(spans)
        )

    image.relocations.sort(key=lambda relocation: relocation.site)
    sites = np.array([relocation.site for relocation in image.relocations], np.int64)
    marked_data = sorted(image.data_in_code)
    batches = []
    sketches = Sketches()
    wasm = None
    if image.container == "wasm":
        from optstat.code.hashing.wasm_hashes import WasmHashes

        wasm = WasmHashes(isa, spans)
    hashes: list[int | None] = []
    for first, batch in _batches(spans):
        body = Body(batch)
        instructions, links = decode_body(image, isa, body, sites, marked_data)
        sketches.add_code(body, instructions, isa.rules, links.fields)
        sizes = _true_sizes(body, instructions)
        ops = _tally(body, sizes, instructions, isa.rules, by_mnemonic, first)
        batches.append(_Batch(body, _byte_counts(body, sizes, instructions, isa) | ops.counts, links, ops))
        hashes += wasm.of(body, instructions, links, sketches) if wasm else [None] * len(batch)
    counts = {name: np.concatenate([batch.counts[name] for batch in batches]) for name in batches[0].counts}
    if wasm:  # Its stack is ordinary memory, and an access does not show that it is to that.
        del counts["stack_ops"]
    calls = [
        (batch.body.address_at(batch.links.references.instruction), batch.links.references.target)
        for batch in batches
    ]
    if isa.can_hash(image):
        targets = targets_of(
            image, isa, spans, chain.from_iterable(batch.links.addresses() for batch in batches)
        )
        hashes = [
            digest
            for batch in batches
            for digest in hash_spans(batch.body, batch.counts["code_bytes"], batch.links, targets, sketches)
        ]
    return Analysis(spans, counts, hashes, calls, [batch.ops for batch in batches], sketches)


def targets_of(
    image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], referenced: Iterable[int]
) -> Targets:
    """Return the Targets that describes the addresses of this image."""
    return (ArmTargets if image.architecture == "arm" else Targets)(image, isa, spans, referenced)


def address_bits(image: Image, isa: InstructionSet) -> dict[int, NDArray[np.uint8]]:
    """Return a mask for each span of code in a linked file, by the span's address.

    It has a byte for each byte of code, with those bits set that may change when the linker moves things.
    """
    masks = {}
    for _, batch in _batches(find_spans(image)):
        body = Body(batch)
        references = decode_body(image, isa, body, np.empty(0, np.int64), sorted(image.data_in_code))[
            1
        ].references
        bits = np.zeros_like(body.bytes)
        for byte in range(4):
            bits[references.field + byte] |= (references.mask >> 8 * byte).astype(np.uint8)
        for span, start, end in zip(batch, body.starts.tolist(), body.ends.tolist(), strict=True):
            masks[span.address] = bits[start:end]
    return masks


def ops_of(image: Image, isa: InstructionSet, names: Iterable[str]) -> list[tuple[str, bytes]]:
    """Return the name of each of these functions in a linked file, and a record of its instructions.

    The record has each instruction's length and mnemonic, and none of its operands.
    """
    wanted, records = set(names), []
    for span in find_spans(image):
        if found := wanted.intersection(symbol.name for symbol in span.symbols):
            data = sorted(image.data_in_code)
            instructions, _ = decode_body(image, isa, Body([span]), np.empty(0, np.int64), data)
            records.append((min(found), instructions.length.tobytes() + instructions.op.tobytes()))
    return records


@dataclass(frozen=True)
class _Batch:
    """A _Batch holds the results for some spans that were decoded together."""

    body: Body
    counts: dict[str, Integers]
    links: Links
    ops: Tally


def _batches(spans: list[CodeSpan]) -> Iterator[tuple[int, list[CodeSpan]]]:
    """Split the spans into consecutive batches of about 512 KiB of code each.

    For each batch, yield the index in `spans` of its first span, and the list of its spans.
    """
    first = size = 0
    for index, span in enumerate(spans, 1):
        size += span.size
        if size >= _BATCH_BYTES or index == len(spans):
            yield first, spans[first:index]
            first, size = index, 0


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

    def decode(known_data: list[tuple[int, int]]) -> tuple[Instructions, References]:
        instructions = isa.decode(body, _runs(body, known_data))
        references = isa.references(image, body, instructions)
        if len(offsets):  # A relocation overrides the address that is encoded at its site.
            references = references.take(~np.isin(references.field, offsets))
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
        running = np.concatenate([[0], np.where(condition, instructions.length, 0).cumsum(dtype=np.int64)])
        return np.asarray(running[last] - running[first])

    flow = instructions.flow
    return {
        "code_bytes": sizes,
        "padding_bytes": bytes_where(flow == Flow.PADDING),
        "undecoded_bytes": sizes - bytes_where(flow != Flow.UNDECODED),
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


def source_names(image: Image, analysis: Analysis, groups: Sequence[SymbolGroup]) -> dict[int, str]:
    """Return a unique name for each source file that has static functions in a linked binary.

    The keys are indexes into `image.sources`. Two files called `util.c` get the names `util.c` and
    `util.c#2`, and which gets which does not depend on the order of linking. `groups[i]` is the function that
    the code `analysis.spans[i]` belongs to.
    """
    scopes = sorted({group.scope for group in groups} - {GLOBAL_SCOPE})
    repeats = Counter(image.sources[scope] for scope in scopes)
    statics: dict[int, set[str]] = {scope: set() for scope in scopes if repeats[image.sources[scope]] > 1}
    if statics:
        # Two sources of one name are told apart by the global functions that use their statics.
        users: dict[int, set[str]] = {scope: set() for scope in statics}
        starts = np.array([span.address for span in analysis.spans], np.int64)
        is_ambiguous = np.array([group.scope in statics for group in groups])
        for group in groups:
            if group.scope in statics:
                statics[group.scope].add(group.name)
        for sites, targets in analysis.calls:
            caller, callee = (np.searchsorted(starts, side, side="right") - 1 for side in (sites, targets))
            hits = is_ambiguous[callee] & (starts[callee] == targets)
            for user, used in zip(caller[hits].tolist(), callee[hits].tolist(), strict=True):
                if groups[user].scope == GLOBAL_SCOPE:
                    users[groups[used].scope].add(groups[user].name)
        scopes.sort(key=lambda scope: (sorted(users.get(scope, ())), sorted(statics.get(scope, ()))))
    return dict(zip(scopes, numbered([image.sources[scope] for scope in scopes]), strict=True))

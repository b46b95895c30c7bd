"""Measure the spans of code in an Image: the size, the instructions and the hash of each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from optstat.code.batches import Batch, BatchDecoder, batches_of, decode_body
from optstat.code.containers.image import GLOBAL_SCOPE, Content, Image
from optstat.code.decode.instructions import Body, InstructionSet, Integers
from optstat.code.functions.call_graph import Calls
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.code.hashing.arm_targets import ArmTargets
from optstat.code.hashing.fingerprint import hash_spans
from optstat.code.hashing.sketches import Meanings, sketch_columns
from optstat.code.hashing.targets import Targets
from optstat.code.parsing import have_same_symbols
from optstat.model.cores import map_on_cores
from optstat.model.text.wording import numbered

# A jump table ends where the next one starts, so a function's neighbours must be decoded with it.
_NEIGHBOURHOOD_BYTES = 1 << 16
_Kept = TypeVar("_Kept")


@dataclass(frozen=True)
class Analysis:
    """An Analysis holds what was measured of the spans of one Image.

    Each array of `counts` has an entry for every span, and a metric that could not be measured is absent.
    `batches` and `meanings` have an entry for each batch of spans, or are empty if nothing was decoded or
    hashed.
    """

    image: Image
    spans: Sequence[CodeSpan]
    counts: dict[str, Integers]
    batches: Sequence[Batch] = ()
    meanings: Sequence[Meanings] = ()

    @property
    def hashes(self) -> list[int | None]:
        """The hash of each span, or None where it has none."""
        return [digest for each in self.meanings for digest in each.hashes] or [None] * len(self.spans)

    @property
    def calls(self) -> list[Calls]:
        """The addresses that the instructions of each batch refer to."""
        return [batch.calls for batch in self.batches]

    def columns(self, groups: Sequence[SymbolGroup]) -> dict[str, list[Any]]:
        """Return the columns of hashes, sketches and counts. `groups[i]` is the function of span i."""
        sketches = sketch_columns([batch.least_features for batch in self.batches], self.meanings, groups)
        return {
            "hash": self.hashes,
            **sketches,
            **{name: each.tolist() for name, each in self.counts.items()},
        }


def analyse(
    image: Image,
    isa: InstructionSet | None,
    spans: Sequence[CodeSpan],
    *,
    by_mnemonic: bool = False,
    jobs: int = 1,
    earlier: Analysis | None = None,
    all_spans: Sequence[CodeSpan] | None = None,
) -> Analysis:
    """Measure the size, the instruction counts and the hash of each span of code, on up to `jobs` cores.

    `isa` decodes the instructions; with None, only the sizes are measured. With `by_mnemonic`, they are also
    counted for each mnemonic. `all_spans` has those of the whole image, if `spans` has only some.

    What the `earlier` analysis of another file found is taken over, where the two are sure to agree. As a
    side effect, the image's relocations are sorted in place.
    """
    if isa is None or not spans:
        return Analysis(image, spans, {"code_bytes": np.array([span.size for span in spans], np.int64)})
    image.relocations.sort(key=lambda relocation: relocation.site)
    parts = batches_of(spans)
    twin = earlier if earlier and earlier.batches and have_same_symbols(earlier.image, image) else None
    changed = [
        place for place, part in enumerate(parts) if not twin or _differ(twin.spans[part], spans[part])
    ]
    decoder = BatchDecoder(image, isa, all_spans or spans, by_mnemonic=by_mnemonic)
    fresh = map_on_cores(
        lambda place: decoder.decode(Body(spans[parts[place]]), parts[place].start), changed, jobs, "decoding"
    )
    batches = _updated(twin.batches if twin else (), changed, fresh)
    counts = {name: np.concatenate([batch.counts[name] for batch in batches]) for name in batches[0].counts}
    if not isa.can_hash(image):
        meanings = [batch.meanings for batch in batches if batch.meanings]
        return Analysis(image, spans, counts, batches, meanings)

    if not twin or not _mean_the_same(twin, image, batches, changed):
        changed = list(range(len(parts)))
    referenced = np.concatenate([batch.addresses for batch in batches])
    targets = targets_of(image, isa, all_spans or spans, referenced.tolist())

    def hashed(place: int) -> Meanings:
        batch = batches[place]
        return hash_spans(Body(spans[parts[place]]), batch.counts["code_bytes"], batch.links, targets)

    meanings = _updated(
        twin.meanings if twin else (), changed, map_on_cores(hashed, changed, jobs, "hashing")
    )
    return Analysis(image, spans, counts, batches, meanings)


def true_sizes(image: Image, isa: InstructionSet | None, spans: Sequence[CodeSpan], jobs: int) -> Analysis:
    """Measure only the size of each span. That takes decoding just where the file does not give the size."""
    sizes = np.array([span.size for span in spans], np.int64)
    unsized = [index for index, span in enumerate(spans) if span.size_from == "estimated"]
    if isa and unsized:
        chosen = [spans[index] for index in unsized]
        decoder = BatchDecoder(image, isa, spans, by_mnemonic=False)

        def sizes_in(part: slice) -> Integers:
            return decoder.decode(Body(chosen[part]), part.start).counts["code_bytes"]

        sizes[unsized] = np.concatenate(map_on_cores(sizes_in, batches_of(chosen), jobs, "decoding"))
    return Analysis(image, spans, {"code_bytes": sizes})


def columns_of_some(
    image: Image, isa: InstructionSet, spans: Sequence[CodeSpan], wanted: Sequence[int]
) -> dict[str, list[Any]]:
    """Return the columns of hashes and counts, with values only for the spans with the indexes `wanted`."""
    starts = np.array([span.address for span in spans], np.int64)
    is_near = np.zeros(len(spans), bool)
    for span in map(spans.__getitem__, wanted):
        first, last = np.searchsorted(
            starts, [span.address - _NEIGHBOURHOOD_BYTES, span.end + _NEIGHBOURHOOD_BYTES]
        )
        is_near[first:last] = True
    near = np.flatnonzero(is_near).tolist()
    analysis = analyse(image, isa, [spans[index] for index in near], all_spans=spans)
    measured = {"hash": analysis.hashes, **{name: each.tolist() for name, each in analysis.counts.items()}}
    columns: dict[str, list[Any]] = {name: [None] * len(spans) for name in measured}
    for index, place in zip(wanted, np.searchsorted(near, wanted).tolist(), strict=True):
        for name, values in measured.items():
            columns[name][index] = values[place]
    return columns


def _differ(old: Sequence[CodeSpan], new: Sequence[CodeSpan]) -> bool:
    """Return whether two runs of spans at the same addresses differ in a byte of their code or its gaps."""
    if old[0].section is not old[-1].section:
        return Body(old).code != Body(new).code
    start = old[0].address - old[0].section.address
    end = max(span.address + span.size for span in old) - old[0].section.address
    return not _are_equal(old[0].section.data[start:end], new[0].section.data[start:end])


def _mean_the_same(twin: Analysis, image: Image, batches: Sequence[Batch], changed: Sequence[int]) -> bool:
    """Return whether each address means the same in an image as in its twin, whose `changed` batches differ.

    A meaning rests on the constants, the stubs and the slots, on data among the code, and on the addresses
    that any code refers to.
    """
    sections = list(zip(twin.image.sections, image.sections, strict=True))
    read = [
        (old.data, new.data)
        for old, new in sections
        if new.content in (Content.CONSTANT, Content.STUBS, Content.SLOTS)
    ]
    read += [
        (old.data[start - old.address : end - old.address], new.data[start - old.address : end - old.address])
        for old, new in sections
        for start, end in (image.data_in_code if new.content is Content.CODE else ())
        if old.address <= start < old.address + old.size
    ]
    return (
        bool(twin.meanings)
        and all(_are_equal(old, new) for old, new in read)
        and all(np.array_equal(twin.batches[place].addresses, batches[place].addresses) for place in changed)
    )


def _are_equal(old: memoryview, new: memoryview) -> bool:
    """Return whether two stretches of bytes are equal, many times faster than `==` on memoryviews does."""
    return np.array_equal(np.frombuffer(old, np.uint8), np.frombuffer(new, np.uint8))


def _updated(earlier: Sequence[_Kept], places: Sequence[int], fresh: Sequence[_Kept]) -> list[_Kept]:
    """Return the `earlier` results, with the `fresh` ones at these places."""
    by_place = dict(enumerate(earlier)) | dict(zip(places, fresh, strict=True))
    return [by_place[place] for place in range(len(by_place))]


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
    spans = find_spans(image)
    for part in batches_of(spans):
        body = Body(batch := spans[part])
        _, links = decode_body(image, isa, body, np.empty(0, np.int64), sorted(image.data_in_code))
        references = links.references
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

"""code_hash: a function's bytes with every address replaced by what it means."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from optstat.code.image import Image, Relocation
from optstat.code.listing import Body, Integers, References, Use
from optstat.code.targets import UNKNOWN, Targets

# Raise this whenever the same code could get another hash: stored Runs keep their old ones.
_SCHEME_VERSION = 1
# The C runtime's functions take the addresses of markers between sections, which any variable may share.
_MARKER_USERS = (
    "register_tm_clones",
    "deregister_tm_clones",
    "frame_dummy",
    "__do_global_dtors_aux",
    "call_fini",
)


def hash_scheme(image: Image) -> str:
    """Each form names other things, so the same function hashes differently in each."""
    return f"{image.container}-{image.form}-{_SCHEME_VERSION}"


@dataclass(frozen=True)
class Links:
    """All that leads out of the spans of one Body."""

    references: References
    relocations: list[Relocation]
    relocation_offsets: Integers
    relocation_distances: Integers  # from the site to the end of its instruction

    def addresses(self) -> Iterator[int]:
        yield from np.unique(self.references.target[self.references.use != Use.BRANCH]).tolist()
        for relocation, distance in zip(self.relocations, self.relocation_distances.tolist(), strict=True):
            if relocation.base_is_section:
                yield relocation.base + relocation.addend + distance * relocation.from_site


def outward(body: Body, references: References) -> References:
    """The references that change when a function or its neighbours move."""
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    return references.take(~references.is_relative | (position < 0) | (position >= body.sizes[owner]))


def hash_spans(body: Body, sizes: Integers, links: Links, targets: Targets) -> list[int | None]:
    """One hash for each span that has a name, over its first `sizes` bytes."""
    is_named = np.array([bool(span.symbols) for span in body.spans])
    references = links.references.take(is_named[body.span_at(links.references.instruction)])
    meanings = _reference_meanings(body, references, targets)
    references = references.take(np.array([meaning is not None for meaning in meanings], bool))

    masked = body.bytes.copy()
    for byte in range(4):
        masked[references.field + byte] &= ~(references.mask >> 8 * byte).astype(np.uint8)
    owners = body.span_at(links.relocation_offsets).tolist()
    for relocation, offset, distance, owner in zip(
        links.relocations,
        links.relocation_offsets.tolist(),
        links.relocation_distances.tolist(),
        owners,
        strict=True,
    ):
        if relocation.width:
            masked[offset : offset + relocation.width] = 0
        meanings.append(targets.of_relocation(relocation, distance, Use.ADDRESS, body.spans[owner]))

    token = cache(lambda meaning: xxh3_64_intdigest(meaning.encode()))
    fields = np.concatenate([references.field, links.relocation_offsets])
    order = np.argsort(fields, kind="stable")
    tokens = np.array([token(meaning) for meaning in meanings if meaning is not None], np.uint64)[order]
    fields = fields[order]
    placed = np.column_stack([(fields - body.starts[body.span_at(fields)]).astype(np.uint64), tokens]).astype(
        "<u8"
    )
    bounds = np.searchsorted(fields, [body.starts, body.ends]).T.tolist()

    hashes: list[int | None] = []
    for named, start, size, (first, last) in zip(
        is_named.tolist(), body.starts.tolist(), sizes.tolist(), bounds, strict=True
    ):
        if named:
            digest = xxh3_64(masked[start : start + size].data)
            digest.update(placed[first:last].tobytes())
        hashes.append(digest.intdigest() if named else None)
    return hashes


def _reference_meanings(body: Body, references: References, targets: Targets) -> list[str | None]:
    """None for a number that turns out to be no address."""
    owners = body.span_at(references.instruction)
    columns = (references.target, references.use, references.width, references.is_relative, owners)
    known: dict[tuple[int, int, int], str] = {}
    meanings: list[str | None] = []
    for target, use, width, is_relative, index in zip(*(column.tolist() for column in columns), strict=True):
        owner = body.spans[index]
        is_taken = use in (Use.ADDRESS, Use.BOUND)
        if is_taken and owner.symbols[0].name in _MARKER_USERS:
            meanings.append(UNKNOWN)
        elif is_taken and not is_relative and targets.is_constant_in_disguise(target, owner):
            meanings.append(None)
        elif use == Use.BOUND:
            meanings.append(targets.of_bound(target, references.target[owners == index].tolist(), owner))
        elif owner.address <= target <= owner.end:
            meanings.append(targets.of_address(target, use, width, owner))
        else:
            meaning = known.get((target, use, width))
            if meaning is None:
                meaning = known[target, use, width] = targets.of_address(target, use, width, owner)
            meanings.append(meaning)
    return meanings

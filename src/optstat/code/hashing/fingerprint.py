"""code_hash: a function's bytes with every address replaced by what it means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from optstat.code.containers.image import Image, Relocation
from optstat.code.decode.instructions import Body, Integers, References, Use
from optstat.code.hashing.targets import UNKNOWN, Targets

# Raise this whenever the same code could get another hash: stored Runs keep their old ones.
_SCHEME_VERSION = 1
_NO_ADDRESS = 0  # the token of a number that only looked like one
_TAKEN = (Use.ADDRESS, Use.BOUND)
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
    tokens = _reference_tokens(body, references, targets)
    references, tokens = references.take(tokens != _NO_ADDRESS), tokens[tokens != _NO_ADDRESS]

    masked = body.bytes.copy()
    for byte in range(4):
        masked[references.field + byte] &= ~(references.mask >> 8 * byte).astype(np.uint8)
    columns = (links.relocation_offsets, links.relocation_distances, body.span_at(links.relocation_offsets))
    relocated = []
    for relocation, offset, distance, owner in zip(
        links.relocations, *(c.tolist() for c in columns), strict=True
    ):
        if relocation.width:
            masked[offset : offset + relocation.width] = 0
        relocated.append(_token(targets.of_relocation(relocation, distance, Use.ADDRESS, body.spans[owner])))

    fields = np.concatenate([references.field, links.relocation_offsets])
    order = np.argsort(fields, kind="stable")
    tokens = np.concatenate([tokens, np.array(relocated, np.uint64)])[order]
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


def _reference_tokens(body: Body, references: References, targets: Targets) -> NDArray[np.uint64]:
    owners = body.span_at(references.instruction)
    position = references.target - body.addresses[owners]
    # A callee or an operand elsewhere means the same in every function, so it is worked out once.
    is_own = (position >= 0) & (position <= body.sizes[owners])
    depends_on_owner = is_own | ~np.isin(references.use, (Use.BRANCH, Use.ACCESS))
    manner = (references.use << 16 | references.width) << 32 | (owners + 1) * depends_on_owner
    order = np.lexsort((manner, references.target))
    is_first = np.diff(manner[order], prepend=-1).astype(bool) | np.diff(
        references.target[order], prepend=-1
    ).astype(bool)

    def token(target: int, use: int, width: int, is_relative: bool, index: int) -> int:
        owner, is_taken = body.spans[index], use in _TAKEN
        if is_taken and owner.symbols[0].name in _MARKER_USERS:
            return _token(UNKNOWN)
        if is_taken and not is_relative and targets.is_constant_in_disguise(target, owner):
            return _NO_ADDRESS
        if use == Use.BOUND:
            return _token(targets.of_bound(target, references.target[owners == index].tolist(), owner))
        return _token(targets.of_address(target, use, width, owner))

    columns = (references.target, references.use, references.width, references.is_relative, owners)
    distinct = np.array(
        list(map(token, *(column[order[is_first]].tolist() for column in columns))), np.uint64
    )
    tokens = np.empty(len(order), np.uint64)
    tokens[order] = distinct[is_first.cumsum() - 1]
    return tokens


def _token(meaning: str) -> int:
    return xxh3_64_intdigest(meaning.encode())

"""Compute `code_hash`: the hash of a function's bytes, with every address replaced by what it means."""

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
_NO_ADDRESS = 0  # This is the token of a number that only looked like an address.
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
    """Return a label for the way in which the image's code is hashed, such as `elf-object-1`.

    It has the file format, the form of the file (object, linked or stripped), and the version of the
    algorithm. The same function hashes differently under different labels, so two hashes can be compared only
    if their labels are equal.
    """
    return f"{image.container}-{image.form}-{_SCHEME_VERSION}"


@dataclass(frozen=True)
class Links:
    """A Links holds all that leads out of the spans of one Body: encoded addresses, and relocations."""

    references: References
    relocations: list[Relocation]
    relocation_offsets: Integers  # The offset of each relocation's site in the Body.
    relocation_distances: Integers  # The bytes from each site to the end of its instruction.

    def addresses(self) -> Iterator[int]:
        """Yield the addresses that the code may use as data. They mark where unnamed constants start.

        An address is yielded if an instruction other than a jump or call refers to it, or if a relocation
        points at it by section and offset. The same address may be yielded more than once.
        """
        yield from np.unique(self.references.target[self.references.use != Use.BRANCH]).tolist()
        for relocation, distance in zip(self.relocations, self.relocation_distances.tolist(), strict=True):
            if relocation.base_is_section:
                yield relocation.target(distance)


def outward(body: Body, references: References) -> References:
    """Return the rows of `references` whose instruction bytes can change when the linker moves things.

    A PC-relative reference within one contiguous piece of code, such as a jump inside a function, never
    changes. Such rows are dropped, and all others are kept.
    """
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    return references.take(~references.is_relative | (position < 0) | (position >= body.sizes[owner]))


def hash_spans(body: Body, sizes: Integers, links: Links, targets: Targets) -> list[int | None]:
    """Return a hash of each span of code in `body` that stays the same when code or data is moved.

    Only the first `sizes[i]` bytes of span i are hashed, and a span without a symbol gets None. `links` says
    where the code holds addresses. Each address is blanked out, and the description that `targets` gives of
    it, such as `table+8`, is hashed in its place.
    """
    is_named = np.array([bool(span.symbols) for span in body.spans])
    references = links.references.take(is_named[body.span_at(links.references.instruction)])
    tokens = _reference_tokens(body, references, targets)
    is_address = tokens != _NO_ADDRESS
    references, tokens = references.take(is_address), tokens[is_address]

    masked = body.bytes.copy()
    for byte in range(4):
        masked[references.field + byte] &= ~(references.mask >> 8 * byte).astype(np.uint8)
    columns = (links.relocation_offsets, links.relocation_distances, body.span_at(links.relocation_offsets))
    relocated = []
    for relocation, offset, distance, owner in zip(
        links.relocations, *(column.tolist() for column in columns), strict=True
    ):
        if relocation.width:
            masked[offset : offset + relocation.width] = 0
        relocated.append(_token(targets.of_relocation(relocation, distance, Use.ADDRESS, body.spans[owner])))

    fields = np.concatenate([references.field, links.relocation_offsets])
    order = np.argsort(fields, kind="stable")
    tokens = np.concatenate([tokens, np.array(relocated, np.uint64)])[order]
    fields = fields[order]
    positions = (fields - body.starts[body.span_at(fields)]).astype(np.uint64)
    placed = np.column_stack([positions, tokens]).astype("<u8")
    bounds = np.searchsorted(fields, [body.starts, body.ends]).T.tolist()

    hashes: list[int | None] = []
    for named, start, size, (first, last) in zip(
        is_named.tolist(), body.starts.tolist(), sizes.tolist(), bounds, strict=True
    ):
        if named:
            digest = xxh3_64(masked[start : start + size].data)
            digest.update(placed[first:last].tobytes())
            hashes.append(digest.intdigest())
        else:
            hashes.append(None)
    return hashes


def _reference_tokens(body: Body, references: References, targets: Targets) -> NDArray[np.uint64]:
    """Return for each reference a 64-bit hash of a description of its target, such as `table+8`.

    `targets` gives the descriptions, which do not depend on addresses. The entry is 0 for a reference that
    turns out to be a plain number, and no address.
    """
    owners = body.span_at(references.instruction)
    position = references.target - body.addresses[owners]
    # A callee or an operand elsewhere means the same in every function, so it is worked out once.
    is_inside_owner = (position >= 0) & (position <= body.sizes[owners])
    depends_on_owner = is_inside_owner | ~np.isin(references.use, (Use.BRANCH, Use.ACCESS))
    manner = (references.use << 16 | references.width) << 32 | np.where(depends_on_owner, owners + 1, 0)
    order = np.lexsort((manner, references.target))
    is_first = (np.diff(manner[order], prepend=-1) != 0) | (
        np.diff(references.target[order], prepend=-1) != 0
    )

    def token(target: int, use: int, width: int, is_relative: bool, index: int) -> int:
        owner = body.spans[index]
        is_taken = use in _TAKEN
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
    """Return the 64-bit hash of the text that describes an address."""
    return xxh3_64_intdigest(meaning.encode())

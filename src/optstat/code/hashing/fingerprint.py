"""Compute `code_hash`: the hash of a function's bytes, with every address replaced by what it means."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from optstat.code.containers.image import Image, Relocation
from optstat.code.decode.instructions import Body, Integers, References, Use, signed
from optstat.code.hashing.sketches import Meanings, reference_id
from optstat.code.hashing.targets import UNKNOWN, Targets

# Raise a format's number whenever the same code could get another hash: stored Runs keep their old ones.
_SCHEME_VERSIONS = {"elf": 1, "macho": 1, "coff": 2, "pe": 1, "wasm": 1}
_NO_ADDRESS = ""  # This is the meaning of a number that only looked like an address.
# A meaning that names its target, such as `table+8=HASH` or `[puts+0]@9`.
_NAMED = re.compile(r"\[?((?:[^+]++|\+(?!-?\d))++)(\+.*)", re.DOTALL)
_TELLS_NOTHING = re.compile(rf"\[?(?:\.\+|cases\[|{re.escape(UNKNOWN)}(?:$|[]+@]))")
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
    return f"{image.container}-{image.form}-{_SCHEME_VERSIONS[image.container]}"


@dataclass(frozen=True)
class Links:
    """A Links holds all that leads out of the spans of one Body: encoded addresses, and relocations."""

    references: References
    relocations: list[Relocation]
    relocation_offsets: Integers  # The offset of each relocation's site in the Body.
    relocation_distances: Integers  # The bytes from each site to the end of its instruction.

    @property
    def fields(self) -> Integers:
        """The offset in the Body of each field that holds an address."""
        return np.concatenate([self.references.field, self.relocation_offsets])

    def addresses(self) -> Integers:
        """Return the addresses that the code may use as data. They mark where unnamed constants start.

        Those are what an instruction other than a jump or call refers to, and what a relocation points at by
        section and offset. The same address may occur more than once.
        """
        distances = self.relocation_distances.tolist()
        relocated = [
            signed(relocation.target(distance), 64)
            for relocation, distance in zip(self.relocations, distances, strict=True)
            if relocation.base_is_section
        ]
        encoded = self.references.target[self.references.use != Use.BRANCH]
        return np.concatenate([np.unique(encoded), np.array(relocated, np.int64)])


def outward(body: Body, references: References) -> References:
    """Return the rows of `references` whose instruction bytes can change when the linker moves things.

    A PC-relative reference within one contiguous piece of code, such as a jump inside a function, never
    changes. Such rows are dropped, and all others are kept.
    """
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    return references.take(~references.is_relative | (position < 0) | (position >= body.sizes[owner]))


def hash_spans(body: Body, sizes: Integers, links: Links, targets: Targets) -> Meanings:
    """Return a hash of each span of code in `body` that stays the same when code or data is moved.

    Only the first `sizes[i]` bytes of span i are hashed, and a span without a symbol gets None. `links` says
    where the spans with a symbol hold addresses. Each address is blanked out, and the description that
    `targets` gives of it, such as `table+8`, is hashed in its place. The result also has a second hash of
    each span, which leaves out the names in those descriptions, and the names apart from it.
    """
    references = links.references
    # Each distinct meaning gets a number, and that of _NO_ADDRESS is 0.
    numbers = {_NO_ADDRESS: 0}
    distinct, places = _reference_meanings(body, references, targets)
    meant = np.array([numbers.setdefault(meaning, len(numbers)) for meaning in distinct], np.int64)[places]
    references, meant = references.take(meant != 0), meant[meant != 0]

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
        meaning = targets.of_relocation(relocation, distance, Use.ADDRESS, body.spans[owner])
        relocated.append(numbers.setdefault(meaning, len(numbers)))

    fields = np.concatenate([references.field, links.relocation_offsets])
    order = np.argsort(fields, kind="stable")
    meant = np.concatenate([meant, np.array(relocated, np.int64)])[order]
    fields = fields[order]
    positions = (fields - body.starts[body.span_at(fields)]).astype(np.uint64)
    bounds = np.searchsorted(fields, np.append(body.starts, body.ends[-1]))
    tokens, nameless_tokens, ids = np.array(list(map(_tokens, numbers)), np.uint64)[meant].T
    placed, placed_nameless = (
        np.column_stack([positions, each]).astype("<u8").tobytes() for each in (tokens, nameless_tokens)
    )

    count, code = len(body.spans), masked.data
    hashes: list[int | None] = [None] * count
    own_ids, bodies = [0] * count, [0] * count
    named = np.flatnonzero(body.is_named)
    extents = (
        named,
        body.starts[named],
        (body.starts + sizes)[named],
        16 * bounds[named],
        16 * bounds[named + 1],
    )
    for index, start, end, first, last in zip(*(column.tolist() for column in extents), strict=True):
        digest = xxh3_64(code[start:end])
        bodies[index] = xxh3_64_intdigest(placed_nameless[first:last], digest.intdigest())
        digest.update(placed[first:last])
        hashes[index] = digest.intdigest()
        own_ids[index] = reference_id(targets.stable_name(body.spans[index].symbols[0].name))
    listed = np.flatnonzero(ids)
    return Meanings.of(hashes, own_ids, bodies, ids[listed], np.searchsorted(listed, bounds))


def _reference_meanings(body: Body, references: References, targets: Targets) -> tuple[list[str], Integers]:
    """Return descriptions of the references' targets, such as `table+8`, and the index of each reference's.

    `targets` gives the descriptions, which do not depend on addresses. A reference that turns out to be a
    plain number gets _NO_ADDRESS.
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

    def meaning(target: int, use: int, width: int, is_relative: bool, index: int) -> str:
        owner = body.spans[index]
        is_taken = use in _TAKEN
        if is_taken and owner.symbols[0].name in _MARKER_USERS:
            return UNKNOWN
        if is_taken and not is_relative and targets.is_constant_in_disguise(target, owner):
            return _NO_ADDRESS
        if use == Use.BOUND:
            return targets.of_bound(target, references.target[owners == index].tolist(), owner)
        return targets.of_address(target, use, width, owner)

    columns = (references.target, references.use, references.width, references.is_relative, owners)
    places = np.empty(len(order), np.int64)
    places[order] = is_first.cumsum() - 1
    return list(map(meaning, *(column[order[is_first]].tolist() for column in columns))), places


@lru_cache(maxsize=1 << 16)  # Most batches call the same functions.
def _tokens(meaning: str) -> tuple[int, int, int]:
    """Return the hash of the text that describes an address, its hash without any name, and its target's id.

    A constant's id follows from its contents. The id is 0 for a target that tells nothing about a function,
    which is one that is unknown or lies in the function itself.
    """
    token = xxh3_64_intdigest(meaning.encode())
    if _TELLS_NOTHING.match(meaning):
        return token, token, 0
    if named := _NAMED.match(meaning):
        return token, xxh3_64_intdigest(named[2].encode()), reference_id(named[1])
    return token, token, reference_id(meaning.partition("@")[0])

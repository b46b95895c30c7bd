"""Compute `code_hash` for WebAssembly, in which an instruction with an index is replaced by what it means.

The instruction is replaced whole, since an index takes more bytes once it passes 127 or 16,383.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from optstat.code.containers.image import Content
from optstat.code.containers.section_map import section_map
from optstat.code.containers.wasm.image import MEMORY_START
from optstat.code.containers.wasm.sections import Space
from optstat.code.decode.instructions import Body, Bytes, Flags, Instructions, InstructionSet, Integers, Use
from optstat.code.decode.isa.wasm.decoder import Wasm, holds_index
from optstat.code.decode.isa.wasm.opcodes import PROLOGUE
from optstat.code.decode.isa.wasm.text import Wording, Writer, address_in
from optstat.code.functions.names import stable_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.fingerprint import Links
from optstat.code.hashing.sketches import Meanings, reference_id
from optstat.code.hashing.targets import UNKNOWN, Targets
from optstat.code.ranges.range_map import NO_LABEL

# A pointer in constant data can look like a string of three characters, and it changes when data moves.
_STRING = re.compile(rb"[\a-\r\x1b -~\x80-\xf4]{4,4096}(?=\0)")
_KEY_BYTES = 7


class Addresses:
    """An Addresses says what the addresses in one file's instructions stand for, as Targets words it."""

    def __init__(self, isa: Wasm, spans: Sequence[CodeSpan]) -> None:
        self._image = image = isa.image
        self._targets = Targets(image, isa, spans, ()) if image.form == "object" else None
        self._constants = [section for section in image.sections if section.content is Content.CONSTANT]
        self._constant_at = section_map(self._constants)
        self._lowest_data = min(
            (each.address - MEMORY_START for each in image.sections if each.address >= MEMORY_START),
            default=MEMORY_START,
        )

    def relocated(self, body: Body, instructions: Instructions, links: Links) -> Iterator[tuple[int, str]]:
        """Yield the row of each instruction of an object that has a relocation, and what that points at."""
        rows = np.searchsorted(instructions.offset, links.relocation_offsets, side="right") - 1
        owners = body.span_at(links.relocation_offsets)
        ends = np.append(instructions.offset + instructions.length, 0)[rows]
        is_decoded = links.relocation_offsets < ends
        for relocation, row, owner, has_row in zip(
            links.relocations, rows.tolist(), owners.tolist(), is_decoded.tolist(), strict=True
        ):
            if self._targets and has_row and instructions.form[row] != PROLOGUE:
                yield row, self._targets.of_relocation(relocation, 0, Use.ADDRESS, body.spans[owner])

    def linked(self, value: int) -> str:
        """Describe a number that the linker filled in: as a function, as the hash of a string, or as "?".

        A function pointer is a slot in a table. Where the slots reach as high as the data, it may be either.
        """
        if value in self._image.function_slots:
            name = self._image.names.get((Space.FUNCTION, self._image.function_slots[value]))
            return f"{stable_name(name)}+0" if name and value < self._lowest_data else UNKNOWN
        address = MEMORY_START + value % MEMORY_START
        if (index := self._constant_at.label_at([address]).item()) != NO_LABEL:
            section = self._constants[index]
            if string := _STRING.match(section.data, address - section.address):
                return xxh3_64_hexdigest(string[0])
        return UNKNOWN


class _Meaning(NamedTuple):
    """A _Meaning is what is hashed in the place of an instruction."""

    token: int
    anonymous: int  # This is the token without the name of what the instruction refers to.
    reference: int  # This is the `reference_id` of that name, or 0.
    nameless: int  # This is the same for instructions that use the same nameless thing, and otherwise 0.


class WasmHashes:
    """A WasmHashes hashes the functions of one file, batch by batch."""

    def __init__(self, isa: InstructionSet, spans: Sequence[CodeSpan]) -> None:
        assert isinstance(isa, Wasm)
        self._isa = isa
        self._writer = Writer(isa.image, for_hash=True)
        self._addresses = Addresses(isa, spans)
        self._meanings: dict[bytes, _Meaning] = {}
        self._nameless: dict[object, int] = {None: 0}

    def of(self, body: Body, instructions: Instructions, links: Links) -> Meanings:
        """Hash the functions in `body` as `hash_spans` does, but for the nameless and partly undecoded."""
        edges = np.append(body.starts, len(body.code))
        firsts = np.searchsorted(instructions.offset, edges)
        ends = np.append(instructions.offset + instructions.length, 0)
        is_hashed = body.is_named & (ends[firsts[1:] - 1] == body.ends)
        is_hashed &= self._isa.image.is_understood

        relocated = dict(self._addresses.relocated(body, instructions, links))
        is_address = self._isa.holds_address(body, instructions)
        is_replaced = holds_index(body, instructions) | is_address | (instructions.form == PROLOGUE)
        is_replaced[list(relocated)] = True
        rows = np.flatnonzero(is_replaced & np.repeat(is_hashed, np.diff(firsts)))
        replaced, bounds = instructions.take(rows), np.searchsorted(rows, firsts)
        tokens, anonymous, ids, nameless = self._meanings_of(body, replaced, rows, is_address, relocated).T

        owners = body.span_at(replaced.offset)
        dropped = np.append(0, replaced.length.cumsum(dtype=np.int64))
        kept, kept_bounds = _without(body, replaced).data, edges - dropped[bounds]
        positions = replaced.offset - dropped[:-1] - kept_bounds[owners]
        places = (positions << 32 | _first_uses(owners, nameless.astype(np.int64), bounds)).astype(np.uint64)
        with_names, without_names = (
            np.column_stack([places, each]).astype("<u8") for each in (tokens, anonymous)
        )

        hashes: list[int | None] = [None] * len(body.spans)
        own_ids, bodies = [0] * len(hashes), [0] * len(hashes)
        for index in np.flatnonzero(is_hashed).tolist():
            plain = xxh3_64_intdigest(kept[kept_bounds[index] : kept_bounds[index + 1]])
            own = slice(bounds[index], bounds[index + 1])
            hashes[index] = xxh3_64_intdigest(with_names[own].tobytes(), plain)
            bodies[index] = xxh3_64_intdigest(without_names[own].tobytes(), plain)
            own_ids[index] = reference_id(stable_name(body.spans[index].symbols[0].name))
        listed = np.flatnonzero(ids)
        return Meanings.of(hashes, own_ids, bodies, ids[listed], np.searchsorted(listed, bounds))

    def _meanings_of(
        self,
        body: Body,
        replaced: Instructions,
        rows: Integers,
        is_address: Flags,
        relocated: dict[int, str],
    ) -> np.ndarray:
        """Return a matrix with the _Meaning of each of the instructions `replaced`, which are at `rows`.

        `is_address` and `relocated` go by those rows, and say which instructions hold addresses.
        """
        # Short instructions with the same bytes mean the same, so each is worded once.
        length = np.minimum(replaced.length, _KEY_BYTES).astype(np.uint64)
        code = body.uint64_at(replaced.offset) & (np.uint64(1) << 8 * length) - 1
        is_alone = (
            (replaced.length > _KEY_BYTES) | (replaced.form == PROLOGUE) | np.isin(rows, list(relocated))
        )
        keys = np.where(is_alone, -1 - replaced.offset, code.astype(np.int64))
        _, distinct, positions = np.unique(keys, return_index=True, return_inverse=True)

        meanings: list[_Meaning | None] = []
        meaning: _Meaning | None
        columns = (rows, replaced.offset, replaced.length, replaced.form, body.address_at(replaced.offset))
        for row, offset, size, form, address in zip(
            *(column[distinct].tolist() for column in columns), strict=True
        ):
            instruction = body.code[offset : offset + size]
            if form == PROLOGUE:
                meaning = self._meaning(Wording(self._writer.prologue(instruction, address), None, None))
            elif row in relocated:
                meaning = self._meaning(self._with_address(instruction, relocated[row]))
            elif (meaning := self._meanings.get(instruction)) is None:
                wording = (
                    self._linked(instruction) if is_address[row] else self._writer.instruction(instruction)
                )
                meaning = self._meanings[instruction] = self._meaning(wording)
            meanings.append(meaning)
        return np.array(meanings, np.uint64).reshape(-1, len(_Meaning._fields))[positions]

    def _linked(self, instruction: bytes) -> Wording:
        """Return the text of an instruction whose address the linker has filled in."""
        value = address_in(instruction)
        target = self._addresses.linked(value)
        wording = self._with_address(instruction, target)
        return wording._replace(nameless=(Space.MEMORY, value)) if target == UNKNOWN else wording

    def _with_address(self, instruction: bytes, target: str) -> Wording:
        """Return the text of an instruction whose address Targets describes as `target`."""
        name, is_named, _ = target.partition("+")
        text = self._writer.instruction(instruction, target).text
        return Wording(text, name if is_named and name not in (".", UNKNOWN) else None, None)

    def _meaning(self, wording: Wording) -> _Meaning:
        text, name, nameless = wording
        return _Meaning(
            xxh3_64_intdigest(text.encode()),
            xxh3_64_intdigest(
                (text.replace(f" {name}", "").replace(f"={name}", "") if name else text).encode()
            ),
            reference_id(name) if name else 0,
            self._nameless.setdefault(nameless, len(self._nameless)),
        )


def _without(body: Body, instructions: Instructions) -> Bytes:
    """Return the bytes of `body` that lie in none of these instructions."""
    edges = np.zeros(len(body.code) + 1, np.int8)
    edges[instructions.offset] = 1
    edges[instructions.offset + instructions.length] -= 1
    kept: Bytes = body.bytes[: len(body.code)][edges.cumsum(dtype=np.int8)[:-1] == 0]
    return kept


def _first_uses(owners: Integers, nameless: Integers, bounds: Integers) -> Integers:
    """Return for each use of a nameless thing where in its function that thing is first used, from 1 on.

    So a function that uses two such things differs from one that uses one of them twice. `owners` has the
    function of each row, whose rows start at `bounds`. A row whose `nameless` is 0 gets 0.
    """
    uses = np.flatnonzero(nameless)
    _, first, same = np.unique(owners[uses] << 32 | nameless[uses], return_index=True, return_inverse=True)
    places = np.zeros(len(owners), np.int64)
    places[uses] = uses[first[same]] - bounds[owners[uses]] + 1
    return places

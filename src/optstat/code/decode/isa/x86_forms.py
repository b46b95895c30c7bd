"""Facts about x86 instructions, asked of iced-x86 once for each form.

A form is an instruction without its displacement and immediates. Millions of instructions have only
tens of thousands of forms, so a look-up in NumPy is several times faster than asking each instruction.
"""

import iced_x86 as iced
import numpy as np
from iced_x86 import FlowControl, Mnemonic, OpKind

from optstat.code.decode.instructions import Body, Bytes, Flow, Integers
from optstat.code.decode.rules import Rules

_FLOWS = {
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.INDIRECT_JUMP,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.RETURN: Flow.STOP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
    FlowControl.INTERRUPT: Flow.CALL,
    FlowControl.XBEGIN_XABORT_XEND: Flow.BRANCH,
    FlowControl.EXCEPTION: Flow.STOP,
}
_FLOWS_BY_MNEMONIC = {
    Mnemonic.INVALID: Flow.UNDECODED,
    Mnemonic.NOP: Flow.PADDING,
    Mnemonic.INT3: Flow.FILLER,
    Mnemonic.HLT: Flow.STOP,
}
_FACTS = (
    "flow",
    "op",
    "code",
    "mnemonic",
    "first_register",
    "second_register",
    "segment",
    "memory_base",
    "memory_index",
    "memory_size",
    "branch_size",
    "displacement_offset",
    "displacement_size",
    "immediate_offset",
    "immediate_size",
)

_KEY_BYTES = 7  # A key has up to this many of an instruction's bytes, and its eighth byte holds the length.
_KEY_MASKS = np.array([2 ** (8 * min(count, _KEY_BYTES)) - 1 for count in range(16)], np.uint64)
# By ModRM byte, this is 2 if a SIB byte follows it, and else 1.
_MODRM_AND_SIB = np.array([2 if modrm & 7 == 4 and modrm < 0xC0 else 1 for modrm in range(256)], np.uint8)
# Keys are found again in a table of 2 ** _SLOT_BITS slots, by Fibonacci hashing.
_SLOT_BITS = 18
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def _names(enum: object) -> dict[int, str]:
    """Return the lower-case name of each constant in one of iced-x86's enumerations, by its value."""
    return {value: name.lower() for name, value in vars(enum).items() if name.isupper()}


MNEMONICS = _names(Mnemonic)
REGISTERS = _names(iced.Register) | {iced.Register.NONE: ""}
_IN_MEMORY = {value for value, name in _names(OpKind).items() if name.startswith("memory")}


def flow_of(instruction: iced.Instruction) -> Flow:
    """Return where control goes after an x86 instruction."""
    return _FLOWS_BY_MNEMONIC.get(instruction.mnemonic, _FLOWS.get(instruction.flow_control, Flow.NEXT))


def _operands(instruction: iced.Instruction) -> str:
    """Return an instruction's operands as simplified text, such as `rax,[rbx+]` or `ecx,0`.

    A register is given by its name, and any number as 0. A memory operand shows only its base register, with
    `+` if it has an index. That is all the detail that is needed to classify the instruction.
    """

    def operand(index: int) -> str:
        kind = instruction.op_kind(index)
        if kind == OpKind.REGISTER:
            return REGISTERS[instruction.op_register(index)]
        if kind in _IN_MEMORY:
            base = REGISTERS[instruction.memory_base]
            return f"[{base}+]" if instruction.memory_index else f"[{base}]"
        return "0"

    return ",".join(map(operand, range(instruction.op_count)))


def _modrm_places(bits: int) -> tuple[Bytes, Bytes]:
    """Return two lookup tables for finding the ModRM byte of an x86 instruction quickly.

    Each is indexed by two bytes of code, read as a little-endian number. The first table maps an
    instruction's first two bytes to its number of prefix bytes. The second maps the two bytes after the
    prefixes to the distance from there to the ModRM byte. For an instruction without a ModRM byte, that is
    the distance to its last opcode byte. `bits` is 32 or 64.

    The tables are approximate. A wrong entry only costs time, since a full decoder checks the results.
    """
    first, second = np.arange(65536) & 255, np.arange(65536) >> 8
    legacy = (0x66, 0xF2, 0xF3, 0xF0, 0x2E, 0x3E, 0x64, 0x65)
    first_is_rex, second_is_rex = ((byte >> 4 == 4) & (bits == 64) for byte in (first, second))
    is_legacy = np.isin(first, legacy)
    prefixes = np.select([is_legacy & second_is_rex, is_legacy | first_is_rex], [2, 1], 0)
    without_modrm = [*range(0x70, 0x80), *range(0xB0, 0xC0), *range(4, 0x40, 8), *range(5, 0x40, 8)]
    without_modrm += [0x68, 0x6A, 0xA1, 0xA3, 0xA8, 0xA9, 0xE8, 0xE9, 0xEB]
    rules = (
        (np.isin(first, without_modrm), 0),
        ((first == 0x0F) & (second >> 4 == 8), 1),
        ((first == 0xC5) | ((first == 0x0F) & np.isin(second, (0x38, 0x3A))), 3),
        (first == 0x0F, 2),
        (first == 0xC4, 4),
        (np.isin(first, (*legacy, 0x62, 0x67, 0x8F)), 5),
    )
    places = np.select([applies for applies, _ in rules], [place for _, place in rules], 1)
    return prefixes.astype(np.uint8), places.astype(np.uint8)


class Forms:
    """A Forms numbers the forms of x86 instructions that it meets, and remembers the facts about each.

    `forms[fact][ids]` gives one of _FACTS for the ids that `identify` returned.
    """

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self.rules = Rules("x86")
        self._prefix_counts, self._modrm_places = _modrm_places(bits)
        self._ids: dict[int | bytes, int] = {}
        self._slot_keys = np.zeros(2**_SLOT_BITS, np.uint64)
        self._slot_ids = np.zeros(2**_SLOT_BITS, np.int32)
        self._facts = np.zeros((len(_FACTS), 1024), np.int16)
        self._count = 0
        self._learnt: list[int] = []  # the facts of the newest forms, which are not yet in the table

    def __getitem__(self, fact: str) -> np.ndarray:
        return np.asarray(self._facts[_FACTS.index(fact), : self._count])

    def identify(self, body: Body, offsets: Integers, lengths: Bytes) -> Integers:
        """Return an id for each x86 instruction, given the offsets in `body` and the lengths of them all.

        The id stands for the instruction's *form*: its encoding without the values of its displacement and
        immediates. Facts such as the mnemonic can then be looked up by id, as in `self["mnemonic"][ids]`.
        """
        words = body.uint64_at(offsets)
        prefixes = self._prefix_counts[words.astype(np.uint16)]
        modrm = prefixes + self._modrm_places[(words >> prefixes * 8).astype(np.uint16)]
        told_by = np.minimum(modrm + _MODRM_AND_SIB[body.bytes[offsets + modrm]], lengths)
        keys = words & _KEY_MASKS[told_by] | lengths.astype(np.uint64) << 56
        slots = (keys * _GOLDEN_RATIO >> 64 - _SLOT_BITS).view(np.int64)
        ids: Integers = self._slot_ids[slots].astype(np.int64)

        missed = np.flatnonzero(self._slot_keys[slots] != keys)
        distinct, first, positions = np.unique(keys[missed], return_index=True, return_inverse=True)
        examples = missed[first]
        columns = (distinct, offsets[examples], lengths[examples], np.minimum(told_by[examples], _KEY_BYTES))
        distinct_ids = np.array(
            [
                self._ids[key] if key in self._ids else self._learn(key, body.code[at : at + length], told)
                for key, at, length, told in zip(*(column.tolist() for column in columns), strict=True)
            ],
            np.int64,
        )
        ids[missed] = distinct_ids[positions]
        is_whole = distinct_ids >= 0
        free, unshared = np.unique(slots[examples][is_whole], return_index=True)
        self._slot_keys[free] = distinct[is_whole][unshared]
        self._slot_ids[free] = distinct_ids[is_whole][unshared]

        # Where a key does not tell the whole form, as with many prefixes, all the bytes serve as the key.
        untold = missed[ids[missed] < 0]
        codes = (
            body.code[at : at + length]
            for at, length in zip(offsets[untold].tolist(), lengths[untold].tolist(), strict=True)
        )
        ids[untold] = [
            self._ids[code] if code in self._ids else self._learn(code, code, len(code)) for code in codes
        ]
        self._add_learnt()
        return ids

    def _add_learnt(self) -> None:
        """Move the facts of the newest forms into the table."""
        rows = np.array(self._learnt, np.int16).reshape(-1, len(_FACTS))
        if self._count > self._facts.shape[1]:
            self._facts = np.pad(self._facts, [(0, 0), (0, self._count)])
        self._facts[:, self._count - len(rows) : self._count] = rows.T
        self._learnt.clear()

    def _learn(self, key: int | bytes, code: bytes, told_by: int) -> int:
        """Decode the x86 instruction `code`, store its properties under a new id, and return that id.

        The id is cached under `key`, which the caller made from the first `told_by` bytes of `code`. Those
        bytes must identify the instruction, apart from its displacement and immediate values. If they are too
        few for that, cache and return -1 instead.
        """
        decoder = iced.Decoder(self._bits, code)
        instruction = decoder.decode()
        places = decoder.get_constant_offsets(instruction)
        if len(code) - places.displacement_size - places.immediate_size - places.immediate_size2 > told_by:
            self._ids[key] = -1
            return -1
        is_branch = instruction.op0_kind in (OpKind.NEAR_BRANCH32, OpKind.NEAR_BRANCH64)
        self._learnt += (
            flow_of(instruction),
            self.rules.op(MNEMONICS[instruction.mnemonic], _operands(instruction)),
            instruction.code,
            instruction.mnemonic,
            instruction.op0_register,
            instruction.op1_register,
            instruction.segment_prefix,
            instruction.memory_base,
            instruction.memory_index,
            iced.MemorySizeExt.size(instruction.memory_size),
            places.immediate_size if is_branch else 0,
            places.displacement_offset,
            places.displacement_size,
            places.immediate_offset,
            0 if is_branch else places.immediate_size,
        )
        self._ids[key] = self._count
        self._count += 1
        return self._count - 1

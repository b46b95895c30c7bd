"""Take RISC-V instructions apart by the encodings in the ISA's manual, which Capstone only partly knows."""

from enum import IntEnum
from typing import NamedTuple

from optstat.code.decode.instructions import Flow, signed

REGISTERS = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *(f"a{number}" for number in range(8)),
    *(f"s{number}" for number in range(2, 12)),
    *(f"t{number}" for number in range(3, 7)),
)
FLOAT_REGISTERS = (
    *(f"ft{number}" for number in range(8)),
    *("fs0", "fs1"),
    *(f"fa{number}" for number in range(8)),
    *(f"fs{number}" for number in range(2, 12)),
    *(f"ft{number}" for number in range(8, 12)),
)
RA, SP, GP = 1, 2, 3
VECTOR_WIDTHS = (0, 5, 6, 7)  # With these in its width field, a floating-point load or store moves a vector.
_EBREAK, _UNIMP = 0x00100073, 0xC0001073
_TRAP_RETURNS = (0x10200073, 0x30200073)


class Opcode(IntEnum):
    """An Opcode is a major opcode, which is in the low seven bits of an instruction of four bytes."""

    LOAD = 0x03
    LOAD_FP = 0x07
    OP_IMM = 0x13
    AUIPC = 0x17
    OP_IMM_32 = 0x1B
    STORE = 0x23
    STORE_FP = 0x27
    AMO = 0x2F
    OP = 0x33
    LUI = 0x37
    OP_32 = 0x3B
    OP_FP = 0x53
    OP_V = 0x57
    BRANCH = 0x63
    JALR = 0x67
    JAL = 0x6F
    SYSTEM = 0x73


class Fields(NamedTuple):
    """A Fields holds the parts of one instruction. A compressed one has those of its long equivalent.

    A register's field is 0 where the instruction's format has none.
    """

    opcode: int
    funct3: int = 0
    rd: int = 0
    rs1: int = 0
    rs2: int = 0
    immediate: int = 0
    funct7: int = 0

    @property
    def flow(self) -> Flow:
        """Return where control goes next, as far as the instruction alone shows."""
        if self.opcode in (Opcode.JAL, Opcode.JALR) and self.rd:
            return Flow.CALL
        if self.opcode == Opcode.JALR:
            return Flow.STOP if self.rs1 == RA and not self.immediate else Flow.INDIRECT_JUMP
        if self.opcode == Opcode.SYSTEM and self.word in (_EBREAK, _UNIMP, *_TRAP_RETURNS):
            return Flow.STOP
        flows: dict[int, Flow] = {Opcode.JAL: Flow.JUMP, Opcode.BRANCH: Flow.BRANCH}
        return flows.get(self.opcode, Flow.NEXT)

    @property
    def word(self) -> int:
        """Return the instruction in its encoding of four bytes."""
        word = self.opcode | self.rd << 7 | self.funct3 << 12 | self.rs1 << 15 | self.rs2 << 20
        for low, length, place in _IMMEDIATES.get(self.opcode, ()):
            word |= (self.immediate >> place & (1 << length) - 1) << low
        return word | self.funct7 << 25


# An immediate is scattered over its instruction. Each part has its lowest bit there, its length, and the
# place of that bit in the number.
_Parts = tuple[tuple[int, int, int], ...]
_I: _Parts = ((20, 12, 0),)
_S: _Parts = ((7, 5, 0), (25, 7, 5))
_B: _Parts = ((8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12))
_U: _Parts = ((12, 20, 12),)
_J: _Parts = ((21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20))
_IMMEDIATES: dict[int, _Parts] = {
    **dict.fromkeys((Opcode.LOAD, Opcode.LOAD_FP, Opcode.OP_IMM, Opcode.OP_IMM_32), _I),
    **dict.fromkeys((Opcode.JALR, Opcode.SYSTEM), _I),
    **dict.fromkeys((Opcode.STORE, Opcode.STORE_FP), _S),
    **dict.fromkeys((Opcode.LUI, Opcode.AUIPC), _U),
    Opcode.BRANCH: _B,
    Opcode.JAL: _J,
}
_SMALL: _Parts = ((2, 5, 0), (12, 1, 5))
_STACK_ADDRESS: _Parts = ((6, 1, 2), (5, 1, 3), (11, 2, 4), (7, 4, 6))
_STACK_STEP: _Parts = ((6, 1, 4), (2, 1, 5), (5, 1, 6), (3, 2, 7), (12, 1, 9))
_SHORT_BRANCH: _Parts = ((3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8))
_SHORT_JUMP: _Parts = (
    *((3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6)),
    *((6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)),
)
# These are the offsets of compressed loads and stores, by the funct3 of a word and of a doubleword.
_OFFSETS: dict[int, _Parts] = {2: ((6, 1, 2), (10, 3, 3), (5, 1, 6)), 3: ((10, 3, 3), (5, 2, 6))}
_STACK_LOADS: dict[int, _Parts] = {
    2: ((4, 3, 2), (12, 1, 5), (2, 2, 6)),
    3: ((5, 2, 3), (12, 1, 5), (2, 3, 6)),
}
_STACK_STORES: dict[int, _Parts] = {2: ((9, 4, 2), (7, 2, 6)), 3: ((10, 3, 3), (7, 3, 6))}
# These are the opcode, funct3 and funct7 of c.sub, c.xor, c.or, c.and, c.subw, c.addw and c.mul.
_SHORT_OPERATIONS = (
    *((Opcode.OP, 0, 0x20), (Opcode.OP, 4, 0), (Opcode.OP, 6, 0), (Opcode.OP, 7, 0)),
    *((Opcode.OP_32, 0, 0x20), (Opcode.OP_32, 0, 0), (Opcode.OP, 0, 1)),
)


def fields_of(word: int, bits: int) -> Fields:
    """Return the parts of an instruction of two or four bytes, for a processor of 32 or 64 bits."""
    if word & 3 != 3:
        return (_quadrant_0, _quadrant_1, _quadrant_2)[word & 3](word, bits)
    opcode = word & 0x7F
    parts = _IMMEDIATES.get(opcode, ())
    has_sources = parts not in (_U, _J)
    return Fields(
        opcode,
        word >> 12 & 7 if has_sources else 0,
        0 if parts in (_S, _B) else word >> 7 & 31,
        word >> 15 & 31 if has_sources else 0,
        word >> 20 & 31 if has_sources and parts != _I else 0,
        _signed(word, parts) if parts else 0,
        0 if parts else word >> 25,
    )


def _unsigned(word: int, parts: _Parts) -> int:
    """Return the number that is scattered over these parts of an instruction."""
    return sum((word >> low & (1 << length) - 1) << place for low, length, place in parts)


def _signed(word: int, parts: _Parts) -> int:
    """Return the number that is scattered over these parts, the last of which ends in its sign."""
    _, length, place = parts[-1]
    return signed(_unsigned(word, parts), place + length)


def _transfer(word: int, bits: int) -> tuple[int, int]:
    """Return the opcode and the funct3 of the long form of a compressed load or store."""
    kind = word >> 13 & 3
    is_float = kind == 1 or (kind == 3 and bits == 32)
    opcodes = (Opcode.STORE, Opcode.STORE_FP) if word >> 15 else (Opcode.LOAD, Opcode.LOAD_FP)
    return opcodes[is_float], 3 if kind == 1 or (kind == 3 and bits == 64) else 2


def _quadrant_0(word: int, bits: int) -> Fields:
    """Return the parts of a compressed load or store through a register, or of c.addi4spn."""
    data, base = 8 + (word >> 2 & 7), 8 + (word >> 7 & 7)
    if not word:
        return fields_of(_UNIMP, bits)
    if word >> 13 == 0:
        return Fields(Opcode.OP_IMM, 0, data, SP, 0, _unsigned(word, _STACK_ADDRESS))
    if word >> 13 == 4:  # These are the loads and stores of bytes and halves in Zcb.
        is_half, bit_6 = word >> 10 & 1, word >> 6 & 1
        offset = (word >> 4 & 2) | (0 if is_half else bit_6)
        if word >> 11 & 1:
            return Fields(Opcode.STORE, is_half, 0, base, data, offset)
        return Fields(Opcode.LOAD, 1 if is_half and bit_6 else 4 + is_half, data, base, 0, offset)
    opcode, width = _transfer(word, bits)
    rd, rs2 = (0, data) if word >> 15 else (data, 0)
    return Fields(opcode, width, rd, base, rs2, _unsigned(word, _OFFSETS[width]))


def _quadrant_1(word: int, bits: int) -> Fields:
    """Return the parts of a compressed instruction that computes with a constant, or that branches."""
    kind, rd, small = word >> 13, word >> 7 & 31, _signed(word, _SMALL)
    if kind == 5 or (kind == 1 and bits == 32):
        return Fields(Opcode.JAL, rd=RA if kind == 1 else 0, immediate=_signed(word, _SHORT_JUMP))
    if kind < 3:
        return Fields(
            Opcode.OP_IMM_32 if kind == 1 else Opcode.OP_IMM, 0, rd, 0 if kind == 2 else rd, 0, small
        )
    if kind == 3 and rd == SP:
        return Fields(Opcode.OP_IMM, 0, SP, SP, 0, _signed(word, _STACK_STEP))
    if kind == 3:
        return Fields(Opcode.LUI, rd=rd, immediate=small << 12)
    rd = 8 + (rd & 7)
    if kind > 5:
        return Fields(Opcode.BRANCH, kind - 6, 0, rd, 0, _signed(word, _SHORT_BRANCH))
    group, operation = word >> 10 & 3, (word >> 10 & 4) | (word >> 5 & 3)
    if group < 2:
        return Fields(Opcode.OP_IMM, 5, rd, rd, 0, small & 63 | group << 10)  # c.srli and c.srai
    if group == 2:
        return Fields(Opcode.OP_IMM, 7, rd, rd, 0, small)
    if operation < len(_SHORT_OPERATIONS):
        opcode, funct3, funct7 = _SHORT_OPERATIONS[operation]
        return Fields(opcode, funct3, rd, rd, 8 + (word >> 2 & 7), 0, funct7)
    return _extension(word >> 2 & 7, rd, bits)


def _extension(kind: int, rd: int, bits: int) -> Fields:
    """Return the parts of Zcb's c.zext.b, c.sext.b, c.zext.h, c.sext.h, c.zext.w or c.not."""
    if kind in (2, 4):
        return Fields(Opcode.OP if bits == 32 else Opcode.OP_32, 4 if kind == 2 else 0, rd, rd, 0, 0, 4)
    funct3, immediate = {0: (7, 0xFF), 1: (1, 0x604), 3: (1, 0x605)}.get(kind, (4, -1))
    return Fields(Opcode.OP_IMM, funct3, rd, rd, 0, immediate)


def _quadrant_2(word: int, bits: int) -> Fields:
    """Return the parts of a compressed load or store on the stack, shift, move, addition or jump."""
    kind, rd, rs2, bit_12 = word >> 13, word >> 7 & 31, word >> 2 & 31, word >> 12 & 1
    if kind == 0:
        return Fields(Opcode.OP_IMM, 1, rd, rd, 0, _unsigned(word, _SMALL))
    if kind == 4 and rs2:
        return Fields(Opcode.OP, 0, rd, rd, rs2) if bit_12 else Fields(Opcode.OP_IMM, 0, rd, rs2)
    if kind == 4:
        return Fields(Opcode.JALR, 0, bit_12, rd) if rd else fields_of(_EBREAK, bits)
    opcode, width = _transfer(word, bits)
    if word >> 15:
        return Fields(opcode, width, 0, SP, rs2, _unsigned(word, _STACK_STORES[width]))
    return Fields(opcode, width, rd, SP, 0, _unsigned(word, _STACK_LOADS[width]))

"""Decode RISC-V code.

An instruction's low bits give its length, so one that Capstone does not know is still counted.
"""

from collections.abc import Sequence

import capstone
import numpy as np

from optstat.code.decode.instructions import Body, Flow, Instructions, RelocatedOnly
from optstat.code.decode.isa.capstone_text import capstone_text
from optstat.code.decode.isa.halfwords import split_halfwords
from optstat.code.decode.isa.riscv_fields import VECTOR_WIDTHS, Opcode, fields_of
from optstat.code.decode.rules import Rules

_MAJOR_OPCODES = {
    0x03: "load",
    0x07: "load-fp",
    0x0F: "misc-mem",
    0x13: "op-imm",
    0x1B: "op-imm-32",
    0x23: "store",
    0x27: "store-fp",
    0x2F: "amo",
    0x33: "op",
    0x3B: "op-32",
    0x53: "op-fp",
    0x57: "op-v",
    0x73: "system",
    **dict.fromkeys((0x43, 0x47, 0x4B, 0x4F), "fused"),
    0x0B: "custom-0",
    0x2B: "custom-1",
    0x5B: "custom-2",
    0x7B: "custom-3",
    0x77: "op-v",
}


class RiscV(RelocatedOnly):
    """RiscV is the InstructionSet for 32-bit or 64-bit RISC-V, with compressed instructions."""

    def __init__(self, bits: int) -> None:
        width = capstone.CS_MODE_RISCV64 if bits == 64 else capstone.CS_MODE_RISCV32
        self.disassembler = capstone.Cs(capstone.CS_ARCH_RISCV, width | capstone.CS_MODE_RISCVC)
        self._bits = bits
        self.rules = Rules("riscv")
        self.facts: dict[int, tuple[Flow, int]] = {}

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Decode the RISC-V code in `body`, and return a table with a row for each instruction.

        Only `runs` are decoded, which are (start, end) ranges of offsets in the body.
        """
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        offset, size, run = split_halfwords(starts, ends, lambda halves: body.bytes[halves] & 3 == 3)
        length = np.minimum(size, ends[run] - offset).astype(np.uint8)
        word = body.int32_at(offset) & (1 << 8 * size) - 1

        distinct, positions = np.unique(word, return_inverse=True)
        self.facts |= {new: self._facts_of(new) for new in distinct.tolist() if new not in self.facts}
        facts = np.array([self.facts[known] for known in distinct.tolist()], np.int32).reshape(-1, 2)
        facts = facts[positions]
        flow = np.where(length < size, Flow.UNDECODED, facts[:, 0]).astype(np.uint8)
        return Instructions(offset, length, flow, word, facts[:, 1])

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return the address of the global offset table entry that a PLT stub jumps through, or None."""
        upper, load = (
            fields_of(int.from_bytes(code[at : at + 4], "little") | 3, self._bits) for at in (0, 4)
        )
        is_stub = (upper.opcode, load.opcode, load.rs1) == (Opcode.AUIPC, Opcode.LOAD, upper.rd)
        return address + upper.immediate + load.immediate if is_stub else None

    def text_of(self, code: bytes, address: int) -> str:
        """Return the assembly text of the instruction that has these bytes and this address."""
        return capstone_text(self.disassembler, code, address)

    def _facts_of(self, word: int) -> tuple[Flow, int]:
        """Decode the RISC-V instruction `word`, and return its Flow and the id of its category.

        The id comes from `self.rules`. The Flow is `Flow.UNDECODED` for an invalid instruction and
        `Flow.PADDING` for a nop. Every other instruction gets `Flow.CALL`, even if it is no call. That keeps
        the bytes that follow from being mistaken for data. A disassembly has the true Flow of each.
        """
        code = word.to_bytes(4 if word & 3 == 3 else 2, "little")
        decoded = next(self.disassembler.disasm_lite(code, 0, 1), None)
        mnemonic, operands = (
            (decoded[2].removeprefix("c."), decoded[3]) if decoded else (_stand_in_mnemonic(word), "")
        )
        if (mnemonic, operands) == ("jr", "ra"):
            mnemonic = "ret"
        if not mnemonic:
            return Flow.UNDECODED, self.rules.nothing
        return Flow.PADDING if mnemonic == "nop" else Flow.CALL, self.rules.op(mnemonic, operands)


def _stand_in_mnemonic(word: int) -> str:
    """Return a name such as `<op-v>` for an instruction that Capstone lacks, or "" for an unknown opcode."""
    if word & 3 != 3:  # Among the compressed forms that Capstone lacks, those of Zcb are the common ones.
        return {0x8000: "<load>", 0x8800: "<store>", 0x9801: "<compressed-op>"}.get(word & 0xF803, "")
    name = _MAJOR_OPCODES.get(word & 0x7F)
    width = word >> 12 & 7
    if name in ("load-fp", "store-fp") and width in VECTOR_WIDTHS:
        return f"<vector-{name[:-3]}>"
    if (name, width) == ("op-v", 7):
        return "<vsetvl>"
    return f"<{name}>" if name else ""

"""Decode AArch64 code.

Capstone sees each distinct instruction word once. Addresses are taken out of the words by the encodings in
the Arm Architecture Reference Manual.
"""

import struct
from collections.abc import Sequence

import capstone
import numpy as np

from optstat.code.containers.image import Image
from optstat.code.decode.instructions import Body, Flow, Instructions, References, Use, signed
from optstat.code.decode.isa.aarch64_pages import page_references, page_target
from optstat.code.decode.isa.capstone_text import capstone_text
from optstat.code.decode.rules import Rules

_FLOWS = {
    Flow.PADDING: "nop",
    Flow.UNDECODED: ".byte",
    Flow.CALL: "bl blr blraa blrab blraaz blrabz svc",
    Flow.BRANCH: "cbz cbnz tbz tbnz",
    Flow.JUMP: "b",
    Flow.INDIRECT_JUMP: "br braa brab braaz brabz",
    Flow.STOP: "ret retaa retab eret brk hlt",
    Flow.FILLER: "udf",
}
_FLOW_OF = {mnemonic: flow for flow, mnemonics in _FLOWS.items() for mnemonic in mnemonics.split()}

# Each PC-relative form has the bits that identify it and their value, then the lowest bit and the number of
# bits of its distance in words, and its Use.
_RELATIVE_FORMS = (
    (0x7C000000, 0x14000000, 0, 26, Use.BRANCH),  # b, bl
    (0xFF000000, 0x54000000, 5, 19, Use.BRANCH),  # b.cond
    (0x7E000000, 0x34000000, 5, 19, Use.BRANCH),  # cbz, cbnz
    (0x7E000000, 0x36000000, 5, 14, Use.BRANCH),  # tbz, tbnz
    (0x3B000000, 0x18000000, 5, 19, Use.ACCESS),  # ldr of a literal
)
_BTI_C, _NOP = 0xD503245F, 0xD503201F
_LOAD_LITERAL, _ADD = 0x58, 0x91  # These are the top bytes of instructions.


class AArch64:
    """AArch64 is the InstructionSet for 64-bit Arm. The `form` of an instruction is its 32-bit word."""

    def __init__(self) -> None:
        self.disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        self.disassembler.skipdata = True  # Otherwise it stops silently at a word that it does not know.
        self.rules = Rules("aarch64")
        self.facts: dict[int, tuple[Flow, int]] = {}  # The flow and the op of each word that was met.

    def can_hash(self, image: Image) -> bool:
        """Return whether the image's code can be hashed in a way that ignores addresses: always True.

        In any AArch64 file, the addresses in instructions can be told from plain numbers.
        """
        return True

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Decode the AArch64 code in `body`, and return a table with a row for each instruction.

        `runs` lists the parts to decode, as (start, end) offsets in `body`.
        """
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        counts = (ends - starts + 3) // 4
        offset = np.repeat(starts - 4 * (counts.cumsum() - counts), counts) + 4 * np.arange(counts.sum())
        length = np.minimum(np.repeat(ends, counts) - offset, 4).astype(np.uint8)
        word = body.int32_at(offset) & 0xFFFFFFFF
        distinct, positions = np.unique(word, return_inverse=True)
        self._learn([new for new in distinct.tolist() if new not in self.facts])
        facts = np.array([self.facts[known] for known in distinct.tolist()], np.int32).reshape(-1, 2)
        flow = facts[:, 0].astype(np.uint8)[positions]
        flow[length < 4] = Flow.UNDECODED
        return Instructions(offset, length, flow, word, facts[:, 1][positions])

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return the addresses that branches, literal loads, adr and adrp encode."""
        parts = []
        for identifying, value, low, bits, use in _RELATIVE_FORMS:
            form = instructions.take(instructions.form & identifying == value)
            word, at = form.form, form.offset
            target = body.address_at(at) + 4 * signed(word >> low, bits)
            is_vector = word >> 26 & 1
            width = np.where(is_vector | (word >> 30 < 2), 4 << (word >> 30), 4) if use == Use.ACCESS else 0
            mask = (2**bits - 1) << low
            parts.append(
                References.of(at, field=at, mask=mask, target=target, use=use, width=width, is_relative=True)
            )
        parts.append(page_references(image, body, instructions, References.concat(parts)))
        return References.concat(parts)

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return the address of the global offset table entry that an AArch64 PLT stub jumps through.

        `code` has the bytes at `address`. Return None if those bytes do not start like a PLT stub.
        """
        if len(code) < 12:
            return None
        words = struct.unpack_from("<3I", code)
        skipped = 1 if words[0] == _BTI_C else 0
        first, second = int(words[skipped]), int(words[skipped + 1])
        if first == _NOP and second >> 24 == _LOAD_LITERAL:  # Apple's linker does this for a near slot.
            return address + 4 * skipped + 4 + 4 * signed(second >> 5, 19)
        page = page_target(first, address + 4 * skipped)
        scale = 1 if second >> 24 == _ADD else 8  # A stub that authenticates the pointer adds the offset.
        return None if page is None else page + scale * (second >> 10 & 0xFFF)

    def text_of(self, code: bytes, address: int) -> str:
        """Return the assembly text of the instruction that has these bytes and this address."""
        return capstone_text(self.disassembler, code, address)

    def _learn(self, words: list[int]) -> None:
        """Disassemble 32-bit instruction words, and cache two facts about each in `self.facts`.

        They are its effect on control flow, and the number under which `self.rules` classifies it.
        """
        code = np.array(words, "<u4").tobytes()
        for position, _, mnemonic, operands in self.disassembler.disasm_lite(code, 0) if words else ():
            self.facts[words[position // 4]] = flow_of(mnemonic), self.rules.op(mnemonic, operands)


def flow_of(mnemonic: str) -> Flow:
    """Return where control goes after an AArch64 instruction with this mnemonic."""
    return Flow.BRANCH if mnemonic.startswith(("b.", "bc.")) else _FLOW_OF.get(mnemonic, Flow.NEXT)

"""List RISC-V code, which makes each address from two instructions, with names in place of the addresses."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from optstat.code.containers.image import Image, Relocation
from optstat.code.decode.instructions import Body, Flow, Instructions, InstructionSet, Use
from optstat.code.decode.isa.riscv_fields import GP, REGISTERS, Fields, Opcode, fields_of
from optstat.code.functions.call_graph import Calls
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.targets import Targets
from optstat.code.source.address_names import TABLE, is_constant, name_the_address
from optstat.code.source.listing import Instruction

# These are types of relocation, from the ABI.
_CALLS = (18, 19)  # One of these covers an auipc and the jalr after it.
_LOWER_HALVES = (24, 25, 63, 64, 65)  # The symbol of these is the auipc that has the real one.
_HINTS = (43, 51)  # These let the linker align and shorten code.

_TRANSFERS = (Opcode.LOAD, Opcode.STORE, Opcode.LOAD_FP, Opcode.STORE_FP)
_UPPER_HALVES = (Opcode.AUIPC, Opcode.LUI)
_SHORT_JUMP, _SHORT_JUMP_BITS = 0x2001, 0x6003  # These match c.j and c.jal.
_FARTHEST_HALF = 8  # The lower half of an address comes within this many instructions of the upper.
_GLOBAL_POINTER = "__global_pointer$"


class _Row(NamedTuple):
    """A _Row is one instruction, as it was decoded."""

    address: int
    code: bytes
    flow: int
    op: int
    fields: Fields


class RiscVListing:
    """A RiscVListing disassembles the functions of one file."""

    def __init__(self, image: Image, isa: InstructionSet, targets: Targets) -> None:
        self._image = image
        self._isa = isa
        self._targets = targets
        self._bits = int(image.architecture[-2:])
        self._relocated: Container[int] = set(targets.sites)
        labels = (*image.variables, *image.untyped_labels)
        self._global_pointer = next((each.address for each in labels if each.name == _GLOBAL_POINTER), None)

    def instructions(
        self, span: CodeSpan, owner: str, columns: Instructions, relocations: list[Relocation]
    ) -> list[Instruction]:
        """Return the instructions of a span of the function called `owner`, which has these relocations."""
        decoded = (columns.offset, columns.length, columns.flow, columns.op, columns.form)
        rows = [
            _Row(span.address + at, bytes(span.code[at : at + size]), flow, op, fields_of(word, self._bits))
            for at, size, flow, op, word in zip(*(column.tolist() for column in decoded), strict=True)
        ]
        meanings = {
            row.address: self._targets.of_address(row.address + row.fields.immediate, Use.BRANCH, 0, span)
            for row in rows
            if row.fields.opcode in (Opcode.JAL, Opcode.BRANCH) and row.flow != Flow.UNDECODED
        }
        # Where the linker may not shorten code, an assembler itself fills in calls within a section.
        meanings |= self._by_pairs(rows, span) | self._by_relocations(relocations, span)
        return [self._instruction(row, meanings.get(row.address), span, owner) for row in rows]

    def calls(self, spans: Sequence[CodeSpan]) -> Calls:
        """Return where these spans jump to or take an address without a relocation, and those addresses."""
        body = Body(spans)
        columns = self._isa.decode(body, list(zip(body.starts.tolist(), body.ends.tolist(), strict=True)))
        words, sites = columns.form, body.address_at(columns.offset)
        may_refer = np.isin(words & 0x7F, (Opcode.AUIPC, Opcode.JAL)) | (
            words & _SHORT_JUMP_BITS == _SHORT_JUMP
        )
        links = []
        for row in np.flatnonzero(may_refer & ~np.isin(sites, self._targets.sites)).tolist():
            site, fields = int(sites[row]), fields_of(int(words[row]), self._bits)
            if fields.opcode == Opcode.JAL:
                links.append((site, site + fields.immediate))
            elif fields.opcode == Opcode.AUIPC:
                later = (fields_of(word, self._bits) for word in words[row + 1 :][:_FARTHEST_HALF].tolist())
                if user := next((each for each in later if each.rs1 == fields.rd), None):
                    links.append((site, site + fields.immediate + user.immediate))
        users, used = np.array(links, np.int64).reshape(-1, 2).T
        return users, used

    def _by_relocations(self, relocations: list[Relocation], span: CodeSpan) -> dict[int, str]:
        """Return what each instruction of an object refers to, by the instruction's address."""
        meanings = {}
        for relocation in relocations:
            if relocation.kind in _HINTS or relocation.kind in _LOWER_HALVES:
                continue
            if relocation.external is None:
                relocation = relocation._replace(base=relocation.target(), addend=0)
            meaning = self._targets.of_relocation(relocation, 0, Use.ADDRESS, span)
            # The hash of a jump table follows the code. It is the only nameless constant with relocations.
            is_table = is_constant(meaning) and relocation.base in self._relocated
            meanings[relocation.site] = TABLE if is_table else meaning
            if relocation.kind in _CALLS:
                meanings[relocation.site + 4] = meaning
        for relocation in relocations:
            if relocation.kind in _LOWER_HALVES and relocation.target() in meanings:
                meanings[relocation.site] = meanings[relocation.target()]
        return meanings

    def _by_pairs(self, rows: list[_Row], span: CodeSpan) -> dict[int, str]:
        """Return what the instructions without relocations refer to, two at a time, by their addresses."""
        meanings = {}
        uppers: dict[int, _Row] = {}  # By register, the instruction that put half an address there.
        for row in rows:
            fields, upper = row.fields, uppers.get(row.fields.rs1)
            is_sum = fields.opcode == Opcode.OP_IMM and not fields.funct3
            base = None
            if is_sum or fields.opcode in (*_TRANSFERS, Opcode.JALR):
                base = self._value_of(upper) if upper else self._global_pointer if fields.rs1 == GP else None
            if base is not None and (meaning := self._meaning(base + fields.immediate, fields, upper, span)):
                meanings[row.address] = meaning
                if upper:
                    meanings.setdefault(upper.address, meaning)
            if fields.opcode not in (Opcode.LOAD_FP, Opcode.OP_FP, Opcode.OP_V):
                uppers.pop(fields.rd, None)
            is_upper = fields.opcode == Opcode.AUIPC or (
                fields.opcode == Opcode.LUI and self._image.fixed_addresses
            )
            if is_upper and row.address not in self._relocated:
                uppers[fields.rd] = row
        return meanings

    def _value_of(self, upper: _Row) -> int:
        """Return the number that an auipc or a lui puts in its register."""
        return upper.fields.immediate + (upper.address if upper.fields.opcode == Opcode.AUIPC else 0)

    def _meaning(self, address: int, user: Fields, upper: _Row | None, span: CodeSpan) -> str | None:
        """Describe the address that an instruction uses, or return None if it is only a number."""
        address %= 1 << self._bits
        if upper and upper.fields.opcode == Opcode.LUI:
            is_loaded = any(0 <= address - each.address < each.size for each in self._image.sections)
            if not is_loaded or self._targets.is_constant_in_disguise(address, span):
                return None
        if user.opcode in _TRANSFERS:
            return self._targets.of_address(address, Use.ACCESS, 1 << (user.funct3 & 3), span)
        use = Use.BRANCH if user.opcode == Opcode.JALR else Use.ADDRESS
        return self._targets.of_address(address, use, 0, span)

    def _instruction(self, row: _Row, meaning: str | None, span: CodeSpan, owner: str) -> Instruction:
        """Return the Instruction for a row that refers to `meaning`, or to nothing."""
        rules, fields = self._isa.rules, row.fields
        flow = Flow(row.flow) if row.flow in (Flow.PADDING, Flow.UNDECODED) else fields.flow
        if meaning and flow == Flow.INDIRECT_JUMP:
            flow = Flow.JUMP
        if meaning and fields.opcode not in (Opcode.JAL, Opcode.BRANCH):
            fields = fields._replace(immediate=0)
        if meaning and meaning.startswith("cases["):
            meaning = TABLE
        elif meaning and meaning.partition("@")[0] == ".+0" and fields.opcode in _UPPER_HALVES:
            meaning = f"{span.symbols[0].name}+0"  # It is half of a recursive call, and no branch.

        def written(text: str) -> Instruction:
            made = Instruction(
                row.address, len(row.code), rules.mnemonics[row.op], text, flow, rules.kinds[row.op]
            )
            made.form = int.from_bytes(row.code, "little")
            if meaning and flow != Flow.UNDECODED:
                name_the_address(made, meaning, None, span, owner)
            return made

        if flow in (Flow.PADDING, Flow.UNDECODED):
            return written("nop" if flow == Flow.PADDING else f".byte {row.code.hex(' ')}")
        long = written(self._text_of(fields))
        if len(row.code) == 4 or fields != row.fields:
            return long
        short = self._isa.text_of(row.code, row.address)
        instruction = long if short.startswith(".insn") else written(short)
        instruction.long_text = long.text
        return instruction

    def _text_of(self, fields: Fields) -> str:
        """Return the text of an instruction's long form, with its registers even if Capstone lacks it."""
        text = self._isa.text_of(fields.word.to_bytes(4, "little"), 0)
        if not text.startswith(".insn"):
            return text
        word = fields.word
        is_vector = fields.opcode in (Opcode.OP_V, Opcode.LOAD_FP, Opcode.STORE_FP)
        if fields.opcode in (Opcode.OP_IMM, Opcode.OP_IMM_32):
            operands = f"{REGISTERS[fields.rd]}, {REGISTERS[fields.rs1]}, {fields.immediate:#x}"
            return f".insn i {fields.opcode:#x}, {fields.funct3}, {operands}"
        numbers = [word >> low & 31 for low in (7, 15, 20)]
        names = [f"v{number}" if is_vector else REGISTERS[number] for number in numbers]
        if is_vector and (fields.opcode != Opcode.OP_V or fields.funct3 in (4, 6, 7)):
            names[1] = REGISTERS[numbers[1]]
        if is_vector and (fields.opcode != Opcode.OP_V or fields.funct3 == 7):
            names[2] = f"x{numbers[2]}"  # These bits choose the operation.
        return f".insn r {fields.opcode:#x}, {fields.funct3}, {word >> 25:#x}, {', '.join(names)}"

"""Decode x86 and x86-64 code with iced-x86."""

import re
from collections.abc import Sequence

import iced_x86 as iced
import numpy as np
from iced_x86 import Code, Mnemonic, Register

from optstat.code.containers.image import Content, Image
from optstat.code.decode.instructions import Body, Bytes, Flags, Flow, Instructions, Integers, References, Use
from optstat.code.decode.isa.x86_forms import Forms
from optstat.code.ranges.range_map import NO_LABEL, RangeMap

_DWORD = 0xFFFFFFFF
# A stub is an optional endbr64 and bnd prefix, and then jmp *slot(%rip).
_STUB = re.compile(rb"(?:\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff\x25(....)", re.DOTALL)
# In 32-bit code the GNU assembler pads with moves and leas that change nothing.
_PADDING_32 = "89f6 8d7600 8d742600 2e8d742600 8db600000000 8dbf00000000 8db42600000000 8dbc2700000000"
_PADDING_32_CODES = frozenset(map(bytes.fromhex, [*_PADDING_32.split(), "2e8db42600000000"]))
_TAKE_ADDRESSES = (Mnemonic.MOV, Mnemonic.PUSH, Mnemonic.ADD, Mnemonic.SUB, Mnemonic.CMP)
# This many instructions after a lea are searched for the first use of its result.
_LOOK_AHEAD_FOR_TABLE = 3
_LOOK_AHEAD_FOR_BOUND = 200
_FULL_REGISTERS = np.vectorize(iced.RegisterExt.full_register)(np.arange(256))


def _intel_formatter() -> iced.Formatter:
    """Return a formatter for Intel syntax that writes numbers as `0x1f` and keeps rip in addresses."""
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.hex_prefix = "0x"
    formatter.hex_suffix = ""
    formatter.uppercase_hex = False
    formatter.rip_relative_addresses = True
    formatter.space_after_operand_separator = True
    formatter.show_branch_size = False
    formatter.branch_leading_zeros = False
    return formatter


def _mark_trailing_zeros(body: Body, offset: Integers, flow: Bytes) -> None:
    """Mark as filler, in `flow`, the zeros that a linker put after a function whose size is not known.

    `offset` has the offset of each instruction. Two zeros would otherwise be an `add`.
    """
    for index in np.flatnonzero(body.bytes[body.ends - 1] == 0).tolist():
        span = body.spans[index]
        if span.section.has_zero_padding and span.size_from == "estimated":
            start, end = int(body.starts[index]), int(body.ends[index])
            first, last = np.searchsorted(offset, [start + len(body.code[start:end].rstrip(b"\0")), end])
            flow[first:last] = Flow.FILLER


class X86:
    """X86 is the InstructionSet for 32-bit or 64-bit x86. An instruction's `form` is its id in `forms`."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.forms = Forms(bits)
        self.rules = self.forms.rules
        self._formatter = _intel_formatter()

    def can_hash(self, image: Image) -> bool:
        """Return whether the image's code can be hashed in a way that ignores where things were placed.

        It can unless it is linked, position-independent 32-bit code, in which addresses cannot be told from
        plain numbers.
        """
        # Linked 32-bit PIC reaches data at offsets from a register, which look like any other offset.
        return self.bits == 64 or image.form == "object" or image.fixed_addresses

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Decode the x86 code in `body`, and return a table with a row for each instruction.

        `runs` lists the parts to decode, as (start, end) offsets in `body`.
        """
        lengths = (bytes(map(len, iced.Decoder(self.bits, body.code[start:end]))) for start, end in runs)
        length = np.frombuffer(b"".join(lengths), np.uint8)
        # The decoder accounts for every byte of a run, so only the gaps between runs are missing.
        offset = length.cumsum(dtype=np.int64) - length
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        packed_ends = (ends - starts).cumsum()
        if (ends != packed_ends).any():
            offset += (ends - packed_ends)[np.searchsorted(packed_ends, offset, side="right")]

        form = self.forms.identify(body, offset, length)
        flow = self.forms["flow"].astype(np.uint8)[form]
        if self.bits == 32:
            may_pad = np.isin(self.forms["code"][form], (Code.LEA_R32_M, Code.MOV_RM32_R32))
            for index in np.flatnonzero(may_pad):
                if body.code[offset[index] : offset[index] + length[index]] in _PADDING_32_CODES:
                    flow[index] = Flow.PADDING
        _mark_trailing_zeros(body, offset, flow)
        return Instructions(offset, length, flow, form, self.forms["op"][form])

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return the addresses that are encoded in the instructions, each with the use that is made of it."""
        parts = [self._branches(body, instructions), self._rip_relative(body, instructions)]
        if image.fixed_addresses or image.thread_locals:
            parts += self._absolute(image, body, instructions)
        if image.container == "pe" and self.bits == 64:
            parts.append(self._from_image_base(image, body, instructions, parts[1]))
        references = References.concat(parts)
        if image.form != "object":
            taken = np.flatnonzero(references.use == Use.ADDRESS)
            ends = image.variable_ends
            taken = taken[np.array([address in ends for address in references.target[taken].tolist()], bool)]
            for row in taken[self._may_be_compared(instructions, references.instruction[taken])].tolist():
                if self._is_compared(body, int(references.instruction[row])):
                    references.use[row] = Use.BOUND
        return references

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return the address of the global offset table entry that an x86 PLT stub jumps through.

        `code` has the bytes at `address`. Return None if those bytes are not a PLT stub.
        """
        if code.startswith(b"\xe9"):
            return address  # A jump of Microsoft's incremental linker is its own slot.
        jump = _STUB.match(code)
        if not jump:
            return None
        displacement = int.from_bytes(jump[1], "little", signed=True)
        return address + jump.end() + displacement if self.bits == 64 else displacement

    def text_of(self, code: bytes, address: int) -> str:
        """Return, in Intel syntax, the instruction that has these bytes and this address."""
        return self._formatter.format(iced.Decoder(self.bits, code, ip=address % 2**self.bits).decode())

    def _branches(self, body: Body, instructions: Instructions) -> References:
        """Return the references that direct jumps and calls make."""
        branches = instructions.take(np.flatnonzero((self.forms["branch_size"] > 0)[instructions.form]))
        size = self.forms["branch_size"][branches.form]
        field = branches.offset + branches.length - size
        distance = np.where(size == 1, body.bytes[field].view(np.int8), body.int32_at(field))
        target = body.address_at(branches.offset) + branches.length + distance
        mask = np.where(size == 1, 0xFF, _DWORD)
        return References.of(
            branches.offset, field=field, mask=mask, target=target, use=Use.BRANCH, is_relative=True
        )

    def _rip_relative(self, body: Body, instructions: Instructions) -> References:
        """Return the references that memory operands relative to rip make."""
        is_relative = (self.forms["memory_base"] == Register.RIP) & (self.forms["flow"] != Flow.UNDECODED)
        rows = np.flatnonzero(is_relative[instructions.form])
        users = instructions.take(rows)
        field = users.offset + self.forms["displacement_offset"][users.form]
        target = body.address_at(users.offset) + users.length + body.int32_at(field)
        is_lea = self.forms["mnemonic"][users.form] == Mnemonic.LEA
        use = np.select(
            [~is_lea, self._is_indexed_next(instructions, rows)], [Use.ACCESS, Use.TABLE], Use.ADDRESS
        )
        width = self.forms["memory_size"][users.form]
        return References.of(
            users.offset, field=field, mask=_DWORD, target=target, use=use, width=width, is_relative=True
        )

    def _absolute(self, image: Image, body: Body, instructions: Instructions) -> list[References]:
        """Return two tables of the absolute addresses in x86 instructions.

        The first has the addresses in memory operands, and the second has those in immediate operands. A
        number counts as an address only if `image` is not position-independent and the number lies in its
        range of addresses. The first table also always has the accesses to thread-local variables, such as
        `fs:[-8]`.
        """
        forms = self.forms
        loaded = (
            [section for section in image.sections if section.content is not Content.OTHER]
            if image.fixed_addresses
            else []
        )
        low = min((section.address for section in loaded), default=0)
        high = max((section.address + section.size for section in loaded), default=-1)
        is_valid = forms["flow"] != Flow.UNDECODED

        is_wide = is_valid & (forms["displacement_size"] >= 4) & (forms["memory_base"] != Register.RIP)
        users = instructions.take(np.flatnonzero(is_wide[instructions.form]))
        field = users.offset + forms["displacement_offset"][users.form]
        target = body.int32_at(field)
        is_thread_local = (forms["segment"][users.form] == Register.FS) & (target < 0)
        is_indexed = (forms["memory_base"][users.form] > 0) | (forms["memory_index"][users.form] > 0)
        use = np.select([is_thread_local, is_indexed], [Use.THREAD_LOCAL, Use.TABLE], Use.ACCESS)
        width = forms["memory_size"][users.form]
        displacements = References.of(
            users.offset, field=field, mask=_DWORD, target=target, use=use, width=width, is_relative=False
        ).take(is_thread_local | ((target >= low) & (target <= high)))

        is_wide = is_valid & (forms["immediate_size"] >= 4) & np.isin(forms["mnemonic"], _TAKE_ADDRESSES)
        users = instructions.take(np.flatnonzero(is_wide[instructions.form]))
        field = users.offset + forms["immediate_offset"][users.form]
        is_64_bit = forms["immediate_size"][users.form] == 8
        target = np.where(is_64_bit, body.uint64_at(field).view(np.int64), body.int32_at(field))
        immediates = References.of(
            users.offset, field=field, mask=_DWORD, target=target, use=Use.ADDRESS, is_relative=False
        )
        return [displacements, immediates.take((target >= low) & (target <= high))]

    def _from_image_base(
        self, image: Image, body: Body, instructions: Instructions, rip_relative: References
    ) -> References:
        """Return the references that Microsoft's compiler makes as distances from the base of a PE file.

        It indexes an array as in `lea rdx, [__ImageBase]; mov eax, [rdx+rcx*4+array]`. In a function that
        takes the base, any displacement that leads from there to data counts as such a distance.
        """
        users = body.span_at(rip_relative.instruction[rip_relative.target == image.base])
        if not len(users):
            return References.none()
        forms = self.forms
        is_wide = (forms["displacement_size"] == 4) & (forms["flow"] == Flow.NEXT)
        is_wide &= ~np.isin(forms["memory_base"], (Register.NONE, Register.RIP, Register.RSP))
        wide = instructions.take(np.flatnonzero(is_wide[instructions.form]))
        wide = wide.take(np.isin(body.span_at(wide.offset), users))
        field = wide.offset + forms["displacement_offset"][wide.form]
        target = image.base + body.int32_at(field)
        data = [
            (section.address, section.address + section.size)
            for section in image.sections
            if section.content in (Content.CONSTANT, Content.VARIABLE)
        ]
        ranges = RangeMap.of(*np.array(data + image.data_in_code, np.int64).reshape(-1, 2).T)
        return References.of(
            wide.offset, field=field, mask=_DWORD, target=target, use=Use.TABLE, is_relative=False
        ).take(ranges.label_at(target) != NO_LABEL)

    def _is_indexed_next(self, instructions: Instructions, leas: Integers) -> Flags:
        """Return, for each `lea` instruction, whether it seems to load the address of a jump table.

        `leas` has the row numbers of the `lea`s in `instructions`. A flag is True if a `movsxd` soon after
        the `lea` loads through the register that the `lea` set, as in `lea rdx, [table]; movsxd rax,
        [rdx+rcx*4]`.
        """
        result = self.forms["first_register"][instructions.form[leas]]
        rows = np.minimum(leas[:, None] + np.arange(1, _LOOK_AHEAD_FOR_TABLE + 1), len(instructions.form) - 1)
        following = instructions.form[rows]
        is_load = self.forms["code"][following] == Code.MOVSXD_R64_RM32
        return np.asarray((is_load & (self.forms["memory_base"][following] == result[:, None])).any(axis=1))

    def _may_be_compared(self, instructions: Instructions, offsets: Integers) -> Flags:
        """Return whether each instruction at these offsets is a `cmp`, or soon followed by one of its result.

        This rules out most of those that `_is_compared` would take long over.
        """
        rows = np.searchsorted(instructions.offset, offsets)
        forms = instructions.form.take(rows[:, None] + np.arange(_LOOK_AHEAD_FOR_BOUND + 1), mode="clip")
        first, second = (
            _FULL_REGISTERS[self.forms[each][forms]] for each in ("first_register", "second_register")
        )
        names_result = (first == first[:, :1]) | (second == first[:, :1])
        return np.asarray(((self.forms["mnemonic"][forms] == Mnemonic.CMP) & names_result).any(axis=1))

    def _is_compared(self, body: Body, offset: int) -> bool:
        """Return whether the value in the x86 instruction at `offset` in `body` is used for a comparison.

        Return True if the instruction is itself a `cmp`. Also return True if it sets a register, and the next
        use of that register is a `cmp` soon after.
        """
        end = body.ends[body.span_at(np.array([offset]))[0]]
        decoder = iced.Decoder(self.bits, body.code[offset:end])
        facts = iced.InstructionInfoFactory()
        first = decoder.decode()
        if first.mnemonic == Mnemonic.CMP or not first.op0_register:
            return first.mnemonic == Mnemonic.CMP
        register = iced.RegisterExt.full_register(first.op0_register)
        for _, instruction in zip(range(_LOOK_AHEAD_FOR_BOUND), decoder, strict=False):
            for used in facts.info(instruction).used_registers():
                if iced.RegisterExt.full_register(used.register) == register:
                    is_operand = register in map(
                        iced.RegisterExt.full_register, (instruction.op0_register, instruction.op1_register)
                    )
                    return instruction.mnemonic == Mnemonic.CMP and is_operand
        return False

"""Tell what x86 instructions do, from the operands that iced-x86 decodes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import iced_x86 as iced
from iced_x86 import Mnemonic, OpAccess, OpKind, Register

from optstat.code.decode.effects.effect import FLAGS, Access, Convention, Effect, Lanes, Sum
from optstat.code.decode.instructions import signed
from optstat.code.decode.isa.x86_forms import MNEMONICS, REGISTERS
from optstat.code.decode.roles import Role

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as RegisterId

_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_IMMEDIATES = {value for name, value in vars(OpKind).items() if name.startswith("IMMEDIATE")}
# The x87's rounding mode can only go through memory, and that is no spill.
_PASS_ROUNDING_MODE = (Mnemonic.FLDCW, Mnemonic.FNSTCW)
_NAMES = cast("dict[RegisterId, str]", REGISTERS)
_FULL = {register: _NAMES[iced.RegisterExt.full_register(register)] or None for register in _NAMES}

# These match whole mnemonics.
_PLAIN_MOVE = re.compile(r"mov|v?mov([dqw]|s[sdh]|[au]p[sd]|dq[au]\d*)|kmov[bwdq]|fld|fstp?")
_EXTENDING_MOVE = re.compile(r"mov[sz]x|movsxd")
_ROLES = (
    (Role.LANDING, re.compile(r"endbr\d+")),
    (Role.SELECT, re.compile(r"f?cmov\w+")),
)
_CONSTANT_WITH_ITSELF = re.compile(r"v?(pxor[dq]?|xorp[sd]|pcmpeq[bwdq]|pternlog[dq])")
_LANES = (
    (Lanes.NONE, re.compile(r"v?mov[dqw]|v?cvt\w*s[sdhi](2\w+)?|(?!v?p|vbroadcast)\w+s[sdh]")),
    (Lanes.MOVE, re.compile(r"v?(mov([au]p[sd]|dq[au]\d*|nt\w+)|lddqu)|vp?maskmov\w+")),
    (Lanes.BITWISE, re.compile(r"v?((andn?|x?or|blendv)p[sd]|p(andn?|x?or|ternlog)[dq]?|movmskp[sd])")),
    (
        Lanes.PACK,
        re.compile(
            r"v?(p?unpck|pinsr|pextr|insert|extract|p?broadcast|p?shuf|permil|mov[lh]+p|mov\w+dup)\w*"
        ),
    ),
)


def _kind(register: "RegisterId") -> str | None:
    """Return the name that stands for all registers like this one, or None if no other is like it."""
    if iced.RegisterExt.is_gpr(register) and _FULL[register] != "rsp":
        return f"r{8 * iced.RegisterExt.size(register)}"
    is_numbered = iced.RegisterExt.is_vector_register(register) or iced.RegisterExt.is_k(register)
    return REGISTERS[register].rstrip("0123456789") if is_numbered else None


def _convention(bits: int, is_windows: bool) -> Convention:
    """Return the Convention of 32-bit code, of Windows, or of System V."""
    preserved = {"rbx", "rbp", "r12", "r13", "r14", "r15"}
    if bits == 32 or is_windows:
        preserved |= {"rsi", "rdi"}
    if bits == 64 and is_windows:
        preserved |= {f"zmm{number}" for number in range(6, 16)}
    kinds = {name: kind for register, name in _NAMES.items() if (kind := _kind(register))}
    kinds |= {f"r{number}b": "r8" for number in range(8, 16)}  # iced-x86's own name ends in an l.
    return Convention(
        bits // 8,
        "rsp",
        frozenset({"rbp"}),
        frozenset(preserved),
        None,
        kinds,
        argument_list=(-8, 16) if bits == 64 and not is_windows else (0, 1),
        mixes_slots=True,
        callees_may_pop=bits == 32,
        frame_helpers=("__chkstk", "___chkstk", "__rust_probestack"),
    )


class X86Effects:
    """X86Effects is the EffectReader for 32-bit or 64-bit x86."""

    def __init__(self, bits: int, is_windows: bool) -> None:
        self.convention = _convention(bits, is_windows)
        self._bits = bits
        self._facts = iced.InstructionInfoFactory()

    def effect_of(self, code: bytes, form: int) -> Effect:
        """Return the Effect of the instruction that has these bytes."""
        instruction = iced.Decoder(self._bits, code).decode()
        if effect := self._stack_effect(instruction):
            return effect
        if instruction.mnemonic in _PASS_ROUNDING_MODE:
            return Effect()
        if instruction.mnemonic == Mnemonic.RET:
            return Effect(pops_return_address=True)
        facts = self._facts.info(instruction)
        name = MNEMONICS[instruction.mnemonic]
        kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
        operands = {
            index: instruction.op_register(index)
            for index, kind in enumerate(kinds)
            if kind == OpKind.REGISTER
        }
        access = None
        if OpKind.MEMORY in kinds and instruction.mnemonic != Mnemonic.LEA:
            access = self._access(instruction, facts.op_access(kinds.index(OpKind.MEMORY)))
        named = {_FULL[register] for register in operands.values()}
        for_address = {access.base, access.index_register} - named if access else set()
        reads, writes = [], []
        for used in facts.used_registers():
            register = _FULL[used.register]
            is_implied_stack = register == "rsp" and instruction.is_stack_instruction
            if register and not is_implied_stack and not iced.RegisterExt.is_segment_register(used.register):
                reads += [register] if used.access in _READS and register not in for_address else []
                writes += [register] if used.access in _WRITES else []
        reads += [FLAGS] if instruction.rflags_read else []
        writes += [FLAGS] if instruction.rflags_modified else []

        role = next((role for role, names in _ROLES if names.fullmatch(name)), Role.OTHER)
        moved: tuple[str, ...] = ()
        is_plain = _PLAIN_MOVE.fullmatch(name) and not instruction.op_mask
        if access and (is_plain or _EXTENDING_MOVE.fullmatch(name)) and _IMMEDIATES.isdisjoint(kinds):
            moved = (next(filter(None, named), "st0"),)
        elif is_plain and len(kinds) == len(named) == 2 and _is_whole_copy(name, *operands.values()):
            role = Role.COPY
        elif instruction.is_string_instruction and instruction.has_rep_prefix:
            role = Role.BLOCK_MOVE
        lanes = _lanes(name, list(operands.values()), access) if role is Role.OTHER else Lanes.NONE
        if lanes is Lanes.CONSTANT:
            reads = []
        return Effect(tuple(reads), tuple(writes), access, moved, self._sum(instruction, kinds), role, lanes)

    def _access(self, instruction: iced.Instruction, use: int) -> Access:
        """Return the Access of an instruction's memory operand, for which `use` is the OpAccess."""
        is_plain = instruction.segment_prefix not in (Register.FS, Register.GS)
        base = (
            _FULL[instruction.memory_base] if is_plain and not instruction.is_ip_rel_memory_operand else None
        )
        return Access(
            base,
            signed(instruction.memory_displacement, self._bits),
            iced.MemorySizeExt.size(instruction.memory_size),
            use in _READS,
            use in _WRITES,
            _FULL[instruction.memory_index],
        )

    def _stack_effect(self, instruction: iced.Instruction) -> Effect | None:
        """Return the Effect of a push, a pop or a leave, or None for any other instruction."""
        word = self.convention.word
        register = _FULL[instruction.op0_register]
        moved = (register,) if register else ()
        down, up = Sum("rsp", "rsp", -word), Sum("rsp", "rsp", word)
        if instruction.mnemonic == Mnemonic.LEAVE:
            top = Access("rbp", 0, word, is_read=True, is_written=False)
            return Effect((), ("rbp", "rsp"), top, ("rbp",), Sum("rsp", "rbp", word))
        if instruction.mnemonic == Mnemonic.PUSH:
            if instruction.op0_kind == OpKind.MEMORY:
                return Effect((), ("rsp",), self._access(instruction, OpAccess.READ), sum=down)
            top = Access("rsp", -word, word, is_read=False, is_written=True)
            return Effect(moved, ("rsp",), top, moved, down)
        if instruction.mnemonic == Mnemonic.POP:
            top = Access("rsp", 0, word, is_read=True, is_written=False)
            return Effect((), (*moved, "rsp"), top, moved, up)
        return None

    def _sum(self, instruction: iced.Instruction, kinds: Sequence[int]) -> Sum | None:
        """Return the Sum that a mov, a lea, an add or a sub of registers and constants makes, or None."""
        result, mnemonic = _FULL[instruction.op0_register], instruction.mnemonic
        if len(kinds) != 2 or not result or iced.RegisterExt.size(instruction.op0_register) < 4:
            return None
        if mnemonic == Mnemonic.LEA:
            address = self._access(instruction, OpAccess.NONE)
            return Sum(result, address.base, address.offset, address.index_register) if address.base else None
        if kinds[1] == OpKind.MEMORY or mnemonic not in (Mnemonic.MOV, Mnemonic.ADD, Mnemonic.SUB):
            return None
        other = _FULL[instruction.op1_register]
        constant = 0 if other else signed(instruction.immediate(1), 32)
        if mnemonic == Mnemonic.MOV:
            return Sum(result, other, constant)
        sign = 1 if mnemonic == Mnemonic.ADD else -1
        return Sum(result, result, sign * constant, other, sign)


def _is_whole_copy(name: str, result: "RegisterId", source: "RegisterId") -> bool:
    """Return whether a move between two registers is one within a file that merges no lanes."""
    if iced.RegisterExt.is_vector_register(result) and name.endswith(("ss", "sd", "q")):
        return False
    return _kind(result) is not None and _kind(result) == _kind(source)


def _lanes(name: str, registers: list["RegisterId"], access: Access | None) -> Lanes:
    """Return what the instruction with this mnemonic, these operands and this Access does with vectors."""
    if not any(map(iced.RegisterExt.is_vector_register, registers)):
        return Lanes.NONE
    if not access and len(set(registers[-2:])) == 1 and _CONSTANT_WITH_ITSELF.fullmatch(name):
        return Lanes.CONSTANT
    return next((lanes for lanes, names in _LANES if names.fullmatch(name)), Lanes.WORK)

"""Turn x86-64 machine code into AssemblyLines."""

import re
from collections.abc import Container
from typing import Any

import iced_x86 as iced
from iced_x86 import Mnemonic, OpKind, Register

from optstat.code.containers.image import FIELD_BYTES
from optstat.code.cost.assembly import INTEGER_DIVISION, LABEL, Access, AssemblyLine, RegisterStep, float_work
from optstat.code.decode.instructions import Flow, signed
from optstat.code.decode.isa.x86_forms import flow_of

_FLOAT = re.compile(r"v?(?!p)\w+?([ps])([sd])[lqxy]?")
_INTEGER_LANES = re.compile(
    r"v?p(?:add|sub|mull|mulh|min|max|abs|avg|sad|unpck[lh](?=bw)|mov[sz]x)(?:us|u|s)?([bwdq])[wdq]?"
)
_PLAIN_MOVE = re.compile(r"v?(mov|p?(and|x?or)|lddqu|insert|extract)")
_BYTES = {"b": 1, "w": 2, "d": 4, "q": 8}
_SIGNS = {Mnemonic.ADD: 1, Mnemonic.SUB: -1, Mnemonic.INC: 1, Mnemonic.DEC: -1}
_IMMEDIATES = (OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64)


def x86_lines(code: bytes, address: int, relocated: Container[int]) -> list[AssemblyLine]:
    """Disassemble x86-64 code that starts at `address`, and return a line for each instruction.

    The text is in AT&T syntax. `relocated` has the addresses that relocations patch. A jump that is patched
    leaves the function, so the `target` of its line is None.
    """
    formatter = iced.Formatter(iced.FormatterSyntax.GAS)
    formatter.rip_relative_addresses = formatter.gas_show_mnemonic_size_suffix = True
    lines = []
    for instruction in iced.Decoder(64, code, ip=address):
        flow = flow_of(instruction)
        name = formatter.format_mnemonic(instruction)
        if instruction.op0_kind == OpKind.NEAR_BRANCH64 and instruction.op_count:
            is_local = flow != Flow.CALL and instruction.next_ip - FIELD_BYTES not in relocated
            target = instruction.near_branch_target if is_local else None
            lines.append(
                AssemblyLine(instruction.ip, f"{name.split()[-1].partition(',')[0]} {LABEL}", flow, target)
            )
            continue
        text = re.sub(r"-?\w+\(%rip\)", "(%rip)", formatter.format(instruction)).removeprefix("notrack ")
        lanes = _lanes(instruction, name)
        is_test = instruction.mnemonic in (Mnemonic.CMP, Mnemonic.TEST, *_SIGNS)
        lines.append(
            AssemblyLine(
                instruction.ip,
                text,
                flow,
                step=_step(instruction),
                access=_access(instruction, lanes),
                lanes=lanes,
                tested=(_full_register(instruction.op0_register), _full_register(instruction.op1_register))
                if is_test
                else (),
                work=_work(name),
            )
        )
    return lines


def _full_register(register: Any) -> str:
    """Return an id for the whole register that this one is part of, the same for eax as for rax."""
    return str(iced.RegisterExt.full_register(register))


def _work(name: str) -> tuple[str, ...]:
    """Return the kinds of costly arithmetic that the x86 mnemonic `name` does, such as ("add", "mul").

    Only floating-point arithmetic and integer division count. Any other mnemonic gives an empty tuple.
    """
    if _FLOAT.fullmatch(name):
        return float_work(name)
    return INTEGER_DIVISION if name.startswith(("div", "idiv")) else ()


def _step(instruction: iced.Instruction) -> RegisterStep | None:
    """Describe an x86 instruction of the form `register = source register + constant`.

    Examples are `add rax, 8`, `lea rax, [rbx+8]`, and `mov rax, rbx`, whose constant is 0. Return None for an
    instruction of any other form.
    """
    if not instruction.op_count or instruction.op0_kind != OpKind.REGISTER:
        return None
    register = _full_register(instruction.op0_register)
    sign = _SIGNS.get(instruction.mnemonic)
    if instruction.mnemonic == Mnemonic.LEA and not instruction.memory_index:
        return RegisterStep(
            register, _full_register(instruction.memory_base), signed(instruction.memory_displacement, 32)
        )
    if instruction.mnemonic in (Mnemonic.MOV, Mnemonic.MOVSXD) and instruction.op1_kind == OpKind.REGISTER:
        return RegisterStep(register, _full_register(instruction.op1_register), 0)
    if sign and instruction.op_count == 1:
        return RegisterStep(register, register, sign)
    if sign and instruction.op1_kind in _IMMEDIATES:
        return RegisterStep(register, register, sign * signed(instruction.immediate(1), 32))
    return None


def _lanes(instruction: iced.Instruction, name: str) -> tuple[int, int] | None:
    """Return the sizes in bytes of one element and of the whole register for a vector instruction.

    `name` is its mnemonic. The result is None for a scalar instruction, and for one that does not show the
    size of its elements, such as a plain vector move.
    """
    if not instruction.op_count or not iced.RegisterExt.is_vector_register(instruction.op0_register):
        return None
    width = iced.RegisterExt.size(instruction.op0_register)
    if integer := _INTEGER_LANES.fullmatch(name):
        return _BYTES[integer[1]], width
    floating = (
        None if _PLAIN_MOVE.match(name) or "shuf" in name or "unpck" in name else _FLOAT.fullmatch(name)
    )
    if not floating or floating[1] != "p":
        return None
    return 4 if floating[2] == "s" else 8, width


def _access(instruction: iced.Instruction, lanes: tuple[int, int] | None) -> Access | None:
    """Return a description of the instruction's memory operand, or None if it accesses no memory.

    The result is also None for a fixed stack slot or global: an address based on rsp or rip, with no index.
    `lanes` has the bytes of one element and of the whole vector, where those are known, and gives the size of
    the accessed elements.
    """
    kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
    size = iced.MemorySizeExt.size(instruction.memory_size)
    if OpKind.MEMORY not in kinds or not size or instruction.mnemonic == Mnemonic.NOP:
        return None
    if instruction.memory_base in (Register.RSP, Register.RIP) and not instruction.memory_index:
        return None
    parts = ((instruction.memory_base, 1), (instruction.memory_index, instruction.memory_index_scale))
    is_store = kinds[0] == OpKind.MEMORY and instruction.mnemonic not in (Mnemonic.CMP, Mnemonic.TEST)
    scalar_size = size if size <= 8 else None
    return Access(
        tuple((_full_register(register), scale) for register, scale in parts if register),
        signed(instruction.memory_displacement, 32),
        size,
        min(lanes[0], size) if lanes else scalar_size,
        is_store,
    )

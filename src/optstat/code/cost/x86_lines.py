"""x86-64 code as Lines."""

import re
from collections.abc import Container
from typing import Any

import iced_x86 as iced
from iced_x86 import Mnemonic, OpKind, Register

from optstat.code.cost.assembly import LABEL, Access, AssemblyLine, RegisterStep, float_work
from optstat.code.decode.instructions import Flow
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
    formatter = iced.Formatter(iced.FormatterSyntax.GAS)
    formatter.rip_relative_addresses = formatter.gas_show_mnemonic_size_suffix = True
    lines = []
    for instruction in iced.Decoder(64, code, ip=address):
        flow, name = flow_of(instruction), formatter.format_mnemonic(instruction)
        if instruction.op0_kind == OpKind.NEAR_BRANCH64 and instruction.op_count:
            is_local = flow != Flow.CALL and instruction.next_ip - 4 not in relocated
            target = instruction.near_branch_target if is_local else None
            lines.append(
                AssemblyLine(instruction.ip, f"{name.split()[-1].partition(',')[0]} {LABEL}", flow, target)
            )
            continue
        text = re.sub(r"-?\w+\(%rip\)", "(%rip)", formatter.format(instruction)).removeprefix("notrack ")
        is_float = _FLOAT.fullmatch(name)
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
                tested=tuple(map(_whole, (instruction.op0_register, instruction.op1_register)))
                if is_test
                else (),
                work=float_work(name)
                if is_float
                else ("integer division",) * name.startswith(("div", "idiv")),
            )
        )
    return lines


def _whole(register: Any) -> str:
    return str(iced.RegisterExt.full_register(register))


def _signed(value: int, bits: int = 32) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def _step(instruction: iced.Instruction) -> RegisterStep | None:
    if not instruction.op_count or instruction.op0_kind != OpKind.REGISTER:
        return None
    register, sign = _whole(instruction.op0_register), _SIGNS.get(instruction.mnemonic)
    if instruction.mnemonic == Mnemonic.LEA and not instruction.memory_index:
        return RegisterStep(
            register, _whole(instruction.memory_base), _signed(instruction.memory_displacement)
        )
    if instruction.mnemonic in (Mnemonic.MOV, Mnemonic.MOVSXD) and instruction.op1_kind == OpKind.REGISTER:
        return RegisterStep(register, _whole(instruction.op1_register), 0)
    if sign and instruction.op_count == 1:
        return RegisterStep(register, register, sign)
    if sign and instruction.op1_kind in _IMMEDIATES:
        return RegisterStep(register, register, sign * _signed(instruction.immediate(1)))
    return None


def _lanes(instruction: iced.Instruction, name: str) -> tuple[int, int] | None:
    if not instruction.op_count or not iced.RegisterExt.is_vector_register(instruction.op0_register):
        return None
    width = iced.RegisterExt.size(instruction.op0_register)
    if integer := _INTEGER_LANES.fullmatch(name):
        return _BYTES[integer[1]], width
    real = None if _PLAIN_MOVE.match(name) or "shuf" in name or "unpck" in name else _FLOAT.fullmatch(name)
    return (4 if real[2] == "s" else 8, width) if real and real[1] == "p" else None


def _access(instruction: iced.Instruction, lanes: tuple[int, int] | None) -> Access | None:
    kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
    size = iced.MemorySizeExt.size(instruction.memory_size)
    if OpKind.MEMORY not in kinds or not size or instruction.mnemonic == Mnemonic.NOP:
        return None
    if instruction.memory_base in (Register.RSP, Register.RIP) and not instruction.memory_index:
        return None
    parts = ((instruction.memory_base, 1), (instruction.memory_index, instruction.memory_index_scale))
    is_store = kinds[0] == OpKind.MEMORY and instruction.mnemonic not in (Mnemonic.CMP, Mnemonic.TEST)
    return Access(
        tuple((_whole(register), scale) for register, scale in parts if register),
        _signed(instruction.memory_displacement),
        size,
        min(lanes[0], size) if lanes else size if size <= 8 else None,
        is_store,
    )

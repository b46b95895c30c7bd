"""Turn AArch64 machine code into AssemblyLines."""

import re
from collections.abc import Container

import capstone

from optstat.code.cost.assembly import INTEGER_DIVISION, LABEL, Access, AssemblyLine, RegisterStep, float_work
from optstat.code.decode.instructions import Flow
from optstat.code.decode.isa.aarch64 import flow_of

_NUMBER = r"#(-?(?:0x[0-9a-f]+|\d+))"
_STEP = re.compile(rf"[wx](\d+), [wx](\d+)(?:, {_NUMBER})?")
_ADDRESS = re.compile(rf"(.*)\[x(\d+)(?:, {_NUMBER}|, [wx](\d+)(?:, \w+(?: #(\d))?)?)?\](!)?(?:, {_NUMBER})?")
_ARRANGEMENT = re.compile(r"\bv\d+\.(\d+)([bhsd])")
_LANELESS = ("mov", "movi", "mvn", "and", "orr", "eor", "bic", "orn", "bsl", "bit", "bif", "ext", "tbl")
_FRAME_POINTER = "29"
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}


def aarch64_lines(code: bytes, address: int, relocated: Container[int]) -> list[AssemblyLine]:
    """Disassemble AArch64 code that starts at `address`, and return a line for each instruction.

    `relocated` has the addresses that relocations patch. A jump that is patched leaves the function, so the
    `target` of its line is None.
    """
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    decoder.skipdata = True
    lines = []
    for place, _, mnemonic, operands in decoder.disasm_lite(code, address):
        flow = flow_of(mnemonic)
        target = None
        is_literal = mnemonic.startswith(("ldr", "prfm")) and "[" not in operands
        if flow in (Flow.JUMP, Flow.BRANCH) or mnemonic in ("bl", "adr", "adrp") or is_literal:
            operands, _, number = operands.rpartition("#")
            target = int(number, 0) if flow in (Flow.JUMP, Flow.BRANCH) and place not in relocated else None
            operands += LABEL
        access, step = _access(mnemonic, operands)
        if mnemonic in ("add", "adds", "sub", "subs", "mov", "sxtw") and (parts := _STEP.fullmatch(operands)):
            step = RegisterStep(
                parts[1], parts[2], int(parts[3] or "0", 0) * (-1 if mnemonic.startswith("sub") else 1)
            )
        shapes = [(_BYTES[lane], int(count) * _BYTES[lane]) for count, lane in _ARRANGEMENT.findall(operands)]
        is_test = mnemonic in ("cmp", "cmn", "adds", "subs", "cbz", "cbnz")
        lines.append(
            AssemblyLine(
                place,
                f"{mnemonic} {operands}",
                flow,
                target,
                step,
                access,
                min(shapes) if shapes and mnemonic not in _LANELESS else None,
                tuple(re.findall(r"\b[wx](\d+)", operands)) if is_test else (),
                _work(mnemonic),
            )
        )
    return lines


def _work(mnemonic: str) -> tuple[str, ...]:
    """Return the kinds of costly arithmetic that an AArch64 mnemonic does, such as ("add", "mul").

    Only floating-point arithmetic and integer division count. Any other mnemonic gives an empty tuple.
    """
    if mnemonic.startswith("f"):
        return float_work(mnemonic)
    return INTEGER_DIVISION if mnemonic.endswith("div") else ()


def _access(mnemonic: str, operands: str) -> tuple[Access | None, RegisterStep | None]:
    """Return the memory that an AArch64 load or store accesses, and how it changes its base register.

    For example, `ldr x0, [x1], #8` accesses 8 bytes and then adds 8 to x1. The first result is None if the
    size of the access is unknown. The second is None if the instruction adds no constant to its base
    register. Return (None, None) for an access to the stack, and for an instruction that is no load or store.
    """
    parts = _ADDRESS.fullmatch(operands) if mnemonic.startswith(("ld", "st")) else None
    if not parts or parts[2] == _FRAME_POINTER:
        return None, None
    moved, base, displacement, index, shift, is_updated, afterwards = parts.groups()
    if narrow := re.fullmatch(r"(?:ld|st)u?rs?([bhw])", mnemonic):
        sizes = [_BYTES[narrow[1]]]
    else:
        sizes = [int(count) * _BYTES[lane] for count, lane in _ARRANGEMENT.findall(moved)]
        sizes = sizes or [_BYTES[kind] for kind in re.findall(r"\b([bhswdxq])(?:\d+|zr)\b", moved)]
    amount = displacement if is_updated else afterwards
    step = RegisterStep(base, base, int(amount, 0)) if amount else None
    if not sizes:
        return None, step
    registers = ((base, 1), *([(index, 1 << int(shift or 0))] if index else []))
    element = sizes[0] if sizes[0] <= 8 else None
    access = Access(registers, int(displacement or "0", 0), sum(sizes), element, mnemonic.startswith("st"))
    return access, step

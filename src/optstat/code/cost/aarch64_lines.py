"""AArch64 code as Lines."""

import re
from collections.abc import Container

import capstone

from optstat.code.cost.assembly import LABEL, Access, AssemblyLine, RegisterStep, float_work
from optstat.code.decode.instructions import Flow
from optstat.code.decode.isa.aarch64 import flow_of

_NUMBER = r"#(-?(?:0x[0-9a-f]+|\d+))"
_STEP = re.compile(rf"[wx](\d+), [wx](\d+)(?:, {_NUMBER})?")
_ADDRESS = re.compile(rf"(.*)\[x(\d+)(?:, {_NUMBER}|, [wx](\d+)(?:, \w+(?: #(\d))?)?)?\](!)?(?:, {_NUMBER})?")
_ARRANGEMENT = re.compile(r"\bv\d+\.(\d+)([bhsd])")
_LANELESS = ("mov", "movi", "mvn", "and", "orr", "eor", "bic", "orn", "bsl", "bit", "bif", "ext", "tbl")
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}


def aarch64_lines(code: bytes, address: int, relocated: Container[int]) -> list[AssemblyLine]:
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    decoder.skipdata = True
    lines = []
    for place, _, mnemonic, operands in decoder.disasm_lite(code, address):
        flow, target = flow_of(mnemonic), None
        is_literal = mnemonic.startswith(("ldr", "prfm")) and "[" not in operands
        if flow in (Flow.JUMP, Flow.BRANCH) or mnemonic in ("bl", "adr", "adrp") or is_literal:
            operands, _, number = operands.rpartition("#")
            target = int(number, 0) if flow in (Flow.JUMP, Flow.BRANCH) and place not in relocated else None
            operands += LABEL
        access, step = _access(mnemonic, operands)
        if mnemonic in ("add", "adds", "sub", "subs", "mov", "sxtw") and (found := _STEP.fullmatch(operands)):
            step = RegisterStep(
                found[1], found[2], int(found[3] or "0", 0) * (-1 if mnemonic.startswith("sub") else 1)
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
                float_work(mnemonic)
                if mnemonic.startswith("f")
                else ("integer division",) * mnemonic.endswith("div"),
            )
        )
    return lines


def _access(mnemonic: str, operands: str) -> tuple[Access | None, RegisterStep | None]:
    """Also the step of its base register, if the instruction makes one."""
    found = _ADDRESS.fullmatch(operands) if mnemonic.startswith(("ld", "st")) else None
    if not found or found[2] == "29":
        return None, None
    moved, base, displacement, index, shift, is_updated, afterwards = found.groups()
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
    return Access(
        registers, int(displacement or "0", 0), sum(sizes), element, mnemonic.startswith("st")
    ), step

"""Tell what AArch64 instructions do, from the operands that Capstone decodes."""

import re

import capstone
from capstone import arm64_const as arm64

from optstat.code.decode.effects.effect import FLAGS, Access, Convention, Effect, Lanes, Sum
from optstat.code.decode.instructions import signed
from optstat.code.decode.roles import Role

_ZERO = "zero"
_WIDEST = {"w": "x", **dict.fromkeys("bhsdqz", "v")}
_OTHER_NAMES = {"fp": "x29", "lr": "x30", "wsp": "sp", "wzr": _ZERO, "xzr": _ZERO}
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "q": 16, "v": 16, "z": 16}

# These match whole mnemonics.
_PLAIN_TRANSFER = re.compile(r"(ld|st)(u?r(s?[bhw])?|n?p(sw)?)")
_WRITES_NO_OPERAND = re.compile(
    r"st(?!l?x)\w+|f?c?cm[pn]e?|tst|ptest|prf\w+|[ct]bn?z|bl?r\w*|ret\w*|msr|dc|ic|sys"
)
_ALSO_READS_RESULT = re.compile(r"movk|bf\w+|ins|f?ml[as]\w*|bsl|bi[tf]|[su]sra|s[lr]i|tbx")
_READS_FLAGS = re.compile(r"bc?\.\w+|f?cs(el|et|etm|inc|inv|neg)|c(inc|inv|neg)|f?ccm[pn]e?|(ad|sb|ng)cs?")
_SETS_FLAGS = re.compile(r"f?c?cm[pn]e?|tst|(add|sub|and|bic|neg|adc|sbc|ngc)s")
_ROLES = (
    (Role.LANDING, re.compile(r"bti|(pac|aut)i[ab](sp|z)")),
    (Role.SELECT, re.compile(r"f?csel|cs(inc|inv|neg)|c(inc|inv|neg)")),
)
_LANES = (
    (Lanes.MOVE, re.compile(r"(ld|st)\w+")),
    (Lanes.CONSTANT, re.compile(r"movi|mvni")),
    (Lanes.BITWISE, re.compile(r"and|or[rn]|eor|bic|bsl|bi[tf]|mvn|not|fneg|cnt|u?addl?v")),
    (Lanes.PACK, re.compile(r"[fsu]?mov|dup|ins|ext|(zip|uzp|trn)[12]|rev64")),
)
_HINT, _HINT_BITS = 0xD503201F, 0xFFFFF01F
_MARKING_HINTS = range(24, 39)  # Capstone may call these just `hint`. They are pac, aut and bti.
_BLOCK_MOVE, _BLOCK_MOVE_BITS = 0x19000400, 0xFB200C00  # These are the cpy and set of Armv8.8.


class AArch64Effects:
    """AArch64Effects is the EffectReader for 64-bit Arm."""

    convention = Convention(
        8,
        "sp",
        frozenset({"x29"}),
        frozenset([*(f"x{number}" for number in range(19, 30)), *(f"v{number}" for number in range(8, 16))]),
        "x30",
        {f"{kind}{number}": kind for kind in "xwvqdshbzp" for number in range(32)},
        argument_list=(0, 32),
    )

    def __init__(self) -> None:
        self._disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        self._disassembler.detail = True

    def effect_of(self, code: bytes, form: int) -> Effect:
        """Return the Effect of the instruction that has these bytes, of which `form` is the word."""
        if form & _HINT_BITS == _HINT:
            return Effect(role=Role.LANDING if form >> 5 & 127 in _MARKING_HINTS else Role.OTHER)
        if form & _BLOCK_MOVE_BITS == _BLOCK_MOVE:
            return Effect(role=Role.BLOCK_MOVE)
        decoded = next(self._disassembler.disasm(code, 0, 1), None)
        if decoded is None:
            return Effect()
        name = decoded.mnemonic
        operands = [operand for operand in decoded.operands if operand.type == arm64.ARM64_OP_REG]
        spelt = [decoded.reg_name(operand.reg) for operand in operands]
        registers = list(map(_widest, spelt))
        memory = next((operand for operand in decoded.operands if operand.type == arm64.ARM64_OP_MEM), None)
        results = 0 if _WRITES_NO_OPERAND.fullmatch(name) else len(registers) if name.startswith("ld") else 1
        is_lane = bool(operands) and operands[0].vector_index >= 0
        reads = registers if is_lane or _ALSO_READS_RESULT.fullmatch(name) else registers[results:]
        reads = reads + [FLAGS] * bool(_READS_FLAGS.fullmatch(name))
        writes = registers[:results] + [FLAGS] * bool(_SETS_FLAGS.fullmatch(name))

        role = next((role for role, names in _ROLES if names.fullmatch(name)), Role.OTHER)
        is_copy = name in ("mov", "fmov") and len(spelt) == len(set(registers) - {_ZERO}) == 2
        if is_copy and all(each.vector_index < 0 for each in operands) and _is_one_file(*registers):
            role = Role.COPY
        access, moved = None, []
        total = None if memory else _sum(decoded, registers)
        if memory and name[:3] != "prf":
            access, total = _access(decoded, memory, spelt)
            writes += [total.result] if total else []
            moved = registers if _PLAIN_TRANSFER.fullmatch(name) and set(registers) != {_ZERO} else []
        lanes = Lanes.NONE
        if role is Role.OTHER and (name == "movi" or any(each[0] in "vqz" for each in spelt)):
            lanes = _lanes(name, is_lane, len(spelt))
        reads, writes = ([each for each in names if each != _ZERO] for names in (reads, writes))
        return Effect(tuple(reads), tuple(writes), access, tuple(moved), total, role, lanes)


def _widest(name: str) -> str:
    """Return the name of the widest register that holds the one that Capstone calls `name`."""
    if name[1:].isdigit():
        return _WIDEST.get(name[0], name[0]) + name[1:]
    return _OTHER_NAMES.get(name, name)


def _is_one_file(result: str, source: str) -> bool:
    """Return whether two registers are both general ones, or both vector registers."""
    return (result[0] == "v") == (source[0] == "v")


def _lanes(name: str, is_lane: bool, registers: int) -> Lanes:
    """Return what an instruction on vectors does. With `is_lane`, its first operand is a single lane."""
    if is_lane or name.endswith("1r"):
        return Lanes.PACK
    if name == "fmov" and registers == 1:
        return Lanes.CONSTANT
    return next((lanes for lanes, names in _LANES if names.fullmatch(name)), Lanes.WORK)


def _access(
    decoded: capstone.CsInsn, memory: capstone.arm64.Arm64Op, spelt: list[str]
) -> tuple[Access, Sum | None]:
    """Return the Access of a load or store of the registers `spelt`, and the Sum that steps its base."""
    name, base = decoded.mnemonic, _widest(decoded.reg_name(memory.mem.base))
    index = _widest(decoded.reg_name(memory.mem.index)) if memory.mem.index else None
    size = _BYTES.get(name[-1] if name[-1] in "bhw" else spelt[0][0] if spelt else "", 8)
    is_store = name.startswith("st")
    last = decoded.operands[-1]
    is_stepped_after = decoded.writeback and last.type != arm64.ARM64_OP_MEM
    offset = 0 if is_stepped_after else memory.mem.disp
    access = Access(base, offset, size * max(len(spelt), 1), not is_store, not name.startswith("ld"), index)
    if not decoded.writeback or last.type == arm64.ARM64_OP_REG:
        return access, None
    return access, Sum(base, base, last.imm if is_stepped_after else offset)


def _sum(decoded: capstone.CsInsn, registers: list[str]) -> Sum | None:
    """Return the Sum that a mov, an add or a sub of general registers and constants makes, or None."""
    name, last = decoded.mnemonic, decoded.operands[-1] if decoded.operands else None
    if name not in ("mov", "movz", "add", "sub") or not last or registers[0][0] not in "xs":
        return None
    result, *sources = (None if register == _ZERO else register for register in registers)
    assert result
    sign = -1 if name == "sub" else 1
    if last.type == arm64.ARM64_OP_IMM:
        constant = signed(last.imm, 32) << last.shift.value
        return Sum(result, sources[0] if sources else None, sign * constant)
    if last.shift.value or not sources:
        return None
    return Sum(result, sources[0], 0, sources[1] if len(sources) > 1 else None, sign)

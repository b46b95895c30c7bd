"""Tell what A32 and Thumb instructions do, from the operands that Capstone decodes."""

import re

import capstone
from capstone import arm_const as arm

from optstat.code.decode.effects.effect import FLAGS, Access, Convention, Effect, Lanes, Sum
from optstat.code.decode.instructions import Flow, signed
from optstat.code.decode.isa.arm.forms import IN_IT_BLOCK, THUMB, Forms, Spelling
from optstat.code.decode.roles import Role
from optstat.code.decode.rules import Trait

_OTHER_NAMES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
_MARKS = {THUMB | hint << 16 | 0x8000F3AF for hint in (0x0D, 0x0F, 0x1D, 0x2D)}  # pacbti, bti, pac and aut

# These match whole mnemonics, without their conditions and suffixes.
_SINGLE_TRANSFER = re.compile(r"v?(ld|st)r(s?[bh]|d)?")
_MULTIPLE_TRANSFER = re.compile(r"v?(push|pop|(ld|st)m(ia|ib|da|db)?)")
_WRITES_NO_OPERAND = re.compile(r"v?st(?!l?r?ex)\w+|v?cm[pn]e?|tst|teq|pl\w+|cbn?z|bl?x\w*|v?msr")
_TWO_RESULTS = re.compile(r"[su]m(ul|la|aa)l\w*")
_ONLY_SETS_RESULT = re.compile(r"v?(mov[sw]?|mvns?|neg|abs|cvt\w*|sqrt|dup)|[su]xt[bh]|rev\w*|clz|rbit|adr")
_LANES = (
    (Lanes.MOVE, re.compile(r"v(ld|st)[1-4]")),
    (Lanes.BITWISE, re.compile(r"v(and|or[rn]|eor|bic|bsl|bi[tf]|mvn)")),
    (Lanes.PACK, re.compile(r"v(mov|dup|ext|zip|uzp|trn|rev64)")),
)


class ArmEffects:
    """ArmEffects is the EffectReader for the 32-bit Arm code of one profile, such as `M`."""

    convention = Convention(
        4,
        "sp",
        frozenset({"r7", "r11"}),
        frozenset([*(f"r{number}" for number in range(4, 12)), *(f"d{number}" for number in range(8, 16))]),
        "lr",
        {f"{kind}{number}": kind for kind in "rsdq" for number in range(32)} | {"lr": "r"},
        stores_arguments_on_top=True,
    )

    def __init__(self, profile: str) -> None:
        self._forms = Forms(profile)

    def effect_of(self, code: bytes, form: int) -> Effect:
        """Return the Effect of the instruction that has these bytes. `form` adds its mode and condition."""
        if form in _MARKS:
            return Effect(role=Role.LANDING)
        spelling, decoded = self._forms.spelling(form), self._forms.detail(form)
        if not spelling or not decoded:
            return Effect()
        if spelling.name.startswith("it"):
            return Effect(role=Role.SELECT)
        operands = [operand for operand in decoded.operands if operand.type == arm.ARM_OP_REG]
        names = [_name(decoded, operand.reg) for operand in operands]
        if _MULTIPLE_TRANSFER.fullmatch(spelling.name):
            effect = _multiple(spelling.name, names, decoded.writeback)
        elif any(operand.type == arm.ARM_OP_MEM for operand in decoded.operands):
            effect = _single(spelling.name, names, decoded)
        else:
            effect = _computation(spelling, names, decoded, sets_flags=not form & IN_IT_BLOCK)

        facts = self._forms.facts(form)
        if self._forms.rules.kinds[facts.op] & Trait.VECTOR or (
            spelling.name == "vmov" and names[0][0] == "q"
        ):
            lanes = next((lanes for lanes, kind in _LANES if kind.fullmatch(spelling.name)), Lanes.WORK)
            is_constant = len(names) == 1 and not effect.access
            effect = effect._replace(lanes=Lanes.CONSTANT if is_constant else lanes)
        if spelling.condition:
            role = Role.SELECT if facts.flow == Flow.NEXT else effect.role
            effect = effect._replace(reads=(*effect.reads, FLAGS), role=role, is_conditional=True)
        return effect


def _name(decoded: capstone.CsInsn, register: int) -> str:
    """Return the name of one of Capstone's registers, with r9 to r12 by their numbers."""
    name: str = decoded.reg_name(register)
    return _OTHER_NAMES.get(name, name)


def _whole(names: list[str]) -> tuple[str, ...]:
    """Return the registers with the d registers that overlap each s or q register in its place."""
    whole: list[str] = []
    for name in names:
        if name[0] in "sq" and name[1:].isdigit():
            number = int(name[1:])
            whole += [f"d{number // 2}"] if name[0] == "s" else [f"d{2 * number}", f"d{2 * number + 1}"]
        else:
            whole.append(name)
    return tuple(whole)


def _bytes_in(names: list[str]) -> int:
    """Return the number of bytes that these registers hold."""
    return sum(8 if name[0] == "d" else 4 for name in names)


def _multiple(name: str, names: list[str], steps_base: bool) -> Effect:
    """Return the Effect of a push, a pop or another transfer of a list of registers."""
    is_on_stack = name.endswith(("push", "pop"))
    base, listed = ("sp", names) if is_on_stack else (names[0], names[1:])
    size, is_store = _bytes_in(listed), "st" in name or "push" in name
    goes_down = name.endswith(("push", "db", "da"))
    offset = {"ib": 4, "da": 4 - size}.get(name[-2:], -size if goes_down else 0)
    total = Sum(base, base, -size if goes_down else size) if is_on_stack or steps_base else None
    moved, stepped = _whole(listed), (base,) if total else ()
    access = Access(base, offset, size, not is_store, is_store)
    return Effect(moved if is_store else (), stepped if is_store else moved + stepped, access, moved, total)


def _single(name: str, names: list[str], decoded: capstone.CsInsn) -> Effect:
    """Return the Effect of an instruction with a memory operand, whose register operands are `names`."""
    memory = next(operand for operand in decoded.operands if operand.type == arm.ARM_OP_MEM)
    base = _name(decoded, memory.mem.base)
    index = _name(decoded, memory.mem.index) if memory.mem.index else None
    last = decoded.operands[-1]
    total = Sum(base, base, memory.mem.disp) if decoded.writeback and not index else None
    if last.type == arm.ARM_OP_IMM:
        total = Sum(base, base, -abs(last.imm) if last.subtracted else signed(last.imm, 32))
    elif last.type == arm.ARM_OP_REG:
        names, total = names[:-1], Sum(base, base, 0, names[-1], -1 if last.subtracted else 1)
    size = {"b": 1, "h": 2}.get(name[-1]) or _bytes_in(names)
    if name[-1].isdigit() and total and not total.other:  # A vector's load steps by what it moved.
        total = Sum(base, base, size)
    is_store = bool(_WRITES_NO_OPERAND.fullmatch(name))
    offset = 0 if last.type != arm.ARM_OP_MEM else memory.mem.disp
    access = Access(None if base == "pc" else base, offset, size, not is_store, is_store, index)
    data, stepped = _whole(names), (base,) if total else ()
    is_plain = _SINGLE_TRANSFER.fullmatch(name) or name in ("vld1", "vst1")
    is_switch = name in ("tbb", "tbh") or (base == "pc" and index and names == ["pc"])
    return Effect(
        data if is_store else (),
        stepped if is_store else data + stepped,
        access,
        data if is_plain else (),
        total,
        Role.TABLE_JUMP if is_switch else Role.OTHER,
    )


def _computation(spelling: Spelling, names: list[str], decoded: capstone.CsInsn, sets_flags: bool) -> Effect:
    """Return the Effect of an instruction without a memory operand, whose register operands are `names`."""
    name, operands = spelling.name, decoded.operands
    results = 0 if _WRITES_NO_OPERAND.fullmatch(name) else 2 if _TWO_RESULTS.fullmatch(name) else 1
    is_short = len(operands) == 2 and not _ONLY_SETS_RESULT.fullmatch(name)  # It is like `add r0, r1`.
    sources = names if is_short or name in ("movt", "bfi", "bfc") else names[results:]
    flags = (FLAGS,) if decoded.update_flags and (sets_flags or not results) else ()
    effect = Effect(_whole([each for each in sources if each != "pc"]), _whole(names[:results]) + flags)
    if not names or any(operand.shift.type or operand.vector_index >= 0 for operand in operands):
        is_switch = name == "add" and names[:2] == ["pc", "pc"]
        return effect._replace(role=Role.TABLE_JUMP) if is_switch else effect
    is_move = name in ("mov", "movs", "vmov") or (name == "vorr" and len(set(names[1:])) == 1)
    files = {each[0] if each[0] in "sdq" and each != "sp" else "r" for each in names}
    if is_move and len(set(names) - {"pc"}) == 2 and len(files) == 1:
        effect = effect._replace(role=Role.COPY)
    if files != {"r"} or "pc" in names or not re.fullmatch(r"(mov|add|sub)[sw]?", name):
        return effect
    sign = -1 if name.startswith("sub") else 1
    constant = next((signed(each.imm, 32) for each in operands if each.type == arm.ARM_OP_IMM), 0)
    source, other = [*sources, None, None][:2]
    if other == "sp":
        source, other = other, source
    return effect._replace(sum=Sum(names[0], source, sign * constant, other, sign))

"""Ask Capstone about each distinct A32 or Thumb instruction once, and refuse what it would misread.

A *form* is a number: the instruction's bytes, its mode, and the condition that an IT block puts on it.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import capstone
import numpy as np

from optstat.code.containers import arm_fields
from optstat.code.decode.instructions import Flags, Flow, Integers, signed
from optstat.code.decode.rules import Rules

CODE_BITS = 0xFFFFFFFF
THUMB = 1 << 32
IN_IT_BLOCK = 1 << 33
CONDITION_SHIFT = 34
ALWAYS = 14
FIRST_LONG_HALFWORD = 0xE800  # A Thumb instruction that starts with this or more has four bytes.

_CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
# Newer versions, mostly Armv8.1-M, gave a meaning to encodings that were unpredictable, which Capstone
# takes for their old neighbours. Each entry has the bits that identify some, and their value.
_NEWER_THUMB = (
    (0xFFF08000, 0xEA508000),  # csel and its kin, read as orrs
    (0xFFF0000D, 0xEA50000D),  # lsll and the other long shifts, read as orrs
    (0xF800D001, 0xF000C001),  # low-overhead loops and branch futures, read as blx
    (0xFFFF0000, 0xE89F0000),  # clrm, read as ldm
    (0xFFBF0E00, 0xEC9F0A00),  # vscclrm, read as vldm
    (0xFFF00FE0, 0xFB500F00),  # autg and bxaut, read as smmla
    (0xFFF0F0F0, 0xFB60F000),  # pacg, read as smmls
    (0xFE000F00, 0xFC000C00),  # matrix and bfloat16 products of Armv8.6, read as sha256h and its kin
    (0xFF000F00, 0xFE000C00),
)
# A microcontroller has no Neon, so these are Helium, whose encodings only partly agree with Neon's.
_HELIUM = (
    (0xEF000000, 0xEF000000),
    (0xEC000C00, 0xEC000C00),
    (0xEC000F00, 0xEC000800),
    (0xFF900F10, 0xEE800B10),  # vdup
)
_NOT_FOR_MICROCONTROLLERS = (
    *_HELIUM,
    (0xFF100000, 0xF9000000),  # Neon's loads and stores
    (0xFFE0D020, 0xF3E08020),  # mrs and msr of the keys for pointer authentication, read as banked registers
    (0xFFE0D020, 0xF3808020),
)
_ONLY_FOR_MICROCONTROLLERS = ((0xFFF0F000, 0xE840F000),)  # tt
_REFUSED_BY_PROFILE = {"M": _NOT_FOR_MICROCONTROLLERS, "": ()}
# Capstone overlooks bits of the first byte in these, and so takes a coprocessor's instruction for one.
_CRYPTOGRAPHY = ("aes", "sha1", "sha256")
_THUMB_NEON_BITS = 0xEF00
# Coprocessors 8 to 15 are Arm's own. Capstone calls its newer instructions there by these generic names.
_GENERIC_COPROCESSOR = re.compile(r"(cdp|ldc|stc|m[cr]+2)\S* p(8|9|1\d)\b|m[cr]+\S* p(8|9|1[0-3])\b")
# Before there was a nop, assemblers padded with these.
_OLD_NO_OPS = (THUMB | 0x46C0, 0xE1A00000)
_ZERO_FILL = (THUMB, 0)

_NUMBER = r"#(-?(?:0x[0-9a-f]+|\d+))"
_TARGET = re.compile(rf"{_NUMBER}$")
_LITERAL = re.compile(rf"\[pc(?:, {_NUMBER})?\]$")
_FROM_PC = re.compile(rf"\w+, pc, {_NUMBER}(?:, {_NUMBER})?")
_RETURN = re.compile(r"(bx|bxns) lr|(pop|ldm\w*) .*\bpc\}|(movs?|subs) pc, lr|ldr pc, \[sp\]|eret|rfe")
_LOAD_WIDTHS = {"ldr": 4, "ldrb": 1, "ldrsb": 1, "ldrh": 2, "ldrsh": 2, "ldrd": 8}


class Pointing(IntEnum):
    """A Pointing says why an instruction names an address relative to its own."""

    NOTHING = 0
    BRANCH = 1
    LOAD = 2
    ADDRESS = 3  # It is an adr.


class Spelling(NamedTuple):
    """A Spelling is Capstone's text of an instruction at address 0, taken apart."""

    name: str  # such as `ldr`
    condition: str  # such as `eq`, or empty
    suffix: str  # such as `.w` or `.f32`, or empty
    operands: str


class Facts(NamedTuple):
    """A Facts holds the numbers that are known of one form."""

    flow: int
    op: int
    pointing: int = Pointing.NOTHING
    distance: int = 0  # The target is this far from the instruction's address.
    is_aligned: int = False  # If so, that address is first rounded down to a multiple of four.
    width: int = 0  # The bytes that a load reads.
    mask: int = 0  # The bits that hold a branch's distance.

    def target(self, address: int) -> int:
        """Return the address that the instruction points at, if it lies at `address`."""
        return (address & ~3 if self.is_aligned else address) + self.distance


def size_of(form: int) -> int:
    """Return the number of bytes in an instruction."""
    return 2 if form & THUMB and form & 0xFFFF < FIRST_LONG_HALFWORD else 4


def pc_lead(form: int) -> int:
    """Return by how many bytes the program counter is ahead of an instruction that reads it."""
    return 4 if form & THUMB else 8


def matching(forms: Integers, patterns: Iterable[tuple[int, int]]) -> Flags:
    """Return which forms match any of the patterns, of which each has some bits and their value."""
    return np.asarray(np.any([forms & bits == value for bits, value in patterns], axis=0))


def is_load_of_pc_from_table(form: int | Integers) -> bool | Flags:
    """Return whether a form, or each of some, is the A32 instruction `ldr pc, [pc, rN, lsl #2]`."""
    return form & (THUMB | 0x0FFFFFF0) == 0x079FF100


class Forms:
    """A Forms knows the instructions of the processors of one profile, such as `M`."""

    def __init__(self, profile: str) -> None:
        self.rules = Rules("arm")
        self._refused = _NEWER_THUMB + _REFUSED_BY_PROFILE.get(profile, _ONLY_FOR_MICROCONTROLLERS)
        # Armv8 adds instructions and drops some, and only microcontrollers have registers such as BASEPRI.
        versions = (capstone.CS_MODE_V8, 0)
        classes = {"M": [capstone.CS_MODE_MCLASS], "": [0, capstone.CS_MODE_MCLASS]}.get(profile, [0])
        self._thumb = [
            capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | kind | version)
            for kind in classes
            for version in versions
        ]
        self._a32 = [capstone.Cs(capstone.CS_ARCH_ARM, version) for version in versions]
        self._spellings: dict[int, Spelling | None] = {}
        self._facts: dict[int, Facts] = {}

    def spelling(self, form: int) -> Spelling | None:
        """Return the text of a form, or None if it is no instruction that Capstone knows."""
        if form not in self._spellings:
            self._spellings[form] = self._spell(form)
        return self._spellings[form]

    def facts(self, form: int) -> Facts:
        """Return what a form does."""
        if form not in self._facts:
            spelling = self.spelling(form)
            unknown = Facts(Flow.UNDECODED, self.rules.nothing)
            self._facts[form] = self._facts_of(form, spelling) if spelling else unknown
        return self._facts[form]

    def detail(self, form: int) -> capstone.CsInsn | None:
        """Return Capstone's operands of a form, as it reads them outside an IT block, or None."""
        code = (form & CODE_BITS).to_bytes(size_of(form), "little")
        for disassembler in self._thumb if form & THUMB else self._a32:
            disassembler.detail = True
            if decoded := list(disassembler.disasm(code, 0, 1)):
                return decoded[0]
        return None

    def table(self, forms: Integers) -> Integers:
        """Return a matrix with a row for each of the forms, whose columns are the fields of Facts."""
        distinct, positions = np.unique(forms, return_inverse=True)
        rows = np.array(list(map(self.facts, distinct.tolist())), np.int64)
        return rows.reshape(-1, len(Facts._fields))[positions]

    def _spell(self, form: int) -> Spelling | None:
        """Disassemble a form."""
        code = (form & CODE_BITS).to_bytes(size_of(form), "little")
        if form & THUMB and len(code) == 4:
            word = arm_fields.swap_halves(form & CODE_BITS)
            if any(word & bits == value for bits, value in self._refused):
                return None
        opening = b""
        condition = form >> 8 & 15 if form & THUMB else form >> 28 & 15
        if form & IN_IT_BLOCK:
            condition = form >> CONDITION_SHIFT
            opening = bytes([condition << 4 | 8, 0xBF])
        elif form & THUMB and form & 0xF000 != 0xD000:
            condition = form >> 6 & 15 if form & 0xD000F800 == 0x8000F000 else ALWAYS
        for disassembler in self._thumb if form & THUMB else self._a32:
            decoded = list(disassembler.disasm_lite(opening + code, -len(opening) & CODE_BITS))
            if len(decoded) == 1 + bool(opening):
                _, _, mnemonic, operands = decoded[-1]
                if _is_misread(form, mnemonic, operands):
                    return None
                stem, dot, suffix = mnemonic.partition(".")
                name = stem.removesuffix(_CONDITIONS[condition]) if condition < ALWAYS else stem
                return Spelling(name, stem[len(name) :], dot + suffix, _numbered_registers(operands))
        return None

    def _facts_of(self, form: int, spelling: Spelling) -> Facts:
        """Work out what an instruction does from its text."""
        name, condition, suffix, operands = spelling
        if name == "nop" or form in _OLD_NO_OPS:
            return Facts(Flow.PADDING, self.rules.op("nop"))
        flow = Flow.FILLER if form in _ZERO_FILL else _flow(name, operands)
        if condition and flow in (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP):
            flow = Flow.BRANCH
        through_frame = operands.replace("[r7" if form & THUMB else "[r11", "[fp")
        op = self.rules.op(name + (condition if name == "b" else "") + suffix, through_frame)
        lead = pc_lead(form)
        if name in ("b", "bl", "blx", "cbz", "cbnz") and (target := _TARGET.search(operands)):
            distance = signed(int(target[1], 0), 32)
            return Facts(
                flow, op, Pointing.BRANCH, distance, name == "blx", mask=_branch_bits(form, spelling)
            )
        if (name in _LOAD_WIDTHS or name == "vldr") and (literal := _LITERAL.search(operands)):
            width = _LOAD_WIDTHS.get(name) or (8 if operands[0] == "d" else 4)
            return Facts(flow, op, Pointing.LOAD, lead + int(literal[1] or "0", 0), True, width)
        if (distance_from_pc := _adr_distance(name, operands)) is not None:
            return Facts(flow, self.rules.op("adr"), Pointing.ADDRESS, lead + distance_from_pc, True)
        return Facts(flow, op)


def _is_misread(form: int, mnemonic: str, operands: str) -> bool:
    """Return whether Capstone's text of an instruction shows that it does not know the instruction."""
    if form & THUMB and mnemonic.startswith(_CRYPTOGRAPHY):
        return form & _THUMB_NEON_BITS != _THUMB_NEON_BITS
    if form & THUMB and not form & IN_IT_BLOCK and mnemonic in ("mrseq", "msreq"):
        return True  # It does not know the system register, and shows other fields in its place.
    is_without_register = mnemonic.startswith("rfe") and operands.startswith("#")
    return is_without_register or bool(_GENERIC_COPROCESSOR.match(f"{mnemonic} {operands}"))


def _numbered_registers(operands: str) -> str:
    """Return operands with r9 to r12 in place of the names that Capstone gives them."""
    return re.sub(r"\b(?:sb|sl|fp|ip)\b", lambda name: f"r{9 + 'sb sl fp ip'.index(name[0]) // 3}", operands)


def _flow(name: str, operands: str) -> Flow:
    """Return where control goes after an instruction that is carried out."""
    if name in ("bl", "blx", "blxns", "svc", "bkpt"):
        return Flow.CALL
    if name in ("udf", "trap") or _RETURN.match(f"{name} {operands}"):
        return Flow.STOP
    if name in ("b", "cbz", "cbnz"):
        return Flow.JUMP if name == "b" else Flow.BRANCH
    writes_pc = operands.startswith("pc,") and not name.startswith(("st", "cm", "tst", "teq"))
    return Flow.INDIRECT_JUMP if writes_pc or name in ("bx", "bxns", "bxj", "tbb", "tbh") else Flow.NEXT


def _branch_bits(form: int, spelling: Spelling) -> int:
    """Return the bits of a direct branch that hold its distance."""
    if not form & THUMB:
        return arm_fields.A32_BRANCH.mask
    if size_of(form) == 4:
        is_conditional = form & 0xD0000000 == 0x80000000
        return (arm_fields.THUMB_CONDITIONAL_BRANCH if is_conditional else arm_fields.THUMB_BRANCH).mask
    if spelling.name != "b":
        return arm_fields.NARROW_ZERO_TEST.mask
    return (arm_fields.NARROW_CONDITIONAL_BRANCH if form & 0x1000 else arm_fields.NARROW_BRANCH).mask


def _adr_distance(name: str, operands: str) -> int | None:
    """Return the constant that an instruction adds to the program counter, or None if it adds none."""
    if name == "adr" and (number := _TARGET.search(operands)):
        return int(number[1], 0)
    if name in ("add", "addw", "sub", "subw") and (numbers := _FROM_PC.fullmatch(operands)):
        value, rotation = int(numbers[1], 0) & CODE_BITS, int(numbers[2] or "0", 0)
        distance = signed(value >> rotation | value << 32 - rotation, 32)
        return -distance if name.startswith("sub") else distance
    return None

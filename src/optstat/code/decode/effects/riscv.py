"""Tell what RISC-V instructions do, from the fields of their encodings."""

from optstat.code.decode.effects.effect import Access, Convention, Effect, Lanes, Sum
from optstat.code.decode.isa.riscv_fields import (
    FLOAT_REGISTERS,
    REGISTERS,
    VECTOR_WIDTHS,
    Fields,
    Opcode,
    fields_of,
)
from optstat.code.decode.roles import Role

_SUBTRACT, _ZERO_IF = 0x20, 0x07  # These are the funct7 of sub, and of czero.eqz and czero.nez.
_FUSED = (0x43, 0x47, 0x4B, 0x4F)
# These are the top five bits of a floating-point instruction.
_SIGN_INJECTION, _TO_INTEGER, _FROM_INTEGER = 0x04, (0x14, 0x18, 0x1C), (0x1A, 0x1E)
_HAVE_ONE_SOURCE = (0x08, 0x0B, 0x18, 0x1A, 0x1C, 0x1E)
# These are the funct3 of a vector instruction, which says what its first source is.
_FROM_VECTOR, _FROM_CONSTANT, _FROM_FLOAT, _CONFIGURES = (0, 1, 2), 3, 5, 7
# These are the top six bits of a vector instruction.
_SLIDES, _ELEMENT_MOVE, _MERGE, _WHOLE_MOVE = (0x0E, 0x0F), 0x10, 0x17, 0x27


class RiscVEffects:
    """RiscVEffects is the EffectReader for 32-bit or 64-bit RISC-V."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        kinds = dict.fromkeys(REGISTERS[5:], "x") | dict.fromkeys(FLOAT_REGISTERS, "f")
        self.convention = Convention(
            bits // 8,
            "sp",
            frozenset({"s0"}),
            frozenset(f"{kind}{number}" for kind in ("s", "fs") for number in range(12)),
            "ra",
            kinds | {f"v{number}": "v" for number in range(32)},
            stores_arguments_on_top=True,
            frame_helpers=("__riscv_save_", "__riscv_restore_"),
        )

    def effect_of(self, code: bytes, form: int) -> Effect:
        """Return the Effect of the instruction that has these bytes, of which `form` is the number."""
        fields = fields_of(form, self._bits)
        if fields.opcode in (Opcode.LOAD, Opcode.STORE, Opcode.LOAD_FP, Opcode.STORE_FP):
            return _transfer(fields)
        if fields.opcode == Opcode.OP_V:
            return _on_vectors(fields)
        if fields.opcode == Opcode.OP_FP or fields.opcode in _FUSED:
            return _on_floats(fields)
        effect = Effect(_general(fields.rs1, fields.rs2), _general(fields.rd))
        if fields.opcode == Opcode.AUIPC and not fields.rd:
            return effect._replace(role=Role.LANDING)  # It is lpad.
        if fields.opcode == Opcode.OP and fields.funct7 == _ZERO_IF:
            return effect._replace(role=Role.SELECT)
        total = _sum(fields)
        is_copy = (
            total and total.source not in (None, total.result) and not total.constant and not total.other
        )
        return effect._replace(sum=total, role=Role.COPY if is_copy else Role.OTHER)


def _general(*numbers: int) -> tuple[str, ...]:
    """Return the names of these general registers, without the one that is always zero."""
    return tuple(REGISTERS[number] for number in numbers if number)


def _sum(fields: Fields) -> Sum | None:
    """Return the Sum that a lui, an addition or a subtraction makes, or None."""
    if not fields.rd or fields.funct3:
        return None
    result, source, other = (
        REGISTERS[each] if each else None for each in (fields.rd, fields.rs1, fields.rs2)
    )
    assert result
    if fields.opcode in (Opcode.LUI, Opcode.OP_IMM) or (
        fields.opcode == Opcode.OP_IMM_32 and fields.immediate
    ):
        return Sum(result, source, fields.immediate)
    if fields.opcode != Opcode.OP or fields.funct7 not in (0, _SUBTRACT):
        return None
    if not fields.funct7 and (other == "sp" or not source):
        source, other = other, source
    return Sum(result, source, 0, other, -1 if fields.funct7 else 1)


def _transfer(fields: Fields) -> Effect:
    """Return the Effect of a load or a store."""
    is_store = fields.opcode in (Opcode.STORE, Opcode.STORE_FP)
    is_float = fields.opcode in (Opcode.LOAD_FP, Opcode.STORE_FP)
    base = REGISTERS[fields.rs1]
    if is_float and fields.funct3 in VECTOR_WIDTHS:
        data: tuple[str, ...] = (f"v{fields.word >> 7 & 31}",)
        access = Access(base, 0, 16, not is_store, is_store)
        return Effect(data if is_store else (), () if is_store else data, access, lanes=Lanes.MOVE)
    number = fields.rs2 if is_store else fields.rd
    data = (FLOAT_REGISTERS[number],) if is_float else _general(number)
    size = 1 << (fields.funct3 if is_float else fields.funct3 & 3)
    access = Access(base, fields.immediate, size, not is_store, is_store)
    return Effect(data if is_store else (), () if is_store else data, access, data)


def _on_floats(fields: Fields) -> Effect:
    """Return the Effect of an instruction that computes with floating-point numbers."""
    kind = fields.funct7 >> 2 if fields.opcode == Opcode.OP_FP else None
    first = _general(fields.rs1) if kind in _FROM_INTEGER else (FLOAT_REGISTERS[fields.rs1],)
    second = () if kind in _HAVE_ONE_SOURCE else (FLOAT_REGISTERS[fields.rs2],)
    writes = _general(fields.rd) if kind in _TO_INTEGER else (FLOAT_REGISTERS[fields.rd],)
    is_copy = kind == _SIGN_INJECTION and not fields.funct3 and fields.rs1 == fields.rs2
    return Effect(first + second, writes, role=Role.COPY if is_copy else Role.OTHER)


def _on_vectors(fields: Fields) -> Effect:
    """Return the Effect of an instruction of the vector extension, other than a load or a store."""
    if fields.funct3 == _CONFIGURES:
        return Effect(writes=_general(fields.rd), role=Role.VECTOR_MOVE)
    kind, is_unmasked = fields.funct7 >> 1, fields.funct7 & 1
    writes, vector = (f"v{fields.rd}",), (f"v{fields.rs2}",)
    first: tuple[str, ...] = (f"v{fields.rs1}",)
    if fields.funct3 not in _FROM_VECTOR:
        scalar = (FLOAT_REGISTERS[fields.rs1],) if fields.funct3 == _FROM_FLOAT else _general(fields.rs1)
        first = () if fields.funct3 == _FROM_CONSTANT else scalar
    if kind == _WHOLE_MOVE and fields.funct3 == _FROM_CONSTANT:
        return Effect(vector, writes, role=Role.COPY)
    if kind == _MERGE and is_unmasked and fields.funct3 != 2:  # It is a vmv.v, and no vcompress.
        if fields.funct3 in _FROM_VECTOR:
            return Effect(first, writes, role=Role.COPY)
        return Effect(first, writes, lanes=Lanes.PACK)
    if kind == _ELEMENT_MOVE and fields.funct3 in (1, 2):  # Its result is a scalar.
        result = _general(fields.rd) if fields.funct3 == 2 else (FLOAT_REGISTERS[fields.rd],)
        return Effect(vector, result, lanes=Lanes.PACK)
    is_packing = kind in _SLIDES or (kind == _ELEMENT_MOVE and fields.funct3 > 4)
    return Effect(first + vector, writes, lanes=Lanes.PACK if is_packing else Lanes.WORK)

"""Name what an instruction is there for, in terms that hold for every instruction set."""

from enum import Enum


class Role(Enum):
    """A Role says what one instruction is for. Each has exactly one, which `code/dataflow` works out."""

    OTHER = "other"
    # It saves or restores a caller's registers, or moves the stack pointer in a prologue or an epilogue.
    SAVE = "save"
    FRAME_POINTER = "frame pointer"  # It sets one up, or saves or restores that register alone.
    CANARY = "canary"  # It belongs to a stack protector.
    LANDING = "landing"  # It marks where a jump may land, or signs or checks the return address.
    SPILL = "spill"  # It is a plain store of a register to a spill slot.
    RELOAD = "reload"  # It is a plain load from a spill slot.
    SLOT_OPERAND = "slot operand"  # It does anything else with a spill slot.
    COPY = "copy"  # It is a plain move from one register to another.
    SELECT = "select"  # It chooses by a condition, without a branch.
    VECTOR_MOVE = "vector move"  # It loads, stores or zeroes a vector, or packs scalars into one.
    VECTOR_WORK = "vector work"  # It computes, compares or shuffles several lanes at once.
    # It is a switch's jump through a table, or finds the entry. With `Flow.DATA` it is a part of the table.
    TABLE_JUMP = "table jump"
    BLOCK_MOVE = "block move"  # It copies or fills a run of memory by itself, as `rep movsb` does.

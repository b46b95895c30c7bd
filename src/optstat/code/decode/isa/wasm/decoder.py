"""Decode WebAssembly code.

A function's first row is the declaration of its locals, which is no instruction. Nothing after an unknown
opcode can be decoded, since its length is unknown, so the rest of that function gets no rows.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from optstat.code.containers.image import Image
from optstat.code.containers.wasm.encoding import Cursor
from optstat.code.containers.wasm.image import WasmImage
from optstat.code.decode.instructions import Body, Flags, Flow, Instructions, Integers, References, Use
from optstat.code.decode.isa.wasm.lengths import Scanner, chain, numbers_at
from optstat.code.decode.isa.wasm.opcodes import NUMBER_COUNT, OPCODES, PROLOGUE, Immediate, having
from optstat.code.decode.isa.wasm.text import SPACES, Writer
from optstat.code.decode.rules import Rules
from optstat.model.errors import OptstatError

_FLOWS = {
    "nop": Flow.PADDING,
    "br_table": Flow.INDIRECT_JUMP,
    **dict.fromkeys(("call", "call_indirect", "call_ref"), Flow.CALL),
    **dict.fromkeys(("br", "else", "return_call"), Flow.JUMP),
    **dict.fromkeys(
        ["if", "br_if", "br_on_null", "br_on_non_null", "br_on_cast", "br_on_cast_fail"], Flow.BRANCH
    ),
    **dict.fromkeys(
        ["unreachable", "return", "return_call_indirect", "return_call_ref", "throw", "rethrow", "throw_ref"],
        Flow.STOP,
    ),
}
_TYPE_HOLDERS = (Immediate.TYPE, Immediate.HEAP, Immediate.NULLABLE_HEAP, Immediate.VALUES, Immediate.CATCHES)
# By the number of an opcode, each of these says whether it has such an immediate.
_HAS_INDEX = having(*SPACES, *_TYPE_HOLDERS)
_HAS_BLOCK_TYPE = having(Immediate.BLOCK)
_HAS_FUNCTION = having(Immediate.FUNCTION)
_HAS_INTEGER = having(Immediate.INTEGER)
_HAS_ACCESS = having(Immediate.ACCESS)
_HAS_LANE = having(Immediate.BYTE)


@cache
def _tables() -> tuple[Rules, np.ndarray, np.ndarray]:
    """Return the rules, which change no more, and the op and the Flow for each number of an opcode."""
    rules = Rules("wasm")
    ops, flows = np.full(NUMBER_COUNT, rules.nothing, np.int32), np.zeros(NUMBER_COUNT, np.uint8)
    for number, (mnemonic, _) in OPCODES.items():
        ops[number], flows[number] = rules.op(mnemonic), _FLOWS.get(mnemonic, Flow.NEXT)
    return rules, ops, flows


class Wasm:
    """A Wasm is the InstructionSet of one file. An instruction's `form` is its opcode's number."""

    def __init__(self, image: WasmImage) -> None:
        self.image = image
        self.rules, self._ops, self._flows = _tables()
        self.writer = Writer(image, for_hash=False)
        self._function_addresses = np.array([*image.function_addresses, 0], np.int64)

    def decode(self, body: Body, runs: Sequence[tuple[int, int]]) -> Instructions:
        """Decode the code in `body`, and return a table with a row for each instruction.

        Each of `runs` is a whole function, as a (start, end) range of offsets in the body.
        """
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        scanner = Scanner(body.code)
        numbers, following = scanner.instructions()
        numbers[starts] = PROLOGUE
        following[starts] = [_after_locals(body.code, start, end) for start, end in runs]
        limits = np.repeat(ends, ends - starts)
        offset = chain(np.minimum(following, limits))
        offset = offset[following[offset] <= limits[offset]]
        form = numbers[offset]
        flow = self._flows[form]
        # Code holds no data, so none must be looked for behind what a function seems to end with.
        flow[np.searchsorted(offset, ends[ends > offset[0]] if len(offset) else []) - 1] = Flow.STOP
        return Instructions(offset, following[offset] - offset, flow, form, self._ops[form])

    def references(self, image: Image, body: Body, instructions: Instructions) -> References:
        """Return a row for each instruction that holds an index or an address.

        Its target is the address of the function that it names, and otherwise 0.
        """
        holders = instructions.take(holds_index(body, instructions) | self.holds_address(body, instructions))
        index = np.where(_HAS_FUNCTION[holders.form], numbers_at(body.bytes, holders.offset + 1), -1)
        target = self._function_addresses[np.minimum(index, len(self._function_addresses) - 1)]
        return References.of(
            holders.offset, field=holders.offset, mask=0, target=target, use=Use.BRANCH, is_relative=False
        )

    def holds_address(self, body: Body, instructions: Instructions) -> Flags:
        """Return whether each instruction of a linked module has a constant or an offset from the linker.

        LLVM leaves five bytes for such a number, or ten, and lld does not shorten it. So it ends in a byte
        that adds nothing, which no other number does. After an optimiser such as wasm-opt, none is found.
        """
        is_address = np.zeros(len(instructions.offset), np.bool_)
        if self.image.form != "object":
            form = instructions.form
            rows = np.flatnonzero((instructions.length > 5) & (_HAS_INTEGER[form] | _HAS_ACCESS[form]))
            last = instructions.offset[rows] + instructions.length[rows] - 1 - _HAS_LANE[form[rows]]
            # In a signed number, a last byte of 0 is needed if the one before it would look negative.
            sign = np.where(_HAS_INTEGER[form[rows]], 0x40, 0)
            is_address[rows] = (body.bytes[last] == 0) & (body.bytes[last - 1] & (0x80 | sign) == 0x80)
        return is_address

    def stub_slot(self, code: bytes, address: int) -> int | None:
        """Return None always: a module calls its imports directly."""
        return None

    def can_hash(self, image: Image) -> bool:
        """Return False always: indexes differ in length, so blanking them out is not enough.

        `hashing/wasm_hashes.py` hashes this code instead.
        """
        return False

    def text_of(self, code: bytes, address: int) -> str:
        """Return the text of the instruction that has these bytes."""
        return self.writer.instruction(code).text


def holds_index(body: Body, instructions: Instructions) -> Flags:
    """Return whether each instruction may hold an index that changes when the module is renumbered."""
    holds: Flags = _HAS_INDEX[instructions.form]
    blocks: Integers = np.flatnonzero(_HAS_BLOCK_TYPE[instructions.form])
    is_plain = (instructions.length[blocks] == 2) & (body.bytes[instructions.offset[blocks] + 1] >= 0x40)
    holds[blocks] = ~is_plain
    return holds


def _after_locals(code: bytes, start: int, end: int) -> int:
    """Return the offset of a function's first instruction, or one past `end` if its locals cannot be read."""
    cursor = Cursor(code, "a function", start, end)
    try:
        cursor.locals(str)
    except OptstatError:
        return end + 1
    return cursor.at

"""Give the instructions of a disassembled function their roles, and the means to work out their shapes."""

import re
from functools import cache
from itertools import pairwise

from optstat.code.containers.image import Image
from optstat.code.dataflow.assign import assign_roles
from optstat.code.dataflow.steps import Step
from optstat.code.decode.effects.by_architecture import effect_reader
from optstat.code.decode.effects.effect import Effect
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.decode.rules import CATEGORY_BITS, JUMP_TABLE, Trait
from optstat.code.functions.names import stable_name
from optstat.code.source.listing import Instruction, Piece
from optstat.code.source.spelling import GPU, WASM, Spelling
from optstat.model.histogram import CATEGORIES

_CONTINUATION = re.compile(r"\.(cold(\.\d+)?|eh|__part\.\d+)$")
_TABLES = (JUMP_TABLE, "br_table")
_WASM_PACKING = (".splat", "_lane", "_lane_s", "_lane_u")
_NO_EFFECT = (Flow.PADDING, Flow.UNDECODED, Flow.FILLER, Flow.DATA)


class Purposes:
    """A Purposes describes the functions of one file, each only once."""

    def __init__(self, image: Image) -> None:
        self._reader = effect_reader(image)
        self._is_i386 = image.architecture == "i386"
        self._described: set[Piece] = set()
        if self._reader:
            self._effect_of = cache(self._reader.effect_of)
            self._spelling = Spelling(self._reader.convention.kinds)
        else:
            self._spelling = WASM if image.container == "wasm" else GPU

    def describe(self, pieces: list[Piece]) -> None:
        """Set `role`, `spelling` and `stack_register` in the instructions of all the pieces of a function."""
        if self._described.issuperset(pieces):
            return
        self._described.update(pieces)
        for piece in pieces:
            for instruction in piece.instructions:
                instruction.spelling = self._spelling
                instruction.role = Role.TABLE_JUMP if instruction.mnemonic in _TABLES else Role.OTHER
                if not self._reader and instruction.has(Trait.VECTOR):
                    instruction.role = _vector_role(instruction)
        if not self._reader:
            return
        for group in _sharing_frames(pieces):
            starts = {stable_name(piece.symbol): piece.span.address for piece in group}
            steps = [[self._step(each, piece, starts) for each in piece.instructions] for piece in group]
            if self._is_i386:
                _hide_address_calls(steps[0])
            assign_roles(steps, self._reader.convention)
            for piece, described in zip(group, steps, strict=True):
                for instruction, step in zip(piece.instructions, described, strict=True):
                    instruction.role, instruction.stack_register = step.role, step.stack_register

    def _step(self, instruction: Instruction, piece: Piece, starts: dict[str, int]) -> Step:
        """Return the Step for an instruction of a piece. `starts` has the addresses of the frame's pieces."""
        start = instruction.address - piece.span.address
        code = bytes(piece.span.code[start : start + instruction.size])
        effect = Effect() if instruction.flow in _NO_EFFECT else self._effect_of(code, instruction.form)
        step = Step(instruction.address, instruction.flow, effect, instruction.target, instruction.callee)
        step.role = instruction.role
        if reference := instruction.reference:
            # The number in the instruction is only a part of an address, or is left to the linker.
            role = Role.OTHER if effect.role is Role.COPY else effect.role
            step.effect = effect._replace(sum=effect.sum if effect.access else None, role=role)
            step.names_constant, step.names_symbol = reference.is_nameless, not reference.is_nameless
            if reference.name in starts and not instruction.callee:
                step.target = starts[reference.name] + reference.offset
        return step


def _vector_role(instruction: Instruction) -> Role:
    """Return the Role of a vector instruction of WebAssembly or of a GPU, by the category in its rules."""
    computes = CATEGORIES[instruction.traits & CATEGORY_BITS] == "arithmetic"
    return (
        Role.VECTOR_WORK
        if computes and not instruction.mnemonic.endswith(_WASM_PACKING)
        else Role.VECTOR_MOVE
    )


def _hide_address_calls(steps: list[Step]) -> None:
    """Make plain steps of the calls by which 32-bit x86 finds its own address."""
    for call, following in pairwise(steps):
        if call.flow == Flow.CALL and call.target == following.address and following.effect.moved:
            call.flow, following.effect = Flow.NEXT, Effect(writes=following.effect.moved)
        elif call.callee and call.callee.startswith("__x86.get_pc_thunk"):
            call.flow = Flow.NEXT


def _sharing_frames(pieces: list[Piece]) -> list[list[Piece]]:
    """Return the pieces in groups that each run in one frame, with the piece that is entered first.

    A cold part goes on in the frame of its main piece, unless it is called, as LLVM's outlined ones are.
    """
    called = {
        each.reference.name
        for piece in pieces
        for each in piece.instructions
        if each.reference and each.flow == Flow.CALL
    }
    groups = {piece.symbol: [piece] for piece in pieces}
    for piece in pieces:
        main = _CONTINUATION.sub("", piece.symbol)
        if main != piece.symbol and main in groups and stable_name(piece.symbol) not in called:
            groups[main] += groups.pop(piece.symbol, [])
    return list(groups.values())

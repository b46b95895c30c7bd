"""Index one version of a function by where its instructions come from, and by its blocks and loops."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from optstat.causes.detect.sites import Copy, Site, has_line
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.cost.assembly import AssemblyLine
from optstat.code.cost.loops import Loop, control_flow
from optstat.code.decode.instructions import NO_CODE, Flow
from optstat.code.decode.roles import Role
from optstat.code.source.disassembly import Instruction, Place

Block = list[Instruction]


@dataclass(frozen=True, eq=False)
class LoopBody:
    """A LoopBody has the instructions of one loop of machine code, without padding or the loops inside it."""

    instructions: list[Instruction]
    inner: list["LoopBody"]

    @cached_property
    def branches(self) -> list[Instruction]:
        """The conditional jumps in the loop."""
        return [instruction for instruction in self.instructions if instruction.flow == Flow.BRANCH]


class Side:
    """A Side is the base's or the head's version of a function, with its instructions indexed by Site.

    `at` has the instructions of exactly one Site, and `under` also those of the calls inlined there. `copies`
    has those of each inlined copy of a function.
    """

    def __init__(
        self, code: FunctionCode, plain: Mapping[Place, Place], sites: Mapping[Place, Site], *, is_head: bool
    ) -> None:
        self.code, self.is_head = code, is_head
        self.instructions = code.function.instructions
        self._plain = plain
        # Padding and data have the line of whatever precedes them, which says nothing.
        self.site_of = {each: () if each.flow in NO_CODE else sites[each.place] for each in self.instructions}
        self.at: dict[Site, list[Instruction]] = defaultdict(list)
        self.under: dict[Site, list[Instruction]] = defaultdict(list)
        self.copies: dict[Copy, list[Instruction]] = defaultdict(list)
        for instruction, site in self.site_of.items():
            if instruction.flow not in NO_CODE:
                self.at[site].append(instruction)
        for site, instructions in self.at.items():
            for depth in range(1, len(site) + 1):
                self.under[site[:depth]] += instructions
            for depth in range(1, len(site)):
                self.copies[site[:depth], site[depth].function] += instructions
        self.at, self.under, self.copies = dict(self.at), dict(self.under), dict(self.copies)

    def place_of(self, instruction: Instruction) -> Place:
        """Return an instruction's Place with this side's own paths and lines, frame for frame as its Site."""
        return self._plain[instruction.place]

    def with_role(self, *roles: Role) -> list[Instruction]:
        """Return the instructions that have one of these roles."""
        return [instruction for instruction in self.instructions if instruction.role in roles]

    def symbol_of(self, copy: Copy) -> str:
        """Return the name that the debug information gives to the function of an inlined copy."""
        return self.place_of(self.copies[copy][0])[len(copy[0])][0]

    @cached_property
    def calls(self) -> list[Instruction]:
        """The direct calls and tail calls."""
        return [instruction for instruction in self.instructions if instruction.callee]

    @property
    def blocks(self) -> list[Block]:
        """The basic blocks, without padding."""
        return self._control_flow[0]

    @property
    def loops(self) -> list[LoopBody]:
        """Every loop, at any depth, as the control flow of the machine code shows them."""
        return self._control_flow[1]

    def run_up(self, last: Instruction) -> list[Instruction]:
        """Return an instruction with those before it in its block, back to the previous call."""
        block, position = self._positions[last]
        start = position
        while start and block[start - 1].flow != Flow.CALL:
            start -= 1
        return block[start : position + 1]

    def lead_up(self, last: Instruction) -> list[Instruction]:
        """Return an instruction with those just before it from its Site, such as a call's arguments."""
        return list(
            takewhile(lambda each: self.site_of[each] == self.site_of[last], reversed(self.run_up(last)))
        )

    @cached_property
    def entries_and_exits(self) -> list[Instruction]:
        """The prologue and the epilogues, with the returns."""
        roles = (Role.SAVE, Role.FRAME_POINTER)
        return [each for each in self.instructions if each.role in roles or each.flow == Flow.STOP]

    @cached_property
    def lineless_before(self) -> dict[Instruction, list[Instruction]]:
        """For each instruction that has a line, those without one that lie directly before it."""
        found: dict[Instruction, list[Instruction]] = {}
        waiting: list[Instruction] = []
        for each in self.instructions:
            if not has_line(self.site_of[each]):
                waiting.append(each)
            elif waiting:
                found[each], waiting = waiting, []
        return found

    @cached_property
    def lineless_vectors(self) -> list[Instruction]:
        """The vector instructions without a line, and the loads of constants that follow them."""
        found, is_vector = [], False
        for each in self.instructions:
            is_constant = is_vector and each.flow == Flow.NEXT and each.reference is not None
            is_vector = each.role in (Role.VECTOR_MOVE, Role.VECTOR_WORK) or is_constant
            if is_vector and not has_line(self.site_of[each]):
                found.append(each)
        return found

    @cached_property
    def _positions(self) -> dict[Instruction, tuple[Block, int]]:
        return {each: (block, position) for block in self.blocks for position, each in enumerate(block)}

    @cached_property
    def _control_flow(self) -> tuple[list[Block], list[LoopBody]]:
        all_blocks: list[Block] = []
        loops: list[LoopBody] = []
        for piece in self.code.function.pieces:
            by_address = {each.address: each for each in piece.instructions if each.flow != Flow.DATA}
            if not by_address:
                continue
            lines, whole = control_flow(
                [
                    AssemblyLine(each.address, "", each.flow, each.target if each.flow != Flow.CALL else None)
                    for each in by_address.values()
                ]
            )
            blocks = [[by_address[line.address] for line in block] for block in lines]
            all_blocks += filter(None, blocks)
            _add_bodies(whole.inner, blocks, loops)
        return all_blocks, loops


def _add_bodies(loops: Iterable[Loop], blocks: list[Block], found: list[LoopBody]) -> list[LoopBody]:
    """Return a LoopBody for each of `loops`, and append them and those inside them to `found`."""
    bodies = [
        LoopBody(
            [instruction for number in loop.own_blocks for instruction in blocks[number]],
            _add_bodies(loop.inner, blocks, found),
        )
        for loop in loops
    ]
    found += bodies
    return bodies

"""Hold a function's instructions as steps in basic blocks, and trace a value back to where it was made."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from optstat.code.decode.effects.effect import Effect
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role

_NEVER_GO_ON = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP, Flow.FILLER, Flow.DATA)
_NOT_RUN = (Flow.PADDING, Flow.FILLER, Flow.DATA)
_LONGEST_TRACE = 40  # steps


class Spot(NamedTuple):
    """A Spot is an address on the stack.

    Region 0 counts from the stack pointer at the function's entry. Each instruction that moves the stack
    pointer by an unknown amount, to align it or for `alloca`, starts a region of its own.
    """

    region: int
    offset: int

    def plus(self, distance: int) -> "Spot":
        """Return the Spot that lies `distance` bytes above this one."""
        return Spot(self.region, self.offset + distance)


@dataclass(eq=False, slots=True)
class Step:
    """A Step is one instruction, with what the analyses have found out about it so far."""

    address: int
    flow: Flow
    effect: Effect
    target: int | None = None  # Where it branches to, if that is in the same function.
    callee: str | None = None
    names_constant: bool = False  # It refers to constant data without a name, which may be a jump table.
    names_symbol: bool = False  # It refers to something that has a name.
    role: Role = Role.OTHER
    saves: bool = False  # It saves or restores a caller's register, and does not only make room.
    spot: Spot | None = None  # Where on the stack its access is, or the address that it computes.
    stack_register: str | None = None  # The register that `spot` was counted from.


@dataclass(eq=False, slots=True)
class Block:
    """A Block is a run of steps that is entered only at its start. Its `number` follows the layout."""

    number: int
    steps: list[Step]
    successors: list["Block"] = field(default_factory=list)
    predecessors: list["Block"] = field(default_factory=list)


def blocks_of(pieces: Iterable[list[Step]]) -> list[Block]:
    """Return the basic blocks of the pieces of one function, the entry first, without padding and data.

    A call does not end a block, and an indirect jump has no successors.
    """
    pieces = list(pieces)
    targets = {step.target for piece in pieces for step in piece if step.flow in (Flow.BRANCH, Flow.JUMP)}
    blocks: list[Block] = []
    starting_at: dict[int | None, Block] = {}
    falls: list[tuple[Block, Block]] = []
    for piece in pieces:
        current, labels, goes_on, is_aligned = None, [], False, False
        for step in piece:
            labels += [step.address] if step.address in targets else []
            if step.flow in _NOT_RUN:
                goes_on = goes_on and step.flow == Flow.PADDING
                is_aligned = True
                continue
            if is_aligned and not labels and current and current.steps[-1].flow == Flow.CALL:
                goes_on = False  # Only a label is aligned, so this is a case after a call that never returns.
            is_aligned = False
            if not current or labels or not goes_on or current.steps[-1].flow == Flow.BRANCH:
                blocks.append(Block(len(blocks), []))
                falls += [(current, blocks[-1])] if current and goes_on else []
                current = blocks[-1]
                starting_at |= dict.fromkeys(labels, current)
                labels = []
            current.steps.append(step)
            goes_on = step.flow not in _NEVER_GO_ON
    jumps = [
        (block, starting_at[last.target])
        for block in blocks
        if (last := block.steps[-1]).flow != Flow.CALL and last.target in starting_at
    ]
    for source, destination in falls + jumps:
        source.successors.append(destination)
        destination.predecessors.append(source)
    return blocks


def steps_before(block: Block, position: int) -> Iterator[Step]:
    """Yield the few steps that always run just before the one at `position` in a block, the nearest first."""
    left = _LONGEST_TRACE
    while left > 0:
        yield from reversed(block.steps[max(position - left, 0) : position])
        left -= position + 1
        if len(block.predecessors) != 1:
            return
        block = block.predecessors[0]
        position = len(block.steps)


def makers_of(registers: Iterable[str], earlier: Iterable[Step], ignored: Collection[str]) -> Iterator[Step]:
    """Yield those of the `earlier` steps, the nearest first, whose results flow into these registers.

    The search ends at a call, and does not follow the `ignored` registers.
    """
    wanted = set(registers).difference(ignored)
    for step in earlier:
        if not wanted or step.flow == Flow.CALL:
            return
        if not wanted.isdisjoint(step.effect.writes):
            yield step
            wanted.difference_update(step.effect.writes)
            wanted.update(register for register in step.effect.inputs if register not in ignored)

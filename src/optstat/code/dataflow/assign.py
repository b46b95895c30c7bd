"""Give each step of a function its Role, by running the analyses in their order of precedence."""

from itertools import pairwise

from optstat.code.dataflow.canary import mark_canary
from optstat.code.dataflow.frame import trace_frame
from optstat.code.dataflow.slots import mark_spills
from optstat.code.dataflow.steps import Step, blocks_of
from optstat.code.dataflow.switches import mark_switches
from optstat.code.dataflow.vectors import mark_vectors
from optstat.code.decode.effects.effect import Convention
from optstat.code.decode.roles import Role


def assign_roles(pieces: list[list[Step]], convention: Convention) -> None:
    """Set the `role` and the `spot` of the steps of pieces that share a frame. The first has the entry."""
    if not (blocks := blocks_of(pieces)):
        return
    mark_switches(pieces, blocks, convention)
    frame = trace_frame(blocks, convention)
    mark_canary(blocks, frame, convention)
    mark_spills(blocks, frame, convention)
    mark_vectors(blocks)
    for step in (step for block in blocks for step in block.steps):
        if step.stack_register not in (convention.stack_pointer, frame.pointer):
            step.stack_register = None
        # A move from the stack pointer takes an address, as an addition to it would.
        moves_stack = step.stack_register or convention.stack_pointer in step.effect.writes
        if step.role is Role.OTHER and not (step.effect.role is Role.COPY and moves_stack):
            step.role = step.effect.role
    for block in blocks:
        # Thumb's `it` only announces what follows, which may be a return and no select.
        for step, following in pairwise(block.steps):
            if step.role is Role.SELECT and not step.effect.reads and following.role is not Role.SELECT:
                step.role = Role.OTHER

"""Give each step of a function its Role, by running the analyses in their order of precedence."""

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
    for block in blocks:
        for step in block.steps:
            # A move from the stack pointer takes an address, as an addition to it would.
            is_address = step.effect.role is Role.COPY and step.stack_register in (
                convention.stack_pointer,
                frame.pointer or "",
            )
            if step.role is Role.OTHER and not is_address:
                step.role = step.effect.role
            if step.stack_register not in (convention.stack_pointer, frame.pointer):
                step.stack_register = None

"""Tell work on vectors from mere moves of them, and from scalar code that uses the same registers."""

from enum import Enum, auto

from optstat.code.dataflow.steps import Block, Step
from optstat.code.decode.effects.effect import Lanes
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role


class _Content(Enum):
    """A _Content says what a vector register holds. One with anything else holds scalars."""

    VECTOR = auto()  # It was computed or loaded whole.
    CONSTANT = auto()
    PADDED = auto()  # It is a scalar packed with a constant, as x86 needs to convert an unsigned number.


def mark_vectors(blocks: list[Block]) -> None:
    """Give VECTOR_WORK or VECTOR_MOVE to the steps that have no Role yet and deal with vectors.

    A shuffle or an operation on bits is work only if what it reads is a vector, and the making of a constant
    counts only if it is used as one. The registers are followed in the order of the layout, which is near
    enough to the order in which the code runs.
    """
    steps = [step for block in blocks for step in block.steps]
    if all(step.effect.lanes is Lanes.NONE for step in steps):
        return
    held: dict[str, tuple[_Content, Step]] = {}
    for step in steps:
        inputs = [held[name] for name in step.effect.reads if name in held]
        role, content = _judge(step, [content for content, _ in inputs])
        if role is not Role.OTHER:
            for user in (step, *(maker for content, maker in inputs if content is _Content.CONSTANT)):
                if user.role is user.effect.role is Role.OTHER:
                    user.role = role if user is step else Role.VECTOR_MOVE
        if step.flow == Flow.CALL:
            held.clear()
        for name in step.effect.writes:
            held.pop(name, None)
        if content:
            base = step.effect.access and step.effect.access.base  # A load may also step its address.
            held |= {name: (content, step) for name in step.effect.writes if name != base}


def _judge(step: Step, inputs: list[_Content]) -> tuple[Role, _Content | None]:
    """Return the Role of a step whose registers hold these `inputs`, and the content of its result."""
    effect, lanes = step.effect, step.effect.lanes
    reads_constant = bool(effect.access and (step.names_constant or not effect.access.base))
    reads_data = bool(effect.access) and not reads_constant and not step.spot
    if effect.role is Role.COPY:
        return Role.OTHER, next(iter(inputs), None)
    if lanes is Lanes.NONE:
        return Role.OTHER, None
    if lanes is Lanes.CONSTANT or (lanes is Lanes.MOVE and step.names_constant and effect.writes):
        return Role.OTHER, _Content.CONSTANT
    if lanes is Lanes.MOVE:
        return Role.VECTOR_MOVE, _Content.VECTOR if reads_data else None
    if _Content.VECTOR in inputs or (lanes is Lanes.BITWISE and reads_data):
        return Role.VECTOR_WORK, _Content.VECTOR
    if _Content.PADDED in inputs or (lanes is Lanes.PACK and step.names_constant and effect.reads):
        return Role.OTHER, _Content.PADDED
    if lanes is Lanes.WORK:
        return Role.VECTOR_WORK, _Content.VECTOR
    return Role.VECTOR_MOVE if lanes is Lanes.PACK else Role.OTHER, None

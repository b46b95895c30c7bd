"""Tell work on vectors from mere moves of them, and from scalar code that uses the same registers."""

from optstat.code.dataflow.steps import Block, Step
from optstat.code.decode.effects.effect import Lanes
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role


def mark_vectors(blocks: list[Block]) -> None:
    """Give VECTOR_WORK or VECTOR_MOVE to the steps that have no Role yet and deal with vectors.

    A shuffle or an operation on bits is work only if what it reads is a vector. The registers' contents are
    followed in the order of the layout, which is near enough to the order in which the code runs.
    """
    steps = [step for block in blocks for step in block.steps]
    if all(step.effect.lanes is Lanes.NONE for step in steps):
        return
    vectors: set[str] = set()  # These registers hold vectors that were computed or loaded whole.
    makers: dict[str, Step] = {}
    for step in steps:
        effect = step.effect
        is_data = bool(effect.access and effect.access.base) and not (step.names_table or step.spot)
        reads_vector = not vectors.isdisjoint(effect.reads)
        role = _role_of(effect.lanes, reads_vector or (is_data and effect.lanes is Lanes.BITWISE))
        if step.role is Role.OTHER and effect.role is Role.OTHER:
            step.role = role
        for maker in (makers[name] for name in effect.reads if name in makers):
            _settle(maker, step, role)
        if step.flow == Flow.CALL:
            vectors.clear()
            makers.clear()
        holds_vector = role is Role.VECTOR_WORK or (effect.lanes is Lanes.MOVE and is_data)
        if holds_vector or (effect.role is Role.COPY and reads_vector):
            vectors.update(effect.writes)
        else:
            vectors.difference_update(effect.writes)
        for name in effect.writes:
            makers.pop(name, None)
        if effect.lanes is Lanes.CONSTANT or (effect.lanes is Lanes.MOVE and not is_data and not step.spot):
            makers |= dict.fromkeys(effect.writes, step)
            if step.role is Role.VECTOR_MOVE and effect.writes:
                step.role = Role.OTHER


def _role_of(lanes: Lanes, reads_vector: bool) -> Role:
    """Return the Role of an instruction that does this with its lanes, and reads a vector or does not."""
    if lanes is Lanes.WORK or (reads_vector and lanes in (Lanes.PACK, Lanes.BITWISE)):
        return Role.VECTOR_WORK
    return Role.OTHER if lanes in (Lanes.NONE, Lanes.BITWISE) else Role.VECTOR_MOVE


def _settle(constant: Step, user: Step, role: Role) -> None:
    """Count the making of a constant as a vector's move once a step with this `role` uses it as a vector."""
    if role is not Role.OTHER and constant.role is Role.OTHER:
        constant.role = Role.VECTOR_MOVE

"""Tell the stack slots that hold spilled registers from those of variables and arguments."""

from bisect import bisect_right
from collections import defaultdict

from optstat.code.dataflow.frame import Frame
from optstat.code.dataflow.steps import Block, Spot, Step
from optstat.code.decode.effects.effect import Convention
from optstat.code.decode.roles import Role


def mark_spills(blocks: list[Block], frame: Frame, convention: Convention) -> None:
    """Give SPILL, RELOAD or SLOT_OPERAND to each step that uses a spill slot."""
    uses: dict[Spot, list[Step]] = defaultdict(list)
    for block in blocks:
        for step in block.steps:
            if step.spot and step.effect.access and step.role is Role.OTHER:
                uses[step.spot].append(step)
    taken = sorted(frame.taken)
    for spot, steps in uses.items():
        below = bisect_right(taken, spot)
        if (below and taken[below - 1].region == spot.region) or (spot.region <= 0 and spot.offset >= 0):
            continue
        accesses = [step.effect.access for step in steps if step.effect.access]
        if any(a.is_read for a in accesses) and any(a.is_written for a in accesses):
            for step, access in zip(steps, accesses, strict=True):
                plain = Role.SPILL if access.is_written else Role.RELOAD
                step.role = plain if step.effect.moved else Role.SLOT_OPERAND

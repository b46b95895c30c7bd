"""Find the instructions of a stack protector, by working back from the call that reports a smashed stack."""

from optstat.code.dataflow.frame import Frame
from optstat.code.dataflow.steps import Block, Spot, Step, makers_of, steps_before
from optstat.code.decode.effects.effect import Convention
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role

# These leave out the underscores that each platform puts first.
_REPORTERS = ("stack_chk_fail", "stack_smash_handler")
_CHECKER = "security_check_cookie"  # Microsoft's compares too. It takes the canary in a register.
_CHECKED_REGISTER = "rcx"
_MOST_BEFORE_REPORT = 4  # A block that only reports may first set up this many things for the call.


def mark_canary(blocks: list[Block], frame: Frame, convention: Convention) -> None:
    """Give CANARY to the steps that load, store and check a canary, and to the call that reports it."""
    ignored = {convention.stack_pointer, frame.pointer or ""}
    checks: list[Step] = []
    for block in blocks:
        for position, step in enumerate(block.steps):
            name = (step.callee or "").lstrip("_@#")
            if name.startswith(_CHECKER):
                checks += [step, *makers_of([_CHECKED_REGISTER], steps_before(block, position), ignored)]
            elif name.startswith(_REPORTERS):
                checks += [step, *makers_of(step.effect.inputs, reversed(block.steps[:position]), ignored)]
                if position <= _MOST_BEFORE_REPORT:
                    checks += _comparisons(block, ignored)
    spots = {step.spot for step in checks if step.effect.access and step.spot}
    for step in (*checks, *_stores(blocks, spots, ignored)):
        if step.role is Role.OTHER:
            step.role = Role.CANARY


def _comparisons(failure: Block, ignored: set[str]) -> list[Step]:
    """Return the branches that lead to the block `failure`, and the steps that make their conditions."""
    found = []
    for block in failure.predecessors:
        if [step.flow for step in block.steps] == [Flow.JUMP] and len(block.predecessors) == 1:
            found.append(block.steps[0])
            block = block.predecessors[0]
        if (branch := block.steps[-1]).flow == Flow.BRANCH:
            found += [branch, *_with_clearing(block, len(block.steps) - 1, ignored)]
    return found


def _stores(blocks: list[Block], spots: set[Spot], ignored: set[str]) -> list[Step]:
    """Return the steps that store to the canary's spots, and those that fetch what is stored."""
    found = []
    for block in blocks if spots else ():
        for position, step in enumerate(block.steps):
            if step.spot in spots and step.effect.access and step.effect.access.is_written:
                found += [step, *_with_clearing(block, position, ignored)]
                found += (after for after in block.steps[position + 1 :][:1] if _clears(after, [step]))
    return found


def _with_clearing(block: Block, position: int, ignored: set[str]) -> list[Step]:
    """Return the steps that make the inputs of a block's step, and any just before it that wipes them."""
    makers = list(makers_of(block.steps[position].effect.reads, steps_before(block, position), ignored))
    return makers + [step for step in block.steps[max(position - 1, 0) : position] if _clears(step, makers)]


def _clears(step: Step, users: list[Step]) -> bool:
    """Return whether a step wipes a register that one of `users` read, as gcc does to hide the canary."""
    effect = step.effect
    is_zero = effect.sum[1:4] == (None, 0, None) if effect.sum else not effect.inputs and not effect.access
    return is_zero and any(name in user.effect.reads for user in users for name in effect.writes)

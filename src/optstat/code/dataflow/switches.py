"""Tell the jumps of switches from other indirect jumps, such as computed gotos and tail calls."""

from itertools import pairwise

from optstat.code.dataflow.steps import Block, Step, steps_before
from optstat.code.decode.effects.effect import Convention
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role


def mark_switches(pieces: list[list[Step]], blocks: list[Block], convention: Convention) -> None:
    """Give TABLE_JUMP to each jump through a switch's table, and to the steps that find its entry."""
    before_tables = {
        step
        for piece in pieces
        for step, following in pairwise(step for step in piece if step.flow != Flow.PADDING)
        if following.role is Role.TABLE_JUMP and following.flow == Flow.DATA and step.flow != Flow.DATA
    }
    has_table = any(step.names_table for piece in pieces for step in piece)
    for block in blocks:
        for position, jump in enumerate(block.steps):
            is_known = jump.effect.role is Role.TABLE_JUMP or (
                jump in before_tables and jump.flow != Flow.JUMP
            )
            if is_known or (jump.flow == Flow.INDIRECT_JUMP and not jump.callee):
                lookup = _Lookup(jump, list(steps_before(block, position)), convention)
                if is_known or lookup.is_of_switch(has_table):
                    for step in lookup.steps:
                        step.role = Role.TABLE_JUMP


class _Lookup:
    """A _Lookup holds the steps that make the target of an indirect jump, back to the load of an entry."""

    def __init__(self, jump: Step, earlier: list[Step], convention: Convention) -> None:
        self._convention = convention
        self._earlier = earlier
        self.steps = [jump]
        self._load = jump if jump.effect.access else None
        self._is_relative = False
        self._is_indexed = bool(jump.effect.access and jump.effect.access.index)
        self._follow(jump, 0, 0)

    def is_of_switch(self, has_table: bool) -> bool:
        """Return whether the table is a switch's, in a function that refers to a nameless one or does not.

        The table of a computed goto or of functions has a name, and holds whole addresses.
        """
        if not self._load or not self._is_indexed or any(step.names_symbol for step in self.steps):
            return False
        assert self._load.effect.access
        if self._is_relative or self._load.effect.access.size < self._convention.word:
            return True
        if any(step.names_table for step in self.steps):
            return True
        # The address of a table may be taken once, before a loop. x86 would have it in the instruction.
        return has_table and not self._load.effect.access.index

    def _follow(self, user: Step, start: int, loads: int) -> None:
        """Add the steps from `_earlier[start]` on that make the inputs of `user`, after `loads` loads."""
        loads += bool(user.effect.access)
        for name in dict.fromkeys(user.effect.inputs):
            position = next(
                (at for at in range(start, len(self._earlier)) if name in self._earlier[at].effect.writes),
                None,
            )
            if position is None or (maker := self._earlier[position]) in self.steps:
                continue
            effect = maker.effect
            is_address = (maker.names_table or maker.names_symbol or not effect.inputs) and not (
                effect.access and effect.access.index
            )
            adds = len(set(effect.reads)) > 1 and not effect.access
            if is_address:
                if maker.names_table or not loads or (maker.names_symbol and not effect.access):
                    self.steps.append(maker)
                    if maker.names_table:
                        self._follow(maker, position + 1, loads + 1)
            elif not loads:
                if effect.access and (self._load or effect.access.base == self._convention.stack_pointer):
                    continue
                self.steps.append(maker)
                self._is_relative |= adds or bool(effect.access and effect.reads)
                if effect.access:
                    self._load, self._is_indexed = maker, bool(effect.access.index)
                self._follow(maker, position + 1, 0)
            elif adds and user is self._load and not self._is_indexed:
                self.steps.append(maker)
                self._is_indexed = True
                self._follow(maker, position + 1, loads)

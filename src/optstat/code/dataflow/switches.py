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
        if following.role is Role.TABLE_JUMP and step.flow not in (Flow.DATA, Flow.JUMP)
    }
    with_tables: set[str] = set()  # The last address that each of these registers got was of nameless data.
    for block in blocks:
        for position, step in enumerate(block.steps):
            if step.names_constant:
                with_tables.update(step.effect.writes)
            elif step.names_symbol:
                with_tables.difference_update(step.effect.writes)
            is_known = step.effect.role is Role.TABLE_JUMP or step in before_tables
            if is_known or (step.flow == Flow.INDIRECT_JUMP and not step.callee):
                lookup = _Lookup(step, list(steps_before(block, position)), convention)
                if is_known or lookup.is_of_switch(with_tables):
                    for member in lookup.steps:
                        member.role = Role.TABLE_JUMP


class _Lookup:
    """A _Lookup holds the steps that make the target of an indirect jump, back to the load of an entry."""

    def __init__(self, jump: Step, earlier: list[Step], convention: Convention) -> None:
        self.steps = [jump]
        self._convention = convention
        self._earlier = earlier  # The steps before the jump, the nearest first.
        self._load = jump.effect.access
        self._is_indexed = bool(self._load and self._load.index_register)
        self._is_relative = False  # The entry is added to something.
        self._uses_symbol = jump.names_symbol
        self._set_earlier: set[str] = set()  # These registers that make the entry's address have no maker.
        self._follow(jump, 0, is_for_address=bool(self._load))

    def is_of_switch(self, with_tables: set[str]) -> bool:
        """Return whether the table is a switch's. The registers `with_tables` point at nameless data.

        The table of a computed goto or of functions has a name, and holds whole addresses.
        """
        if not self._load or not self._is_indexed:
            return False
        if any(step.names_constant for step in self.steps):
            return True
        is_compact = self._is_relative or self._load.size < self._convention.word
        # The address of a table may have been taken once, before a loop.
        return not self._uses_symbol and (is_compact or not self._set_earlier.isdisjoint(with_tables))

    def _follow(self, user: Step, start: int, *, is_for_address: bool) -> None:
        """Add the steps from `_earlier[start]` on that make the inputs of `user`.

        With `is_for_address`, those inputs go into the address of the entry, and else into the jump's target.
        """
        for name in dict.fromkeys(user.effect.inputs):
            later = range(start, len(self._earlier))
            position = next((at for at in later if name in self._earlier[at].effect.writes), None)
            if position is None:
                self._set_earlier |= {name} if is_for_address else set()
            elif (maker := self._earlier[position]) not in self.steps:
                self._add(maker, position + 1, is_for_address=is_for_address)

    def _add(self, maker: Step, start: int, *, is_for_address: bool) -> None:
        """Add a step whose result is needed if it belongs to the lookup, and not to working out the index."""
        effect, access = maker.effect, maker.effect.access
        is_sum = len(set(effect.reads)) > 1 and not access
        is_indexed = bool(access and access.index_register)
        if maker.names_symbol and (not is_for_address or not access or not access.base):
            self._uses_symbol = True
        elif (maker.names_constant and not is_indexed) or not (effect.inputs or is_for_address):
            self.steps.append(maker)  # It makes the address of the table, or of the first case.
            self._follow(maker, start, is_for_address=True)
        elif is_for_address:
            if is_sum and not self._is_indexed:
                self.steps.append(maker)
                self._is_indexed = True
                self._follow(maker, start, is_for_address=True)
        elif not access or not (self._load or access.base == self._convention.stack_pointer):
            self.steps.append(maker)
            self._is_relative |= is_sum or bool(access and effect.reads)
            if access:
                self._load, self._is_indexed = access, is_indexed
            self._follow(maker, start, is_for_address=bool(access))

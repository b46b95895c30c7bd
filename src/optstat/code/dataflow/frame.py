"""Follow the stack pointer through a function, and find its prologue, its epilogues and its frame pointer."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import pairwise

from optstat.code.dataflow.steps import Block, Spot, Step
from optstat.code.decode.effects.effect import Convention, Sum
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role

# What is known of a register: an address on the stack, a constant, or the name of the register whose value
# at the function's entry it holds.
_Value = Spot | int | str
_State = dict[str, _Value]
# These keys of a state are no registers.
_IN_PROLOGUE = "in prologue"  # It is there until the first call or push of an argument.
_BOTTOM = "bottom"  # It has the stack pointer as the prologue left it.
_SAVED = "saved"  # This is the value of a register that has been saved, and not yet been used.
_CALL_ALIGNMENT = 16  # A caller pads the arguments that it pushes to a multiple of this.
_ENTRY = Spot(0, 0)
_LOST = Spot(-1, 0)  # Paths with different amounts of `alloca` have met.


@dataclass
class Frame:
    """A Frame says how a function uses its stack."""

    pointer: str | None  # The register that is the frame pointer, if there is one.
    taken: set[Spot]  # The addresses that get into other registers.
    argument_lists: set[Spot]  # These hold the address of arguments, for `va_arg`.
    is_followed: bool  # If not, a callee has moved the stack pointer, so offsets from that are wrong.


def trace_frame(blocks: list[Block], convention: Convention) -> Frame:
    """Return a function's Frame, give its steps their `spot`, and mark SAVE and FRAME_POINTER.

    The jumps of switches must have their Role already, since their cases start with the stack as it is there.
    """
    return _Tracer(blocks, convention).frame()


class _Tracer:
    """A _Tracer runs a function on what is known of its registers, until that no longer changes."""

    def __init__(self, blocks: list[Block], convention: Convention) -> None:
        self._blocks = blocks
        self._convention = convention
        self._sp = convention.stack_pointer
        self._to_save = convention.preserved | {convention.return_address}
        self._survivors = convention.preserved | {self._sp, _BOTTOM}
        self._states: dict[Block, _State] = {}
        self._at_jumps: dict[int, _State] = {}  # By the number of a block that ends in an indirect jump.
        self._jumps: list[int] = []  # The keys of that, in order.
        self._at_call: _State | None = None
        self._is_balanced = True
        self._before_arguments = {
            step
            for block in blocks
            if not convention.return_address
            for step in _before_arguments(block, convention)
        }
        self._rests = dict(rest for block in blocks for rest in _second_halves(block))
        self._saved_at: dict[Spot, str] = {}
        # These have what was found on the latest visit to a step.
        self._saves: dict[Step, list[str]] = {}  # The registers that it saves or restores.
        self._taken: dict[Step, list[Spot]] = {}
        self._setters: dict[Step, tuple[str, Spot]] = {}  # It may set a frame pointer: which, and to what.
        self._restorers: set[str] = set()  # The stack pointer is set from these registers.

    def frame(self) -> Frame:
        """Trace every block, mark the steps, and return the Frame."""
        read = {name for block in self._blocks for step in block.steps for name in step.effect.reads}
        entry: _State = {name: name for name in read | self._to_save if name}
        self._spread(self._blocks[0], entry | {self._sp: _ENTRY, _BOTTOM: _ENTRY, _IN_PROLOGUE: _ENTRY})
        self._trace_unreached()
        self._add_further_saves()
        for step, names in self._saves.items():
            step.role, step.saves = Role.SAVE, bool(names)
        pointer = self._mark_frame_pointer()
        taken = {
            spot
            for step, spots in self._taken.items()
            if step.role not in (Role.SAVE, Role.FRAME_POINTER)
            for spot in spots
        }
        is_followed = self._is_balanced or not self._convention.callees_may_pop
        return Frame(pointer, taken, self._argument_lists(), is_followed)

    def _add_further_saves(self) -> None:
        """Note each move between a register and the spot where it is saved, wherever the move was found.

        gcc saves each register only on the paths that need it, and such a path may have been traced wrongly.
        """
        for step in (step for block in self._blocks for step in block.steps):
            if step.spot and step.effect.moved and self._saved_at.get(step.spot) == step.effect.moved[0]:
                self._saves.setdefault(step, list(step.effect.moved))

    def _argument_lists(self) -> set[Spot]:
        """Return the spots to which the address of the function's own arguments is stored."""
        top = 0
        if self._convention.stores_arguments_on_top:
            top = max((spot.offset + 1 for spot in self._saved_at if not spot.region), default=0)
        return {
            step.spot
            for step, spots in self._taken.items()
            if step.spot and step.effect.moved and any(not at.region and at.offset >= top for at in spots)
        }

    def _trace_unreached(self) -> None:
        """Trace the blocks that no branch leads to, which are the cases of switches and landing pads.

        Such a block starts as the nearest indirect jump before it ended, or else as a call did.
        """
        for block in sorted(self._blocks, key=lambda block: bool(block.predecessors)):
            if block in self._states:
                continue
            if self._jumps:
                state = self._at_jumps[self._jumps[max(bisect_left(self._jumps, block.number) - 1, 0)]]
            else:
                state = self._at_call or {self._sp: _LOST}
            # A case may be reached from several jumps, which agree on the frame but not on their numbers.
            self._spread(block, {name: value for name, value in state.items() if not isinstance(value, int)})

    def _spread(self, start: Block, state: _State) -> None:
        """Trace the blocks that can be reached from `start`, which is entered in this state."""
        self._states[start] = state
        waiting, queued = [start.number], {start.number}
        # A call may never return, so what follows it is first reached in any other way that there is.
        after_calls: list[tuple[Block, _State]] = []
        while waiting or after_calls:
            if waiting:
                block = self._blocks[heappop(waiting)]
                queued.remove(block.number)
                state = self._run(block)
                edges = [(successor, state) for successor in block.successors]
                if block.steps[-1].flow == Flow.CALL:
                    after_calls += edges
                    continue
            else:
                edges = [after_calls.pop()]
            for successor, state in edges:
                if self._merge(successor, state) and successor.number not in queued:
                    queued.add(successor.number)
                    heappush(waiting, successor.number)

    def _merge(self, block: Block, state: _State) -> bool:
        """Keep of a block's state only what also holds in `state`, and return whether that changed it."""
        known = self._states.get(block)
        if known is None:
            self._states[block] = state
            return True
        old, new = known[self._sp], state[self._sp]
        assert isinstance(old, Spot) and isinstance(new, Spot)
        if old != new and old.region == new.region:
            return False  # No compiler makes such an edge, so it follows a call that does not return.
        # Paths agree on which registers are not saved yet, so one that differs follows such a call too.
        common = {
            name: value
            for name, value in known.items()
            if state.get(name) == value or (name == value and name in self._convention.preserved)
        }
        self._states[block] = {self._sp: _LOST} | common
        return self._states[block] != known

    def _run(self, block: Block) -> _State:
        """Return the state at the end of a block."""
        state = dict(self._states[block])
        if_taken: _State | None = None  # This is the state within a run of conditional instructions.
        for step in block.steps:
            if step.effect.is_conditional:
                if_taken = if_taken or dict(state)
                self._apply(step, if_taken)
                # A conditional epilogue ends in a return, so it changes nothing for the code after it.
                for name in () if step in self._saves else set(step.effect.writes) - {self._sp}:
                    state.pop(name, None)
            else:
                if_taken = None
                self._apply(step, state)
            if step.callee and step.callee.startswith(self._convention.frame_helpers):
                self._saves[step] = []
            elif step.flow == Flow.CALL:
                state = {name: value for name, value in state.items() if name in self._survivors}
                self._at_call = self._at_call or state | {self._sp: state.get(_BOTTOM, _LOST)}
        last = block.steps[-1]
        if last.role is Role.TABLE_JUMP or (last.flow == Flow.INDIRECT_JUMP and state[self._sp] != _ENTRY):
            if block.number not in self._at_jumps:
                insort(self._jumps, block.number)
            self._at_jumps[block.number] = state
        if last.effect.pops_return_address and state[self._sp] != _ENTRY:
            self._is_balanced = False
        return state

    def _apply(self, step: Step, state: _State) -> None:
        """Change `state` as the step does, and note what the step does with the stack."""
        effect, total = step.effect, step.effect.sum
        step.spot = step.stack_register = None
        self._saves.pop(step, None)
        self._setters.pop(step, None)
        results: _State = {}
        taken = [
            value
            for name in (() if total and not effect.access else effect.reads)
            if isinstance(value := state.get(name), Spot) and not (name == self._sp and name in effect.writes)
        ]
        if (access := effect.access) and isinstance(base := state.get(access.base or ""), Spot):
            step.spot, step.stack_register = base.plus(access.offset), access.base
            if access.index_register:
                taken.append(step.spot)
            elif effect.moved:
                results = self._transfer(step, step.spot, state)
        if total:
            value = _value_of(total, state)
            if value is not None:
                results[total.result] = value
            if isinstance(source := state.get(total.source or ""), Spot) and not access:
                step.spot = value if isinstance(value, Spot) else source.plus(total.constant)
                step.stack_register = total.source
                taken += [step.spot.plus(self._rests.get(step, 0))] if total.result != self._sp else []
                if total.result in self._convention.frame_pointers and total.source == self._sp:
                    self._setters[step] = total.result, step.spot
            if effect.role is Role.COPY and isinstance(value, str) and value in self._to_save:
                self._saves[step] = [value]  # Thumb saves its high registers by way of low ones.
        if self._sp in effect.writes:
            if not isinstance(results.get(self._sp), Spot):
                results[self._sp] = Spot(step.address + 1, 0)
            self._move_stack(step, state, results)
        for name in effect.writes:
            state.pop(name, None)
        state |= results
        if taken or step in self._taken:
            self._taken[step] = taken

    def _transfer(self, step: Step, spot: Spot, state: _State) -> _State:
        """Note whether a plain load or store saves or restores registers, and return their new values."""
        access, moved = step.effect.access, step.effect.moved
        assert access
        results: _State = {}
        for position, name in enumerate(moved):
            place = spot.plus(position * access.size // len(moved))
            if access.is_written and isinstance(value := state.get(name), str) and value in self._to_save:
                self._saved_at[place] = value
                self._saves.setdefault(step, []).append(value)
                results[name] = _SAVED
            elif access.is_read and (original := self._saved_at.get(place)):
                is_popped = self._sp in step.effect.writes
                if name == original or (is_popped and name not in self._convention.preserved):
                    self._saves.setdefault(step, []).append(original)
                    results[name] = original
        return results

    def _move_stack(self, step: Step, state: _State, results: _State) -> None:
        """Note whether a step that sets the stack pointer belongs to a prologue or to an epilogue."""
        old, new, bottom = state[self._sp], results[self._sp], state.get(_BOTTOM)
        assert isinstance(old, Spot) and isinstance(new, Spot)
        effect = step.effect
        source = effect.sum.source if effect.sum else None
        if source and source != self._sp and isinstance(state.get(source), Spot):
            self._restorers.add(source)
            is_part = source in self._convention.frame_pointers or (new.region == 0 and new != bottom)
        elif new.region != old.region:
            is_part = _IN_PROLOGUE in state and not effect.sum  # It aligns the stack, and is no alloca.
        elif new.offset > old.offset:
            is_part = (
                not isinstance(bottom, Spot) or bottom.region != new.region or new.offset > bottom.offset
            )
        else:
            # A push of a register that holds nothing is a short way to make room.
            is_room = all(isinstance(state.get(name), str) for name in effect.moved) and bool(effect.moved)
            is_padding = step in self._before_arguments and old.offset - new.offset < _CALL_ALIGNMENT
            makes_room = (is_room or not effect.access) and not is_padding
            is_part = step in self._saves or (_IN_PROLOGUE in state and makes_room)
            if not is_part:
                state.pop(_IN_PROLOGUE, None)
        if is_part:
            self._saves.setdefault(step, [])
            if new.region != 0 or (old.region == 0 and new.offset < old.offset):
                results[_BOTTOM] = new

    def _mark_frame_pointer(self) -> str | None:
        """Mark the steps that a frame pointer takes, and return its register, or None if there is none.

        The same register may just get the address of a buffer. A frame pointer points among the saved
        registers, or else the stack pointer is restored from it.
        """
        # On x86 it points at its own old value. Elsewhere it may point at the return address, or past it.
        distances = range(4 * self._convention.word if self._convention.return_address else 1)
        saved = set(self._saved_at.values())
        pointer = None
        for step, (name, spot) in self._setters.items():
            is_at_record = any(self._saved_at.get(spot.plus(-distance)) == name for distance in distances)
            if is_at_record or (name in saved and name in self._restorers):
                step.role, pointer = Role.FRAME_POINTER, name
        for step, names in self._saves.items():
            if names == [pointer]:
                step.role = Role.FRAME_POINTER
        return pointer


def _before_arguments(block: Block, convention: Convention) -> Iterator[Step]:
    """Yield the steps of a block after which the stack pointer is next moved to push an argument."""
    last = None
    for step in block.steps:
        effect = step.effect
        if convention.stack_pointer in effect.writes:
            is_push = effect.access and effect.sum and effect.sum.constant < 0
            if last and is_push and convention.preserved.isdisjoint(effect.moved):
                yield last
            last = step
        elif step.flow == Flow.CALL:
            last = None


def _second_halves(block: Block) -> Iterator[tuple[Step, int]]:
    """Yield each step of a block whose sum the next step completes, with the constant that this adds."""
    for step, following in pairwise(block.steps):
        first, second = step.effect.sum, following.effect.sum
        if (
            first
            and second
            and not following.effect.access
            and not second.other
            and first.result == second.result == second.source
        ):
            yield step, second.constant


def _value_of(total: Sum, state: _State) -> _Value | None:
    """Return the result of a Sum in this state, or None if it is unknown."""
    source = state.get(total.source) if total.source else 0
    other = state.get(total.other) if total.other else 0
    if isinstance(other, Spot) and isinstance(source, int) and total.sign == 1:
        source, other = other, source
    if not isinstance(other, int) or source is None:
        return None
    distance = total.constant + total.sign * other
    if isinstance(source, str):
        return None if distance else source
    return source.plus(distance) if isinstance(source, Spot) else source + distance

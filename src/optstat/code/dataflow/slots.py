"""Tell the stack slots that hold spilled registers from those of variables and arguments.

Machine code shows where a variable's address is taken, but not where the variable ends. So the rules here
would rather miss a spill than take a field for one. `benchmarks/spills.py` measures them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from optstat.code.dataflow.frame import Frame
from optstat.code.dataflow.steps import Block, Spot, Step, makers_of, steps_before
from optstat.code.decode.effects.effect import Convention, Lanes
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role


@dataclass(eq=False)
class _Slot:
    """A _Slot is a place on the stack that a function reads or writes by its offset."""

    spot: Spot
    size: int = 0
    is_read: bool = False
    writers: list[Step] = field(default_factory=list)
    runs: set[int] = field(default_factory=set)  # It is written in these runs between calls and branches.
    is_reserved: bool = False  # It holds a saved register, the canary, or an argument that is pushed.
    is_variable: bool = False  # It is used in a way in which no spill slot is.
    is_read_unwritten: bool = False  # On some path, only a write through a pointer can have filled it.

    @property
    def end(self) -> Spot:
        """Return the address just above the slot."""
        return self.spot.plus(self.size)

    @property
    def may_be_spill(self) -> bool:
        """Return whether the slot's own uses are those of a spill slot."""
        return self.is_read and bool(self.writers) and not self.is_variable


def mark_spills(blocks: list[Block], frame: Frame, convention: Convention) -> None:
    """Give SPILL, RELOAD or SLOT_OPERAND to each step that uses a spill slot."""
    if not frame.is_followed and not frame.pointer:
        return
    slots, used = _slots_of(blocks, convention)
    _mark_overlaps(slots)
    _mark_further_fields(slots)
    spots = [slot.spot for slot in slots]
    for holder in frame.argument_lists:
        first, last = (bisect_left(spots, holder.plus(distance)) for distance in convention.argument_list)
        for slot in slots[first:last]:
            slot.is_variable = True
    if frame.taken and convention.mixes_slots:
        for slot in _read_unwritten(blocks, slots, used):
            slot.is_read_unwritten = True
    spilled = set(_spill_slots(slots, sorted(frame.taken), convention))
    for step, own in used.items():
        if step.role is Role.OTHER and spilled.issuperset(own):
            assert step.effect.access
            plain = Role.SPILL if step.effect.access.is_written else Role.RELOAD
            step.role = plain if step.effect.moved else Role.SLOT_OPERAND


def _slots_of(blocks: list[Block], convention: Convention) -> tuple[list[_Slot], dict[Step, list[_Slot]]]:
    """Return a function's slots in the order of their addresses, and those that each step uses."""
    slots: dict[Spot, _Slot] = {}
    used: dict[Step, list[_Slot]] = {}
    run = 0
    for block in blocks:
        for position, step in enumerate(block.steps):
            access = step.effect.access
            run += position == 0 or step.flow == Flow.CALL
            only_makes_room = step.role is Role.SAVE and not step.saves
            if not step.spot or not access or access.index_register or only_makes_room:
                continue
            count = len(step.effect.moved) or 1
            size = access.size // count
            is_pushed = access.is_written and convention.stack_pointer in step.effect.writes
            for spot in (step.spot.plus(size * each) for each in range(count)):
                slot = slots.setdefault(spot, _Slot(spot))
                slot.size = max(slot.size, size)
                slot.is_read |= access.is_read
                slot.writers += [step] * access.is_written
                slot.runs.update([run] * access.is_written)
                slot.is_reserved |= is_pushed or step.role is not Role.OTHER
                slot.is_variable |= _copies_memory(block, position)
                used.setdefault(step, []).append(slot)
    return [slots[spot] for spot in sorted(slots)], used


def _copies_memory(block: Block, position: int) -> bool:
    """Return whether a block's step stores a vector that was just loaded, as the copy of a struct does."""
    store = block.steps[position].effect
    if store.lanes is not Lanes.MOVE:
        return False
    load = next(makers_of(store.reads, steps_before(block, position), ()), None)
    return load is not None and load.effect.lanes is Lanes.MOVE and not load.names_constant


def _mark_overlaps(slots: list[_Slot]) -> None:
    """Mark as variables the slots that overlap, since a register is spilled and reloaded as a whole."""
    highest = None
    for slot in slots:
        if highest and slot.spot < highest.end:
            slot.is_variable = highest.is_variable = True
        if not highest or slot.end > highest.end:
            highest = slot


def _mark_further_fields(slots: list[_Slot]) -> None:
    """Mark as variables the slots that adjoin a variable below them and are written together with it."""
    end, runs = None, set[int]()
    for slot in slots:
        if slot.spot == end and not runs.isdisjoint(slot.runs):
            slot.is_variable = True
        if slot.is_variable:
            runs = runs | slot.runs if end and slot.spot <= end else slot.runs
            end = max(end or slot.end, slot.end)


def _read_unwritten(blocks: list[Block], slots: list[_Slot], used: dict[Step, list[_Slot]]) -> list[_Slot]:
    """Return the slots that some path from the entry reads before it writes them."""
    bits = {slot: 1 << number for number, slot in enumerate(slots)}
    needed = dict.fromkeys(blocks, 0)  # For each block, the slots whose values are read from its start on.
    written = dict.fromkeys(blocks, 0)
    for block in blocks:
        for step in reversed(block.steps):
            if step in used and (access := step.effect.access):
                own = sum(map(bits.__getitem__, used[step]))
                needed[block] = needed[block] | own if access.is_read else needed[block] & ~own
                written[block] |= own * access.is_written
    waiting = dict.fromkeys(blocks)
    while waiting:
        block, _ = waiting.popitem()
        for before in block.predecessors:
            if more := needed[block] & ~written[before] & ~needed[before]:
                needed[before] |= more
                waiting[before] = None
    return [slot for slot in slots if bits[slot] & needed[blocks[0]]]


def _spill_slots(slots: list[_Slot], taken: list[Spot], convention: Convention) -> Iterator[_Slot]:
    """Yield the spill slots among `slots`. `taken` has the addresses of variables. Both are in order."""
    # What lies above the stack pointer at the entry is the caller's. Below an alloca lie only arguments.
    own = (
        slot
        for slot in slots
        if not slot.is_reserved and (slot.spot.region > 0 or slot.spot.region == 0 > slot.spot.offset)
    )
    for (region, below), stretch in groupby(
        own, lambda slot: (slot.spot.region, bisect_right(taken, slot.spot))
    ):
        if not below or taken[below - 1].region != region:
            yield from (slot for slot in stretch if slot.may_be_spill)
        elif convention.mixes_slots:
            yield from _past_variable(list(stretch), taken[below - 1])


def _past_variable(stretch: list[_Slot], start: Spot) -> list[_Slot]:
    """Return the spill slots in a stretch that begins with a variable at `start` and ends at the next one.

    They are the last slots, to which registers are stored. But one that adjoins the variable is taken for a
    field if the two are written together, or if it is the very last.
    """

    def is_plain(slot: _Slot) -> bool:
        gets_registers = any(step.effect.moved for step in slot.writers)
        return slot.may_be_spill and gets_registers and slot.spot != start and not slot.is_read_unwritten

    first = len(stretch) - len(list(takewhile(is_plain, reversed(stretch))))
    while 0 < first < len(stretch) and stretch[first - 1].end >= stretch[first].spot:
        if first < len(stretch) - 1 and stretch[first - 1].runs.isdisjoint(stretch[first].runs):
            break
        first += 1
    return stretch[first:]

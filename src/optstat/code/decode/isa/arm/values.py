"""Find the numbers that an Arm function builds from literal pools, movw and movt, and how it uses them.

An instruction such as `add r0, pc` says that a number is an address. The search goes back from it along the
control flow, through copies and stack slots, to where the number was made.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from optstat.code.containers import arm_fields
from optstat.code.decode.instructions import Body, Flow, Instructions, signed
from optstat.code.decode.isa.arm.forms import THUMB, Forms, Pointing, Spelling, pc_lead

# The searches in one function give up after this many steps for each of its instructions. A number that is
# not found stays in the hash as it is.
_MOST_STEPS = 200
REGISTER = r"(?:r\d+|lr)"
_SLOT = re.compile(rf"({REGISTER}), (?:({REGISTER}), )?\[sp(?:, #(\w+))?\]")
_PC_PLUS_REGISTER = re.compile(rf"(\w+), pc|\w+, pc, ({REGISTER})|\w+, ({REGISTER}), pc")
_INDEXED = re.compile(rf"\[(\w+), ({REGISTER})\]$")
_WITH_NUMBER = re.compile(r"(?:\w+, )?(\w+), #(0x[0-9a-f]+|\d+)")
_WRITES_NO_OPERAND = re.compile(
    r"v?st(?!rex|lex)|v?push|cm[pn]|tst|teq|it|b$|bx|cb|tb|pl[di]|v?msr|mcr|v?ldm"
)
_WRITES_TWO = re.compile(r"ldr(ex)?d|[su]m(ul|la|ls|aa)l|vmov$|mrrc")
_CHANGED_BY_CALL = ("r0", "r1", "r2", "r3", "r12", "lr")
_FALLS_THROUGH = (Flow.NEXT, Flow.PADDING, Flow.CALL, Flow.BRANCH, Flow.UNDECODED, Flow.FILLER)


class Value(NamedTuple):
    """A Value is a 32-bit number in a function, with the places that hold its bits."""

    number: int
    fields: tuple[tuple[int, int], ...]  # Each has an offset in the Body, and a mask.


class Anchored(NamedTuple):
    """An Anchored is a Value that is added to an address: the program counter, or a table's."""

    value: Value
    anchor: int

    @property
    def target(self) -> int:
        """Return the sum."""
        return self.anchor + signed(self.value.number, 32)


@lru_cache(1 << 16)
def writes(spelling: Spelling) -> dict[str, str | None]:
    """Return the registers and stack slots that an instruction sets, each with the one it copies or None."""
    name, _, _, operands = spelling
    if name in ("ldr", "str", "ldrd", "strd") and (slot := _SLOT.fullmatch(operands)):
        offset = int(slot[3] or "0", 0)
        pairs = [
            (register, f"[{offset + 4 * n}]") for n, register in enumerate(slot.groups()[:2]) if register
        ]
        return dict(pairs if name.startswith("ld") else [(place, register) for register, place in pairs])
    first, second, third = [*operands.split(", ", 2), "", ""][:3]
    if name in ("mov", "movs") and not third and re.fullmatch(REGISTER, second):
        return {first: second}
    if name in ("bl", "blx"):
        return dict.fromkeys(_CHANGED_BY_CALL)
    if name.startswith(("pop", "ldm")):
        return dict.fromkeys(re.findall(REGISTER, operands.partition("{")[2]))
    if _WRITES_NO_OPERAND.match(name):
        return {}
    is_pair = _WRITES_TWO.match(name) and third and first[0] in "rl"
    return dict.fromkeys((first, second) if is_pair else (first,))


class FunctionValues:
    """A FunctionValues answers where the numbers in one function's registers come from.

    `function` has its instructions, `shift` turns their offsets into addresses, and `jumps` has the address
    that each branch leads to, by the branch's offset. An instruction goes by its index in `function`.
    """

    def __init__(
        self, forms: Forms, body: Body, function: Instructions, shift: int, jumps: Mapping[int, int]
    ) -> None:
        self._forms, self._body, self._shift = forms, body, shift
        self.offsets, self._form_of = function.offset.tolist(), function.form.tolist()
        flows = function.flow.tolist()
        self.spellings = [
            None if flow in (Flow.DATA, Flow.UNDECODED) else forms.spelling(form)
            for form, flow in zip(self._form_of, flows, strict=True)
        ]
        self._steps_left = _MOST_STEPS * len(flows)
        self._before = _predecessors(self.offsets, flows, shift, jumps)

    @cached_property
    def after(self) -> list[list[int]]:
        """Return for each instruction those that can run just after it."""
        after: list[list[int]] = [[] for _ in self._before]
        for index, before in enumerate(self._before):
            for earlier in before:
                after[earlier].append(index)
        return after

    def take_step(self) -> bool:
        """Count one step of a search, and return whether the searches in this function may go on."""
        self._steps_left -= 1
        return self._steps_left > 0

    def origins(self) -> Iterator[tuple[int, Anchored]]:
        """Yield each instruction that puts a known number or address in a register, with what it puts there.

        The anchor of a number that is not added to the program counter is 0.
        """
        for index, spelling in enumerate(self.spellings):
            if spelling and spelling.name == "add":
                yield from ((index, anchored) for anchored in self._added_to_pc_by(index))
            elif spelling and spelling.name in ("ldr", "movt"):
                yield from ((index, Anchored(value, 0)) for value in self._made_by(index))

    def small_number_in(self, register: str, index: int, may_shift: bool = True) -> int:
        """Return the one 16-bit number that a register holds when an instruction is reached, or else 0."""
        makers = list(islice(self._makers(register, index), 2))
        if len(makers) != 1:
            return 0
        spelling = self.spellings[makers[0]]
        assert spelling
        number = sum(value.number for value in self._made_by(makers[0])) if spelling.name == "ldr" else 0
        if operands := _WITH_NUMBER.fullmatch(spelling.operands):
            if spelling.name in ("mov", "movs", "movw"):
                number = int(operands[2], 0)
            elif spelling.name == "lsls" and may_shift:
                number = self.small_number_in(operands[1], makers[0], False) << int(operands[2], 0)
        return number if number < 1 << 16 else 0

    def pairs(self) -> Iterator[Value]:
        """Yield each number that a movw and a movt make."""
        for index, spelling in enumerate(self.spellings):
            if spelling and spelling.name == "movt":
                yield from self._made_by(index)

    def added_to_pc(self) -> Iterator[Anchored]:
        """Yield each number that is added to the program counter."""
        for index in range(len(self.spellings)):
            yield from self._added_to_pc_by(index)

    def table_entries(self) -> Iterator[Anchored]:
        """Yield each number that indexes a load from an address that came from the program counter."""
        for index, spelling in enumerate(self.spellings):
            if spelling and spelling.name == "ldr" and (registers := _INDEXED.search(spelling.operands)):
                for value in self._values_in(registers[2], index):
                    for maker in self._makers(registers[1], index):
                        yield from (Anchored(value, base.target) for base in self._added_to_pc_by(maker))

    def _added_to_pc_by(self, index: int) -> Iterator[Anchored]:
        """Yield the numbers that one instruction may add to the program counter."""
        spelling, register = self.spellings[index], None
        if not spelling or "pc" not in spelling.operands:
            return
        if spelling.name == "add" and (added := _PC_PLUS_REGISTER.fullmatch(spelling.operands)):
            register = added[added.lastindex or 0]
        elif (indexed := _INDEXED.search(spelling.operands)) and indexed[1] == "pc":
            register = indexed[2]
        pc = self.offsets[index] + self._shift + pc_lead(self._form_of[index])
        for value in self._values_in(register, index) if register else ():
            yield Anchored(value, pc)

    def _values_in(self, register: str, index: int) -> Iterator[Value]:
        """Yield the known numbers that a register may hold when an instruction is reached."""
        for maker in self._makers(register, index):
            yield from self._made_by(maker)

    def _made_by(self, index: int) -> Iterator[Value]:
        """Yield the numbers that an instruction makes, if it is a movt or a load from the function's pool."""
        spelling, form, offset = self.spellings[index], self._form_of[index], self.offsets[index]
        assert spelling
        facts = self._forms.facts(form)
        if facts.pointing == Pointing.LOAD and spelling.name == "ldr":
            word = facts.target(offset + self._shift) - self._shift
            if self.offsets[0] <= word <= self.offsets[-1]:
                number = int.from_bytes(self._body.code[word : word + 4], "little")
                yield Value(number, ((word, arm_fields.WHOLE_WORD.mask),))
        elif spelling.name == "movt":
            field = arm_fields.THUMB_MOVE if form & THUMB else arm_fields.A32_MOVE
            for low in self._makers(spelling.operands.partition(",")[0], index):
                if (first := self.spellings[low]) and first.name == "movw":
                    halves = [field.read(self._form_of[each] & 0xFFFFFFFF) & 0xFFFF for each in (low, index)]
                    places = ((self.offsets[low], field.mask), (offset, field.mask))
                    yield Value(halves[1] << 16 | halves[0], places)

    def _makers(self, register: str, index: int) -> Iterator[int]:
        """Yield the instructions whose result a register may hold when the instruction `index` is reached."""
        user = self.spellings[index]
        assert user
        waiting = [(earlier, register) for earlier in self._before[index]] if self._steps_left > 0 else []
        seen: set[tuple[int, str]] = set()
        while waiting and self._steps_left > 0:
            if (step := waiting.pop()) in seen:
                continue
            seen.add(step)
            current, place = step
            places = [place]
            if (spelling := self.spellings[current]) and place in (written := writes(spelling)):
                # Under another condition than the user's it may not run, and an earlier result may stay.
                places = [] if spelling.condition in ("", user.condition) else places
                if source := written[place]:
                    places.append(source)
                else:
                    yield current
            waiting += ((earlier, place) for place in places for earlier in self._before[current])
            self._steps_left -= len(self._before[current])


def _predecessors(
    offsets: list[int], flows: list[int], shift: int, jumps: Mapping[int, int]
) -> list[list[int]]:
    """Return for each instruction those that can run just before it.

    No branch leads to the cases of a switch or to a landing pad. They follow every indirect jump, or in a
    function without one every call.
    """
    index_at = {offset + shift: index for index, offset in enumerate(offsets)}
    before = [
        [index - 1] if index and flows[index - 1] in _FALLS_THROUGH else [] for index in range(len(flows))
    ]
    hidden: dict[bool, list[int]] = {True: [], False: []}
    for index, (offset, flow) in enumerate(zip(offsets, flows, strict=True)):
        if (target := index_at.get(jumps.get(offset, -1))) is not None:
            before[target].append(index)
        if flow == Flow.INDIRECT_JUMP or (flow == Flow.BRANCH and offset not in jumps):
            hidden[True].append(index)
        elif flow == Flow.CALL:
            hidden[False].append(index)
    return [before[0], *(earlier or hidden[True] or hidden[False] for earlier in before[1:])]

"""Follow an address forward from the instruction that makes it, to see what an Arm function does with it."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from optstat.code.decode.isa.arm.forms import CODE_BITS, Spelling
from optstat.code.decode.isa.arm.values import REGISTER, FunctionValues, writes

_MEMORY = re.compile(rf"\[(\w+)(?::\w+)?(?:, (?:#(-?\w+)|({REGISTER})(?=\])))?")
_NUMBER = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))")


class Act(Enum):
    """An Act is what an instruction does with a pointer."""

    ACCESS = auto()
    ADD = auto()  # It adds a constant.
    INDEX = auto()  # It adds another register.
    COMPARE = auto()  # It compares two pointers, or takes their difference.


class Usage(NamedTuple):
    """A Usage is one act on a pointer that was derived from some address."""

    act: Act
    instruction: int  # This is the one that acts.
    distance: int  # This is the sum of the constants that were added to the address, up to and by this act.
    maker: int  # The instruction that last added a constant before, or else the one that made the address.


@lru_cache(1 << 16)
def _act_on(register: str, spelling: Spelling) -> tuple[Act, int | str] | None:
    """Return what an instruction does with the pointer in a register, and the number or register it adds."""
    name, _, _, operands = spelling
    if memory := _MEMORY.search(operands) if name.startswith(("ld", "st", "vld", "vst")) else None:
        if register == memory[1]:
            return Act.ACCESS, memory[3] or int(memory[2] or "0", 0)
        return (Act.ACCESS, memory[1]) if register == memory[3] else None
    parts = operands.split(", ")
    if name.startswith(("ldm", "stm", "vldm", "vstm")):
        return (Act.ACCESS, 0) if parts[0].rstrip("!") == register else None
    if name in ("mla", "smlabb"):
        return (Act.INDEX, 0) if parts[-1] == register else None
    if name not in ("add", "adds", "addw", "sub", "subs", "subw", "cmp") or len(parts) < 2:
        return None
    first, second, *shift = parts if len(parts) == 2 else parts[1:]
    if register != first and (register != second or shift):  # A shifted register is no pointer.
        return None
    if number := _NUMBER.fullmatch(second):
        sign = -1 if name.startswith("sub") else 1
        return None if name == "cmp" or shift else (Act.ADD, sign * int(number[1], 0))
    if not name.startswith("add"):
        return Act.COMPARE, 0
    return Act.INDEX, 0 if shift else second if register == first else first


def usages(function: FunctionValues, origins: Iterable[int]) -> Iterator[Usage]:
    """Yield what is done with the address that the instructions `origins` make, and with pointers from it.

    The search follows the control flow, through copies and stack slots. It goes round a loop only once.
    """
    waiting = [
        (index, spelling.operands.partition(",")[0], 0, origin)
        for origin in origins
        if (spelling := function.spellings[origin])
        for index in function.after[origin]
    ]
    seen: set[tuple[int, str]] = set()
    while waiting and function.take_step():
        index, place, distance, maker = waiting.pop()
        if (index, place) in seen:
            continue
        seen.add((index, place))
        holders = [(place, distance, maker)]
        if spelling := function.spellings[index]:
            written = writes(spelling)
            if place in written:
                holders = []
            holders += ((copy, distance, maker) for copy, source in written.items() if source == place)
            if found := _act_on(place, spelling):
                act, added = found
                if isinstance(added, str):  # Armv6-M has its larger offsets in a register.
                    added = function.small_number_in(added, index)
                    act = Act.ADD if added and act is Act.INDEX else act
                yield Usage(act, index, distance + added, maker)
                if act in (Act.ADD, Act.INDEX):
                    result = spelling.operands.partition(",")[0]
                    holders.append((result, distance + added, index if act is Act.ADD else maker))
        waiting += ((later, *holder) for holder in holders for later in function.after[index])


def acts_on(function: FunctionValues, address: int) -> set[Act]:
    """Return what a function does with an address that it loads, before it adds any constant to it."""
    origins = [origin for origin, made in function.origins() if made.target & CODE_BITS == address]
    return {usage.act for usage in usages(function, origins) if usage.maker in origins}

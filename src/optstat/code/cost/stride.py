"""Estimate how many trips of the source's loop one trip of an unrolled or vectorised loop stands for."""

from collections import Counter
from collections.abc import Sequence

from optstat.code.cost.assembly import AssemblyLine


def stride_of(lines: Sequence[AssemblyLine], usual_lane: int, *, is_innermost: bool) -> int:
    """Estimate how many array elements one iteration of a loop handles. The result is at least 1.

    For example, a loop that loads 8 floats at a time gives 8. `lines` are the loop's instructions, without
    those of nested loops. `usual_lane` is the size in bytes to assume for an element if no instruction shows
    it.

    The estimate comes from how far the loop's memory addresses advance per iteration. If no address advances,
    it comes from the loop's counter or vector width if `is_innermost`, and is otherwise 1.
    """
    # Each register holds the value that some register had at the start of the trip, plus a constant.
    values: dict[str, tuple[str, int]] = {}

    def value_of(register: str) -> tuple[str, int]:
        return values.get(register, (register, 0))

    # For each way of forming an address, these have the bytes that are touched and the sizes of the elements.
    touched: dict[tuple[tuple[str, int], ...], dict[int, int]] = {}
    elements: dict[tuple[tuple[str, int], ...], set[int]] = {}
    tested = []
    for line in lines:
        if access := line.access:
            way = tuple((value_of(register)[0], scale) for register, scale in access.registers)
            place = access.displacement + sum(
                value_of(register)[1] * scale for register, scale in access.registers
            )
            touched.setdefault(way, {})[place] = access.size
            elements.setdefault(way, set()).update(filter(None, [access.element]))
        if line.step:
            origin, offset = value_of(line.step.source)
            values[line.step.register] = origin, offset + line.step.amount
        tested += [value_of(register)[0] for register in line.tested]
    steps = Counter({register: offset for register, (origin, offset) in values.items() if origin == register})

    vectors = [line.lanes for line in lines if line.lanes]
    lane = min(vectors)[0] if vectors else usual_lane
    streams = []
    for registers, places in touched.items():
        if advance := abs(sum(steps[register] * scale for register, scale in registers)):
            # A walk down a column advances by far more than it touches; a stencil touches more.
            streams.append(min(advance, sum(places.values())) // min(elements[registers] or [lane]))
    if streams or not is_innermost:
        return max([1, *streams])
    counters = [abs(steps[register]) for register in tested if steps[register]]
    # Unrolling repeats the body; a counter that steps by more than that does so in the source.
    repeats = max(Counter(line.text.split()[0] for line in lines).values(), default=0)
    if counters and (vectors or (not touched and counters[-1] <= repeats)):
        return counters[-1]
    return max([1, *(width // size for size, width in vectors)])

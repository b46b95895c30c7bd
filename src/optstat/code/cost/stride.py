"""How many trips of the source's loop one trip of an unrolled or vectorised loop stands for."""

from collections import Counter
from collections.abc import Sequence

from optstat.code.cost.assembly import Line

_MOST_UNROLLED = 16
_USUAL_LANE = 4


def stride_of(lines: Sequence[Line], *, is_innermost: bool) -> int:
    """`lines` are the loop's own, without those of the loops inside it."""
    steps = Counter[str]()
    # For each way of forming an address, the bytes that are touched and the sizes of the elements.
    touched: dict[tuple[tuple[str, int], ...], dict[int, int]] = {}
    elements: dict[tuple[tuple[str, int], ...], set[int]] = {}
    for line in lines:
        if access := line.access:
            place = access.displacement + sum(steps[register] * scale for register, scale in access.registers)
            touched.setdefault(access.registers, {})[place] = access.size
            elements.setdefault(access.registers, set()).update(filter(None, [access.element]))
        if line.step:
            steps[line.step[0]] += line.step[1]

    vectors = [line.lanes for line in lines if line.lanes]
    lane = min(vectors)[0] if vectors else _USUAL_LANE
    streams = []
    for registers, places in touched.items():
        if advance := abs(sum(steps[register] * scale for register, scale in registers)):
            # A walk down a column advances by far more than it touches; a stencil touches more.
            streams.append(min(advance, sum(places.values())) // min(elements[registers] or [lane]))
    if streams or not is_innermost:
        return max([1, *streams])
    counters = [abs(steps[register]) for line in lines for register in line.tested if steps[register]]
    if counters and (vectors or (not touched and counters[-1] <= _MOST_UNROLLED)):
        return counters[-1]
    return max([1, *(width // size for size, width in vectors)])

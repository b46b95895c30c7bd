"""perf_score: the cycles of each block, times how often it is guessed to run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optstat.code.containers.image import Image
from optstat.code.cost.assembly import AssemblyLine
from optstat.code.cost.disassemblers import disassembler
from optstat.code.cost.loops import Loop, control_flow, reachable
from optstat.code.cost.mca import Block, Cost, CostModel
from optstat.code.cost.stride import stride_of
from optstat.code.decode.instructions import Flow, Integers
from optstat.code.functions.spans import CodeSpan
from optstat.code.tools import ToolError
from optstat.model.catalog import COST_METRICS

_TRIPS = 100  # of every loop in the source
_WEIGHTED_DEPTH = 3
_CALL_CYCLES = 5  # without the callee; llvm-mca would charge 100
_MOST_BLOCKS_FOR_PATHS = 64
_MOST_GROWTH = 1.5  # a scalar trip is hardly longer than a vector one of the same loop
_USUAL_LANE = 4


def static_costs(
    image: Image, spans: Sequence[CodeSpan], counts: Mapping[str, Integers], model: CostModel
) -> dict[str, list[Any]]:
    """Each of COST_METRICS for each span. One with bytes that do not decode has none."""
    disassemble = disassembler(image.architecture)
    if disassemble is None:
        raise ToolError(f"llvm-mca is asked only about x86-64 and AArch64, not {image.architecture}")
    if not spans:
        return {}
    sites = {relocation.site for relocation in image.relocations}
    functions = [
        None if undecoded else _Function(disassemble(bytes(span.code[:size]), span.address, sites))
        for span, size, undecoded in zip(
            spans, counts["code_bytes"].tolist(), counts["undecoded_bytes"].tolist(), strict=True
        )
    ]
    costs = model.costs(
        image.architecture, (block for f in functions if f for block in f.modelled() if block)
    )
    rows = [function.figures(costs) if function else (None, None, None) for function in functions]
    return {name: [row[index] for row in rows] for index, name in enumerate(COST_METRICS)}


def modelled(lines: Sequence[AssemblyLine]) -> Block:
    return tuple(
        line.text for line in lines if line.flow not in (Flow.CALL, Flow.STOP, Flow.FILLER, Flow.PADDING)
    )


class _Function:
    def __init__(self, lines: Sequence[AssemblyLine]) -> None:
        self.blocks, whole = control_flow(lines)
        self.weights: dict[int, float] = {}
        self.strides: dict[Loop, int] = {}
        sizes = Counter(line.access.element for line in lines if line.access and line.access.element)
        self.usual_lane = max(sizes, key=sizes.__getitem__, default=_USUAL_LANE)
        self._weigh(whole, 1, 0)
        self.hottest = max(whole.innermost(), key=self._weighted_size, default=None)

    def modelled(self) -> Iterator[Block]:
        yield from map(modelled, self.blocks)
        if self.hottest:
            yield modelled(self._lines(self.hottest.own_blocks))

    def figures(self, costs: Mapping[Block, Cost | None]) -> tuple[float | None, float | None, int | None]:
        found = [costs[block] if block else Cost(0, 0) for block in self.modelled()]
        cycles = [
            self.weights[number]
            * (
                cost.cycles
                + sum(_CALL_CYCLES if line.flow == Flow.CALL else line.flow == Flow.STOP for line in block)
            )
            for number, (block, cost) in enumerate(zip(self.blocks, found, strict=False))
            if cost is not None
        ]
        score = round(sum(cycles), 2) if len(cycles) == len(self.blocks) else None
        if self.hottest is None or found[-1] is None:
            return score, None, None
        return score, found[-1].throughput, self.strides[self.hottest]

    def _lines(self, numbers: Sequence[int]) -> list[AssemblyLine]:
        return [line for number in numbers for line in self.blocks[number]]

    def _weighted_size(self, loop: Loop) -> float:
        return sum(self.weights[number] * len(self.blocks[number]) for number in loop.blocks)

    def _weigh(self, loop: Loop, weight: float, depth: int) -> None:
        for number in loop.own_blocks:
            self.weights[number] = (
                weight / 2 if depth and not loop.inner and self._is_avoidable(loop, number) else weight
            )
        for inner in loop.inner:
            self.strides[inner] = stride_of(
                self._lines(inner.own_blocks), self.usual_lane, is_innermost=not inner.inner
            )
        main = [a for a in loop.inner if not any(self._is_remainder(a, b) for b in loop.inner)]
        onward = {inner: reachable(loop.edges, inner.blocks) for inner in main}
        for inner in loop.inner:
            trips = 1.0
            if inner in onward and depth < _WEIGHTED_DEPTH:
                versions = 1 + sum(
                    b.header not in onward[inner] and inner.header not in onward[b] for b in main
                )
                trips = _TRIPS / self.strides[inner] / versions
            self._weigh(inner, weight * trips, depth + 1)

    def _is_remainder(self, loop: Loop, of: Loop) -> bool:
        """Beside a loop that does the same work in longer strides, one takes the rest or is a fallback."""
        if self.strides[of] <= self.strides[loop] or self._work(loop) != self._work(of):
            return False
        own, other = (sum(len(self.blocks[number]) for number in each.blocks) for each in (loop, of))
        return own / self.strides[loop] <= _MOST_GROWTH * other

    def _work(self, loop: Loop) -> tuple[frozenset[str], bool, bool]:
        lines = self._lines(sorted(loop.blocks))
        stores = any(line.access and line.access.is_store for line in lines)
        kinds = frozenset(
            kind for line in lines for kind in (*line.work, *["call"] * (line.flow == Flow.CALL))
        )
        return kinds, stores, bool(loop.inner)

    def _is_avoidable(self, loop: Loop, number: int) -> bool:
        """Whether some trip around an innermost loop passes the block by."""
        if number == loop.header or len(loop.blocks) > _MOST_BLOCKS_FOR_PATHS:
            return number != loop.header
        start = self.blocks[loop.header][0].address if self.blocks[loop.header] else None
        return any(
            not loop.edges[other] or (self.blocks[other] and self.blocks[other][-1].target == start)
            for other in reachable(loop.edges, [loop.header], avoiding=[number])
        )

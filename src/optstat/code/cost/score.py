"""Compute `perf_score`: the cycles of each basic block, times how often the block is guessed to run."""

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

_TRIPS = 100  # Every loop in the source is taken to make this many trips.
_WEIGHTED_DEPTH = 3  # A loop that is nested deeper than this makes one trip.
_CALL_CYCLES = 5  # A call costs this without its callee; llvm-mca would charge 100.
_STOP_CYCLES = 1  # A return or a trap costs this.
_MOST_BLOCKS_FOR_PATHS = 64  # In a larger loop, every block but the header is taken to be avoidable.
_MOST_GROWTH = 1.5  # A scalar trip is hardly longer than a vector trip of the same loop.
_USUAL_LANE = 4  # A vector's lane is taken to have this many bytes where nothing in the function tells.


def static_costs(
    image: Image, spans: Sequence[CodeSpan], counts: Mapping[str, Integers], model: CostModel
) -> dict[str, list[Any]]:
    """Estimate with llvm-mca how fast each span of code runs, without running it.

    The result maps `perf_score`, `mca_rthroughput` and `loop_stride` to lists with an entry for each span,
    and is empty if there are no spans. `counts` has the `code_bytes` and `undecoded_bytes` of each span; a
    span with undecoded bytes gets None. Raise ToolError unless the code is x86-64 or AArch64.
    """
    disassemble = disassembler(image.architecture)
    if disassemble is None:
        raise ToolError(
            f"optstat estimates the cost of x86-64 and AArch64 code only, not {image.architecture}"
        )
    if not spans:
        return {}
    sites = {relocation.site for relocation in image.relocations}
    functions = [
        None if undecoded else _WeightedFunction(disassemble(bytes(span.code[:size]), span.address, sites))
        for span, size, undecoded in zip(
            spans, counts["code_bytes"].tolist(), counts["undecoded_bytes"].tolist(), strict=True
        )
    ]
    costs = model.costs(
        image.architecture,
        (block for function in functions if function for block in function.blocks_to_model() if block),
    )
    rows = [function.figures(costs) if function else (None, None, None) for function in functions]
    return {name: [row[index] for row in rows] for index, name in enumerate(COST_METRICS)}


def modelled_block(lines: Sequence[AssemblyLine]) -> Block:
    """Return the text of the lines that llvm-mca should see: all but calls, returns, traps and padding."""
    return tuple(
        line.text for line in lines if line.flow not in (Flow.CALL, Flow.STOP, Flow.FILLER, Flow.PADDING)
    )


def _unmodelled_cycles(lines: Sequence[AssemblyLine]) -> int:
    """Return the cycles charged for the lines' calls, returns and traps, which llvm-mca does not see."""
    flows = [line.flow for line in lines]
    return _CALL_CYCLES * flows.count(Flow.CALL) + _STOP_CYCLES * flows.count(Flow.STOP)


class _WeightedFunction:
    """A _WeightedFunction holds a function's basic blocks, and how often each is guessed to run in a call."""

    def __init__(self, lines: Sequence[AssemblyLine]) -> None:
        self.blocks, whole = control_flow(lines)
        self.weights: dict[int, float] = {}
        self.strides: dict[Loop, int] = {}
        sizes = Counter(line.access.element for line in lines if line.access and line.access.element)
        self.usual_lane = max(sizes, key=sizes.__getitem__, default=_USUAL_LANE)
        self._weigh(whole, 1, 0)
        self.hottest = max(whole.innermost(), key=self._weighted_size, default=None)

    def blocks_to_model(self) -> Iterator[Block]:
        """Yield the pieces of assembly text whose cost llvm-mca must estimate to score this function.

        First comes each basic block. If the function has loops, last comes the whole body of the innermost
        loop that is guessed to execute the most instructions.
        """
        yield from map(modelled_block, self.blocks)
        if self.hottest:
            yield modelled_block(self._lines(self.hottest.own_blocks))

    def figures(self, costs: Mapping[Block, Cost | None]) -> tuple[float | None, float | None, int | None]:
        """Return three estimates of the function's speed, given llvm-mca's `costs` for its blocks of code.

        The first is the cycles that one call takes, or None if any block's cost is None. The other two
        describe the innermost loop that is guessed to run the most instructions: the minimum cycles per
        iteration, and the array elements handled per iteration. Both are None if the function has no loop, or
        if that loop's cost is None.
        """
        block_costs = [costs[block] if block else Cost(0, 0) for block in self.blocks_to_model()]
        cycles = [
            self.weights[number] * (cost.cycles + _unmodelled_cycles(block))
            for number, (block, cost) in enumerate(zip(self.blocks, block_costs, strict=False))
            if cost is not None
        ]
        score = round(sum(cycles), 2) if len(cycles) == len(self.blocks) else None
        if self.hottest is None or block_costs[-1] is None:
            return score, None, None
        return score, block_costs[-1].throughput, self.strides[self.hottest]

    def _lines(self, numbers: Sequence[int]) -> list[AssemblyLine]:
        """Return the lines of the blocks with these numbers, end to end."""
        return [line for number in numbers for line in self.blocks[number]]

    def _weighted_size(self, loop: Loop) -> float:
        """Return how many instructions the loop is guessed to execute in one call of the function."""
        return sum(self.weights[number] * len(self.blocks[number]) for number in loop.blocks)

    def _weigh(self, loop: Loop, weight: float, depth: int) -> None:
        """Guess how many times each basic block in `loop` runs per call, and store that in `self.weights`.

        `weight` is how many times the body of `loop` runs per call. `depth` is 0 if `loop` stands for the
        whole function, 1 for an outermost loop, and so on. Nested loops are handled recursively. For each
        nested loop, `self.strides` gets the number of array elements that one iteration handles.
        """
        for number in loop.own_blocks:
            self.weights[number] = (
                weight / 2 if depth and not loop.inner and self._is_avoidable(loop, number) else weight
            )
        for inner in loop.inner:
            self.strides[inner] = stride_of(
                self._lines(inner.own_blocks), self.usual_lane, is_innermost=not inner.inner
            )
        main = [
            inner for inner in loop.inner if not any(self._is_remainder(inner, other) for other in loop.inner)
        ]
        onward = {inner: reachable(loop.edges, inner.blocks) for inner in main}
        for inner in loop.inner:
            trips = 1.0
            if inner in onward and depth < _WEIGHTED_DEPTH:
                # Loops that exclude each other are versions of one source loop, and share its trips.
                versions = 1 + sum(
                    other.header not in onward[inner] and inner.header not in onward[other] for other in main
                )
                trips = _TRIPS / self.strides[inner] / versions
            self._weigh(inner, weight * trips, depth + 1)

    def _is_remainder(self, loop: Loop, main: Loop) -> bool:
        """Return whether `loop` looks like the remainder or fallback loop of the optimised loop `main`.

        A vectorised or unrolled loop comes with a slower copy for the iterations that it cannot handle.
        `loop` is taken for that copy if both do the same kinds of work, `main` handles more elements in each
        iteration, and `loop` is not much longer than `main`.
        """
        if self.strides[main] <= self.strides[loop] or self._work(loop) != self._work(main):
            return False
        length, main_length = (
            sum(len(self.blocks[number]) for number in each.blocks) for each in (loop, main)
        )
        return length / self.strides[loop] <= _MOST_GROWTH * main_length

    def _work(self, loop: Loop) -> tuple[frozenset[str], bool, bool]:
        """Return a summary of a loop, by which two compiled versions of one source loop are recognised.

        It has three parts: the kinds of arithmetic in the loop, with "call" added if it calls anything;
        whether it stores to memory; and whether other loops are nested in it.
        """
        lines = self._lines(sorted(loop.blocks))
        stores = any(line.access and line.access.is_store for line in lines)
        kinds = {kind for line in lines for kind in line.work}
        if any(line.flow == Flow.CALL for line in lines):
            kinds.add("call")
        return frozenset(kinds), stores, bool(loop.inner)

    def _is_avoidable(self, loop: Loop, number: int) -> bool:
        """Return whether an iteration of `loop` can finish without running the basic block `number`.

        That is so for a block under an `if`, for example. In a loop with very many blocks the paths are not
        searched, and the result is True for every block but the loop's header.
        """
        if number == loop.header or len(loop.blocks) > _MOST_BLOCKS_FOR_PATHS:
            return number != loop.header
        start = self.blocks[loop.header][0].address if self.blocks[loop.header] else None
        return any(
            not loop.edges[other] or (self.blocks[other] and self.blocks[other][-1].target == start)
            for other in reachable(loop.edges, [loop.header], avoiding=[number])
        )

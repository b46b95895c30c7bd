"""Split a function into basic blocks, and find the loops that they form."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from optstat.code.cost.assembly import AssemblyLine
from optstat.code.decode.instructions import Flow

_ENDS_BLOCK = (Flow.BRANCH, Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP, Flow.FILLER)
_DEEPEST = 8  # Without a limit, the loops of tangled code such as an interpreter's would nest without end.
# This stands between the indirect jumps and the cases, which would otherwise need an edge for each pair.
_DISPATCH = -1
_SEARCHES = 64  # The search for calls that never return may cover the function this many times.

Edges = Mapping[int, Sequence[int]]  # For each block's number, this has the blocks that can run next.


@dataclass(frozen=True, eq=False)
class Loop:
    """A Loop is a set of basic blocks that form a cycle, with the loops that are nested in it.

    Blocks go by their numbers. `header` is the first block at which the loop is entered. `edges` are the
    edges inside the loop, less the ones back to its entries.
    """

    header: int
    blocks: frozenset[int]
    edges: Edges
    inner: list["Loop"]

    @property
    def own_blocks(self) -> list[int]:
        """Return the sorted numbers of the loop's blocks that are in none of its inner loops."""
        return sorted(self.blocks.difference(*(loop.blocks for loop in self.inner)))

    def innermost(self) -> Iterator["Loop"]:
        """Yield the loops nested in this one, at any depth, that have no loop inside them."""
        for loop in self.inner:
            yield from loop.innermost() if loop.inner else [loop]


def control_flow(lines: Sequence[AssemblyLine]) -> tuple[list[list[AssemblyLine]], Loop]:
    """Return a function's basic blocks without padding, and the tree of its loops.

    The root of the tree is a Loop that stands for the whole function.
    """
    places = {line.address: index for index, line in enumerate(lines)}
    targets = {places[line.target] for line in lines if line.target in places}
    after_jumps = (index + 1 for index, line in enumerate(lines) if line.flow in _ENDS_BLOCK)
    bounds = sorted({0, *targets, *after_jumps, len(lines)})
    numbers = {start: number for number, start in enumerate(bounds[:-1])}
    blocks = [
        [line for line in lines[start:end] if line.flow != Flow.PADDING] for start, end in pairwise(bounds)
    ]

    edges: dict[int, list[int]] = {}
    for number, end in enumerate(bounds[1:]):
        last = lines[end - 1]
        goes_on = (last.flow == Flow.BRANCH or last.flow not in _ENDS_BLOCK) and end < len(lines)
        is_filler = (
            not blocks[number] and bounds[number] not in targets and number not in edges.get(number - 1, ())
        )
        edges[number] = [number + 1] if goes_on and not is_filler else []
        if last.target is not None and last.target in places:
            edges[number].append(numbers[places[last.target]])
    # The cases of a switch are the blocks that nothing else leads to.
    cases = sorted(
        {number for number, block in enumerate(blocks) if number and block}.difference(*edges.values())
    )
    for number, block in enumerate(blocks):
        if block and block[-1].flow == Flow.INDIRECT_JUMP:
            edges[number], edges[_DISPATCH] = [_DISPATCH], cases
    _drop_unlikely_returns(blocks, edges)
    return blocks, _loop(0, edges, _loops_in(edges, 0))


def _loop(header: int, edges: Edges, inner: list[Loop]) -> Loop:
    """Return the Loop of the blocks in `edges`, in which the indirect jumps share one list of the cases."""
    direct = {
        block: edges[_DISPATCH] if _DISPATCH in successors else successors
        for block, successors in edges.items()
        if block != _DISPATCH
    }
    return Loop(header, frozenset(direct), direct, inner)


def _drop_unlikely_returns(blocks: Sequence[Sequence[AssemblyLine]], edges: dict[int, list[int]]) -> None:
    """Remove from a control-flow graph the edges that follow calls which probably never return.

    `edges[i]` lists the successors of `blocks[i]`, and is changed in place. A call such as `abort()` is
    followed by unrelated code, and an edge to that code could form a loop that does not exist. So the edge
    after a call is removed if it would put the next block in a loop, and that block is otherwise in no loop.
    """
    forward_jumps = {
        edges[number][-1]: number
        for number, block in reversed([*enumerate(blocks)])
        if block and block[-1].flow == Flow.JUMP and edges[number]
    }
    doubtful = [
        number
        for number, block in enumerate(blocks)
        # A loop that is entered by a jump to its test may well end its body with a call.
        if block
        and block[-1].flow == Flow.CALL
        and edges[number]
        and not _is_jumped_over(number, forward_jumps, edges)
    ]
    if not doubtful:
        return
    possible = {block: cycle for cycle in _cycles(edges) for block in cycle}
    for number in doubtful:
        edges[number] = []
    certain = {block for cycle in _cycles(edges) for block in cycle}
    allowance = _SEARCHES * len(edges)
    for number in doubtful:
        edges[number] = [number + 1]
        if allowance > 0 and number + 1 not in certain and number + 1 in possible.get(number, ()):
            reached = reachable(edges, [number + 1], within=possible[number])
            allowance -= len(reached)
            if number in reached:
                edges[number] = []


def _is_jumped_over(number: int, jumps: Mapping[int, int], edges: Edges) -> bool:
    """Return whether basic block `number` is the last block of `body` in the loop layout below.

    The layout is `jmp test; body: ...; test: branch to body`, so `test` is block `number + 1`. `jumps[b]` is
    the first block that jumps unconditionally to block b. `edges[b]` lists the successors of block b.
    """
    source = jumps.get(number + 1, number)
    successors = edges[number + 1]
    return source < number and source + 1 in (edges[_DISPATCH] if _DISPATCH in successors else successors)


def reachable(
    edges: Edges,
    starts: Collection[int],
    *,
    avoiding: Collection[int] = (),
    within: Collection[int] | None = None,
) -> set[int]:
    """Return the basic blocks that can be reached from the blocks `starts`, including `starts`.

    `edges[b]` lists the successors of block b. A path may not enter any block in `avoiding`, nor leave
    `within` if that is given.
    """
    reached = set(starts)
    waiting = list(starts)
    while waiting:
        fresh = {block for block in edges[waiting.pop()] if block not in reached and block not in avoiding}
        if within is not None:
            fresh = {block for block in fresh if block in within}
        reached |= fresh
        waiting += fresh
    return reached


def _loops_in(edges: Edges, depth: int) -> list[Loop]:
    """Return the outermost loops of a control-flow graph, each with the loops nested in it.

    `edges[b]` lists the successors of basic block b. The function calls itself on each loop's body, and
    `depth` counts those calls, starting from 0. Past a fixed depth it returns an empty list.
    """
    loops = []
    cycles = list(_cycles(edges)) if depth < _DEEPEST else []
    cycle_of = {block: members for members in cycles for block in members}
    entered = {
        to
        for block, successors in edges.items()
        for to in successors
        if cycle_of.get(to) is not cycle_of.get(block)
    }
    for members in cycles:
        entries = {block for block in members if block in entered}
        if _DISPATCH in entries:
            entries = entries - {_DISPATCH} | members.intersection(edges[_DISPATCH])
        header = min(entries or members - {_DISPATCH})
        cut = entries | {header}
        # Were only one entry cut, the ways around the others would look like loops inside.
        inside = {block: [to for to in edges[block] if to in members and to not in cut] for block in members}
        loops.append(_loop(header, inside, _loops_in(inside, depth + 1)))
    return sorted(loops, key=lambda loop: loop.header)


def _cycles(edges: Edges) -> Iterator[frozenset[int]]:
    """Yield the blocks of each strongly connected component of a control-flow graph that has a cycle.

    `edges` has the successors of each block. This is Kosaraju's algorithm.
    """
    finished = []
    seen = set()
    for root in edges:
        path = [] if root in seen else [(root, iter(edges[root]))]
        seen.add(root)
        while path:
            following = next((block for block in path[-1][1] if block not in seen), None)
            if following is None:
                finished.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(edges[following])))
    backward: dict[int, list[int]] = {block: [] for block in edges}
    for block, successors in edges.items():
        for successor in successors:
            backward[successor].append(block)
    taken: set[int] = set()
    for root in reversed(finished):
        if root not in taken:
            members = reachable(backward, [root], avoiding=taken)
            taken |= members
            if len(members) > 1 or root in edges[root]:
                yield frozenset(members)

"""Find unmarked data inside a function: constants, jump tables and bytes after the last return."""

import numpy as np

from optstat.code.decode.instructions import Body, Flow, Instructions, References, Use
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan

_ENDS_A_PATH = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP, Flow.FILLER)

# A _Link is a reference within one function: the offset of its instruction, that of its target, and its Use.
_Link = tuple[int, int, int]


def find_inline_data(body: Body, instructions: Instructions, references: References) -> list[tuple[int, int]]:
    """Return the ranges of addresses that were decoded as instructions but are really data."""
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    is_inside = references.is_relative & (position >= 0) & (position < body.sizes[owner])
    inner = references.take(is_inside)
    inner_offset = (position + body.starts[owner])[is_inside]
    ending_badly = {span for span in _ending_badly(body, instructions) if _has_one_entry(body.spans[span])}
    suspects = {*owner[is_inside][inner.use != Use.BRANCH].tolist(), *ending_badly}

    ranges = []
    for span in sorted(suspects):
        start, end = int(body.starts[span]), int(body.ends[span])
        function = instructions.take(slice(*np.searchsorted(instructions.offset, [start, end])))
        in_span = (inner.instruction >= start) & (inner.instruction < end)
        links = list(
            zip(
                inner.instruction[in_span].tolist(),
                inner_offset[in_span].tolist(),
                inner.use[in_span].tolist(),
                strict=True,
            )
        )
        data = _referenced_data(body, function, links, start, end)
        if not data and span in ending_badly:
            data = _unreachable_tail(function, links, end)
        shift = int(body.addresses[span]) - start
        ranges += [(low + shift, high + shift) for low, high in data]
    return ranges


def _has_one_entry(span: CodeSpan) -> bool:
    """Return whether it is safe to assume that this code is only ever entered at its first byte.

    Return False for a cold part such as `f.cold`, because `f` may jump into the middle of it. Return False
    also for code that has no symbol, because that could be a cold part. Return True for all other code.
    """
    return bool(span.symbols) and ".cold" not in split_name(span.symbols[0].name).piece


def _ending_badly(body: Body, instructions: Instructions) -> list[int]:
    """Return the indexes into `body.spans` of the functions that do not look like pure code.

    A function is listed if some of its bytes are no valid instruction. It is also listed if execution could
    continue past its end, as when its last instruction is an `add`. An index may occur more than once.
    """
    real = np.flatnonzero(instructions.flow != Flow.PADDING)
    if not len(real):
        return []
    last = real[np.maximum(np.searchsorted(instructions.offset[real], body.ends) - 1, 0)]
    runs_off = np.isin(instructions.flow[last], (Flow.NEXT, Flow.BRANCH))
    undecoded = instructions.offset[instructions.flow == Flow.UNDECODED]
    return [*np.flatnonzero(runs_off).tolist(), *body.span_at(undecoded).tolist()]


def _referenced_data(
    body: Body, function: Instructions, links: list[_Link], start: int, end: int
) -> list[tuple[int, int]]:
    """Return the (start, end) ranges of the constants and jump tables that lie among a function's code.

    All positions are offsets in `body`, where the function lies from `start` to `end`. `links` has a tuple
    (instruction's offset, target's offset, Use) for each reference from the function into itself.

    A range starts at a place that the function reads as data. It ends at the next place that earlier code
    jumps to, or at `end` if there is no such place.
    """
    ranges: list[tuple[int, int]] = []
    has_switch = (function.flow == Flow.INDIRECT_JUMP).any()
    for _, target, use in (link for link in links if link[2] != Use.BRANCH):
        first_case = target + int(body.int32_at(np.array([target]))[0])
        is_table = has_switch and start <= first_case < target
        before = function.flow[(function.offset < target) & (function.flow != Flow.PADDING)]
        if (is_table or use == Use.ACCESS) and len(before) and before[-1] != Flow.BRANCH:
            resumes = (to for at, to, kind in links if kind == Use.BRANCH and at < target < to)
            is_fallen_into = before[-1] == Flow.NEXT and not is_table and not ranges
            if not is_fallen_into:
                ranges.append(
                    (target, min(resumes, default=_table_end(body, target, end) if is_table else end))
                )
    return ranges


def _table_end(body: Body, table: int, end: int) -> int:
    """Return the offset at which the jump tables from `table` on end, in a span that ends at `end`.

    In a linked Mach-O or PE file the linker's padding may follow, which depends on where the function lies.
    """
    span = body.spans[int(body.span_at(np.array([table]))[0])]
    if not span.section.has_zero_padding or span.size_from != "estimated":
        return end
    offsets = np.arange(table, end - 3, 4)
    entries = body.int32_at(offsets)
    return int(offsets[(entries < 0) & (entries >= -span.size)].max(initial=table)) + 4


def _unreachable_tail(function: Instructions, links: list[_Link], end: int) -> list[tuple[int, int]]:
    """Find the bytes at the end of a function that can never run, such as data after its final `ret`.

    Return `[(start, end)]` with the offsets of those bytes, or `[]` if there are none. Also return `[]` if
    the function has an indirect jump or an invalid instruction before that point, since it is then unknown
    what can run.

    `end` is the offset at which the function ends. `links` has a tuple (instruction's offset, target's
    offset, Use) for each reference from the function into itself, such as a jump. It shows whether the code
    after a `ret` is still reached by a jump from earlier code.
    """
    for index in np.flatnonzero(np.isin(function.flow, (*_ENDS_A_PATH, Flow.UNDECODED))).tolist():
        offset = int(function.offset[index])
        if function.flow[index] in (Flow.INDIRECT_JUMP, Flow.UNDECODED):
            break
        if not any(at <= offset < to for at, to, _ in links):
            tail = offset + int(function.length[index])
            return [(tail, end)] if tail < end else []
    return []

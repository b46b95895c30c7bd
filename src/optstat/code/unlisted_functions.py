"""Find the functions that a stripped Mach-O or PE file lists nowhere, by following its code.

Without them, an exported function would seem to reach over its nameless neighbours.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from optstat.code.containers.image import Binding, Content, Image, Symbol
from optstat.code.decode.instructions import (
    Body,
    Flags,
    Flow,
    Instructions,
    InstructionSet,
    Integers,
    References,
    Use,
)
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.ranges.range_map import RangeMap

_ENDS_A_PATH = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP, Flow.FILLER)
_SPANS_AT_A_TIME = 2048
_LONGEST_THUNK = 12


def add_unlisted_functions(image: Image, isa: InstructionSet | None) -> None:
    """Add a nameless symbol for each function that starts where the file gives no function a size.

    A function that only jumps to an import is named after that, as the linker named it. Without a decoder
    the symbols that lack a size are dropped, since nothing says where they end.
    """
    if not image.has_unlisted_functions:
        return
    image.has_unlisted_functions = False
    spans = find_spans(image)
    measured = [span for span in spans if span.size_from != "estimated"]
    listed = {span.address for span in spans if span.size_from == "estimated"}
    if isa is None:
        image.functions = [symbol for symbol in image.functions if symbol.address not in listed]
    elif gaps := _gaps(image, spans, measured):
        entered = np.concatenate([np.zeros(0, np.int64), *_entries(image, isa, [*measured, *gaps])])
        for first in range(0, len(gaps), _SPANS_AT_A_TIME):
            body = Body(gaps[first : first + _SPANS_AT_A_TIME])
            for start, end, is_code in _pieces(body, *_decoded(image, isa, body), entered):
                address = int(body.address_at(np.array([start]))[0])
                if address in listed:
                    continue
                if is_code:
                    slot = (
                        isa.stub_slot(body.code[start:end], address) if end - start <= _LONGEST_THUNK else 0
                    )
                    name = image.slots.get(slot or 0)
                    image.functions.append(
                        Symbol(name if isinstance(name, str) else "", address, 0, Binding.GLOBAL)
                    )
                else:  # These bytes end the function before them, and count in none.
                    image.variables.append(Symbol("", address, end - start, Binding.LOCAL))


def _gaps(image: Image, spans: Sequence[CodeSpan], measured: Sequence[CodeSpan]) -> list[CodeSpan]:
    """Return the stretches of text that are neither data nor `measured`, split where a span starts."""
    text = [section for section in image.sections if section.content is Content.CODE]
    known = [(span.address, span.end) for span in measured] + image.data_in_code
    whole = [(span.address, span.end) for span in spans]
    whole += [(section.address, section.address + section.size) for section in text]
    holders = [span.section for span in spans] + text
    ranges = RangeMap.of(*np.array(known + whole, np.int64).reshape(-1, 2).T)
    columns = (ranges.starts.tolist(), ranges.ends.tolist(), (ranges.labels - len(known)).tolist())
    gaps = (
        CodeSpan(start, end - start, "estimated", holders[label], ())
        for start, end, label in zip(*columns, strict=True)
        if label >= 0
    )
    return [gap for gap in gaps if bytes(gap.code).strip(b"\0\xcc")]


def _decoded(image: Image, isa: InstructionSet, body: Body) -> tuple[Instructions, References]:
    """Return the instructions of all the bytes in `body`, and the addresses that they hold."""
    instructions = isa.decode(body, list(zip(body.starts.tolist(), body.ends.tolist(), strict=True)))
    return instructions, isa.references(image, body, instructions)


def _entries(image: Image, isa: InstructionSet, spans: Sequence[CodeSpan]) -> Iterator[Integers]:
    """Yield arrays of the addresses that the spans call, or jump to from another span."""
    for first in range(0, len(spans), _SPANS_AT_A_TIME):
        body = Body(spans[first : first + _SPANS_AT_A_TIME])
        instructions, references = _decoded(image, isa, body)
        branches = references.take(references.use == Use.BRANCH)
        flow = instructions.flow[np.searchsorted(instructions.offset, branches.instruction)]
        yield np.unique(branches.target[(flow == Flow.CALL) | ~_stays_inside(body, branches)])


def _stays_inside(body: Body, references: References) -> Flags:
    """Return whether each reference points into the span that makes it."""
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    return np.asarray((position >= 0) & (position < body.sizes[owner]))


def _pieces(
    body: Body, instructions: Instructions, references: References, entered: Integers
) -> Iterator[tuple[int, int, bool]]:
    """Split gaps into functions. Yield the offsets of each one's start and end, and whether it is code.

    `entered` has the addresses that are called. Bytes that do not decode or run off their end are no code.
    """
    rows = np.flatnonzero((instructions.flow != Flow.PADDING) & (instructions.flow != Flow.FILLER))
    if not len(rows):
        return
    real = instructions.take(rows)
    ends = real.offset + real.length
    is_first = np.diff(body.span_at(real.offset), prepend=-1) != 0
    is_trapped = instructions.flow[rows - 1] == Flow.FILLER
    is_padded = real.offset != np.roll(ends, 1)
    previous = np.roll(real.flow, 1)
    is_cut_off = np.isin(previous, _ENDS_A_PATH) | is_trapped
    is_entered = np.isin(body.address_at(real.offset), entered)
    is_sure = is_first | (is_entered & (is_cut_off | (previous == Flow.CALL)))

    # A branch ties together all the code that it spans, unless it leaves for another function.
    branches = references.take((references.use == Use.BRANCH) & _stays_inside(body, references))
    source = np.searchsorted(real.offset, branches.instruction)
    target_offsets = branches.target - body.address_at(branches.instruction) + branches.instruction
    target = np.minimum(np.searchsorted(real.offset, target_offsets), len(rows) - 1)
    function = is_sure.cumsum()
    is_tail_call = (real.flow[source] == Flow.JUMP) & is_trapped[target]
    ties = (function[source] == function[target]) & (real.flow[source] != Flow.CALL) & ~is_tail_call
    spanning = np.zeros(len(rows) + 1, np.int64)
    np.add.at(spanning, np.minimum(source, target)[ties] + 1, 1)
    np.add.at(spanning, np.maximum(source, target)[ties] + 1, -1)
    may_start = is_sure | (is_cut_off & (spanning.cumsum()[:-1] == 0))

    def before(flags: Flags) -> list[int]:
        return list(np.concatenate([[0], flags.cumsum()]).tolist())

    through_pointer = np.isin(real.offset, references.instruction[references.use == Use.ACCESS])
    switches = before((real.flow == Flow.INDIRECT_JUMP) & ~through_pointer)
    calls, invalid = before(real.flow == Flow.CALL), before(real.flow == Flow.UNDECODED)
    starts = [0]
    for row in np.flatnonzero(may_start[1:]) + 1:
        # No branch leads to the cases of a switch, nor to the code that runs when a callee throws.
        may_go_on = switches[row] > switches[starts[-1]] or (
            calls[row] > calls[starts[-1]] and not is_padded[row]
        )
        if is_sure[row] or is_trapped[row] or not may_go_on:
            starts.append(int(row))
    for first, last in zip(starts, [*starts[1:], len(rows)], strict=True):
        after = instructions.flow[rows[last - 1] + 1 :][:1]
        ends_well = real.flow[last - 1] in (*_ENDS_A_PATH, Flow.CALL) or Flow.FILLER in after
        yield int(real.offset[first]), int(ends[last - 1]), ends_well and invalid[last] == invalid[first]

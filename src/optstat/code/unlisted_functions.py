"""Find the functions that a stripped Mach-O or PE file lists nowhere, by following its code.

Without them, an exported function would seem to reach over its nameless neighbours.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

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
from optstat.code.ranges.range_map import NO_LABEL, RangeMap

_ENDS_A_PATH = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.STOP, Flow.FILLER)
_SPANS_AT_A_TIME = 2048
_LONGEST_THUNK = 12


class _Piece(NamedTuple):
    """A _Piece is a part of a gap between known functions that seems to be one function."""

    address: int
    code: bytes
    is_whole: bool  # All of it decodes, and control does not run off its end.
    reach: int  # This is the highest address that a conditional branch in it leads to.

    @property
    def end(self) -> int:
        """Return the address just past the piece's last instruction."""
        return self.address + len(self.code)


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
        return
    gaps = _gaps(image, spans, measured)
    # For each nameless unwind range, this has the start of the next one.
    following = [span.address for span in measured[1:]] + [
        span.section.address + span.section.size for span in measured[-1:]
    ]
    frames = {span.address: end for span, end in zip(measured, following, strict=True) if not span.symbols}
    taken_over = set()
    reach = 0
    # On x86-64 the gaps hold only small leaves, which are told apart without decoding all their callers.
    callers = [] if image.architecture == "x86-64" else measured
    for piece in _pieces_of(image, isa, gaps, callers) if gaps else ():
        # Microsoft's compiler for AArch64 describes only that part of a function which has a stack frame.
        runs_into_frame = not piece.is_whole and piece.end <= piece.reach < frames.get(piece.end, -1)
        if runs_into_frame:
            taken_over.add(piece.end)
        if piece.address not in listed and piece.address > reach:
            if piece.is_whole or runs_into_frame:
                image.functions.append(
                    Symbol(_import_of(image, isa, piece), piece.address, 0, Binding.GLOBAL)
                )
            else:  # These bytes end the function before them, and count in none.
                image.variables.append(Symbol("", piece.address, len(piece.code), Binding.LOCAL))
        reach = piece.reach if runs_into_frame else reach
    image.unwind_ranges = [each for each in image.unwind_ranges if each[0] not in taken_over]


def _import_of(image: Image, isa: InstructionSet, piece: _Piece) -> str:
    """Return the name of the import to which a piece of code only jumps, or "" if it does anything else."""
    slot = isa.stub_slot(piece.code, piece.address) if len(piece.code) <= _LONGEST_THUNK else None
    name = image.slots.get(slot or 0)
    return name if isinstance(name, str) else ""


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


def _pieces_of(
    image: Image, isa: InstructionSet, gaps: Sequence[CodeSpan], callers: Sequence[CodeSpan]
) -> Iterator[_Piece]:
    """Split the gaps into functions, in order of address. The `callers` are searched for calls too."""
    entries, loads = [], []
    for body, instructions, references in _decoded(image, isa, [*callers, *gaps]):
        branches = references.take(references.use == Use.BRANCH)
        flow = instructions.flow[np.searchsorted(instructions.offset, branches.instruction)]
        entries.append(branches.target[(flow == Flow.CALL) | ~_stays_inside(body, branches)])
        loads.append(references.take(references.is_relative & (references.use == Use.ACCESS)))
    entered, loaded = np.unique(np.concatenate(entries)), References.concat(loads)
    order = np.unique(loaded.target, return_index=True)[1]
    constants = RangeMap.of(loaded.target[order], (loaded.target + loaded.width)[order])
    data_starts = np.array([start for start, _ in image.data_in_code], np.int64)
    may_catch = any(section.name == "__gcc_except_tab" for section in image.sections)
    for body, instructions, references in _decoded(image, isa, gaps):
        instructions.flow[constants.label_at(body.address_at(instructions.offset)) != NO_LABEL] = Flow.FILLER
        yield from _pieces(body, instructions, references, entered, data_starts, may_catch=may_catch)


def _decoded(
    image: Image, isa: InstructionSet, spans: Sequence[CodeSpan]
) -> Iterator[tuple[Body, Instructions, References]]:
    """Decode every byte of the spans, some at a time, and yield the instructions and their addresses."""
    # Read as an object's, the code gives only its branches and literals, which takes a fraction of the time.
    unlinked = Image("coff", image.architecture, "object", [])
    for first in range(0, len(spans), _SPANS_AT_A_TIME):
        body = Body(spans[first : first + _SPANS_AT_A_TIME])
        instructions = isa.decode(body, list(zip(body.starts.tolist(), body.ends.tolist(), strict=True)))
        yield body, instructions, isa.references(unlinked, body, instructions)


def _stays_inside(body: Body, references: References) -> Flags:
    """Return whether each reference points into the span that makes it."""
    owner = body.span_at(references.instruction)
    position = references.target - body.addresses[owner]
    return np.asarray((position >= 0) & (position < body.sizes[owner]))


def _pieces(
    body: Body,
    instructions: Instructions,
    references: References,
    entered: Integers,
    data_starts: Integers,
    *,
    may_catch: bool,
) -> Iterator[_Piece]:
    """Split the gaps in `body` into functions.

    `entered` has the addresses that other functions lead to, and `data_starts` those of the data among the
    code. `may_catch` says that there may be code which runs only when a callee throws.
    """
    rows = np.flatnonzero((instructions.flow != Flow.PADDING) & (instructions.flow != Flow.FILLER))
    if not len(rows):
        return
    real = instructions.take(rows)
    branches = references.take((references.use == Use.BRANCH) & np.isin(references.instruction, real.offset))
    is_trapped = np.append(False, instructions.flow == Flow.FILLER)[rows]
    is_padded = np.diff(rows, prepend=-1) > 1
    may_start, is_sure = _starts(body, real, branches, entered, is_trapped, is_padded)

    def before(flow: Flow) -> list[int]:
        return list(np.append(0, (real.flow == flow).cumsum()).tolist())

    calls, checks, switches = before(Flow.CALL), before(Flow.BRANCH), before(Flow.INDIRECT_JUMP)
    precedes_table = np.isin(body.addresses + body.sizes, data_starts)[body.span_at(real.offset)]
    starts = [0]
    for row in (np.flatnonzero(may_start[1:]) + 1).tolist():
        # No branch leads to the cases of a switch, nor to the code that runs when a callee throws.
        has_switch = switches[row] > switches[starts[-1]] and (
            precedes_table[row] or checks[row] > checks[starts[-1]]
        )
        may_go_on = has_switch or (may_catch and calls[row] > calls[starts[-1]])
        is_first_case = has_switch and real.flow[row - 1] == Flow.INDIRECT_JUMP and not is_trapped[row]
        if is_sure[row] or (is_padded[row] and not is_first_case) or not may_go_on:
            starts.append(row)

    reach = np.zeros(len(rows), np.int64)
    reach[np.searchsorted(real.offset, branches.instruction)] = branches.target
    reach[real.flow != Flow.BRANCH] = 0
    addresses, ends, invalid = body.address_at(real.offset), real.offset + real.length, before(Flow.UNDECODED)
    is_stopped = np.isin(real.flow, (*_ENDS_A_PATH, Flow.CALL))
    is_stopped |= np.append(instructions.flow, Flow.NEXT)[rows + 1] == Flow.FILLER
    for first, last in pairwise([*starts, len(rows)]):
        code = body.code[real.offset[first] : ends[last - 1]]
        is_whole = bool(is_stopped[last - 1]) and invalid[last] == invalid[first]
        yield _Piece(int(addresses[first]), code, is_whole, int(reach[first:last].max()))


def _starts(
    body: Body,
    real: Instructions,
    branches: References,
    entered: Integers,
    is_trapped: Flags,
    is_padded: Flags,
) -> tuple[Flags, Flags]:
    """Return whether a function may start at each of the instructions `real`, and whether one surely does.

    `is_padded` says which of them follow padding, and `is_trapped` which follow a trap, such as `int3`.
    """
    previous = np.roll(real.flow, 1)
    is_cut_off = np.isin(previous, _ENDS_A_PATH) | is_trapped
    is_entered = np.isin(body.address_at(real.offset), entered)
    is_sure = np.diff(body.span_at(real.offset), prepend=-1) != 0
    is_sure |= is_entered & (is_cut_off | (previous == Flow.CALL))

    inner = branches.take(_stays_inside(body, branches))
    source = np.searchsorted(real.offset, inner.instruction)
    target_offsets = inner.target - body.address_at(inner.instruction) + inner.instruction
    target = np.minimum(np.searchsorted(real.offset, target_offsets), len(real.offset) - 1)
    function = is_sure.cumsum()
    is_tail_call = (function[source] != function[target]) | is_trapped[target]
    is_tail_call |= is_padded[target] & (target == source + 1)
    is_tail_call &= (real.flow[source] == Flow.JUMP) & is_cut_off[target]
    is_sure[target[is_tail_call & (function[source] != function[target])]] = True

    # Any other branch ties together all the code that it spans.
    function = is_sure.cumsum()
    ties = (function[source] == function[target]) & (real.flow[source] != Flow.CALL) & ~is_tail_call
    spanning = np.zeros(len(real.offset) + 1, np.int64)
    np.add.at(spanning, np.minimum(source, target)[ties] + 1, 1)
    np.add.at(spanning, np.maximum(source, target)[ties] + 1, -1)
    return is_sure | (is_cut_off & (spanning.cumsum()[:-1] == 0)), is_sure

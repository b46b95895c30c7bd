"""Disassemble a function into lines of text in which no address appears, each with what it does."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from optstat.code.analysis import Analysis, analyse, source_names, targets_of
from optstat.code.batches import decode_body
from optstat.code.decode.instructions import Body, Flow, Instructions, Use
from optstat.code.decode.isa.wasm.decoder import Wasm
from optstat.code.decode.rules import Rules
from optstat.code.functions.call_graph import referred_to
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.functions.symbol_groups import SymbolGroup
from optstat.code.hashing.fingerprint import Links
from optstat.code.hashing.targets import UNKNOWN
from optstat.code.parsing import parsed
from optstat.code.reuse import memory
from optstat.code.source.address_names import TABLE, is_constant, name_the_address, parts_of, shown_address
from optstat.code.source.listing import Function, Instruction, Piece, Place
from optstat.code.source.purposes import Purposes
from optstat.code.source.riscv_listing import RiscVListing
from optstat.code.source.wasm_listing import Line, WasmListing
from optstat.code.tools import ToolError

__all__ = ["CodeFile", "Function", "Instruction", "Piece", "Place"]

_TAKE_ADDRESSES = ("lea", "jmp", "adrp", "add")
_SHOWN_BYTES = 16  # of the undecoded rest of a function


class CodeFile:
    """A CodeFile is an object or a linked file whose functions are disassembled as they are asked for."""

    def __init__(self, data: memoryview, path: Path | None = None, debug_files: Sequence[Path] = ()) -> None:
        self.data = data
        file = parsed(data, path, debug_files)
        if (isa := file.isa) is None:
            raise ToolError(file.why_undecoded)
        self.binary, self.image = file.binary, file.binary.image
        self._isa, self._spans, self._groups = isa, file.spans, file.groups
        self._pieces: dict[int, Piece] = {}
        self._by_name: dict[str, list[int]] = {}
        for index, group in enumerate(self._groups):
            self._by_name.setdefault(group.name, []).append(index)
        self._sites = np.array([relocation.site for relocation in self.image.relocations], np.int64)
        starts = (relocation.target() for relocation in self.image.relocations if relocation.base_is_section)
        self._targets = targets_of(self.image, isa, self._spans, starts)
        self._wasm = WasmListing(isa, self._spans) if isinstance(isa, Wasm) else None
        is_riscv = self.image.architecture.startswith("riscv")
        self._riscv = RiscVListing(self.image, isa, self._targets) if is_riscv else None
        self._purposes = Purposes(self.image)

    def function(self, name: str, module: str = "") -> Function:
        """Return the disassembly of the function called `name`, or an empty Function if the file lacks it.

        `module` is used only to choose among static functions of the same name. For example,
        `libfoo.so(util.c)` chooses the function from `util.c`.
        """
        pieces = list(map(self._piece, self._indexes_of(name, module)))
        if pieces:
            self._purposes.describe(pieces)
        return Function(name, pieces)

    def spans_of(self, name: str, module: str = "") -> list[CodeSpan]:
        """Return the code of each piece of a function, which is chosen as by `function`, without decoding."""
        return [self._spans[index] for index in self._indexes_of(name, module)]

    def _indexes_of(self, name: str, module: str) -> list[int]:
        """Return the index of each span of a function, its main piece first."""
        if not (named := self._by_name.get(name)):
            return []
        group = self._group_in(module, list(dict.fromkeys(self._groups[index] for index in named)))
        indexes = [index for index in named if self._groups[index] == group]
        return sorted(indexes, key=lambda index: split_name(self._spans[index].symbols[0].name).piece)

    def _group_in(self, module: str, namesakes: list[SymbolGroup]) -> SymbolGroup:
        """Choose, among several functions of the same name, the one that belongs to `module`.

        `module` is a label such as `libfoo.so(util.c)`. The choice is the static function whose source file's
        name occurs in the label, and the longest such name wins. Failing that it is a global function, or
        else the first. Where that leaves several, a label such as `app.wasm~2` chooses the second.
        """
        if len(namesakes) == 1:
            return namesakes[0]
        sources = source_names(self.image, self._analysis, self._groups)
        named = [sources[group.scope] for group in namesakes if group.scope in sources]
        source = max((each for each in named if each in module), key=len, default=None)
        alike = sorted(group for group in namesakes if sources.get(group.scope) == source) or namesakes
        repeat = re.search(r"~([1-9]\d*)$", module)
        return alike[min(int(repeat[1]), len(alike)) - 1 if repeat else 0]

    @property
    def defined_names(self) -> list[tuple[bool, str]]:
        """The sorted pairs (is not global, name) of the file's functions, so global ones come first."""
        return sorted((group.linkage != "global", group.name) for group in self._groups)

    def defines(self, name: str) -> bool:
        """Return whether the file has code for a function of this name."""
        return name in self._by_name

    @cached_property
    def _analysis(self) -> Analysis:
        """What decoding all of the file gives."""
        kept = memory().analysis
        return kept if kept and kept.image is self.image else analyse(self.image, self._isa, self._spans)

    @cached_property
    def refers_to(self) -> dict[str, set[str]]:
        """Return the call graph: the functions that each one calls or takes the address of, by name."""
        calls = [self._riscv.calls(self._spans)] if self._riscv and self._spans else self._analysis.calls
        return referred_to(self.image, self._spans, calls, self._groups)

    def _piece(self, index: int) -> Piece:
        """Return the disassembly of the span with this index, which is made only once."""
        if index not in self._pieces:
            self._pieces[index] = Piece(
                self._spans[index], self._instructions(self._spans[index], self._groups[index].name)
            )
        return self._pieces[index]

    def _instructions(self, span: CodeSpan, owner: str) -> list[Instruction]:
        """Disassemble a span of the function called `owner`, with names in place of addresses."""
        body = Body([span])
        rules = self._isa.rules
        columns, links = decode_body(
            self.image, self._isa, body, self._sites, sorted(self.image.data_in_code)
        )
        if self._wasm:
            lines = self._wasm.lines(body, columns, links, lambda meaning: shown_address(meaning, span))
            return _wasm_instructions(span, lines, columns, rules)
        if self._riscv:
            instructions = self._riscv.instructions(span, owner, columns, links.relocations)
        else:
            instructions = self._named_instructions(body, owner, columns, links)
        # An estimated size reaches to the next function, so the padding before that is dropped.
        while (
            span.size_from == "estimated"
            and len(instructions) > 1
            and instructions[-1].flow in (Flow.PADDING, Flow.FILLER)
        ):
            instructions.pop()
        return instructions

    def _named_instructions(
        self, body: Body, owner: str, columns: Instructions, links: Links
    ) -> list[Instruction]:
        """Return the instructions of the one span in `body`, for a decoder that finds addresses itself."""
        span, rules = body.spans[0], self._isa.rules
        inner = self._isa.references(self.image, body, columns)
        meanings = {
            offset: f".+{target - span.address}"
            for offset, target, use in zip(
                inner.instruction.tolist(), inner.target.tolist(), inner.use.tolist(), strict=True
            )
            if use == Use.BRANCH
        }
        outer = links.references
        written = {}  # By an instruction's offset, this has the address that its text shows.
        for offset, target, use, width in zip(
            *(column.tolist() for column in (outer.instruction, outer.target, outer.use, outer.width)),
            strict=True,
        ):
            if use not in (Use.ADDRESS, Use.BOUND) or not self._targets.is_constant_in_disguise(target, span):
                meanings[offset] = self._targets.of_address(target, use, width, span)
                written[offset] = target
        holders = columns.offset[np.searchsorted(columns.offset, links.relocation_offsets, side="right") - 1]
        relocated = list(
            zip(links.relocations, holders.tolist(), links.relocation_distances.tolist(), strict=True)
        )
        for relocation, offset, distance in reversed(relocated):
            meanings[offset] = self._targets.of_relocation(relocation, distance, Use.ADDRESS, span)
        unnamed = {at: target for at, target in written.items() if parts_of(meanings[at])[0] == UNKNOWN}
        # In an object, a constant that is only pointed at may be a jump table, whose hash follows the code.
        maybe_tables = {
            offset
            for relocation, offset, distance in (relocated if Flow.INDIRECT_JUMP in columns.flow else ())
            if not self._targets.is_string(relocation.target(distance))
        }
        # A load from a literal pool means what the pool's entry does.
        loads = inner.take(inner.use == Use.ACCESS)
        entries = set(columns.offset[columns.flow == Flow.DATA].tolist()) & meanings.keys()
        for offset, entry in zip(
            loads.instruction.tolist(), (loads.target - span.address).tolist(), strict=True
        ):
            if entry in entries:
                meanings[offset] = meanings[entry]
                if entry in unnamed:
                    unnamed[offset] = unnamed[entry]
        instructions = []
        for offset, size, flow, op, form in zip(
            *(
                column.tolist()
                for column in (columns.offset, columns.length, columns.flow, columns.op, columns.form)
            ),
            strict=True,
        ):
            address = span.address + offset
            code = body.code[offset : offset + size]
            if flow == Flow.UNDECODED:
                text = f".byte {code.hex(' ')}"
            elif flow == Flow.PADDING:
                text = "nop"
            else:
                text = self._isa.text_of(code, address)
            instructions.append(
                Instruction(address, size, rules.mnemonics[op], text, Flow(flow), rules.kinds[op], form=form)
            )
            if offset in meanings:
                instruction, meaning = instructions[-1], meanings[offset]
                is_pointed_at = offset in maybe_tables and instruction.mnemonic in _TAKE_ADDRESSES
                if meaning.startswith("cases[") or (is_pointed_at and is_constant(meaning)):
                    meaning = TABLE
                name_the_address(instruction, meaning, written.get(offset), span, owner)
                instruction.unnamed = None if flow == Flow.DATA else unnamed.get(offset)
        return instructions


def _wasm_instructions(
    span: CodeSpan, lines: list[Line], columns: Instructions, rules: Rules
) -> list[Instruction]:
    """Return the instructions of a WebAssembly function, and one more for any bytes that did not decode."""
    facts = zip(columns.length.tolist(), columns.flow.tolist(), columns.op.tolist(), strict=True)
    instructions = [
        Instruction(
            line.address,
            size,
            line.mnemonic,
            line.text,
            Flow(flow),
            rules.kinds[op],
            line.target,
            line.callee,
            line.unnamed,
        )
        for line, (size, flow, op) in zip(lines, facts, strict=True)
    ]
    if rest := span.code[int(columns.length.sum()) :]:
        text = f".byte {rest[:_SHOWN_BYTES].hex(' ')}{' ...' if len(rest) > _SHOWN_BYTES else ''}"
        instructions.append(Instruction(span.end - len(rest), len(rest), "", text, Flow.UNDECODED, 0))
    return instructions

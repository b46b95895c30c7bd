"""A function as lines of text in which no address appears, and with what each line does."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from optstat.code.analysis import analyse, decoded, source_names
from optstat.code.containers.detect import read_image
from optstat.code.decode.instructions import Body, Flow, Use
from optstat.code.decode.isa.by_architecture import instruction_set
from optstat.code.decode.isa.gpu import Listed
from optstat.code.decode.rules import Trait
from optstat.code.functions.call_graph import referred_to
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan, find_spans
from optstat.code.functions.symbol_groups import SymbolGroup, symbol_groups
from optstat.code.hashing.targets import UNKNOWN, Targets
from optstat.code.tools import ToolError

_NUMBER = r"#?-?(?:0x[0-9a-f]+|\d+)"
_LAST_NUMBER = re.compile(rf"(?<=[ ,]){_NUMBER}(?=\]?!?$)")
_MEANING = re.compile(r"\[?(?P<name>.*?)(?P<offset>\+-?\d+)?(?:=\w+)?(?:\+-?\d+)?\]?(?:@\d+)?")
_FIELD_BYTES = 4

# A function, its file and a line in it. A place in inlined code has one for each level, outermost first.
Place = tuple[tuple[str, str, int], ...]


@dataclass(eq=False)
class Instruction:
    """`text` has `{}` where the label of `target` goes. `callee` is set for a direct call or tail call."""

    address: int
    size: int
    mnemonic: str
    text: str
    flow: Flow
    traits: int
    target: int | None = None
    callee: str | None = None
    place: Place = ()

    def has(self, trait: Trait) -> bool:
        return bool(self.traits & trait)


@dataclass(eq=False)
class Piece:
    span: CodeSpan
    instructions: list[Instruction]

    @property
    def symbol(self) -> str:
        return self.span.symbols[0].name


@dataclass(eq=False)
class Function:
    """One without pieces stands for a function that is not there."""

    name: str
    pieces: list[Piece] = field(default_factory=list)

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [instruction for piece in self.pieces for instruction in piece.instructions]

    @cached_property
    def calls(self) -> Counter[str]:
        return Counter(instruction.callee for instruction in self.instructions if instruction.callee)

    @property
    def size(self) -> int:
        return sum(instruction.size for instruction in self.instructions)

    @property
    def has_places(self) -> bool:
        return any(instruction.place for instruction in self.instructions)


class CodeFile:
    """An object or a linked file."""

    def __init__(self, data: memoryview) -> None:
        self.data, self.image = data, read_image(data)
        if (isa := instruction_set(self.image, data)) is None:
            raise ToolError(f"no decoder for {self.image.architecture}")
        self._isa, self._spans = isa, find_spans(self.image)
        self._members = symbol_groups(self._spans, self.image.form != "object")
        self._pieces: dict[int, Piece] = {}
        self._by_name: dict[str, dict[SymbolGroup, list[int]]] = {}
        for index, family in enumerate(self._members):
            self._by_name.setdefault(family.name, {}).setdefault(family, []).append(index)
        self.image.relocations.sort(key=lambda relocation: relocation.site)
        self._sites = np.array([relocation.site for relocation in self.image.relocations], np.int64)
        starts = (
            r.base + r.addend + _FIELD_BYTES * r.from_site
            for r in self.image.relocations
            if r.base_is_section
        )
        self._targets = Targets(self.image, isa, self._spans, starts)
        self._format = _formatter(self.image.architecture, isa)

    def function(self, name: str, module: str = "") -> Function:
        """`module` tells statics of one name apart."""
        namesakes = list(self._by_name.get(name, {}).items())
        if len(namesakes) > 1:
            sources = source_names(
                self.image, analyse(self.image, self._isa, by_mnemonic=False), self._members
            )
            own = [pair for pair in namesakes if sources.get(pair[0].scope, "\0") in module]
            unscoped = [pair for pair in namesakes if pair[0].scope not in sources]
            namesakes = sorted(own, key=lambda pair: -len(sources[pair[0].scope])) or unscoped or namesakes
        indexes = (
            sorted(namesakes[0][1], key=lambda i: split_name(self._spans[i].symbols[0].name).piece)
            if namesakes
            else []
        )
        return Function(name, list(map(self._piece, indexes)))

    @property
    def has_one_code_section(self) -> bool:
        return len({id(span.section) for span in self._spans}) == 1

    def defines(self, name: str) -> bool:
        return name in self._by_name

    @cached_property
    def refers_to(self) -> dict[str, set[str]]:
        calls = analyse(self.image, self._isa, by_mnemonic=False).calls
        return referred_to(self.image, self._spans, calls, self._members)

    def pieces_beside(self, piece: Piece) -> list[Piece]:
        """All of its section in an object, where asking for them together costs no more."""
        if self.image.form != "object":
            return [piece]
        return [
            self._piece(i)
            for i, span in enumerate(self._spans)
            if span.section is piece.span.section and span.symbols
        ]

    def _piece(self, index: int) -> Piece:
        if index not in self._pieces:
            self._pieces[index] = Piece(
                self._spans[index], self._instructions(self._spans[index], self._members[index].name)
            )
        return self._pieces[index]

    def _instructions(self, span: CodeSpan, owner: str) -> list[Instruction]:
        body, rules = Body([span]), self._isa.rules
        columns, links = decoded(self.image, self._isa, body, self._sites, sorted(self.image.data_in_code))
        inner = self._isa.references(self.image, body, columns)
        meanings = {
            offset: f".+{target - span.address}"
            for offset, target, use in zip(
                inner.instruction.tolist(), inner.target.tolist(), inner.use.tolist(), strict=True
            )
            if use == Use.BRANCH
        }
        outer, written = links.references, {}
        for offset, target, use, width in zip(
            *(c.tolist() for c in (outer.instruction, outer.target, outer.use, outer.width)), strict=True
        ):
            if use not in (Use.ADDRESS, Use.BOUND) or not self._targets.is_constant_in_disguise(target, span):
                meanings[offset], written[offset] = self._targets.of_address(target, use, width, span), target
        holders = columns.offset[np.searchsorted(columns.offset, links.relocation_offsets, side="right") - 1]
        relocated = list(
            zip(links.relocations, holders.tolist(), links.relocation_distances.tolist(), strict=True)
        )
        for relocation, offset, distance in reversed(relocated):
            meanings[offset] = self._targets.of_relocation(relocation, distance, Use.ADDRESS, span)
        found = []
        for offset, size, flow, op in zip(
            *(c.tolist() for c in (columns.offset, columns.length, columns.flow, columns.op)), strict=True
        ):
            address, code = span.address + offset, body.code[offset : offset + size]
            text = f".byte {code.hex(' ')}" if flow == Flow.UNDECODED else self._format(code, address)
            text = "nop" if flow == Flow.PADDING else text
            found.append(Instruction(address, size, rules.mnemonics[op], text, Flow(flow), rules.kinds[op]))
            if offset in meanings:
                _name_the_address(found[-1], meanings[offset], written.get(offset), span, owner)
        # An estimated size reaches to the next function.
        while (
            span.size_from == "estimated" and len(found) > 1 and found[-1].flow in (Flow.PADDING, Flow.FILLER)
        ):
            found.pop()
        return found


def _name_the_address(
    instruction: Instruction, meaning: str, address: int | None, span: CodeSpan, owner: str
) -> None:
    parts = _MEANING.fullmatch(meaning)
    assert parts
    name, offset = parts["name"], int((parts["offset"] or "+0")[1:])
    is_transfer = instruction.has(Trait.CALL | Trait.BRANCH) or instruction.flow == Flow.INDIRECT_JUMP
    if name == "." and not (instruction.has(Trait.CALL) and offset == 0):
        instruction.target, shown = span.address + offset, "{}"
    elif re.fullmatch(r"[0-9a-f]{16}", name) or meaning.startswith("cases["):
        # A constant goes by the start of its hash. What is only pointed at may be a table of labels.
        is_pointed_at = meaning.startswith("cases[") or instruction.mnemonic in ("lea", "jmp", "adrp", "add")
        shown = "data" if is_pointed_at else f"constant_{name[:4]}"
    else:
        name = span.symbols[0].name if name == "." else name
        function, _, piece = split_name(name)
        is_own = function == owner and (bool(piece) or not instruction.has(Trait.CALL))
        instruction.callee = (
            function if is_transfer and not offset and not is_own and name != UNKNOWN else None
        )
        shown = name + f"{offset:+}" * bool(offset and not is_own)
    text = instruction.text
    for pattern in (
        rf"\b[re]ip(?:[-+]{_NUMBER})?",
        address and rf"\b{address:#x}\b",
        _LAST_NUMBER if is_transfer or address else None,
    ):
        if pattern and (found := re.search(pattern, text)):
            instruction.text = text[: found.start()] + shown + text[found.end() :]
            return
    instruction.text = f"{_LAST_NUMBER.sub('0', text) if instruction.mnemonic == 'adrp' else text} <{shown}>"


def _formatter(architecture: str, isa: object) -> Callable[[bytes, int], str]:
    if isinstance(isa, Listed):
        return lambda _, address: isa.texts[address]
    if architecture in ("x86-64", "i386"):
        import iced_x86 as iced

        formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
        formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
        formatter.rip_relative_addresses = formatter.space_after_operand_separator = True
        formatter.show_branch_size = formatter.branch_leading_zeros = False
        bits = 64 if architecture == "x86-64" else 32
        return lambda code, address: formatter.format(iced.Decoder(bits, code, ip=address % 2**bits).decode())

    def by_capstone(code: bytes, address: int) -> str:
        line = next(isa.disassembler.disasm_lite(code, address, 1), None)  # type: ignore[attr-defined]
        return f"{line[2]} {line[3]}".strip() if line else f".insn {code[::-1].hex()}"

    return by_capstone

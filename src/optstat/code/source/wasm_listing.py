"""List a WebAssembly function for people, with its nested blocks turned into jumps to labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from optstat.code.containers.wasm.encoding import Cursor
from optstat.code.containers.wasm.sections import Space
from optstat.code.decode.instructions import Body, Instructions
from optstat.code.decode.isa.wasm.decoder import Wasm
from optstat.code.decode.isa.wasm.opcodes import PROLOGUE
from optstat.code.decode.isa.wasm.text import address_in
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.fingerprint import Links
from optstat.code.hashing.targets import UNKNOWN
from optstat.code.hashing.wasm_hashes import Addresses

_OPENERS = ("block", "loop", "if", "try", "try_table")
_BRANCHES = ("br", "br_if", "br_on_null", "br_on_non_null")
_DIRECT_CALLS = ("call", "return_call")


@dataclass(eq=False)
class Line:
    """A Line is the text of one instruction. It has `{}` where the label of the address `target` goes."""

    address: int
    mnemonic: str
    text: str
    callee: str | None
    target: int | None = None
    unnamed: int | None = None  # The address or the index of something that the file has no name for.


@dataclass
class _Block:
    """A _Block is a block that is still open, with the lines that lead to its end."""

    opener: Line | None  # This is None for the function itself.
    exits: list[Line] = field(default_factory=list)


class WasmListing:
    """A WasmListing disassembles the functions of one file."""

    def __init__(self, isa: Wasm, spans: Sequence[CodeSpan]) -> None:
        self._isa = isa
        self._addresses = Addresses(isa, spans)

    def lines(
        self, body: Body, columns: Instructions, links: Links, shown: Callable[[str], str]
    ) -> list[Line]:
        """Return a line for each row of `columns`, which has the instructions of the one function in `body`.

        `shown` turns the description of an address, as Targets words it, into text for people.
        """
        lines = list(self._lines(body, columns, links, shown))
        _resolve_branches(lines)
        return lines

    def _lines(
        self, body: Body, columns: Instructions, links: Links, shown: Callable[[str], str]
    ) -> Iterator[Line]:
        """Yield the lines of a function, in which a branch still has the depth of its block."""
        (span,), isa = body.spans, self._isa
        relocated = dict(self._addresses.relocated(body, columns, links))
        fields = (columns.offset, columns.length, columns.form, columns.op, isa.holds_address(body, columns))
        for row, (offset, size, form, op, is_address) in enumerate(
            zip(*(column.tolist() for column in fields), strict=True)
        ):
            code, mnemonic, callee = body.code[offset : offset + size], isa.rules.mnemonics[op], None
            unnamed = None
            if form == PROLOGUE:
                text = isa.writer.prologue(code, span.address)
            elif row in relocated:
                text = isa.writer.instruction(code, shown(relocated[row])).text
            elif is_address:
                meaning = self._addresses.linked(address_in(code))
                text = isa.writer.instruction(code, shown(meaning)).text
                unnamed = address_in(code) if meaning == UNKNOWN else None
            else:
                text, _, nameless = isa.writer.instruction(code)
                unnamed = nameless[1] if nameless else None
            if mnemonic in _DIRECT_CALLS:
                name = isa.image.names.get((Space.FUNCTION, Cursor(code, "a call", 1).number()))
                callee = name and split_name(name).function
            yield Line(span.address + offset, mnemonic, text, callee, unnamed=unnamed)


def _resolve_branches(lines: Sequence[Line]) -> None:
    """Set the `target` of each branch: the start of the loop that it names, or the end of any other block."""
    blocks = [_Block(None)]
    for line, following in zip(lines, [*lines[1:], *lines[-1:]], strict=True):
        if not blocks:
            return
        block = blocks[-1]
        if line.mnemonic in _OPENERS:
            blocks.append(_Block(line, [line] if line.mnemonic == "if" else []))
        elif line.mnemonic == "else" and block.exits[:1] == [block.opener]:
            block.exits[0].target = following.address
            block.exits[0] = line
        elif line.mnemonic in ("end", "delegate"):
            for branch in blocks.pop().exits:
                branch.target = line.address
        elif line.mnemonic in _BRANCHES and (depth := int(line.text.rpartition(" ")[2])) < len(blocks):
            line.text, opener = f"{line.mnemonic} {{}}", blocks[-1 - depth].opener
            if opener and opener.mnemonic == "loop":
                line.target = opener.address
            else:
                blocks[-1 - depth].exits.append(line)

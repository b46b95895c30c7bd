"""Put names in place of the addresses in an instruction's text."""

import re

from optstat.code.decode.instructions import Flow
from optstat.code.decode.rules import Trait
from optstat.code.functions.names import split_name
from optstat.code.functions.spans import CodeSpan
from optstat.code.hashing.targets import UNKNOWN
from optstat.code.source.listing import Instruction, Reference

_NUMBER = r"#?-?(?:0x[0-9a-f]+|\d+)"
_LAST_NUMBER = re.compile(rf"(?<=[ ,]){_NUMBER}(?=\]?!?$)")
# This takes apart the text by which Targets describes an address.
_MEANING = re.compile(
    r"\[?(?P<name>.*?)(?P<offset>\+-?\d+)?(?:=\w+)?(?P<addend>\+-?\d+)?\]?(?:@\d+)?", re.DOTALL
)
_CONSTANT = re.compile(r"[0-9a-f]{16}")  # A constant goes by the hash of its bytes.
TABLE = "cases[]"  # This is the meaning of any jump table, which is shown without its cases.


def is_constant(meaning: str) -> bool:
    """Return whether a description by Targets is that of constant data without a name."""
    return bool(_CONSTANT.fullmatch(parts_of(meaning)[0]))


def shown_address(meaning: str, span: CodeSpan) -> str:
    """Return the text for people of an address in `span` that Targets describes as `meaning`."""
    name, offset, addend = parts_of(meaning)
    if _CONSTANT.fullmatch(name):
        name = f"constant_{name[:4]}"
    name = span.symbols[0].name if name == "." else name
    return f"{name}{offset + addend:+}" if offset + addend else name


def parts_of(meaning: str) -> tuple[str, int, int]:
    """Return the name, the offset and the addend in a description by Targets, such as `table+8`."""
    parts = _MEANING.fullmatch(meaning)
    assert parts
    return parts["name"], int((parts["offset"] or "+0")[1:]), int((parts["addend"] or "+0")[1:])


def name_the_address(
    instruction: Instruction, meaning: str, address: int | None, span: CodeSpan, owner: str
) -> None:
    """Replace the address in an instruction's text by a name, in place, and set its `target` or `callee`.

    `meaning` describes what lies at the address, as in `table+8`, or `.+16` for a place in the same code.
    `address` is the number to look for in the text, or None if that is unknown. The instruction lies in
    `span`, which is a part of the function called `owner`.
    """
    name, offset, _ = parts_of(meaning)
    is_transfer = instruction.has(Trait.CALL | Trait.BRANCH) or instruction.flow == Flow.INDIRECT_JUMP
    if name == "." and not (instruction.has(Trait.CALL) and offset == 0):
        instruction.target = span.address + offset
        shown = "{}"
    elif meaning == TABLE:
        shown = "data"
        instruction.reference = Reference(shown, is_nameless=True)
    elif _CONSTANT.fullmatch(name):  # A constant goes by the start of its hash.
        shown = f"constant_{name[:4]}"
        instruction.reference = Reference(shown, is_nameless=True)
    else:
        name = span.symbols[0].name if name == "." else name
        function, _, piece = split_name(name)
        stays_in_owner = function == owner and (bool(piece) or not instruction.has(Trait.CALL))
        instruction.callee = (
            function if is_transfer and not offset and not stays_in_owner and name != UNKNOWN else None
        )
        shown = f"{name}{offset:+}" if offset and not stays_in_owner else name
        instruction.reference = Reference(name, offset, name == UNKNOWN)
    text = instruction.text
    for pattern in (
        rf"(?:(?<==)|(?<=^\.word )){_NUMBER}",
        rf"\b[re]ip(?:[-+]{_NUMBER})?",
        address and rf"\b{address:#x}\b",
        _LAST_NUMBER if is_transfer or address else None,
    ):
        if pattern and (number := re.search(pattern, text)):
            instruction.text = text[: number.start()] + shown + text[number.end() :]
            return
    if instruction.mnemonic == "adrp":
        text = _LAST_NUMBER.sub("0", text)
    instruction.text = f"{text} <{shown}>"

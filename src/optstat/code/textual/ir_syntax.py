"""Split LLVM IR, as LLVM prints it or as people write it, into functions and their statements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from optstat.code.textual.text_function import error_at

NAME = r'(?:"[^"\n]*"|[-\w$.]+)'
# This matches an instruction, with the groups result, mnemonic and operands.
STATEMENT = re.compile(
    rf"\s*(?:{NAME}:\s*)?(?:(%{NAME})\s*=\s*)?(?:(?:must|no)?tail\s+)?([a-z_]\w*)(?![-\w$.:])(.*)",
    re.DOTALL,
)
# A line that starts with one of these words goes on with the instruction before it.
CONTINUATION = re.compile(
    r"to|unwind|catch|cleanup|filter|uselistorder\w*|i\d+|ptr|half|b?float|double|label|align"
)
TERMINATORS = {
    *("ret", "br", "switch", "indirectbr", "invoke", "callbr", "resume", "unreachable"),
    *("catchswitch", "catchret", "cleanupret"),
}
_COMMENT = re.compile(r'("[^"\n]*")|;[^\n]*')
_CONTROL_CHARACTER = re.compile(r"[\0-\x08]")
_DEFINITION = re.compile(rf"^[ \t]*define\b([^@]*)@({NAME})\s*(?=\()", re.MULTILINE)
_TOKEN = re.compile(r'"[^"\n]*"|[][(){}\n]')
# This matches the space before an instruction that starts in the middle of a line.
_NEXT_INSTRUCTION = re.compile(
    rf"(?<=[^\s=])\s+(?=%{NAME}\s*=\s*[a-z]|(?:ret|br|store|unreachable)\b[^:\"]*$)"
)
_BEFORE_DATA = re.compile(r"\b(prefix|prologue)\s*(<?\{[^{}]*\}>?\s*)?<?\Z")


class Definition(NamedTuple):
    """A Definition is the text of one function in LLVM IR, in parts."""

    before_name: str  # its linkage, return type and the like
    spelling: str  # its name as the IR spells it, without the @
    after_name: str  # from the opening parenthesis up to the opening brace
    statements: list[str]  # the labels and instructions, some of which may be blank

    @property
    def symbol(self) -> str:
        """The function's symbol name, without quotes, escapes or the leading byte that turns mangling off."""
        raw = re.sub(
            rb"\\([0-9A-Fa-f]{2})",
            lambda escape: bytes.fromhex(escape[1].decode()),
            self.spelling.strip('"').encode(),
        )
        return raw.removeprefix(b"\x01").decode(errors="backslashreplace")


def without_comments(source: str) -> str:
    """Return LLVM IR without its comments. Raw control characters are escaped, as LLVM would print them."""
    text = _COMMENT.sub(lambda match: match[1] or "", source)
    return _CONTROL_CHARACTER.sub(lambda match: f"\\{ord(match[0]):02X}", text)


def headings(text: str) -> Iterator[re.Match[str]]:
    """Yield a match for each `define` in IR that has no comments. Group 2 is the function's name."""
    return _DEFINITION.finditer(text)


def definition_at(text: str, heading: re.Match[str]) -> Definition:
    """Return the function whose `define` was matched in `text`. Raise OptstatError if it has no end.

    A statement is usually one line. A line that leaves a bracket open goes on to the next.
    """
    depth, start, after_name, statements = 0, None, "", list[str]()
    for token in _TOKEN.finditer(text, heading.end()):
        mark = token[0]
        if mark in "([{":
            depth += 1
        elif mark in ")]}":
            depth -= 1
        if start is None:
            if (mark, depth) == ("{", 1) and not _BEFORE_DATA.search(text, heading.end(), token.start()):
                start, after_name = token.end(), text[heading.end() : token.start()]
        elif not depth or (mark, depth) == ("\n", 1):
            line = text[start : token.start()]
            # The search is slow, and a debug record holds no instruction.
            statements += [line] if line.lstrip().startswith("#dbg_") else _NEXT_INSTRUCTION.split(line)
            start = token.end()
            if not depth:
                return Definition(heading[1], heading[2], after_name, statements)
    raise error_at(text, heading.end(), f"the function {heading[2]} has no end; is the file cut short?")


def rest_of_statement(text: str, start: int) -> str:
    """Return `text` from the offset `start` up to the first end of a line at which no bracket is open."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            return text[start : token.start()]
    return text[start:]

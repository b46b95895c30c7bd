"""Read the functions of PTX, NVIDIA's virtual assembly language."""

import re
from collections.abc import Iterator

from optstat.code.decode.rules import Rules
from optstat.code.textual.text_function import TextFunction, error_at

# This matches comments, strings, and the directives that end with their line.
_NO_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"|\.(?:loc|file)\b[^\n]*', re.DOTALL)
_HEADING = re.compile(
    r"(?:\.(visible|weak|extern)\s+)?\.(?:entry|func)\s*(?:\.attribute\s*\(.*?\)\)\s*)?(?:\([^)]*\)\s*)?([\w$%]+)(?:\.pragma\s*;|[^{;])*([{;]|\Z)"
)
_BRACE = re.compile(r"[{}]")
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?[\w$%]+\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_LABEL = re.compile(r"(?<![\w.:$%])[\w$%]+\s*:(?!:)")
_LINKAGES = {"visible": "global", "weak": "comdat"}


def functions(source: str, rules: Rules) -> Iterator[TextFunction]:
    """Yield each kernel and function that some PTX defines, with its instructions classified by `rules`."""
    text = _NO_CODE.sub(lambda match: "\n" * match[0].count("\n"), source)
    for heading in _HEADING.finditer(text):
        if heading[3] != ";":
            statements = _LABEL.sub("", _body(text, heading)).split(";")
            instructions = filter(None, map(_INSTRUCTION.match, statements))
            ops = [rules.op(instruction[1], instruction[2].strip()) for instruction in instructions]
            yield TextFunction(heading[2], _LINKAGES.get(heading[1], "local"), ops)


def _body(text: str, heading: re.Match[str]) -> str:
    """Return the text between the braces of the function whose heading was matched."""
    depth = 1
    for brace in _BRACE.finditer(text, heading.end()):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[heading.end() : brace.start()]
    raise error_at(text, heading.start(), f"the function {heading[2]} has no end; is the file cut short?")

"""Bring the functions of LLVM IR into a normal form, which `code_hash` hashes and `explain` compares.

The normal form has no names of values or blocks, no numbers of attribute groups or metadata, and no debug
information. Types, constants and metadata are identified by their content. docs/ir.md lists the rules. Any
change of the normal form needs a new number in IR_HASH_SCHEME of model/catalog.py.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

from optstat.code.textual.ir_references import Reference, References, symbol_without_tag, unquoted
from optstat.code.textual.ir_syntax import (
    CONTINUATION,
    NAME,
    STATEMENT,
    TERMINATORS,
    Definition,
    definition_at,
    headings,
    without_comments,
)

# In the normal form, this character stands for a value or a block.
VALUE = "\1"
# This matches a reference in the normal form. Group 1 is its label for people, and group 2 its digest.
REFERENCE = re.compile("\2([^\3]*)\3([^\4]*)\4")

_LABEL = re.compile(rf"({NAME}):\s*")
_DEBUG_STATEMENT = re.compile(r"#dbg_|uselistorder|(?:(?:no)?tail )?call [^@]*@llvm\.dbg\.")
_TOKEN = re.compile(
    rf'(?P<local>%{NAME})|(?P<global>@{NAME})|"[^"\n]*"|(?P<group>#\d+)'
    r"|(?P<attachment>(?:,[ \t]*| )!(?P<kind>[a-zA-Z_][-\w.$]*)[ \t]+(?P<target>!\d+))"
    r"|(?P<node>!\d+)|(?P<blank>\s\s+|[\t\r])"
)
_PARAMETER_TOKEN = re.compile(r'"[^"\n]*"|[][(){}<>,]')
_PARAMETER_NAME = re.compile(rf"\S\s+%({NAME})\s*$|[*)>\]}}]%({NAME})\s*$")
# A type and a value may have the same name. These show that the type is meant.
_BEFORE_TYPE = re.compile(
    r"(\b(alloca|load|volatile|atomic|getelementptr|inbounds|nuw|nusw|x|to|phi|call|invoke)\s+"
    r"|\b(byval|byref|sret|inalloca|preallocated|elementtype)\(|\{[^{}\n]*)\Z"
)
_AFTER_TYPE = re.compile(r"\*|[ \t]+(?:[%@{<]|(?:undef|poison|zeroinitializer|noundef|addrspace)\b)")
_LOOK_BACK = 80  # characters
_PLACES_IN_SOURCE = ("dbg", "srcloc")
# The nodes of these attachments are distinct, but it means nothing which of two equal ones is used.
_WITHOUT_IDENTITY = ("llvm.loop",)


@dataclass(frozen=True)
class NormalFunction:
    """A NormalFunction is a function of LLVM IR in the normal form.

    `text` has the character VALUE for each mention of a value or a block. `values` has a number for each of
    these mentions, which is equal for mentions of the same thing. `references` has the types, constants and
    metadata that the text refers to, by their digest.
    """

    text: str
    values: list[int]
    references: dict[str, Reference]
    instruction_count: int

    @property
    def hash(self) -> int:
        """A 64-bit hash that is equal for two functions exactly if their normal forms are."""
        content = without_labels(self.text).replace("\n", " ")
        return xxh3_64_intdigest(f"{content}{self.values}".encode())


def without_labels(text: str) -> str:
    """Return some text of the normal form without the labels of references, which are only for people."""
    return re.sub("\2[^\3]*", "", text)


def joined(functions: Sequence[NormalFunction]) -> NormalFunction:
    """Return one NormalFunction that lists all of `functions`, and keeps their values apart."""
    values: list[int] = []
    for function in functions:
        offset = len(values)
        values += (offset + value for value in function.values)
    return NormalFunction(
        "\n".join(function.text for function in functions),
        values,
        {digest: each for function in functions for digest, each in function.references.items()},
        sum(function.instruction_count for function in functions),
    )


class IrModule:
    """An IrModule holds the text of one module of LLVM IR, and gives its functions in the normal form."""

    def __init__(self, source: str) -> None:
        self._text = without_comments(source)
        self._headings = list(headings(self._text))
        self._references = References(self._text, self._block_number)
        self._blocks: dict[str, dict[str, int]] = {}

    def definitions(self) -> Iterator[Definition]:
        """Yield each function that the module defines. Raise OptstatError if one has no end.

        Functions marked `available_externally` are skipped, since no machine code is made for them.
        """
        for heading in self._headings:
            definition = definition_at(self._text, heading)
            if "available_externally" not in definition.before_name.split():
                yield definition

    def normal(self, definition: Definition) -> NormalFunction:
        """Return one of this module's functions in the normal form."""
        heading, lines, names, instruction_count = _with_every_name(definition)
        text = "\n".join([heading, *lines])
        own_name, references = unquoted(f"@{definition.spelling}"), self._references
        numbers: dict[str, int] = {}
        values: list[int] = []
        used: dict[str, Reference] = {}

        def value(name: str) -> str:
            values.append(numbers.setdefault(name, len(numbers)))
            return VALUE

        def by_content(name: str, *, has_identity: bool = True) -> str:
            reference = references.get(name)
            if reference is None:
                return symbol_without_tag(name)
            used[reference.digest] = reference
            marked = f"\2{reference.label}\3{reference.digest}\4"
            if reference.unique and has_identity:
                return f"{marked}({' '.join(map(value, reference.unique))})"
            return marked

        def replaced(match: re.Match[str]) -> str:
            kind = match.lastgroup
            if kind == "local":
                name = unquoted(match[0])
                is_type = references.defines(name) and (name not in names or _stands_as_type(match))
                return by_content(name) if is_type else value(name)
            if kind == "global":
                name = unquoted(match[0])
                return f"\2{name}\3self\4" if name == own_name else by_content(name)
            if kind == "attachment":
                if match["kind"] in _PLACES_IN_SOURCE or references.is_debug_only(match["target"]):
                    return ""
                node = by_content(match["target"], has_identity=match["kind"] not in _WITHOUT_IDENTITY)
                return f"{',' if match[0][0] == ',' else ''} !{match['kind']} {node}"
            if kind == "group":
                attributes = references.attributes(match[0])
                # A function's own attributes get lines of their own, which keeps a diff of them short.
                is_own = match.start() < len(heading)
                return "\n" + attributes.replace(' "', '\n"', 1) if is_own else attributes
            if kind == "node":
                return "!debug" if references.is_debug_only(match[0]) else by_content(match[0])
            if kind == "blank":
                return "\n" if "\n" in match[0] else " "
            return match[0]

        return NormalFunction(
            _TOKEN.sub(replaced, text).replace(" \n", "\n"), values, used, instruction_count
        )

    def _block_number(self, function: str, block: str) -> int:
        """Return the position of a block among the blocks of a function, or -1 if either is not defined."""
        if function not in self._blocks:
            self._blocks[function] = {}
            for heading in self._headings:
                if heading[2] == function:
                    lines = _with_every_name(definition_at(self._text, heading))[1]
                    labels = (unquoted(line[:-1]) for line in lines if line.endswith(":"))
                    self._blocks[function] = {label: number for number, label in enumerate(labels)}
        return self._blocks[function].get(unquoted(f"%{block}"), -1)


def _with_every_name(definition: Definition) -> tuple[str, list[str], set[str], int]:
    """Spell out the names that LLVM gives to a function's unnamed parameters and blocks.

    Return four things: the function's first line; the lines of its body without debug statements, in which
    each block starts with a line such as `%3:`; the names of its values and blocks; and its number of
    instructions.
    """
    parameters, rest = _parameters(definition.after_name)
    names, lines, next_number, instruction_count = set[str](), [], 0, 0

    def define(name: str) -> str:
        nonlocal next_number
        if name[1:].isdecimal():
            next_number = int(name[1:]) + 1
        names.add(unquoted(name))
        return name

    for index, parameter in enumerate(parameters):
        if named := _PARAMETER_NAME.search(parameter):
            define(f"%{named[1] or named[2]}")
        elif parameter != "...":
            parameters[index] += " " + define(f"%{next_number}")
    needs_label = True
    for line in map(str.strip, definition.statements):
        if label := _LABEL.match(line):
            lines.append(define(f"%{label[1]}") + ":")
            line, needs_label = line[label.end() :], False
        if not line or _DEBUG_STATEMENT.match(line):
            continue
        statement = STATEMENT.match(line)
        if statement and not CONTINUATION.fullmatch(statement[2]):
            if needs_label:
                lines.append(define(f"%{next_number}") + ":")
            if statement[1]:
                define(statement[1])
            needs_label = statement[2] in TERMINATORS
            instruction_count += 1
        lines.append(line)
    before = " ".join(["define", *definition.before_name.split()])
    heading = f"{before} @{definition.spelling}({', '.join(parameters)}){rest}".rstrip()
    return heading, lines, names, instruction_count


def _parameters(after_name: str) -> tuple[list[str], str]:
    """Split a text such as `(i32 %a, i8) nounwind` into the list of parameters and the text after them."""
    parameters, depth, start = [], 0, 1
    for token in _PARAMETER_TOKEN.finditer(after_name):
        if token[0] in "([{<":
            depth += 1
        elif token[0] in ")]}>":
            depth -= 1
        if not depth or (token[0], depth) == (",", 1):
            parameters.append(after_name[start : token.start()].strip())
            start = token.end()
            if not depth:
                break
    return list(filter(None, parameters)), after_name[start:]


def _stands_as_type(name: re.Match[str]) -> bool:
    """Return whether a matched name such as `%0` stands where LLVM IR has a type, and not a value."""
    text, start = name.string, name.start()
    return bool(
        _AFTER_TYPE.match(text, name.end()) or _BEFORE_TYPE.search(text, max(start - _LOOK_BACK, 0), start)
    )

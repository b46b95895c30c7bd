"""Identify the types, constants and metadata of LLVM IR by their content, whatever their names or numbers."""

import re
from collections.abc import Callable
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from optstat.code.functions.names import split_name
from optstat.code.textual.ir_syntax import NAME, rest_of_statement

_ENTITY = re.compile(rf"^[ \t]*(?:attributes\s+(?=#))?([%@]{NAME}|[!#]\d+)\s*=\s*(?=(\S*))", re.MULTILINE)
_REFERENCE = re.compile(
    rf"blockaddress\(@(?P<function>{NAME}),\s*%(?P<block>{NAME})\)"
    rf'|(?P<name>[%@]{NAME}|!\d+)(?P<star>\*?)|"[^"\n]*"|\s+'
)
_VARIABLE = re.compile(r'((?:[^"]|"[^"]*")*?)\b(constant|global)\s(.*)', re.DOTALL)
_DEBUG_NODE = re.compile(r"(distinct\s+)?!(Generic)?DI")
_DEBUG_ATTACHMENT = re.compile(r",\s*!dbg\s+!\d+")
_OPERAND = re.compile(r'(?:"[^"]*"|[^,"])+')
_STRING = re.compile(r'"[^"]*"')
_NUMBERING = re.compile(r'(\.\d+)+(?="?$)')
_LONGEST_LABEL = 48


class Reference(NamedTuple):
    """A Reference stands for a type, a global or a metadata node that a function mentions."""

    label: str  # for people, such as `%struct.point` or `@"hello"`
    digest: str  # a hash of the content, with that of all that it refers to
    contents: tuple[str, ...]  # that content for people, a line for each thing
    unique: tuple[str, ...]  # the things in it that differ from others of equal content, such as alias scopes


class _Entity(NamedTuple):
    """An _Entity is the definition of a type, a global or a metadata node, without debug information."""

    parts: list[str]  # the text before, between and after `refers_to`
    refers_to: list[str]
    is_unique: bool  # whether another entity with the same content is still a different one


def unquoted(name: str) -> str:
    """Return a name such as `%"x"` as `%x`, since both mean the same. `%"0"` is not `%0`, and stays."""
    return name.replace('"', "") if '"' in name and not name[2:-1].isdigit() else name


class References:
    """A References looks up the things that one module of LLVM IR defines outside its functions.

    `text` is the module without comments. `block_number` takes the names of a function and of one of its
    blocks, and returns the block's position in the function.
    """

    def __init__(self, text: str, block_number: Callable[[str, str], int]) -> None:
        self._text, self._block_number = text, block_number
        self._starts = {
            unquoted(match[1]): match.end()
            for match in _ENTITY.finditer(text)
            if match[1][0] != "%" or match[2].startswith("type")
        }
        self._entities: dict[str, _Entity | None] = {}
        self._references: dict[str, Reference | None] = {}

    def defines(self, name: str) -> bool:
        """Return whether the module defines a type, variable or metadata node of this name, such as `%T`."""
        return name in self._starts

    def attributes(self, group: str) -> str:
        """Return the attributes in a group such as `#0`, or the group's name if it is not defined."""
        if group not in self._starts:
            return group
        return self._source(group).strip().removeprefix("{").removesuffix("}").strip()

    def is_debug_only(self, node: str) -> bool:
        """Return whether a metadata node such as `!7` holds nothing but debug information.

        That is also true of a loop's node that has only the loop's place in the source.
        """
        if self._is_debug_node(node):
            return True
        entity = self._entity(node)
        if entity is None or entity.refers_to != [node]:
            return False
        return any(map(self._is_debug_node, re.findall(r"!\d+", self._source(node))))

    def get(self, name: str) -> Reference | None:
        """Return the content of a type, global or metadata node, such as `%T`, `@.str.1` or `!7`.

        Return None if only its name identifies it, as for a function or a named variable that can change.
        """
        if name not in self._references:
            self._references[name] = self._reference(name) if self._entity(name) else None
        return self._references[name]

    def _source(self, name: str) -> str:
        """Return the text after the equals sign in the definition of `name`."""
        return rest_of_statement(self._text, self._starts[name])

    def _is_debug_node(self, name: str) -> bool:
        """Return whether `name` is a metadata node of debug information, such as a DILocation."""
        return name in self._starts and _DEBUG_NODE.match(self._text, self._starts[name]) is not None

    def _reference(self, name: str) -> Reference:
        """Return the Reference for `name`, which must be identified by its content.

        All that it leads to is numbered in the order in which it is reached, so cycles need no special care.
        """
        reached, numbers, entities = [name], {name: 0}, []
        for current in reached:
            entity = self._entity(current)
            assert entity is not None
            entities.append(entity)
            for target in entity.refers_to:
                if target not in numbers:
                    numbers[target] = len(reached)
                    reached.append(target)

        def spelled(entity: _Entity, spell: Callable[[str], str]) -> str:
            names = [*map(spell, entity.refers_to), ""]
            return "".join(part + target for part, target in zip(entity.parts, names, strict=True))

        def shown(target: str) -> str:
            return f"!{numbers[target]}" if target[0] == "!" else _NUMBERING.sub("", target)

        content = "\n".join(spelled(entity, lambda target: f"\0{numbers[target]}") for entity in entities)
        pairs = list(zip(reached, entities, strict=True))
        return Reference(
            _label(name, entities[0], [entities[numbers[target]] for target in entities[0].refers_to]),
            xxh3_64_hexdigest(content.encode()),
            tuple(f"{shown(each)} = {spelled(entity, shown)}" for each, entity in pairs),
            tuple(each for each, entity in pairs if entity.is_unique),
        )

    def _entity(self, name: str) -> _Entity | None:
        """Return the definition of `name`, split at its references. None means that only its name counts."""
        if name not in self._entities:
            content = self._content(name)
            self._entities[name] = content and self._split(name, *content)
        return self._entities[name]

    def _content(self, name: str) -> tuple[str, bool] | None:
        """Return the text that identifies `name`, and whether an equal text may still be another thing.

        Return None if `name` is not defined here, is debug information, or is identified by its name alone.
        """
        if name not in self._starts or self._is_debug_node(name):
            return None
        source = self._source(name).strip()
        if name[0] == "%":
            return source, False
        if name[0] == "!":
            return self._node_content(name, source), source.startswith("distinct")
        variable = _VARIABLE.match(source)
        if variable is None:
            return None
        words, is_constant = set(variable[1].split()), variable[2] == "constant"
        value = f"{variable[2]} {_DEBUG_ATTACHMENT.sub('', variable[3])}"
        if name[1:].isdigit() or (is_constant and words & {"private", "internal"}):
            return value, not is_constant
        if is_constant and not words & {"external", "extern_weak", "available_externally"}:
            return f'"{name[1:]}" {value}', False
        return None

    def _node_content(self, name: str, source: str) -> str:
        """Return the text `source` of the metadata node `name`, without the debug information that it lists.

        A node that lists itself, such as an alias scope, also loses its strings. They quote value names.
        """
        opening, brace, inside = source.removesuffix("}").partition("{")
        operands = [operand.strip() for operand in _OPERAND.findall(inside)]
        kept = [
            operand
            for operand in operands
            if not self._is_debug_node(operand) and not (operands[0] == name and operand.startswith('!"'))
        ]
        return f"{opening}{{{', '.join(kept)}}}" if brace else source

    def _split(self, name: str, text: str, is_unique: bool) -> _Entity:
        """Split `text`, the content of `name`, at the references that are identified by their own content."""
        refers_to = []

        def replaced(match: re.Match[str]) -> str:
            if match["block"]:
                function = match["function"]
                return f"blockaddress(@{function}, {self._block_number(function, match['block'])})"
            if not match["name"]:
                return " " if match[0].isspace() else match[0]
            target = unquoted(match["name"])
            if match["star"] and name[0] == "%":  # A layout does not depend on what its pointers point at.
                return "ptr"
            if target not in self._entities and self._content(target) is None:
                self._entities[target] = None
            if target in self._entities and self._entities[target] is None:
                return symbol_without_tag(target) + match["star"]
            refers_to.append(target)
            return "\0" + match["star"]

        return _Entity(_REFERENCE.sub(replaced, text).split("\0"), refers_to, is_unique)


def symbol_without_tag(name: str) -> str:
    """Return a global's name without a tag that changes from build to build: `@f.llvm.123` gives `@f`."""
    split = split_name(name)
    return split.function + split.piece


def _label(name: str, entity: _Entity, children: list[_Entity]) -> str:
    """Return a short text that stands for the type, global or metadata node `name` in a listing.

    `entity` is its definition, and `children` has the definitions that this one refers to.
    """
    text = "".join(entity.parts)
    if name[0] == "!":
        strings = dict.fromkeys(
            _STRING.findall(" ".join("".join(each.parts) for each in (entity, *children)))
        )
        return f"!{{{', '.join([*strings, '...'])}}}" if children else text
    string = re.match(r'constant \[\d+ x i8\] c"([^"]*?)(\\00)?"', text)
    if string and name[0] == "@":
        return f'@"{string[1][:_LONGEST_LABEL]}{"..." if len(string[1]) > _LONGEST_LABEL else ""}"'
    return f"{name[0]}anon" if name[1:].isdigit() else _NUMBERING.sub("", name)

"""Read files that define formulas: both of AMD's YAML schemas, and a short one for users."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from optstat.formats.reading.request import read_text
from optstat.formulas.parsing import parse
from optstat.formulas.tree import Dialect, FormulaError, Node, Source
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, naming_the_file, unknown_name

_MOST_CHARACTERS = 16 << 20
_MOST_NESTING = 32
_MOST_ENTRIES = 500_000
_SNIFFED_CHARACTERS = 100_000  # XML is recognised by its first tag, after comments of up to this length.
_LOADER = yaml.CSafeLoader
# This maps the keys of an entry to the fields of Metric that they set.
_DECLARED = {"unit": "unit", "better": "better", "direction": "better", "aggregate": "aggregate"}
_AMD_KEYS = ("name", "description", "properties", "definitions", "architectures", "block", "event")
Fields = dict[str, yaml.Node]


@dataclass(frozen=True, eq=False)
class Definition:
    """A Definition gives a name to a formula or, if `source` is None, to a hardware counter.

    `block` is the part of the GPU that such a counter belongs to. `declared` holds the fields of Metric that
    the definition sets, such as `unit`. `architectures` names the GPUs that it holds for; None means all.
    """

    name: str
    source: Source | None
    block: str | None = None
    declared: dict[str, Any] = field(default_factory=dict)
    architectures: tuple[str, ...] | None = None

    @cached_property
    def tree(self) -> Node | FormulaError:
        """Return the formula's syntax tree, or the FormulaError (without raising it) if parsing fails."""
        assert self.source is not None
        try:
            return parse(self.source)
        except FormulaError as error:
            return error


def load_definitions(path: Path, dialect: Dialect) -> list[Definition]:
    """Return the definitions of formulas and counters in a YAML file. Raise if it is malformed or empty.

    `dialect` is the variant of the formula language to read the formulas in. A definition that lists the GPU
    architectures it applies to is always read in AMD's variant.
    """
    with naming_the_file(path):
        text = read_text(path)
    file = _DefinitionFile(path, dialect)
    definitions = list(file.definitions(file.root(text)))
    if not definitions:
        raise OptstatError(f"{path}: defines nothing")
    return definitions


def for_architecture(
    definitions: Sequence[Definition], arch: str | None
) -> tuple[dict[str, Definition], list[str]]:
    """Choose the definitions that apply to the GPU architecture `arch`, such as "gfx942".

    Return a pair: the chosen definitions by name, and the names that have conflicting definitions. In a
    conflict, the first definition wins.

    A definition that lists no architectures always applies. If `arch` is None, every definition applies.
    Raise if `arch` is None although the definitions mention several architectures. Also raise if they mention
    some architectures, but not the given one.
    """
    known = sorted({name for definition in definitions for name in definition.architectures or ()})
    if arch is None and len(known) > 1:
        raise OptstatError(f"the input does not name its GPU; pass --arch with one of {', '.join(known)}")
    if arch is not None and known and arch not in known:
        raise OptstatError(f"the definitions have {unknown_name('architecture', arch, known)} (see --arch)")
    chosen: dict[str, Definition] = {}
    repeated = []
    for definition in definitions:
        if arch is None or definition.architectures is None or arch in definition.architectures:
            first = chosen.setdefault(definition.name, definition)
            if (first.source and first.source.text) != (definition.source and definition.source.text):
                repeated.append(definition.name)
    return chosen, repeated


class _DefinitionFile:
    """A _DefinitionFile reads the definitions from one YAML file.

    It walks YAML's nodes, because they know their lines and no Python object is ever constructed from them.
    """

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path = path
        self._dialect = dialect
        self._walked = 0

    def root(self, text: str) -> yaml.Node:
        """Parse the file's `text` as YAML, and return the root node.

        Raise if the text is XML, invalid YAML, empty, too large or too deeply nested.
        """
        if re.match(r"(?:\s*#.*\n)*\s*<", text[:_SNIFFED_CHARACTERS]):
            raise OptstatError(
                f"{self._path}: the legacy XML is not read: it has another dialect, and wrong "
                "constants; use counter_defs.yaml or config.yaml from share/rocprofiler-sdk"
            )
        if len(text) > _MOST_CHARACTERS:
            raise OptstatError(f"{self._path}: larger than {_MOST_CHARACTERS >> 20} MiB")
        try:
            depth = 0
            for event in yaml.parse(text, _LOADER):
                if isinstance(event, yaml.CollectionStartEvent):
                    depth += 1
                elif isinstance(event, yaml.CollectionEndEvent):
                    depth -= 1
                if depth > _MOST_NESTING:
                    raise self._error(event, f"nested more than {_MOST_NESTING} deep")
                if (tag := getattr(event, "tag", None)) and not re.fullmatch(r"tag:yaml.org,2002:\w+", tag):
                    raise self._error(event, f"the tag {tag} is not allowed")
            root: yaml.Node | None = yaml.compose(text, _LOADER)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            place = f"{self._path}:{mark.line + 1}" if mark else self._path
            is_at_backquote = mark and text.startswith("`", mark.index)
            hint = "; put a formula that starts with ` in quotes" if is_at_backquote else ""
            raise OptstatError(f"{place}: not valid YAML: {cause}{hint}") from None
        if root is None:
            raise OptstatError(f"{self._path}: defines nothing")
        return root

    def definitions(self, root: yaml.Node) -> Iterator[Definition]:
        """Yield each definition of a formula or a counter under the YAML file's root node.

        The file may be in either of AMD's two layouts, or in optstat's short one, which maps names to
        formulas.
        """
        if sdk := self._fields(root).get("rocprofiler-sdk"):
            for entry in self._items(self._need(sdk, "counters")):
                name = self._text(self._need(entry, "name"))
                fields = self._fields(entry)
                for variant in self._items(self._need(entry, "definitions")):
                    architectures = tuple(map(self._text, self._items(self._need(variant, "architectures"))))
                    yield self._definition(name, variant, fields | self._fields(variant), architectures)
            return
        for name, entry in self._pairs(root):
            fields = {"expression": entry} if isinstance(entry, yaml.ScalarNode) else self._fields(entry)
            if "architectures" in fields:
                for names, variant in self._pairs(fields["architectures"]):
                    yield self._definition(
                        name, variant, fields | self._fields(variant), tuple(names.split("/"))
                    )
                continue
            if unknown := fields.keys() - {"expression", *_DECLARED, *_AMD_KEYS}:
                key = min(unknown)
                choices = ["expression", "description", *_DECLARED]
                raise self._error(fields[key], f"{name}: {unknown_name('field', key, choices)}")
            if "expression" not in fields and "block" not in fields:
                raise self._error(entry, f"{name} has no expression")
            yield self._definition(name, entry, fields, None)

    def _definition(
        self, name: str, entry: yaml.Node, fields: Fields, architectures: tuple[str, ...] | None
    ) -> Definition:
        """Return the Definition of `name` that the `fields` of a YAML entry describe.

        `architectures` names the GPUs that it applies to, and None means all. If a field is invalid, raise an
        error that gives the line of `entry`.
        """
        texts = {
            key: self._text(fields[key])
            for key in ("expression", "block", "description", *_DECLARED)
            if key in fields
        }
        if not texts.get("expression"):
            return Definition(name, None, texts.get("block"), architectures=architectures)
        declared: dict[str, Any] = {"description": " ".join(texts.get("description", "").split())}
        for key in _DECLARED.keys() & texts:
            word = texts[key] if key == "unit" else texts[key].lower()
            declared[_DECLARED[key]] = None if key != "unit" and word in ("", "none") else word
        try:
            Metric(name, **declared)
        except OptstatError as error:
            raise self._error(entry, str(error)) from None
        origin = f"{self._path}:{fields['expression'].start_mark.line + 1}: {name}"
        source = Source(texts["expression"], origin, self._dialect if architectures is None else "amd")
        return Definition(name, source, None, declared, architectures)

    def _pairs(self, node: yaml.Node) -> list[tuple[str, yaml.Node]]:
        """Return the keys and the values of a mapping node in order, including keys that repeat."""
        return [
            (self._text(key), value)
            for key, value in self._contents(node, yaml.MappingNode, "names with values")
        ]

    def _fields(self, node: yaml.Node) -> Fields:
        """Return the values of a mapping node by key, including those that YAML's `<<` merges in."""
        fields = dict(self._pairs(node))
        return dict(self._pairs(fields.pop("<<"))) | fields if "<<" in fields else fields

    def _need(self, node: yaml.Node, key: str) -> yaml.Node:
        """Return the value of `key` in a mapping node, or raise if it is missing."""
        if (value := self._fields(node).get(key)) is None:
            raise self._error(node, f"'{key}' is missing")
        return value

    def _items(self, node: yaml.Node) -> list[yaml.Node]:
        """Return the items of a list node, or raise if the node is no list."""
        return self._contents(node, yaml.SequenceNode, "a list")

    def _contents(self, node: yaml.Node, kind: type, expected: str) -> list[Any]:
        """Return the children of a YAML node, which must be an instance of `kind`.

        Raise if it is not, with a message that says what was `expected`, or if the file has too many entries.
        """
        if not isinstance(node, kind):
            raise self._error(node, f"expected {expected}; is this a file of definitions?")
        # YAML's aliases let a small file stand for a huge one, so the entries are counted when visited.
        self._walked += len(node.value)
        if self._walked > _MOST_ENTRIES:
            raise self._error(node, f"more than {_MOST_ENTRIES:,} entries")
        return list(node.value)

    def _text(self, node: yaml.Node) -> str:
        """Return the stripped text of a scalar node, which is empty for null. Raise for any other node."""
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, "expected text")
        return "" if node.tag.endswith(":null") else str(node.value).strip()

    def _error(self, place: Any, cause: str) -> OptstatError:
        """Return an error that names the file, the line of the YAML node or event `place`, and the cause."""
        return OptstatError(f"{self._path}:{place.start_mark.line + 1}: {cause}")

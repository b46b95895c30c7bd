"""Files of definitions: both of AMD's YAML schemas, and a short one for users."""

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

_MOST_CHARACTERS, _MOST_NESTING, _MOST_ENTRIES = 16 << 20, 32, 500_000
_LOADER = yaml.CSafeLoader
_DECLARED = {"unit": "unit", "better": "better", "direction": "better", "aggregate": "aggregate"}
_AMD_KEYS = ("name", "description", "properties", "definitions", "architectures", "block", "event")
Fields = dict[str, yaml.Node]


@dataclass(frozen=True, eq=False)
class Definition:
    """A formula, or without `source` a hardware counter of some `block`."""

    name: str
    source: Source | None
    block: str | None = None
    declared: dict[str, Any] = field(default_factory=dict)
    architectures: tuple[str, ...] | None = None  # None holds for all

    @cached_property
    def tree(self) -> Node | FormulaError:
        assert self.source is not None
        try:
            return parse(self.source)
        except FormulaError as error:
            return error


def load_definitions(path: Path, dialect: Dialect) -> list[Definition]:
    """`dialect` is that of the formulas that name no architecture; the others are in AMD's."""
    with naming_the_file(path):
        text = read_text(path)
    file = _File(path, dialect)
    definitions = list(file.definitions(file.root(text)))
    if not definitions:
        raise OptstatError(f"{path}: defines nothing")
    return definitions


def for_architecture(
    definitions: Sequence[Definition], arch: str | None
) -> tuple[dict[str, Definition], list[str]]:
    """By name, and the names that came again with another formula. As in rocprofv3, the first counts."""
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


class _File:
    """Walks YAML's nodes, which know their lines, and from which no object is ever made."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self._path, self._dialect, self._walked = path, dialect, 0

    def root(self, text: str) -> yaml.Node:
        if re.match(r"(?:\s*#.*\n)*\s*<", text[:100_000]):
            raise OptstatError(
                f"{self._path}: the legacy XML is not read: it has another dialect, and wrong "
                "constants; use counter_defs.yaml or config.yaml from share/rocprofiler-sdk"
            )
        if len(text) > _MOST_CHARACTERS:
            raise OptstatError(f"{self._path}: larger than {_MOST_CHARACTERS >> 20} MiB")
        try:
            depth = 0
            for event in yaml.parse(text, _LOADER):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(
                    event, yaml.CollectionEndEvent
                )
                if depth > _MOST_NESTING:
                    raise self._error(event, f"nested more than {_MOST_NESTING} deep")
                if (tag := getattr(event, "tag", None)) and not re.fullmatch(r"tag:yaml.org,2002:\w+", tag):
                    raise self._error(event, f"the tag {tag} is not allowed")
            root: yaml.Node | None = yaml.compose(text, _LOADER)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            hint = "; put a formula that starts with ` in quotes" * bool(
                mark and text[mark.index :][:1] == "`"
            )
            raise OptstatError(
                f"{self._path}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {cause}{hint}"
            ) from None
        if root is None:
            raise OptstatError(f"{self._path}: defines nothing")
        return root

    def definitions(self, root: yaml.Node) -> Iterator[Definition]:
        if sdk := self._fields(root).get("rocprofiler-sdk"):
            for entry in self._items(self._need(sdk, "counters")):
                name, fields = self._text(self._need(entry, "name")), self._fields(entry)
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
            for key in sorted(fields.keys() - {"expression", *_DECLARED, *_AMD_KEYS}):
                choices = ["expression", "description", *_DECLARED]
                raise self._error(fields[key], f"{name}: {unknown_name('field', key, choices)}")
            if "expression" not in fields and "block" not in fields:
                raise self._error(entry, f"{name} has no expression")
            yield self._definition(name, entry, fields, None)

    def _definition(
        self, name: str, entry: yaml.Node, fields: Fields, architectures: tuple[str, ...] | None
    ) -> Definition:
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
        return [
            (self._text(key), value)
            for key, value in self._contents(node, yaml.MappingNode, "names with values")
        ]

    def _fields(self, node: yaml.Node) -> Fields:
        fields = dict(self._pairs(node))
        return dict(self._pairs(fields.pop("<<"))) | fields if "<<" in fields else fields

    def _need(self, node: yaml.Node, key: str) -> yaml.Node:
        if (found := self._fields(node).get(key)) is None:
            raise self._error(node, f"'{key}' is missing")
        return found

    def _items(self, node: yaml.Node) -> list[yaml.Node]:
        return self._contents(node, yaml.SequenceNode, "a list")

    def _contents(self, node: yaml.Node, kind: type, expected: str) -> list[Any]:
        if not isinstance(node, kind):
            raise self._error(node, f"expected {expected}; is this a file of definitions?")
        # Aliases let a small file stand for a huge one.
        self._walked += len(node.value)
        if self._walked > _MOST_ENTRIES:
            raise self._error(node, f"more than {_MOST_ENTRIES:,} entries")
        return list(node.value)

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, "expected text")
        return "" if node.tag.endswith(":null") else str(node.value).strip()

    def _error(self, place: Any, cause: str) -> OptstatError:
        return OptstatError(f"{self._path}:{place.start_mark.line + 1}: {cause}")

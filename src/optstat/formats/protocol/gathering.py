"""Sort the values of protocol lines by table and column, and check that each name keeps its meaning."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from optstat.formats.protocol.blocks import Block
from optstat.formats.protocol.cells import Piece, Place, Reported
from optstat.formats.protocol.lines import VECTOR_DIMENSION
from optstat.model.catalog import STANDARD
from optstat.model.columns import Column, Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry

Faults = dict[int, tuple[Place, str]]  # the first fault of each line that has one, by the line's number


@dataclass
class Gathered:
    """Gathered holds what the lines say about one table.

    `roles` says whether each name is a key, a dimension or a value. `keys` has, for each Block, the numbers
    of its lines and their key fields.
    """

    roles: dict[str, str] = field(default_factory=dict)
    keys: list[tuple[list[int], dict[str, list[Any]]]] = field(default_factory=list)
    columns: dict[str, Reported] = field(default_factory=dict)


class Gathering:
    """A Gathering holds the values of one system's Blocks, by table and column.

    All values of a Piece pass or fail alike, so only its first line is checked, and only that one is listed
    in `faults`. A line is read up to its fault, or up to its Place in `cuts`.
    """

    def __init__(self, declared: Registry, blocks: Sequence[Block], cuts: Mapping[int, Place]) -> None:
        self.declared = declared
        self.columns: dict[str, Column] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, Gathered] = {}
        self.faults: Faults = {}
        accepted: set[Block] = set()
        # The first use of a name decides what it is, so the checks go in the order of the file.
        for place, block, name, content in sorted(_steps(blocks), key=lambda step: step[0]):
            cut = cuts.get(place.line)
            if place.line in self.faults or (cut and place >= cut):
                continue
            try:
                if name is None:
                    self._add_keys(block, content)
                    accepted.add(block)
                elif block in accepted:
                    self._add_piece(self.tables[block.table], name, _before(content, cut))
            except OptstatError as error:
                self.faults[place.line] = place, str(error)

    def _add_keys(self, block: Block, keys: tuple[list[int], dict[str, list[Any]]]) -> None:
        """Add the `keys` of a Block to its table. Raise if the table uses one of its names in another way."""
        table = self.tables.setdefault(block.table, Gathered())
        for role, names in (("key", block.keys), ("dimension", block.dims), ("value", block.values)):
            for name in names:
                _claim(table, name, role)
        table.keys.append(keys)

    def _add_piece(self, table: Gathered, name: str, piece: Piece) -> None:
        """Add a Piece to the column `name`. Raise if it contradicts a declaration or an earlier line."""
        value = piece.values[0]
        column = self._column(name, value)
        dims: tuple[str, ...] = ()
        if isinstance(column, Metric):
            if isinstance(value, list):
                _claim(table, VECTOR_DIMENSION, "dimension")
                if not value:
                    return
                dims = (VECTOR_DIMENSION,)
            dims = tuple(sorted((*dims, *piece.dims)))
            if (earlier := self.dims.setdefault(name, dims)) != dims:
                raise OptstatError(
                    f'"{name}" has the dimensions {list(dims)} here, but {list(earlier)} before'
                )
        table.columns.setdefault(name, Reported(column, dims)).pieces.append(piece)

    def _column(self, name: str, value: object) -> Column:
        """Return the description of the column `name`: a Metric for numbers, or an Info for text.

        If the column is new and the file did not declare it, `value` decides which. Raise if `value` is text
        and the column is a Metric. Also raise if `value` is a number and the column is an Info that the file
        did not declare.
        """
        column = self.columns.get(name)
        is_text = isinstance(value, str)
        if column is None:
            column = self.columns[name] = self.declared.get(name) or _undeclared_column(name, is_text)
        # A declared info field takes numbers too, and keeps them as text.
        if is_text != isinstance(column, Info) and (is_text or name not in self.declared):
            expected = "a number" if isinstance(column, Metric) else "text"
            why = "as it is declared" if name in self.declared else "as it was before"
            raise OptstatError(f'"{name}" must be {expected}, {why}, not {json.dumps(value)[:40]}')
        return column


def _steps(blocks: Sequence[Block]) -> Iterator[tuple[Place, Block, str | None, Any]]:
    """Yield the keys of each Block, under the name None, and then its Pieces, each with its first Place."""
    step = 0
    for block in blocks:
        lines, samples, fields = block.columns()
        yield Place(lines[0], step), block, None, (lines, {name: fields[name] for name in block.keys})
        dims = {name: fields[name] for name in block.dims}
        for name in block.values:
            step += 1
            for piece in _by_type(Piece(step, lines, samples, dims, fields[name])):
                if piece.values[0] is not None:
                    yield Place(piece.lines[0], step), block, name, piece
        step += 1


def _by_type(mixed: Piece) -> Iterator[Piece]:
    """Yield a Piece for each type among the values. Empty lists, which have no dimension, go apart."""
    types = set(map(type, mixed.values))
    if len(types) == 1 and (list not in types or all(mixed.values)):
        yield mixed
        return
    kinds = [None if value == [] else type(value) for value in mixed.values]
    for kind in dict.fromkeys(kinds):
        chosen = [other is kind for other in kinds]
        lines, samples, values = (
            list(compress(whole, chosen)) for whole in (mixed.lines, mixed.samples, mixed.values)
        )
        dims = {name: list(compress(indexes, chosen)) for name, indexes in mixed.dims.items()}
        yield Piece(mixed.step, lines, samples, dims, values)


def _before(piece: Piece, cut: Place | None) -> Piece:
    """Return the Piece of a single line without what stands at `cut` or after it."""
    if cut is None or cut.step != piece.step:
        return piece
    return piece._replace(values=[piece.values[0][: cut.item]])


def _undeclared_column(name: str, is_text: bool) -> Column:
    """Return the declaration to assume for a column that the file uses without declaring it.

    It is a text column (an Info) if `is_text`, and otherwise a Metric that does not vary between runs.
    """
    if not is_text:
        return Metric(name)
    standard = STANDARD.get(name)
    return standard if isinstance(standard, Info) else Info(name)


def _claim(table: Gathered, name: str, role: str) -> None:
    """Record that the table uses the column `name` in a `role`: as a key, a dimension or a value.

    Raise if the table has already used that name in another role.
    """
    if table.roles.setdefault(name, role) != role:
        raise OptstatError(f'"{name}" is both a {table.roles[name]} and a {role} of its table')

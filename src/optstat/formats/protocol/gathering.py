"""Sort the values of protocol lines by table and column, and check that each name keeps its meaning."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

from optstat.formats.protocol.blocks import Block, Piece
from optstat.formats.protocol.cells import Place, Reported
from optstat.formats.protocol.lines import VECTOR_DIMENSION
from optstat.model.catalog import STANDARD
from optstat.model.columns import Column, Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.registry import Registry

Faults = dict[int, tuple[Place, str]]  # the first fault of each line that has one, by the line's number


@dataclass
class Gathered:
    """Gathered holds what the lines say about one table.

    `roles` says whether each name is a key, a dimension or a value. `labels` has, for each Block, the
    numbers of its lines and what they give for each key and dimension.
    """

    roles: dict[str, str] = field(default_factory=dict)
    labels: list[tuple[list[int], dict[str, list[Any]]]] = field(default_factory=list)
    columns: dict[str, Reported] = field(default_factory=dict)


class Gathering:
    """A Gathering holds the values of one system's Blocks, by table and column.

    A Block's values of one column and one type pass or fail alike, so only the first is checked, and only its
    line is listed in `faults`. A line is read up to its fault, or up to its Place in `cuts`.
    """

    def __init__(self, declared: Registry, blocks: Sequence[Block], cuts: Mapping[int, Place]) -> None:
        self.declared = declared
        self.columns: dict[str, Column] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, Gathered] = {}
        self.faults: Faults = {}
        self._accepted: set[Block] = set()
        # The first use of a name decides what it is, so the checks go in the order of the file.
        checks = (check for block in blocks for check in self._checks(block, cuts))
        for place, check in sorted(checks, key=lambda item: item[0]):
            if place.line in self.faults or (place.line in cuts and place >= cuts[place.line]):
                continue
            try:
                check()
            except OptstatError as error:
                self.faults[place.line] = place, str(error)

    def _checks(self, block: Block, cuts: Mapping[int, Place]) -> Iterator[tuple[Place, Callable[[], None]]]:
        """Yield the calls that check and add the parts of a Block, each with the Place where it is due.

        The roles of all names in a line are checked before its values.
        """
        lines, fields = block.labels()
        pieces = block.pieces()
        new_names: dict[int, list[str]] = {}
        for name, piece in pieces.items():
            new_names.setdefault(piece.lines[0], []).append(name)
        first_names = new_names.pop(lines[0], [])
        yield Place(lines[0], block.first_step), partial(self._add_labels, block, first_names, lines, fields)
        for line, names in new_names.items():
            yield Place(line, block.first_step), partial(self._claim_names, block, names)
        for name, mixed in pieces.items():
            for piece in _by_type(mixed):
                if piece.values[0] is not None:
                    place = Place(piece.lines[0], piece.steps[0])
                    yield place, partial(self._add_piece, block, name, _before(piece, cuts.get(place.line)))

    def _claim_names(self, block: Block, values: Sequence[str]) -> None:
        """Raise if the table uses a Block's keys, its dimensions or the columns `values` in another way."""
        if block.table not in self.tables:
            self.tables[block.table] = Gathered()
        for role, names in (("key", block.keys), ("dimension", block.dims), ("value", values)):
            for name in names:
                _claim(self.tables[block.table], name, role)

    def _add_labels(
        self, block: Block, names: Sequence[str], lines: list[int], fields: dict[str, list[Any]]
    ) -> None:
        """Add the labels of a Block to its table. `names` are the columns that its first line has."""
        self._claim_names(block, names)
        self.tables[block.table].labels.append((lines, fields))
        self._accepted.add(block)

    def _add_piece(self, block: Block, name: str, piece: Piece) -> None:
        """Add a Piece to the column `name`. Raise if it contradicts a declaration or an earlier line."""
        if block not in self._accepted:
            return
        table = self.tables[block.table]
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


def _by_type(mixed: Piece) -> Iterator[Piece]:
    """Yield a Piece for each type among the values. Empty lists, which have no dimension, go apart."""
    types = set(map(type, mixed.values))
    if len(types) == 1 and (list not in types or all(mixed.values)):
        yield mixed
        return
    kinds = [None if value == [] else type(value) for value in mixed.values]
    for kind in dict.fromkeys(kinds):
        chosen = [other is kind for other in kinds]
        yield Piece(mixed.dims, *(list(compress(whole, chosen)) for whole in mixed[1:]))


def _before(piece: Piece, cut: Place | None) -> Piece:
    """Return the Piece of a single line. If `cut` is inside its list, the list ends there."""
    if cut is None or cut.step != piece.steps[0] or not cut.item:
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

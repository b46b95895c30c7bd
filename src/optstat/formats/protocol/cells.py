"""Put the values of a reported column in their cells, and find the cells that were given two values."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optstat.formats.protocol.blocks import NO_SAMPLE, Piece
from optstat.formats.protocol.lines import VECTOR_DIMENSION
from optstat.model.columns import Column, Info, Metric
from optstat.model.table import Shape

Integers = NDArray[np.int64]


class Place(NamedTuple):
    """A Place says where a value stands. `step` orders the fields of a line, and `item` those of a list."""

    line: int
    step: int
    item: int = 0


@dataclass
class Cells:
    """Cells holds values of one column, each with the address of its cell and the Place that gave it.

    `address` has an array for the row, for each dimension, and for the sample. `places` has an array for each
    field of Place.
    """

    address: list[Integers]
    places: list[Integers]
    values: NDArray[np.object_]

    def __getitem__(self, chosen: NDArray[Any]) -> "Cells":
        address, places = ([array[chosen] for array in arrays] for arrays in (self.address, self.places))
        return Cells(address, places, self.values[chosen])

    def place(self, position: int) -> Place:
        """Return the Place of the value at `position`."""
        return Place(*(int(array[position]) for array in self.places))

    def first_place(self) -> Place:
        """Return the earliest Place of all."""
        return self.place(int(self.places[0].argmin()))


@dataclass
class Reported:
    """Reported holds all that the lines give for one column of one table, whose dimensions are `dims`."""

    column: Column
    dims: tuple[str, ...]
    pieces: list[Piece] = field(default_factory=list)

    def cells(self, row_of_line: Integers, indexes_of_line: Mapping[str, Integers]) -> Cells:
        """Return every value with its address. A list gives a value for each item, which may be None.

        The arguments give the row, and the index in each dimension, for the number of a line.
        """
        values: list[Any] = []
        counts: list[int] = []
        for piece in self.pieces:
            if isinstance(self.column, Metric) and isinstance(piece.values[0], list):
                values += chain.from_iterable(piece.values)
                counts += map(len, piece.values)
            else:
                is_number_as_text = isinstance(self.column, Info) and not isinstance(piece.values[0], str)
                values += map(json.dumps, piece.values) if is_number_as_text else piece.values
                counts += [1] * len(piece.values)
        lengths = joined([counts])
        lines = joined([piece.lines for piece in self.pieces]).repeat(lengths)
        steps = joined([piece.steps for piece in self.pieces]).repeat(lengths)
        items = np.arange(len(values)) - (lengths.cumsum() - lengths).repeat(lengths)
        address = [row_of_line[lines]]
        for name in self.dims:
            address.append(indexes_of_line[name][lines] + (items if name == VECTOR_DIMENSION else 0))
        if isinstance(self.column, Info):
            address.append(np.full(len(lines), NO_SAMPLE))
        else:
            address.append(joined([piece.samples for piece in self.pieces]).repeat(lengths))
        cells = Cells(address, [lines, steps, items], np.array(values, object))
        if isinstance(self.column, Metric) and self.column.noisy:
            _number_samples(cells)
        return cells


class Conflict(NamedTuple):
    """A Conflict is a value that differs from the one that its cell, in row `row`, was given earlier."""

    place: Place
    value: Any
    earlier_place: Place
    earlier: Any
    row: int


def joined(parts: Sequence[Sequence[int]]) -> Integers:
    """Return several lists of integers as one array."""
    return np.fromiter(chain.from_iterable(parts), np.int64, sum(map(len, parts)))


def sorted_groups(address: Sequence[Integers], *ties: NDArray[Any]) -> tuple[Integers, NDArray[np.bool_]]:
    """Return the order that sorts by `address` and then by `ties`, and where in it a new address starts."""
    order = np.lexsort([*address, *ties][::-1])
    is_first = np.arange(len(order)) == 0
    for array in address:
        is_first[1:] |= np.diff(array[order]) != 0
    return order, is_first


def by_shape(cells: Cells, dims: tuple[str, ...]) -> Iterator[tuple[Shape, Cells]]:
    """Yield the single values and the samples among `cells`, each with their Shape. None is left out."""
    is_given = np.not_equal(cells.values, np.array(None))
    is_single = cells.address[-1] == NO_SAMPLE
    for shape, has_shape in ((Shape("value", dims), is_single), (Shape("sample", dims), ~is_single)):
        if (chosen := is_given & has_shape).any():
            yield shape, cells if chosen.all() else cells[chosen]


def settled(name: str, cells: Cells) -> tuple[Cells, list[Conflict]]:
    """Return the first value of each cell of the column `name`, by address, and the values that differ.

    In the column `status`, `ok` gives way to any other status, and is in conflict with none.
    """
    gives_way = cells.values == "ok" if name == "status" else np.zeros(len(cells.values), bool)
    order, is_first = sorted_groups(cells.address, gives_way, cells.places[0])
    later, first = order[~is_first], order[_starts(is_first)][~is_first]
    differs = (cells.values[later] != cells.values[first]) & ~gives_way[later]
    conflicts = [
        Conflict(
            cells.place(new), cells.values[new], cells.place(old), cells.values[old], cells.address[0][old]
        )
        for new, old in zip(later[differs].tolist(), first[differs].tolist(), strict=True)
    ]
    return cells[order[is_first]], conflicts


def _number_samples(cells: Cells) -> None:
    """Give the values that lack a sample number the numbers from 0 in each cell, in the order of lines."""
    *address, samples = cells.address
    lacking = np.flatnonzero(samples == NO_SAMPLE)
    order, is_first = sorted_groups([array[lacking] for array in address], cells.places[0][lacking])
    samples[lacking[order]] = np.arange(len(order)) - _starts(is_first)


def _starts(is_first: NDArray[np.bool_]) -> Integers:
    """Return, for each position, the position at which its group starts."""
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))

"""Hold lines of values in columns, so that what the lines have in common is looked at only once."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import msgspec

from optstat.formats.protocol.lines import LARGEST_INDEX, Values

NO_SAMPLE = -1
_Index = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_INDEX)]
_Integer = Annotated[int, msgspec.Meta(ge=-LARGEST_INDEX, le=LARGEST_INDEX)]
_Number = _Integer | float | bool | None


class UsualValues(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """UsualValues is a line of values whose types and ranges the JSON decoder can vouch for.

    It must admit nothing that `parse_line` would refuse or change for its type. A line that does not fit may
    still be valid, which is for `parse_line` to say.
    """

    table: str
    key: dict[str, str | _Integer]
    values: dict[str, _Number | str | list[_Number]]
    sample: _Index | None = None
    dims: dict[str, _Index] = {}


class Piece(NamedTuple):
    """A Piece holds values that the lines of a Block give for one column, in the order of the lines.

    Each value has the number of its line, its step, and its sample or NO_SAMPLE. Steps order the fields of
    one line. `dims` names the dimensions in which the lines give an index.
    """

    dims: tuple[str, ...]
    lines: list[int]
    steps: list[int]
    samples: list[int]
    values: list[Any]


@dataclass(eq=False)
class Block:
    """A Block holds lines that name the same table, and the same fields in `key` and `dims`.

    Its lines may give values for different columns. Their steps start after `first_step`, so that the rest of
    a line can follow in a second Block.
    """

    table: str
    keys: tuple[str, ...]
    dims: tuple[str, ...]
    first_step: int = 0
    # These lists are flat, because an object for each line or value would take most of the time.
    _labels: list[Any] = field(default_factory=list)
    _values: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def of(cls, number: int, line: Values | UsualValues, first_step: int = 0) -> Self:
        """Return a Block of one line."""
        block = cls(line.table, tuple(line.key), tuple(line.dims), first_step)
        block.append(number, line)
        return block

    def append(self, number: int, line: Values | UsualValues) -> bool:
        """Add a later line that has the Block's keys and dimensions. Return whether it has a new column."""
        self._labels += [number, *line.key.values(), *line.dims.values()]
        sample = NO_SAMPLE if line.sample is None else line.sample
        columns, step = self._values, self.first_step
        known = len(columns)
        for name, value in line.values.items():
            step += 1
            columns[name].extend((number, step, sample, value))
        return len(columns) > known

    def labels(self) -> tuple[list[int], dict[str, list[Any]]]:
        """Return the numbers of the lines, and what they give for each key and each dimension."""
        names = (*self.keys, *self.dims)
        numbers, *fields = (self._labels[start :: 1 + len(names)] for start in range(1 + len(names)))
        return numbers, dict(zip(names, fields, strict=True))

    def pieces(self) -> dict[str, Piece]:
        """Return all values of each column, in the order in which the columns first come."""
        return {
            name: Piece(self.dims, items[0::4], items[1::4], items[2::4], items[3::4])
            for name, items in self._values.items()
        }


Blocks = dict[tuple[str | None, ...], Block]  # by the table, the keys and the dimensions


def add_line(blocks: Blocks, number: int, line: Values | UsualValues) -> bool:
    """Add a later line to the Block that it fits, or to a new one. Return whether it brings new names."""
    layout = (line.table, *line.key, None, *line.dims)
    if block := blocks.get(layout):
        return block.append(number, line)
    blocks[layout] = Block.of(number, line)
    return True

"""Hold lines of values in columns, so that what the lines have in common is looked at only once."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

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


@dataclass(eq=False)
class Block:
    """A Block holds lines that name the same table, and the same fields in `key`, `dims` and `values`.

    `items` has the lines one after another, each as its number, its sample or NO_SAMPLE, and then what it
    gives for those fields. The numbers rise.
    """

    table: str
    keys: tuple[str, ...]
    dims: tuple[str, ...]
    values: tuple[str, ...]
    items: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, number: int, line: Values) -> Self:
        """Return a Block of one line."""
        block = cls(line.table, tuple(line.key), tuple(line.dims), tuple(line.values))
        block.append(number, line)
        return block

    def append(self, number: int, line: Values | UsualValues) -> None:
        """Add a line that has the Block's fields, in the Block's order."""
        sample = NO_SAMPLE if line.sample is None else line.sample
        self.items += [number, sample, *line.key.values(), *line.dims.values(), *line.values.values()]

    def columns(self) -> tuple[list[int], list[int], dict[str, list[Any]]]:
        """Return the numbers of the lines, their samples, and what they give for each field."""
        names = (*self.keys, *self.dims, *self.values)
        width = 2 + len(names)
        numbers, samples, *fields = (self.items[start::width] for start in range(width))
        return numbers, samples, dict(zip(names, fields, strict=True))

"""Turn paired rows of the table of functions into plain records, by which their code can be looked up."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.kinds import PAIRED_BY
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.catalog import CODE_SIZE


@dataclass(frozen=True)
class FunctionRow:
    """A FunctionRow has the module, the name and the size of one function in the base and in the head.

    A side that lacks the function has None for its size, and the module and the name of the other side.
    """

    modules: tuple[str, str]
    names: tuple[str, str]
    sizes: tuple[int | None, int | None]
    same_code: bool | None  # None if that is unknown
    paired_by: str | None = None  # what the two have in common, if not their name

    @property
    def module(self) -> str:
        """The name of the function's module in the head. Reports show this name, and not the base's."""
        return self.modules[1]

    @property
    def name(self) -> str:
        """The function's symbol in the head. Reports show this name, and not the base's."""
        return self.names[1]

    @property
    def is_one_sided(self) -> bool:
        """Whether the function was added or removed."""
        return None in self.sizes

    @property
    def change(self) -> int:
        """The number of bytes by which the function grew, which is negative if it shrank."""
        return (self.sizes[1] or 0) - (self.sizes[0] or 0)


def function_rows(pairing: Pairing, pairs: pl.DataFrame) -> Iterator[FunctionRow]:
    """Yield the module, name and size of a function in the base and the head, for each row of `pairs`.

    `pairing` matches the functions of two runs, and `pairs` is a selection of the rows of `pairing.pairs`.
    """
    base, head = (
        pl.DataFrame([table.info(name).gather(pairs[row]) for name in ("module", "name", CODE_SIZE)]).rows()
        for table, row in ((pairing.base, BASE_ROW), (pairing.head, HEAD_ROW))
    )
    for (old_module, old_name, old_size), (new_module, new_name, new_size), same_code, way in zip(
        base, head, pairs["same_code"], pairing.renaming(pairs)[PAIRED_BY], strict=True
    ):
        yield FunctionRow(
            (str(old_module or new_module), str(new_module or old_module)),
            (str(old_name or new_name), str(new_name or old_name)),
            (old_size, new_size),
            same_code,
            way,
        )

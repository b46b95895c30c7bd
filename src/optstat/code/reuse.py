"""Remember the binaries that one command has read, so that it does no work twice for a similar input."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from optstat.code.analysis import Analysis
    from optstat.code.module import Module
    from optstat.code.parsing import Parsed


@dataclass
class Memory:
    """A Memory holds what a later input, or a later step of the command, may need again."""

    parsed: "list[Parsed]" = field(default_factory=list)  # the last two linked files
    analysis: "Analysis | None" = None  # that of the last linked file
    objects: "dict[Hashable, list[Module]]" = field(default_factory=dict)  # by their names and contents
    demangled: "pl.DataFrame | None" = None  # the `text` of each `name`


_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)


@contextmanager
def reusing_work() -> Iterator[None]:
    """Keep a Memory while the block runs. The files that are read in it must not change meanwhile."""
    token = _memory.set(_memory.get() or Memory())
    try:
        yield
    finally:
        _memory.reset(token)


def memory() -> Memory:
    """Return the Memory of the enclosing `reusing_work`. Outside one, each call gives a new, empty Memory."""
    return _memory.get() or Memory()

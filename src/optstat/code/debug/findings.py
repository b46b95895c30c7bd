"""Define what is asked of debug information, and what it answers, whatever its format."""

from dataclasses import dataclass, field
from typing import NamedTuple

from optstat.code.containers.image import Symbol
from optstat.code.debug.paths import SourceFile


class DamagedDebugError(Exception):
    """A DamagedDebugError says that debug information cannot be read. The message says why."""


class Wanted(NamedTuple):
    """A Wanted is a piece of code or a variable whose source is asked for."""

    address: int
    size: int
    symbols: tuple[Symbol, ...]


class Origin(NamedTuple):
    """An Origin is the file in which something is written, and the file that was compiled to give it."""

    file: SourceFile | None = None
    unit: SourceFile | None = None
    type_arguments: str | None = None  # Those of a Rust function, such as `<u8>`, if its symbol lacks them.


class Share(NamedTuple):
    """A Share is the code that one inlined function has in one piece."""

    piece: int
    name: str
    file: SourceFile | None
    size: int  # Only the bytes that belong to no call that was in turn inlined into this function.
    calls: int


@dataclass(frozen=True)
class Findings:
    """A Findings has the Origin of each piece of code and of each variable that was asked for."""

    code: list[Origin]
    variables: list[Origin]
    directories: list[str] = field(default_factory=list)  # The compile directory of every unit.
    inlined: list[Share] = field(default_factory=list)
    described: list[int] = field(default_factory=list)  # The pieces of which it is known what they inline.
    warnings: list[str] = field(default_factory=list)

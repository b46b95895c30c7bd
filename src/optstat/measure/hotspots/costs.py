"""Define the places to which a profile charges its costs."""

from collections import Counter
from dataclasses import dataclass, field

PROJECT, OUTSIDE = "project", "outside"


@dataclass(frozen=True)
class Place:
    """A Place is a function in a binary, or all of a binary's code that has no symbol."""

    binary: str  # a file's name, or a name in brackets such as [kernel]
    function: str | None
    origin: str | None = field(compare=False)  # None if it cannot be told


Costs = Counter[Place]  # ns or instructions

NOT_SAMPLED = Place("[not sampled]", None, None)

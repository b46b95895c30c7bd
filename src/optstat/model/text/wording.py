"""Build the phrases that warnings and reports share."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

SHORT_ID = 12  # the digits of a commit's id that people are shown


class _Warned(Protocol):
    """A _Warned is anything with a name and warnings. It stands for Run, whose import would load Polars."""

    @property
    def name(self) -> str: ...

    @property
    def warnings(self) -> list[str]: ...


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the right number, such as `1 function` or `1,024 passes`."""
    if count == 1:
        return f"{count:,} {noun}"
    ending = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def some_of(names: Iterable[str], limit: int = 3) -> str:
    """Return the first `limit` names and a count of the rest, such as `a, b, c and 4 more`."""
    listed = list(names)
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def numbered(names: Sequence[str]) -> list[str]:
    """Return the names in their order, with a number added to each repeat: `u.o`, `u.o#2`, `u.o#3`."""
    taken = set(names)
    seen = Counter[str]()
    unique = []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique


def warnings_of(runs: Sequence[_Warned]) -> list[str]:
    """Return the warnings of all the Runs in one list.

    If there are several Runs, each warning starts with its Run's name.
    """
    return [f"{run.name}: {text}" if len(runs) > 1 else text for run in runs for text in run.warnings]


def natural_key(name: str) -> list[tuple[str, int]]:
    """Return a key that sorts names with their numbers taken by value, so that `r2` comes before `r10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]{0,99})", name)]

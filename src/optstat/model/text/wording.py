"""Phrases that warnings and reports share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol


class _Warned(Protocol):
    """A Run, as far as its warnings go. Importing the class itself would load Polars."""

    @property
    def name(self) -> str: ...

    @property
    def warnings(self) -> list[str]: ...


def counted(count: int, noun: str) -> str:
    """`1 function`, `1,024 functions`, `2 passes`."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{ending}"


def some_of(names: Iterable[str], limit: int = 3) -> str:
    """`a, b, c and 4 more`."""
    listed = list(names)
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def numbered(names: Sequence[str]) -> list[str]:
    """`u.o`, `u.o#2`, ... for a name that repeats."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}#{seen[name]}" in taken:
            seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result


def warnings_of(runs: Sequence[_Warned]) -> list[str]:
    """The warnings of all runs, each under its run's name where there are several."""
    return [f"{run.name}: {text}" if len(runs) > 1 else text for run in runs for text in run.warnings]

"""The phrases that the sentences on causes have in common."""

from collections.abc import Sequence

from optstat.code.functions.debug_names import qualified_name
from optstat.code.functions.names import demangled, without_brackets
from optstat.code.source.disassembly import Instruction

_LONGEST_NAME = 40
_OTHER_LENGTH = 1.15  # A smaller ratio of the mean lengths of instructions is not told.


def quoted(symbol: str) -> str:
    """Return a symbol's demangled name in backticks. A long one loses its (...) and <...> parts."""
    name = demangled(symbol) or symbol
    return f"`{name if len(name) <= _LONGEST_NAME else without_brackets(name)}`"


def quoted_template(symbol: str) -> str:
    """Return a symbol's name in backticks as all instances of its template and all its overloads have it."""
    return f"`{qualified_name(symbol)}`"


def went(before: int, after: int) -> str:
    """Return two counts as `went 3 → 1,200`."""
    return f"went {before:,} → {after:,}"


def count_and_length(old: Sequence[Instruction], new: Sequence[Instruction]) -> str:
    """Return how some instructions differ, as `went 3 → 5`, `are longer`, or `went 3 → 5 and are longer`."""
    facts = [went(len(old), len(new))] if len(old) != len(new) else []
    if old and new:
        before, after = (sum(each.size for each in found) / len(found) for found in (old, new))
        if not facts or max(before, after) >= _OTHER_LENGTH * min(before, after):
            facts.append(f"are {'longer' if after > before else 'shorter'}")
    return " and ".join(facts)


def in_bytes(change: int) -> str:
    """Return a change of size with its sign, such as `+1,024 bytes` or `-1 byte`."""
    if change == 0:
        return "0 bytes"
    return f"{change:+,} {'byte' if abs(change) == 1 else 'bytes'}"


def with_bytes(sentence: str, change: int | None) -> str:
    """Return a sentence followed by a change of size, or by a note that the change is unknown."""
    return (
        f"{sentence}; without debug information its bytes cannot be counted"
        if change is None
        else f"{sentence}: {in_bytes(change)}"
    )


def times(count: int) -> str:
    """Return a count as `once`, `twice` or `3 times`."""
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def now_or_no_longer(is_in_head: bool) -> str:
    """Return `now` for something that only the head has, and `no longer` for what only the base has."""
    return "now" if is_in_head else "no longer"

"""Find a smallest set of flags that makes a change."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from optstat.measure.compilers.flags import with_their_values

Flag = tuple[str, ...]  # with its value, where that is a word of its own
Item = TypeVar("Item")
_NOT_FOR_USERS = "-funroll-completely-grow-size"  # gcc lists it, and warns if it is given
_OPTION = re.compile(r"(?m)^\s+(-\S+)[ \t]+(\S.*?)\s*$")


@dataclass(frozen=True)
class FlagChange:
    """The flags of one option that the head has in place of the base's."""

    old: tuple[Flag, ...]
    new: tuple[Flag, ...]

    @property
    def is_level(self) -> bool:
        return _option_of((self.new or self.old)[0]) == "-O"

    @property
    def spelled(self) -> list[str]:
        return [
            " ".join(flag)
            for flag in [f for f in self.new if f not in self.old]
            or [f for f in self.old if f not in self.new]
            or self.new
        ]


def changes_between(base: Sequence[str], head: Sequence[str]) -> list[FlagChange]:
    """-O2 to -O3 is one change: dropping the first alone would mean -O0."""
    old, new = with_their_values(base), with_their_values(head)
    options = dict.fromkeys(map(_option_of, (*new, *old)))
    found = (
        FlagChange(*(tuple(f for f in side if _option_of(f) == option) for side in (old, new)))
        for option in options
    )
    return [change for change in found if change.old != change.new]


def applied(base: Sequence[str], head: Sequence[str], changes: Sequence[FlagChange]) -> tuple[str, ...]:
    """The base's flags with some changes, in the head's order, since a later flag may override another."""
    changed = {_option_of((change.new or change.old)[0]) for change in changes}
    order = {_option_of(flag): place for place, flag in enumerate(with_their_values(head))}
    kept = [flag for flag in with_their_values(base) if _option_of(flag) not in changed]
    for flag in (flag for change in changes for flag in change.new):
        own = order.get(_option_of(flag), len(order))
        later = (place for place, other in enumerate(kept) if order.get(_option_of(other), -1) > own)
        kept.insert(next(later, len(kept)), flag)
    return tuple(word for flag in kept for word in flag)


def implied_changes(before: str, after: str) -> list[FlagChange]:
    """From what `gcc -Q --help=optimizers --help=params` prints for two levels."""
    old, new = dict(_OPTION.findall(before)), dict(_OPTION.findall(after))
    flags = []
    for option, value in new.items():
        if (
            option == _NOT_FOR_USERS
            or old.get(option) == value
            or not re.fullmatch(r"\[(en|dis)abled\]|[\w:.-]+", value)
        ):
            continue
        if value.startswith("["):
            flags.append(
                option if value == "[enabled]" else re.sub("^-f", "-fno-", option).replace("no-no-", "")
            )
        elif "=" in option:
            flags.append(f"{option.rpartition('=')[0]}={value}")
    return [FlagChange((), ((flag,),)) for flag in flags]


def smallest_set(items: Sequence[Item], is_enough: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """All the items are known to be enough. A single cause takes log2(n) tests and one more."""
    rest = list(items)
    while len(rest) > 1:
        half = rest[: len(rest) // 2]
        rest = half if is_enough(half) else rest[len(half) :]
    if is_enough(rest):
        return rest

    def needed(given: list[Item], candidates: list[Item], is_new: bool) -> list[Item]:
        """Junker's QuickXplain."""
        if is_new and is_enough(given):
            return []
        if len(candidates) == 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        late = needed(given + first, second, True)
        return needed(given + late, first, bool(late)) + late

    found = needed([], list(items), False)
    # That holds only if more flags never do less, which a compiler does not promise.
    found = found if is_enough(found) else list(items)
    for item in list(found):
        if len(found) > 1 and is_enough(fewer := [other for other in found if other is not item]):
            found = fewer
    return found


def _option_of(flag: Flag) -> str:
    text = " ".join(flag).replace("--param ", "--param=")
    if text.startswith("-O"):
        return "-O"
    if text.startswith(("-fsanitize=", "-fplugin", "-fpass-plugin", "-Wl,", "-Wa,")):
        return text
    name = text.rpartition("=")[0] if text.startswith("--param") else text.partition("=")[0]
    return re.sub(r"^(-[fmW])no-", r"\1", re.sub(r"^(-f(no-)?stack-protector)-\w+", r"\1", name))

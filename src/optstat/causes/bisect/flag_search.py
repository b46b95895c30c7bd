"""Split the difference of two command lines into single changes, and find a smallest set that is enough.

An *option* is what a flag sets. `-finline` and `-fno-inline` set one option, and so do all -O levels.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from optstat.measure.compilers.flags import with_their_values

Flag = tuple[str, ...]  # a flag, followed by its value where that is a word of its own
Item = TypeVar("Item")

_NOT_FOR_USERS = "-funroll-completely-grow-size"  # gcc lists it, but warns if it is given.
_LISTED_OPTION = re.compile(r"(?m)^\s+(-\S+)[ \t]+(\S.*?)\s*$")
_LISTED_VALUE = re.compile(r"\[(en|dis)abled\]|[\w:.-]+")
_ADDITIVE = ("-fsanitize=", "-fplugin", "-fpass-plugin", "-Wl,", "-Wa,")  # A later one replaces no earlier.


@dataclass(frozen=True)
class FlagChange:
    """A FlagChange has the flags for one option in the base and in the head. One of the two may be empty."""

    old: tuple[Flag, ...]
    new: tuple[Flag, ...]

    @property
    def option(self) -> str:
        return _option_of((self.new or self.old)[0])

    @property
    def is_level(self) -> bool:
        """Whether the option is the optimisation level, as in -O2."""
        return self.option == "-O"

    @property
    def only_removes(self) -> bool:
        """Whether the head drops a flag of this option and adds none."""
        return set(self.new) < set(self.old)

    @property
    def spelled(self) -> list[str]:
        """Return the flags to print for this change to a compiler option, such as `["-O3"]` for -O2 to -O3.

        Return the flags that the head adds. If it adds none, return the flags that it drops. If it neither
        adds nor drops any, return all of the head's flags for this option.
        """
        added = [flag for flag in self.new if flag not in self.old]
        dropped = [flag for flag in self.old if flag not in self.new]
        return [" ".join(flag) for flag in added or dropped or self.new]


def changes_between(base: Sequence[str], head: Sequence[str]) -> list[FlagChange]:
    """Return a FlagChange for each compiler option that two command lines set differently.

    Flags that override each other set the same option. So going from -O2 to -O3 is a single change, and not a
    removal and an addition: a search that tried the removal alone would compile at -O0.
    """
    old, new = with_their_values(base), with_their_values(head)
    changes = (
        FlagChange(*(tuple(flag for flag in side if _option_of(flag) == option) for side in (old, new)))
        for option in dict.fromkeys(map(_option_of, (*new, *old)))
    )
    return [change for change in changes if change.old != change.new]


def applied(base: Sequence[str], head: Sequence[str], changes: Sequence[FlagChange]) -> tuple[str, ...]:
    """Return the compiler flags `base`, with the options in `changes` set as the flags `head` set them.

    Each new flag is inserted so that it keeps the order that it has in `head`, because a later flag may
    override an earlier one.
    """
    changed = {change.option for change in changes}
    order = {_option_of(flag): place for place, flag in enumerate(with_their_values(head))}
    flags = [flag for flag in with_their_values(base) if _option_of(flag) not in changed]
    for flag in (flag for change in changes for flag in change.new):
        place_in_head = order.get(_option_of(flag), len(order))
        later = (
            place for place, other in enumerate(flags) if order.get(_option_of(other), -1) > place_in_head
        )
        flags.insert(next(later, len(flags)), flag)
    return tuple(word for flag in flags for word in flag)


def implied_changes(before: str, after: str) -> list[FlagChange]:
    """Return the individual flags by which one optimisation level of gcc differs from another.

    `before` and `after` are what `gcc -Q --help=optimizers --help=params` prints at the two levels. Each
    FlagChange adds one flag, which gives one option the value that it has in `after`.
    """
    old, new = dict(_LISTED_OPTION.findall(before)), dict(_LISTED_OPTION.findall(after))
    flags = []
    for option, value in new.items():
        if option == _NOT_FOR_USERS or old.get(option) == value or not _LISTED_VALUE.fullmatch(value):
            continue
        if value == "[enabled]":
            flags.append(option)
        elif value == "[disabled]":
            flags.append(re.sub("^-f", "-fno-", option).replace("no-no-", ""))
        elif "=" in option:
            flags.append(f"{option.rpartition('=')[0]}={value}")
    return [FlagChange((), ((flag,),)) for flag in flags]


def smallest_set(items: Sequence[Item], is_enough: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """Return a small subset of `items` for which `is_enough` is true, by dropping unneeded items.

    `is_enough` must be true for all the items together. A single item that suffices is looked for first, by
    binary search. The subset is not always the smallest possible.
    """
    rest = list(items)
    while len(rest) > 1:
        half = rest[: len(rest) // 2]
        rest = half if is_enough(half) else rest[len(half) :]
    if is_enough(rest):
        return rest

    def needed(given: list[Item], candidates: list[Item], is_untested: bool) -> list[Item]:
        """Return a minimal subset of `candidates` that satisfies `is_enough` when it is added to `given`.

        `is_untested` says that `given` alone may already suffice, so that is tested first. This is Junker's
        QuickXplain algorithm.
        """
        if is_untested and is_enough(given):
            return []
        if len(candidates) == 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        from_second = needed(given + first, second, True)
        return needed(given + from_second, first, bool(from_second)) + from_second

    chosen = needed([], list(items), False)
    # QuickXplain is right only if more flags never do less, which a compiler does not promise.
    if not is_enough(chosen):
        chosen = list(items)
    for item in list(chosen):
        if len(chosen) > 1 and is_enough(fewer := [other for other in chosen if other is not item]):
            chosen = fewer
    return chosen


def _option_of(flag: Flag) -> str:
    """Return the option that a flag sets, which is equal for flags that override each other."""
    text = " ".join(flag).replace("--param ", "--param=")
    if text.startswith("-O"):
        return "-O"
    if text.startswith(_ADDITIVE):
        return text
    name = text.rpartition("=")[0] if text.startswith("--param") else text.partition("=")[0]
    name = re.sub(r"^(-f(no-)?stack-protector)-\w+", r"\1", name)
    return re.sub(r"^(-[fmW])no-", r"\1", name)

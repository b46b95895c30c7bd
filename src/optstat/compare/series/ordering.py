"""Put the inputs of a history in the order in which they were made, or say that it cannot be told."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise, takewhile
from typing import NamedTuple

from optstat.compare.series.dates import orders_by_date
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.wording import natural_key, some_of

_SORTED_BY_CHANCE = 4  # So few names may well be in the order of the alphabet because the user meant it.
_TO_KEEP = "--order given keeps the order"


class Ordering(NamedTuple):
    """An Ordering has the `positions` of the inputs, oldest first, and `warnings` on how they were found."""

    positions: list[int]
    warnings: list[str]


def ordering(runs: Sequence[Run], names: Sequence[str], order: str | None, *, is_listing: bool) -> Ordering:
    """Decide the order of Runs in a history, and return their indexes, oldest first, with any warnings.

    `names` has each Run's path or name. `order` is "given" to keep the order, or "name" or "time" to sort by
    that.

    If `order` is None, the given order is kept unless it seems accidental, as when a shell wildcard puts
    `v10` before `v2`. The order is then inferred from dates or numbers in the names, or recorded times.
    `is_listing` says that the Runs are the contents of a folder, whose order is always accidental.
    """
    given, times = list(range(len(runs))), [_time_of(run) for run in runs]
    by_name = sorted(given, key=lambda position: natural_key(names[position]))
    if order is not None:
        return Ordering(_as_asked(order, by_name, times, names), [])
    if len(runs) < 2:
        return Ordering(given, [])
    measured_at = [meta_of(run).position for run in runs]
    if is_listing and len(set(measured_at)) == len(runs):  # They were measured together, in a given order.
        return Ordering(sorted(given, key=measured_at.__getitem__), [])
    by_time = _by_time(given, times) if len({*times} - {None}) == len(runs) else None
    is_from_wildcard = not is_listing and _is_sorted_as_text(names)
    by_dates = orders_by_date(names)
    if (is_listing or is_from_wildcard) and by_dates not in ([], [by_name]):
        if len(by_dates) > 1 and by_time is None:
            positions = by_name if is_listing else given
            return Ordering(positions, [_cannot_tell([names[position] for position in positions])])
        positions, clue = by_dates[0], "the dates in their names"
        if len(by_dates) > 1 and by_time is not None:
            positions, clue = by_time, "their recorded times"
        notes = [f"the inputs are taken in the order of {clue}; {_TO_KEEP}"]
        if is_listing or positions == given:
            notes = []
        return Ordering(positions, [*notes, *_contradictions(positions, times, names)])
    if _are_numbered(names):
        if is_listing:
            return Ordering(by_name, _contradictions(by_name, times, names))
        if is_from_wildcard and given not in (by_name, by_time):
            if given == by_name[::-1] and by_time != by_name:  # `r10 r9` may be meant as the way back.
                return Ordering(given, doubts_on_order(runs, names))
            note = (
                f"in the order given 10 comes before 2, so the inputs are taken by their numbers; {_TO_KEEP}"
            )
            return Ordering(by_name, [note, *_contradictions(by_name, times, names)])
    elif is_listing or (is_from_wildcard and len(runs) > _SORTED_BY_CHANCE):
        if by_time is not None:
            note = f"the inputs are taken in the order of their recorded times; {_TO_KEEP}"
            return Ordering(by_time, [] if is_listing or by_time == given else [note])
        positions = by_name if is_listing else given
        return Ordering(positions, [_cannot_tell([names[position] for position in positions])])
    return Ordering(given, _contradictions(given, times, names))


def doubts_on_order(runs: Sequence[Run], names: Sequence[str]) -> list[str]:
    """Return warnings if the `names` or recorded times of Runs suggest that they are not oldest first."""
    by_dates = orders_by_date(names)
    if by_dates and _is_sorted_as_text(names) and list(range(len(names))) not in by_dates:
        return ["the inputs are taken in the order given, which is not that of the dates in their names"]
    if _are_numbered(names) and _is_sorted_as_text(names) and list(names) != sorted(names, key=natural_key):
        return [
            "the inputs are taken in the order given, in which 10 comes before 2; --order name sorts them"
        ]
    return _contradictions(list(range(len(runs))), [_time_of(run) for run in runs], names)


def _cannot_tell(names: Sequence[str]) -> str:
    """Return the warning that the true order of the inputs is unknown. `names` are in the order taken."""
    return (
        f"cannot tell the order of the inputs from their names or times, so it is taken as {some_of(names)}; "
        "list them oldest first, with --order given"
    )


def _as_asked(
    order: str, by_name: list[int], times: list[datetime | None], names: Sequence[str]
) -> list[int]:
    """Return the indexes of the inputs, sorted as `order` says: "given", "name" or "time".

    `names` and `times` have each input's name and recorded time, and `by_name` has the indexes already sorted
    by name. Raise if `order` is unknown, or if it is "time" and some input's time is None.
    """
    if order not in ("given", "name", "time"):
        raise OptstatError(f"the order must be given, name or time, not {order!r}")
    if order != "time":
        return by_name if order == "name" else sorted(by_name)
    if timeless := [name for name, time in zip(names, times, strict=True) if time is None]:
        raise OptstatError(f"--order time: no time is recorded in {some_of(timeless)}")
    return _by_time(sorted(by_name), times)


def _by_time(positions: list[int], times: list[datetime | None]) -> list[int]:
    """Sort `positions`, which are indexes into `times`, from the oldest time to the newest.

    An index whose time is None is dropped. Equal times keep their order.
    """
    known = {position: time for position in positions if (time := times[position])}
    return sorted(known, key=known.__getitem__)


def _contradictions(positions: list[int], times: list[datetime | None], names: Sequence[str]) -> list[str]:
    """Return a list with one warning if the inputs are not in order of time, and otherwise an empty list.

    `positions` is the order to check, as indexes into `times` and `names`. Inputs whose time is None are
    ignored.
    """
    known = [(time, names[position]) for position in positions if (time := times[position])]
    for (first_time, first), (second_time, second) in pairwise(known):
        if second_time < first_time:
            return [
                f"{second} comes after {first}, but was recorded before it; if the order is wrong, "
                "pass --order time, and if it is right, --order given"
            ]
    return []


def _time_of(run: Run) -> datetime | None:
    """Return the time at which a Run was measured, or None if it records no valid ISO 8601 time.

    A time without a zone is taken as UTC.
    """
    try:
        time = datetime.fromisoformat(meta_of(run).time or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _are_numbered(names: Sequence[str]) -> bool:
    """Return whether numbers tell the names apart, as in `v1.9` and `v1.10`, or `9-fe3a` and `10-0b1c`."""
    if len(set(names)) == len(names) and len({re.sub(r"[0-9]+", "0", name) for name in names}) == 1:
        return True
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    shared = len("".join(letters[0] for letters in alike).rstrip("0123456789"))
    numbers = [re.match(r"[0-9]+(?:[-._T:][0-9]+)*(?![0-9A-Za-z])", name[shared:]) for name in names]
    return len({number[0] for number in numbers if number}) == len(names)


def _is_sorted_as_text(names: Sequence[str]) -> bool:
    """Return whether names are in the order of a shell's wildcard, which may ignore case and punctuation."""
    letters = [re.sub(r"[\W_]", "", name).casefold() for name in names]
    return list(names) == sorted(names) or letters == sorted(letters)

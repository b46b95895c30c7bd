"""Read the dates in file names whose year comes last, and which therefore do not sort by their numbers."""

import re
from collections.abc import Sequence
from datetime import datetime

from optstat.model.text.wording import natural_key

_PART = r"(?:\d\d?|[A-Za-z]{3,9})"  # a day, or a month as a number or a word
_DAY_OR_MONTH_FIRST = ("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y", "%d-%B-%Y", "%B-%d-%Y")
# Each pattern for a date maps to the ways of reading it, with `-` for any separator. Where the year may come
# first, that reading is listed too, so that such names are not taken for certain to mean another.
_READINGS = {
    rf"{_PART}[-._ ]{_PART}[-._ ](?:19|20)\d\d": _DAY_OR_MONTH_FIRST,
    r"\d\d[-_]\d\d[-_]\d\d": ("%y-%m-%d", "%d-%m-%y", "%m-%d-%y"),
    r"\d\d\.\d\d\.\d\d": ("%y-%m-%d", "%d-%m-%y"),
    r"\d{4}20\d\d": ("%d%m%Y", "%m%d%Y"),
    r"\d\d[-._](?:19|20)\d\d": ("%m-%Y",),
}


def orders_by_date(names: Sequence[str]) -> list[list[int]]:
    """Return each order, as indexes into `names` from oldest to newest, that dates in the names could mean.

    `27-01-2026` can be read in only one way, but `01-02-2026` may have the day or the month first, so there
    may be several orders. The list is empty unless all the names have a date after the same prefix, and the
    year may be its last part. Names of one date are sorted by what follows it.
    """
    for pattern, readings in _READINGS.items():
        searched = [re.search(rf"(?<![0-9]){pattern}(?![0-9])", name) for name in names]
        matches = [match for match in searched if match]
        if len(matches) < len(names) or len({match.string[: match.start()] for match in matches}) != 1:
            continue
        if re.search(r"(19|20)\d\d[-._ T\d]*$", names[0][: matches[0].start()]):
            continue  # The match is the end of a date whose year comes first, or the time after it.
        orders = []
        for reading in readings:
            try:
                dates = [datetime.strptime(re.sub(r"[._ ]", "-", match[0]), reading) for match in matches]
            except ValueError:
                continue
            keys = [(date, natural_key(name)) for date, name in zip(dates, names, strict=True)]
            if (order := sorted(range(len(names)), key=keys.__getitem__)) not in orders:
                orders.append(order)
        if orders:
            return orders
    return []

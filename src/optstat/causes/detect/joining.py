"""Join the causes of one function that say the same, so that each takes one sentence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from optstat.causes.detect.ledger import Cause
from optstat.causes.detect.phrases import with_bytes
from optstat.model.text.wording import some_of


def joined(causes: Sequence[Cause], small: float) -> list[Cause]:
    """Return the causes with those of one finding joined, then those under `small` bytes with one plural."""

    def plural_if_small(cause: Cause) -> object:
        is_small = cause.bytes and abs(cause.bytes) < small
        return (cause.kind, cause.plural) if cause.plural and is_small else None

    once = _grouped(causes, lambda cause: cause.finding if cause.bytes is not None else None, _as_one_finding)
    return _grouped(once, plural_if_small, _as_one_plural)


def _grouped(
    causes: Sequence[Cause], key_of: Callable[[Cause], object], join: Callable[[list[Cause]], str]
) -> list[Cause]:
    """Return one Cause for all that have the same key, unless that is None. `join` words its statement."""
    groups: dict[object, list[Cause]] = defaultdict(list)
    for cause in sorted(causes, key=lambda cause: -abs(cause.bytes or 0)):
        groups[key_of(cause) or cause].append(cause)
    kept = []
    for group in groups.values():
        change = sum(cause.bytes or 0 for cause in group)
        if len(group) > 1:
            group[0] = replace(group[0], sentence=f"{with_bytes(join(group), change)} in all", bytes=change)
        kept.append(group[0])
    return kept


def _as_one_finding(causes: list[Cause]) -> str:
    """Return one statement for the same finding in several inlined copies, or instances of a template."""
    finding = causes[0].finding or ""
    statements = {cause.statement for cause in causes}
    statement = statements.pop() if len(statements) == 1 and causes[0].statement else _capitalised(finding)
    return f"{statement}, in {len(causes)} instances"


def _as_one_plural(causes: list[Cause]) -> str:
    """Return one statement for causes with the same plural, as "It now inlines `a`, `b` and 3 more"."""
    subjects = dict.fromkeys(cause.subject for cause in causes)
    return _capitalised((causes[0].plural or "").replace("{}", some_of(subjects)))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]

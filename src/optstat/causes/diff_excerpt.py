"""Shorten a long diff of machine code to the lines that show why the code changed."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from optstat.causes.code_diff import GAP, DiffLine
from optstat.causes.detect.ledger import Cause

_CONTEXT_LINES = 2


def excerpt(lines: Sequence[DiffLine], causes: Sequence[Cause], most: int) -> tuple[list[DiffLine], int]:
    """Return at most `most` of the lines of a diff, in their order, and the number that are left out.

    The changes that the `causes` claim are chosen first, in the order of the causes. Next come other changes,
    and last those that are only of registers. A GAP stands wherever lines are left out between two others.
    """
    if len(lines) <= most:
        return list(lines), 0
    chosen: set[int] = set()
    stretches = 0  # Each takes one more line, for the gap before it.
    for place in _changes_by_interest(lines, causes):
        window = range(max(place - _CONTEXT_LINES, 0), min(place + _CONTEXT_LINES + 1, len(lines)))
        touched = groupby(range(window.start - 1, window.stop + 1), key=chosen.__contains__)
        stretches += 1 - sum(is_chosen for is_chosen, _ in touched)
        if len(chosen) + len(set(window) - chosen) + stretches > most:
            break
        chosen.update(window)
    shown: list[DiffLine] = []
    for place in sorted(chosen):
        if place and place - 1 not in chosen and not (shown and shown[-1] is GAP):
            shown.append(GAP)
        if lines[place] is not GAP or not (shown and shown[-1] is GAP):
            shown.append(lines[place])
    return shown, sum(line is not GAP for place, line in enumerate(lines) if place not in chosen)


def _changes_by_interest(lines: Sequence[DiffLine], causes: Sequence[Cause]) -> list[int]:
    """Return the positions of the added and removed lines, the most telling first."""
    claims = {each: rank for rank, cause in enumerate(causes) for each in cause.instructions}
    ranks = {}
    for is_changed, stretch in groupby(enumerate(lines), key=lambda entry: entry[1].mark in "+-"):
        changes = list(stretch) if is_changed else []
        shapes = Counter((line.mark, _without_registers(line)) for _, line in changes)
        for place, line in changes:
            has_twin = shapes["+" if line.mark == "-" else "-", _without_registers(line)] > 0
            claim = claims.get(line.instruction) if line.instruction else None
            ranks[place] = len(causes) + has_twin if claim is None else claim
    return sorted(ranks, key=ranks.__getitem__)


def _without_registers(line: DiffLine) -> str:
    return line.instruction.text_without_registers if line.instruction else line.text

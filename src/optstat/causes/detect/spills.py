"""Detect that one side moves more registers to the stack and back."""

from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import went
from optstat.code.decode.roles import Role

_TOLERATED_MOVES, _TOLERATED_SHARE = 1, 0.15


def spills(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the spills and reloads of both sides, unless many were missed on one of them.

    Machine code cannot tell a spilled register from a variable that lives on the stack. So the sentence says
    "probably" if the compilers give no count.
    """
    stores, loads = (
        [ledger.unclaimed(side.with_role(role)) for side in ledger.sides]
        for role in (Role.SPILL, Role.RELOAD)
    )
    moves = [*stores[0], *stores[1], *loads[0], *loads[1]]
    found = [len(stored) + len(loaded) for stored, loaded in zip(stores, loads, strict=True)]
    more, remarked = found[1] - found[0], _remarked_counts(ledger)
    if not moves or (remarked and _is_one_side_missed(found, remarked)):
        return
    is_sure = remarked and more * (remarked[1] - remarked[0]) > 0
    statement = "What are probably spills and reloads have other lengths"
    if more * ledger.change_in(moves) > 0:
        verb = "spills" if more * (len(stores[1]) - len(stores[0])) > 0 else "reloads"
        statement = f"It {'' if is_sure else 'probably '}{verb} {'more' if more > 0 else 'less'}"
    counts = f"spills {went(*map(len, stores))}, reloads {went(*map(len, loads))}"
    yield ledger.cause("spills", f"{statement} ({counts})", moves)


def _is_one_side_missed(found: list[int], remarked: list[int]) -> bool:
    """Return whether much more of what the compiler counts was found on one side than on the other.

    It counts before its last passes merge blocks, so both sides may well have fewer than it says.
    """
    missed = [max(theirs - ours, 0) for theirs, ours in zip(remarked, found, strict=True)]
    old, new = (count / max(theirs, 1) for count, theirs in zip(missed, remarked, strict=True))
    return abs(missed[1] - missed[0]) > _TOLERATED_MOVES and abs(new - old) > _TOLERATED_SHARE


def _remarked_counts(ledger: Ledger) -> list[int] | None:
    """Return how many spills and reloads each side's compiler reports, or None if one does not tell."""
    counts = []
    for side in ledger.sides:
        if not side.code.family.remarks_on_spills or side.code.remarks is None or side.code.unoptimised_in:
            return None
        counts.append(sum(remark.stack_moves for remark in side.code.remarks.on(side.code.function.name)))
    return counts

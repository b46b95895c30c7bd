"""Detect that one side moves more registers to the stack and back."""

from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import went
from optstat.code.decode.roles import Role

# The compiler counts before its last passes copy and merge blocks, so the two counts may differ by this much.
_TOLERATED_MOVES, _TOLERATED_SHARE = 2, 0.25


def spills(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause for the spills and reloads of both sides, unless the compilers count otherwise.

    Machine code cannot tell a spilled register from a variable that lives on the stack. So the sentence says
    "probably" if the compilers give no count.
    """
    stores, loads = (
        [ledger.unclaimed(side.with_role(role)) for side in ledger.sides]
        for role in (Role.SPILL, Role.RELOAD)
    )
    moves = [*stores[0], *stores[1], *loads[0], *loads[1]]
    more = len(stores[1]) + len(loads[1]) - len(stores[0]) - len(loads[0])
    remarked = _remarked_change(ledger)
    tolerated = max(_TOLERATED_MOVES, _TOLERATED_SHARE * abs(more))
    if not moves or (remarked is not None and abs(more - remarked) > tolerated):
        return
    statement = "What are probably spills and reloads have other lengths"
    if more * ledger.change_in(moves) > 0:
        statement = (
            f"It {'' if more * (remarked or 0) > 0 else 'probably '}spills {'more' if more > 0 else 'less'}"
        )
    counts = f"spills {went(*map(len, stores))}, reloads {went(*map(len, loads))}"
    yield ledger.cause("spills", f"{statement} ({counts})", moves)


def _remarked_change(ledger: Ledger) -> int | None:
    """Return how many more spills and reloads the head's compiler reports, or None if one does not tell."""
    counts = []
    for side in ledger.sides:
        if not side.code.family.remarks_on_spills or side.code.remarks is None or side.code.unoptimised_in:
            return None
        counts.append(sum(remark.stack_moves for remark in side.code.remarks.on(side.code.function.name)))
    return counts[1] - counts[0]

"""Detect what changed in the function as a whole: its copies, its padding and its frame."""

from collections.abc import Iterator

from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.phrases import count_and_length, in_bytes, now_or_no_longer
from optstat.causes.detect.side import Side
from optstat.code.decode.instructions import Flow
from optstat.code.decode.roles import Role
from optstat.code.functions.names import split_name
from optstat.code.source.disassembly import Piece
from optstat.model.text.wording import some_of

UNOPTIMISED, ALIGNMENT = "optimisation level", "alignment"
ENTRY_AND_EXIT, LITERAL_POOL = "prologue and epilogue", "literal pool"
_FEWEST_INNER_SAVES = 2  # One such block may be the first half of an epilogue.
_SPLIT_OFF_PARTS = {"cold", "part", "eh"}
_SPECIALISED_COPIES = {"constprop", "specialized"}


def clones(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if one side has more copies of the function for constant arguments."""
    for one, other in ledger.both_ways():
        copies = _whole_copies(one)
        surplus = max(len(copies) - max(len(_whole_copies(other)), 1), 0)
        specialised = [piece for piece in reversed(copies) if _suffixes(piece) & _SPECIALISED_COPIES]
        if extra := specialised[:surplus]:
            names = some_of(f"`{piece.symbol}`" for piece in extra)
            statement = f"It {now_or_no_longer(one.is_head)} has a copy for constant arguments ({names})"
            yield ledger.cause("cloning", statement, (each for piece in extra for each in piece.instructions))


def optimisation_level(ledger: Ledger, change: int) -> Iterator[Cause]:
    """Yield a Cause for all that is left of a `change` in bytes, if only one side was compiled with -O0.

    The flags alone are not trusted, because a wrapper around the compiler may add others. So the function in
    that build must also keep variables on the stack, as unoptimised code does.
    """
    for one, other in ledger.both_ways():
        name = one.code.unoptimised_in
        if name and not other.code.unoptimised_in and one.with_role(Role.SPILL, Role.SLOT_OPERAND):
            rest = ledger.claim([*one.instructions, *other.instructions])
            sentence = (
                f"{name} does not optimise, and keeps its variables on the stack: {in_bytes(change)} in all"
            )
            yield Cause(UNOPTIMISED, sentence, ledger.change_in(rest), instructions=rest)


def filling(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the padding for alignment differs, and one if the constants among the code do."""
    everything = [each for side in ledger.sides for each in side.instructions]
    padding = [each for each in everything if each.flow == Flow.PADDING]
    pools = [each for each in everything if each.flow == Flow.DATA and each.role is not Role.TABLE_JUMP]
    for kind, what, found in (
        (ALIGNMENT, "Padding for alignment", padding),
        (LITERAL_POOL, "Its literal pool", pools),
    ):
        if change := ledger.change_in(taken := ledger.claim(found)):
            yield Cause(kind, f"{what} changed by {in_bytes(change)}", change, instructions=taken)


def frames(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if a stack protector, a frame pointer or branch protection is new or gone."""
    for kind, role, name in (
        ("stack protector", Role.CANARY, "a stack protector"),
        ("frame pointer", Role.FRAME_POINTER, "a frame pointer"),
        ("branch protection", Role.LANDING, "marks that protect its branches"),
    ):
        for one, other in ledger.both_ways():
            if (found := one.with_role(role)) and not other.with_role(role):
                has = f"{now_or_no_longer(one.is_head)} has {name}"
                yield ledger.cause(kind, f"It {has}", found)


def saved_registers(ledger: Ledger) -> Iterator[Cause]:
    """Yield a Cause if the code that enters and leaves the function differs in size."""
    old, new = (ledger.unclaimed(side.entries_and_exits) for side in ledger.sides)
    if old or new:
        before, after = (sum(each.flow == Flow.STOP for each in found) for found in (old, new))
        exits = f" (returns: {before} → {after})" if before != after else ""
        wrapped = [_is_shrink_wrapped(side) for side in ledger.sides]
        if wrapped[0] != wrapped[1] and (ledger.change_in([*old, *new]) > 0) == wrapped[1]:
            now = now_or_no_longer(wrapped[1])
            exits += f", as some registers are {now} saved only on the paths that need them"
        what = "Instructions that save and restore registers, move the stack or return"
        statement = f"{what} {count_and_length(old, new)}{exits}"
        yield ledger.cause(ENTRY_AND_EXIT, statement, [*old, *new])


def _is_shrink_wrapped(side: Side) -> bool:
    """Return whether a function saves or restores registers in several blocks in its middle."""
    entries = {piece.instructions[0] for piece in side.code.function.pieces if piece.instructions}
    inner = (
        block
        for block in side.blocks
        if block[0] not in entries
        and block[-1].flow not in (Flow.STOP, Flow.INDIRECT_JUMP)
        and not (block[-1].flow == Flow.JUMP and block[-1].callee)
    )
    return sum(any(each.role is Role.SAVE for each in block) for block in inner) >= _FEWEST_INNER_SAVES


def _suffixes(piece: Piece) -> set[str]:
    return set(split_name(piece.symbol).piece.split("."))


def _whole_copies(side: Side) -> list[Piece]:
    """Return the complete copies of the function, such as `f` and `f.constprop.0`, and not `f.cold`."""
    return [piece for piece in side.code.function.pieces if not _suffixes(piece) & _SPLIT_OFF_PARTS]

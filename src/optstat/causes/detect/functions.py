"""The causes of one function's change, and the evidence for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from optstat.causes.detect import structure
from optstat.causes.detect.inlining import could_hold, inlining_causes, is_same_function
from optstat.causes.detect.ledger import Cause, Ledger, in_bytes, quoted
from optstat.causes.detect.loops import loop_causes, own_remarks
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode, RunCode
from optstat.code.decode.instructions import Flow
from optstat.code.functions.call_graph import reached_from
from optstat.model.text.wording import some_of

_MOST_SENTENCES, _MINOR = 3, 0.1
# These drag other changes along; those mostly follow from another cause.
_WEIGHTS = {
    "optimisation level": 8,
    "library call": 2,
    "stack protector": 4,
    "frame pointer": 4,
    "spills": 0.4,
    "alignment": 0.3,
    "calls": 0.1,
}
_FOR_SPEED = ("vectorisation", "unrolling", "unswitching")


@dataclass(frozen=True)
class FunctionRow:
    """A function as each side names it. A side that lacks it has the other's module and name."""

    modules: tuple[str, str]
    names: tuple[str, str]
    sizes: tuple[int | None, int | None]
    same_code: bool | None

    @property
    def change(self) -> int:
        return (self.sizes[1] or 0) - (self.sizes[0] or 0)


@dataclass(frozen=True)
class Account:
    """`callers` have inlined a function that one side lacks. Without machine code, `base` is None."""

    row: FunctionRow
    causes: list[Cause] = field(default_factory=list)
    base: FunctionCode | None = None
    head: FunctionCode | None = None
    callers: Sequence[str] = ()

    @property
    def unexplained(self) -> int:
        return self.row.change - sum(cause.bytes or 0 for cause in self.causes)

    def ranked(self, *, for_speed: bool = False) -> list[Cause]:
        """The likeliest first, without the minor ones. One that works against the change counts half."""

        def weight(cause: Cause) -> float:
            size = abs(self.unexplained if cause.bytes is None else cause.bytes) + 4
            size += abs(self.row.change) * (cause.kind == "optimisation level")
            is_against = (cause.bytes or 0) * self.row.change < 0
            factor = min(_WEIGHTS.get(cause.kind, 1), 1) / 2 if is_against else _WEIGHTS.get(cause.kind, 1)
            return size * factor * (100 if for_speed and cause.kind in _FOR_SPEED else 1)

        ordered = sorted(self.causes, key=weight, reverse=True)
        least = _MINOR * max([*map(weight, ordered), 0])
        is_slight = {
            c
            for c in ordered
            if c.kind == "alignment" and 2 * (c.bytes or 0) * self.row.change < self.row.change**2
        }
        return [cause for cause in ordered if weight(cause) >= least and cause not in is_slight]

    def sentences(self, *, for_speed: bool = False) -> list[str]:
        causes, change = self.ranked(for_speed=for_speed), self.row.change
        if self.row.same_code:
            return ["Same code on both sides."]
        if not causes:
            why = (
                "there is no machine code to look at"
                if not self.base or not self.head
                else "neither the code nor any remark shows one"
            )
            return [f"No evidence of a cause{f' for the {in_bytes(change)}' * bool(change)}: {why}."]
        is_open = all(c.bytes is not None for c in causes) and 2 * self.unexplained * change > change**2 > 0
        rest = [f"Other changes, without evidence of a cause, come to {in_bytes(self.unexplained)}."] * (
            is_open and abs(self.unexplained) > 16
        )
        return [f"{cause.sentence}." for cause in causes[: _MOST_SENTENCES - len(rest)]] + rest

    def counts(self, what: str) -> list[tuple[str, int, int]]:
        """The mnemonics or callees whose number differs, largest change first."""
        if not self.base or not self.head:
            return []
        old, new = (
            Counter(
                name
                for i in code.function.instructions
                if i.flow != Flow.PADDING and (name := getattr(i, what))
            )
            for code in (self.base, self.head)
        )
        rows = [(name, old[name], new[name]) for name in sorted(old | new) if old[name] != new[name]]
        return sorted(rows, key=lambda row: -abs(row[2] - row[1]))

    def remarks(self) -> list[tuple[int, Remark]] | None:
        """Those that one side has more often: by how much the head has, and the remark."""
        if not self.base or not self.head or self.base.remarks is None or self.head.remarks is None:
            return None
        old, new = (
            Counter(remark._replace(function="") for remark in own_remarks(code))
            for code in (self.base, self.head)
        )
        changed = [(new[remark] - old[remark], remark) for remark in old | new if new[remark] != old[remark]]
        return sorted(changed, key=lambda pair: (not pair[1].is_done, pair[1].file, pair[1].line, pair[0]))


def account_of(row: FunctionRow, sides: tuple[RunCode, RunCode]) -> Account:
    base, head = (
        side.code(module, name) for side, module, name in zip(sides, row.modules, row.names, strict=True)
    )
    if not base or not head:
        return Account(row)
    for side, code, size in zip(sides, (base, head), row.sizes, strict=True):
        if size is not None and (
            not code.function.pieces
            or sum(p.span.size for p in code.function.pieces) < size
            or code.function.size > size
        ):
            side.warnings.append(
                f"{side.run.name}: the file with {code.function.name} changed since the Run was made"
            )
            return Account(row)
    if row.same_code:
        return Account(row, [], base, head)
    if None in row.sizes:
        return _one_sided(row, sides, base, head)
    ledger = Ledger(base, head)
    causes = [
        *structure.optimisation(ledger),
        *structure.clones(ledger),
        *structure.padding(ledger),
        *inlining_causes(ledger),
        *structure.frames(ledger),
        *loop_causes(ledger),
    ]
    causes += structure.jump_tables(ledger)
    # What an inlined function brings along is no news, and without places it cannot be told apart.
    if not any(cause.kind == "inlining" and cause.bytes is None for cause in causes):
        causes += structure.spills(ledger)
        causes += structure.other_calls(ledger, {cause.subject for cause in causes})
    return Account(row, causes, base, head)


def _one_sided(
    row: FunctionRow, sides: tuple[RunCode, RunCode], base: FunctionCode, head: FunctionCode
) -> Account:
    is_removed = row.sizes[1] is None
    (having, lacking), other = (base, head) if is_removed else (head, base), int(is_removed)
    name = having.function.name
    users: dict[str, set[str]] = {}
    for user, used in having.file.refers_to.items():
        for callee in used:
            # A caller that is gone too has passed the code on to its own.
            if callee == name or not lacking.file.defines(callee):
                users.setdefault(callee, set()).add(user)
    callers = sorted(user for user in reached_from(users, [name]) if lacking.file.defines(user))
    hosts = {user: code for user in callers if (code := sides[other].code(row.modules[other], user))}
    codes = {user: code.function for user, code in hosts.items()}
    holders = [
        user
        for user, function in codes.items()
        if any(is_same_function(frame[0], name) for i in function.instructions for frame in i.place[1:])
    ]
    is_told = any(r.is_done and r.callee and is_same_function(r.callee, name) for r in lacking.remarks or ())
    is_still_called = any(name in function.calls for function in codes.values())
    is_sure, has_remarks = bool(holders) or is_told, lacking.remarks is not None
    callers = (
        callers if is_sure else [user for user, code in hosts.items() if could_hold(code, having.function)]
    )
    if is_still_called or not callers or (has_remarks and not is_sure):
        sentence = f"{quoted(name)} is only in {sides[1 - other].run.name}, and nothing shows it inlined"
        cause = Cause("only one side", sentence, row.change)
        return Account(row, [cause], base, head)
    callers = holders or callers
    probably, names = "probably " * (not is_sure), some_of(map(quoted, callers))
    verb = (
        f"is gone, {probably}inlined into {names}"
        if is_removed
        else f"is new: it was {probably}inlined into {names} before"
    )
    return Account(
        row,
        [Cause("inlining", f"{quoted(name)} {verb}: {in_bytes(row.change)}", row.change, name)],
        base,
        head,
        callers,
    )

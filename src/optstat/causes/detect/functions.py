"""Run the detectors of causes on the two versions of a function, and gather what they find in an Account."""

from collections.abc import Sequence

from optstat.causes.detect import structure
from optstat.causes.detect.account import Account
from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.inlining import could_hold, inlining_causes, is_same_function, says_inlined
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loops import loop_causes
from optstat.causes.detect.phrases import in_bytes, quoted
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import FunctionCode, RunCode, rebuild
from optstat.code.functions.call_graph import reached_from
from optstat.code.source.disassembly import Function
from optstat.model.text.wording import some_of

ONLY_ONE_SIDE = "only one side"  # the kind of cause for a function that came or went for no known reason


def accounts_of(
    rows: Sequence[FunctionRow], sides: tuple[RunCode, RunCode], consent: Consent
) -> list[Account]:
    """Find the causes of each function's change, and return an Account of them for each of `rows`.

    `sides` gives access to the code of the base and the head. If `consent` allows it, the modules of the
    changed functions are first compiled again, to get debug information and optimisation remarks.
    """
    changed = (row for row in rows if not row.same_code)
    rebuild(
        ((side, module) for row in changed for side, module in zip(sides, row.modules, strict=True)), consent
    )
    return [_account_of(row, sides) for row in rows]


def _account_of(row: FunctionRow, sides: tuple[RunCode, RunCode]) -> Account:
    """Compare one function's machine code in the base and the head, and return the causes of its change.

    The Account has no causes if the code is identical or cannot be read. It also has none if the function's
    size on disk differs from the size in `row`. That means the file has changed since it was measured, so a
    warning is added to the base's or the head's entry in `sides`.
    """
    base, head = (
        side.code(module, name) for side, module, name in zip(sides, row.modules, row.names, strict=True)
    )
    if not base or not head:
        return Account(row)
    for side, code, size in zip(sides, (base, head), row.sizes, strict=True):
        if size is not None and not _could_have_size(code.function, size):
            side.warnings.append(
                f"{side.run.name}: the file with {code.function.name} changed since the Run was made"
            )
            return Account(row)
    if row.same_code:
        return Account(row, [], base, head)
    if row.is_one_sided:
        return _account_of_one_sided(row, sides, base, head)
    return Account(row, _detected_causes(Ledger(base, head)), base, head)


def _could_have_size(function: Function, size: int) -> bool:
    """Return whether `size`, a number of bytes recorded earlier, fits this disassembled function.

    It fits if it is at least the size of the function's instructions, and at most the size of all the space
    that the function occupies. Return False if the function has no code.
    """
    return bool(function.pieces) and function.size <= size <= sum(
        piece.span.size for piece in function.pieces
    )


def _detected_causes(ledger: Ledger) -> list[Cause]:
    """Run every detector (inlining, loops, spills...) on a function's two versions; return the causes.

    Order matters: an instruction's bytes are attributed to the first cause that accounts for it, and `ledger`
    records which instructions are taken.
    """
    causes = [
        *structure.optimisation_level(ledger),
        *structure.clones(ledger),
        *structure.padding(ledger),
        *structure.literal_pools(ledger),
        *inlining_causes(ledger),
        *structure.frames(ledger),
        *loop_causes(ledger),
        *structure.jump_tables(ledger),
    ]
    # Without source lines, the spills and calls that an inlined function brings along look like new ones.
    if not any(cause.kind == "inlining" and cause.bytes is None for cause in causes):
        causes += structure.spills(ledger)
        causes += structure.other_calls(ledger, {cause.inlined for cause in causes if cause.inlined})
    return causes


def _account_of_one_sided(
    row: FunctionRow, sides: tuple[RunCode, RunCode], base: FunctionCode, head: FunctionCode
) -> Account:
    """Explain why a function exists in only one of the base and the head.

    The Account has one cause. It is inlining if the side that lacks the function seems to have inlined it
    into its callers, and otherwise it says only that one side has the function.
    """
    is_removed = row.sizes[1] is None
    having, lacking = (base, head) if is_removed else (head, base)
    having_side, lacking_side = sides if is_removed else sides[::-1]
    lacking_module = row.modules[1] if is_removed else row.modules[0]
    name = having.function.name
    callers = {
        caller: code
        for caller in _surviving_callers(having, lacking)
        if (code := lacking_side.code(lacking_module, caller))
    }
    hosts, is_sure = _inlined_into(having, lacking, callers)
    if not hosts:
        sentence = f"{quoted(name)} is only in {having_side.run.name}, and nothing shows it inlined"
        return Account(row, [Cause(ONLY_ONE_SIDE, sentence, row.change)], base, head)
    inlined = f"{'' if is_sure else 'probably '}inlined into {some_of(map(quoted, hosts))}"
    what = f"is gone, {inlined}" if is_removed else f"is new: it was {inlined} before"
    cause = Cause("inlining", f"{quoted(name)} {what}: {in_bytes(row.change)}", row.change, name)
    return Account(row, [cause], base, head, hosts)


def _surviving_callers(having: FunctionCode, lacking: FunctionCode) -> list[str]:
    """Return the sorted names of the functions into which a function `f` may have been inlined.

    `f` exists in only one of two builds, and `having` is its code there. `lacking` is an empty stand-in for
    `f` in the other build. The result has the callers of `f` that exist in both builds. A missing caller is
    replaced by its own callers: if `h` calls `f` but is missing too, the callers of `h` are used.
    """
    name = having.function.name
    callers_of: dict[str, set[str]] = {}
    for caller, callees in having.file.refers_to.items():
        for callee in callees:
            if callee == name or not lacking.file.defines(callee):
                callers_of.setdefault(callee, set()).add(caller)
    return sorted(caller for caller in reached_from(callers_of, [name]) if lacking.file.defines(caller))


def _inlined_into(
    having: FunctionCode, lacking: FunctionCode, callers: dict[str, FunctionCode]
) -> tuple[list[str], bool]:
    """Find which of `callers` have inlined a function that exists in only one of two builds.

    `having` is the function's code in that build. `lacking` is an empty stand-in for it in the other build,
    and `callers` has the other build's code of each caller, by name.

    Return (names, is_certain). `is_certain` is False if the names are a guess from similar instructions. It
    is True if there was better evidence, such as debug information or the compiler's remarks.
    """
    name = having.function.name
    if any(name in code.function.calls for code in callers.values()):
        return [], True
    by_debug_information = [
        caller
        for caller, code in callers.items()
        if any(
            is_same_function(function, name)
            for instruction in code.function.instructions
            for function, _, _ in instruction.place[1:]
        )
    ]
    if by_debug_information:
        return by_debug_information, True
    if lacking.remarks is not None:
        is_remarked = any(says_inlined(remark, name) for remark in lacking.remarks)
        return list(callers) if is_remarked else [], True
    return [caller for caller, code in callers.items() if could_hold(code, having.function)], False

"""Explain a function that only the base or only the head has."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath

from optstat.causes.detect.account import Account
from optstat.causes.detect.edits import SOURCE_CHANGE
from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.inlining import INLINING, could_hold, inlining_finding
from optstat.causes.detect.inlining_search import says_inlined
from optstat.causes.detect.ledger import Cause, SourceLine
from optstat.causes.detect.parts import Part
from optstat.causes.detect.phrases import in_bytes, quoted, quoted_template
from optstat.causes.rebuild.run_code import FunctionCode, RunCode
from optstat.code.functions.debug_names import is_same_function, own_name
from optstat.code.source.disassembly import CodeFile
from optstat.model.text.wording import some_of


def account_of_one_sided(
    row: FunctionRow, sides: tuple[RunCode, RunCode], base: FunctionCode, head: FunctionCode
) -> Account:
    """Explain why a function exists in only one of the base and the head.

    The cause is inlining if the side that lacks the function has its code in its callers, or else an edit if
    that side's source lacks it too. The function's first line is its place.
    """
    is_removed = row.sizes[1] is None
    having, lacking = (base, head) if is_removed else (head, base)
    lacking_side, lacking_module = sides[is_removed], row.modules[is_removed]
    name = having.function.name
    callers = {
        caller: code
        for caller in _surviving_callers(having, lacking)
        if (code := lacking_side.code(lacking_module, caller))
    }
    hosts, is_sure = _inlined_into(having, lacking, callers)
    part = Part(_first_line(having), None, row.sizes[0] or 0, row.sizes[1] or 0)
    if not hosts and part.stack and _is_missing_in_source(having, part.stack[0], lacking, callers.values()):
        what = f"is {'gone from' if is_removed else 'new in'} the source, in {part.stack[0].file}"
        finding = f"{quoted_template(name)} {what}"
        cause = Cause(SOURCE_CHANGE, f"{quoted(name)} {what}: {in_bytes(row.change)}", row.change, finding)
        return Account(row, [cause], base, head, parts=[part._replace(cause=cause)])
    if not hosts:
        return Account(row, [], base, head, parts=[part], only_in=sides[not is_removed].run.name)
    inlined = f"{'' if is_sure else 'probably '}inlined into {_listed(hosts)}"
    what = f"is gone, {inlined}" if is_removed else f"is new: it was {inlined} before"
    finding = inlining_finding(name, is_in_head=is_removed, is_sure=is_sure)
    cause = Cause(INLINING, f"{quoted(name)} {what}: {in_bytes(row.change)}", row.change, finding)
    return Account(row, [cause], base, head, hosts, [part._replace(cause=cause)])


def account_of_wrong_guess(
    row: FunctionRow, sides: tuple[RunCode, RunCode], base: FunctionCode, head: FunctionCode
) -> Account | None:
    """Explain two functions that were guessed to be one, if each side is seen to inline the other side's.

    Two instances of a template look alike, and a compiler may keep either of them out of line.
    """
    (old_module, new_module), (old_name, new_name), (old_size, new_size) = row.modules, row.names, row.sizes
    in_head, in_base = sides[1].code(new_module, old_name), sides[0].code(old_module, new_name)
    if not in_head or not in_base or in_head.function.pieces or in_base.function.pieces:
        return None
    gone = account_of_one_sided(
        replace(row, names=(old_name, old_name), sizes=(old_size, None)), sides, base, in_head
    )
    new = account_of_one_sided(
        replace(row, names=(new_name, new_name), sizes=(None, new_size)), sides, in_base, head
    )
    if not (gone.callers and new.callers and base.function.has_places and head.function.has_places):
        return None
    causes = [
        replace(account.causes[0], sentence=f"The {side}'s {account.causes[0].sentence}")
        for side, account in (("base", gone), ("head", new))
    ]
    parts = [
        account.parts[0]._replace(cause=cause) for account, cause in zip((gone, new), causes, strict=True)
    ]
    return Account(row, causes, base, head, parts=parts)


def _listed(symbols: list[str]) -> str:
    """Return the first few names of some functions, with the instances of one template counted together."""
    counts = Counter(map(quoted, symbols))
    return some_of(name if count == 1 else f"{count} instances of {name}" for name, count in counts.items())


def _first_line(code: FunctionCode) -> list[SourceLine]:
    """Return the line of a function's first instruction that has one, or nothing."""
    for instruction in code.function.instructions:
        for _, path, line in instruction.place[:1]:
            if line:
                return [SourceLine("", path, line, code.sources.line(path, line))]
    return []


def _is_missing_in_source(
    having: FunctionCode, first: SourceLine, lacking: FunctionCode, callers: Iterable[FunctionCode]
) -> bool:
    """Return whether the lacking side's version of the file that defines a function never mentions its name.

    `first` is the function's first line, and `callers` lead to the lacking side's files.
    """
    paths = {path for code in callers for each in code.function.instructions for _, path, _ in each.place}
    paths = {path for path in (*paths, *lacking.sources.recorded) if PurePosixPath(path).name == first.file}
    texts = [lacking.sources.lines(path) for path in paths]
    name = own_name(having.function.name)
    # A name that a macro pastes together is in neither side's text.
    is_written_out = name.isidentifier() and name in "\n".join(having.sources.lines(first.path) or ())
    return is_written_out and bool(texts) and all(text and name not in "\n".join(text) for text in texts)


def _surviving_callers(having: FunctionCode, lacking: FunctionCode) -> list[str]:
    """Return the sorted names of the functions into which a function `f` may have been inlined.

    `f` exists in only one of two builds, and `having` is its code there. `lacking` is an empty stand-in for
    `f` in the other build. The result has the callers of `f` that exist in both builds. A missing caller is
    replaced by its own callers: if `h` calls `f` but is missing too, the callers of `h` are used.
    """
    reached, waiting = {having.function.name}, [having.function.name]
    callers_of = _callers_in(having.file)
    while waiting:
        fresh = callers_of.get(waiting.pop(), set()) - reached
        reached |= fresh
        waiting += (caller for caller in fresh if not lacking.file.defines(caller))
    return sorted(filter(lacking.file.defines, reached))


@lru_cache(4)  # The functions of one module are explained one after another.
def _callers_in(file: CodeFile) -> dict[str, set[str]]:
    """Return, for each function of a file, those that call it or take its address."""
    callers: dict[str, set[str]] = {}
    for caller, callees in file.refers_to.items():
        for callee in callees:
            callers.setdefault(callee, set()).add(caller)
    return callers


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
        if any(is_same_function(inlined, name) for inlined in _inlined_in(code))
    ]
    if by_debug_information:
        return by_debug_information, True
    if (remarks := lacking.remarks) is not None:
        return [
            caller for caller in callers if any(says_inlined(each, name) for each in remarks.on(caller))
        ], True
    if any(code.function.has_places for code in callers.values()):
        return [], True
    return [caller for caller, code in callers.items() if could_hold(code, having.function)], False


def _inlined_in(code: FunctionCode) -> set[str]:
    """Return the functions of which some code has inlined instructions."""
    places = {instruction.place for instruction in code.function.instructions}
    return {name for place in places for name, _, _ in place[1:]}

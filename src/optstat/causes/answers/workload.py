"""Explain a workload or a kernel by the functions in which its time changed, and then by their code."""

from collections.abc import Sequence
from dataclasses import replace

from optstat.causes.answers.answer import Answer, describe_move, within
from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.detect.account import Account
from optstat.causes.detect.edits import SOURCE_CHANGE
from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.functions import accounts_of
from optstat.causes.hotspots.attribution import Attribution, HotFunction, Part
from optstat.causes.hotspots.program_code import ProgramCode
from optstat.causes.hotspots.wording import inlinings_text, part_name, share_text, total_text, why_no_function
from optstat.causes.lookup import PairedRow
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import RunCode
from optstat.causes.value_changes import Move
from optstat.compare.comparison import Comparison
from optstat.model.query.breakdowns import OUTSIDE

_MOST_EXPLAINED = 3  # parts of the change, and functions whose code is looked into
_LEAST_SHARE = 0.1  # of the change, for any part but the first to be explained


def answer_for_workload(
    comparison: Comparison,
    attribution: Attribution,
    metrics: Sequence[Move],
    sides: tuple[RunCode, RunCode],
    consent: Consent,
) -> tuple[Answer, list[FunctionRow]]:
    """Name the functions that account for a workload's change, and give the likeliest cause in each.

    Return the Answer, and the functions whose code it is about. If no function can be blamed, the answer says
    why, and looks at no code. `metrics` has the workload's values, `sides` reads the code of the base and the
    head, and `consent` is asked before anything is compiled again.
    """
    headline = attribution.verdict.metric.name if attribution.verdict else None
    timing = [f"{describe_move(move)}." for move in metrics if move.label == headline]
    if attribution.outcome != "attributed":
        reason = why_no_function(attribution)
        if not timing and attribution.metric and attribution.outcome != "shifted":
            timing = [f"The profiles differ by {total_text(attribution)}."]
        return Answer([f"{reason[0].upper()}{reason[1:]}.", *timing], attribution=attribution), []

    first, *others = attribution.parts[:_MOST_EXPLAINED]
    parts = [first, *(part for part in others if (part.share or 0) >= _LEAST_SHARE)]
    shares = ", ".join(f"{share_text(part.share or 0)} is in {part_name(part, _quoted)}" for part in parts)
    code = ProgramCode(comparison)
    # A group's first function is the caller, whose code holds that of the callees on one side.
    rows = [
        [row for row in code.rows(part.functions[0].name, part.functions[0].binary) if not row.same_code][:1]
        if part.functions[0].code != OUTSIDE
        else []
        for part in parts
    ]
    functions = [row for of_part in rows for row in of_part]
    accounts = accounts_of(functions, sides, consent) if functions else []
    remaining = iter(accounts)
    causes = [
        sentence
        for part, of_part in zip(parts, rows, strict=True)
        if (sentence := _sentence_on_cause(part, next(remaining) if of_part else None))
    ]
    answer = Answer([f"Of {total_text(attribution)}, {shares}.", *causes, *timing], accounts=accounts)
    return replace(answer, attribution=attribution), functions


def answer_after_running(
    comparison: Comparison, row: PairedRow, bisection: RunBisection, answer: Answer, metrics: Sequence[Move]
) -> Answer:
    """Put the finding of a bisection before the Answer that the Runs alone give.

    Causes that were read from the code are guesses at what takes time, so they give way to measured ones.
    `metrics` has the values of `row` in the Runs.
    """
    sentences = answer.sentences
    has_shares = answer.attribution and answer.attribution.outcome == "attributed"
    if bisection.failure:
        sentences = _symptom(comparison, row) or sentences
    elif bisection.outcome == "found" or (answer.attribution and not has_shares):
        # Why the Runs blame no function is left out too: fresh samples may have proved what theirs could not.
        timing = [f"{describe_move(move)}." for move in metrics if move.label == bisection.metric]
        causes = answer.accounts[0].ranked(for_speed=True) if has_shares and answer.accounts else []
        # Where no flag is at fault, an edit is no guess, and says more than the time does.
        is_edit = not bisection.flags and causes and causes[0].kind == SOURCE_CHANGE
        sentences = sentences[:2] if is_edit else [*sentences[: bool(has_shares)], *timing]
    return replace(answer, sentences=[bisection.sentence, *sentences])


def _symptom(comparison: Comparison, row: PairedRow) -> list[str]:
    """Return a sentence on how a row failed in the Runs, if they say."""
    return [
        f"Under {failure.system}: {failure.message.splitlines()[0].rstrip('.:')}."
        for failure in comparison.internal.failures
        if (failure.table, failure.key) == (row.table, row.key) and failure.message
    ][:1]


def _sentence_on_cause(part: Part, account: Account | None) -> str | None:
    """Return a sentence on why one part's cost changed, or None if nothing is known of its code.

    `account` has the causes in the code of the part's first function, if that code changed.
    """
    function = part.functions[0]
    name = _quoted(function)
    if function.code == OUTSIDE:
        return f"Neither side compiled {name}, so look at how its callers use it."
    if function.idle_in and not part.inlined:
        return f"{function.idle_in} has {name} but never ran it: it does that work inline, or not at all."
    if function.code == "same":
        if (
            part.instructions
            and abs(part.instructions[1] - part.instructions[0]) > 0.01 * part.instructions[0]
        ):
            more = "more" if part.instructions[1] > part.instructions[0] else "fewer"
            return f"{name} has the same code and executes {more} instructions, so it is used differently."
        if part.instructions:
            return f"{name} has the same code and executes as much, so data or layout changed its time."
        return f"{name} has the same code, so the change is from how it is called, its data or the layout."
    causes = account.ranked(for_speed=True) if account else []
    if part.inlined and (not causes or causes[0].kind == "inlining"):
        return f"{inlinings_text(part, _quoted)}."
    if account and causes:
        sentence = f"{causes[0].sentence}."
        return sentence if account.row.is_one_sided else within(name, sentence)
    return f"No evidence of a cause, although the code of {name} differs." if account else None


def _quoted(function: HotFunction) -> str:
    return f"`{function.shown}`"


def mention_of_time(found: Sequence[Attribution], symbol: str) -> list[str]:
    """Return a sentence for each workload whose change the function `symbol` has a share of."""
    return [
        f"{'With its inlined code it' if part.inlined else 'It'} has {share_text(part.share)} of "
        f"{total_text(each)}{f' in {each.workload}' if each.workload else ''}."
        for each in found
        for part in each.parts
        if part.share is not None and any(function.name == symbol for function in part.functions)
    ][:_MOST_EXPLAINED]

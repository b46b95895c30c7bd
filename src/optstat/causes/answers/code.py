"""Explain a function, or a kernel of `versus`, by the causes that its machine code shows."""

from collections.abc import Sequence

from optstat.causes.answers.answer import (
    SAME_CODE_CONCLUSION,
    Answer,
    describe_move,
    sentences_on_inputs,
    within,
)
from optstat.causes.detect.account import Account
from optstat.causes.detect.function_rows import FunctionRow, function_rows
from optstat.causes.detect.functions import accounts_of
from optstat.causes.detect.phrases import quoted
from optstat.causes.detect.sentences import MOST_SENTENCES
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import RunCode
from optstat.causes.value_changes import Move
from optstat.code.functions.call_graph import reached_from
from optstat.compare.comparison import Comparison
from optstat.compare.match.pairing import Pairing
from optstat.model.catalog import KERNEL_TIME
from optstat.model.text.wording import some_of

_TIMED_FUNCTION = "optstat_run"


def answer_for_function(
    comparison: Comparison,
    function: FunctionRow,
    metrics: Sequence[Move],
    metric: str | None,
    sides: tuple[RunCode, RunCode],
    consent: Consent,
) -> Answer:
    """Explain why one function changed, by comparing its machine code in the base and in the head.

    `metrics` has the function's base and head values. `metric` names the metric that the user asked about, or
    is None. If a formula computes that metric, the answer first says how the formula's inputs changed.
    `sides` reads the code of the base and the head. `consent` is asked before anything is compiled again.
    """
    (account,) = accounts_of([function], sides, consent)
    inputs = sentences_on_inputs(comparison, metrics, metric) if metric else []
    return Answer([*inputs, *account.sentences()][:MOST_SENTENCES], accounts=[account])


def functions_of_kernel(pairing: Pairing, module: str, sides: tuple[RunCode, RunCode]) -> list[FunctionRow]:
    """Return the functions that the benchmark compiled from `module` can run, in the base or the head.

    These are its entry point `optstat_run`, and every function of `module` that the entry point calls,
    directly or indirectly. `pairing` matches the base's functions with the head's, and `sides` reads their
    code.

    Functions that both builds have come first, and then added and removed ones. Each group is sorted by its
    change in bytes, largest first.
    """
    reached: set[str] = set()
    for side in sides:
        if code := side.code(module, _TIMED_FUNCTION):
            reached.update(reached_from(code.file.refers_to, [_TIMED_FUNCTION]))
    labels = pairing.labels(pairing.pairs, ["module", "name"])
    pairs = pairing.pairs.filter(labels["module"] == module, labels["name"].is_in(list(reached)))
    return sorted(function_rows(pairing, pairs), key=lambda row: (row.is_one_sided, -abs(row.change)))


def answer_for_kernel(
    functions: Sequence[FunctionRow],
    metrics: Sequence[Move],
    sides: tuple[RunCode, RunCode],
    consent: Consent,
    *,
    are_hot: bool = False,
) -> Answer:
    """Explain a benchmark kernel's change by the machine code of `functions`, which are those it runs.

    The answer gives the likeliest causes of a change in speed, and then the kernel's time on both sides,
    which is taken from `metrics`. `sides` gives access to the code of the two runs, and `consent` is asked
    before anything is compiled again. `are_hot` says that those with next to none of the time were left out.
    """
    timing = [f"{describe_move(move)}." for move in metrics if move.label == KERNEL_TIME]
    if not functions:
        return Answer(["No evidence of a cause: there is no machine code to look at.", *timing])
    changed = [function for function in functions if not function.same_code]
    if not changed:
        conclusion = SAME_CODE_CONCLUSION if timing else ""
        where = "the functions that take the kernel's time" if are_hot else "all that the kernel runs"
        return Answer([f"Same code in {where}{conclusion}.", *timing])
    accounts = accounts_of(changed, sides, consent)
    return Answer([*_sentences_on_speed(accounts), *timing], accounts=accounts)


def _sentences_on_speed(accounts: Sequence[Account]) -> list[str]:
    """Return up to two sentences on what probably changed the run time of some functions.

    Each of `accounts` has the causes that were found for one function's change. If there is no cause at all,
    return one sentence that says so.
    """
    causes = [(account, cause) for account in accounts for cause in account.ranked(for_speed=True)]
    if not causes:
        names = some_of(quoted(account.row.name) for account in accounts)
        return [f"No evidence of a cause, although the code of {names} differs."]
    causes.sort(key=lambda pair: pair[1].kind != "vectorisation")
    return [
        within(quoted(account.row.name), f"{cause.sentence}.")
        for account, cause in causes[: MOST_SENTENCES - 1]  # The last sentence gives the time.
    ]

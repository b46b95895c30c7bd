"""The Answer, and the sentences that answers of several kinds share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from optstat.causes.detect.account import Account
from optstat.causes.hotspots.attribution import Attribution
from optstat.causes.ir.changes import IrChange
from optstat.causes.value_changes import Move, inputs_that_moved, shown_labels
from optstat.compare.comparison import Comparison
from optstat.model.catalog import metric_traits_of
from optstat.model.text.figures import amount, percent
from optstat.model.text.short_names import brief

SAME_CODE_CONCLUSION = ", so any change in its time is from layout, data or noise"
MOVED_INPUTS = "inputs"  # the key in `Answer.moved` for the inputs of a derived metric

_MOST_NAMED = 3
_SAME_RATIO = 1e-3  # Two ratios that are closer than this print alike.
_ONE_SIDED_NOTES = {"only_base": ", removed", "only_head": ", added"}


@dataclass(frozen=True)
class Answer:
    """An Answer holds the sentences that explain a change, likeliest cause first, and what they rest on.

    `moved` has lists of the things that moved, under the names of the machine output: `passes`, `functions`,
    `rows` or `inputs`. `accounts` has the causes in each function whose code was looked into.
    """

    sentences: list[str]
    moved: dict[str, list[Move]] = field(default_factory=dict)
    accounts: list[Account] = field(default_factory=list)
    ir_changes: list[IrChange] = field(default_factory=list)  # in place of accounts, if the code is LLVM IR
    attribution: Attribution | None = None  # for a workload that was profiled


def within(place: str, sentence: str) -> str:
    """Return the sentence with "In PLACE," before it."""
    return f"In {place}, {sentence[0].lower()}{sentence[1:]}"


def describe_move(move: Move) -> str:
    """Return a clause that gives a value before and after, such as `calls went 10 → 12 (+20.0%)`."""
    old, new = (amount(value, move.metric, with_unit=True) for value in (move.base, move.head))
    notes = []
    if move.ratio:
        # A ratio that was estimated from paired samples need not be that of the two medians shown.
        is_other_ratio = move.base and move.head and abs(move.head / move.base - move.ratio) > _SAME_RATIO
        notes.append(percent(move.ratio) + (" in pairs" if is_other_ratio and move.metric.noisy else ""))
    if move.verdict in ("inconclusive", "unchanged"):
        notes.append(move.verdict)
    clause = f"{move.label} went {old} → {new}"
    return f"{clause} ({', '.join(notes)})" if notes else clause


def sentences_on_inputs(comparison: Comparison, metrics: Sequence[Move], metric: str) -> list[str]:
    """Return a list of one sentence that says how the inputs of the formula for `metric` changed.

    `metrics` has the base and head values of every metric of one row. The list is empty if `metric` is not
    computed by a formula, or if none of its inputs changed.
    """
    inputs = inputs_that_moved(comparison, metric, metrics)
    if not inputs:
        return []
    return [f"Of the inputs of {metric}, {'; '.join(map(describe_move, inputs[:_MOST_NAMED]))}."]


def sentence_on_largest(noun: str, moves: Sequence[Move]) -> str:
    """Return a sentence that names up to three rows in which a metric changed most.

    An example is "By function, code_bytes moved most in f (+40 B)", where `noun` is "function". `moves` has
    each row's change, sorted by size with the largest first, and must not be empty. For an exact metric that
    adds up, such as code size, a row that moved against the total is not named.
    """
    metric, total = moves[0].metric, sum(move.change for move in moves)
    is_summed = metric.aggregate == "sum" and total and not metric_traits_of(metric.name).sum_misleads
    # The sum of one trace's passes is too noisy to say which way the whole went.
    is_directed = is_summed and not metric.noisy
    leading = [move for move in moves if not is_directed or move.change * total > 0][:_MOST_NAMED]

    def signed(change: float) -> str:
        return amount(change, metric, signed=True, with_unit=True)

    listed = ", ".join(
        f"{name} ({signed(move.change)}{_ONE_SIDED_NOTES.get(move.verdict, '')})"
        for name, move in zip(brief(shown_labels(leading)), leading, strict=True)
    )
    sentence = f"By {noun}, {metric.name} moved most in {listed}"
    if is_summed:
        sentence += f"; all together by {signed(total)}"
    if not any(move.is_real for move in leading):
        sentence += "; that is not proved beyond noise"
    return f"{sentence}."

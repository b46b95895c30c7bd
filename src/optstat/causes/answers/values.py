"""Explain what has no machine code to look at: a row by its metrics, and a metric by its rows."""

from collections.abc import Mapping, Sequence

from optstat.causes.answers.answer import (
    MOVED_INPUTS,
    SAME_CODE_CONCLUSION,
    Answer,
    describe_move,
    sentence_on_largest,
    sentences_on_inputs,
    within,
)
from optstat.causes.detect.sentences import MOST_SENTENCES
from optstat.causes.lookup import PairedRow
from optstat.causes.value_changes import Move, inputs_that_moved, metrics_of_row, rows_of_metric
from optstat.compare.comparison import Comparison
from optstat.compare.metric_diff import MetricDiff
from optstat.model.text.figures import percent
from optstat.model.text.wording import some_of
from optstat.model.traits import Profile


def answer_for_failure(comparison: Comparison, row: PairedRow) -> Answer:
    """Return an Answer that says why `row`, which failed in the base or the head, cannot be compared.

    It gives the failure's status and the name of the side that failed, as in "timeout under gcc".
    """
    reasons = (
        f"{failure.status} under {failure.system}"
        for failure in comparison.internal.failures
        if failure.key == row.key
    )
    return Answer([f"It cannot be compared: {next(reasons, 'its module is not ok on one side')}."])


def answer_for_values(
    comparison: Comparison, row: PairedRow, metrics: Sequence[Move], metric: str | None
) -> Answer:
    """Explain the change in one row of a table from its numbers alone, without looking at machine code.

    `metrics` has the row's base and head value of each metric, and `metric` names the one to explain. If
    `metric` is None or is not in the list, `metrics[0]` is explained. The answer first gives any cause that
    the other metrics suggest, and then the change itself.
    """
    if not metrics:
        return Answer(["No evidence of a change: nothing was measured."])
    if row.state != "matched":
        return Answer([f"It is only in {comparison.base if row.state == 'only_base' else comparison.head}."])
    by_name = {move.label: move for move in metrics}
    main = by_name[metric] if metric in by_name else metrics[0]
    causes = sentences_on_inputs(comparison, metrics, main.label)
    if row.traits.profile:
        causes += _sentences_on_dispatches(row.traits.profile, by_name)
    if not causes:
        causes = [_sentence_without_cause(row, [move for move in metrics if move is not main])]
    return Answer([*causes[: MOST_SENTENCES - 1], f"{describe_move(main)}."])


def answer_for_metric(comparison: Comparison, metric_diff: MetricDiff) -> Answer:
    """Explain the change of a whole metric by naming the rows in which it changed most.

    If the metric is computed by a formula, the answer also says how its inputs changed in the top row.
    """
    name = metric_diff.metric.name
    rows = rows_of_metric(metric_diff)
    if not rows:
        return Answer([f"No evidence of a change: no row's {name} moved."], {"rows": rows})
    of_first = metrics_of_row(comparison, metric_diff.table, rows[0].places)
    on_inputs = [within(rows[0].label, text) for text in sentences_on_inputs(comparison, of_first, name)]
    return Answer(
        [sentence_on_largest("row", rows), *on_inputs],
        {"rows": rows, MOVED_INPUTS: inputs_that_moved(comparison, name, of_first)},
    )


def _sentences_on_dispatches(profile: Profile, metrics: Mapping[str, Move]) -> list[str]:
    """Return up to two sentences on a profiled GPU kernel: on its number of launches, and on their length.

    A sentence is given only for a change beyond noise. `metrics` has the kernel's values on both sides by
    metric name, and `profile` says which names hold the count and the duration.
    """
    calls = metrics.get(profile.calls)
    duration = next((metrics[clock.duration] for clock in profile.clocks if clock.duration in metrics), None)
    sentences = []
    if calls and calls.is_real:
        sentences.append(
            f"It is dispatched {'more' if calls.change > 0 else 'less'}: {describe_move(calls)}."
        )
    if duration and duration.is_real:
        longer = "longer" if duration.change > 0 else "less time"
        sentences.append(f"Each dispatch takes {longer}: {describe_move(duration)}.")
    return sentences


def _sentence_without_cause(row: PairedRow, other_metrics: Sequence[Move]) -> str:
    """Return a sentence for a row whose change has no known cause.

    If the row's code is the same in base and head, the sentence says so. Otherwise it starts with "No
    evidence of a cause", and lists those of `other_metrics` that changed beyond noise.
    """
    if row.same_code:
        return f"Same code on both sides{SAME_CODE_CONCLUSION}."
    sentence = "No evidence of a cause"
    if row.same_code is False:
        sentence += ", but its code differs"
    # A metric that has no ratio, as when it starts from 0, ranks as one that doubled.
    moved = sorted(
        (move for move in other_metrics if move.is_real), key=lambda move: -abs((move.ratio or 2) - 1)
    )
    if moved:
        sentence += f"; with it moved {some_of(f'{move.label} ({percent(move.ratio)})' for move in moved)}"
    return f"{sentence}."

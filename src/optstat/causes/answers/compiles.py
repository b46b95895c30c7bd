"""Explain the compile of one module by the passes and the functions that moved most."""

from collections.abc import Sequence

from optstat.causes.answers.answer import Answer, describe_move, sentence_on_largest
from optstat.causes.lookup import diff_where
from optstat.causes.value_changes import Move, rows_of_metric
from optstat.compare.comparison import Comparison
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import CODE_SIZE, COMPILE_TIME, PASS_TIME, traits_of


def measures_compile(comparison: Comparison, metric: str | None) -> bool:
    """Return whether `metric` measures the work of compiling, like compile time, and not the code made.

    It does if it is declared so, or if it is a noisy metric in a table about the build. The result is False
    for None, and for a metric that the comparison lacks.
    """
    return any(
        each.metric.of_build or (traits_of(each.table).describes_build and each.metric.noisy)
        for each in comparison.internal.diffs
        if each.metric.name == metric
    )


def answer_for_compile(
    comparison: Comparison, module: str, metrics: Sequence[Move], metric: str | None
) -> Answer:
    """Explain a module's change by the compiler passes whose time, and functions whose size, moved most.

    `metrics` has the module's values on both sides, and `metric` is the one that the user asked about. The
    sentences on compile time come first if `metric` measures the compile, or if it is None and a time
    changed. Otherwise those on code size come first.
    """
    pass_times = diff_where(comparison, lambda traits: traits.holds_passes, PASS_TIME)
    sizes = diff_where(comparison, lambda traits: traits.holds_functions, CODE_SIZE)
    passes, functions = _moves_in(module, pass_times), _moves_in(module, sizes)
    asks_about_compile = measures_compile(comparison, metric)
    by_name = {move.label: move for move in metrics}
    cost = by_name[metric] if asks_about_compile and metric in by_name else by_name.get(COMPILE_TIME)

    on_compile = [sentence_on_largest("pass", passes)] if passes else []
    if cost:
        hint = "" if pass_times else "; measure with --trace to see which passes account for it"
        on_compile.append(f"{describe_move(cost)}{hint}.")
    on_size = [sentence_on_largest("function", functions)] if functions else []
    is_compile_first = asks_about_compile if metric else bool(passes or (cost and cost.is_real))
    sentences = on_compile + on_size if is_compile_first else on_size + on_compile
    return Answer(sentences or ["No evidence of a change."], {"passes": passes, "functions": functions})


def _moves_in(module: str, metric_diff: MetricDiff | None) -> list[Move]:
    """Return the changes of one metric in the rows that belong to `module`, largest first.

    If the metric's table has no `module` key, all its rows count. The list is empty if `metric_diff` is None.
    """
    if metric_diff is None:
        return []
    return rows_of_metric(metric_diff, module if "module" in metric_diff.pairing.keys else None)

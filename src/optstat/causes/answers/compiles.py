"""Explain the compile of one module by the passes and the functions that moved most."""

from collections.abc import Sequence

from optstat.causes.answers.answer import Answer, describe_move, sentence_on_largest
from optstat.causes.lookup import diff_where
from optstat.causes.value_changes import Move, rows_of_metric
from optstat.compare.comparison import Comparison
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import CODE_SIZE, COMPILE_TIME, PASS_TIME, traits_of
from optstat.model.meta import meta_of


def measures_compile(comparison: Comparison, metric: str | None) -> bool:
    """Return whether `metric` measures the compiler's work, as compile time does and code size does not.

    Return True if the metric is declared with `of_build`, or if it is a noisy metric in a table that
    describes the build. Return False otherwise, also if `metric` is None or is not in `comparison`.
    """
    return any(
        each.metric.of_build or (traits_of(each.table).describes_build and each.metric.noisy)
        for each in comparison.internal.diffs
        if each.metric.name == metric
    )


def answer_for_compile(
    comparison: Comparison, module: str, metrics: Sequence[Move], metric: str | None
) -> Answer:
    """Explain how the compile time and the code size of `module` changed.

    The answer names the compiler passes whose time changed most, and the functions whose size changed most.
    `metrics` has the module's base and head values. `metric` names the metric that the user asked about, or
    is None.

    Compile time is explained first if `metric` measures the compiler's work. With `metric` None, it is
    explained first if it changed. In all other cases code size comes first.
    """
    pass_times = diff_where(comparison, lambda traits: traits.holds_passes, PASS_TIME)
    sizes = diff_where(comparison, lambda traits: traits.holds_functions, CODE_SIZE)
    # In a program that was read alone, a static function has its source file for a module.
    is_everything = all(list(meta_of(run).linked) == [module] for run in comparison.internal.runs)
    passes = _moves_in(module, pass_times)
    functions = rows_of_metric(sizes) if sizes and is_everything else _moves_in(module, sizes)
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
    """Return how one metric changed in each row that belongs to `module`, largest change first.

    `metric_diff` is the comparison of that metric. Return [] if it is None. If its table has no `module` key
    column, return the changes in all rows.
    """
    if metric_diff is None:
        return []
    return rows_of_metric(metric_diff, module if "module" in metric_diff.pairing.keys else None)

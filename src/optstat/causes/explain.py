"""Explain the change of one row of any table, or of one metric: choose the answer that fits, and bisect."""

from dataclasses import dataclass, field, replace

from optstat.causes.answers.answer import Answer, sentences_on_inputs, within
from optstat.causes.answers.code import answer_for_function, answer_for_kernel, functions_of_kernel
from optstat.causes.answers.compiles import answer_for_compile, measures_compile
from optstat.causes.answers.values import answer_for_failure, answer_for_metric, answer_for_values
from optstat.causes.answers.workload import answer_after_running, answer_for_workload, mention_of_time
from optstat.causes.bisect.bisection import Bisection, bisect
from optstat.causes.bisect.running.choosing import bisect_by_running, hint_on_time
from optstat.causes.bisect.running.finding import RunBisection
from optstat.causes.bisect.running.request import Effort
from optstat.causes.detect.account import Account
from optstat.causes.detect.function_rows import FunctionRow, function_rows
from optstat.causes.hotspots.attribution import Attribution, attributions
from optstat.causes.ir.changes import IrChange, ir_changes
from optstat.causes.lookup import PairedRow, find_row, pairing_where
from optstat.causes.rebuild.consent import Consent, remembering
from optstat.causes.rebuild.run_code import RunCode, sides_of
from optstat.causes.renaming import with_renaming
from optstat.causes.reproducer.draft import Reproducer
from optstat.causes.value_changes import Move, metrics_of_row, with_indexed_metrics
from optstat.compare.comparison import Comparison, compares_ir
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import CODE_SIZE
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.breakdowns import WORKLOAD, breakdown_table


@dataclass(frozen=True)
class Evidence:
    """The facts behind the sentences of an Explanation, which the reports print below them."""

    metrics: list[Move] = field(default_factory=list)  # every metric of the row, whether it moved or not
    moved: dict[str, list[Move]] = field(default_factory=dict)  # as in Answer
    accounts: list[Account] = field(default_factory=list)  # one for each function that was looked into
    bisection: Bisection | None = None
    ignore_registers: bool = False  # whether code diffs take all registers of one kind as equal
    ir_changes: list[IrChange] = field(default_factory=list)  # as in Answer
    attribution: Attribution | None = None  # as in Answer
    reproducer: Reproducer | None = None  # once it is written


@dataclass
class Explanation:
    """The result of `explain`.

    `base` and `head` name the two systems, and `table` and `key` the row. `sentences` has the likeliest cause
    first, and `render` prints the evidence too. `internal` is for optstat's own modules, and is no part
    of the public interface. A row that has another name in the base has `base_key` and `paired_by`.
    """

    base: str
    head: str
    table: str
    key: dict[str, object]
    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    internal: Evidence = field(default_factory=Evidence, repr=False)
    base_key: dict[str, object] | None = None
    paired_by: str | None = None


def explained(
    comparison: Comparison,
    name: str,
    metric: str | None,
    wants_bisection: bool,
    ignore_registers: bool,
    consent: Consent,
    effort: Effort | None = None,
) -> Explanation:
    """Return why the row (such as a function) or the metric called `name` changed in a comparison.

    `metric` chooses which of a row's metrics to explain. `wants_bisection` adds a search for the files, the
    flags or the LLVM pass that cause the change, which runs programs within the `effort`. `ignore_registers`
    makes the diff of the code treat registers of one kind as equal. `consent` is asked before any stored
    command is run.
    """
    compared = [metric_diff.metric.name for metric_diff in comparison.internal.diffs]
    if metric and not wants_bisection and metric not in compared:  # A bisection can measure more by itself.
        raise unknown_name("metric", metric, compared)
    if not wants_bisection and (profiled := _untimed_workload(comparison, name)):
        return _explained_profile(comparison, profiled, ignore_registers, consent)
    row = find_row(comparison, name)
    if row is None:
        if wants_bisection:
            raise OptstatError(
                f"--bisect takes a function, a module, a kernel or a workload, and {name} is a metric"
            )
        return _explained_metric(comparison, name)

    warnings: list[str] = []
    sides = sides_of(comparison.internal.runs, warnings)
    consent = remembering(consent, warnings)
    metrics = metrics_of_row(comparison, row.table, row.places)
    metrics = with_indexed_metrics(metrics, comparison, row.table, row.places, metric)
    bisection: Bisection | None = None
    # This comes first, since it may have to build the copies in which the answer compiles.
    if wants_bisection:
        bisection = bisect_by_running(comparison, row, metrics, metric, sides, consent, effort or Effort())
    answer, functions = _answer_for_row(comparison, row, metrics, metric, sides, consent)
    if isinstance(bisection, RunBisection):
        answer = answer_after_running(comparison, row, bisection, answer, metrics)
    elif wants_bisection:
        modules, names = _scope_of_bisection(row, functions, name)
        default_metric = None if compares_ir(comparison) else CODE_SIZE
        bisection = bisect(sides, modules, names, metric or default_metric, consent)
        if not metric:
            answer = replace(answer, sentences=[*hint_on_time(row, metrics), *answer.sentences])
    return Explanation(
        comparison.base,
        comparison.head,
        row.table,
        row.key,
        with_renaming(answer.sentences, row, [account.row for account in answer.accounts]),
        list(dict.fromkeys(warnings)),
        Evidence(
            metrics,
            answer.moved,
            answer.accounts,
            bisection,
            ignore_registers,
            answer.ir_changes,
            answer.attribution,
        ),
        row.base_key,
        row.paired_by,
    )


def sentences_on_row(
    comparison: Comparison, row: PairedRow, sides: tuple[RunCode, RunCode], consent: Consent
) -> list[str]:
    """Return why a row changed, by its metrics that have no dimensions. `sides` reads the Runs' code."""
    metrics = metrics_of_row(comparison, row.table, row.places)
    return _answer_for_row(comparison, row, metrics, None, sides, consent)[0].sentences


def _untimed_workload(comparison: Comparison, name: str) -> Attribution | None:
    """Return how the change divides of the workload `name`, if that was profiled and has no row of its own.

    The only workload of two profiles may have no name, so the name of their metric stands for it too.
    """
    for attribution in attributions(comparison, name):
        if attribution.verdict is None:
            return attribution
    if any(each.traits.breakdown and each.metric.name == name for each in comparison.internal.diffs):
        found = attributions(comparison)
        if len(found) == 1 and found[0].metric and found[0].metric.name == name and not found[0].verdict:
            return found[0]
    return None


def _explained_profile(
    comparison: Comparison, attribution: Attribution, ignore_registers: bool, consent: Consent
) -> Explanation:
    """Explain a workload of which there are only profiles, by the functions that `attribution` names."""
    warnings: list[str] = []
    sides = sides_of(comparison.internal.runs, warnings)
    answer, _ = answer_for_workload(comparison, attribution, [], sides, remembering(consent, warnings))
    table = breakdown_table(comparison.internal.runs[1])
    assert table
    key: dict[str, object] = {WORKLOAD: attribution.workload}
    if attribution.workload is None and attribution.metric:
        key = {"metric": attribution.metric.name}
    evidence = Evidence(accounts=answer.accounts, ignore_registers=ignore_registers, attribution=attribution)
    return Explanation(
        comparison.base,
        comparison.head,
        table.name,
        key,
        answer.sentences,
        list(dict.fromkeys(warnings)),
        evidence,
    )


def _explained_metric(comparison: Comparison, name: str) -> Explanation:
    """Explain how the metric called `name` changed, by naming the rows in which it changed most.

    If several tables have a metric of this name, the first is used.
    """
    metric_diff = next(each for each in comparison.internal.diffs if each.metric.name == name)
    answer = answer_for_metric(comparison, metric_diff)
    return Explanation(
        comparison.base,
        comparison.head,
        metric_diff.table,
        {"metric": name},
        answer.sentences,
        internal=Evidence(moved=answer.moved),
    )


def _answer_for_row(
    comparison: Comparison,
    row: PairedRow,
    metrics: list[Move],
    metric: str | None,
    sides: tuple[RunCode, RunCode],
    consent: Consent,
) -> tuple[Answer, list[FunctionRow]]:
    """Explain why one row of a compared table changed. It may be a function, a module or a benchmark.

    Return the Answer, and the functions whose machine code it is about. That list has the function itself for
    a function's row, and the functions that a benchmark runs for a benchmark's row. It is empty if the answer
    does not look at machine code.

    `metrics` has the row's base and head values. `metric` names the metric that the user asked about, or is
    None. `sides` reads the code of the base and the head. `consent` is asked before anything is compiled
    again.
    """
    if row.state in OUT_BY_STATUS:
        return answer_for_failure(comparison, row), []
    if row.traits.holds_functions and "module" in row.pairing.keys:
        (function,) = function_rows(row.pairing, row.pair)
        if compares_ir(comparison):
            return _answer_for_ir(comparison, row, function, sides, metrics, metric)
        answer = answer_for_function(comparison, function, metrics, metric, sides, consent)
        in_time = mention_of_time(attributions(comparison), function.name)
        return replace(answer, sentences=[*answer.sentences, *in_time]), [function]
    attribution = _attribution_of(comparison, row, metric)
    if not row.traits.holds_variables and (module := row.module):
        if row.traits.holds_modules or measures_compile(comparison, metric):
            return answer_for_compile(comparison, module, metrics, metric), []
        if pairing := pairing_where(comparison, lambda traits: traits.holds_functions):
            functions = functions_of_kernel(pairing, module, sides)
            if (
                attribution
                and attribution.outcome == "attributed"
                and not _is_all_in_one(attribution, functions)
            ):
                return answer_for_workload(comparison, attribution, metrics, sides, consent)[0], functions
            # The code of a kernel is worth a look even without a share, but not that of its cold functions.
            hot = [each for each in functions if attribution and each.name in attribution.hot]
            is_part = bool(hot) and any(not each.same_code for each in functions if each not in hot)
            return answer_for_kernel(hot or functions, metrics, sides, consent, are_hot=is_part), functions
    if attribution:
        return answer_for_workload(comparison, attribution, metrics, sides, consent)
    return answer_for_values(comparison, row, metrics, metric), []


def _is_all_in_one(attribution: Attribution, functions: list[FunctionRow]) -> bool:
    """Return whether a kernel is one function and the change is in that, which goes without saying."""
    return [each.name for each in functions] == [each.name for each in attribution.parts[0].functions]


def _attribution_of(comparison: Comparison, row: PairedRow, metric: str | None) -> Attribution | None:
    """Return how the change of a workload's or kernel's `row` divides, or None if no profile can say.

    A profile says nothing of a `metric` that is neither a time nor the count that it divides, such as memory.
    """
    if not row.traits.holds_workloads or "name" not in row.key:
        return None
    for attribution in attributions(comparison, str(row.key["name"])):
        if attribution.verdict and attribution.outcome != "not_profiled":
            asked = comparison.internal.diff_of(row.table, metric) if metric else None
            if asked is None or asked.metric.unit in (attribution.verdict.metric.unit, attribution.unit):
                return attribution
    return None


def _answer_for_ir(
    comparison: Comparison,
    row: PairedRow,
    function: FunctionRow,
    sides: tuple[RunCode, RunCode],
    metrics: list[Move],
    metric: str | None,
) -> tuple[Answer, list[FunctionRow]]:
    """Say how a function of LLVM IR changed. Return the Answer, and a list with the function to bisect.

    `row` and `function` both stand for the function, and `sides` reads its IR. If only another module's copy
    of an inline function changed, the answer is about that copy. `metrics` has the row's values, and `metric`
    names the one that the user asked about, or is None.
    """
    change = min(ir_changes(row.pairing, row.pair, sides), key=lambda each: each.diff is None)
    sentence = change.sentence(comparison.base, comparison.head)
    if change.module != function.module:
        sentence = within(f"its copy in {change.module}", sentence)
        function = replace(function, modules=(change.module, change.module))
    inputs = sentences_on_inputs(comparison, metrics, metric) if metric else []
    return Answer([*inputs, sentence], ir_changes=[change]), [function]


def _scope_of_bisection(
    row: PairedRow, functions: list[FunctionRow], name: str
) -> tuple[tuple[str, str], set[str] | None]:
    """Return what `--bisect` must compile and measure for `row`: ((base module, head module), symbols).

    If `functions` is not empty, return their module and their symbols. Otherwise return the module of `row`,
    and None for the symbols, which means all functions. Raise OptstatError if `functions` is empty and `row`
    has failed or has no module. `name` is the row's name in that message.
    """
    if functions:
        return functions[0].modules, {symbol for function in functions for symbol in function.names}
    if row.module and row.state not in OUT_BY_STATUS:
        return (row.module, row.module), None
    raise OptstatError(
        f"--bisect takes a function, a module or a kernel that replay or versus built, and not {name}"
    )

"""Apply the rules of a gate to Comparisons or Runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate import gaps
from optstat.compare.gate.budgets import check_budget
from optstat.compare.gate.changes import check_each, check_total
from optstat.compare.gate.config import Config, config_in
from optstat.compare.gate.coverage import (
    NothingToCheckError,
    Sides,
    is_under_rule,
    name_matches,
    named_metrics,
    narrowed_to_rule,
    ungrouped,
    with_files_as_held,
    without_partner,
)
from optstat.compare.gate.file_rules import (
    has_no_variables,
    trimming_warnings,
    without_compiles,
    without_doubles,
)
from optstat.compare.gate.former_aliases import with_former_aliases
from optstat.compare.gate.ledger import Ledger, Subject, because, gate_of
from optstat.compare.gate.outcome import Gate, Reason
from optstat.compare.gate.rules import Rule, rules_of
from optstat.compare.match.cells import paired_cells
from optstat.compare.match.flaky_rows import with_flaky_rows_failed
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.renames.instances import advice_on_instances
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import LONE, ONE_SIDED
from optstat.compare.weights.shares import SHARE
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.text.wording import counted

_MOST_FAILURES_SHOWN = 4


def gate(
    comparisons: Comparison | Run | Sequence[Comparison] | Sequence[Run],
    *,
    max_total: Mapping[str, str | float] | None = None,
    max_each: Mapping[str, str | float] | None = None,
    max_value: Mapping[str, str | float] | None = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
) -> Gate:
    """Check one or more Comparisons, or Runs, against limits, and return whether and where they fail.

    `max_total` limits how much a metric's total may worsen, and `max_each` how much any one row may.
    `max_value` limits the total itself, and is the only kind of limit that applies to a Run. Each maps metric
    names to limits, as in `{"code_bytes": "2%"}` or `{"code_bytes": "64KiB"}`. These limits apply to the rows
    or groups that the diff's `match` and `by` chose.

    `config` is the path of a TOML file with further rules, which ignore the diff's `match` and `by`. With
    `strict`, the check also fails if a row cannot be judged, as when it has too few samples.
    """
    given = list(comparisons) if isinstance(comparisons, Iterable) else [comparisons]
    runs = [item for item in given if isinstance(item, Run)]
    compared = [item for item in given if isinstance(item, Comparison)]
    if len(given) not in (len(runs), len(compared)) or not given:
        raise OptstatError("a gate takes one or more Comparisons, or one or more Runs")
    limits = rules_of({"max-total": max_total, "max-each": max_each, "max-value": max_value})
    rules = with_rules_of_file(limits, config, strict=strict)
    if runs:
        rules = rules_for_runs(rules)
    if not rules:
        needed = "max_value, or a config that has it" if runs else "max_total, max_each, max_value or config"
        raise OptstatError(f"a gate needs a limit: {needed}")
    return runs_held_against(runs, rules, Selection()) if runs else held_against(compared, rules)


def with_rules_of_file(
    limits: Sequence[Rule], config: str | os.PathLike[str] | None, *, strict: bool
) -> list[Rule]:
    """Return the rules of the TOML file `config`, if one is given, and then `limits`, as strict as asked."""
    if not isinstance(config, str | os.PathLike | None):
        raise OptstatError(f"config is the path of a TOML file of rules, not {config!r}")
    return (config_in(Path(config)) if config else Config()).with_rules(limits, strict=strict)


def rules_for_runs(rules: Sequence[Rule]) -> list[Rule]:
    """Return the rules that can be checked on a single Run, which are the max-value rules.

    Any other rule needs a base to compare with. It is dropped if it comes from a config file, and raises an
    error otherwise.
    """
    for rule in rules:
        if not rule.is_budget and not rule.is_from_file:
            raise OptstatError(f"{rule.origin}: a gate needs two systems; only max-value bounds a single one")
    return [rule for rule in rules if rule.is_budget]


def runs_held_against(runs: Sequence[Run], budgets: Sequence[Rule], selection: Selection) -> Gate:
    """Check each Run's totals against the maximums in `budgets`, and return the pass/fail result.

    `selection` holds the user's options. Its `match` pattern limits which rows count, except for rules from a
    config file. An optional budget whose metric or rows a Run lacks is passed over, with a warning.
    """
    ledgers = []
    for given in runs:
        run = ungrouped(with_flaky_rows_failed(given), selection.group_columns)
        ledgers.append(Ledger(None, run.name))
        pairing_of = cache(lambda name, tables=run.tables: without_partner(tables[name], is_head=True))
        for rule in budgets:
            try:
                check_budget(rule, run, pairing_of, selection, ledgers[-1])
            except NothingToCheckError as error:
                if not rule.is_optional:
                    raise
                ledgers[-1].passed_over += 1
                ledgers[-1].warnings.append(f"a budget is not applied to {run.name}: {error}")
    return gate_of(ledgers, budgets)


def held_against(comparisons: Sequence[Comparison], rules: Sequence[Rule]) -> Gate:
    """Check every comparison against every rule, and return the pass/fail result.

    A row that fails in the head but not in the base always fails the check, whatever the rules say.
    """
    ledgers = []
    for comparison in comparisons:
        sides, ledger = Sides(comparison.internal), Ledger(comparison.base, comparison.head)
        ledgers.append(ledger)
        _check_statuses(sides, ledger)
        has_new_failures = bool(ledger.rows.failures)
        for rule in rules:
            if rule.is_budget:
                check_budget(rule, sides.runs[1], sides.pairing, sides.selection, ledger)
            elif not _check_change(rule, sides, ledger) and not has_new_failures:
                message = (
                    f"{rule.origin}: matches no row that both sides measured{_lacking(rule, sides.runs)}"
                )
                raise OptstatError(message, _failure_lines(comparison))
    return gate_of(ledgers, rules)


def _lacking(rule: Rule, runs: Sequence[Run]) -> str:
    """Return the end of an error that names the side without the rule's metric, or "" if both have it."""
    metric = rule.metric.rpartition(".")[2]
    lacking = [run.name for run in runs if metric not in run.registry]
    return f": {lacking[0]} has no {metric}" if len(lacking) == 1 else ""


def _failure_lines(comparison: Comparison) -> list[str]:
    """Return a line on each of the first rows that failed, for an error that replaces the report."""
    lines = []
    for failure in comparison.internal.failures[:_MOST_FAILURES_SHOWN]:
        name = " ".join(str(part) for part in failure.key.values() if part is not None)
        cause = "; ".join((failure.message or "").splitlines()[:2])
        lines.append(f"{name}: {failure.status} under {failure.system}{cause and f': {cause}'}")
    return lines


def _check_statuses(sides: Sides, ledger: Ledger) -> None:
    """Record in the ledger each row of any table that fails in the head, and did not in the base."""
    told: set[str] = set()
    for name, table in sides.runs[1].tables.items():
        if "status" not in table.columns or not (table.info("status") != "ok").any():
            continue
        pairing = sides.pairing(name)
        pairs = pairing.pairs.filter(state="new_failure")
        pairs = pairs.with_columns(table.info(info).gather(pairs[HEAD_ROW]) for info in ("status", "command"))
        # One failed command may be a row of two tables, as a kernel that did not compile is.
        ledger.add_new_failures(pairing, pairs.filter(~pl.col("command").is_in(told).fill_null(False)))
        told.update(pairs["command"].drop_nulls())


def _check_change(rule: Rule, sides: Sides, ledger: Ledger) -> bool:
    """Check a rule on how much metrics may worsen from base to head, and record the outcome in `ledger`.

    Every metric that the rule names is checked, and the rows that cannot be judged are recorded too. Return
    True if there was at least one value to check.
    """
    gaps.check_base_built(rule, sides.runs[0])
    gaps.check_all_read(rule, sides.runs)
    shown = () if rule.is_from_file else sides.shown
    holds_anything = False
    held = [with_files_as_held(rule, run) for run in sides.runs]
    named = named_metrics(rule, held, shown)
    for table, metrics in without_doubles(rule, named, held, sides.selection).items():
        gaps.check_equally_stripped(rule, table, sides)
        gaps.check_same_artifacts(rule, table, sides)
        diffs = [each for metric in metrics if (each := sides.diff_of(rule, table, metric.name))]
        if diffs:
            holds_anything |= _check_table(rule, diffs, sides.runs, ledger)
        _account_for_the_rest(rule, table, metrics, sides, ledger, is_compared=bool(diffs))
        holds_anything |= has_no_variables(rule, table, sides.runs, sides.selection)
    ledger.warnings += trimming_warnings(rule, ledger.rows.failures, sides.runs)
    return holds_anything


def _check_table(rule: Rule, diffs: Sequence[MetricDiff], runs: Sequence[Run], ledger: Ledger) -> bool:
    """Check a rule against the compared metrics of one table, and record the outcome in `ledger`.

    `diffs` has the base-to-head comparison of each metric, and `runs` are the two sides. Rows that
    cannot be judged are recorded too. Return True if there was at least one value to check.
    """
    first, metas = diffs[0], list(map(meta_of, runs))
    pairing = without_compiles(narrowed_to_rule(rule, first.pairing), [each.metric for each in diffs], runs)
    ledger.cover(pairing)
    ledger.set_aside(Subject(rule, pairing, first.metric), gaps.not_ok(pairing))
    holds_anything = False
    measured = []
    for metric_diff in diffs:
        if pairing is not first.pairing:
            is_covered = is_under_rule(rule, metric_diff.pairing, metric_diff.cells)
            metric_diff = metric_diff.with_cells(metric_diff.cells.filter(is_covered))
        if rule.scope == "max-each":
            metric_diff = with_former_aliases(metric_diff)
        cells, metric = metric_diff.cells, metric_diff.metric
        measured.append(cells.select(BASE_ROW, HEAD_ROW))
        lone_rows_count = (
            rule.scope == "max-total" and metric_diff.counts_lone_rows and not metric_diff.weighted
        )
        states = ("matched", *LONE) if lone_rows_count else ("matched",)
        if cells["state"].is_in(states).any():
            holds_anything = True
            _check_is_testable(rule, metric_diff)
            partial = gaps.in_some_runs(pairing, metric, cells, lone_rows_count=lone_rows_count)
            if first.members is None or first.members is first.pairing:  # A group has no code to compare.
                partial = pl.concat([partial, gaps.partly_decoded(pairing, metric, cells)])
            partial = partial.filter(pl.col("state").is_in(states))
            if rule.scope == "max-each":
                partial = partial.join(check_each(rule, metric_diff, ledger), on=HEAD_ROW, how="anti")
            elif check_total(rule, metric_diff, metas, ledger):
                partial = partial.clear()
            ledger.set_aside(Subject(rule, pairing, metric), partial)
        unmatched = gaps.unmatched(pairing, cells, lone_rows_count=lone_rows_count)
        if rule.scope == "max-total" and metric_diff.weighted:  # What does not run has no weight.
            unmatched = unmatched.filter(pl.col(SHARE) > 0)
        largest_first = unmatched.sort("head", "base", descending=True, nulls_last=True, maintain_order=True)
        ledger.set_aside(Subject(rule, pairing, metric), largest_first)
        ledger.warnings += _warnings(rule, metric_diff, unmatched)
    ledger.set_aside(Subject(rule, pairing, first.metric), gaps.without_value(pairing, measured))
    if first.members is not None and first.members is not first.pairing:
        ledger.grouped_by = first.pairing.keys
        _account_for_members(rule, first.members, [each.metric for each in diffs], first.pairing.keys, ledger)
    return holds_anything


def _check_is_testable(rule: Rule, metric_diff: MetricDiff) -> None:
    """Raise if a rule names a sampled metric of a profile, and no function has enough samples for a test.

    The gate would otherwise pass any change at all. A strict rule fails by itself.
    """
    metric, summary = metric_diff.metric, metric_diff.summary
    is_named = rule.metric in (metric.name, f"{metric_diff.table}.{metric.name}")
    if (
        metric_diff.traits.breakdown
        and is_named
        and not rule.is_strict
        and 0 < summary.untested == summary.compared
    ):
        raise OptstatError(
            f"{rule.origin}: too few profiles to tell a change in {metric.name} from noise; "
            "pool several, as in A1 A2 A3 vs B1 B2 B3, or count instructions with callgrind"
        )


def _account_for_members(
    rule: Rule, members: Pairing, metrics: Sequence[Metric], by: Sequence[str], ledger: Ledger
) -> None:
    """Record in `ledger` the rows that escaped a rule because they are missing from their group's total.

    This is for a diff whose rows were grouped by the columns `by`. `members` pairs the rows from before the
    grouping. A row is missing if, for example, it failed or has no value for the `metrics`.
    """
    ledger.set_aside(Subject(rule, members, metrics[0]), gaps.not_ok(members))
    are_parts = traits_of(members.head.name).rows_are_parts
    measured = []
    for metric in metrics:
        cells = paired_cells(members, metric, is_comparable=True)
        measured.append(cells.select(BASE_ROW, HEAD_ROW))
        missing = gaps.unmatched(members, cells, lone_rows_count=are_parts)
        ledger.set_aside(Subject(rule, members, metric), missing)
        partial = gaps.in_some_runs(members, metric, cells, lone_rows_count=are_parts)
        ledger.set_aside(Subject(rule, members, metric), partial)
        ledger.set_aside(Subject(rule, members, metric), gaps.partly_decoded(members, metric, cells))
    subject = Subject(rule, members, metrics[0])
    ledger.set_aside(subject, gaps.without_value(members, measured))
    if "name" in by:
        nameless = members.pairs.filter(state="nameless")
        ledger.set_aside(subject, nameless.with_columns(reason=because(Reason.NAMELESS)))


def _account_for_the_rest(
    rule: Rule, table: str, metrics: Sequence[Metric], sides: Sides, ledger: Ledger, *, is_compared: bool
) -> None:
    """Record in `ledger` the data that a rule on the named table could not check.

    This covers rows that --match filtered out, compiled files that failed or were skipped, and inputs that
    were not read. If `is_compared` is False, no metric of the table was compared, so all its rows are
    recorded too. `metrics` are those that the rule holds in the table.
    """
    pairing, metric = sides.pairing(table), metrics[0]
    subject, match = Subject(rule, pairing, metric), sides.selection.match
    if match is not None and not rule.is_from_file:
        is_chosen = name_matches(match, rule, pairing, pairing.pairs)
        ledger.leave_out(replace(pairing, pairs=pairing.pairs.filter(~is_chosen)))
        pairing = replace(pairing, pairs=pairing.pairs.filter(is_chosen))
    if not all(table in run.tables for run in sides.runs):
        pairs = narrowed_to_rule(rule, pairing).pairs
        ledger.set_aside(subject, pairs.with_columns(reason=because(Reason.ONE_SIDED)))
    elif not is_compared:
        ledger.leave_out(pairing)
    if gaps.are_in_modules(pairing.head):
        for name in dict.fromkeys(name for run in sides.runs for name in run.tables):
            if traits_of(name).holds_modules:
                modules = sides.pairing(name)
                ledger.set_aside(Subject(rule, modules, metric), gaps.modules_without_rows(rule, modules))
    ledger.set_aside_unread(subject, gaps.unread_parts(rule, table, metrics, sides.runs))


def _warnings(rule: Rule, metric_diff: MetricDiff, unmatched: pl.DataFrame) -> list[str]:
    """Return warnings about changes in a metric that the rule cannot catch.

    One warning counts the values that only one side has, which `unmatched` lists. Another is given if the
    rule's limit on a noisy metric is below --min-effect, the smallest difference that counts as a change.
    """
    warnings = []
    if guessed := unmatched.filter(pl.col("reason") == Reason.GUESSED)[HEAD_ROW].drop_nulls().n_unique():
        rows = counted(guessed, metric_diff.traits.noun)
        warnings.append(f"{rule.origin}: {rows} paired by a guess: not gated")
    warnings += advice_on_instances(metric_diff.pairing.base, metric_diff.pairing.head, unmatched)
    # A function may well be gone, but a benchmark that is gone could hide anything.
    if metric_diff.traits.rows_may_vanish:
        unmatched = unmatched.filter(~pl.col("state").is_in((*ONE_SIDED, "nameless")))
    if unmatched.height:
        rows = f"{counted(unmatched.height, 'row')} of {metric_diff.metric.name}"
        warnings.append(f"{rule.origin}: {rows} on one side only: not gated")
    if metric_diff.metric.noisy and rule.unit == "%" and rule.limit / 100 < metric_diff.design.min_effect:
        warnings.append(f"{rule.origin}: a row that moves by less than --min-effect cannot fail this rule")
    return warnings

"""Apply the rules of a gate to Comparisons or Runs."""

import os
from collections.abc import Mapping, Sequence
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
    Sides,
    is_under_rule,
    name_matches,
    named_metrics,
    narrowed_to_rule,
    ungrouped,
    without_partner,
)
from optstat.compare.gate.ledger import Ledger, Subject, because, gate_of
from optstat.compare.gate.outcome import Gate, Reason
from optstat.compare.gate.rules import Rule, rules_of
from optstat.compare.match.cells import paired_cells
from optstat.compare.match.flaky_rows import with_flaky_rows_failed
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import LONE, ONE_SIDED
from optstat.model.catalog import traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.text.wording import counted


def gate(
    comparisons: Comparison | Run | Sequence[Comparison] | Sequence[Run],
    *,
    max_total: Mapping[str, str | float] | None = None,
    max_each: Mapping[str, str | float] | None = None,
    max_value: Mapping[str, str | float] | None = None,
    config: str | os.PathLike[str] | None = None,
    strict: bool = False,
) -> Gate:
    """Hold one or more Comparisons, or Runs, against limits. Return what exceeded them or was not judged.

    The limits are given by metric, as in `{"code_bytes": "2%"}`, and None sets none. They apply to the rows
    or groups that the diff's `match` and `by` chose. `config` names a file of further rules, which hold on
    all rows. A Run takes only `max_value`, and the file's max-value rules. With `strict`, a row that cannot
    be judged fails the gate.
    """
    given = [comparisons] if isinstance(comparisons, Comparison | Run) else list(comparisons)
    runs = [item for item in given if isinstance(item, Run)]
    compared = [item for item in given if isinstance(item, Comparison)]
    if len(given) not in (len(runs), len(compared)) or not given:
        raise OptstatError("a gate takes one or more Comparisons, or one or more Runs")
    limits = rules_of({"max-total": max_total, "max-each": max_each, "max-value": max_value})
    rules = (config_in(Path(config)) if config else Config()).with_rules(limits, strict=strict)
    if runs:
        rules = rules_for_runs(rules)
    if not rules:
        needed = "max_value, or a config that has it" if runs else "max_total, max_each, max_value or config"
        raise OptstatError(f"a gate needs a limit: {needed}")
    return runs_held_against(runs, rules, Selection()) if runs else held_against(compared, rules)


def rules_for_runs(rules: Sequence[Rule]) -> list[Rule]:
    """Return the budgets among the rules, which are all that can hold without a base.

    The other rules of a file are meant for the project's diffs. Raise for one that was given directly.
    """
    for rule in rules:
        if not rule.is_budget and not rule.is_from_file:
            raise OptstatError(f"{rule.origin}: a gate needs two systems; only max-value bounds a single one")
    return [rule for rule in rules if rule.is_budget]


def runs_held_against(runs: Sequence[Run], budgets: Sequence[Rule], selection: Selection) -> Gate:
    """Hold each Run against max-value rules, and return the Gate.

    `selection` is what the command shows. Its `match` narrows the rules that are not from a file.
    """
    ledgers = []
    for given in runs:
        run = ungrouped(with_flaky_rows_failed(given), selection.group_columns)
        ledgers.append(Ledger(None, run.name))
        pairing_of = cache(lambda name, tables=run.tables: without_partner(tables[name], is_head=True))
        for rule in budgets:
            check_budget(rule, run, pairing_of, selection.match, ledgers[-1])
    return gate_of(ledgers, budgets)


def held_against(comparisons: Sequence[Comparison], rules: Sequence[Rule]) -> Gate:
    """Apply every rule to every comparison, and return the Gate. A new failure always fails it."""
    ledgers = []
    for comparison in comparisons:
        sides, ledger = Sides(comparison.internal), Ledger(comparison.base, comparison.head)
        ledgers.append(ledger)
        _check_statuses(sides, ledger)
        has_new_failures = bool(ledger.rows.failures)
        for rule in rules:
            if rule.is_budget:
                check_budget(rule, sides.runs[1], sides.pairing, sides.selection.match, ledger)
            elif not _check_change(rule, sides, ledger) and not has_new_failures:
                raise OptstatError(f"{rule.origin}: matches no row that both sides measured")
    return gate_of(ledgers, rules)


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
    """Apply a max-each or max-total rule to every metric that it names, and account for all their rows.

    Return whether the rule found any value to bound.
    """
    gaps.check_all_read(rule, sides.runs)
    shown = () if rule.is_from_file else sides.compared.pairings
    holds_anything = False
    for table, metrics in named_metrics(rule, sides.runs, shown).items():
        gaps.check_equally_stripped(rule, table, sides)
        diffs = [each for metric in metrics if (each := sides.diff_of(rule, table, metric.name))]
        if diffs:
            holds_anything |= _check_table(rule, diffs, ledger)
        _account_for_the_rest(rule, table, metrics[0], sides, ledger, is_compared=bool(diffs))
    return holds_anything


def _check_table(rule: Rule, diffs: Sequence[MetricDiff], ledger: Ledger) -> bool:
    """Apply a rule to the compared metrics of one table, and account for each row or group that they have.

    Return whether the rule found any value to bound.
    """
    first = diffs[0]
    pairing = narrowed_to_rule(rule, first.pairing)
    ledger.cover(pairing)
    ledger.set_aside(Subject(rule, pairing, first.metric), gaps.not_ok(pairing))
    holds_anything = False
    measured = []
    for metric_diff in diffs:
        if pairing is not first.pairing:
            is_covered = is_under_rule(rule, metric_diff.pairing, metric_diff.cells)
            metric_diff = metric_diff.with_cells(metric_diff.cells.filter(is_covered))
        cells, metric = metric_diff.cells, metric_diff.metric
        measured.append(cells.select(BASE_ROW, HEAD_ROW))
        lone_rows_count = rule.scope == "max-total" and metric_diff.counts_lone_rows
        states = ("matched", *LONE) if lone_rows_count else ("matched",)
        if cells["state"].is_in(states).any():
            holds_anything = True
            (check_total if rule.scope == "max-total" else check_each)(rule, metric_diff, ledger)
        unmatched = gaps.unmatched(pairing, cells, lone_rows_count=lone_rows_count)
        largest_first = unmatched.sort("head", "base", descending=True, nulls_last=True, maintain_order=True)
        ledger.set_aside(Subject(rule, pairing, metric), largest_first)
        ledger.warnings += _warnings(rule, metric_diff, unmatched)
    ledger.set_aside(Subject(rule, pairing, first.metric), gaps.without_value(pairing, measured))
    if first.members is not None and first.members is not first.pairing:
        ledger.grouped_by = first.pairing.keys
        _account_for_members(rule, first.members, [each.metric for each in diffs], first.pairing.keys, ledger)
    return holds_anything


def _account_for_members(
    rule: Rule, members: Pairing, metrics: Sequence[Metric], by: Sequence[str], ledger: Ledger
) -> None:
    """Record in the ledger the rows that are missing from the values of their groups under --by.

    `members` pairs the rows before they were grouped by the columns `by`.
    """
    ledger.set_aside(Subject(rule, members, metrics[0]), gaps.not_ok(members))
    are_parts = traits_of(members.head.name).rows_are_parts
    measured = []
    for metric in metrics:
        cells = paired_cells(members, metric, is_comparable=True)
        measured.append(cells.select(BASE_ROW, HEAD_ROW))
        missing = gaps.unmatched(members, cells, lone_rows_count=are_parts)
        ledger.set_aside(Subject(rule, members, metric), missing)
    subject = Subject(rule, members, metrics[0])
    ledger.set_aside(subject, gaps.without_value(members, measured))
    if "name" in by:
        nameless = members.pairs.filter(state="nameless")
        ledger.set_aside(subject, nameless.with_columns(reason=because(Reason.NAMELESS)))


def _account_for_the_rest(
    rule: Rule, table: str, metric: Metric, sides: Sides, ledger: Ledger, *, is_compared: bool
) -> None:
    """Record in the ledger what a rule on a table never got to see.

    That is the rows that --match hid, the modules that have no rows, and the parts of the inputs that were
    passed over. Unless the table `is_compared`, it is also all its rows. `metric` stands for the rule's.
    """
    pairing = sides.pairing(table)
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
    ledger.set_aside_unread(subject, gaps.unread_parts(rule, sides.runs))


def _warnings(rule: Rule, metric_diff: MetricDiff, unmatched: pl.DataFrame) -> list[str]:
    """Return the warnings about one rule on one metric. `unmatched` has the cells that lack a partner."""
    warnings = []
    # A function may well be gone, but a benchmark that is gone could hide anything.
    if metric_diff.traits.rows_may_vanish:
        unmatched = unmatched.filter(~pl.col("state").is_in((*ONE_SIDED, "nameless")))
    if unmatched.height:
        rows = f"{counted(unmatched.height, 'row')} of {metric_diff.metric.name}"
        warnings.append(f"{rule.origin}: {rows} on one side only: not gated")
    if metric_diff.metric.noisy and rule.unit == "%" and rule.limit / 100 < metric_diff.design.min_effect:
        warnings.append(f"{rule.origin}: a row that moves by less than --min-effect cannot fail this rule")
    return warnings

"""Check the total of one Run against a budget, for max-value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from optstat.compare.gate.coverage import (
    NothingToCheckError,
    name_matches,
    named_metrics,
    narrowed_to_rule,
    trims_objects,
    with_files_as_held,
    without_partner,
)
from optstat.compare.gate.file_rules import (
    has_no_variables,
    trimming_warnings,
    without_compiles,
    without_doubles,
)
from optstat.compare.gate.gaps import (
    are_in_modules,
    check_all_read,
    in_some_runs,
    unread_parts,
    with_statuses,
    without_value,
)
from optstat.compare.gate.ledger import Ledger, Subject, because
from optstat.compare.gate.margins import with_margins
from optstat.compare.gate.outcome import Reason
from optstat.compare.gate.rules import Rule
from optstat.compare.match.cells import paired_cells
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import HEAD_ROW
from optstat.compare.summary import counts_lone_rows, total_of
from optstat.compare.verdicts import verdict
from optstat.model.catalog import FAILURES, UNDECODED_SIZE, metric_traits_of
from optstat.model.columns import Metric
from optstat.model.meta import meta_of
from optstat.model.query.file_sizes import with_objects_trimmed
from optstat.model.query.selection import Selection
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.units import ROUNDING


def check_budget(
    rule: Rule, run: Run, pairing_of: Callable[[str], Pairing], selection: Selection, ledger: Ledger
) -> None:
    """Check a Run's totals against a rule that sets a maximum, and record the outcome in `ledger`.

    A total above the maximum fails, and so does one that is incomplete because a row failed or has no value.
    A noisy total that could be above the maximum is recorded as undecided. Raise if the rule matches no row.

    `pairing_of` takes a table's name and returns its rows as a Pairing, with `run` as the head. The `match`
    of `selection` chooses the rows by name. Rules from a config file ignore it.
    """
    check_all_read(rule, [run])
    modules = table_where(run, lambda traits: traits.holds_modules)
    has_rows, match, held = False, selection.match, with_files_as_held(rule, run)
    for table, metrics in without_doubles(rule, named_metrics(rule, [held]), [held], selection).items():
        is_trimmed = any(trims_objects(rule, table, metric.name) for metric in metrics)
        pairing = _head_alone(pairing_of(table), with_objects_trimmed(run) if is_trimmed else held)
        pairing = without_compiles(narrowed_to_rule(rule, pairing), metrics, [run])
        if match is not None and not rule.is_from_file:
            is_chosen = name_matches(match, rule, pairing, pairing.pairs)
            ledger.leave_out(replace(pairing, pairs=pairing.pairs.filter(~is_chosen)))
            pairing = replace(pairing, pairs=pairing.pairs.filter(is_chosen))
        subject = Subject(rule, pairing, metrics[0])
        ledger.cover(pairing)
        ledger.set_aside(subject, _not_ok(pairing), is_fatal=True)
        has_rows |= pairing.pairs.height > 0 or has_no_variables(rule, table, [run], selection)
        if modules is not None and are_in_modules(pairing.head):
            of_modules = _head_alone(pairing_of(modules.name), run)
            broken = _not_ok(narrowed_to_rule(replace(rule, match=None), of_modules))
            ledger.set_aside(replace(subject, pairing=of_modules), broken, is_fatal=True)
            has_rows |= broken.height > 0
        _check_totals(subject, metrics, run, ledger)
        ledger.set_aside_unread(subject, unread_parts(rule, table, metrics, [run]))
    ledger.warnings += trimming_warnings(rule, ledger.rows.failures, [run])
    if not has_rows:
        raise NothingToCheckError(f"{rule.origin}: matches no row of {run.name}")


def _head_alone(pairing: Pairing, run: Run) -> Pairing:
    """Return a copy of the pairing that has only the head's rows, each marked as having no partner.

    `run` is the head. Its table replaces the pairing's, whose values may have been converted to other units.
    """
    head = run.tables[pairing.head.name]
    has_more_rows = head.rows.height > pairing.head.rows.height  # They stand for archives.
    pairs = (without_partner(head, is_head=True) if has_more_rows else pairing).pairs
    pairs = pairs.filter(pl.col(HEAD_ROW).is_not_null()).with_columns(state=verdict("only_head"))
    return Pairing(pairing.base.without(run.registry.metrics), head, pairs)


def _not_ok(pairing: Pairing) -> pl.DataFrame:
    """Return the row pairs in which the head's row has a status other than "ok".

    The added column `status` holds that status, and `reason` says whether the row failed or was skipped.
    """
    status = pl.col("head_status")
    reason = pl.when(status.is_in(FAILURES)).then(because(Reason.FAILED)).otherwise(because(Reason.SKIPPED))
    return (
        with_statuses(pairing, pairing.pairs)
        .filter(status != "ok")
        .with_columns(status=status, reason=reason)
    )


def _check_totals(subject: Subject, metrics: Sequence[Metric], run: Run, ledger: Ledger) -> None:
    """Check the total of each of the `metrics` against a maximum, and record the outcome in `ledger`.

    `subject` holds the rule that sets the maximum, and the rows of `run` to total. Only rows with the status
    "ok" count. If such a row has a value for none of the metrics, the total is incomplete and the check
    fails.
    """
    rule, pairing = subject.rule, subject.pairing
    is_ok = with_statuses(pairing, pairing.pairs)["head_status"] == "ok"
    pairing = replace(pairing, pairs=pairing.pairs.filter(is_ok))
    measured = []
    for metric in metrics:
        cells = paired_cells(pairing, metric, is_comparable=True).filter(pl.col("head").is_not_null())
        measured.append(cells.select(pairing.pairs.columns))
        of_metric, budget = replace(subject, metric=metric), rule.amount_in(metric)
        total = total_of(cells["head"], metric) or 0
        # An integer is compared as it is, since the tolerance would be whole units of a large one.
        if total > (budget if isinstance(total, int) and budget.is_integer() else budget * (1 + ROUNDING)):
            ledger.add_total(of_metric, None, total, None)
            continue
        lone_rows_count = counts_lone_rows(pairing.head.name, metric)
        ledger.set_aside(of_metric, in_some_runs(pairing, metric, cells, lone_rows_count=lone_rows_count))
        uncounted = _most_uncounted(pairing, metric, cells)
        if total + int(uncounted.sum()) > budget * (1 + ROUNDING):
            doubtful = cells.filter(uncounted > 0)
            ledger.set_aside(of_metric, doubtful.with_columns(reason=because(Reason.UNDECODED)))
        if metric.noisy and cells.height:
            cells = with_margins(pairing, "head", metric, cells, meta_of(run))
            if _highest_total(cells, metric) > budget * (1 + ROUNDING):
                is_tested = pl.col("margin").is_not_null()
                reason = (
                    pl.when(is_tested).then(because(Reason.INCONCLUSIVE)).otherwise(because(Reason.UNTESTED))
                )
                of_total = Reason.INCONCLUSIVE if cells["margin"].count() else Reason.UNTESTED
                ledger.add_total(of_metric, None, total, of_total)
                ledger.set_aside(of_metric, cells.with_columns(reason=reason))
    ledger.set_aside(subject, without_value(pairing, measured), is_fatal=True)


def _most_uncounted(pairing: Pairing, metric: Metric, cells: pl.DataFrame) -> pl.Series:
    """Return how much each cell's count of instructions may lack, since any undecoded byte could be one."""
    undecoded = pairing.head.info(UNDECODED_SIZE)
    if not metric_traits_of(metric.name).needs_decoding or not undecoded.dtype.is_numeric():
        return pl.zeros(cells.height, pl.Int64, eager=True)
    return undecoded.gather(cells[HEAD_ROW]).fill_null(0)


def _highest_total(cells: pl.DataFrame, metric: Metric) -> float:
    """Return the highest plausible total of a noisy metric, by raising each value by its margin of error.

    `cells` has the values in the column `head`, and their margins in `margin`. Return infinity if any margin
    is null.
    """
    if cells["margin"].has_nulls():
        return math.inf
    return float(total_of(cells["head"].cast(pl.Float64) + cells["margin"], metric) or 0)

"""Find the rows and inputs that give a rule no value to judge, and say why of each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from optstat.compare.gate.coverage import Sides, name_matches, not_exempted
from optstat.compare.gate.ledger import because, row_numbers
from optstat.compare.gate.outcome import Reason
from optstat.compare.gate.rules import Rule
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.stripping import stripped_on_one_side
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import FAILURES, traits_of
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of


def check_all_read(rule: Rule, runs: Sequence[Run]) -> None:
    """Raise if a Run's input holds a file of code that could not be read, unless the rule exempts it."""
    for run in runs:
        unreadable = meta_of(run).unreadable
        if names := not_exempted(rule, unreadable):
            raise OptstatError(
                f"{rule.origin}: cannot be applied, since {run.name} holds code that was not read: "
                f"{some_of(names)} ({unreadable[names[0]]}); move it away, or exempt it with `except` in a "
                "file of rules"
            )


def check_equally_stripped(rule: Rule, table: str, sides: Sides) -> None:
    """Raise if the rule holds a table that is made from symbols, and only one side is stripped of them."""
    if traits_of(table).needs_symbols and (mismatch := stripped_on_one_side(*sides.runs)):
        raise OptstatError(f"{rule.origin}: cannot be applied, since {mismatch}")


def unread_parts(rule: Rule, runs: Sequence[Run]) -> list[str]:
    """Return the names of the parts of the Runs' inputs that were passed over, less those a rule exempts."""
    return not_exempted(rule, dict.fromkeys(name for run in runs for name in meta_of(run).passed_over))


def with_statuses(pairing: Pairing, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return some pairs with `base_status` and `head_status`, which are null on a side without the row."""
    return pairs.with_columns(
        base_status=pairing.base.info("status").fill_null("ok").gather(pairs[BASE_ROW]),
        head_status=pairing.head.info("status").fill_null("ok").gather(pairs[HEAD_ROW]),
    )


def not_ok(pairing: Pairing) -> pl.DataFrame:
    """Return the pairs that a status keeps from being compared, with that `status` and the `reason`.

    New failures are not among them, since those fail the gate.
    """
    pairs = with_statuses(pairing, pairing.pairs.filter(pl.col("state").is_in(["fixed", "not_compared"])))
    old, new = pl.col("base_status"), pl.col("head_status")
    reason = (
        pl.when(new.is_in(FAILURES))
        .then(because(Reason.FAILED))
        .when(old.is_in(FAILURES) & (new.fill_null("ok") == "ok"))
        .then(because(Reason.FAILED_IN_BASE))
        .when((old != "ok") | (new != "ok"))
        .then(because(Reason.SKIPPED))
        .otherwise(because(Reason.MODULE_NOT_OK))
    )
    status = pl.when(new != "ok").then(new).when(old != "ok").then(old)
    return pairs.with_columns(reason=reason, status=status)


def are_in_modules(table: Table) -> bool:
    """Return whether each row of a table belongs to a module, so that a module that is not ok lacks rows."""
    return "module" in table.keys and not traits_of(table.name).holds_modules


def modules_without_rows(rule: Rule, modules: Pairing) -> pl.DataFrame:
    """Return the pairs of modules whose rows are unknown, with `status` and `reason`, less exempted ones.

    A module that is ok in the head is left out, since its rows are there to be counted themselves.
    """
    pairs = not_ok(modules).filter(pl.col("head_status").ne_missing("ok"))
    if rule.exclude is not None:
        pairs = pairs.filter(~name_matches(rule.exclude, rule, modules, pairs))
    return pairs


def without_value(pairing: Pairing, measured: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the pairs that are ok and yet have no cell in any of the frames `measured`, with `reason`."""
    has_value = np.zeros(pairing.base.rows.height + pairing.head.rows.height, bool)
    for cells in measured:
        has_value[row_numbers(pairing, cells)] = True
    pairs = pairing.pairs.filter(pl.Series(~has_value[row_numbers(pairing, pairing.pairs)]))
    is_ok = ~pl.col("state").is_in(OUT_BY_STATUS)
    return pairs.filter(is_ok).with_columns(reason=because(Reason.UNMEASURED))


def unmatched(pairing: Pairing, cells: pl.DataFrame, *, lone_rows_count: bool) -> pl.DataFrame:
    """Return the cells of rows that are ok, and whose value has no partner, with the `reason`.

    With `lone_rows_count`, the rule holds a total that includes added, removed and nameless rows, so those
    are left out. What remains then are the rows that both sides have and only one measured.
    """
    state = pl.col("state")
    states = ["not_compared"] if lone_rows_count else ["not_compared", "only_base", "only_head", "nameless"]
    cells = cells.filter(state.is_in(states))
    by_status = pairing.pairs.filter(pl.col("state").is_in(OUT_BY_STATUS))
    is_explained = np.isin(row_numbers(pairing, cells), row_numbers(pairing, by_status))
    reason = (
        pl.when(state == "not_compared")
        .then(because(Reason.UNMEASURED))
        .when(state == "nameless")
        .then(because(Reason.NAMELESS))
        .otherwise(because(Reason.ONE_SIDED))
    )
    return cells.filter(pl.Series(~is_explained)).with_columns(reason=reason)

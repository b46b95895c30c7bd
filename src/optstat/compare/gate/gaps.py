"""Find the rows and inputs that give a rule no value to judge, and say why of each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from optstat.compare.gate.coverage import Sides, name_matches, not_exempted
from optstat.compare.gate.ledger import because, count_of_row_numbers, row_numbers
from optstat.compare.gate.outcome import Reason
from optstat.compare.gate.rules import Rule
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.partial_rows import lacks_runs
from optstat.compare.match.partial_runs import lost_artifacts
from optstat.compare.match.renames.kinds import IS_GUESS
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.stripping import stripped_on_one_side
from optstat.compare.match.undecoded import partly_counted
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import FAILURES, traits_of
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.query.file_sizes import accounts_for_files
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import some_of


def check_all_read(rule: Rule, runs: Sequence[Run]) -> None:
    """Raise if the input of any Run has a code file that could not be read.

    Files that match the rule's `exclude` pattern are ignored.
    """
    for run in runs:
        unreadable = meta_of(run).unreadable
        if names := not_exempted(rule, unreadable):
            raise OptstatError(
                f"{rule.origin}: cannot be applied, since {run.name} holds code that was not read: "
                f"{some_of(names)} ({unreadable[names[0]]}); move it away, or exempt it with `except` in a "
                "file of rules"
            )


def check_equally_stripped(rule: Rule, table: str, sides: Sides) -> None:
    """Raise if the named table depends on symbols, and only one of base and head is stripped of its symbols.

    `rule` is only used for the error message.
    """
    if traits_of(table).needs_symbols and (mismatch := stripped_on_one_side(*sides.runs)):
        raise OptstatError(f"{rule.origin}: cannot be applied, since {mismatch}")


def check_base_built(rule: Rule, base: Run) -> None:
    """Raise if the base is a side that `optstat build` could not build. `rule` is only for the message."""
    if meta_of(base).build_failure:
        raise OptstatError(f"{rule.origin}: cannot be applied, since the base {base.name} did not build")


def check_same_artifacts(rule: Rule, table: str, sides: Sides) -> None:
    """Raise if the named table describes code, and the head lacks a program or library that the base built.

    Its code would count as removed, and hide any growth. Names that match the rule's `exclude` are ignored.
    """
    base, head = sides.runs
    traits = traits_of(table)
    is_of_code = traits.needs_symbols or traits.holds_modules or traits.holds_sections
    if is_of_code and (lost := not_exempted(rule, lost_artifacts(base, head))):
        raise OptstatError(
            f"{rule.origin}: cannot be applied, since {head.name} lacks {some_of(lost)}, which {base.name} "
            "built; name the files that both build with --artifact"
        )


def unread_parts(rule: Rule, table: str, metrics: Sequence[Metric], runs: Sequence[Run]) -> list[str]:
    """Return the names of the files, or other parts of the inputs, that were skipped in reading the Runs.

    Names that match the rule's `exclude` pattern are left out. The rule holds the `metrics` of `table`.
    """
    metas = list(map(meta_of, runs))
    names = [name for meta in metas for name in (*meta.passed_over, *meta.not_replayed)]
    if not traits_of(table).needs_symbols and all(accounts_for_files(table, each.name) for each in metrics):
        harmless = {name for meta in metas for name in meta.missed_by_functions}
        names = [name for name in names if name not in harmless]
    # Stripped code still has a size, and stripped data has no row. A pattern holds that data in its module.
    if traits_of(table).holds_variables and not rule.has_wildcard:
        names += (f"the stripped variables of {name}" for meta in metas for name in meta.stripped)
    return not_exempted(rule, dict.fromkeys(names))


def with_statuses(pairing: Pairing, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `base_status` and `head_status` to `pairs`, with the status of each side's row.

    `pairs` holds row numbers in the two tables of `pairing`. A status is a word such as "ok", or null if that
    side lacks the row.
    """
    return pairs.with_columns(
        base_status=pairing.base.info("status").fill_null("ok").gather(pairs[BASE_ROW]),
        head_status=pairing.head.info("status").fill_null("ok").gather(pairs[HEAD_ROW]),
    )


def not_ok(pairing: Pairing) -> pl.DataFrame:
    """Return the row pairs that cannot be compared because a row or its file failed or was skipped.

    The added columns `status` and `reason` say what happened. Rows that fail only in the head are left out,
    since those are reported as new failures.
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
    """Return whether each row of the table belongs to a module (a compiled file), as a function does.

    Such a table lacks the rows of any module that failed to compile.
    """
    return "module" in table.keys and not traits_of(table.name).holds_modules


def modules_without_rows(rule: Rule, modules: Pairing) -> pl.DataFrame:
    """Return the modules (compiled files) whose contents are unknown because they failed or were skipped.

    The result has rows of `modules.pairs`, with the columns `status` and `reason` added. It leaves out
    modules that are ok in the head, that fail only in the head, or that match the rule's `exclude` pattern.
    """
    pairs = not_ok(modules).filter(pl.col("head_status").ne_missing("ok"))
    if rule.exclude is not None:
        pairs = pairs.filter(~name_matches(rule.exclude, rule, modules, pairs))
    return pairs


def without_value(pairing: Pairing, measured: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return the row pairs that have no measured value, although they neither failed nor were skipped.

    Each frame in `measured` lists the pairs that have a value for one metric. The result has the pairs that
    are in none of those frames, with the column `reason` set to "unmeasured".
    """
    has_value = np.zeros(count_of_row_numbers(pairing), bool)
    for cells in measured:
        has_value[row_numbers(pairing, cells)] = True
    pairs = pairing.pairs.filter(pl.Series(~has_value[row_numbers(pairing, pairing.pairs)]))
    is_ok = ~pl.col("state").is_in(OUT_BY_STATUS)
    return pairs.filter(is_ok).with_columns(reason=because(Reason.UNMEASURED))


def in_some_runs(
    pairing: Pairing, metric: Metric, cells: pl.DataFrame, *, lone_rows_count: bool
) -> pl.DataFrame:
    """Return the rows of `cells` whose value in the head comes from only some of the head's pooled runs.

    `cells` holds the metric's values for the rows of `pairing`. The added column `reason` is "skipped". Set
    `lone_rows_count` when checking a total over parts of a whole. A part that some runs simply do not have is
    then left out, since it is known to add nothing to them.
    """
    is_partial = lacks_runs(pairing.head, metric.name, absence_counts=not lone_rows_count)
    partial = cells.filter(is_partial.gather(cells[HEAD_ROW]), pl.col("head").is_not_null())
    return partial.with_columns(reason=because(Reason.SKIPPED))


def partly_decoded(pairing: Pairing, metric: Metric, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `cells` whose undecoded bytes may hide a change, with the `reason` "undecoded"."""
    return partly_counted(pairing, metric, cells).with_columns(reason=because(Reason.UNDECODED))


def unmatched(pairing: Pairing, cells: pl.DataFrame, *, lone_rows_count: bool) -> pl.DataFrame:
    """Return the rows of `cells` that have no value on the other side to be compared with.

    `cells` holds one metric's base and head values for the rows of `pairing`. The added column `reason` says
    why the value is missing. Rows that failed or were skipped are left out.

    Set `lone_rows_count` when checking a total that includes added, removed and unnamed rows. Such rows then
    need no partner, and are left out as well.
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
        .when(IS_GUESS if pairing.has_renames else False)
        .then(because(Reason.GUESSED))
        .otherwise(because(Reason.ONE_SIDED))
    )
    return cells.filter(pl.Series(~is_explained)).with_columns(reason=reason)

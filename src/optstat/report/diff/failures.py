"""Lay out the rows of a comparison whose status is not ok, such as modules that did not compile."""

from collections.abc import Sequence

from optstat.compare.comparison import Comparison, Failure
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Tone,
    omitted,
)
from optstat.report.labels import noun_for, status_blocks


def distinct_failures(failures: Sequence[Failure]) -> list[Failure]:
    """Return the failures without repeats, so that a report lists each only once.

    For example, a kernel that does not compile is a failure in the table of benchmarks and in the table of
    modules, with the same command and message. Only the failure in the table that comes first is kept.
    """
    first_table: dict[tuple[object, ...], str] = {}
    kept = {}
    for failure in failures:
        cause = (failure.system, failure.message, failure.command)
        if first_table.setdefault(cause, failure.table) == failure.table or failure.command is None:
            kept[failure.table, failure.system, *failure.key.values()] = failure
    return list(kept.values())


def failure_notice(failures: Sequence[Failure]) -> list[Block]:
    """Return a line for the top of a report that says how many table rows failed, or [] if none did."""
    if not failures:
        return []
    rows = {(failure.table, *failure.key.values()) for failure in failures}
    is_one_table = len({failure.table for failure in failures}) == 1
    noun = noun_for(failures[0].table, list(failures[0].key)) if is_one_table else "row"
    text = f"{counted(len(rows), noun)} not ok and in no total"
    new_count = sum(failure.is_new for failure in failures)
    if new_count:
        text += f": {counted(new_count, 'new failure')}"
    return [Paragraph([Span(f"{text} (see the end).", "bad" if new_count else "warning")])]


def status_grid(comparison: Comparison) -> list[Block]:
    """Return a grid that counts the rows of the base and of the head by status, such as `ok` or `timeout`.

    Only one table is counted, the first in which a row failed. Return [] if no row failed.
    """
    runs, failures = comparison.internal.runs, comparison.internal.failures
    if not failures:
        return []
    tables = [run.tables[failures[0].table] for run in runs]
    counts = [dict(table.info("status").fill_null("ok").value_counts().iter_rows()) for table in tables]
    statuses = sorted(counts[0].keys() | counts[1].keys(), key=lambda status: (status != "ok", status))
    rows: list[list[Cell]] = [
        [run.name, f"{table.rows.height:,}", *(f"{by_status.get(status, 0):,}" for status in statuses)]
        for run, table, by_status in zip(runs, tables, counts, strict=True)
    ]
    plural = counted(0, noun_for(tables[0].name, tables[0].keys)).removeprefix("0 ")
    return [Grid([GridColumn("", "label"), *map(GridColumn, (plural, *statuses))], rows)]


def failure_blocks(failures: Sequence[Failure], top: int) -> list[Block]:
    """Return the report section "Not ok", with the status, message and command of up to `top` failures.

    Rows that were ok in the base and fail in the head come first. Return [] if there are no failures.
    """
    if not failures:
        return []
    blocks: list[Block] = [Heading("Not ok")]
    for failure in sorted(failures, key=lambda failure: not failure.is_new)[:top]:
        tone: Tone = "bad" if failure.is_new else "warning"
        status = f"{failure.status} under {failure.system}"
        if failure.is_new:
            status += " (new failure)"
        elif failure.verdict == "fixed":
            status += " (fixed)"
        blocks += status_blocks(failure.key, status, tone, failure.message, failure.command)
    return blocks + omitted(len(failures) - top)

"""Choose the rows whose sentences and code a page holds, within its budget, and work those out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from optstat.causes.detect.function_rows import FunctionRow, function_rows
from optstat.causes.detect.functions import accounts_of
from optstat.causes.explain import sentences_on_row
from optstat.causes.ir.changes import ir_changes
from optstat.causes.lookup import PairedRow
from optstat.causes.rebuild.run_code import RunCode
from optstat.compare.comparison import compares_ir
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.meta import meta_of
from optstat.report.explorer.code import function_entry, ir_entry, readable
from optstat.report.explorer.sheets import NUMBER, Sheet

if TYPE_CHECKING:
    from optstat.causes.why import Why

# A page holds the code of so many functions, of so many bytes on both sides together. With --why, which has
# looked into them all already, only the page's size matters.
MOST_FUNCTIONS, MOST_CODE_BYTES = 300, 300_000
MOST_FUNCTIONS_WITH_WHY, MOST_CODE_BYTES_WITH_WHY = 2000, 1_000_000
MOST_OTHER_ROWS = 20  # of each table that holds no functions

Details = dict[int, dict[str, Any]]  # by the number of a row in its sheet


def details_of(
    sheet: Sheet, leading: Sequence[int], sides: tuple[RunCode, RunCode], why: "Why | None"
) -> Details:
    """Return the details of as many of the `leading` rows as the budget allows. Nothing is compiled."""
    if sheet.diffs[0].metric.dims or sheet.comparison.internal.selection.by:
        return {}
    rows = sheet.rows[list(leading)]
    if not (sheet.traits.holds_functions and {"module", "name"} <= set(sheet.pairing.keys)):
        return _of_other_rows(sheet, rows, sides)
    rows = rows.filter(~pl.col("state").is_in(OUT_BY_STATUS))
    if not all(side.run.objects or meta_of(side.run).code_path for side in sides):
        return {}
    if compares_ir(sheet.comparison):
        return _of_ir(sheet, rows.head(MOST_FUNCTIONS), sides)
    most, room = (
        (MOST_FUNCTIONS_WITH_WHY, MOST_CODE_BYTES_WITH_WHY) if why else (MOST_FUNCTIONS, MOST_CODE_BYTES)
    )
    chosen: dict[int, FunctionRow] = {}
    for number, function in zip(rows[NUMBER], function_rows(sheet.pairing, rows.head(most)), strict=False):
        if (size := sum(each or 0 for each in function.sizes)) <= room:
            chosen[number], room = function, room - size
    known = {account.row: account for account in why.internal.accounts} if why else {}
    fresh = [function for function in chosen.values() if function not in known]
    known |= zip(fresh, accounts_of(fresh, sides, _never), strict=True)
    return {number: function_entry(known[function]) for number, function in chosen.items()}


def _of_ir(sheet: Sheet, rows: pl.DataFrame, sides: tuple[RunCode, RunCode]) -> Details:
    """Return the details of some functions of LLVM IR."""
    changes = ir_changes(sheet.pairing, rows, sides)
    by_name = {change.name: change for change in sorted(changes, key=lambda each: each.diff is not None)}
    by_key = {(change.module, change.name): change for change in changes}
    found = (
        (number, by_key.get((function.module, function.name)) or by_name.get(function.name))
        for number, function in zip(rows[NUMBER], function_rows(sheet.pairing, rows), strict=True)
    )
    names = sheet.comparison.base, sheet.comparison.head
    return {number: ir_entry(change, *names) for number, change in found if change}


def _of_other_rows(sheet: Sheet, rows: pl.DataFrame, sides: tuple[RunCode, RunCode]) -> Details:
    """Return the sentences of the first few rows that changed, in a table such as that of modules."""
    rows = rows.head(MOST_OTHER_ROWS)
    pairs = (PairedRow(sheet.pairing, pair.drop(NUMBER)) for pair in rows.iter_slices(1))
    return {
        number: {"sentences": readable(sentences_on_row(sheet.comparison, pair, sides, _never))}
        for number, pair in zip(rows[NUMBER], pairs, strict=True)
    }


def _never(commands: Sequence[str], is_own: bool) -> bool:
    """Refuse to compile again. Printing a page must not run a Run's commands; --why asks for that."""
    return False

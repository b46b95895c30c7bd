"""Lay out a Why, which has the causes of a whole diff: as blocks for people, and as a JSON object."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.causes.detect.findings import UNEXPLAINED
from optstat.causes.why import Why
from optstat.code.functions.readable import readable_names
from optstat.compare.match.renames.kinds import PairedBy
from optstat.model.text.short_names import shortened
from optstat.model.text.wording import counted, some_of
from optstat.report.causes.function_evidence import code_blocks
from optstat.report.causes.ir import findings_blocks, findings_entry
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.rename_marks import rename_marks

_MOST_EXPLAINED = 10  # functions that get their sentences and a code diff
_CALLER_WIDTH = 24  # The note on callers gets a narrow column.
# Up to this --top, only the causes that moved most bytes list their functions, and each list is half as long.
_LARGEST_HALVED_TOP, _MOST_LISTED_CAUSES = 10, 3


def cause_blocks(why: Why, top: int) -> list[Block]:
    """Lay out for people why code size changed: the total bytes of each cause, and the `top` findings.

    For LLVM IR, the `top` commonest changes are shown in place of that.
    """
    if why.internal.ir_changes is not None:
        return findings_blocks(why.internal.ir_changes, why.internal.findings, top)
    groups, share = _rows_by_cause(why), why.unexplained_share
    if share is None:
        return [Heading("Why"), Paragraph(["No function changed its size."], indent=1)]
    totals: list[list[Cell]] = [
        [cause, f"{rows['bytes'].sum():+,}", f"{rows.height:,}"] for cause, rows in groups
    ]
    unknown = why.unknown_share or 0
    shares = (
        f"{share:.0%} of the bytes that moved, up or down, are unexplained: "
        f"{share - unknown:.0%} are located in the source, and {unknown:.0%} unknown"
    )
    blocks: list[Block] = [
        Heading(f"Why: {why.internal.metric} by cause"),
        Grid([GridColumn("cause", "label"), GridColumn("bytes"), GridColumn("functions")], totals),
        Paragraph([Span(shares, "faint")], indent=1),
    ]
    return blocks + _finding_blocks(why.findings, top) if top else blocks


def function_blocks(why: Why, top: int, *, with_code: bool) -> list[Block]:
    """Return a list of the `top` functions under each cause.

    With `with_code`, the functions that changed most follow, each with sentences that explain its change and
    a diff of its machine code.
    """
    if why.internal.ir_changes is not None or why.unexplained_share is None or not top:
        return []
    groups, is_short = _rows_by_cause(why), top <= _LARGEST_HALVED_TOP
    heaviest = sorted(groups, key=lambda group: -int(group[1]["bytes"].abs().sum()))
    listed = {cause for cause, _ in heaviest[: _MOST_LISTED_CAUSES if is_short else None]}
    blocks: list[Block] = []
    for cause, rows in groups:
        blocks += (
            _functions_of_cause(cause, rows, (top + 1) // 2 if is_short else top) if cause in listed else []
        )
    for account in why.internal.accounts[: min(top, _MOST_EXPLAINED)] if with_code else ():
        guess = " (paired by a guess)" if account.row.paired_by == PairedBy.GUESS else ""
        blocks.append(Heading(f"{account.row.name}: {account.row.change:+,} B{guess}", level=3))
        blocks += [Paragraph([sentence]) for sentence in account.sentences()]
        blocks += code_blocks(account, top, ignore_registers=False)
    return blocks


def why_entry(why: Why) -> dict[str, Any]:
    """Return the causes of a change in code size as an object for the JSON output of `optstat diff --why`.

    The object has the size `metric`, the shares of the bytes that are unexplained and unknown, the `causes`,
    each with its bytes and its functions, and the `findings`. For LLVM IR it has no causes, its findings are
    hunks, and it has `functions` too.
    """
    shares = {
        "metric": why.internal.metric,
        "unexplained_share": why.unexplained_share,
        "unknown_share": why.unknown_share,
    }
    if why.internal.ir_changes is not None:
        of_ir = findings_entry(why.internal.ir_changes, why.internal.findings)
        return {**shares, "causes": [], **of_ir}
    causes = [
        {"cause": cause, "bytes": rows["bytes"].sum(), "functions": rows.drop("cause").to_dicts()}
        for cause, rows in _rows_by_cause(why)
    ]
    findings = [{**finding, "sentence": _sentence_on(**finding)} for finding in why.findings.to_dicts()]
    return {**shares, "causes": causes, "findings": findings}


def _finding_blocks(findings: pl.DataFrame, top: int) -> list[Block]:
    """Return a heading and a line for each of the `top` findings with the most bytes, if any."""
    lines = [Paragraph([_sentence_on(**finding)], indent=1) for finding in findings.head(top).to_dicts()]
    return [Heading("Findings", level=3), *lines, *omitted(findings.height - top)] if lines else []


def _sentence_on(finding: str, bytes: int, functions: int, **_: object) -> str:
    return f"{finding}, in {counted(functions, 'function')}: {bytes:+,} B"


def _rows_by_cause(why: Why) -> list[tuple[str, pl.DataFrame]]:
    """Group the rows of `why.causes` by the cause of the change in size, and return (cause, rows) pairs.

    The cause that adds or removes the most bytes comes first. The group of unexplained bytes always comes
    last.
    """
    groups = [(str(cause), rows) for (cause,), rows in why.causes.group_by("cause", maintain_order=True)]
    return sorted(groups, key=lambda group: (group[0] == UNEXPLAINED, -abs(int(group[1]["bytes"].sum()))))


def _functions_of_cause(cause: str, rows: pl.DataFrame, most: int) -> list[Block]:
    """Return a heading and a table of the functions whose size changed because of `cause`.

    `rows` has a row for each such function, sorted with the largest change first. The table shows the first
    `most` rows. It then shows up to `most` later rows of functions that were inlined into callers, since
    these explain why the callers changed.
    """
    inlined_away = rows.slice(most).filter(pl.col("callers").list.len() > 0)
    shown = pl.concat([rows.head(most), inlined_away.head(most)])
    columns = [
        GridColumn("name", "label"),
        GridColumn("module", "label"),
        GridColumn("bytes"),
        GridColumn("", "prose"),
    ]
    cells: list[list[Cell]] = [
        [name, module, f"{change:+,}", Span(_note_on_callers(change, callers), "faint")]
        for _, module, name, change, callers in shown.drop("base_key", "paired_by", strict=False).rows()
    ]
    if marks := rename_marks(shown):
        ((column, words),) = marks
        columns.append(column)
        cells = [[*row, word] for row, word in zip(cells, words, strict=True)]
    return [
        Heading(cause.capitalize(), level=3, is_optional=True),
        Grid(columns, cells),
        *omitted(rows.height - shown.height),
    ]


def _note_on_callers(change: int, callers: Sequence[str]) -> str:
    """Return a note such as `inlined away into main` for a function that was removed or added.

    A negative `change` in size means that the function is gone, since it is now inlined into `callers`.
    Otherwise the function is new, and used to be inlined into them. The note is "" if `callers` is empty.
    """
    if not callers:
        return ""
    names = some_of(shortened(readable_names(callers), _CALLER_WIDTH))
    return f"inlined away into {names}" if change < 0 else f"was inlined into {names}"

"""The causes of a whole diff, for people and for programs."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.causes.why import UNEXPLAINED, Why
from optstat.code.functions.names import demangled
from optstat.model.text.wording import some_of
from optstat.report.causes.explanation import code_blocks, shown_name
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
)

_MOST_EXPLAINED = 10


def why_blocks(why: Why, top: int, *, with_code: bool) -> list[Block]:
    groups, share = _groups(why), why.unexplained_share
    if share is None:
        return [Heading("Why"), Paragraph(["No function changed its size."], indent=1)]
    rows: list[list[Cell]] = [[cause, f"{own['bytes'].sum():+,}", f"{own.height:,}"] for cause, own in groups]
    blocks: list[Block] = [
        Heading("Why: code_bytes by cause"),
        Grid([GridColumn("cause", "label"), GridColumn("bytes"), GridColumn("functions")], rows),
    ]
    blocks.append(
        Paragraph(
            [Span(f"{share:.0%} of the bytes that moved, up or down, are unexplained", "faint")], indent=1
        )
    )
    columns = [
        GridColumn("name", "label"),
        GridColumn("module", "label"),
        GridColumn("bytes"),
        GridColumn("", "prose"),
    ]
    shown = top if top > 10 else (top + 1) // 2
    for cause, own in groups if top else ():
        # What was inlined away is small, and belongs with the callers that grew.
        own = pl.concat(
            [own.head(shown), own.slice(shown).filter(pl.col("callers").list.len() > 0).head(shown)]
        )
        rows = [
            [demangled(name) or name, module, f"{change:+,}", Span(_with_callers(change, callers), "faint")]
            for _, module, name, change, callers in own.rows()
        ]
        blocks += [Heading(cause.capitalize(), level=3), Grid(columns, rows)]
        blocks += omitted(why.causes.filter(cause=cause).height - own.height)
    for account in why._accounts[: min(top, _MOST_EXPLAINED)] if with_code else ():
        blocks += [
            Heading(f"{shown_name(account)}: {account.row.change:+,} B", level=3),
            *(Paragraph([s]) for s in account.sentences()),
        ]
        blocks += code_blocks(account, "", min(top, 20), False)[1:]
    return blocks


def why_entry(why: Why) -> dict[str, Any]:
    causes = [
        {"cause": cause, "bytes": own["bytes"].sum(), "functions": own.drop("cause").to_dicts()}
        for cause, own in _groups(why)
    ]
    return {"metric": "code_bytes", "unexplained_share": why.unexplained_share, "causes": causes}


def _groups(why: Why) -> list[tuple[str, pl.DataFrame]]:
    groups = [(str(cause), own) for (cause,), own in why.causes.group_by("cause", maintain_order=True)]
    return sorted(groups, key=lambda group: (group[0] == UNEXPLAINED, -abs(int(group[1]["bytes"].sum()))))


def _with_callers(change: int, callers: Sequence[str]) -> str:
    names = some_of(demangled(caller) or caller for caller in callers)
    return f"{'inlined away into' if change < 0 else 'was inlined into'} {names}" if callers else ""

"""Lay out an Explanation: as blocks for people, as a JSON document, and as flat rows."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.causes.answers.answer import MOVED_INPUTS
from optstat.causes.explain import Explanation
from optstat.causes.value_changes import Move, shown_labels
from optstat.code.functions.readable import with_readable_symbols
from optstat.model.catalog import traits_of
from optstat.model.numbers import one_row
from optstat.model.text.figures import amount, percent, shown_change
from optstat.report.causes.bisection import bisection_blocks, bisection_columns, bisection_entry
from optstat.report.causes.function_evidence import account_entry, evidence_blocks
from optstat.report.causes.hot_functions import attribution_blocks, attribution_entry, footnotes
from optstat.report.causes.ir import change_entry, diff_blocks
from optstat.report.causes.reproducer import reproducer_blocks, reproducer_entry
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Verdict,
    omitted,
)
from optstat.report.labels import TONES, WORDS

# --top counts the rows of a table. A metric takes less room than such a row, and a function takes more.
_METRICS_PER_ROW, _ROWS_PER_FUNCTION = 3, 3


def explanation_blocks(explanation: Explanation, top: int) -> list[Block]:
    """Lay out an Explanation for people: the sentences that say why a value changed, then the evidence.

    `top` sets how many rows each list of evidence may have, and for how many functions evidence is shown.
    """
    evidence = explanation.internal
    first, *others = explanation.sentences
    blocks: list[Block] = [Verdict([Span(first, "strong")], "plain"), *(Paragraph([text]) for text in others)]
    key = " ".join(str(part) for part in reversed(explanation.key.values()) if part is not None)
    (name,) = with_readable_symbols([key], None)  # This is the one place that shows a name whole.
    blocks.append(Heading(f"{name}: {explanation.base} → {explanation.head}", level=1))
    if evidence.bisection:
        blocks += bisection_blocks(evidence.bisection, top)
    if evidence.attribution and evidence.attribution.parts and top:
        blocks += attribution_blocks(evidence.attribution, (explanation.base, explanation.head), top)
        blocks += footnotes([evidence.attribution], top)
    changed = [move for move in evidence.metrics if move.change]
    blocks += _move_blocks("Metrics that moved", changed, max(top * _METRICS_PER_ROW, 1))
    for what, moves in evidence.moved.items():
        where = " in the first row" if what == MOVED_INPUTS else ""
        blocks += _move_blocks(f"{what.capitalize()} that moved{where}", moves, top)
    for account in evidence.accounts[: max(top // _ROWS_PER_FUNCTION, 1)]:
        # The heading above already names the function, unless the row is a kernel that runs several.
        is_timed = not traits_of(explanation.table).holds_functions
        where = f" in {account.row.name}" if is_timed else ""
        blocks += evidence_blocks(
            account, where, top, ignore_registers=evidence.ignore_registers, for_speed=is_timed
        )
    for change in evidence.ir_changes:
        if change.diff and top:
            blocks += [Heading("IR"), *diff_blocks(change.diff.lines, top)]
    if evidence.reproducer:
        blocks += reproducer_blocks(evidence.reproducer)
    return blocks


def explanation_document(explanation: Explanation) -> dict[str, Any]:
    """Return an Explanation with all its evidence as the JSON object that docs/explain.md describes."""
    evidence = explanation.internal
    return {
        "base": explanation.base,
        "head": explanation.head,
        "table": explanation.table,
        "key": explanation.key,
        **(
            {"base_key": explanation.base_key, "paired_by": explanation.paired_by}
            if explanation.paired_by
            else {}
        ),
        "sentences": explanation.sentences,
        "cause": bisection_entry(evidence.bisection) if evidence.bisection else None,
        "metrics": list(map(_move_entry, evidence.metrics)),
        "moved": {what: list(map(_move_entry, moves)) for what, moves in evidence.moved.items()},
        "functions": [
            account_entry(account, ignore_registers=evidence.ignore_registers)
            for account in evidence.accounts
        ]
        + list(map(change_entry, evidence.ir_changes)),
        **({"attribution": attribution_entry(evidence.attribution, None)} if evidence.attribution else {}),
        **({"reproducer": reproducer_entry(evidence.reproducer)} if evidence.reproducer else {}),
        "warnings": explanation.warnings,
    }


def explanation_frames(explanation: Explanation) -> list[pl.DataFrame]:
    """Return a one-row frame for each sentence of an Explanation, for JSON Lines and CSV output.

    The columns are `table` (the table that holds the explained value), `rank` (the sentence's position, from
    1) and `sentence`. If optstat searched for the compiler flags that cause the change, three more columns
    follow: the `flags` it found, the compiler `pass` it blames, and the `share` of the change that those
    flags reproduce. A search that ran programs adds the `modules`, and a reproducer adds its folder.
    """
    bisection = explanation.internal.bisection
    cause = bisection_columns(bisection) if bisection else {}
    if reproducer := explanation.internal.reproducer:
        cause["reproducer"] = str(reproducer.folder)
    renaming = {"paired_by": explanation.paired_by} if explanation.paired_by else {}
    return [
        one_row({"table": explanation.table, "rank": rank, "sentence": text, **cause, **renaming})
        for rank, text in enumerate(explanation.sentences, 1)
    ]


def _move_blocks(title: str, moves: Sequence[Move], top: int) -> list[Block]:
    """Return the heading `title` and a table with the base and head values of the first `top` of `moves`.

    A Move is one metric of one row on both sides of a comparison. The list is empty if there is none to show.
    """
    rows = list(map(_move_cells, shown_labels(moves[:top]), moves))
    if not rows:
        return []
    columns = [
        GridColumn("", "label"),
        *map(GridColumn, ("base", "head", "change", "%")),
        GridColumn("", "word"),
    ]
    return [Heading(title), Grid(columns, rows), *omitted(len(moves) - top)]


def _move_cells(label: str, move: Move) -> list[Cell]:
    """Return the report cells that show how one value changed from base to head.

    The cells are the `label`, the base value, the head value, the difference, the difference in percent,
    and a verdict such as `regressed`.
    """
    tone = TONES.get(move.verdict, "faint")
    change = shown_change(move.base, move.head, move.ratio, move.metric)
    return [
        label,
        amount(move.base, move.metric),
        amount(move.head, move.metric),
        Span(amount(move.change if change is None else change, move.metric, signed=True), tone),
        Span(percent(move.ratio), tone),
        Span(WORDS.get(move.verdict, move.verdict), tone),
    ]


def _move_entry(move: Move) -> dict[str, Any]:
    return {
        "name": move.label,
        "metric": move.metric.name,
        "base": move.base,
        "head": move.head,
        "ratio": move.ratio,
        "verdict": move.verdict,
    }

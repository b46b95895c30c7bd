"""Lay out changes in LLVM IR, of one function or of a whole diff: as blocks for people, and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from optstat.causes.ir.changes import IrChange
from optstat.causes.ir.findings import Finding
from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, CodeDiff, Heading, Paragraph, Span, omitted

# --top counts the rows of a table. For each of those, this many lines of a diff and of an example are shown.
_DIFF_LINES_PER_ROW, _EXAMPLE_LINES_PER_ROW = 8, 2
_LONGEST_LINE = 300  # A constant may be megabytes long.


def diff_blocks(lines: Sequence[str], top: int) -> list[Block]:
    """Return a unified diff of IR, cut to a length in proportion to `top`. A `top` of 0 gives []."""
    return _cut(lines, top * _DIFF_LINES_PER_ROW)


def findings_blocks(changes: Sequence[IrChange], findings: Sequence[Finding], top: int) -> list[Block]:
    """Lay out what changed in the IR of a whole diff: the `top` commonest findings, each with an example.

    `changes` has each function that differs or that only one side has, and `findings` groups their hunks.
    """
    if not changes:
        return [Heading("Why"), Paragraph(["No function changed its IR."], indent=1)]
    diffed = sum(change.diff is not None for change in changes)
    hunks = counted(sum(finding.count for finding in findings), "hunk")
    summary = f"{hunks} in {counted(diffed, 'function')}, grouped into {counted(len(findings), 'finding')}"
    blocks: list[Block] = [Heading("Why: changes in the IR"), Paragraph([summary], indent=1)]
    without_diff = {"only_base": "removed", "only_head": "added", "changed": "changed, but not readable"}
    for state, word in without_diff.items():
        if names := [each.name for each in changes if each.state == state and each.diff is None]:
            blocks.append(
                Paragraph([f"{counted(len(names), 'function')} {word}: {some_of(names)}"], indent=1)
            )
    for finding in findings[:top]:
        names = [name for (_, name), _ in finding.places.most_common()]
        where = f"in {counted(len(names), 'function')}: {some_of(names)}"
        if finding.variants > 1:
            where += f"; the commonest of {finding.variants:,} forms:"
        blocks += [
            Heading(f"{finding.count:,} \N{MULTIPLICATION SIGN} {finding.title}", level=3),
            Paragraph([Span(where, "faint")], indent=1),
            *_cut(finding.example.lines, top * _EXAMPLE_LINES_PER_ROW),
        ]
    return blocks + omitted(len(findings) - top)


def findings_entry(changes: Sequence[IrChange], findings: Sequence[Finding]) -> dict[str, Any]:
    """Return the JSON fields `findings` and `functions`, which say what changed in the IR of a whole diff."""
    return {
        "findings": [
            {
                "title": finding.title,
                "count": finding.count,
                "variants": finding.variants,
                "removed": finding.example.removed,
                "added": finding.example.added,
                "functions": _place_entries(finding.places),
            }
            for finding in findings
        ],
        "functions": [{"module": each.module, "name": each.name, "state": each.state} for each in changes],
    }


def change_entry(change: IrChange) -> dict[str, Any]:
    """Return the JSON object for one function of IR, with the same fields as that for one of machine code."""
    lines = [] if change.state == "same" else change.diff and change.diff.lines
    return {
        "module": change.module,
        "name": change.name,
        **{field: [] for field in ("causes", "callers", "mnemonics", "calls")},
        "remarks": None,
        "code_diff": lines,
    }


def _place_entries(places: Counter[tuple[str, str]]) -> list[dict[str, Any]]:
    """Return a JSON object for each counted (module, function), the commonest first."""
    return [
        {"module": module, "name": name, "count": count} for (module, name), count in places.most_common()
    ]


def _cut(lines: Sequence[str], most: int) -> list[Block]:
    """Return the first `most` lines of a diff and a note on the rest, or [] if no line is to be shown."""
    readable = with_readable_symbols(lines[:most])
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in readable]
    return [CodeDiff(shown), *omitted(len(lines) - most)] if shown else []

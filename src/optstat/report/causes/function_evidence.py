"""Lay out the evidence on one function's change: its bytes by cause, its counts, its remarks and its code."""

from collections.abc import Sequence
from typing import Any

from optstat.causes.code_diff import DiffLine, code_diff
from optstat.causes.detect.account import Account
from optstat.causes.rebuild.remarks import Remark
from optstat.code.functions.names import demangled
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    CodeDiff,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    omitted,
)

# --top counts the rows of a table. For each of those, this many remarks and lines of code are shown.
_REMARKS_PER_ROW, _CODE_LINES_PER_ROW = 2, 8


def shown_name(account: Account) -> str:
    """Return the name of an Account's function as people read it, which is demangled."""
    return demangled(account.row.name) or account.row.name


def evidence_blocks(account: Account, title_suffix: str, top: int, *, ignore_registers: bool) -> list[Block]:
    """Return a section for each kind of evidence on a function, with `title_suffix` after each heading."""
    sections = {
        "Where the bytes went": _bytes_blocks(account, top),
        "Mnemonics": _count_blocks("mnemonic", account.mnemonic_counts(), top),
        "Calls": _count_blocks("callee", account.call_counts(), top),
        "Remarks that differ": _remark_blocks(account, top * _REMARKS_PER_ROW),
        "Code": code_blocks(account, top, ignore_registers=ignore_registers),
    }
    return [
        block for title, body in sections.items() if body for block in (Heading(title + title_suffix), *body)
    ]


def code_blocks(account: Account, top: int, *, ignore_registers: bool) -> list[Block]:
    """Return the diff of a function's machine code, without a heading, or nothing if there is none."""
    if account.row.same_code or not top:
        return []
    lines = _diff_lines(account, ignore_registers)
    if lines is None:
        return []
    if not lines:
        ignored = "padding, the targets of jumps or the data that it points at"
        if ignore_registers:
            ignored = f"registers, {ignored}"
        return [Paragraph([f"The instructions are the same; it can differ only in {ignored}."], indent=1)]
    most = top * _CODE_LINES_PER_ROW
    return [CodeDiff(lines[:most]), *omitted(len(lines) - most)]


def account_entry(account: Account, *, ignore_registers: bool) -> dict[str, Any]:
    """Return the JSON object with all the evidence on one function. Its likeliest cause is listed first."""
    remarks = account.differing_remarks()
    causes = dict.fromkeys([*account.ranked(), *account.causes])
    return {
        "module": account.row.module,
        "name": account.row.name,
        "causes": [
            {"cause": cause.kind, "bytes": cause.bytes, "sentence": cause.sentence} for cause in causes
        ],
        "callers": list(account.callers),
        "mnemonics": _count_entries(account.mnemonic_counts()),
        "calls": _count_entries(account.call_counts()),
        "remarks": None if remarks is None else [_remark_entry(*pair) for pair in remarks],
        "code_diff": _diff_lines(account, ignore_registers),
    }


def _bytes_blocks(account: Account, top: int) -> list[Block]:
    """Return a table that splits a function's change of size by cause, if any bytes have a cause."""
    if account.unexplained == account.row.change or account.row.is_one_sided:
        return []
    causes = sorted(
        (cause for cause in account.causes if cause.bytes), key=lambda cause: -abs(cause.bytes or 0)
    )
    rows: list[list[Cell]] = [
        [cause.kind, f"{cause.bytes:+,}", Span(cause.sentence, "faint")] for cause in causes[:top]
    ]
    if others := causes[top:]:
        rows.append([f"{len(others)} more", f"{sum(cause.bytes or 0 for cause in others):+,}", ""])
    if account.unexplained:
        rows.append(["the rest", f"{account.unexplained:+,}", ""])
    return [Grid([GridColumn("cause", "word"), GridColumn("bytes"), GridColumn("", "prose")], rows)]


def _count_blocks(noun: str, counts: Sequence[tuple[str, int, int]], top: int) -> list[Block]:
    """Return a table of names with their counts in the base and in the head, or nothing without any."""
    if not counts:
        return []
    rows: list[list[Cell]] = [
        [demangled(name) or name, f"{old:,}", f"{new:,}", f"{new - old:+,}"]
        for name, old, new in counts[:top]
    ]
    columns = [GridColumn(noun, "label"), *map(GridColumn, ("base", "head", "change"))]
    return [Grid(columns, rows), *omitted(len(counts) - top)]


def _remark_blocks(account: Account, most: int) -> list[Block]:
    """Return a table of the remarks on a function that differ between the sides, or nothing without any."""
    remarks = account.differing_remarks()
    if not remarks:
        return []
    rows: list[list[Cell]] = [
        [
            f"{remark.file}:{remark.line}",
            f"{change:+}",
            remark.kind if remark.is_done else f"{remark.kind} missed",
            remark.message,
        ]
        for change, remark in remarks[:most]
    ]
    columns = [
        GridColumn("place", "label"),
        GridColumn("head"),
        GridColumn("kind", "word"),
        GridColumn("remark", "prose"),
    ]
    return [Grid(columns, rows), *omitted(len(remarks) - most)]


def _count_entries(counts: Sequence[tuple[str, int, int]]) -> list[dict[str, Any]]:
    return [{"name": name, "base": base, "head": head} for name, base, head in counts]


def _remark_entry(change: int, remark: Remark) -> dict[str, Any]:
    return {
        "change": change,
        "kind": remark.kind,
        "done": remark.is_done,
        "file": remark.file,
        "line": remark.line,
        "message": remark.message,
    }


def _diff_lines(account: Account, ignore_registers: bool) -> list[str] | None:
    """Return the diff of a function's machine code as lines of text, or None without machine code."""
    if not account.base or not account.head:
        return None
    lines = code_diff(account.base.function, account.head.function, ignore_registers=ignore_registers)
    return list(map(_line_text, lines))


def _line_text(line: DiffLine) -> str:
    """Return a line of a code diff as text, with its label, instruction and source line in columns."""
    if line.mark == "@":
        return "@@"
    label = f"{line.label}:" if line.label else ""
    text = f"{line.mark} {label:<7}{line.text}"
    return f"{text:<58} ; line {line.line}" if line.line else text

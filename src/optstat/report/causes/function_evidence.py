"""Lay out the evidence on one function's change: its bytes by cause, its counts, its remarks and its code."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from optstat.causes.code_diff import DiffLine, code_diff
from optstat.causes.detect.account import Account
from optstat.causes.detect.aligning import Edit
from optstat.causes.detect.parts import Part, by_line
from optstat.causes.detect.sentences import in_order, place_text
from optstat.causes.diff_excerpt import excerpt
from optstat.causes.rebuild.remarks import Remark
from optstat.code.functions.readable import with_readable_symbols
from optstat.model.text.short_names import OPERAND_WIDTH
from optstat.model.text.wording import counted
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

# --top counts the rows of a table. For each of those, this many remarks and lines are shown.
_REMARKS_PER_ROW, _EDITED_LINES_PER_ROW, _CODE_LINES_PER_ROW = 2, 2, 8
_LONGEST_SOURCE_LINE = 200


def evidence_blocks(
    account: Account, title_suffix: str, top: int, *, ignore_registers: bool, for_speed: bool
) -> list[Block]:
    """Return the report sections that show how one function differs between base and head.

    There are up to six: the edits of its source, the causes of the change in size, the instruction counts by
    mnemonic, the calls, the compiler's remarks, and a diff of the machine code. Empty sections are left out.

    `title_suffix` is appended to each heading. A larger `top` allows longer lists. With `ignore_registers`,
    two instructions that differ only in which register they use, such as rax or rbx, count as equal in the
    diff. `for_speed` says that the question is about run time, and not about size.
    """
    sections = {
        "Edits": _edit_blocks(account.edits, top * _EDITED_LINES_PER_ROW),
        "Where the bytes went": _bytes_blocks(account, top),
        "Mnemonics": _count_blocks("mnemonic", account.mnemonic_counts(), top),
        "Calls": _count_blocks("callee", account.call_counts(), top),
        "Remarks that differ": _remark_blocks(account, top * _REMARKS_PER_ROW),
        "Code": code_blocks(account, top, ignore_registers=ignore_registers, for_speed=for_speed),
    }
    return [
        block for title, body in sections.items() if body for block in (Heading(title + title_suffix), *body)
    ]


def code_blocks(
    account: Account, top: int, *, ignore_registers: bool, for_speed: bool = False
) -> list[Block]:
    """Return the diff of a function's machine code between base and head, without a heading.

    The diff is cut to a number of lines in proportion to `top`, and keeps those of the likeliest causes of
    the change in size or, `for_speed`, in time. With `ignore_registers`, it takes all registers of one kind
    as equal. The list is empty if `top` is 0, the code is identical, or a side has no code.
    """
    if (account.row.same_code and not account.unnamed_changes) or not top:
        return []
    lines = _diff_lines(account, ignore_registers)
    if lines is None:
        return []
    if not lines:
        ignored = "padding, the targets of jumps or the data that it points at"
        if ignore_registers:
            ignored = f"registers, {ignored}"
        return [Paragraph([f"The instructions are the same; it can differ only in {ignored}."], indent=1)]
    shown, left_out = excerpt(lines, account.to_show_in_code(for_speed=for_speed), top * _CODE_LINES_PER_ROW)
    texts = with_readable_symbols([line.text for line in shown], OPERAND_WIDTH)
    rows = [_line_text(line, text) + _inlined_line(line) for line, text in zip(shown, texts, strict=True)]
    return [CodeDiff(rows), *omitted(left_out)]


def account_entry(account: Account, *, ignore_registers: bool) -> dict[str, Any]:
    """Return the JSON object that says how one function differs between base and head, and why.

    Its `causes` start with the likeliest. With `ignore_registers`, its `code_diff` takes all registers of one
    kind as equal.
    """
    remarks, lines = account.differing_remarks(), _diff_lines(account, ignore_registers)
    causes = in_order(account.causes, account.row.change, account.unexplained)
    return {
        "module": account.row.module,
        "name": account.row.name,
        "causes": [
            {"cause": cause.kind, "bytes": cause.bytes, "sentence": cause.sentence} for cause in causes
        ],
        "parts": list(map(_part_entry, account.parts)),
        "located_bytes": account.unexplained - account.unknown,
        "unknown_bytes": account.unknown,
        "callers": list(account.callers),
        "mnemonics": _count_entries(account.mnemonic_counts()),
        "calls": _count_entries(account.call_counts()),
        "remarks": None if remarks is None else [_remark_entry(*pair) for pair in remarks],
        "edits": list(map(_edit_entry, account.edits)),
        "code_diff": None if lines is None else [_line_text(line, line.text) for line in lines],
    }


def _edit_blocks(edits: Sequence[Edit], most: int) -> list[Block]:
    """Return a diff of up to `most` lines of source, each with its place. The list is empty without edits."""
    lines = [
        f"{mark} {edit.file}:{number}  {text[:_LONGEST_SOURCE_LINE]}"
        for edit in edits
        for mark, numbered in (("-", edit.removed), ("+", edit.added))
        for number, text in numbered.items()
        if text
    ]
    return [CodeDiff(lines[:most]), *omitted(len(lines) - most)] if lines and most else []


def _edit_entry(edit: Edit) -> dict[str, Any]:
    sides = {"removed": edit.removed, "added": edit.added}
    return {
        "file": edit.file,
        **{
            side: [{"line": line, "source": text} for line, text in lines.items()]
            for side, lines in sides.items()
        },
    }


def _bytes_blocks(account: Account, top: int) -> list[Block]:
    """Return a table that divides a function's change in size among causes, places without one, and the rest.

    The `top` causes and the `top` places with the most bytes get a row each, and the others share one.
    Return [] if nothing has a cause or a place, or if the function exists on one side only.
    """
    causes = sorted(
        (cause for cause in account.causes if cause.bytes), key=lambda cause: -abs(cause.bytes or 0)
    )
    places = by_line(account.located)
    if not (causes or places) or account.row.is_one_sided:
        return []
    rows = [(cause.kind, cause.bytes or 0, cause.sentence) for cause in causes[:top]]
    if others := causes[top:]:
        rows.append((counted(len(others), "more cause"), sum(cause.bytes or 0 for cause in others), ""))
    rows += (
        ("located", size, f"{place_text(line)}  {line.text or ''}".rstrip()) for line, size in places[:top]
    )
    if further := places[top:]:
        rows.append((counted(len(further), "more line"), sum(size for _, size in further), ""))
    if account.unknown:
        rows.append(("unknown", account.unknown, "in code without a source line"))
    cells: list[list[Cell]] = [[kind, f"{size:+,}", Span(text, "faint")] for kind, size, text in rows]
    return [Grid([GridColumn("cause", "word"), GridColumn("bytes"), GridColumn("", "prose")], cells)]


def _part_entry(part: Part) -> dict[str, Any]:
    """Return the JSON object of a Part. The fields of its innermost line are null if it has no place."""
    stack = [
        {"function": line.function or None, "file": line.file, "line": line.line or None}
        for line in part.stack
    ]
    return {
        **(stack[-1] if stack else dict.fromkeys(("function", "file", "line"))),
        "source": part.stack[-1].text if part.stack else None,
        "stack": stack,
        "cause": part.cause.kind if part.cause else None,
        "base_bytes": part.base,
        "head_bytes": part.head,
        "bytes": part.bytes,
    }


def _count_blocks(noun: str, counts: Sequence[tuple[str, int, int]], top: int) -> list[Block]:
    """Return a table of the first `top` of `counts`, which are (name, count in base, count in head).

    `noun` is the title of the column of names, such as `callee`. The list is empty if `counts` is.
    """
    if not counts:
        return []
    rows: list[list[Cell]] = [
        [name, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for name, old, new in counts[:top]
    ]
    columns = [GridColumn(noun, "label"), *map(GridColumn, ("base", "head", "change"))]
    return [Grid(columns, rows), *omitted(len(counts) - top)]


def _remark_blocks(account: Account, most: int) -> list[Block]:
    """Return a table of the compiler's optimisation remarks on a function that differ between base and head.

    The table has at most `most` rows. The list is empty if no remark is known to differ.
    """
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


def _diff_lines(account: Account, ignore_registers: bool) -> list[DiffLine] | None:
    """Return the diff of a function's machine code, or None if either side lacks the code.

    With `ignore_registers`, all registers of one kind count as equal.
    """
    if not account.base or not account.head:
        return None
    return code_diff(
        account.base.function,
        account.head.function,
        ignore_registers=ignore_registers,
        shows_unnamed=bool(account.unnamed_changes),
    )


def _inlined_line(line: DiffLine) -> str:
    """Return a text such as ` → util.h:12` for an instruction that was inlined, and else ""."""
    if len(line.place) < 2 or not line.line:
        return ""
    _, path, number = line.place[-1]
    return f" → {PurePosixPath(path).name}:{number}" if number else ""


def _line_text(line: DiffLine, instruction: str) -> str:
    """Return a line of a code diff as text, with its label, instruction and source line in columns."""
    if line.mark == "@":
        return "@@"
    label = f"{line.label}:" if line.label else ""
    text = f"{line.mark} {label:<7}{instruction}"
    return f"{text:<58} ; line {line.line}" if line.line else text

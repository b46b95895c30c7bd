"""An Explanation, for people and for programs."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.causes.bisect.bisection import Bisection
from optstat.causes.code_diff import DiffLine, code_diff
from optstat.causes.detect.functions import Account
from optstat.causes.explain import Explanation
from optstat.causes.value_changes import Move
from optstat.code.functions.names import demangled
from optstat.model.numbers import one_row
from optstat.model.text.figures import amount, percent, plain
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    CodeDiff,
    Command,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Verdict,
    omitted,
)
from optstat.report.labels import TONES, WORDS

_LINES_A_ROW = 8


def explanation_blocks(found: Explanation, top: int) -> list[Block]:
    first, *others = found.sentences
    blocks: list[Block] = [Verdict([Span(first, "strong")], "plain"), *(Paragraph([text]) for text in others)]
    name = " ".join(
        demangled(str(part)) or str(part) for part in reversed(found.key.values()) if part is not None
    )
    blocks.append(Heading(f"{name}: {found.base} → {found.head}", level=1))
    blocks += _bisection_blocks(found._bisection) if found._bisection else []
    moved = [move for move in found._metrics if move.change]
    blocks += _moves("Metrics that moved", moved, max(3 * top, 1))
    for title, moves in found._movers.items():
        blocks += _moves(
            f"{title.capitalize()} that moved" + " in the first row" * (title == "inputs"), moves, top
        )
    for account in found._accounts[: max(top // 3, 1)]:
        of = f" in {shown_name(account)}" * (found.table != "function")
        blocks += _evidence(account, of, top) + code_blocks(
            account, f"Code{of}", top, found._ignore_registers
        )
    return blocks


def explanation_document(found: Explanation) -> dict[str, Any]:
    search = found._bisection
    cause = search and {
        "flags": search.flags,
        "pass": search.pass_run,
        "share": search.share,
        **{
            name: getattr(search, name)
            for name in ("metric", "removed", "level", "pass_number", "notes", "compiles")
        },
        "trials": list(map(vars, search.trials)),
    }
    return {
        **{name: getattr(found, name) for name in ("base", "head", "table", "key", "sentences")},
        "cause": cause,
        "metrics": list(map(_move_entry, found._metrics)),
        "moved": {title: list(map(_move_entry, moves)) for title, moves in found._movers.items()},
        "functions": [_account_entry(account, found._ignore_registers) for account in found._accounts],
        "warnings": found.warnings,
    }


def explanation_frames(found: Explanation) -> list[pl.DataFrame]:
    search = found._bisection
    cause = (
        {"flags": " ".join(search.flags or ()) or None, "pass": search.pass_run, "share": search.share}
        if search
        else {}
    )
    return [
        one_row({"table": found.table, "rank": rank, "sentence": text, **cause})
        for rank, text in enumerate(found.sentences, 1)
    ]


def shown_name(account: Account) -> str:
    return demangled(account.row.names[1]) or account.row.names[1]


def _bisection_blocks(search: Bisection) -> list[Block]:
    blocks: list[Block] = [
        Heading(f"Bisection of {search.metric}: {plain(search.base)} → {plain(search.head)}")
    ]
    if search.flags:
        flags = ", ".join(f"dropping {flag}" if flag in search.removed else flag for flag in search.flags)
        inside = f", inside {search.level}," if search.level else ""
        blocks.append(
            Paragraph(
                [Span(flags, "strong"), f"{inside} reproduces {search.share:.0%} of the change."], indent=1
            )
        )
    if search.pass_run:
        blocks.append(
            Paragraph(
                [f"The two part at pass run {search.pass_number}: ", Span(search.pass_run, "strong")],
                indent=1,
            )
        )
    blocks += [Paragraph([Span(note, "warning")], indent=1) for note in search.notes]
    for trial in search.trials:
        blocks += [
            Paragraph([Span(f"{trial.label}: {plain(trial.value)}", "faint")], indent=1),
            Command(trial.command),
        ]
    return blocks + [Paragraph([Span(counted(search.compiles, "compile"), "faint")], indent=1)] * bool(
        search.compiles
    )


def _moves(title: str, moves: Sequence[Move], top: int) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            move.label,
            *(amount(value, move.metric) for value in (move.base, move.head)),
            *(
                Span(text, TONES.get(move.verdict, "faint"))
                for text in (
                    amount(move.change, move.metric, signed=True),
                    percent(move.ratio),
                    WORDS.get(move.verdict, move.verdict),
                )
            ),
        ]
        for move in moves[:top]
    ]
    columns = [
        GridColumn("", "label"),
        *map(GridColumn, ("base", "head", "change", "%")),
        GridColumn("", "word"),
    ]
    return [Heading(title), Grid(columns, rows), *omitted(len(moves) - top)] if rows else []


def _evidence(account: Account, of: str, top: int) -> list[Block]:
    blocks: list[Block] = []
    measured = [cause for cause in account.causes if cause.bytes]
    if measured and account.unexplained != account.row.change and None not in account.row.sizes:
        parts = sorted(measured, key=lambda cause: -abs(cause.bytes or 0))
        rows: list[list[Cell]] = [
            [cause.kind, f"{cause.bytes:+,}", Span(cause.sentence, "faint")] for cause in parts[:top]
        ]
        rows += [[f"{len(parts) - top} more", f"{sum(cause.bytes or 0 for cause in parts[top:]):+,}", ""]] * (
            len(parts) > top
        )
        rows += [["the rest", f"{account.unexplained:+,}", ""]] * bool(account.unexplained)
        blocks += [
            Heading(f"Where the bytes went{of}"),
            Grid([GridColumn("cause", "word"), GridColumn("bytes"), GridColumn("", "prose")], rows),
        ]
    for title, what in (("Mnemonics", "mnemonic"), ("Calls", "callee")):
        if counts := account.counts(what):
            rows = [
                [demangled(name) or name, f"{old:,}", f"{new:,}", f"{new - old:+,}"]
                for name, old, new in counts[:top]
            ]
            columns = [GridColumn(what, "label"), *map(GridColumn, ("base", "head", "change"))]
            blocks += [Heading(f"{title}{of}"), Grid(columns, rows), *omitted(len(counts) - top)]
    if remarks := account.remarks():
        rows = [
            [
                f"{remark.file}:{remark.line}",
                f"{count:+}",
                remark.kind + " missed" * (not remark.is_done),
                remark.message,
            ]
            for count, remark in remarks[: 2 * top]
        ]
        columns = [
            GridColumn("place", "label"),
            GridColumn("head"),
            GridColumn("kind", "word"),
            GridColumn("remark", "prose"),
        ]
        blocks += [Heading(f"Remarks that differ{of}"), Grid(columns, rows), *omitted(len(remarks) - 2 * top)]
    return blocks


def _diff_lines(account: Account, ignore_registers: bool) -> list[DiffLine] | None:
    if not account.base or not account.head:
        return None
    return code_diff(account.base.function, account.head.function, ignore_registers=ignore_registers)


def _text(line: DiffLine) -> str:
    text = f"{line.mark} {line.label + ':' * bool(line.label):<7}{line.text}"
    return "@@" if line.mark == "@" else f"{text:<58} ; line {line.line}" if line.line else text


def code_blocks(account: Account, title: str, top: int, ignore_registers: bool) -> list[Block]:
    lines = _diff_lines(account, ignore_registers)
    if lines is None or account.row.same_code or not top:
        return []
    if not lines:
        what = (
            f"{'registers, ' * ignore_registers}padding, the targets of jumps or the data that it points at"
        )
        return [
            Heading(title),
            Paragraph([f"The instructions are the same; it can differ only in {what}."], indent=1),
        ]
    most = top * _LINES_A_ROW
    return [Heading(title), CodeDiff([_text(line) for line in lines[:most]]), *omitted(len(lines) - most)]


def _move_entry(move: Move) -> dict[str, Any]:
    return {
        "name": move.label,
        "metric": move.metric.name,
        **{n: getattr(move, n) for n in ("base", "head", "ratio", "verdict")},
    }


def _account_entry(account: Account, ignore_registers: bool) -> dict[str, Any]:
    remarks, lines = account.remarks(), _diff_lines(account, ignore_registers)
    ranked = dict.fromkeys([*account.ranked(), *account.causes])
    return {
        "module": account.row.modules[1],
        "name": account.row.names[1],
        "causes": [
            {"cause": cause.kind, "bytes": cause.bytes, "sentence": cause.sentence} for cause in ranked
        ],
        "callers": list(account.callers),
        **{
            title: [dict(zip(("name", "base", "head"), row, strict=True)) for row in account.counts(what)]
            for title, what in (("mnemonics", "mnemonic"), ("calls", "callee"))
        },
        "remarks": remarks
        and [
            {
                "change": count,
                "kind": r.kind,
                "done": r.is_done,
                "file": r.file,
                "line": r.line,
                "message": r.message,
            }
            for count, r in remarks
        ],
        "code_diff": lines and list(map(_text, lines)),
    }

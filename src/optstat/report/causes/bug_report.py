"""Write a reproducer's folder, with a report in Markdown that is fit for a compiler's bug tracker."""

from dataclasses import replace

from optstat.causes.explain import Explanation
from optstat.causes.reproducer.commands import SIDES
from optstat.causes.reproducer.draft import Reproducer
from optstat.causes.reproducer.folder import write_folder
from optstat.causes.reproducer.script import COMMANDS
from optstat.model.text.figures import percent
from optstat.report.causes.explanation import explanation_blocks
from optstat.report.causes.reproducer import REPORT, sentence_on_test, shown_figures
from optstat.report.dialects.blocks import Block, Cell, Command, Grid, GridColumn, Heading, Paragraph
from optstat.report.dialects.legible import MARKDOWN_LABEL_WIDTH, legible
from optstat.report.dialects.markdown import markdown_text

_TOP = 25  # the rows of each list. It is lowered if the report would be too long for GitHub.


def write_reproducer(reproducer: Reproducer, explanation: Explanation) -> None:
    """Write the folder of a drafted `reproducer` with a report of `explanation`, and tell the latter."""

    def blocks(top: int) -> list[Block]:
        return legible(_report_blocks(reproducer, explanation, top), MARKDOWN_LABEL_WIDTH)

    report = markdown_text(blocks, _TOP, folds=False).encode(errors="backslashreplace")
    write_folder(reproducer.folder, reproducer.contents | {REPORT: report})
    explanation.warnings += reproducer.caveats
    explanation.internal = replace(explanation.internal, reproducer=reproducer)


def _report_blocks(reproducer: Reproducer, explanation: Explanation, top: int) -> list[Block]:
    """Lay out the bug report: the figures, how to get them, and then the explanation with its evidence."""
    subject, sides = reproducer.subject, reproducer.sides
    base, head = (side.figure or 0 for side in sides)
    change = f" ({percent(head / base)})" if base and head else ""
    figures = shown_figures(reproducer)
    rows: list[list[Cell]] = [
        ["compiler", *(side.version or side.given for side in sides)],
        ["target", *(side.target or "unknown" for side in sides)],
        [subject.title, *figures],
    ]
    titles = [
        role if role == side.name else f"{role} ({side.name})"
        for role, side in zip(SIDES, sides, strict=True)
    ]
    needs = "It measures with optstat." if reproducer.needs_optstat else "It does not need optstat."
    return [
        Heading(f"{subject.title} goes from {figures[0]} to {figures[1]}{change}", level=0),
        Grid([GridColumn(title, "prose") for title in ("", *titles)], rows),
        Heading("To reproduce", level=1),
        Paragraph(
            [f"{reproducer.file} is {reproducer.origin}, from {subject.modules[1]}. As in {COMMANDS}:"]
        ),
        *(Command(side.command) for side in sides),
        Paragraph([f"{sentence_on_test(reproducer)} {needs} To reduce the file:"]),
        Command(reproducer.reducer),
        *(Paragraph([f"Note: {caveat}."]) for caveat in reproducer.caveats),
        Heading("What changed", level=1),
        Paragraph(
            [f"This is optstat's analysis of the original {subject.modules[1]}, with its line numbers."]
        ),
        *explanation_blocks(explanation, top),
    ]

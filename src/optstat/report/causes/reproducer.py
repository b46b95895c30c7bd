"""Lay out what `explain --reproducer` wrote: as blocks for people, and as JSON."""

import os
import shlex
from typing import Any

from optstat.causes.reproducer.draft import Reproducer
from optstat.causes.reproducer.script import COMMANDS, TEST
from optstat.model.text.figures import amount
from optstat.report.dialects.blocks import Block, Command, Heading, Paragraph

REPORT = "report.md"


def reproducer_blocks(reproducer: Reproducer) -> list[Block]:
    """Return the section that says which files were written, what the test keeps, and how to reduce."""
    folder = reproducer.folder
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return [
        Heading(f"Reproducer in {folder}", stays_open=True),
        Paragraph([f"{reproducer.file} is {reproducer.origin}. {REPORT} is the bug report."], indent=1),
        Paragraph([sentence_on_test(reproducer), " To reduce the file:"], indent=1),
        Command(f"cd {shlex.quote(place)} && {reproducer.reducer}"),
    ]


def sentence_on_test(reproducer: Reproducer) -> str:
    """Return a sentence that says what the test script asks of a variant, and what the file gives now."""
    metric = reproducer.subject.metric
    base, head = (side.figure or 0 for side in reproducer.sides)
    return (
        f"{TEST} passes while {reproducer.subject.title},"
        f" now {' → '.join(shown_figures(reproducer))},"
        f" {'grows' if head > base else 'shrinks'} by at least {amount(reproducer.least_gap, metric)}."
    )


def shown_figures(reproducer: Reproducer) -> list[str]:
    """Return the base's and the head's figure as text, which is `absent` if that side lacks the function."""
    metric = reproducer.subject.metric
    return ["absent" if side.figure is None else amount(side.figure, metric) for side in reproducer.sides]


def reproducer_entry(reproducer: Reproducer) -> dict[str, Any]:
    """Return the JSON object that docs/reproducer.md describes."""
    base, head = reproducer.sides
    return {
        "folder": os.fspath(reproducer.folder),
        "files": {"input": reproducer.file, "test": TEST, "commands": COMMANDS, "report": REPORT},
        "metric": reproducer.subject.metric.name,
        "base": base.figure,
        "head": head.figure,
        "least_gap": reproducer.least_gap,
        "commands": [base.command, head.command],
        "reduce": reproducer.reducer,
    }

"""End a command that has a gate: make sure that the verdict reaches the user, and set the exit status."""

import sys
from typing import TYPE_CHECKING

from optstat.cli.output.console import note

if TYPE_CHECKING:
    from optstat.compare.gate.outcome import Gate

_GATE_FAILED_STATUS = 1
_FORMATS_WITH_A_VERDICT = ("markdown", "html", "json")


def conclude(gate: "Gate | None", format: str) -> None:
    """Print the gate's verdict to standard error where the output may hide it, and exit if the gate failed.

    `format` is that of the output which was printed. Nothing happens for None, where there are no rules.
    """
    if gate is None:
        return
    if format != "text":  # Other formats usually go to a file, and the log should say what happened.
        from optstat.report.gate import gate_line

        is_clean = gate.passed and not (gate.unjudged or gate.left_out or gate.grouped_by or gate.passed_over)
        if not gate.passed:
            rules = (part.frame["rule"][0] or "a new failure" for part in gate.internal.failures)
            note(f"the gate failed: {', '.join(dict.fromkeys(rules))}")
        if not is_clean or format not in _FORMATS_WITH_A_VERDICT:
            note(gate_line(gate))
    if not gate.passed:
        sys.exit(_GATE_FAILED_STATUS)

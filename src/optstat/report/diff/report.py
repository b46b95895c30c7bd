"""Put together the report of `optstat diff`, from the comparisons, the gate and the causes of `--why`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.diff.data import all_warnings, diff_document, diff_frames, why_frames
from optstat.report.diff.outline import Outline
from optstat.report.diff.workloads import Lead
from optstat.report.next_steps import Origin

if TYPE_CHECKING:
    from optstat.causes.why import Why


def diff_report(
    comparisons: Sequence[Comparison],
    gate: Gate | None,
    whys: Sequence["Why"],
    options: OutputOptions,
    *,
    rank: bool,
    origin: Origin | None = None,
) -> Report:
    """Return the Report of `optstat diff`, which can be printed in any output format.

    `gate` is the result of the user's pass/fail rules, or None without any. `whys` is empty, or has the
    causes of each comparison's change in size. With `rank`, people are shown one ranking of all the systems.
    `origin` says how a further command can name the Runs.
    """
    leads = list(map(Lead, comparisons))
    origin = origin or Origin.of_runs([run for each in comparisons for run in each.internal.runs])
    frames = partial(why_frames, comparisons, whys) if whys else partial(diff_frames, comparisons)
    return Report(
        blocks=Outline(leads, gate, whys, options, origin, rank).blocks,
        document=lambda: diff_document(leads, options.top, gate, whys),
        flat_rows=lambda: frames(options.top, is_flat=True),
        nested_rows=lambda: frames(options.top, is_flat=False),
        warnings=all_warnings(comparisons, gate, whys),
        folds_sections=True,
        fits_a_screen=True,
    )

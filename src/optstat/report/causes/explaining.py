"""Define the library's `explain`. It lies here, above `causes`, since it can write a bug report."""

import os

from optstat.causes.bisect.running.request import BUDGET, Effort
from optstat.causes.explain import Explanation, explained
from optstat.causes.rebuild.consent import without_asking
from optstat.causes.reproducer.draft import draft_reproducer
from optstat.compare.comparison import diff
from optstat.model.catalog import MIN_EFFECT
from optstat.model.progress import Progress
from optstat.model.run import Run
from optstat.report.causes.bug_report import write_reproducer


def explain(
    base: Run,
    head: Run,
    name: str,
    *,
    table: str | None = None,
    metric: str | None = None,
    bisect: bool = False,
    trust: bool = False,
    ignore_registers: bool = False,
    min_effect: float = MIN_EFFECT,
    renames: bool = True,
    reproducer: str | os.PathLike[str] | None = None,
    budget: float = BUDGET,
    progress: Progress | None = None,
) -> Explanation:
    """Return why the row or the metric called `name` differs between two Runs.

    `name` is that of a row, such as a function, a module or a benchmark, or that of a metric. `table` limits
    the search for it to one table, and `metric` chooses which of the row's metrics to explain.
    `ignore_registers` makes the diff of the code treat registers of one kind as equal. `min_effect` is the
    smallest relative change of a noisy metric that counts. Unless `renames` is False, a renamed function is
    found by either of its names.

    `bisect` finds the files, the flags or the LLVM pass that cause the change. For a workload or a kernel it
    runs programs for about `budget` seconds at most, and calls `progress` with a label, the seconds spent and
    the budget. `reproducer` is a folder in which to write a bug report, with its input and a test script for
    a reducer.

    Finding causes may run the commands that the Runs have stored. That is done only if you made both
    Runs on this machine, or with `trust`.
    """
    effort = Effort(budget, progress or (lambda *_: None))
    comparison = diff(base, head, tables=table, min_effect=min_effect, renames=renames)
    consent = without_asking(trust=trust)
    draft = None if reproducer is None else draft_reproducer(comparison, name, metric, reproducer, consent)
    explanation = explained(comparison, name, metric, bisect, ignore_registers, consent, effort)
    if draft:
        write_reproducer(draft, explanation)
    return explanation

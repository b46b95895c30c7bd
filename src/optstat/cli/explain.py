"""Define `optstat explain`, which says why one function, module, kernel or metric changed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.comparing import EffectFlags, NoRenames, Pair, Trust, parse_pairs
from optstat.cli.flags.declaring import Argument, Option
from optstat.cli.flags.formulas import InputFormulaFlags
from optstat.cli.flags.output import Format, Top
from optstat.cli.flags.reading import ReadingFlags
from optstat.cli.output.console import appearance, consent, note, print_result, progress_bar

if TYPE_CHECKING:
    from optstat.model.run import Run


def explain(
    base: Annotated[str, Argument(metavar="BASE", help="Any input, from before the change.")],
    head: Annotated[str, Argument(metavar="HEAD", help="Any input, from after the change.")],
    name: Annotated[
        str,
        Argument(
            metavar="NAME", help="A function, module, workload, kernel or metric, or a unique part of a name."
        ),
    ],
    *,
    bisect: Annotated[
        bool, Option("--bisect", help="Find the files, flags or LLVM pass that make the change.")
    ] = False,
    budget: Annotated[
        float,
        Option(
            "--budget", metavar="SECONDS", help="The time in which --bisect may run a workload or kernel."
        ),
    ] = 300,
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            metavar="NAME",
            help="The metric to explain [default for --bisect: a workload's time, code_bytes, or the IR].",
        ),
    ] = None,
    table: Annotated[
        str | None, Option("--table", metavar="NAME", help="Look for the name only in this table.")
    ] = None,
    ignore_registers: Annotated[
        bool, Option("--ignore-registers", help="In the code diff, take registers of one kind as equal.")
    ] = False,
    reproducer: Annotated[
        str | None,
        Option(
            "--reproducer",
            metavar="DIR",
            help="Write a bug report here, with its input and a test for C-Vise or llvm-reduce.",
        ),
    ] = None,
    no_renames: NoRenames = False,
    pair: Pair = None,
    trust: Trust = False,
    format: Format = "text",
    top: Top = None,
    effect: EffectFlags,
    reading: ReadingFlags,
    formulas: InputFormulaFlags,
) -> None:
    """Explain why one row changed.

    \b
    Example: optstat explain optstat-runs/base optstat-runs/head parse --bisect
    """
    from optstat.causes.bisect.running.request import Effort
    from optstat.causes.explain import explained
    from optstat.causes.focus import comparison_of_one
    from optstat.causes.rebuild.consent import remembering
    from optstat.causes.reproducer.draft import draft_reproducer
    from optstat.code.reuse import reusing_work
    from optstat.compare.comparison import diff
    from optstat.formats.inputs import only_run, read_input
    from optstat.model.query.selection import Selection
    from optstat.report.causes.bug_report import write_reproducer
    from optstat.report.render import render

    min_effect, preparation = effect.share(), formulas.preparation()
    options = replace(reading.options(Selection.of(table, None, None, None)), metrics=[metric or name])
    options = preparation.widened(options)
    warnings: list[str] = []

    def read(source: str) -> "Run":
        loaded = read_input(source, options)
        warnings.extend(f"{source}: {warning}" for warning in loaded.option_warnings)
        return only_run(loaded.runs, source)

    asked = remembering(partial(consent, trust=trust), [])
    with ExitStack() as stack:
        if only_reads := not (bisect or reproducer):  # The others write files, which must not be remembered.
            stack.enter_context(reusing_work())
        is_plain = only_reads and not pair and formulas == InputFormulaFlags()
        comparison = (is_plain and comparison_of_one(base, head, name, options)) or diff(
            *preparation.apply([read(base), read(head)]),
            tables=table,
            min_effect=min_effect,
            renames=not no_renames,
            pair=parse_pairs(pair),
        )
        # The reproducer is drafted first, so that its failure does not cost a finished bisection.
        draft = None if reproducer is None else draft_reproducer(comparison, name, metric, reproducer, asked)
        effort = Effort(budget, _Steps(stack).show)
        explanation = explained(comparison, name, metric, bisect, ignore_registers, asked, effort)
    if draft:
        write_reproducer(draft, explanation)
    explanation.warnings.extend(dict.fromkeys(warnings))
    print_result(render(explanation, format, top=top, **appearance()), explanation.warnings)


@dataclass
class _Steps:
    """A _Steps shows a bisection's progress: as a bar on a terminal, and otherwise as a line for each step.

    The bar starts with the first step, since the user may be asked a question before that.
    """

    stack: ExitStack
    _bar: Callable[[str, int, int], None] | None = None
    _label: str | None = None

    def show(self, label: str, done: int, total: int) -> None:
        if self._label is None:
            self._bar = self.stack.enter_context(progress_bar())
        if self._bar:
            self._bar(label, done, total)
        elif label != self._label:
            note(f"bisect: {label}")
        self._label = label

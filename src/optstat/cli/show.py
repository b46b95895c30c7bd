"""Define `optstat show`, which prints any input, converts it, or stores it as a Run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from optstat.cli.flags.declaring import Argument
from optstat.cli.flags.formulas import InputFormulaFlags
from optstat.cli.flags.gating import BudgetFlags
from optstat.cli.flags.output import FormatOfRuns, Samples, StoreFlags, Top
from optstat.cli.flags.reading import ReadingFlags
from optstat.cli.flags.selecting import SelectionFlags
from optstat.cli.output.console import appearance
from optstat.cli.output.gates import conclude
from optstat.cli.output.storing import store_and_print
from optstat.compare.plan import DiffPlan
from optstat.model.text.wording import warnings_of

if TYPE_CHECKING:
    from optstat.model.run import Run


def show(
    source: Annotated[
        str,
        Argument(metavar="INPUT", help="A binary, a folder, a Run or a report; PATH::NAME picks a system."),
    ],
    *,
    store: StoreFlags,
    format: FormatOfRuns = "text",
    top: Top = None,
    samples: Samples = False,
    selecting: SelectionFlags,
    budget: BudgetFlags,
    reading: ReadingFlags,
    formulas: InputFormulaFlags,
) -> None:
    """Look at any input, convert it, or store it as a Run.

    \b
    Example: optstat show libfoo.a --match '^parse' --top 20
    """
    from optstat.formats.inputs import read_input, with_warnings
    from optstat.report.render import render

    selection, preparation = selecting.selection(), formulas.preparation()
    budgets = budget.budgets()
    options = DiffPlan(metrics=selection.metrics, rules=budgets).widened(reading.options(selection))
    options = preparation.widened(options)
    loaded = read_input(source, options.for_storing() if store.folder else options)
    runs = to_store = preparation.apply(loaded.runs)
    if store.folder and options.splits_kernels:  # The Run to store lacks the keys that --by needs.
        runs = preparation.apply(loaded.again(options))
    shown = with_warnings(map(selection.apply, runs), loaded.option_warnings)
    gate = None
    if budgets:
        from optstat.compare.gate.gating import runs_held_against

        gate = runs_held_against(to_store, budgets, selection)
    warnings = [*warnings_of(shown), *(gate.warnings if gate else ())]
    if gate and gate.passed and gate.passed_over == len(budgets) * len(to_store):
        gate = None  # No budget was applied, so there is no verdict.
    text = render(shown, format, top=top, samples=samples, gate=gate, **appearance())
    if samples and not _has_samples(shown):
        warnings.append(f"{source} has no samples")
    store_and_print(text, warnings, to_store, store, command="show", source=source)
    conclude(gate, format)


def _has_samples(runs: Sequence["Run"]) -> bool:
    """Return whether any table of the Runs holds raw samples."""
    return any(
        shape.kind == "sample" for run in runs for table in run.tables.values() for shape in table.shaped
    )

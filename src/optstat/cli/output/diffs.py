"""Print the diff with which `diff`, `replay` and `versus` end, and exit with the gate's status."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.cli.flags.comparing import DiffFlags
from optstat.cli.output.console import appearance, consent, note, print_result
from optstat.cli.output.gates import conclude
from optstat.formulas.preparing import Preparation
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.text.wording import counted, warnings_of
from optstat.report.output_formats import FOR_ANY_RESULT, FOR_PEOPLE

if TYPE_CHECKING:
    from optstat.causes.commits.outcome import CommitSearch
    from optstat.causes.why import Why
    from optstat.compare.comparison import Comparison
    from optstat.compare.gate.outcome import Gate
    from optstat.model.progress import Progress
    from optstat.model.run import Run
    from optstat.report.next_steps import Origin


def loading_reports(progress: "Progress | None") -> "Progress":
    """Wrap a progress callback so that its first call also imports the code that compares and reports.

    That code then loads while compilers still run, and not after the last one has ended.
    """

    def load_and_tell(label: str, done: int, total: int) -> None:
        for module in (
            "optstat.compare.several",
            "optstat.report.render",
            "optstat.report.dialects.terminal",
        ):
            import_module(module)
        if progress:
            progress(label, done, total)

    return load_and_tell


@dataclass
class DiffPrinter:
    """A DiffPrinter compares Runs as the flags ask, and prints the result in one output format.

    Making one checks the flags and leaves their meaning in `plan`, so a command does that before its slow
    work. With `rank`, the report ranks all the systems. With `trust`, --why compiles again without asking.
    Unless `uses_cache` is False, it caches the results of those compiles.
    """

    flags: DiffFlags
    format: str
    rank: bool = False
    trust: bool = False
    uses_cache: bool = True

    def __post_init__(self) -> None:
        self.plan = self.flags.plan()

    def print_measured(
        self,
        runs: Sequence["Run"],
        folder: Path,
        preparation: Preparation,
        *,
        stored_base: Path | None = None,
    ) -> None:
        """Say that newly measured Runs were stored in `folder`, and print their diff.

        `preparation` first applies the user's formulas and metric declarations to the Runs. The Runs
        themselves are printed in place of a diff if there is only one, or if the output format cannot express
        a diff. With `stored_base`, the first Run is the earlier one there, and is not reported as stored.
        """
        from optstat.cli.output.origins import origin_of_stored
        from optstat.model.query.breakdowns import without_breakdown_of_kernels
        from optstat.report.render import render

        measured = runs[1:] if stored_base else runs
        stored = f"stored {', '.join(str(folder / run.name) for run in measured)}"
        cached = sum(meta_of(run).cached for run in measured)
        note(f"{stored}; {counted(cached, 'compile')} came from the cache" if cached else stored)
        runs = preparation.apply(runs)
        if len(runs) > 1 and self.format in FOR_ANY_RESULT:
            folders = {run.name: folder / run.name for run in runs}
            self.print_diff(
                runs, origin_of_stored(folders | ({runs[0].name: stored_base} if stored_base else {}))
            )
            return
        gate = self._gate_without_a_diff(runs)
        selection = self.flags.selecting.selection()
        if self.format in FOR_PEOPLE and not (selection.tables or selection.metrics or selection.by):
            runs = list(map(without_breakdown_of_kernels, runs))
        chosen = list(map(selection.apply, runs))
        text = render(chosen, self.format, top=self.flags.top, gate=gate, **appearance())
        print_result(text, [*warnings_of(chosen), *(gate.warnings if gate else ())])
        conclude(gate, self.format)

    def _gate_without_a_diff(self, runs: Sequence["Run"]) -> "Gate | None":
        """Apply the rules to Runs that are printed as they are. Return None if no rule applies to them.

        Several Runs are compared for the gate alone. A single one is held against the budgets.
        """
        from optstat.compare.gate.gating import held_against, rules_for_runs, runs_held_against
        from optstat.compare.several import diff_against_first

        if len(runs) > 1 and self.plan.rules:
            return held_against(diff_against_first(runs, self.plan), self.plan.rules)
        budgets = rules_for_runs(self.plan.rules)
        if self.flags.gate.budget.strict and not budgets:
            raise OptstatError("--strict: there is no max-value rule, and the others need two systems")
        return runs_held_against(runs, budgets, self.flags.selecting.selection()) if budgets else None

    def print_diff(self, runs: Sequence["Run"], origin: "Origin", *, may_leave_out: bool = False) -> None:
        """Compare each later Run with the first, and print the report.

        Exit with status 1 if a change breaks one of the user's limits on regressions.

        A Run that has no row in common with the first is normally an error. If `may_leave_out` is true and
        the user set no limits, that Run is skipped with a warning, as long as another can be compared.
        """
        from optstat.compare.several import diff_against_first

        is_ranking = self.rank and self.format in FOR_PEOPLE
        comparisons = diff_against_first(
            runs, self.plan, may_change_base=is_ranking or may_leave_out, may_leave_out=may_leave_out
        )
        self._report(comparisons, origin)

    def _report(self, comparisons: Sequence["Comparison"], origin: "Origin") -> None:
        """Print the report of the comparisons, and exit with status 1 if they break a limit on regressions.

        The report says whether each limit that the user set was kept. If the user asked why code size
        changed, the report also lists the causes.
        """
        from optstat.report.dialects.printing import OutputOptions
        from optstat.report.diff.data import all_warnings
        from optstat.report.render import render_diff

        gate = None
        if self.plan.rules:
            from optstat.compare.gate.gating import held_against

            gate = held_against(comparisons, self.plan.rules)
        why = self._causes(comparisons)
        options = OutputOptions(self.format, self.flags.top, **appearance())
        text = render_diff(comparisons, options, origin, rank=self.rank, gate=gate, whys=why)
        print_result(text, all_warnings(comparisons, gate, why))
        conclude(gate, self.format)

    def print_search(self, search: "CommitSearch", folder: Path) -> None:
        """Print the diff of a search's ends and the commit that it found, and exit with the ends' status.

        `folder` is where the Runs were stored.
        """
        from optstat.report.causes.commits import answer_line
        from optstat.report.diff.data import all_warnings
        from optstat.report.render import render

        ends, crossing = search.ends, search.internal.crossing
        stored = [folder / ends.base, folder / ends.head, *(crossing.folders if crossing else ())]
        note(f"stored {', '.join(map(str, stored))}")
        why = self._causes([ends])
        text = render(search, self.format, top=self.flags.top, why=why, **appearance())
        print_result(text, [*all_warnings([ends], search.gate, why), *search.warnings])
        if self.format != "text":
            note(answer_line(search))
        conclude(search.gate, self.format)

    def _causes(self, comparisons: Sequence["Comparison"]) -> list["Why"]:
        """Return the causes of each comparison's change in size, or none unless --why asks for them."""
        if not self.plan.explains_size:
            return []
        from optstat.causes.why import grouped

        asking = partial(consent, trust=self.trust)
        return [grouped(comparison, asking, uses_cache=self.uses_cache) for comparison in comparisons]

"""Compare Runs, print the result, and end with the gate's status."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from optstat.cli.console import appearance, consent, note, print_result
from optstat.cli.formulas import prepared
from optstat.cli.options import OutputFormat, cost_cpu
from optstat.compare.gate.rules import Rule, names_metric
from optstat.model.catalog import TABLES
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted, warnings_of

if TYPE_CHECKING:
    from optstat.formulas.deriving import Formulas
    from optstat.model.run import Run


@dataclass(frozen=True)
class Printing:
    """Made before reading or measuring, so that a bad option does not have to wait for the result."""

    format: str
    top: int | None
    tables: list[str] | None
    metrics: list[str] | None
    match: str | None
    by: list[str] | None
    min_effect: float
    declared: dict[str, str]
    formulas: "Formulas | None"
    rules: Sequence[Rule]
    why: bool = False
    trust: bool = False

    def __post_init__(self) -> None:
        if self.match is not None:
            from optstat.model.query.selection import Selection

            Selection.of(self.tables, self.metrics, self.match, self.by)

    def names(self, metric: str) -> bool:
        """Whether --metric or a rule asks for a metric of the module table."""
        asked = [*(self.metrics or ()), *(rule.metric for rule in self.rules)]
        return any(names_metric(part.strip(), "module", metric) for text in asked for part in text.split(","))

    def cost_cpu(self, perf_score: bool, mcpu: str | None) -> str | None:
        return cost_cpu(perf_score, mcpu, [*(self.metrics or ()), *(rule.metric for rule in self.rules)])

    def print_measured(self, runs: Sequence["Run"], output: Path, *, rank: bool = False) -> None:
        from optstat.report.render import render

        cached = sum(run.meta.get("cached", 0) for run in runs)
        reused = f"; {counted(cached, 'compile')} came from the cache" * bool(cached)
        note(f"stored {', '.join(str(output / run.name) for run in runs)}{reused}")
        runs = prepared(runs, self.formulas, self.declared)
        if len(runs) > 1 and self.format in list(OutputFormat):
            self.print_diff(runs, rank=rank)
            return
        if given := [rule for rule in self.rules if rule.origin.startswith("--")]:
            raise OptstatError(f"{given[0].origin}: a gate needs two systems, and a format that holds a diff")
        chosen = [run.select(**self._selection) for run in runs]
        print_result(render(chosen, self.format, top=self.top, **appearance()), warnings_of(chosen))

    def print_diff(self, runs: Sequence["Run"], *, rank: bool = False, of_one_file: bool = False) -> None:
        """Each Run against the first. Of one file's systems, those with no key in common are passed over."""
        from optstat.compare.comparison import NothingInCommonError, diff
        from optstat.compare.gate.gating import held_against
        from optstat.report.diff.data import all_warnings
        from optstat.report.output_formats import FOR_PEOPLE
        from optstat.report.render import render

        comparisons, passed_over = [], list[str]()
        is_lenient, is_ranking = (
            of_one_file and not self.rules,
            rank and self.format in FOR_PEOPLE and not self.rules,
        )
        # A system without any result is no base to rank by, nor one for a whole file.
        first = next((run for run in runs if has_results(run)), runs[0])
        if first is not runs[0] and len(runs) > 2 and (is_ranking or is_lenient):
            passed_over.append(f"{runs[0].name} has no results, so {first.name} is the base")
            runs = [first, *(run for run in runs if run is not first)]
        needed = [rule.metric for rule in self.rules] + ["function.code_bytes"] * self.why
        gated = {
            (name, metric)
            for run in runs
            for name, table in run.tables.items()
            for metric in table.columns
            if metric in run.registry.metrics and any(names_metric(text, name, metric) for text in needed)
            if name in (self.tables or ()) or name not in TABLES or not TABLES[name].is_on_request
        }
        choices: dict[str, Any] = self._selection | {
            "tables": self.tables and [*self.tables, *sorted({name for name, _ in gated})],
            "metrics": self.metrics and [*self.metrics, *sorted(map(".".join, gated))],
        }
        for head in runs[1:]:
            try:
                comparisons.append(diff(runs[0], head, min_effect=self.min_effect, **choices))
            except NothingInCommonError as error:
                if not is_lenient or (head is runs[-1] and not comparisons):
                    raise
                passed_over.append(f"{head.name} is left out: {error}")
        comparisons[0].warnings += passed_over
        gate = held_against(comparisons, self.rules) if self.rules else None
        why = []
        if self.why:
            from optstat.causes.why import grouped

            why = [grouped(comparison, partial(consent, trust=self.trust)) for comparison in comparisons]
        text = render(comparisons, self.format, top=self.top, rank=rank, gate=gate, why=why, **appearance())
        print_result(text, all_warnings(comparisons, gate, why))
        if gate and not gate.passed:
            if self.format != "text":
                causes = dict.fromkeys(finding.rule or "a new failure" for finding in gate.failures)
                note(f"the gate failed: {', '.join(causes)}")
            raise typer.Exit(1)

    @property
    def _selection(self) -> dict[str, Any]:
        return {"tables": self.tables, "metrics": self.metrics, "match": self.match, "by": self.by}


def has_results(run: "Run") -> bool:
    return any((table.info("status").fill_null("ok") == "ok").any() for table in run.tables.values())

"""What `replay` and `versus` do before and after they measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from optstat.cli.console import appearance, note, print_result, warnings_of
from optstat.cli.diff import print_diff
from optstat.cli.formulas import prepared
from optstat.cli.options import OutputFormat

if TYPE_CHECKING:
    from optstat.formulas.deriving import Formulas
    from optstat.model.run import Run


@dataclass(frozen=True)
class Printing:
    """Made before measuring, so that a bad option does not have to wait for the result."""

    format: str
    top: int | None
    tables: list[str] | None
    metrics: list[str] | None
    match: str | None
    by: list[str] | None
    min_effect: float
    declared: dict[str, str]
    formulas: "Formulas | None"

    def __post_init__(self) -> None:
        if self.match is not None:
            from optstat.model.selection import Selection

            Selection.of(self.tables, self.metrics, self.match, self.by)

    def print(self, runs: Sequence["Run"], output: Path, *, rank: bool = False) -> None:
        from optstat.report.render import render

        note(f"stored {', '.join(str(output / run.name) for run in runs)}")
        runs = prepared(runs, self.formulas, self.declared)
        if len(runs) > 1 and self.format in list(OutputFormat):
            choices = {"tables": self.tables, "metrics": self.metrics, "match": self.match, "by": self.by}
            print_diff(
                runs, self.format, self.top, rank=rank, were_named=True, min_effect=self.min_effect, **choices
            )
            return
        chosen = [
            run.select(tables=self.tables, metrics=self.metrics, match=self.match, by=self.by) for run in runs
        ]
        print_result(render(chosen, self.format, top=self.top, **appearance()), warnings_of(runs))

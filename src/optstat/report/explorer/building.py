"""Put together the Explorer of a page: every compared row, with the details of those that matter most."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from optstat.causes.rebuild.run_code import sides_of
from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.judged_cells import plain_change
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED, OUT_BY_STATUS
from optstat.model.text.wording import counted, numbered, some_of
from optstat.report.dialects.blocks import Explorer, Listed
from optstat.report.dialects.escaping import printable
from optstat.report.explorer.details import MOST_FUNCTIONS_WITH_WHY, Details, details_of
from optstat.report.explorer.links import Links
from optstat.report.explorer.sheets import NUMBER, Sheet, sheets_of
from optstat.report.explorer.values import MOST_WITH_SAMPLES, VERDICT_NAMES, metric_entry, values_entry
from optstat.report.failing_rows import FAILS, failing_first
from optstat.report.next_steps import Origin

if TYPE_CHECKING:
    from optstat.causes.why import Why

MOST_VALUES = 3_000_000  # pairs of values in a page; a table's first metric is always there
HOT_SHARE = 0.01  # of a profile, from which on a function is hot


@dataclass
class Exploration:
    """An Exploration gathers the data of an Explorer, one comparison after another."""

    gate: Gate | None
    top: int | None
    origin: Origin
    warnings: list[str] = field(default_factory=list)
    details: dict[Sheet, Details] = field(default_factory=dict)
    _parts: dict[str, Any] = field(default_factory=dict)
    _sheets: list[dict[str, Any]] = field(default_factory=list)
    _metrics: dict[MetricDiff, dict[str, Any]] = field(default_factory=dict)
    _left_out: list[str] = field(default_factory=list)
    _first: int | None = None  # the place of the metric that the explorer opens with
    _values: int = 0

    def add(
        self,
        comparison: Comparison,
        why: "Why | None",
        first: MetricDiff | None,
        summary: Listed | None,
        *,
        is_named: bool,
    ) -> None:
        """Add the rows of a comparison, whose main metric is `first`. With `is_named`, its head is named.

        `summary` has the rows that the page's summary lists with their causes.
        """
        sides = sides_of(comparison.internal.runs, self.warnings)
        sheets = sheets_of(comparison, self.top)
        hot = _hot_names(sheets)
        for sheet in sheets:
            place = len(self._sheets)
            leading = _leading_rows(sheet, self.gate, summary, hot)
            self.details[sheet] = details_of(sheet, leading, sides, why)
            self._parts[f"sheet{place}"] = sheet.entry(leading)
            self._parts |= {f"row{place}-{number}": each for number, each in self.details[sheet].items()}
            self._sheets.append(
                {
                    "title": printable(f"{comparison.head}: {sheet.table}" if is_named else sheet.table),
                    "noun": sheet.noun,
                    "systems": [printable(comparison.base), printable(comparison.head)],
                    "holdsFunctions": sheet.traits.holds_functions,
                    "isProfile": bool(sheet.traits.breakdown),
                    "explain": self._explaining(sheet),
                    "isNamed": is_named,
                    "top": self.top,
                }
            )
            for metric_diff in sheet.diffs:
                count = len(self._metrics)
                self._add_metric(sheet, place, metric_diff, is_named=is_named)
                if metric_diff is first and self._first is None and len(self._metrics) > count:
                    self._first = count

    def _explaining(self, sheet: Sheet) -> str | None:
        """Return the command that explains a row of a sheet once its name is added, or None."""
        if sheet.diffs[0].metric.dims:
            return None  # `explain` takes a whole row, and not one element of its arrays.
        traits = sheet.traits
        # These rows are explained by other tables, which --table would leave unread.
        needs_others = (
            traits.holds_functions or traits.holds_workloads or traits.holds_modules or traits.breakdown
        )
        return self.origin.explaining(sheet.comparison, *([] if needs_others else [f"--table={sheet.table}"]))

    def _add_metric(self, sheet: Sheet, place: int, metric_diff: MetricDiff, *, is_named: bool) -> None:
        """Add a metric of the sheet at `place`, or note it as left out if the page has no room for it."""
        name = printable(f"{sheet.table}.{metric_diff.metric.name}")
        if self._values + sheet.rows.height > MOST_VALUES and metric_diff is not sheet.diffs[0]:
            self._left_out.append(name)
            return
        self._values += sheet.rows.height
        self._parts[f"metric{len(self._metrics)}"] = values_entry(sheet, metric_diff, self.gate)
        full_name = f"{printable(sheet.comparison.head)}:{name}" if is_named else name
        self._metrics[metric_diff] = metric_entry(sheet, metric_diff) | {"id": full_name, "sheet": place}

    def explorer(self) -> list[Explorer]:
        """Return the Explorer, or none if no row was compared."""
        if not self._metrics:
            return []
        ids = dict(zip(self._metrics, numbered([each["id"] for each in self._metrics.values()]), strict=True))
        note = ""
        if self._left_out:
            count = counted(len(self._left_out), "metric")
            note = f"This page has no room for {count} ({some_of(self._left_out)}); name one with --metric."
        index = {
            "sheets": self._sheets,
            "metrics": [entry | {"id": ids[each]} for each, entry in self._metrics.items()],
            "verdicts": VERDICT_NAMES,
            "first": self._first or 0,
            "mostWithSamples": MOST_WITH_SAMPLES,
            "note": note,
        }
        return [Explorer({"index": index, **self._parts}, Links(list(self.details), ids))]


def _leading_rows(sheet: Sheet, gate: Gate | None, summary: Listed | None, hot: set[str]) -> list[int]:
    """Return the numbers of the rows that people will look at first.

    Those are the rows that fail the gate, those that the summary lists, the hot functions that changed, the
    largest changes of each metric, and the functions with other code.
    """
    most = MOST_FUNCTIONS_WITH_WHY
    ordered = [sheet.numbered(failing_first(sheet.comparison, each, gate, 0)) for each in sheet.diffs if gate]
    differs = ~pl.col("same_code") | pl.col("state").is_in(ONE_SIDED)
    parts = [rows.filter(FAILS) for rows in ordered]
    if summary and summary.metric_diff in sheet.diffs:
        parts.append(sheet.numbered(summary.cells))
    if sheet.traits.holds_functions:
        parts.append(sheet.rows.filter(sheet.labels[sheet.main_key].is_in(list(hot)), differs))
    change = plain_change()
    for each in sheet.diffs:
        changed = each.cells.filter(pl.col("verdict").is_in((*CHANGES, *ONE_SIDED, *OUT_BY_STATUS)))
        parts.append(
            sheet.numbered(changed.sort(change.abs(), descending=True, maintain_order=True).head(most))
        )
    parts.append(sheet.rows.filter(differs).head(most))
    return pl.concat(part[NUMBER] for part in parts).unique(maintain_order=True).head(most).to_list()


def _hot_names(sheets: Sequence[Sheet]) -> set[str]:
    """Return the functions that have a hundredth or more of a profile's cost, on either side."""
    names: set[str] = set()
    for profile in (
        sheet.diffs[0] for sheet in sheets if sheet.traits.breakdown and "name" in sheet.pairing.keys
    ):
        costs = pl.col("base", "head").cast(pl.Float64)
        hot = profile.cells.filter(pl.any_horizontal(costs >= HOT_SHARE * costs.sum()))
        names.update(profile.pairing.labels(hot, ["name"])["name"].cast(pl.String).drop_nulls())
    return names

"""Lay out a diff for people in one order for all formats: the answer, its cause, the doubts, the details."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.match.pairing import Pairing
from optstat.compare.metric_diff import MetricDiff
from optstat.report.dialects.blocks import DEFAULT_TOP, Block, Heading, Listed, Part
from optstat.report.dialects.printing import OutputOptions
from optstat.report.diff.failures import distinct_failures, failure_blocks
from optstat.report.diff.layout import diff_blocks, notice_blocks
from optstat.report.diff.main_rows import main_rows, main_rows_line
from optstat.report.diff.ranking import ranking_blocks
from optstat.report.diff.verdict import headline_of, verdict_of
from optstat.report.diff.workloads import Lead, lead_blocks, lead_verdict
from optstat.report.failing_rows import FAILS, failing_first
from optstat.report.gate import failure_listing, gate_verdict, unjudged_listing
from optstat.report.next_steps import Origin, next_step_blocks

if TYPE_CHECKING:
    from optstat.causes.why import Why

_FINDINGS_ON_A_PAGE = 5
_TOP_BELOW_WORKLOADS = 3  # rows of each list of sizes and compile times, which matter less there


@dataclass(frozen=True, eq=False)
class Outline:
    """An Outline lays out the comparisons of `leads`, which share their base.

    `gate` is the result of the user's rules, if any. `whys` is empty, or has the causes of each comparison's
    change in size. With `rank`, the systems are shown side by side.
    """

    leads: Sequence[Lead]
    gate: Gate | None
    whys: Sequence["Why"]
    options: OutputOptions
    origin: Origin
    rank: bool

    def blocks(self, top: int) -> list[Block]:
        """Return the whole report, with at most `top` rows in each list."""
        if self.options.is_page:
            return self._page(top)
        return [
            *self._answer(),
            Part("cause"),
            *self._cause(top),
            *self._why(top),
            Part("doubts"),
            *self._doubts(top),
            Part("details"),
            *self._details(top),
            *self._next_step,
        ]

    @property
    def _is_named(self) -> bool:
        return len(self.leads) > 1

    @property
    def _shows_ranking(self) -> bool:
        programs = list(filter(None, self.leads))
        return self.rank and (not programs or any(lead.verdicts for lead in programs))

    def _answer(self) -> list[Block]:
        """Return the title, the gate's verdict, and the line that sums up each comparison."""
        comparisons = [lead.comparison for lead in self.leads]
        title = Heading(f"{comparisons[0].base} → {', '.join(each.head for each in comparisons)}", level=1)
        verdicts: list[Block] = [gate_verdict(self.gate)] if self.gate else []
        verdicts += [
            (lead_verdict if lead else verdict_of)(lead, is_named=self._is_named) for lead in self.leads
        ]
        if not self._is_named and not self.rank:
            verdicts += notice_blocks(self.leads[0], self._worsened_metrics(comparisons[0]))
        # A comment on a pull request is listed by its first words.
        return [*verdicts, title] if self.options.format == "markdown" else [title, *verdicts]

    def _cause(self, top: int) -> list[Block]:
        """Return where the change is: its largest rows, the gate's failures, and the hot functions."""
        blocks: list[Block] = []
        headline = headline_of(self.leads[0])
        has_failures = bool(self.gate and not self.gate.passed)
        if (
            headline
            and top
            and not (self._is_named or self.rank or self.leads[0] or has_failures or self.options.is_page)
        ):
            blocks += main_rows_line(headline)
        blocks += failure_listing(self.gate, top, names_systems=self._is_named) if self.gate else []
        short = min(top, DEFAULT_TOP) if self.options.top is None else top
        if programs := list(filter(None, self.leads)):
            blocks += lead_blocks(programs, short)
        if self._shows_ranking:
            blocks += ranking_blocks([lead.comparison for lead in self.leads], top)
        return blocks

    def _why(self, top: int) -> list[Block]:
        """Return the change in size by cause, if that was asked for."""
        if not self.whys:
            return []
        from optstat.report.causes.why import cause_blocks  # It loads the disassemblers.

        return [block for why in self.whys for block in cause_blocks(why, top)]

    def _doubts(self, top: int) -> list[Block]:
        """Return the rows that the gate could not judge. Each format adds the warnings in its own way."""
        return unjudged_listing(self.gate, top, names_systems=self._is_named) if self.gate else []

    def _details(self, top: int) -> list[Block]:
        """Return each comparison metric by metric, and then the functions under each cause."""
        blocks: list[Block] = []
        for lead in [] if self.rank and not self.options.is_page else self.leads:
            comparison = lead.comparison
            rows = min(_TOP_BELOW_WORKLOADS, top) if lead and self.options.top is None else top
            section = diff_blocks(lead, rows, most_failures=top)
            if self._is_named or self.rank:
                section = notice_blocks(lead, self._worsened_metrics(comparison)) + section
                blocks += [Heading(f"{comparison.base} → {comparison.head}", level=1)] if section else []
            blocks += section
        if self.options.format == "markdown" and blocks and not isinstance(blocks[0], Heading):
            blocks.insert(0, Heading("Details", stays_open=True))  # They would pass for more warnings.
        if self.whys:
            from optstat.report.causes.why import function_blocks

            with_code = self.options.format == "markdown"  # A page has the code in its explorer.
            blocks += [block for why in self.whys for block in function_blocks(why, top, with_code=with_code)]
        return blocks

    def _page(self, top: int) -> list[Block]:
        """Return the report for a page, which adds charts, what was compared, and the explorer."""
        from optstat.report.diff import page
        from optstat.report.explorer.building import Exploration

        exploration = Exploration(self.gate, self.options.top, self.origin)
        causes: list[Block] = []
        charts: list[Block] = []
        for place, lead in enumerate(self.leads if top else ()):
            comparison, headline = lead.comparison, headline_of(lead)
            gated = self._worsened_diffs(comparison)
            charted = list(dict.fromkeys([*gated, *(lead.headlines if lead else filter(None, [headline]))]))
            tested = [each for each in comparison.internal.diffs if each.cells["ratio_low"].count()]
            if headline and headline.metric.noisy and not set(charted) & set(tested):
                charted += tested[:1]  # A total of one capture has no interval, but its parts may.
            why = self.whys[place] if self.whys else None
            if lead:
                headline = next(
                    (each for each in comparison.internal.diffs if each.traits.holds_functions), None
                )
            largest = Listed(headline, main_rows(headline, _FINDINGS_ON_A_PAGE)) if headline else None
            exploration.add(comparison, why, next(iter(charted), None), largest, is_named=self._is_named)
            own = page.timing_charts(comparison, charted, self.gate) + page.hot_functions(comparison)
            if largest and not (own and largest.metric_diff.metric.noisy):
                own += page.largest_changes(largest, exploration)
            own += failure_blocks(distinct_failures(comparison.internal.failures), _FINDINGS_ON_A_PAGE)
            further = page.further_charts(comparison, charted)
            for section, blocks in ((own, causes), (further, charts)):
                blocks += [Heading(comparison.head, level=1)] * (self._is_named and bool(section)) + section
        runs = [
            self.leads[0].comparison.internal.runs[0],
            *(lead.comparison.internal.runs[1] for lead in self.leads),
        ]
        return [
            *self._answer(),
            Part("cause"),
            *self._cause(top),
            *causes,
            Part("why"),
            *self._why(min(top, _FINDINGS_ON_A_PAGE) if self.options.top is None else top),
            *self._doubts(top),  # Beside the warnings, this table would have no room.
            Part("doubts", tuple(exploration.warnings)),
            Part("compared"),
            *page.compared_blocks(runs),
            Part("details"),
            *self._details(DEFAULT_TOP if self.options.top is None else top),
            *charts,
            *exploration.explorer(),
        ]

    @cached_property
    def _next_step(self) -> list[Block]:
        """The command that goes deeper, or nothing if no value changed or is in doubt."""
        for lead in self.leads:
            if row := self._main_row(lead):
                bisects = (
                    bool(lead)
                    and row[0] in [each.pairing for each in lead.headlines]
                    and lead.can_be_bisected
                )
                return next_step_blocks(self.origin, lead.comparison, row, bisects=bisects)
        diffs = (each for lead in self.leads for each in lead.comparison.internal.diffs)
        if any(each.moved or each.summary.inconclusive for each in diffs):
            return next_step_blocks(self.origin, self.leads[0].comparison, None)
        return []

    def _main_row(self, lead: Lead) -> tuple[Pairing, pl.DataFrame] | None:
        """Return the row to explain first: a new failure, one over its limit, or the largest change."""
        comparison = lead.comparison
        failed = {failure.table for failure in comparison.internal.failures if failure.is_new}
        for each in (each for each in comparison.internal.diffs if each.table in failed):
            if (rows := each.cells.filter(verdict="new_failure")).height:
                return each.pairing, rows.head(1)
        gated = self._worsened_diffs(comparison)
        for each in gated:
            if (rows := failing_first(comparison, each, self.gate, 0).filter(FAILS)).height:
                return each.pairing, rows.head(1)
        leading: list[MetricDiff | None] = [*gated, *(lead.headlines if lead else ()), headline_of(lead)]
        for each in filter(None, leading):
            if each.pairing.keys and (rows := main_rows(each, 1)).height:
                return each.pairing, rows
            if (
                each.traits.holds_functions
                and (rows := each.cells.filter(~pl.col("same_code"), state="matched")).height
            ):
                return each.pairing, rows.head(1)
        return None

    def _worsened_diffs(self, comparison: Comparison) -> list[MetricDiff]:
        """Return the compared metrics that `_worsened_metrics` names."""
        names = self._worsened_metrics(comparison)
        return [each for each in comparison.internal.diffs if each.metric.name in names]

    def _worsened_metrics(self, comparison: Comparison) -> list[str]:
        """Return the names of the metrics that failed the gate because they worsened in this comparison."""
        names = (
            rows.metric.name
            for rows in (self.gate.internal.failures if self.gate else ())
            if rows.metric and rows.kind in ("max-total", "max-each")
            if rows.frame["head_system"][0] == comparison.head
        )
        return list(dict.fromkeys(names))

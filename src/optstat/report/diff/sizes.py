"""Lay out how the linked files of a diff changed in size, and keep their sections and variables brief."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.match.embedded_data import with_same_text
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import ONE_SIDED, OUT_BY_STATUS
from optstat.model.catalog import FILE_SIZE, STANDARD, traits_of
from optstat.model.meta import meta_of
from optstat.model.query.file_sizes import (
    DIVIDED_SIZES,
    PARTS,
    FileSizes,
    accounts_for_files,
    file_sizes,
    with_objects_trimmed,
)
from optstat.model.text.figures import amount, percent
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Paragraph, Span, tone_of
from optstat.report.diff.size_lists import file_list, section_list, variable_list
from optstat.report.run.sizes import PART_TITLES, SIZE_TITLES, UNLINKED, size_heading, unlinked_line

_BYTES = STANDARD.metrics[FILE_SIZE]


@dataclass(frozen=True, eq=False)
class Sizes:
    """A Sizes holds what one comparison says of whole files, and decides how much of that people see."""

    comparison: Comparison

    @cached_property
    def sides(self) -> tuple[FileSizes, FileSizes] | None:
        """The sizes of the base's and the head's linked files.

        It is None if a side has none, or if the user chose rows or metrics that do not cover whole files.
        """
        internal = self.comparison.internal
        is_chosen = any(each.metric.name in SIZE_TITLES for each in self._accounts)
        if internal.selection.match is not None or (self._is_narrowed and not is_chosen):
            return None
        # A file that failed on one side was neither added nor removed.
        not_ok = {
            str(failure.key.get("module"))
            for failure in internal.failures
            if traits_of(failure.table).holds_modules and failure.verdict in OUT_BY_STATUS
        }
        base, head = (file_sizes(run, not_ok) for run in with_same_text(*internal.runs, []))
        return (base, head) if base and head else None

    @cached_property
    def totals(self) -> dict[str, tuple[int, int]]:
        """The base's and the head's bytes for each size that both have. It is empty without `sides`."""
        if self.sides is None:
            return {}
        base, head = (side.totals for side in self.sides)
        return {name: (base[name], head[name]) for name in head if name in base}

    @cached_property
    def unlinked(self) -> tuple[int, int] | None:
        """The base's and the head's bytes of the objects and archives beside `sides`, or None without any."""
        if self.sides is None or not any(side.unlinked for side in self.sides):
            return None
        base, head = (sum(side.unlinked.values()) for side in self.sides)
        return base, head

    @property
    def changes(self) -> list[int]:
        """By how many bytes each of the `totals`, and the `unlinked` files, changed. None of them is 0."""
        pairs = [*self.totals.values(), self.unlinked or (0, 0)]
        return [head - base for base, head in pairs if head != base]

    @cached_property
    def condensed(self) -> list[MetricDiff]:
        """The compared metrics that get no section of their own, since this module tells them more briefly.

        There are none if the user chose tables or metrics, or if nothing else has any rows.
        """
        others = (each for each in self.comparison.internal.diffs if each not in self._accounts)
        if self._is_narrowed or not self._accounts or not any(each.pairing.pairs.height for each in others):
            return []
        if not self._are_linked:
            return self._accounts
        return [
            each
            for each in self._accounts
            if not each.traits.holds_modules or each.metric.name in self.totals
        ]

    @property
    def echoes(self) -> list[MetricDiff]:
        """The modules' other sizes, whose rows would only repeat the opening, and which get a line each."""
        if self.sides is None or self._is_narrowed:
            return []
        return [
            each
            for each in self.comparison.internal.diffs
            if each.traits.holds_modules and each.metric.name in STANDARD and not each.metric.noisy
        ]

    @property
    def unlisted(self) -> list[MetricDiff]:
        """The sizes of object files that changed, of which a report gives only the totals."""
        return [] if self._are_linked else [each for each in self.condensed if each.moved]

    @property
    def have_objects_grown(self) -> bool:
        """Whether the object files' sections that reach a program take more room on disk than they did."""
        for each in self.unlisted:
            if each.traits.holds_modules and each.metric.name == FILE_SIZE and not each.summary.not_compared:
                runs = map(with_objects_trimmed, self.comparison.internal.runs)
                base, head = (run.tables[each.table].info(FILE_SIZE).cast(pl.Float64).sum() for run in runs)
                return head > base
        return False

    def opening(self, top: int) -> list[Block]:
        """Return the change of the linked files, its parts, and at most `top` of the files and sections."""
        blocks: list[Block] = []
        if self.sides:
            blocks += [size_heading(*self.sides), self._totals_grid()]
            if self.unlinked:
                old, new = self.unlinked
                blocks += unlinked_line(self.sides, [_change_span(old, new), f", {old:,} → {new:,} B"])
            base, head = self.sides
            if base.parts != head.parts:
                blocks += [Paragraph([""]), _parts_grid(base, head)]
        if self._are_linked:
            linked = {name for run in self.comparison.internal.runs for name in meta_of(run).linked}
            divided = [each for each in self.condensed if each.metric.name in DIVIDED_SIZES]
            of_files = [each for each in divided if each.traits.holds_modules]
            blocks += file_list(of_files, linked, top)
            for each in of_files[:1]:  # The sections of a file that came or went say no more than its line.
                lone = each.cells.filter(pl.col("state").is_in(ONE_SIDED))
                linked.difference_update(each.pairing.labels(lone, ["module"])["module"])
            blocks += section_list([each for each in divided if each.traits.holds_sections], linked, top)
        return blocks

    def variable_blocks(self, top: int) -> list[Block]:
        """Return a section with at most `top` of the linked files' variables that changed, if any did."""
        variables = [each for each in self.condensed if each.traits.holds_variables and self._are_linked]
        return [block for each in variables for block in variable_list(each, top)]

    def unlisted_line(self) -> list[Block]:
        """Return a line with the changes of the object files' totals, or [] if none of them changed."""
        # A size of the sections is that of the modules, unless the bytes only moved between sections.
        changes = {
            each.metric.name: each.summary.net_change
            for each in self.unlisted
            if each.summary.net_change and each.metric.better
        }
        figures = [f"{name} {amount(change, _BYTES, signed=True)}" for name, change in changes.items()]
        tables = dict.fromkeys(each.table for each in self.unlisted if not each.traits.holds_modules)
        hint = f" (--table {','.join(tables)})" if tables else ""
        text = f"also changed: {', '.join(figures) or 'some sizes, with the same totals'}{hint}"
        return [Paragraph([Span(text, "faint")], indent=1)] if self.unlisted else []

    def summary_spans(self) -> list[Cell]:
        """Return the sentence with which the one-line answer starts, or [] without `sides`."""
        spans: list[Cell] = []
        for name, (base, head) in self.totals.items():
            title = SIZE_TITLES[name] if spans else SIZE_TITLES[name].capitalize()
            spans += [f"{title} ", _change_span(base, head), ", "]
        if self.unlinked:
            spans[0] = f"Linked {str(spans[0]).lower()}"
            spans[-1:] = ["; objects and archives ", _change_span(*self.unlinked), ", "]
        return [*spans[:-1], ". "] if spans else []

    def entry(self) -> dict[str, Any] | None:
        """Return the object `size` of a comparison in JSON, or None without `sides`."""
        if self.sides is None:
            return None
        base, head = self.sides
        entry: dict[str, Any] = {"base_modules": base.modules, "head_modules": head.modules}
        entry |= dict.fromkeys(SIZE_TITLES) | {name: _figures(*pair) for name, pair in self.totals.items()}
        entry[UNLINKED] = _figures(*self.unlinked) if self.unlinked else None
        for name in _divided(base, head):
            entry[name]["parts"] = {
                part: _figures(base.parts[name][part], head.parts[name][part]) for part in PARTS
            }
        return entry

    @cached_property
    def _accounts(self) -> list[MetricDiff]:
        diffs = self.comparison.internal.diffs
        return [each for each in diffs if accounts_for_files(each.table, each.metric.name)]

    @property
    def _is_narrowed(self) -> bool:
        selection = self.comparison.internal.selection
        return bool(selection.tables or selection.metrics)

    @property
    def _are_linked(self) -> bool:
        return all(meta_of(run).linked for run in self.comparison.internal.runs)

    def _totals_grid(self) -> Grid:
        """Return a line for each total, such as `file  +16 B (+0.10%)  15,984 → 16,000 B`."""
        rows: list[list[Cell]] = [
            [Span(SIZE_TITLES[name], "strong"), _change_span(base, head), f"{base:,} → {head:,} B"]
            for name, (base, head) in self.totals.items()
        ]
        return Grid([GridColumn("", "word"), GridColumn(""), GridColumn("")], rows)


def ranked_size_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    """Return a grid of the linked files' sizes under each system of a ranking, or [] if none has any."""
    sizes = [each for each in map(Sizes, comparisons) if each.totals]
    measured = [(each.comparison.head, each.totals) for each in sizes]
    if not measured:
        return []
    first = measured[0][1]
    names = [name for name in first if all(name in totals for _, totals in measured)]
    rows: list[list[Cell]] = [
        [comparisons[0].base, *(cell for name in names for cell in (f"{first[name][0]:,}", ""))]
    ]
    for system, totals in measured:
        rows.append([system])
        for base, head in map(totals.__getitem__, names):
            rows[-1] += [
                f"{head:,}",
                Span(percent(head / base if base else None), tone_of(head - base, _BYTES)),
            ]
    titles = (title for name in names for title in (SIZE_TITLES[name], ""))
    sides = [side for each in sizes for side in each.sides or ()]
    grid = Grid([GridColumn("system", "label"), *map(GridColumn, titles)], rows)
    return [size_heading(*sides), grid, *unlinked_line(sides, ["see --table section"])]


def _divided(base: FileSizes, head: FileSizes) -> list[str]:
    """Return the names of the sizes that both sides divide into parts."""
    return [name for name in head.parts if name in base.parts]


def _parts_grid(base: FileSizes, head: FileSizes) -> Grid:
    """Return a grid with the head's bytes of each part, in the file and in memory, and their change."""
    rows: list[list[Cell]] = []
    for part, title in PART_TITLES.items():
        rows.append([title])
        for name in _divided(base, head):
            old, new = base.parts[name][part], head.parts[name][part]
            rows[-1] += [Span(amount(new - old, _BYTES, signed=True), tone_of(new - old, _BYTES))]
            rows[-1] += [Span(f"{new:,}", "faint")]
    titles = (title for name in _divided(base, head) for title in (f"{SIZE_TITLES[name]} change", "head"))
    return Grid([GridColumn("part", "word"), *map(GridColumn, titles)], rows)


def _change_span(base: int, head: int) -> Span:
    """Return the change of a size as coloured text, such as `+16 B (+0.10%)`."""
    if base == head:
        return Span("unchanged")
    share = f" ({percent(head / base)})" if base else ""
    return Span(f"{head - base:+,} B{share}", tone_of(head - base, _BYTES))


def _figures(base: int, head: int) -> dict[str, Any]:
    return {"base": base, "head": head, "change": head - base}

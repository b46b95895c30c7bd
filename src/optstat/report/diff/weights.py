"""Lay out what a profile adds to a diff: how well it fits, and the changed functions that run."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.judged_cells import with_ratio
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.compare.weights.shares import SHARE, Weighing
from optstat.model.catalog import metric_traits_of
from optstat.model.text.figures import ABSENT, percent
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.diff.row_grids import share_text
from optstat.report.labels import TONES, WORDS, labelled_grid

_PAIR = [BASE_ROW, HEAD_ROW]
_MOST_UNMATCHED = 3  # functions of the profile that people are told of by name


def weight_blocks(comparison: Comparison, top: int) -> list[Block]:
    """Return the section on the profile that weights a comparison, or [] if none does.

    It lists at most `top` of the functions that changed and run, the largest share of the profile first.
    """
    weighing = comparison.internal.weighing
    if weighing is None:
        return []
    diffs = _function_diffs(comparison, weighing)
    changed = _changed_and_running(diffs)
    blocks: list[Block] = [
        Heading(f"Changed functions that run ({_source_text(weighing)})"),
        Paragraph(
            [f"{share_text(float(changed[SHARE].sum()))} of the profile is in ", _counted_changes(changed)],
            indent=1,
        ),
        _unmatched_line(weighing),
    ]
    if top and changed.height:
        shown, pairing = changed.head(top), diffs[0].pairing
        columns: list[tuple[GridColumn, list[Cell]]] = [
            (GridColumn(SHARE), list(map(share_text, shown[SHARE])))
        ]
        columns += [
            (GridColumn(each.metric.name), _changes(each, shown))
            for each in diffs
            if each is diffs[0] or metric_traits_of(each.metric.name).is_always_detailed
        ]
        labels = pairing.labels(shown, list(dict.fromkeys([*pairing.keys, "demangled"])))
        blocks += [labelled_grid(labels, pairing.keys, columns), *omitted(changed.height - top)]
    return blocks


def weighted_ranking_blocks(comparisons: Sequence[Comparison]) -> list[Block]:
    """Return a ranking's section on the profile that weights it, with a line for each system, or else []."""
    rows: list[list[Cell]] = []
    title, names = "", []
    for comparison in comparisons:
        if weighing := comparison.internal.weighing:
            title, diffs = _source_text(weighing), _function_diffs(comparison, weighing)
            names = [each.metric.name for each in comparisons[0].internal.diffs if each.weighted]
            ratios = {each.metric.name: each.weighted.ratio for each in diffs if each.weighted}
            shares = float(_changed_and_running(diffs)[SHARE].sum()), 1 - weighing.matched
            rows.append(
                [comparison.head, *map(share_text, shares), *(percent(ratios.get(name)) for name in names)]
            )
    titles = ("in changed functions", "in no compared function", *(f"weighted {name}" for name in names))
    columns = [GridColumn("system", "label"), *map(GridColumn, titles)]
    return [Heading(f"Weights ({title})"), Grid(columns, rows)] if rows else []


def weight_entry(comparison: Comparison, top: int | None) -> dict[str, Any]:
    """Return the field `weight` of a comparison's JSON object, or no field if no profile weights it.

    Its lists have at most `top` entries, or all if it is None.
    """
    weighing = comparison.internal.weighing
    if weighing is None:
        return {}
    changed = _changed_and_running(_function_diffs(comparison, weighing))
    keys = weighing.pairing.labels(changed[:top], weighing.pairing.keys).to_dicts()
    return {
        "weight": {
            "profile": weighing.weights.profile,
            "metric": weighing.weights.metric,
            "matched_share": weighing.matched,
            "divided_share": weighing.divided,
            "changed_share": float(changed[SHARE].sum()),
            "changed": [{"key": key, SHARE: part} for key, part in zip(keys, changed[SHARE], strict=False)],
            "unmatched": weighing.unmatched[:top].to_dicts(),
        }
    }


def _source_text(weighing: Weighing) -> str:
    """Return where the shares come from, such as `self_ns of perf.data`."""
    weights = weighing.weights
    workloads = f", {weights.workloads} workloads alike" if weights.workloads > 1 else ""
    return f"{weights.metric} of {weights.profile}{workloads}"


def _function_diffs(comparison: Comparison, weighing: Weighing) -> list[MetricDiff]:
    """Return the compared metrics of the weighted table, function by function even under --by."""
    diffs = comparison.internal.diffs
    return [
        each.ungrouped for each in diffs if each.table == weighing.pairing.head.name and not each.metric.dims
    ]


def _changed_and_running(diffs: list[MetricDiff]) -> pl.DataFrame:
    """Return the row numbers and shares of the functions that run and whose code or any metric differs."""
    differs = pl.col("verdict").is_in([*CHANGES, *ONE_SIDED]) | ~pl.col("same_code")
    parts = [each.cells.filter(pl.col(SHARE) > 0, differs).select(*_PAIR, SHARE) for each in diffs]
    nothing = pl.DataFrame(schema={**dict.fromkeys(_PAIR, pl.UInt32), SHARE: pl.Float64})
    return pl.concat([nothing, *parts]).unique(_PAIR).sort(-pl.col(SHARE), *_PAIR)


def _counted_changes(changed: pl.DataFrame) -> Span:
    return Span(f"{counted(changed.height, 'function')} that changed", "strong")


def _unmatched_line(weighing: Weighing) -> Paragraph:
    """Return the line that says how much of the profile is in no compared function, and where it is."""
    rows = weighing.unmatched
    if not rows.height:
        return Paragraph([Span("all of it is in compared functions", "faint")], indent=1)
    largest = some_of((f"{name:.40} {share_text(part)}" for name, part in rows.rows()), _MOST_UNMATCHED)
    text = f"{share_text(1 - weighing.matched)} matches no compared function: {largest}"
    return Paragraph([Span(text, "warning" if weighing.matched < 0.5 else "faint")], indent=1)


def _changes(metric_diff: MetricDiff, pairs: pl.DataFrame) -> list[Cell]:
    """Return for each of the `pairs` how one metric changed: a percentage, or a word such as `removed`."""
    cells = with_ratio(metric_diff.cells, metric_diff.metric)
    rows = pairs.select(_PAIR).join(cells, on=_PAIR, how="left", nulls_equal=True, maintain_order="left")
    return [
        Span(WORDS.get(verdict) or percent(ratio), TONES.get(verdict, "plain")) if verdict else ABSENT
        for verdict, ratio in rows.select("verdict", "ratio").rows()
    ]

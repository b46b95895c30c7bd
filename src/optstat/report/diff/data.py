"""Comparisons for programs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import Gate
from optstat.compare.metric_diff import MetricDiff
from optstat.model.numbers import one_row
from optstat.report.dialects.machine import Rows, csv_text, json_document, json_lines

if TYPE_CHECKING:
    from optstat.causes.why import Why


def diff_json(
    comparisons: Sequence[Comparison], top: int | None, gate: Gate | None, why: Sequence["Why"]
) -> str:
    entries: list[dict[str, object]] = [
        {
            "base": comparison.base,
            "head": comparison.head,
            "summary": [found.summary.as_entry() for found in comparison.internal.diffs],
            "rows": Rows(_rows(found, top, as_csv=False) for found in comparison.internal.diffs),
            "failures": comparison.failures,
            "absent": {
                "base": comparison.internal.runs[0].absent,
                "head": comparison.internal.runs[1].absent,
            },
        }
        for comparison in comparisons
    ]
    if why:
        from optstat.report.causes.why import why_entry

        entries = [entry | {"why": why_entry(own)} for entry, own in zip(entries, why, strict=True)]
    outcome = {
        "passed": gate is None or gate.passed,
        "failures": list(map(vars, gate.failures if gate else ())),
        "inconclusive": list(map(vars, gate.inconclusive if gate else ())),
    }
    return json_document(
        {"comparisons": entries, "gate": outcome, "warnings": all_warnings(comparisons, gate, why)}
    )


def diff_lines(comparisons: Sequence[Comparison], top: int | None, *, as_csv: bool) -> str:
    """The rows, or with `top` 0 the summary, each naming its two systems."""
    frames = [
        (one_row(found.summary.as_entry()) if top == 0 else _rows(found, top, as_csv=as_csv)).with_columns(
            base_system=pl.lit(comparison.base), head_system=pl.lit(comparison.head)
        )
        for comparison in comparisons
        for found in comparison.internal.diffs
    ]
    return csv_text(frames) if as_csv else json_lines(frames)


def all_warnings(comparisons: Sequence[Comparison], gate: Gate | None, why: Sequence["Why"]) -> list[str]:
    sources = [comparison.warnings for comparison in comparisons] + [own.warnings for own in why]
    sources += [gate.warnings] if gate else []
    return list(dict.fromkeys(warning for warnings in sources for warning in warnings))


def _rows(metric_diff: MetricDiff, top: int | None, *, as_csv: bool) -> pl.DataFrame:
    rows = metric_diff.output_rows(top)
    return rows.flat() if as_csv else rows.nested()

"""Comparisons for programs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from optstat.compare.comparison import ROW_FIELDS, Comparison, flat_rows
from optstat.compare.gate.gating import Gate
from optstat.compare.match.cells import dimension_column
from optstat.compare.metric_diff import MetricDiff, marks_of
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
            "summary": [found.summary for found in comparison._diffs],
            "rows": Rows(_nested_rows(found, top) for found in comparison._diffs),
            "failures": comparison.failures,
            "absent": {"base": comparison._runs[0].absent, "head": comparison._runs[1].absent},
        }
        for comparison in comparisons
    ]
    if why:
        from optstat.report.explanation import why_entry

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
    rows_of = flat_rows if as_csv else _nested_rows
    frames = [
        (one_row(found.summary) if top == 0 else rows_of(found, top)).with_columns(
            base_system=pl.lit(comparison.base), head_system=pl.lit(comparison.head)
        )
        for comparison in comparisons
        for found in comparison._diffs
    ]
    return csv_text(frames) if as_csv else json_lines(frames)


def all_warnings(comparisons: Sequence[Comparison], gate: Gate | None, why: Sequence["Why"]) -> list[str]:
    sources = [comparison.warnings for comparison in comparisons] + [own.warnings for own in why]
    sources += [gate.warnings] if gate else []
    return list(dict.fromkeys(warning for warnings in sources for warning in warnings))


def _nested_rows(found: MetricDiff, top: int | None) -> pl.DataFrame:
    rows = found.rows(top)
    dims = [pl.col(dimension_column(name)).alias(name) for name in found.metric.dims]
    inner = found.member_geomeans(rows)
    nested = rows.with_columns(
        table=pl.lit(found.table),
        key=found.pairing.labels(rows, found.pairing.keys).to_struct(),
        dims=pl.struct(dims) if dims else pl.lit({}),
        metric=pl.lit(found.metric.name),
    ).select("table", "key", "dims", "metric", *ROW_FIELDS, *marks_of(found.metric))
    return nested if inner is None else nested.hstack(inner)

"""The output of `optstat diff` for programs: the JSON document, and the rows of JSON Lines and CSV."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.compare.match.renames.kinds import BASE_KEY
from optstat.model.numbers import one_row
from optstat.report.causes.hot_functions import workload_entries
from optstat.report.dialects.machine import Rows
from optstat.report.diff.other_code import other_code_entries
from optstat.report.diff.weights import weight_entry
from optstat.report.diff.workloads import Lead
from optstat.report.gate import gate_entry

if TYPE_CHECKING:
    from optstat.causes.why import Why


def diff_document(
    leads: Sequence[Lead], top: int | None, gate: Gate | None, whys: Sequence["Why"]
) -> dict[str, Any]:
    """Return the fields `comparisons`, `gate` and `warnings` of the JSON output of `optstat diff`.

    `leads` has each comparison with its workloads. Each list has at most `top` rows, or all if it is None.
    `gate` is the result of the user's pass/fail rules, and None counts as passed. `whys` is empty, or has the
    causes of each comparison's change in size.
    """
    comparisons = [lead.comparison for lead in leads]
    entries = [_comparison_entry(comparison, top) for comparison in comparisons]
    for entry, lead in zip(entries, leads, strict=True):
        entry["size"] = lead.sizes.entry()
        if lead:
            entry["workloads"] = workload_entries(lead.verdicts, lead.attributions, top)
    if whys:
        # This module loads the disassemblers, which a plain diff does not need.
        from optstat.report.causes.why import why_entry

        entries = [entry | {"why": why_entry(why)} for entry, why in zip(entries, whys, strict=True)]
    return {
        "comparisons": entries,
        "gate": gate_entry(gate),
        "warnings": all_warnings(comparisons, gate, whys),
    }


def diff_frames(comparisons: Sequence[Comparison], top: int | None, *, is_flat: bool) -> list[pl.DataFrame]:
    """Return a frame for each metric of each comparison, for CSV or JSON Lines output.

    A frame has a row for each compared value. It keeps only the first `top` rows, or all if `top` is None. If
    `top` is 0, it has a single row that sums up the metric.

    With `is_flat`, each key (such as a function's name) and each array index has its own column. Otherwise
    keys and indices are nested in the struct columns `key` and `dims`.
    """
    frames = []
    for comparison in comparisons:
        for metric_diff in comparison.internal.diffs:
            if top == 0:
                frame = one_row(metric_diff.summary_entry())
            else:
                rows = metric_diff.output_rows(top)
                frame = rows.flat() if is_flat else rows.nested()
            frames.append(_with_systems(frame, comparison))
    return frames


def why_frames(
    comparisons: Sequence[Comparison], whys: Sequence["Why"], top: int | None, *, is_flat: bool
) -> list[pl.DataFrame]:
    """Return a frame for each comparison that says which causes changed the size of which functions.

    `whys` has an entry for each comparison. A row gives the bytes of one cause in one function. Only the
    first `top` rows are kept, or all if `top` is None or 0. With `is_flat`, the column `callers` is a string
    of names with spaces between them, and otherwise it is a list.
    """
    callers = pl.col("callers").list.join(" ") if is_flat else pl.col("callers")
    flattened = pl.selectors.by_name([BASE_KEY] if is_flat else [], require_all=False)
    return [
        _with_systems(
            why.causes[: top or None].with_columns(callers).unnest(flattened, separator="."), comparison
        )
        for why, comparison in zip(whys, comparisons, strict=True)
    ]


def all_warnings(comparisons: Sequence[Comparison], gate: Gate | None, whys: Sequence["Why"]) -> list[str]:
    """Return the warnings of all the arguments in one list, without repeats.

    `gate` is the result of the user's pass/fail rules, if any. `whys` are the analyses of why code size
    changed.
    """
    warnings = [warning for comparison in comparisons for warning in comparison.warnings]
    warnings += [warning for why in whys for warning in why.warnings]
    if gate:
        warnings += gate.warnings
    return list(dict.fromkeys(warnings))


def _comparison_entry(comparison: Comparison, top: int | None) -> dict[str, Any]:
    """Return the JSON object for one comparison: its systems, summaries, rows, failures and absent metrics.

    Each metric lists at most `top` rows, or all of them if `top` is None.
    """
    diffs, (base, head) = comparison.internal.diffs, comparison.internal.runs
    return {
        "base": comparison.base,
        "head": comparison.head,
        "summary": [metric_diff.summary_entry() for metric_diff in diffs],
        "rows": Rows(metric_diff.output_rows(top).nested() for metric_diff in diffs),
        "other_code": other_code_entries(comparison, top),
        "failures": comparison.failures,
        "absent": {"base": base.absent, "head": head.absent},
        **weight_entry(comparison, top),
    }


def _with_systems(frame: pl.DataFrame, comparison: Comparison) -> pl.DataFrame:
    """Return the frame with two more columns, which name the base and the head of the comparison."""
    return frame.with_columns(base_system=pl.lit(comparison.base), head_system=pl.lit(comparison.head))

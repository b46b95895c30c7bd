"""The output of `optstat ops` for programs: the JSON document, and the rows of JSON Lines and CSV."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from optstat.model.query.ops import function_table, ops, summed
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.wording import warnings_of
from optstat.report.dialects.machine import Rows


def ops_frames(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> list[pl.DataFrame]:
    """Return a frame for each Run, with a row for each function and its instruction counts by category.

    `match` is a regular expression that selects functions, and `by` names columns to group them by. Only the
    `top` rows with the most instructions are kept, or all if `top` is None. With several Runs, a column
    `system` names the Run.
    """
    frames = []
    for run in runs:
        frame = _largest(ops(run, match=match, by=by), top)
        frames.append(frame.with_columns(system=pl.lit(run.name)) if len(runs) > 1 else frame)
    return frames


def ops_document(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> dict[str, Any]:
    """Return the fields of the JSON output of `optstat ops`, which counts instructions by category.

    Each Run has its counts in total, by module and by function. `match` is a regular expression that selects
    functions, and `by` names columns to group them by. Each list keeps only the `top` rows with the most
    instructions, or all if `top` is None.
    """

    def entry(run: Run) -> dict[str, object]:
        whole = summed(ops(run, match=match))
        has_modules = "module" in function_table(run).keys
        return {
            "system": run.name,
            "corpus": {
                **asdict(whole),
                "total": whole.total,
                "dominant": whole.dominant[0] if whole.dominant else None,
                "memory_bound": whole.is_memory_bound,
                "arithmetic_bound": whole.is_arithmetic_bound,
            },
            "modules": Rows([_largest(ops(run, match=match, by="module"), top)] if has_modules else []),
            "rows": Rows([_largest(ops(run, match=match, by=by), top)]),
        }

    return {"runs": list(map(entry, runs)), "warnings": warnings_of(runs)}


def _largest(frame: pl.DataFrame, top: int | None) -> pl.DataFrame:
    """Return the `top` rows of a frame with the largest `total`, or all rows unsorted if `top` is None.

    The column `demangled` is dropped, if there is one.
    """
    frame = frame.drop("demangled", strict=False)
    return frame if top is None else frame.sort("total", descending=True, maintain_order=True).head(top)

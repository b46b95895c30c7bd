"""Op histograms for programs."""

from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from optstat.model.query.ops import ops, summed
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.wording import warnings_of
from optstat.report.dialects.machine import Rows, json_document


def ops_frames(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> list[pl.DataFrame]:
    """With several Runs, each row also names its `system`."""
    frames = [_largest(ops(run, match=match, by=by), top) for run in runs]
    return [
        frame.with_columns(system=pl.lit(run.name)) if len(runs) > 1 else frame
        for run, frame in zip(runs, frames, strict=True)
    ]


def ops_json(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> str:
    def entry(run: Run) -> dict[str, object]:
        whole = summed(ops(run, match=match))
        has_modules = "module" in run.tables["function"].keys
        return {
            "system": run.name,
            "corpus": {
                **asdict(whole),
                "total": whole.total,
                "dominant": whole.dominant and whole.dominant[0],
                "memory_bound": whole.is_memory_bound,
                "arithmetic_bound": whole.is_arithmetic_bound,
            },
            "modules": Rows([_largest(ops(run, match=match, by="module"), top)] if has_modules else []),
            "rows": Rows([_largest(ops(run, match=match, by=by), top)]),
        }

    return json_document({"runs": list(map(entry, runs)), "warnings": warnings_of(runs)})


def _largest(frame: pl.DataFrame, top: int | None) -> pl.DataFrame:
    frame = frame.drop("demangled", strict=False)
    return frame if top is None else frame.sort("total", descending=True, maintain_order=True).head(top)

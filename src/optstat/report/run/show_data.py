"""The output of `optstat show` for programs: the JSON document, and the rows of JSON Lines and CSV."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from optstat.model.meta import meta_of
from optstat.model.query.flat_views import flat_frames, metrics_of, sample_frames
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import warnings_of
from optstat.report.dialects.machine import Rows, with_table_column
from optstat.report.run.registry import column_entry
from optstat.report.run.show_layout import largest
from optstat.report.run.sizes import size_entry


def run_frames(runs: Sequence[Run], top: int | None, *, samples: bool) -> list[pl.DataFrame]:
    """Return the tables of all Runs as frames without nested columns, for CSV or JSON Lines output.

    Each frame keeps only the `top` rows with the largest values of its first metric, or all if `top` is None.
    With `samples`, there is a row for each single measurement in place of the medians. With several Runs, a
    column `system` names the Run.
    """
    frames = []
    for run in runs:
        for table in run.tables.values():
            for frame in _table_frames(run, table, top, samples=samples):
                if len(runs) > 1:
                    column = "run.system" if "system" in frame.columns else "system"
                    frame.insert_column(1, pl.lit(run.name).alias(column))
                frames.append(frame)
    return frames


def runs_document(runs: Sequence[Run], top: int | None, *, samples: bool) -> dict[str, Any]:
    """Return the fields of the JSON output of `optstat show`: each Run's metadata, columns and tables.

    Each table keeps only the `top` rows with the largest values of its first metric, or all if `top` is None.
    With `samples`, there is a row for each single measurement in place of the medians.
    """
    entries = [
        {
            "system": run.name,
            "meta": run.meta,
            "registry": list(map(column_entry, run.registry.values())),
            "size": size_entry(run),
            "tables": {
                name: Rows(_table_frames(run, table, top, samples=samples))
                for name, table in run.tables.items()
            },
        }
        for run in runs
    ]
    return {"runs": entries, "warnings": warnings_of(runs)}


def _table_frames(run: Run, table: Table, top: int | None, *, samples: bool) -> list[pl.DataFrame]:
    """Return one table as frames without nested columns, each with a first column `table` that names it.

    Metrics that have the same dimensions (array axes) share a frame. With `samples`, there is a row for each
    single measurement in place of the medians. Unless `top` is None, each frame keeps only that many rows,
    the largest in its first metric.
    """
    means = meta_of(run).printed_means
    by_dims = sample_frames(table, run.registry) if samples else flat_frames(table, run.registry, means)
    frames = list(by_dims.values())
    if top is not None:
        frames = [largest(frame, metrics_of(table, run.registry), top) for frame in frames]
    return [with_table_column(frame, table.name) for frame in frames]

"""Runs for programs."""

from collections.abc import Sequence

import polars as pl

from optstat.model.query.flat_views import flat_frames, metrics_of, sample_frames
from optstat.model.run import Run
from optstat.model.table import Table
from optstat.model.text.wording import warnings_of
from optstat.report.dialects.machine import Rows, json_document
from optstat.report.run.registry import column_entry
from optstat.report.run.show_layout import largest


def run_frames(runs: Sequence[Run], top: int | None, *, samples: bool) -> list[pl.DataFrame]:
    """The flat objects of every table; with several Runs, each also names its `system`."""
    frames = []
    for run in runs:
        for table in run.tables.values():
            for frame in _table_frames(run, table, top, samples):
                system = "system" if "system" not in frame.columns else "run.system"
                frames.append(
                    frame.insert_column(1, pl.lit(run.name).alias(system)) if len(runs) > 1 else frame
                )
    return frames


def runs_json(runs: Sequence[Run], top: int | None, *, samples: bool) -> str:
    entries = [
        {
            "system": run.name,
            "meta": run.meta,
            "registry": list(map(column_entry, run.registry.values())),
            "tables": {
                name: Rows(_table_frames(run, table, top, samples)) for name, table in run.tables.items()
            },
        }
        for run in runs
    ]
    return json_document({"runs": entries, "warnings": warnings_of(runs)})


def _table_frames(run: Run, table: Table, top: int | None, samples: bool) -> list[pl.DataFrame]:
    frames = (sample_frames if samples else flat_frames)(table, run.registry).values()
    shown = (
        frame if top is None else largest(frame, metrics_of(table, run.registry), top) for frame in frames
    )
    return [
        frame.with_columns(table=pl.lit(table.name)).select("table", pl.exclude("table")) for frame in shown
    ]

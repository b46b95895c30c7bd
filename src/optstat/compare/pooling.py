"""Repeated runs of one system as one Run, in which each has become samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.compare.match.declarations import in_common_units
from optstat.compare.match.row_identity import RowIds
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN
from optstat.model.columns import Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.numbers import narrowed
from optstat.model.query.folding import folded_for_comparing
from optstat.model.query.outcomes import worst_outcome
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table
from optstat.model.text.wording import some_of


def pool(runs: Sequence[Run]) -> Run:
    """Raw samples are kept. A run that has one value or a summary for a row gives one sample."""
    if not runs:
        raise OptstatError("there is no run to pool")
    if len(runs) == 1:
        return runs[0]
    runs, metrics, warnings = in_common_units(list(map(folded_for_comparing, runs)))
    once = {name for run in runs for name in meta_of(run).measured_once}
    tables, varied, repeated = {}, list[str](), list[str]()
    for name in dict.fromkeys(name for run in runs for name in run.tables):
        parts = [(position, run.tables[name]) for position, run in enumerate(runs) if name in run.tables]
        tables[name] = _pooled_table(parts, metrics, once, varied, repeated)
    warnings += [f"{some_of(varied)}: varied between the runs, so taken as noisy"] * bool(varied)
    warnings += [f"{some_of(repeated)}: the same in every run, so from one build, and one sample"] * bool(
        repeated
    )
    infos = {
        name: column for run in runs for name, column in run.registry.items() if isinstance(column, Info)
    }
    declared = {
        name: replace(metric, noisy=metric.noisy or name in varied) for name, metric in metrics.items()
    }
    return Run(
        _pooled_meta(runs, warnings),
        Registry([*declared.values(), *(c for n, c in infos.items() if n not in declared)]),
        tables,
    )


def _pooled_meta(runs: Sequence[Run], warnings: list[str]) -> dict[str, Any]:
    shared = {
        name: value
        for name, value in runs[0].meta.items()
        if all(run.meta.get(name) == value for run in runs)
    }
    measurements = [run.meta.get("measurement") for run in runs]
    names = list(dict.fromkeys(run.name for run in runs))
    return shared | {
        "system": f"{names[0]} (+{len(runs) - 1})" if len(names) > 1 else names[0],
        "measurement": " ".join(map(str, measurements)) if all(measurements) else None,
        "one_capture": list(dict.fromkeys(name for run in runs for name in meta_of(run).one_capture)),
        "warnings": list(dict.fromkeys([*(text for run in runs for text in run.warnings), *warnings])),
    }


def _pooled_table(
    parts: list[tuple[int, Table]],
    metrics: dict[str, Metric],
    once: set[str],
    varied: list[str],
    repeated: list[str],
) -> Table:
    known = RowIds()
    ids = [known.of(table) for _, table in parts]
    keys = known.labels.select(known.keys)
    texts = pl.concat(
        (
            table.rows.drop(*known.keys, *metrics, strict=False).with_columns(own.alias(ROW))
            for (_, table), own in zip(parts, ids, strict=True)
        ),
        how="diagonal_relaxed",
    )
    outcomes = texts.group_by(ROW).agg(worst_outcome(texts.drop(ROW).columns)).sort(ROW)
    frames = {PLAIN: keys.with_row_index(ROW).join(outcomes, on=ROW, how="left", maintain_order="left")}
    for name, metric in metrics.items():
        cells = [
            _samples(table, metric, position).with_columns(pl.lit(own).gather(pl.col(ROW)).alias(ROW))
            for (position, table), own in zip(parts, ids, strict=True)
            if name in table.columns
        ]
        if not cells:
            continue
        samples, index = pl.concat(cells, how="vertical_relaxed"), [ROW, *metric.dims]
        samples = samples.with_columns(narrowed(samples[name]))
        shape = Shape("sample", tuple(metric.dims))
        if not metric.noisy or name in once:
            distinct = samples.drop(SAMPLE).unique(maintain_order=True)
            is_constant = distinct.n_unique(index) == distinct.height
            (repeated if is_constant else varied).extend([name] * (is_constant == metric.noisy))
            # A benchmark's equal values stay samples: on the other side they may vary.
            if is_constant and (metric.noisy or parts[0][1].name != "benchmark"):
                shape, samples = Shape("value", shape.dims), distinct
        if shape in frames:
            samples = frames[shape].join(
                samples, on=[ROW, *shape.index], how="full", coalesce=True, maintain_order="left_right"
            )
        frames[shape] = samples
    rows = frames.pop(PLAIN).drop(ROW)
    shaped = {shape: keys[frame[ROW]].hstack(frame.drop(ROW)) for shape, frame in frames.items()}
    table = Table(parts[0][1].name, tuple(known.keys), rows, shaped)
    return table.blank_where(table.info("status") != "ok", metrics) if "status" in table.columns else table


def _samples(table: Table, metric: Metric, position: int) -> pl.DataFrame:
    """ROW, the dimensions, `sample` and the metric."""
    index, shape = [ROW, *metric.dims], Shape("sample", tuple(metric.dims))
    cells = summarise(table, metric).select(
        *index, pl.lit(0, pl.Int64).alias(SAMPLE), pl.col(VALUE).alias(metric.name)
    )
    if shape in table.shapes_of(metric.name):
        raw = table.numbered(shape, [metric.name]).drop_nulls(metric.name)
        rest = cells.join(raw, on=index, how="anti")
        cells = pl.concat([raw, rest], how="vertical_relaxed") if rest.height else raw
    return cells.with_columns(pl.col(SAMPLE).cast(pl.Int64) + position * SAMPLES_OF_A_RUN)

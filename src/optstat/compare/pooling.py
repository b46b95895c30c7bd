"""Merge repeated runs of one system into one Run, in which their values have become samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from optstat.compare.environments import pooled_environment
from optstat.compare.match.declarations import exact_by_nature, guessed_units, in_common_units
from optstat.compare.match.flaky_rows import FLAKY, flaky_warning, pooled_outcomes
from optstat.compare.match.pairing import in_failed_module
from optstat.compare.match.partial_rows import (
    ABSENT,
    RUN,
    UNMEASURED,
    AveragedParts,
    partial_warnings,
    with_marks,
)
from optstat.compare.match.row_ids import RowIds
from optstat.compare.stats.methods import SAMPLES_OF_A_RUN
from optstat.model.catalog import traits_of
from optstat.model.columns import Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import merged_gaps, meta_of
from optstat.model.numbers import narrowed
from optstat.model.query.folding import folded_for_comparing
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table
from optstat.model.text.wording import some_of


def pool(runs: Sequence[Run]) -> Run:
    """Merge repeated runs of one system into one Run, in which the runs' values become samples.

    Where a run has samples of its own, all of them are kept. Where it has only a single value or summary
    statistics for a row, it contributes one sample: that value, or the median.

    A row that failed in only some runs has the values of the others, and `flaky_status` says how it failed.
    A diff compares it if the pool is the base, and counts it as failed if the pool is the head.

    A part of a whole, such as a kernel or a function, counts as 0 in a run that lacks it, and its summed
    metrics are then means over all the runs. Any other row that some runs skipped or lack has the values of
    the others, and `partly_measured` names its metrics. A gate does not judge such a row of the head to pass.
    """
    if not runs:
        raise OptstatError("there is no run to pool")
    if len(runs) == 1:
        return runs[0]
    runs, metrics, warnings = in_common_units(list(map(folded_for_comparing, runs)))
    pooling = _Pooling(runs, metrics, {name for run in runs for name in meta_of(run).measured_once})
    tables = {
        name: pooling.table(name) for name in dict.fromkeys(name for run in runs for name in run.tables)
    }
    if pooling.varied:
        warnings.append(f"{some_of(pooling.varied)}: varied between the runs, so taken as noisy where it did")
    if pooling.copied:
        warnings.append(
            f"{some_of(pooling.copied)}: the same in every run, so from one build, and one sample"
        )
    infos = {
        name: column for run in runs for name, column in run.registry.items() if isinstance(column, Info)
    }
    if flaky := list(filter(None, map(flaky_warning, tables.values()))):
        warnings += flaky
        infos[FLAKY.name] = FLAKY
    for table in tables.values():
        warnings += partial_warnings(table)
        infos |= {mark.name: mark for mark in (ABSENT, UNMEASURED) if mark.name in table.columns}
    declared = {
        name: replace(metric, noisy=metric.noisy or name in pooling.varied)
        for name, metric in metrics.items()
    }
    exact_unless_varied = [
        name
        for name, metric in declared.items()
        if metric.noisy and all(name in exact_by_nature(run) for run in runs if name in run.registry)
    ]
    meta = _pooled_meta(runs, warnings) | {"exact_unless_varied": exact_unless_varied}
    meta.pop("partial_totals", None)
    if pooling.partial_totals:
        meta["partial_totals"] = pooling.partial_totals
    return Run(
        meta,
        Registry([*declared.values(), *(info for name, info in infos.items() if name not in declared)]),
        tables,
    )


def _pooled_meta(runs: Sequence[Run], warnings: list[str]) -> dict[str, Any]:
    """Return the metadata for the Run that merges these repeated runs.

    It has the fields on which all the runs agree, a joint name, and the runs' warnings followed by
    `warnings`.
    """
    shared = {
        name: value
        for name, value in runs[0].meta.items()
        if all(run.meta.get(name) == value for run in runs)
    }
    measurements = [meta_of(run).measurement for run in runs]
    names = list(dict.fromkeys(run.name for run in runs))
    per_process = [meta_of(run).samples_per_process for run in runs]
    shared |= merged_gaps(list(map(meta_of, runs)))
    if linked := sorted({name for run in runs for name in meta_of(run).linked}):
        shared["linked"] = linked
    converted = list(dict.fromkeys(name for run in runs for name in meta_of(run).converted_units))
    units = {"converted_units": converted, "guessed_units": guessed_units(runs)}
    shared |= {field_name: metrics for field_name, metrics in units.items() if metrics}
    if any(meta_of(run).layouts for run in runs):
        shared["layouts"] = _pooled_layouts(runs)
        shared["relinked"] = all(meta_of(run).is_relinked for run in runs)
    return shared | {
        "system": f"{names[0]} (+{len(runs) - 1})" if len(names) > 1 else names[0],
        "measurement": " ".join(filter(None, measurements)) if all(measurements) else None,
        "environment": pooled_environment(runs),
        "one_capture": list(dict.fromkeys(name for run in runs for name in meta_of(run).one_capture)),
        "one_process": list(dict.fromkeys(name for run in runs for name in meta_of(run).one_process)),
        "samples_per_process": None if None in per_process else max(filter(None, per_process)),
        "warnings": list(dict.fromkeys([*(text for run in runs for text in run.warnings), *warnings])),
    }


def _pooled_layouts(runs: Sequence[Run]) -> list[list[int]]:
    """Return the layouts of the samples of each run, at the position that `_samples` gives those samples."""
    by_position: dict[int, list[int]] = {}
    for first, run in enumerate(runs):
        for position, layouts in enumerate(meta_of(run).layouts, first):
            by_position[position] = max(by_position.get(position, []), layouts, key=len)
    return [by_position.get(position, []) for position in range(max(by_position) + 1)]


@dataclass
class _Pooling:
    """Pools the tables of repeated runs, and notes the metrics that turn out otherwise than declared."""

    runs: Sequence[Run]
    metrics: dict[str, Metric]
    measured_once: set[str]  # noisy metrics that the runs may have copied from one build
    varied: list[str] = field(default_factory=list)  # metrics that are declared exact, and yet varied
    copied: list[str] = field(default_factory=list)  # those of `measured_once` that never varied
    partial_totals: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # as Meta describes it

    def table(self, table_name: str) -> Table:
        """Merge the named table of all the runs into one, in which the runs' values become samples."""
        parts = {
            position: run.tables[table_name]
            for position, run in enumerate(self.runs)
            if table_name in run.tables
        }
        known = RowIds()
        ids = {position: known.of(part).alias(ROW) for position, part in parts.items()}
        keys = known.labels.select(known.keys)
        infos = pl.concat(
            (
                part.rows.drop(*known.keys, *self.metrics, strict=False).with_columns(ids[position])
                for position, part in parts.items()
            ),
            how="diagonal_relaxed",
        )
        outcomes = pooled_outcomes(infos)
        frames = {PLAIN: keys.with_row_index(ROW).join(outcomes, on=ROW, how="left", maintain_order="left")}
        absences = self._absences(Table(table_name, tuple(known.keys), keys), ids)
        partly_measured = {}
        for metric in self.metrics.values():
            of_each_run = {
                position: _samples(part, metric, position).with_columns(
                    pl.lit(ids[position]).gather(pl.col(ROW)), pl.lit(position, pl.UInt32).alias(RUN)
                )
                for position, part in parts.items()
                if metric.name in part.columns
            }
            if not of_each_run:
                continue
            samples = pl.concat(of_each_run.values(), how="vertical_relaxed")
            zeros = absences.filter(pl.col(RUN).is_in(list(of_each_run))).join(samples, on=ROW, how="semi")
            known_runs = pl.concat([samples.select(ROW, RUN).unique(), zeros]).group_by(ROW).len()
            partly_measured[metric.name] = known_runs.filter(pl.col("len") < len(self.runs))[ROW]
            for shape, cells in self._frames(table_name, metric, samples, zeros).items():
                if shape in frames:
                    cells = frames[shape].join(
                        cells, on=[ROW, *shape.index], how="full", coalesce=True, maintain_order="left_right"
                    )
                frames[shape] = cells
        rows = with_marks(frames.pop(PLAIN), absences, partly_measured, len(self.runs)).drop(ROW)
        shaped = {shape: keys[frame[ROW]].hstack(frame.drop(ROW)) for shape, frame in frames.items()}
        table = Table(table_name, tuple(known.keys), rows, shaped)
        if "status" in table.columns:
            return table.blank_where(table.info("status") != "ok", self.metrics)
        return table

    def _absences(self, pooled: Table, ids: dict[int, pl.Series]) -> pl.DataFrame:
        """Return a frame with the columns ROW and RUN, for each part of a whole that was no part of a run.

        `pooled` has the keys of all the runs' rows. `ids` maps a run's position to the numbers of those that
        it has. The frame is empty if the rows are no parts, as benchmarks are not. A row is not listed for a
        run in which its module failed or was skipped, since it may well have existed there.
        """
        frames = [pl.DataFrame(schema={ROW: pl.UInt32, RUN: pl.UInt32})]
        if traits_of(pooled.name).rows_are_parts:
            numbers = pooled.rows.with_row_index(ROW).select(ROW)
            for position, present in ids.items():
                built = numbers.filter(~in_failed_module(pooled, self.runs[position]))
                absent = built.filter(~pl.col(ROW).is_in(present.implode()))
                frames.append(absent.with_columns(pl.lit(position, pl.UInt32).alias(RUN)))
        return pl.concat(frames)

    def _frames(
        self, table: str, metric: Metric, samples: pl.DataFrame, absences: pl.DataFrame
    ) -> dict[Shape, pl.DataFrame]:
        """Return the frames that store the `samples` which repeated runs gave for a metric, by their shapes.

        `table` is the table's name. `absences` has the columns ROW and RUN, for each run that lacks one of
        the rows. If the metric is summed, those rows become means over all the runs.
        """
        if metric.aggregate != "sum" or not absences.height:
            shape, cells = self._shaped(table, metric, samples.drop(RUN))
            return {shape: cells}
        is_partial = pl.col(ROW).is_in(absences[ROW].implode())
        parts = AveragedParts.of(metric, samples.filter(is_partial), absences)
        if parts.totals is not None:
            self.partial_totals.setdefault(table, {})[metric.name] = parts.totals
        if not metric.noisy and metric.name not in self.varied:
            self.varied.append(metric.name)
        others = samples.filter(~is_partial).drop(RUN)
        dims = tuple(metric.dims)
        return {
            Shape("sample", dims): others.with_columns(narrowed(others[metric.name])),
            Shape("summary", dims): parts.summaries,
        }

    def _shaped(self, table: str, metric: Metric, samples: pl.DataFrame) -> tuple[Shape, pl.DataFrame]:
        """Decide how to store the `samples` that repeated runs gave for a metric, and return (shape, frame).

        They normally stay samples. They collapse to one value for each row if all the runs agree and are
        expected to, as for code size, or for a compile time that was copied from one build. `table` is the
        table's name. A metric that varied although it is declared exact, or that was copied, is noted for a
        warning.
        """
        samples = samples.with_columns(narrowed(samples[metric.name]))
        sampled = Shape("sample", tuple(metric.dims))
        if metric.noisy and metric.name not in self.measured_once:
            return sampled, samples
        distinct = samples.drop(SAMPLE).unique(maintain_order=True)
        if distinct.n_unique([ROW, *metric.dims]) < distinct.height:
            if not metric.noisy:
                self.varied.append(metric.name)
            return sampled, samples
        if metric.noisy:
            self.copied.append(metric.name)
        elif traits_of(table).may_hide_noise:
            # Equal values stay samples, since on the other side of a diff they may vary.
            return sampled, samples
        return Shape("value", sampled.dims), distinct


def _samples(table: Table, metric: Metric, position: int) -> pl.DataFrame:
    """Return a frame with a row for each sample of a metric in one run's table, for merging with other runs.

    The columns are the table row's number (ROW), the metric's dimensions, the `sample` number and the metric.
    A row without samples gives one, which is its value or median. Sample numbers are offset according to the
    run's `position` among the runs, so that those of different runs do not collide.
    """
    index, shape = [ROW, *metric.dims], Shape("sample", tuple(metric.dims))
    cells = summarise(table, metric).select(
        *index, pl.lit(0, pl.Int64).alias(SAMPLE), pl.col(VALUE).alias(metric.name)
    )
    if shape in table.shapes_of(metric.name):
        raw = table.numbered(shape, [metric.name]).drop_nulls(metric.name)
        rest = cells.join(raw, on=index, how="anti")
        cells = pl.concat([raw, rest], how="vertical_relaxed") if rest.height else raw
    return cells.with_columns(pl.col(SAMPLE).cast(pl.Int64) + position * SAMPLES_OF_A_RUN)

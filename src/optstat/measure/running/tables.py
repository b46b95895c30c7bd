"""Make each side's Run from the readings of its workloads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from optstat.measure.running.readings import PEAK, TABLE, Reading, timed_reading
from optstat.measure.running.trials import Trial, Workload
from optstat.model.catalog import STANDARD, TABLES
from optstat.model.columns import INTERNAL, Column, Info, Metric
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.query.outcomes import worst_outcome
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import SAMPLE, Shape, Table
from optstat.model.text.wording import counted, numbered, some_of

_SIDE, _SOURCE, _IS_SHARED = f"{INTERNAL}side", f"{INTERNAL}source", f"{INTERNAL}is_shared"
_NO_PEAK = "the workload is too small to tell its memory from that of the process that starts it"


@dataclass(frozen=True)
class _Piece:
    """A _Piece is a table of single values from one process, with where it came from."""

    side: str
    source: str  # the label of the command
    round: int | None  # None if only the rows and their statuses count
    table: Table


def declared_columns(workloads: Sequence[Workload]) -> dict[str, Column]:
    """Return the declarations of all columns that the workloads gave. Raise if two of one name conflict."""
    columns: dict[str, Column] = {}
    givers: dict[str, str] = {}
    for workload in workloads:
        for trial in workload.trials:
            for reading in _readings_of(workload, trial):
                for name, column in reading.columns.items():
                    giver = f"{workload.command.name} on {trial.side}"
                    known, first_giver = columns.setdefault(name, column), givers.setdefault(name, giver)
                    if _meaning(known) != _meaning(column):
                        raise OptstatError(
                            f"'{name}' is {_meaning(known)} in {first_giver}, "
                            f"but {_meaning(column)} in {giver}"
                        )
                    if (
                        isinstance(known, Metric)
                        and isinstance(column, Metric)
                        and column.noisy > known.noisy
                    ):
                        columns[name] = replace(known, noisy=True)
    return columns


def _meaning(column: Column) -> str:
    """Return the parts of a declaration that decide whether values can share a column, in words."""
    if isinstance(column, Info):
        return "text"
    dims = f" by {', '.join(column.dims)}" if column.dims else ""
    return f"a metric in {column.unit or 'no unit'}{dims} ({column.better or 'neither'} is better)"


def workload_runs(workloads: Sequence[Workload], sides: Sequence[str]) -> dict[str, Run]:
    """Return a Run for each side, with a sample of each row for each round, and with its warnings."""
    columns = declared_columns(workloads) | {name: STANDARD[name] for name in ("status", "message")}
    metrics = {name: column for name, column in columns.items() if isinstance(column, Metric)}
    labels = numbered([workload.command.name for workload in workloads])
    pieces = [piece for each, label in zip(workloads, labels, strict=True) for piece in _pieces(each, label)]
    tables, warnings = [], []
    for name in dict.fromkeys(piece.table.name for piece in pieces):
        table, shared = _joined([piece for piece in pieces if piece.table.name == name], metrics)
        tables.append(table)
        if shared:
            warnings.append(f"several commands give {some_of(shared)}, so those rows have the command added")
    varied = [name for name, metric in metrics.items() if not metric.noisy and _varies(tables, name)]
    for table in tables:
        for frame in table.shaped.values():
            for name in metrics.keys() & frame.columns:
                columns[name] = replace(
                    metrics[name],
                    type="float" if frame[name].dtype.is_float() else "integer",
                    noisy=metrics[name].noisy or name in varied,
                )
    runs = {}
    for side in sides:
        own = {table.name: _of_side(table, side) for table in tables}
        used = {name for table in own.values() for name in table.columns}
        meta = _meta(workloads, side, warnings) | ({"exact_unless_varied": varied} if varied else {})
        runs[side] = Run(meta, Registry(column for name, column in columns.items() if name in used), own)
    return runs


def _readings_of(workload: Workload, trial: Trial) -> list[Reading]:
    """Return all readings of a trial. Those of a `--run` start with an empty one, which has its columns."""
    empty = [] if workload.command.prints_results else [timed_reading(workload.command.name, None)]
    usual = [trial.usual.reading] if trial.usual.reading else []
    return [*empty, *usual, *trial.failed_readings, *trial.readings.values()]


def _pieces(workload: Workload, label: str) -> Iterator[_Piece]:
    """Yield the tables of all the processes of one command, and tables for the rows that failed with it."""
    known = [
        table
        for trial in workload.trials
        for each in _readings_of(workload, trial)[:1]
        for table in each.tables
    ]
    for trial in workload.trials:
        rounds = {id(reading): number for number, reading in trial.readings.items()}
        # The peaks that could be told in only some rounds are the high ones, and would mislead.
        unknown = [PEAK] if _lacks_a_peak(workload, trial) else []
        for reading in _readings_of(workload, trial) if trial.is_ok else ():
            number = rounds.get(id(reading))
            for table in reading.tables:
                yield _Piece(trial.side, label, number, table if number is None else table.without(unknown))
        stand_in = Table(TABLE, TABLES[TABLE].keys, pl.DataFrame({"name": [workload.command.name]}))
        for table in known or [stand_in]:
            if not trial.is_ok:
                yield _Piece(trial.side, label, None, _with_status(table, trial.status, trial.message))
            elif trial.usual.execution.returncode and (lost := _rows_not_reached(table, trial)).rows.height:
                message = f"the program ended without it, with {trial.usual.execution.ending}"
                yield _Piece(trial.side, label, None, _with_status(lost, "failed", message))


def _lacks_a_peak(workload: Workload, trial: Trial) -> bool:
    """Return whether a `--run` was too small, in any round, to have a peak memory of its own."""
    return not workload.command.prints_results and any(
        reading.tables[0].rows[PEAK].has_nulls() for reading in trial.readings.values()
    )


def _rows_not_reached(table: Table, trial: Trial) -> Table:
    """Return those rows of another side's table that the first run of a trial did not give."""
    rows = table.rows
    for own in trial.usual.reading.tables if trial.usual.reading else ():
        if own.name == table.name and (keys := [key for key in table.keys if key in own.keys]):
            rows = rows.join(
                own.rows.select(pl.col(keys).cast(pl.String)),
                how="anti",
                nulls_equal=True,
                left_on=[pl.col(key).cast(pl.String) for key in keys],
                right_on=keys,
            )
    return Table(table.name, table.keys, rows)


def _with_status(table: Table, status: str, message: str | None) -> Table:
    """Return the table with one status and message in all its rows."""
    return replace(
        table, rows=table.rows.with_columns(status=pl.lit(status), message=pl.lit(message, pl.String))
    )


def _joined(pieces: Sequence[_Piece], metrics: dict[str, Metric]) -> tuple[Table, list[str]]:
    """Join pieces of one table into a table of all sides, whose first key is the side.

    Also return the names of the rows that several commands gave. Each such row gets its command's label.
    """
    keys = list(dict.fromkeys(key for piece in pieces for key in piece.table.keys))
    parts: dict[tuple[str, ...], list[pl.DataFrame]] = {}
    for piece in pieces:
        origin = {
            _SIDE: pl.lit(piece.side),
            _SOURCE: pl.lit(piece.source),
            SAMPLE: pl.lit(piece.round, pl.Int64),
        }
        for shape, frame in piece.table.frames.items():
            parts.setdefault(shape.dims, []).append(frame.with_columns(**origin))
    frames = {dims: pl.concat(each, how="diagonal_relaxed", rechunk=True) for dims, each in parts.items()}
    named_by = "name" if "name" in keys else keys[-1]
    shared = (
        frames[()].filter(pl.col(_SOURCE).n_unique().over(keys) > 1).select(keys).unique(maintain_order=True)
    )
    if shared.height:
        frames = {dims: _told_apart(frame, shared, named_by) for dims, frame in frames.items()}
    index = [_SIDE, *keys]
    status = pl.col("status").fill_null("ok") if "status" in frames[()].columns else pl.lit("ok")
    plain = frames[()].with_columns(status=status)
    infos = [name for name in plain.columns if name not in (*index, *metrics, _SOURCE, SAMPLE)]
    rows = plain.group_by(index, maintain_order=True).agg(worst_outcome(infos))
    good = rows.filter(status="ok").select(index)
    shaped = {}
    for dims, frame in frames.items():
        if names := [name for name in metrics if name in frame.columns and name not in keys]:
            shaped[Shape("sample", dims)] = (
                _with_keys(frame, rows.select(keys))
                .select(*index, *dims, SAMPLE, *names)
                .filter(pl.col(SAMPLE).is_not_null(), pl.any_horizontal(pl.col(names).is_not_null()))
                .join(good, on=index, how="semi", nulls_equal=True, maintain_order="left")
            )
    return Table(pieces[0].table.name, tuple(index), rows, shaped), [str(name) for name in shared[named_by]]


def _with_keys(frame: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with all columns of `keys` in their types. Those that it lacked are null."""
    return pl.concat([keys.clear(), frame], how="diagonal_relaxed")


def _told_apart(frame: pl.DataFrame, shared: pl.DataFrame, named_by: str) -> pl.DataFrame:
    """Add the command's label to the column `named_by`, in the rows whose keys are in `shared`."""
    marks = shared.with_columns(pl.lit(True).alias(_IS_SHARED))
    marked = _with_keys(frame, shared).join(
        marks, on=shared.columns, how="left", nulls_equal=True, maintain_order="left"
    )
    name = pl.col(named_by).cast(pl.String)
    labelled = pl.format("{} [{}]", name.fill_null(""), _SOURCE)
    return marked.with_columns(pl.when(_IS_SHARED).then(labelled).otherwise(name).alias(named_by)).drop(
        _IS_SHARED
    )


def _varies(tables: Iterable[Table], metric: str) -> bool:
    """Return whether any row has different samples of a metric."""
    for table in tables:
        for shape in table.shapes_of(metric):
            cells, index = table.frames[shape].drop_nulls(metric), [*table.keys, *shape.dims]
            if cells.n_unique([*index, metric]) > cells.n_unique(index):
                return True
    return False


def _of_side(table: Table, side: str) -> Table:
    """Return one side's part of a table of all sides."""
    own = table.with_frames(lambda _, frame: frame.filter(pl.col(_SIDE) == side).drop(_SIDE))
    return replace(own, keys=table.keys[1:])


def _meta(workloads: Sequence[Workload], side: str, shared: list[str]) -> dict[str, Any]:
    """Return the meta of one side's Run: its warnings, of which `shared` are all sides', and its gaps."""
    warnings, passed_over, absent = list(shared), [], {}
    for workload in workloads:
        name = workload.command.name
        trial = next(trial for trial in workload.trials if trial.side == side)
        readings = list(trial.readings.values()) if trial.is_ok else []
        texts = [*trial.warnings, *(text for reading in readings for text in reading.warnings)]
        passed_over += [f"{name}: {text}" for reading in readings for text in reading.passed_over]
        if not trial.is_ok:
            texts.append(f"{trial.status}: {' '.join((trial.message or '').splitlines()[:2])}")
        if unsteady := _in_some_rounds(readings):
            texts.append(f"{counted(len(unsteady), 'row')} came in only some rounds: {some_of(unsteady)}")
            passed_over += [f"{row} in some rounds of {name}" for row in unsteady]
        if readings and _lacks_a_peak(workload, trial):
            absent[PEAK] = _NO_PEAK
        warnings += [f"{name}: {text}" for text in texts]
    meta = {"system": side, "warnings": list(dict.fromkeys(warnings)), "absent": absent}
    return meta | gaps_meta(passed_over=passed_over)


def _in_some_rounds(readings: Sequence[Reading]) -> list[str]:
    """Return the names of the rows that some of the readings have, and others lack."""
    present = [
        {key for table in reading.tables for key in table.rows.select(table.keys).iter_rows()}
        for reading in readings
    ]
    unsteady = set.union(*present) - set.intersection(*present) if present else set()
    return sorted(" ".join(map(str, key)) for key in unsteady)

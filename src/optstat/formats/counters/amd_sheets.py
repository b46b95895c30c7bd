"""Read one CSV file of AMD's GPU counters as a row for each dispatch, which is one launch of a kernel.

The file may have a column for each counter, or a row for each counter of each dispatch.
"""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from optstat.formats.reading.delimited import RECORD, Sheet
from optstat.formats.traces.dispatches import elapsed
from optstat.model.columns import INTERNAL, check_column_name
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted, some_of

DISPATCH = f"{INTERNAL}dispatch"
# These columns say how a kernel was launched, as rocprofv3, rocprofiler-compute and rocprof v1 name it.
SETTINGS = (
    *("Grid_Size", "Workgroup_Size", "LDS_Block_Size", "Scratch_Size", "VGPR_Count", "Accum_VGPR_Count"),
    *("SGPR_Count", "LDS_Per_Workgroup", "Scratch_Per_Workitem", "Arch_VGPR", "Accum_VGPR", "SGPR"),
    *("grd", "wgr", "lds", "scr", "vgpr"),
)
# Columns with these names are not counters. A file of merged passes repeats some of them with a number.
_BOOKKEEPING = re.compile(
    r"((dispatch|kernel|correlation|agent|gpu|queue|process|thread|node|stream)[-_]id|index|queue-index"
    rf"|[pt]id|sig|obj|fbar|guid|wave_size|kernel_?name|(start|end)_timestamp|(dispatch|begin|end|complete"
    rf"|duration)ns|{'|'.join(SETTINGS)})(_\d+)?|",
    re.IGNORECASE,
)
_LATER_START = re.compile(r"(?i)(start_timestamp|beginns)_\d+")

# A spreadsheet writes 150021123456789 as 1.50021E+14, and once that is saved again as 150021000000000.
_IN_SCIENTIFIC_NOTATION = r"^\s*\d([.,]\d*)?[eE]\+?\d+\s*$"
_PADDED_WITH_ZEROS = r"^\s*[1-9]\d{5,}0{6}([.,]0*)?\s*$"

# The grid of counters by dispatches may have this many cells, or else this many for each row of the file.
_MOST_CELLS = 10**7
_MOST_CELLS_PER_ROW = 100


@dataclass(frozen=True)
class Dispatches:
    """A Dispatches holds the contents of one counter file.

    `frame` has a row for each dispatch, with `name`, `device`, its number in DISPATCH, the `counters`, and
    any of `duration_ns` and SETTINGS.
    """

    frame: pl.DataFrame
    counters: list[str]
    warnings: list[str]


def read_dispatches(path: Path) -> Dispatches:
    """Read one CSV file of AMD GPU counters, and return its kernel dispatches with their counter values.

    The file may have a column for each counter, or a row for each counter of each dispatch.
    """
    sheet = Sheet.open(path, r"\bkernel_?name\b")
    number = sheet.need("Dispatch_Id", "Index")
    name, device = sheet.need("Kernel_Name", "KernelName"), sheet.find("Agent_Id", "GPU_ID", "gpu-id")
    start, end = sheet.find("Start_Timestamp", "BeginNs"), sheet.find("End_Timestamp", "EndNs")
    settings = list(filter(None, map(sheet.find, SETTINGS)))
    labels = list(filter(None, (number, name, device, start, end, *settings)))
    if sheet.find("Counter_Name", "Counter_Value"):
        owners = list(filter(None, (sheet.find("Process_Id", "pid"), device)))
        cells, values, warnings = _pivoted(sheet, labels, [number, *owners], start)
        taken = [*labels, *map(sheet.need, ("Counter_Name", "Counter_Value"))]
    else:
        counters = [column for column in sheet.header if not _BOOKKEEPING.fullmatch(column)]
        later_starts = [column for column in sheet.header if _LATER_START.fullmatch(column)]
        taken = [*labels, *counters, *later_starts]
        cells = sheet.cells(taken)
        later = sum(int((cells[column] != cells[start]).sum()) for column in later_starts) if start else 0
        warnings = later_pass_warnings(Counter(duration_ns=later))
        values = sheet.numbers(cells, counters) if counters else pl.DataFrame()
    if not cells.height:
        raise OptstatError(f"{path}: holds no dispatch")
    for column in values.columns:
        check_column_name(column)
        if column in ("name", "device", "duration_ns", *settings):
            raise OptstatError(f"{path}: a counter cannot be named '{column}'")
    if device:
        devices = cells[device].str.strip_chars().str.strip_suffix(".0")
    else:
        devices = pl.Series([None] * cells.height, dtype=pl.String)
    frame = pl.DataFrame(
        {
            "name": sheet.texts(cells, name),
            "device": devices,
            DISPATCH: sheet.integers(cells.cast({number: pl.String}), number),
            **{setting: sheet.integers(cells, setting, may_be_empty=True) for setting in settings},
        }
    ).hstack(values)
    # Without timestamps, a column of durations is not read either.
    unneeded = _BOOKKEEPING.pattern if start and end else f"(?!durationns)(?:{_BOOKKEEPING.pattern})"
    warnings += sheet.about_other_columns(taken, unneeded)
    if start and end:
        durations, rounded = _durations(sheet, cells, start, end)
        frame = frame.with_columns(duration_ns=durations)
        if untimed := frame["duration_ns"].null_count() - rounded:
            warnings.append(f"{counted(untimed, 'dispatch')} without a duration: no valid timestamps")
        if rounded:
            warnings.append(
                f"{counted(rounded, 'dispatch')} without a duration: the timestamps were rounded, "
                "as a spreadsheet does"
            )
    return Dispatches(frame, values.columns, warnings + sheet.warnings)


def later_pass_warnings(counts: Counter[str]) -> list[str]:
    """Return a warning if later passes measured something again. `counts` says how often, by name."""
    lost = +counts
    amount = counted(lost.total(), "value")
    return (
        [f"{amount} came again from a later pass, and only the first is kept: {some_of(lost)}"]
        if lost
        else []
    )


def _durations(sheet: Sheet, cells: pl.DataFrame, start: str, end: str) -> tuple[pl.Expr, int]:
    """Return each dispatch's duration in whole ns, and how many lack one because of rounded timestamps.

    `start` and `end` name the columns of timestamps. The duration is also null if a timestamp is missing or
    the end is before the start. A timestamp may have a fraction, which is cut off, because
    rocprofiler-compute averages over repeated runs.
    """
    stamps = pl.col(start, end)
    is_rounded = (
        pl.any_horizontal(stamps.str.contains(_IN_SCIENTIFIC_NOTATION))
        | pl.all_horizontal(stamps.str.contains(_PADDED_WITH_ZEROS))
    ).fill_null(False)
    whole = cells.select(
        RECORD, pl.when(~is_rounded).then(stamps.str.replace(r"^(\s*\d+)[.,]\d+\s*$", "${1}"))
    )
    durations = elapsed(*(pl.lit(sheet.integers(whole, name, may_be_empty=True)) for name in (start, end)))
    return durations, cells.select(is_rounded.sum()).item()


def _pivoted(
    sheet: Sheet, labels: list[str], identity: list[str], start: str | None
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Read a CSV file that has a row for each counter of each kernel dispatch, and regroup it by dispatch.

    Return a frame that describes the dispatches, a frame with a column for each counter, and warnings. Both
    frames have one row for each dispatch, in the same order. `identity` names the columns that tell
    dispatches apart, and `labels` names further columns for the first frame. `start` names the column of
    start times, or is None if the file has none.

    If a dispatch has the same counter twice with different start times, keep the first value and warn. Raise
    for any other repeated counter.
    """
    counter, value = sheet.need("Counter_Name"), sheet.need("Counter_Value")
    cells = sheet.cells([*labels, *identity, counter, value])
    if not cells.height:
        return cells, pl.DataFrame(), []
    cells = cells.with_columns(sheet.integers(cells, identity[0]))
    # The rows of a dispatch mostly follow each other, so only the first of each run is looked up.
    is_first = cells.select(
        pl.any_horizontal(pl.col(identity).ne_missing(pl.col(identity).shift()))
    ).to_series()
    runs = cells.filter(is_first).rechunk().with_row_index(DISPATCH)
    first_run = runs.select(pl.col(DISPATCH).first().over(identity)).to_series()
    rows = (first_run.rank("dense") - 1).gather(is_first.cum_sum() - 1).to_numpy().astype(np.int64)
    dispatches = runs.filter(pl.col(DISPATCH) == first_run).drop(DISPATCH)

    texts = sheet.texts(cells, counter)
    names = texts.unique(maintain_order=True).to_list()
    if len(names) * dispatches.height > max(_MOST_CELLS_PER_ROW * cells.height, _MOST_CELLS):
        raise OptstatError(f"{sheet.path}: its dispatches have hardly a counter in common")
    places = texts.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64) * dispatches.height + rows
    grid = np.full((len(names), dispatches.height), np.nan)
    # The values are written in reverse order, so that the first of two for one place stays.
    grid.flat[places[::-1]] = sheet.numbers(cells, [value]).to_series().to_numpy()[::-1]
    later = Counter[str]()
    if start:
        begins_a_pass = is_first | cells[start].ne_missing(cells[start].shift())
        starts = pl.DataFrame({DISPATCH: rows, "start": cells[start]}).filter(begins_a_pass).drop_nulls()
        later["duration_ns"] = starts.n_unique() - starts.n_unique(DISPATCH)
    if len(places) > np.count_nonzero(np.bincount(places)):
        passes = cells.select(RECORD, counter, place=places, start=start or pl.lit(0))
        twice = passes.filter(~pl.struct("place", "start").is_first_distinct())
        if twice.height:
            record, name = twice.select(RECORD, counter).row(0)
            sheet.fail(record, f"{name} is given twice for this dispatch")
        later.update(texts.filter(~passes["place"].is_first_distinct()))
    columns = (pl.Series(name, line, nan_to_null=True) for name, line in zip(names, grid, strict=True))
    return dispatches, pl.DataFrame(list(columns)), later_pass_warnings(later)

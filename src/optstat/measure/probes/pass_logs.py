"""Read the time of each pass from gcc's -ftime-report, and from LLVM's time-stamped log."""

import itertools
import re
from typing import Any

from optstat.formats.traces.pass_runs import PassRuns, pass_rows
from optstat.formats.traces.time_trace import function_in
from optstat.measure.probes.subject import UnavailableError

# runtime/allocations.c puts a stamp of four numbers at both ends of a line. _STAMP_FIELDS names them.
_STAMP = r"( ?(?:\d{1,18} ){3}\d{1,18} ?)"
_STAMPED = re.compile(rf"^\t{_STAMP}\t(.*)\t{_STAMP}\t$", re.MULTILINE)
_ANNOUNCEMENT = re.compile(r" Running pass \d+ (.+?) on (.*)")
_STAMP_FIELDS = ("pass_ns", "alloc_count", "free_count", "alloc_bytes")
_TIME, _ALLOCATIONS, _FREES = range(3)  # places in a stamp

_GCC_ROW = re.compile(
    r"^ (\S.*?) *:((?: +\d{1,8}\.\d+(?: *\( *\d+%\))?){1,3}) +(\d{1,9})(?!\d) ?([kMG]?)", re.MULTILINE
)
# These rows are sums of other rows. The set-up phase is kept, since no other row covers it.
_GCC_SPANS = re.compile(r"phase (?!setup).*|\|.*|callgraph (functions expansion|ipa passes)")
_GCC_SCALES = {"": 1, "k": 2**10, "M": 2**20, "G": 2**30}


def stamped_passes(log: str) -> PassRuns:
    """Return the time and the memory allocations of each pass, from a log of LLVM's "Running pass" lines.

    Each line must begin and end with the clock and allocation counts that optstat's preloaded library adds. A
    pass is measured from the end of its line to the start of the next one. UnavailableError is raised if the
    log names no pass.
    """
    lines = [
        ([*map(int, start.split())], text, [*map(int, end.split())])
        for start, text, end in _STAMPED.findall(log)
        if text in ("start", "end") or _ANNOUNCEMENT.fullmatch(text)
    ]
    if len(lines) < 3:  # "start", "end", and at least one pass
        raise UnavailableError("LLVM announced no pass")
    columns: dict[str, list[Any]] = {name: [] for name in ("name", "function", *_STAMP_FIELDS)}
    for (start, text, end), (following, _, _) in itertools.pairwise(lines):
        announced = _ANNOUNCEMENT.fullmatch(text)
        spent = [later - earlier for earlier, later in zip(end, following, strict=True)]
        # The announcement's strings are freed after its line ends, which is no work of the pass.
        spent[_FREES] -= (end[_ALLOCATIONS] - start[_ALLOCATIONS]) - (end[_FREES] - start[_FREES])
        row = (announced[1], function_in(announced[2])) if announced else ("(set-up)", None)
        for column, value in zip(columns.values(), (*row, *spent), strict=True):
            column.append(value)
    announcing = sum(end[_TIME] - start[_TIME] for start, _, end in lines[1:-1])
    (_, _, first_end), (last_start, _, _) = lines[0], lines[-1]
    rows = pass_rows({**columns, "stage": ["optimizer"] * len(columns["name"])})
    return PassRuns(rows, {"pipeline_ns": last_start[_TIME] - first_end[_TIME] - announcing})


def gcc_passes(log: str) -> PassRuns:
    """Return the time and the memory of each pass, from the table that gcc's -ftime-report printed to `log`.

    The times add up to `pipeline_ns`, since a row called `(rest)` gets the time that gcc lists under no pass.
    The CPU times are None for gcc 15 and later, which print only wall times. Raise UnavailableError if `log`
    has no such table.
    """
    columns: dict[str, list[Any]] = {
        column: [] for column in ("name", "function", "pass_ns", "pass_cpu_ns", "ggc_bytes")
    }
    total = None
    for name, times, memory, scale in _GCC_ROW.findall(log):
        *cpu, wall = (round(float(seconds) * 1e9) for seconds in re.findall(r"\d+\.\d+", times))
        if name == "TOTAL":
            total = (total or 0) + wall
        elif not _GCC_SPANS.fullmatch(name):
            row = (name, None, wall, sum(cpu) if cpu else None, int(memory) * _GCC_SCALES[scale])
            for column, value in zip(columns.values(), row, strict=True):
                column.append(value)
    if total is None:
        raise UnavailableError("-ftime-report printed no table")
    # gcc leaves out the rows that round to 0, and rounds the others, so their sum can lie on either side.
    listed = sum(columns["pass_ns"])
    if total > listed:
        for column, value in zip(columns.values(), ("(rest)", None, total - listed, None, None), strict=True):
            column.append(value)
    return PassRuns(pass_rows(columns), {"pipeline_ns": max(total, listed)})

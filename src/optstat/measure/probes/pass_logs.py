"""The times of passes, from what compilers print."""

import itertools
import re
from typing import Any

from optstat.formats.traces.pass_runs import PassRuns, pass_rows
from optstat.formats.traces.time_trace import function_in
from optstat.measure.probes import UnavailableError

_STAMP = r"( ?(?:\d{1,18} ){3}\d{1,18} ?)"
_STAMPED = re.compile(rf"^\t{_STAMP}\t(.*)\t{_STAMP}\t$", re.MULTILINE)
_ANNOUNCEMENT = re.compile(r" Running pass \d+ (.+?) on (.*)")
_STAMP_FIELDS = ("pass_ns", "alloc_count", "free_count", "alloc_bytes")

_GCC_ROW = re.compile(
    r"^ (\S.*?) *:((?: +\d{1,8}\.\d+(?: *\( *\d+%\))?){1,3}) +(\d{1,9})(?!\d) ?([kMG]?)", re.MULTILINE
)
# These span other rows. Nothing else covers the set-up.
_GCC_SPANS = re.compile(r"phase (?!setup).*|\|.*|callgraph (functions expansion|ipa passes)")
_GCC_SCALES = {"": 1, "k": 2**10, "M": 2**20, "G": 2**30}


def stamped_passes(log: str) -> PassRuns:
    """A pass lasts from the end of its announcement to the start of the next (runtime/allocations.c)."""
    lines = [
        ([*map(int, start.split())], text, [*map(int, end.split())])
        for start, text, end in _STAMPED.findall(log)
        if text in ("start", "end") or _ANNOUNCEMENT.fullmatch(text)
    ]
    if len(lines) < 3:
        raise UnavailableError("LLVM announced no pass")
    columns: dict[str, list[Any]] = {name: [] for name in ("name", "function", *_STAMP_FIELDS)}
    for (start, text, end), (following, _, _) in itertools.pairwise(lines):
        announced = _ANNOUNCEMENT.fullmatch(text)
        spent = [later - earlier for earlier, later in zip(end, following, strict=True)]
        spent[2] -= (end[1] - start[1]) - (end[2] - start[2])  # the announcement's strings are freed after it
        row = (announced[1], function_in(announced[2])) if announced else ("(set-up)", None)
        for column, value in zip(columns.values(), (*row, *spent), strict=True):
            column.append(value)
    announcing = sum(end[0] - start[0] for start, _, end in lines[1:-1])
    rows = pass_rows({**columns, "stage": ["optimizer"] * len(columns["name"])})
    return PassRuns(rows, {"pipeline_ns": lines[-1][0][0] - lines[0][2][0] - announcing})


def gcc_passes(log: str) -> PassRuns:
    """Rows have user, system and wall time or, since gcc 15, wall time alone."""
    columns: dict[str, list[Any]] = {
        n: [] for n in ("name", "function", "pass_ns", "pass_cpu_ns", "ggc_bytes")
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
    return PassRuns(pass_rows(columns), {"pipeline_ns": total})

"""Read the times of compiler passes from an MLIR timing report.

MLIR is LLVM's framework for building compilers. Its tools write the report, as a tree or as a flat list, when
they are given `--mlir-timing --mlir-output-format=json`.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from optstat.formats.reading.json_lines import parse_document
from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, path_text
from optstat.formats.traces.pass_runs import PassRuns, pass_rows, run_of_one_compile
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import counted

# Entries with these names are not passes: they only hold or sum up other entries.
_NO_PASS = re.compile(r"root|Rest|Total|'.*' Pipeline|Pipeline Collection : .*|.*OpPipelineAdaptorPass")
_CLOCKS = {"wall": "pass_ns", "user": "pass_cpu_ns"}
_ROUNDING_NS = 100_000  # durations have four decimals
_DEEPEST = 200
_OVERLAP_RATIO = 1.05  # passes that add up to this multiple of the whole compile must have overlapped


class _Timer(NamedTuple):
    """A timer is one entry of the report: its ns on each clock, and the entries that ran inside it."""

    name: str
    times: dict[str, int]
    children: list["_Timer"]

    def self_time(self, clock: str) -> int | None:
        """Return this timer's time in ns, minus the time of the timers nested directly in it.

        `clock` says which time to use: `wall` or `user`. Return None if this timer has no such time. Also
        return None if the nested timers add up to more than this one, as when they ran on several threads.
        """
        if clock not in self.times:
            return None
        rest = self.times[clock] - sum(child.times.get(clock, 0) for child in self.children)
        return max(rest, 0) if rest >= -_ROUNDING_NS * len(self.children) else None


FORMAT = Format(head_has(rb'\A\W*\[\s*\{[^\0]*"wall"\s*:\s*\{\s*"(duration|percentage)"'))


def read(request: Request) -> list[Run]:
    """Return one Run with the self time of each pass in the report, and the time of the whole compile."""
    document = parse_document(request.path)
    try:
        timers = _timers(document, 0)
    except OptstatError as error:
        raise OptstatError(f"{request.path}: {error}") from None
    passes = [timer for timer in _walk(timers) if not _NO_PASS.fullmatch(timer.name)]
    if not passes:
        raise OptstatError(f"{request.path}: the timing report names no pass")
    times = {metric: [timer.self_time(clock) for timer in passes] for clock, metric in _CLOCKS.items()}
    rows = pass_rows({"name": [timer.name for timer in passes], "function": [None] * len(passes), **times})
    total = next((timer.times["wall"] for timer in timers if timer.name == "Total"), None)
    totals = {} if total is None else {"pipeline_ns": total}

    warnings = []
    summed = int(rows["pass_ns"].sum())
    if not any(timer.children for timer in timers) and timers[0].name == "root":
        warnings.append(
            "a list has no nesting, so a pass's time includes what ran inside it; prefer the tree"
        )
    if total and summed > _OVERLAP_RATIO * total:
        warnings.append(
            f"the passes add up to {summed / 1e9:.3g} s and the compile took {total / 1e9:.3g} s: threads "
            "overlap, and MLIR also charges a pass with the pipelines that it starts"
        )
    if unknown := rows["pass_ns"].null_count():
        warnings.append(
            f"{counted(unknown, 'pass')} without pass_ns: the nested passes ran on several "
            "threads, and add up to more than their parent"
        )
    # A pass that lacks both times is counted above.
    if any("user" in timer.times for timer in passes) and (
        unknown := sum(wall is not None and user is None for wall, user in zip(*times.values(), strict=True))
    ):
        warnings.append(
            f"{counted(unknown, 'pass')} without pass_cpu_ns: the user time is missing, or less than that "
            "of the nested passes"
        )
    if later := [timer for timer in timers if timer.name == "Total"][1:]:
        warnings.append(f"passed over {counted(len(later), 'later Total')}: pipeline_ns is the first")
    return [
        run_of_one_compile(request.system, path_text(request.path.stem), PassRuns(rows, totals), warnings)
    ]


def _timers(entries: Any, depth: int) -> list[_Timer]:
    """Parse a JSON list of entries from MLIR's timing report, and return a timer for each.

    `depth` is how deeply the list is nested in the report. Raise if that is too deep, or if the list is
    malformed.
    """
    if depth > _DEEPEST:
        raise OptstatError(f"passes are nested more than {_DEEPEST} deep")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise OptstatError("not an MLIR timing report: expected a list of objects")
    # MLIR ends each list of passes with an empty object.
    return [_timer(entry, depth) for entry in entries if entry]


def _timer(entry: dict[str, Any], depth: int) -> _Timer:
    """Parse one entry of MLIR's timing report, with the passes nested in it, into a timer with times in ns.

    `depth` is how deeply the entry is nested in the report, and serves to limit the recursion.
    """
    name = entry.get("name")
    seconds: dict[str, Any] = {
        clock_name: entry[clock_name].get("duration")
        for clock_name in _CLOCKS
        if isinstance(entry.get(clock_name), dict)
    }
    are_numbers = all(type(value) in (int, float) and abs(value) < 1e9 for value in seconds.values())
    if not isinstance(name, str) or "wall" not in seconds or not are_numbers:
        raise OptstatError(f'the entry {name!r:.80} needs a "name" and a "wall" with a number as "duration"')
    times = {clock: round(value * 1e9) for clock, value in seconds.items()}
    return _Timer(name.encode(errors="replace").decode(), times, _timers(entry.get("passes", []), depth + 1))


def _walk(timers: list[_Timer]) -> Iterator[_Timer]:
    """Yield every timer of the tree, each before its children."""
    for timer in timers:
        yield timer
        yield from _walk(timer.children)

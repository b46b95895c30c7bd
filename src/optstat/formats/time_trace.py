"""What clang's -ftime-trace writes: nested events, each of which becomes a pass with its self time."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optstat.formats.json_lines import parse_document
from optstat.formats.pass_runs import PassRuns, pass_rows, run_of_one_compile
from optstat.formats.request import Request, path_text
from optstat.model.errors import OptstatError
from optstat.model.run import Run

_STAGES = {"Frontend": "frontend", "Optimizer": "optimizer", "CodeGenPasses": "backend"}
_NAMED_BY_DETAIL = ("RunPass", "RunLoopPass")
_RUNS_LOOP_PASSES = re.compile(r"LoopPassAdaptor|PassManager<(llvm::)?Loop")
_LONGEST_US = 1e15


@dataclass
class _Event:
    name: str
    detail: str
    thread: str
    start: int
    end: int
    self_ns: int
    stage: str = "other"
    function: str | None = None


def read(request: Request) -> list[Run]:
    return [run_of_one_compile(request.system, path_text(request.path.stem), read_passes(request.path))]


def read_passes(path: Path) -> PassRuns:
    """In the order of the file, which is that in which the events ended."""
    document = parse_document(path)
    entries = document.get("traceEvents") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise OptstatError(f'{path}: not a time trace: it has no list "traceEvents"')
    events = [
        _event(entry, f"{path}: event {number}")
        for number, entry in enumerate(entries, 1)
        if not isinstance(entry, dict)
        or (entry.get("ph") == "X" and not str(entry.get("name")).startswith("Total "))
    ]
    if not events:
        raise OptstatError(f"{path}: the trace has no complete event")
    total = _nest(events)
    if damaged := next((event for event in events if event.self_ns < 0), None):
        raise OptstatError(
            f"{path}: the events inside '{damaged.name}' at ts {damaged.start // 1000} overlap"
        )
    columns: dict[str, list[Any]] = {
        "name": [
            event.detail or event.name if event.name in _NAMED_BY_DETAIL else event.name for event in events
        ],
        "function": [event.function for event in events],
        "pass_ns": [event.self_ns for event in events],
        "stage": [event.stage for event in events],
    }
    return PassRuns(pass_rows(columns), {"pipeline_ns": total})


def function_in(scope: str) -> str | None:
    """The function in how LLVM names what a pass runs on: `f`, `(f)`, or `loop %x in function f`."""
    if scope.startswith("(") and scope.endswith(")"):
        return None if ", " in scope else scope[1:-1]
    return None if scope in ("", "[module]", "<unnamed loop>") else scope.rpartition(" in function ")[2]


def _event(entry: Any, place: str) -> _Event:
    is_named = isinstance(entry, dict) and isinstance(entry.get("name"), str)
    if not is_named or not all(
        type(entry.get(n)) in (int, float) and 0 <= entry[n] < _LONGEST_US for n in ("ts", "dur")
    ):
        raise OptstatError(f'{place}: needs a "name", and "ts" and "dur" as numbers of 0 or more')
    start, length = (round(entry[name] * 1000) for name in ("ts", "dur"))
    detail = entry["args"].get("detail", "") if isinstance(entry.get("args"), dict) else ""
    name, detail = (str(text).encode(errors="replace").decode() for text in (entry["name"], detail))
    return _Event(name, detail, f"{entry.get('pid')} {entry.get('tid')}", start, start + length, length)


def _nest(events: list[_Event]) -> int:
    """Gives each event its self time, stage and function. Returns the time of the outermost ones."""
    total, modules = 0, {event.detail for event in events if event.name == "OptModule"}
    around: list[_Event] = []
    # Of two events with the same times, the later in the file holds the earlier.
    order = sorted((e.thread, e.start, -e.end, -index) for index, e in enumerate(events))
    for event in (events[-place[-1]] for place in order):
        while around and (around[-1].thread != event.thread or around[-1].end < event.end):
            around.pop()
        parent = around[-1] if around else None
        if parent is None:
            total += event.end - event.start
        else:
            parent.self_ns -= event.end - event.start
            event.stage, event.function = parent.stage, parent.function
            if parent.name == "Optimizer" and event.end > event.start:
                modules.add(event.detail)
        event.stage = _STAGES.get(event.name, event.stage)
        if event.stage != "optimizer":
            event.function = event.detail or event.function if "Function" in event.name else event.function
        elif event.detail not in modules and not (parent and _RUNS_LOOP_PASSES.search(parent.name)):
            event.function = function_in(event.detail) or event.function
        if event.end > event.start:
            around.append(event)
    for event in events:
        event.function = None if event.function in modules else event.function
    return total

"""Chrome traces as an input. What clang's -ftime-trace writes fills the pass table as well."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.reading.request import Request, path_text
from optstat.formats.traces.dispatches import dispatch_run
from optstat.formats.traces.pass_runs import PassRuns, pass_rows, run_of_one_compile
from optstat.formats.traces.trace_events import Event, Trace, as_text, is_on_device, read_trace
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run

_STAGES = {"Frontend": "frontend", "Optimizer": "optimizer", "CodeGenPasses": "backend"}
_NAMED_BY_DETAIL = ("RunPass", "RunLoopPass")
_RUNS_LOOP_PASSES = re.compile(r"LoopPassAdaptor|PassManager<(llvm::)?Loop")
_DISPATCH = pl.Schema(
    {**dict.fromkeys(("name", "category", "device", "queue"), pl.String), "duration_ns": pl.Int64}
)


def read(request: Request) -> list[Run]:
    trace = read_trace(request.path)
    rows = [
        (_name_of(e) if trace.is_from_clang else e.name, e.category, _device_of(e), e.thread, e.self_ns)
        for e in sorted(trace.events, key=lambda event: event.start)
    ]
    profile = dispatch_run(request, pl.DataFrame(rows, _DISPATCH, orient="row"), trace.warnings)
    if not trace.is_from_clang:
        return [profile]
    passes = run_of_one_compile(request.system, path_text(request.path.stem), _passes(trace, request.path))
    return [standard_run(profile.meta, [*passes.tables.values(), *profile.tables.values()])]


def read_passes(path: Path) -> PassRuns:
    return _passes(read_trace(path), path)


def function_in(scope: str) -> str | None:
    """The function in how LLVM names what a pass runs on: `f`, `(f)`, or `loop %x in function f`."""
    if scope.startswith("(") and scope.endswith(")"):
        return None if ", " in scope else scope[1:-1]
    return None if scope in ("", "[module]", "<unnamed loop>") else scope.rpartition(" in function ")[2]


def _device_of(event: Event) -> str:
    return as_text(event.args.get("device", "gpu")) if is_on_device(event) else "host"


def _detail_of(event: Event) -> str:
    return as_text(event.args.get("detail", ""))


def _name_of(event: Event) -> str:
    return _detail_of(event) or event.name if event.name in _NAMED_BY_DETAIL else event.name


def _passes(trace: Trace, path: Path) -> PassRuns:
    """In the order of the file, which is that in which the events ended."""
    total = sum(event.end - event.start for event in trace.events if event.parent is None)
    if sum(event.self_ns for event in trace.events) > total:
        raise OptstatError(f"{path}: events of one thread overlap, so they cannot be the passes of a compile")
    stages, functions = _scopes(trace)
    columns: dict[str, list[Any]] = {
        "name": list(map(_name_of, trace.events)),
        "function": [functions[event] for event in trace.events],
        "pass_ns": [event.self_ns for event in trace.events],
        "stage": [stages[event] for event in trace.events],
    }
    return PassRuns(pass_rows(columns), {"pipeline_ns": total})


def _scopes(trace: Trace) -> tuple[dict[Event | None, str], dict[Event | None, str | None]]:
    """The stage and the function of each event, which are its parent's unless it says otherwise."""
    modules = {
        _detail_of(e)
        for e in trace.events
        if e.name == "OptModule" or (e.parent and e.parent.name == "Optimizer" and e.end > e.start)
    }
    stages: dict[Event | None, str] = {None: "other"}
    functions: dict[Event | None, str | None] = {None: None}
    for event in trace.by_start:
        stages[event], detail, own = _STAGES.get(event.name, stages[event.parent]), _detail_of(event), None
        if stages[event] != "optimizer":
            own = detail if "Function" in event.name else None
        elif detail not in modules and not (event.parent and _RUNS_LOOP_PASSES.search(event.parent.name)):
            own = function_in(detail)
        functions[event] = own or functions[event.parent]
    return stages, functions

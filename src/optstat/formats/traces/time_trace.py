"""Read a Chrome trace, the JSON timeline that many tools write (PyTorch's profiler, for one).

Every trace fills the `dispatch` table. One from clang's `-ftime-trace` fills the `pass` table as well.
"""

import re
from pathlib import Path
from typing import Any

import polars as pl

from optstat.formats.reading.marks import Format, head_has
from optstat.formats.reading.request import Request, path_text
from optstat.formats.traces.dispatches import dispatch_run
from optstat.formats.traces.nesting import Event
from optstat.formats.traces.pass_runs import PassRuns, pass_rows, run_of_one_compile
from optstat.formats.traces.trace_events import Trace, as_text, read_trace
from optstat.model.catalog import HOST, ON_HOST
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run

_STAGES = {"Frontend": "frontend", "Optimizer": "optimizer", "CodeGenPasses": "backend"}
_NAMED_BY_DETAIL = ("RunPass", "RunLoopPass")
_DETAILED_BY_PLACE = ("ParseDeclarationOrFunctionDefinition",)  # Its detail is a file and a line.
_RUNS_LOOP_PASSES = re.compile(r"LoopPassAdaptor|PassManager<(llvm::)?Loop")
_ADDRESS = r" at 0x[0-9a-fA-F]+\b"  # as in Python's `<built-in method view of Tensor object at 0x7f10>`
_DISPATCH_SCHEMA = pl.Schema(
    {**dict.fromkeys(("name", "category", "device", "queue"), pl.String), "duration_ns": pl.Int64}
)


FORMAT = Format(head_has(rb'"traceEvents"\s*:|\A\W*\[\s*\{[^\0]*"ph"\s*:\s*"'))


def read(request: Request) -> list[Run]:
    """Read a Chrome trace file, and return one Run whose `dispatch` table has a row for each event name.

    An event's time excludes that of the events nested in it. If clang wrote the trace, the Run also has
    `pass` and `module` tables.
    """
    trace = read_trace(request.path)
    rows = [
        (
            _name_of(event) if trace.is_from_clang else event.name,
            event.category,
            _device_of(event),
            event.thread,
            event.self_ns,
        )
        for event in sorted(trace.events, key=lambda event: event.start)
    ]
    lost = ["events without a beginning or an end"] if trace.has_incomplete_events else []
    profile = dispatch_run(
        request,
        _with_stable_names(pl.DataFrame(rows, _DISPATCH_SCHEMA, orient="row")),
        trace.warnings,
        recorded_on=trace.recorded_on,
        lost=lost,
    )
    if not trace.is_from_clang:
        return [profile]
    passes = run_of_one_compile(request.system, path_text(request.path.stem), _passes(trace, request.path))
    return [standard_run(profile.meta, [*passes.tables.values(), *profile.tables.values()])]


def read_passes(path: Path) -> PassRuns:
    """Read a file that clang's `-ftime-trace` wrote, and return its compiler passes with their times.

    The time of a pass excludes the passes nested in it.
    """
    return _passes(read_trace(path), path)


def function_in(scope: str) -> str | None:
    """Return the one function that LLVM says a pass runs on, or None if it names no single one.

    LLVM writes `f` for a function, `(f)` for a call-graph component, and `loop %x in function f` for a loop.
    """
    if scope.startswith("(") and scope.endswith(")"):
        return None if ", " in scope else scope[1:-1]
    return None if scope in ("", "[module]", "<unnamed loop>") else scope.rpartition(" in function ")[2]


def _with_stable_names(events: pl.DataFrame) -> pl.DataFrame:
    """Return the events with no address in a name, and `[host]` after a name that a kernel has too.

    `torch.compile` names the host's launch after the kernel that it launches.
    """
    name, is_on_host = pl.col("name"), pl.col("device") == HOST
    has_namesake = is_on_host & name.is_in(name.filter(~is_on_host).unique().implode())
    return events.with_columns(name.str.replace_all(_ADDRESS, "")).with_columns(
        pl.when(has_namesake).then(name + ON_HOST).otherwise(name)
    )


def _device_of(event: Event) -> str:
    """Return the device that an event ran on, or "host"."""
    return as_text(event.args.get("device", "gpu")) if event.is_on_device else HOST


def _detail_of(event: Event) -> str:
    """Return the event's `detail` argument, in which clang says what the event worked on."""
    return as_text(event.args.get("detail", ""))


def _name_of(event: Event) -> str:
    """Return the name to show for an event in clang's time trace.

    That is the event's own name, except for the generic `RunPass` and `RunLoopPass`, whose `detail` argument
    names the pass that ran.
    """
    if event.name in _NAMED_BY_DETAIL:
        return _detail_of(event) or event.name
    return event.name


def _passes(trace: Trace, path: Path) -> PassRuns:
    """Convert the events of a clang time trace to a list of compiler passes and the compile's total time.

    Each event becomes a pass, in the order of the file. Its time excludes the events nested in it. Raise an
    error that names `path` if events overlap without being nested, so that their times exceed the total.
    """
    events = [event for event in trace.events if event.self_ns is not None]
    total = sum(event.end - event.start for event in events if event.parent is None)
    if sum(event.self_ns or 0 for event in events) > total:
        raise OptstatError(f"{path}: events of one thread overlap, so they cannot be the passes of a compile")
    stages, functions = _scopes(trace)
    columns: dict[str, list[Any]] = {
        "name": list(map(_name_of, events)),
        "function": [functions[event] for event in events],
        "pass_ns": [event.self_ns for event in events],
        "stage": [stages[event] for event in events],
    }
    return PassRuns(pass_rows(columns), {"pipeline_ns": total})


def _scopes(trace: Trace) -> tuple[dict[Event | None, str], dict[Event | None, str | None]]:
    """Return two dicts that map each event of a clang time trace to its compiler stage and to its function.

    The stage is `frontend`, `optimizer`, `backend` or `other`. The function is the one being compiled, or
    None if that is unknown. An event that names no stage or no function takes that of the event that encloses
    it. Both dicts also have the key None, with the defaults for events that nothing encloses.
    """
    modules = {
        _detail_of(event)
        for event in trace.events
        if event.name == "OptModule"
        or (event.parent and event.parent.name == "Optimizer" and event.end > event.start)
    }
    stages: dict[Event | None, str] = {None: "other"}
    functions: dict[Event | None, str | None] = {None: None}
    for event in trace.by_start:
        stages[event] = _STAGES.get(event.name, stages[event.parent])
        detail = _detail_of(event)
        function = None
        if stages[event] != "optimizer":
            function = detail if "Function" in event.name and event.name not in _DETAILED_BY_PLACE else None
        elif detail not in modules and not (event.parent and _RUNS_LOOP_PASSES.search(event.parent.name)):
            function = function_in(detail)
        functions[event] = function or functions[event.parent]
    return stages, functions

"""Parse the events of a Chrome trace, find how they nest, and give each its self time.

An event's self time is the part of its duration that no event inside it covers.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

from optstat.formats.reading.json_lines import parse_text
from optstat.formats.reading.request import read_text
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted

# These categories are PyTorch's. Events on a device may overlap, and never hold other events. The spans only
# repeat the time of other events.
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_SPANS = ("trace", "gpu_user_annotation", "cuda_sync")
_CLANG_EVENTS = ("ExecuteCompiler", "Frontend", "OptFunction", "OptModule", "RunPass")
_LONGEST_US = 4 * 10**15
_ROUNDING_NS = 2
# These reasons for leaving out an event complete the warning "left out 3 events ...".
_ASYNCHRONOUS = "of the asynchronous kind"
_INCOMPLETE = "without a beginning or an end"
_ONLY_A_SPAN = "of a kind that only spans others"


@dataclass(slots=True, eq=False)
class Event:
    """An Event is one named span of time on one thread. Its times are in ns."""

    name: str
    category: str | None
    args: dict[str, Any]
    thread: str
    start: int
    end: int
    self_ns: int = 0
    parent: "Event | None" = None


@dataclass(frozen=True)
class Trace:
    """A Trace holds the complete events of one file, and warnings about those that were left out."""

    events: list[Event]  # in the order of the file
    by_start: list[Event]  # each thread's in turn, parents before their children
    is_from_clang: bool
    warnings: list[str]
    recorded_on: Environment  # what the file says of the machine
    has_incomplete_events: bool  # whether any was left out for lack of a beginning or an end


def as_text(value: object) -> str:
    """Return any JSON value as text, with characters that UTF-8 cannot encode replaced."""
    return str(value).encode(errors="replace").decode()


def read_trace(path: Path) -> Trace:
    """Read a Chrome trace file, and return its events with their parents and self times."""
    text = read_text(path).rstrip()
    # The format lets a writer stop without closing the list.
    if text.lstrip().startswith("[") and not text.endswith("]"):
        text = text.removesuffix(",") + "]"
    document = parse_text(text, path, parse_float=Decimal)  # a float cannot hold today's date to the ns
    entries = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise OptstatError(f'{path}: not a trace: it has no list "traceEvents"')
    left_out = Counter[str]()
    events = list(_events(entries, path, left_out))
    is_from_clang = "beginningOfTime" in document or any(event.name in _CLANG_EVENTS for event in events)
    if is_from_clang:
        # clang adds a total for each kind of event, which starts at 0 on a thread of its own.
        events = [event for event in events if not (event.name.startswith("Total ") and event.start == 0)]
        # clang's asynchronous events are the included headers, whose time the front end's event already has.
        left_out.pop(_ASYNCHRONOUS, None)
    if not events:
        raise OptstatError(f"{path}: the trace has no complete event")
    warnings = [f"left out {counted(count, 'event')} {why}" for why, count in left_out.items()]
    by_start, overlapping = _nested(events)
    if overlapping:
        warnings.append(
            f"{counted(overlapping, 'event')} began inside another and outlasted it: "
            "the overlapping time counts twice"
        )
    return Trace(
        events, by_start, is_from_clang, warnings, _environment(document, events), left_out[_INCOMPLETE] > 0
    )


def _environment(document: object, events: list[Event]) -> Environment:
    """Return what a trace of PyTorch says of its host, and of the GPUs on which its `events` ran."""
    if not isinstance(document, dict):
        return {}
    used = {str(event.args.get("device")) for event in events if is_on_device(event)}
    described = document.get("deviceProperties")
    gpus = [gpu for gpu in described if isinstance(gpu, dict)] if isinstance(described, list) and used else []
    gpus = [gpu for gpu in gpus if str(gpu.get("id")) in used] or gpus
    return environment(
        host=document.get("host_name"),
        gpu=together(gpu.get("name") for gpu in gpus),
        gpu_units=together(gpu.get("numSms") for gpu in gpus),
    )


def _events(entries: list[Any], path: Path, left_out: Counter[str]) -> Iterator[Event]:
    """Yield an Event for each timed span among the JSON `entries` of a Chrome trace.

    A span is one `X` entry, or a `B` entry with its `E`. Spans that are asynchronous, lack a beginning or an
    end, or only group other events are skipped, and counted in `left_out` by reason. `path` is for error
    messages.
    """
    begun: dict[str, list[Event]] = {}
    for number, entry in enumerate(entries, 1):
        phase = entry.get("ph") if isinstance(entry, dict) else "X"
        if phase in ("b", "S"):
            left_out[_ASYNCHRONOUS] += 1
        if phase not in ("X", "B", "E"):
            continue
        event = _event(entry, phase, f"{path}: event {number}")
        if phase == "B":
            begun.setdefault(event.thread, []).append(event)
        elif phase == "E" and begun.get(event.thread) and begun[event.thread][-1].start <= event.end:
            begun[event.thread][-1].end = event.end
            yield begun[event.thread].pop()
        elif phase == "E" or event.end < event.start:
            left_out[_INCOMPLETE] += 1
        elif (event.category or "").lower() in _SPANS:
            left_out[_ONLY_A_SPAN] += 1
        else:
            yield event
    if unended := sum(map(len, begun.values())):
        left_out[_INCOMPLETE] += unended


def _event(entry: Any, phase: str, place: str) -> Event:
    """Convert one JSON entry of a Chrome trace to an Event with times in ns, and raise if it is malformed.

    `phase` is the entry's type. An `X` entry has a duration, while a beginning (`B`) or an end (`E`) gives an
    Event of length 0. `place` says where the entry is, and starts any error message.
    """
    times = ("ts", "dur") if phase == "X" else ("ts",)
    is_named = isinstance(entry, dict) and (phase == "E" or isinstance(entry.get("name"), str))
    if not is_named or not all(
        type(entry.get(field)) in (int, Decimal) and -_LONGEST_US < entry[field] < _LONGEST_US
        for field in times
    ):
        raise OptstatError(f'{place}: needs a "name", and {" and ".join(map(json.dumps, times))} as numbers')
    start, *length = (round(entry[name] * 1000) for name in times)
    args = entry["args"] if isinstance(entry.get("args"), dict) else {}
    category = as_text(entry["cat"]) if entry.get("cat") else None
    thread = as_text(f"{entry.get('pid')} {entry.get('tid')}")
    return Event(as_text(entry.get("name")), category, args, thread, start, start + sum(length))


def is_on_device(event: Event) -> bool:
    """Return whether the event is work on a GPU (a kernel, a copy or a fill), going by its category."""
    return (event.category or "").lower() in _ON_DEVICE


def _nested(events: list[Event]) -> tuple[list[Event], int]:
    """Work out which trace events enclose which, and set each event's `parent` and `self_ns`.

    `self_ns` is an event's duration minus the time of the events nested in it. Return the events sorted by
    thread and start time, and the number of events that start inside another event but end after it.
    """
    # Of two events with the same times, the later holds the earlier in a file that lists them as they end.
    is_by_end = all(
        earlier.end <= later.end for earlier, later in pairwise(events) if earlier.thread == later.thread
    )
    order = sorted(
        (event.thread, event.start, -event.end, -index if is_by_end else index)
        for index, event in enumerate(events)
    )
    by_start = [events[abs(place[-1])] for place in order]
    enclosing: list[Event] = []
    covered_until: dict[Event, int] = {}
    overlapping = set()
    for event in by_start:
        event.self_ns = event.end - event.start
        while enclosing and not _holds(enclosing[-1], event):
            outer = enclosing.pop()
            covered_until.pop(outer, None)
            if outer.thread == event.thread and outer.end - event.start > _ROUNDING_NS:
                overlapping.add(event)
        if enclosing:
            parent = event.parent = enclosing[-1]
            reach = covered_until.get(parent, parent.start)
            end = min(event.end, parent.end)
            parent.self_ns -= max(end - max(event.start, reach), 0)
            covered_until[parent] = max(reach, end)
        if event.end > event.start and not is_on_device(event):
            enclosing.append(event)
    return by_start, len(overlapping)


def _holds(outer: Event, inner: Event) -> bool:
    """Return whether the event `inner` lies within the event `outer`, on the same thread.

    The caller ensures that `inner` does not start before `outer`. To allow for rounded timestamps, `inner`
    may end up to 2 ns late, provided that it starts before `outer` ends.
    """
    slack = _ROUNDING_NS if inner.start < outer.end else 0
    return outer.thread == inner.thread and inner.start <= outer.end and inner.end <= outer.end + slack

"""The events of a Chrome trace, nested, each with its self time."""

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
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted

# PyTorch's categories. Work on a device may overlap, and holds no other; the spans only repeat other events.
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_SPANS = ("trace", "gpu_user_annotation", "cuda_sync")
_OF_CLANG = ("ExecuteCompiler", "Frontend", "OptFunction", "OptModule", "RunPass")
_LONGEST_US = 4 * 10**15
_ROUNDING_NS = 2


@dataclass(slots=True, eq=False)
class Event:
    """Times are in ns."""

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
    events: list[Event]  # in the order of the file
    by_start: list[Event]  # each thread's in turn, parents before their children
    is_from_clang: bool
    warnings: list[str]


def as_text(value: object) -> str:
    return str(value).encode(errors="replace").decode()


def read_trace(path: Path) -> Trace:
    text = read_text(path).rstrip()
    if text.lstrip().startswith("[") and not text.endswith(
        "]"
    ):  # the format lets a writer stop without closing it
        text = text.removesuffix(",") + "]"
    document = parse_text(text, path, parse_float=Decimal)  # a float cannot hold today's date to the ns
    entries = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise OptstatError(f'{path}: not a trace: it has no list "traceEvents"')
    left_out = Counter[str]()
    events = list(_events(entries, path, left_out))
    is_from_clang = "beginningOfTime" in document or any(event.name in _OF_CLANG for event in events)
    if is_from_clang:
        # clang's sums start at 0 on threads of their own.
        events = [event for event in events if not (event.name.startswith("Total ") and event.start == 0)]
        left_out.pop(_ASYNCHRONOUS, None)  # they are the headers, whose time is in the front end's
    if not events:
        raise OptstatError(f"{path}: the trace has no complete event")
    warnings = [f"left out {counted(count, 'event')} {why}" for why, count in left_out.items()]
    by_start, overlapping = _nested(events)
    if overlapping:
        warnings.append(
            f"{counted(overlapping, 'event')} began inside another and outlasted it: time counts twice"
        )
    return Trace(events, by_start, is_from_clang, warnings)


_ASYNCHRONOUS = "of the asynchronous kind"


def _events(entries: list[Any], path: Path, left_out: Counter[str]) -> Iterator[Event]:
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
            left_out["without a beginning or an end"] += 1
        elif (event.category or "").lower() in _SPANS:
            left_out["of a kind that only spans others"] += 1
        else:
            yield event
    if unended := sum(map(len, begun.values())):
        left_out["without a beginning or an end"] += unended


def _event(entry: Any, phase: str, place: str) -> Event:
    times = ("ts", "dur") if phase == "X" else ("ts",)
    is_named = isinstance(entry, dict) and (phase == "E" or isinstance(entry.get("name"), str))
    if not is_named or not all(
        type(entry.get(n)) in (int, Decimal) and -_LONGEST_US < entry[n] < _LONGEST_US for n in times
    ):
        raise OptstatError(f'{place}: needs a "name", and {" and ".join(map(json.dumps, times))} as numbers')
    start, *length = (round(entry[name] * 1000) for name in times)
    args = entry["args"] if isinstance(entry.get("args"), dict) else {}
    category = as_text(entry["cat"]) if entry.get("cat") else None
    thread = as_text(f"{entry.get('pid')} {entry.get('tid')}")
    return Event(as_text(entry.get("name")), category, args, thread, start, start + sum(length))


def is_on_device(event: Event) -> bool:
    return (event.category or "").lower() in _ON_DEVICE


def _nested(events: list[Event]) -> tuple[list[Event], int]:
    """Gives each event its parent, and the time that no child covers. Also counts those that do not nest."""
    # Of two events with the same times, the later holds the earlier in a file that lists them as they end.
    is_by_end = all(a.end <= b.end for a, b in pairwise(events) if a.thread == b.thread)
    order = sorted(
        (e.thread, e.start, -e.end, -index if is_by_end else index) for index, e in enumerate(events)
    )
    by_start = [events[abs(place[-1])] for place in order]
    around: list[Event] = []
    covered: dict[Event, int] = {}
    overlapping = set()
    for event in by_start:
        event.self_ns = event.end - event.start
        while around and not _holds(around[-1], event):
            outer = around.pop()
            covered.pop(outer, None)
            if outer.thread == event.thread and outer.end - event.start > _ROUNDING_NS:
                overlapping.add(event)
        if around:
            parent = event.parent = around[-1]
            reach, end = covered.get(parent, parent.start), min(event.end, parent.end)
            parent.self_ns -= max(end - max(event.start, reach), 0)
            covered[parent] = max(reach, end)
        if event.end > event.start and not is_on_device(event):
            around.append(event)
    return by_start, len(overlapping)


def _holds(outer: Event, inner: Event) -> bool:
    return (
        outer.thread == inner.thread
        and inner.start <= outer.end
        and inner.end <= outer.end + _ROUNDING_NS * (inner.start < outer.end)
    )

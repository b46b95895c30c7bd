"""Parse the events of a Chrome trace, and count those that hold no time of their own."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from optstat.formats.reading.json_lines import parse_text
from optstat.formats.reading.request import read_text
from optstat.formats.traces.nesting import Event, covering_kernels, nested
from optstat.model.environment import Environment, environment, together
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted, some_of

_CLANG_EVENTS = ("ExecuteCompiler", "Frontend", "OptFunction", "OptModule", "RunPass")
_LONGEST_US = 4 * 10**15
# If nothing else happens in the first 1,000 s, the clock did not start with the trace, and 0 is no time on
# it.
_DISTANT_NS = 10**12
# These reasons for leaving out an event complete the warning "left out 3 events ...".
_ASYNCHRONOUS = "of the asynchronous kind"
_INCOMPLETE = "without a beginning or an end"
_MOMENTARY = "without a duration, such as instants and counters"
_WHY_BY_CATEGORY = {  # These categories are PyTorch's.
    **dict.fromkeys(("trace", "gpu_user_annotation", "cuda_sync"), "of a kind that only spans others"),
    "cuda_profiler_range": "of the range profiler, which spreads them evenly and does not time them",
}
# Metadata, the arrows between events, and the steps and ends of asynchronous events measure nothing more.
_UNCOUNTED_PHASES = ("M", "s", "t", "f", "e", "n", "F", "T", "p")
_CLANG_HEADER = "Source"  # From clang 19, the time in an included file is asynchronous, as it may not nest.


@dataclass(frozen=True)
class Trace:
    """A Trace holds the events of one file, and warnings about those that were left out."""

    events: list[Event]  # in the order of the file
    by_start: list[Event]  # each thread's in turn, parents before their children, without the untimed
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
    if isinstance(document, dict) and isinstance(document.get("samples"), list) and document["samples"]:
        left_out['in "samples", which a sampling profiler took'] = len(document["samples"])
    is_from_clang = "beginningOfTime" in document or any(event.name in _CLANG_EVENTS for event in events)
    if is_from_clang:
        # clang adds a total for each kind of event, which starts at 0 on a thread of its own.
        events = [event for event in events if not (event.name.startswith("Total ") and event.start == 0)]
    if not events:
        raise OptstatError(f"{path}: the trace has no complete event")
    warnings = [f"left out {counted(count, 'event')} {why}" for why, count in left_out.items()]
    if with_cpu_time := sum(isinstance(entry, dict) and "tdur" in entry for entry in entries):
        warnings.append(f'left out the CPU time, "tdur", of {counted(with_cpu_time, "event")}')
    by_start, overlapping = nested(_with_a_time(events))
    if overlapping:
        warnings.append(
            f"{counted(overlapping, 'event')} began inside another and outlasted it: "
            "the overlapping time counts twice"
        )
    if covering := covering_kernels(by_start):
        longest_first = sorted(covering, key=lambda event: event.start - event.end)
        warnings.append(
            f"{counted(len(covering), 'dispatch')} lasted past the end of a later one on the same stream, so "
            f"the time may be too long: {some_of(dict.fromkeys(event.name[:60] for event in longest_first))}"
        )
    return Trace(
        events, by_start, is_from_clang, warnings, _environment(document, events), left_out[_INCOMPLETE] > 0
    )


def _with_a_time(events: list[Event]) -> list[Event]:
    """Return the events without those whose timestamps the profiler lost, and wrote as 0."""
    is_zero_a_time = min((event.start for event in events if event.start), default=0) < _DISTANT_NS
    return [
        event
        for event in events
        if event.end >= event.start
        and (event.start or (is_zero_a_time and (event.end or not event.is_on_device)))
    ]


def _environment(document: object, events: list[Event]) -> Environment:
    """Return what a trace of PyTorch says of its host, and of the GPUs on which its `events` ran."""
    if not isinstance(document, dict):
        return {}
    used = {str(event.args.get("device")) for event in events if event.is_on_device}
    described = document.get("deviceProperties")
    gpus = [gpu for gpu in described if isinstance(gpu, dict)] if isinstance(described, list) and used else []
    gpus = [gpu for gpu in gpus if str(gpu.get("id")) in used] or gpus
    return environment(
        host=document.get("host_name"),
        gpu=together(gpu.get("name") for gpu in gpus),
        gpu_units=together(gpu.get("numSms") for gpu in gpus),
    )


def _events(entries: list[Any], path: Path, left_out: Counter[str]) -> Iterator[Event]:
    """Yield an Event for each span among the JSON `entries` of a Chrome trace.

    A span is one `X` entry, a `B` entry with its `E`, or the `b` and `e` of a header that clang read. What is
    skipped is counted in `left_out` by reason. `path` is for error messages.
    """
    begun: dict[tuple[str, bool], list[Event]] = {}
    for number, entry in enumerate(entries, 1):
        phase = entry.get("ph") if isinstance(entry, dict) else "X"
        is_loose = phase in ("b", "e") and entry.get("cat") == entry.get("name") == _CLANG_HEADER
        if phase not in ("X", "B", "E") and not is_loose:
            if not phase and entry:  # Some writers end the list with an empty object.
                left_out['without "ph", which gives the kind'] += 1
            elif phase and phase not in _UNCOUNTED_PHASES:
                left_out[_ASYNCHRONOUS if phase in ("b", "S") else _MOMENTARY] += 1
            continue
        event = _event(entry, str(phase), f"{path}: event {number}")
        unended = begun.setdefault((event.thread, is_loose), [])
        if phase in ("B", "b"):
            unended.append(event)
            continue
        if phase != "X":
            if not unended or unended[-1].start > event.end:
                left_out[_INCOMPLETE] += 1
                continue
            unended[-1].end = event.end
            event = unended.pop()
        if is_loose:
            event.is_loose, event.category = True, None  # No other event of clang has a category.
        if event.end < event.start and not event.is_on_device:
            left_out[_INCOMPLETE] += 1
        elif why := _WHY_BY_CATEGORY.get((event.category or "").lower()):
            left_out[why] += 1
        else:
            yield event
    if never_ended := sum(map(len, begun.values())):
        left_out[_INCOMPLETE] += never_ended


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

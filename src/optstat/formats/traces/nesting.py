"""Find how the events of a trace nest, and give each its self time.

An event's self time is the part of its duration that no event inside it covers.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

# These categories are PyTorch's. Events on a device may overlap, and never hold other events.
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset", "mtia_ccp_events")
_ROUNDING_NS = 2


@dataclass(slots=True, eq=False)
class Event:
    """An Event is one named span of time on one thread. Its times are in ns.

    `self_ns` is None for an event whose timestamps were lost. One that `is_loose` need not nest with others.
    """

    name: str
    category: str | None
    args: dict[str, Any]
    thread: str
    start: int
    end: int
    is_loose: bool = False
    self_ns: int | None = None
    parent: "Event | None" = None

    @property
    def is_on_device(self) -> bool:
        """Whether the event is work on a GPU (a kernel, a copy or a fill), going by its category."""
        return (self.category or "").lower() in _ON_DEVICE


def nested(events: list[Event]) -> tuple[list[Event], int]:
    """Work out which events enclose which, and set each event's `parent` and `self_ns`.

    Return the events sorted by thread and start time, and the number of events that start inside another
    event but end after it. A loose event is shortened until it nests.
    """
    firm = [event for event in events if not event.is_loose]
    # Of two events with the same times, the later holds the earlier in a file that lists them as they end.
    is_by_end = all(
        earlier.end <= later.end for earlier, later in pairwise(firm) if earlier.thread == later.thread
    )
    if len(firm) < len(events):
        by_start, _ = _nested(firm, is_by_end)
        for event in events:
            if event.is_loose:
                _shorten_to_nest(event, by_start)
    return _nested(events, is_by_end)


def covering_kernels(by_start: list[Event]) -> list[Event]:
    """Return the events on a device that begin before the next one of their stream, and end after it.

    A stream runs its work in order, so such a time is wrongly stamped, or holds that of the other work.
    """
    work = (event for event in by_start if event.is_on_device and event.end > event.start)
    return [
        event for event, later in pairwise(work) if event.thread == later.thread and event.end > later.end
    ]


def _shorten_to_nest(loose: Event, by_start: list[Event]) -> None:
    """Move the ends of a loose event inwards, until none of the nested events `by_start` crosses them."""

    def open_at(time: int) -> Iterator[Event]:
        """Yield the events of the same thread that began before `time` and end after it."""
        place = bisect_right(by_start, (loose.thread, time), key=lambda event: (event.thread, event.start))
        event = by_start[place - 1] if place else None
        while event and event.thread == loose.thread:
            if event.start < time < event.end:
                yield event
            event = event.parent

    start = max((event.end for event in open_at(loose.start) if event.end < loose.end), default=loose.start)
    end = min((event.start for event in open_at(loose.end) if event.start > loose.start), default=loose.end)
    loose.start, loose.end = start, max(start, end)


def _nested(events: list[Event], is_by_end: bool) -> tuple[list[Event], int]:
    """Do what `nested` does, for events as they are. `is_by_end` says that they are listed as they end."""
    order = sorted(
        (event.thread, event.start, -event.end, -index if is_by_end else index)
        for index, event in enumerate(events)
    )
    by_start = [events[abs(place[-1])] for place in order]
    enclosing: list[Event] = []
    covered_until: dict[Event, int] = {}
    overlapping = set()
    for event in by_start:
        event.parent, event.self_ns = None, event.end - event.start
        while enclosing and not _holds(enclosing[-1], event):
            outer = enclosing.pop()
            covered_until.pop(outer, None)
            if outer.thread == event.thread and outer.end - event.start > _ROUNDING_NS:
                overlapping.add(event)
        if enclosing:
            parent = event.parent = enclosing[-1]
            reach = covered_until.get(parent, parent.start)
            end = min(event.end, parent.end)
            parent.self_ns = (parent.self_ns or 0) - max(end - max(event.start, reach), 0)
            covered_until[parent] = max(reach, end)
        if event.end > event.start and not event.is_on_device:
            enclosing.append(event)
    return by_start, len(overlapping)


def _holds(outer: Event, inner: Event) -> bool:
    """Return whether the event `inner` lies within the event `outer`, on the same thread.

    The caller ensures that `inner` does not start before `outer`. To allow for rounded timestamps, `inner`
    may end up to 2 ns late, provided that it starts before `outer` ends.
    """
    slack = _ROUNDING_NS if inner.start < outer.end else 0
    return outer.thread == inner.thread and inner.start <= outer.end and inner.end <= outer.end + slack

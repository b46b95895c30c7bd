"""Decide for each round whether it takes a new layout, or which earlier one it repeats."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

FEWEST_LAYOUTS = 6  # The first rounds each take a new layout, whatever it costs.
_FIRST_REPEATS = 4  # So many rounds then repeat one, so that ten rounds can tell layout from noise.
_REPEAT_EVERY = 3  # Later, each third round is a repeat.
_MOST_LAYOUTS = 256
_SHARE_FOR_LINKS = 0.5  # of the time since the first round


class Rota:
    """A Rota gives each round the number of its layout, counting both from 0.

    With `wanted`, the rounds cycle through that many layouts. With None, most rounds take a new one, for as
    long as the links that are reported to `linking` take no more than half of the time. Unless it
    `watches_clock`, it gives the same answers on every machine, as if links took no time.
    """

    def __init__(self, wanted: int | None, *, watches_clock: bool = True) -> None:
        self._watches_clock = watches_clock
        self.wanted = wanted
        self.is_full = False  # Once this is set, no new layout is taken.
        self._of_rounds: list[int] = []
        self._uses: Counter[int] = Counter()
        self._started: float | None = None
        self._link_seconds = 0.0

    @property
    def of_rounds(self) -> list[int]:
        """Return the layout of each round that has been asked for so far."""
        return list(self._of_rounds)

    def layout_of(self, round_number: int) -> int:
        """Return the number of a round's layout. The same round always gets the same answer."""
        if self._started is None:
            self._started = time.monotonic()
        while len(self._of_rounds) <= round_number:
            # The oldest of the least used comes first, so that the repeats of a layout lie apart in time.
            is_new = not self._uses or self._takes_new(time.monotonic() - self._started)
            layout = len(self._uses) if is_new else min(self._uses, key=self._uses.__getitem__)
            self._of_rounds.append(layout)
            self._uses[layout] += 1
        return self._of_rounds[round_number]

    @contextmanager
    def linking(self) -> Iterator[None]:
        """Count the time that the block takes as spent on links."""
        started = time.monotonic()
        yield
        if self._watches_clock:
            self._link_seconds += time.monotonic() - started

    def _takes_new(self, elapsed: float) -> bool:
        """Return whether the next round takes a new layout, `elapsed` seconds after the first began."""
        rounds, layouts = len(self._of_rounds), len(self._uses)
        if self.is_full or layouts >= (self.wanted or _MOST_LAYOUTS):
            return False
        if self.wanted or layouts < FEWEST_LAYOUTS:
            return True
        is_repeat = rounds < FEWEST_LAYOUTS + _FIRST_REPEATS or rounds % _REPEAT_EVERY == 0
        return not is_repeat and self._link_seconds <= _SHARE_FOR_LINKS * elapsed

"""The one structure that sections, symbols and sources all fill: a map from ranges to labels.

No two ranges of a map overlap. Each byte therefore has one label or none, and the sizes by label add up.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

NO_LABEL = -1

_Integers = NDArray[np.int64]


@dataclass(frozen=True)
class RangeMap:
    """A RangeMap gives a label, which is a number from 0, to some ranges of addresses or of file offsets.

    Range i runs from `starts[i]` up to, but not including, `ends[i]`. The ranges are in order and not empty.
    """

    starts: _Integers
    ends: _Integers
    labels: _Integers

    @classmethod
    def of(cls, starts: ArrayLike, ends: ArrayLike, labels: ArrayLike | None = None) -> Self:
        """Return the map of these ranges, which may come in any order. Where they overlap, the first wins.

        Without `labels`, the label of each range is its index.
        """
        low, high = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        given = np.arange(len(low)) if labels is None else np.asarray(labels, np.int64)
        order = np.flatnonzero(low < high)
        order = order[np.argsort(low[order], kind="stable")]
        overlaps_earlier = low[order[1:]] < np.maximum.accumulate(high[order])[:-1]
        if not overlaps_earlier.any():
            return cls(low[order], high[order], given[order])

        cuts = np.unique(np.concatenate([low[order], high[order]]))
        first, last = np.searchsorted(cuts, low), np.searchsorted(cuts, high)
        winners = np.full(len(cuts) - 1, NO_LABEL)
        is_contested = np.append(overlaps_earlier, False) | np.append(False, overlaps_earlier)
        alone = order[~is_contested]
        winners[first[alone]] = alone
        for index in np.sort(order[is_contested])[::-1].tolist():
            winners[first[index] : last[index]] = index
        taken = np.flatnonzero(winners != NO_LABEL)
        return cls(cuts[taken], cuts[taken + 1], given[winners[taken]])

    def label_at(self, points: ArrayLike) -> _Integers:
        """Return the label of the range that holds each point, or NO_LABEL where none does."""
        wanted = np.asarray(points, np.int64)
        if not len(self.starts):
            return np.full(wanted.shape, NO_LABEL)
        before = np.searchsorted(self.starts, wanted, side="right") - 1
        return np.where((before >= 0) & (wanted < self.ends[before]), self.labels[before], NO_LABEL)

    def sizes(self, count: int) -> _Integers:
        """Return how many bytes have each of the labels from 0 to `count - 1`."""
        sizes = np.zeros(count, np.int64)
        np.add.at(sizes, self.labels, self.ends - self.starts)
        return sizes

    def covered(self, starts: ArrayLike, ends: ArrayLike) -> _Integers:
        """Return how many bytes of each of the given ranges have any label."""
        return self._covered_before(ends) - self._covered_before(starts)

    def only(self, label: int) -> Self:
        """Return the map of just those ranges that have this label."""
        kept = self.labels == label
        return type(self)(self.starts[kept], self.ends[kept], self.labels[kept])

    def _covered_before(self, points: ArrayLike) -> _Integers:
        """Return how many labelled bytes lie before each point."""
        wanted = np.asarray(points, np.int64)
        running = np.concatenate([[0], (self.ends - self.starts).cumsum()])
        finished = np.searchsorted(self.ends, wanted, side="right")
        next_start = np.append(self.starts, np.iinfo(np.int64).max)[finished]
        return np.asarray(running[finished] + wanted - np.minimum(next_start, wanted), np.int64)

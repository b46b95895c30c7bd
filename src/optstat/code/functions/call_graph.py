"""Work out which functions of a file refer to which others."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.image import Image
from optstat.code.functions.spans import CodeSpan
from optstat.code.functions.symbol_groups import SymbolGroup

# A Calls has the addresses of some instructions, and the address that each of them refers to.
Calls = tuple[NDArray[np.int64], NDArray[np.int64]]


def referred_to(
    image: Image, spans: Sequence[CodeSpan], calls: Iterable[Calls], groups: Sequence[SymbolGroup]
) -> dict[str, set[str]]:
    """Return the call graph: for each function's name, the functions that it calls or takes the address of.

    `calls` has pairs of arrays: the addresses of instructions, and the addresses that they refer to. The
    image's relocations are used as well. `groups[i]` is the function that `spans[i]` belongs to. Functions
    that the file does not define are left out.
    """
    starts = [span.address for span in spans]

    def name_at(address: int) -> str | None:
        index = bisect_right(starts, address) - 1
        return groups[index].name if index >= 0 and address < spans[index].end else None

    links = [pair for sites, targets in calls for pair in zip(sites.tolist(), targets.tolist(), strict=True)]
    links += [
        (relocation.site, relocation.target() if relocation.base_is_section else relocation.base)
        for relocation in image.relocations
        if relocation.external is None
    ]
    graph: dict[str, set[str]] = {}
    for site, target in links:
        if (user := name_at(site)) and (used := name_at(target)):
            graph.setdefault(user, set()).add(used)
    return graph


def reached_from(graph: Mapping[str, set[str]], roots: Iterable[str]) -> set[str]:
    """Return the roots, and every name that the graph leads to from them in any number of steps."""
    reached = set(roots)
    while fresh := {used for name in reached for used in graph.get(name, ())} - reached:
        reached |= fresh
    return reached

"""Which function of an object refers to which."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from optstat.code.containers.image import Image
from optstat.code.functions.spans import CodeSpan
from optstat.code.functions.symbol_groups import SymbolGroup

_FIELD_BYTES = 4  # a PC-relative address is measured from the end of its field


# The addresses of some instructions, and the address that each of them refers to.
Calls = tuple[NDArray[np.int64], NDArray[np.int64]]


def referred_to(
    image: Image, spans: Sequence[CodeSpan], calls: Iterable[Calls], groups: Sequence[SymbolGroup]
) -> dict[str, set[str]]:
    starts = [span.address for span in spans]

    def name_at(address: int) -> str | None:
        index = bisect_right(starts, address) - 1
        return groups[index].name if index >= 0 and address < spans[index].end else None

    links = [pair for sites, targets in calls for pair in zip(sites.tolist(), targets.tolist(), strict=True)]
    links += [
        (r.site, r.base + (r.addend + _FIELD_BYTES * r.from_site) * r.base_is_section)
        for r in image.relocations
        if r.external is None
    ]
    graph: dict[str, set[str]] = {}
    for site, target in links:
        if (user := name_at(site)) and (used := name_at(target)):
            graph.setdefault(user, set()).add(used)
    return graph


def reached_from(graph: Mapping[str, set[str]], roots: Iterable[str]) -> set[str]:
    found = set(roots)
    while fresh := {used for name in found for used in graph.get(name, ())} - found:
        found |= fresh
    return found

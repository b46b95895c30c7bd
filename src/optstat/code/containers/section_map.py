"""Find the section that holds an address."""

from collections.abc import Sequence

from optstat.code.containers.image import Section
from optstat.code.ranges.range_map import RangeMap


def section_map(sections: Sequence[Section]) -> RangeMap:
    """Return the map from each address to the index of the section that holds it."""
    return RangeMap.of([each.address for each in sections], [each.address + each.size for each in sections])

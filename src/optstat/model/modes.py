"""Notice samples that fall into two modes, and tell a real shift from another draw of the modes.

A trimmed mean drops the rarer mode as if it were outliers. Three slow samples of ten against seven of ten
then look like a certain change, although a coin gives as much. docs/statistics.md has the method.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, gammaln

from optstat.model.estimates import MAD_TO_DEVIATION, Floats, Integers, Samples

# Two clusters are distinct if their centres are this many deviations apart. The two halves of a normal
# distribution are 2.7 apart, and those of a uniform one 3.5.
_DISTINCT = 4.0
# Few samples fall into distinct clusters by chance, so they must be further apart: by this over their number.
_DISTINCT_BY_CHANCE = 40.0
_RAREST_MODE = 0.15  # a smaller share of the samples counts as outliers
# Two modes are a trait of the whole measurement if this share of the rows, and this many, have strays.
_COMMONLY_MIXED, _FEWEST_MIXED = 0.1, 2
_AS_FAR_APART = 0.25  # distances that differ by less than this share count as alike


def has_two_modes(samples: Samples, least_gap: Floats) -> NDArray[np.bool_]:
    """Return for each row whether its samples form two distinct clusters, at least `least_gap` apart.

    Each cluster must have two samples or more, and a fair share of them all.
    """
    ordered = samples.sorted()
    count = ordered.spread_out(ordered.counts)
    centred = ordered.values - ordered.spread_out(ordered.sums(ordered.values) / ordered.counts)
    # Every sample is tried as the last one of the lower cluster.
    below = np.arange(len(centred)) - ordered.spread_out(ordered.starts) + 1
    above = np.maximum(count - below, 1)
    running = centred.cumsum()
    sum_below = running - ordered.spread_out((running - centred)[ordered.starts])
    gap = -sum_below * count / (below * above)
    squares_within = ordered.spread_out(ordered.sums(centred**2)) + gap * sum_below
    freedom = np.maximum(count - 2, 1)
    deviation = np.sqrt(np.maximum(squares_within, 0) / freedom)
    is_split = (
        (np.minimum(below, above) >= np.maximum(_RAREST_MODE * count, 2))
        & (gap > (_DISTINCT + _DISTINCT_BY_CHANCE / freedom) * deviation)
        & (gap > ordered.spread_out(least_gap))
    )
    return np.logical_or.reduceat(is_split, ordered.starts)


def chance_of_the_mix(base: Samples, head: Samples) -> Floats:
    """Return for each row the p-value of "both sides draw from the same two clusters", or 0 if that is moot.

    That is in question if the samples cluster tightly around the two sides' medians, and some strays lie in
    the other side's cluster. All that differs then is a count, which Fisher's exact test judges.
    """
    centres = base.medians(), head.medians()
    distance = centres[1] - centres[0]
    strays, offsets = [], []
    for side, centre, towards_other in zip((base, head), centres, (distance, -distance), strict=True):
        offset, way = side.values - side.spread_out(centre), side.spread_out(towards_other)
        is_stray = np.abs(offset - way) < np.abs(way) / 2
        strays.append(side.sums(is_stray.astype(float)).astype(np.int64))
        offsets.append(Samples(np.abs(np.where(is_stray, offset - way, offset)), side.counts))
    deviation = MAD_TO_DEVIATION * offsets[0].joined(offsets[1]).medians()
    is_distinct = np.abs(distance) > _DISTINCT * deviation
    is_mixed = is_distinct & (strays[0] + strays[1] > 0)
    if is_mixed.sum() >= max(_COMMONLY_MIXED * len(distance), _FEWEST_MIXED):
        # Where many rows show two modes, a row whose sides are as far apart may have drawn one mode each.
        usual = np.median(np.abs(distance[is_mixed]))
        is_mixed |= is_distinct & (np.abs(np.abs(distance) - usual) < _AS_FAR_APART * usual)
    chance = np.zeros(len(distance))
    if is_mixed.any():
        chance[is_mixed] = _fisher(*(part[is_mixed] for part in (*strays, base.counts, head.counts)))
    return chance


def chance_of_the_flips(differences: Samples) -> Floats:
    """Return for each row the p-value of "each pair draws twice from the same two clusters", or 0 if moot.

    That is in question if most paired differences cluster well away from 0, and some lie near 0 or as far on
    its other side. A sign test then judges the pairs whose two samples are in different clusters.
    """
    centre = differences.medians()
    way = differences.spread_out(centre)
    steps = np.round(np.divide(differences.values, way, out=np.ones_like(way), where=way != 0))
    forward, level, backward = (
        differences.sums((steps == step).astype(float)).astype(np.int64) for step in (1, 0, -1)
    )
    offsets = Samples(np.abs(differences.values - steps.clip(-1, 1) * way), differences.counts)
    is_distinct = np.abs(centre) > _DISTINCT * MAD_TO_DEVIATION * offsets.medians()
    chance = np.minimum(2 * bdtr(backward, np.maximum(forward + backward, 1), 0.5), 1)
    return np.where(is_distinct & (level + backward > 0), chance, 0)


def _fisher(base_strays: Integers, head_strays: Integers, base: Integers, head: Integers) -> Floats:
    """Return the two-sided p-value of Fisher's exact test for each row.

    `base` and `head` count each side's samples, and the strays are those in the other side's cluster.
    """

    def log_choices(total: Integers, chosen: Integers) -> Floats:
        return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))

    # The more extreme tables are those with fewer strays on both sides.
    tables = Samples(np.empty(0), np.minimum(base_strays, head_strays) + 1)
    fewer = np.arange(tables.counts.sum()) - tables.spread_out(tables.starts)
    base_strays, head_strays, base, head = map(tables.spread_out, (base_strays, head_strays, base, head))
    log_chance = (
        log_choices(base, base_strays - fewer)
        + log_choices(head, head_strays - fewer)
        - log_choices(base + head, base_strays + head - head_strays)
    )
    return np.minimum(2 * tables.sums(np.exp(log_chance)), 1)

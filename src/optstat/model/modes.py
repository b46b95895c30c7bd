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
_OUTLYING = 6.0  # an outlier is this many deviations from its median
_AS_FAR_APART = 0.25  # distances that differ by less than this share count as alike


def has_two_modes(samples: Samples, least_gap: Floats) -> NDArray[np.bool_]:
    """Return for each row whether its samples form two distinct clusters, more than `least_gap` apart.

    The gap is that between the clusters' means. Each cluster needs at least two samples, and at least 15% of
    the row's samples.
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
    """Return each row's p-value for the hypothesis that base and head draw alike from the same two clusters.

    For example, a benchmark is either fast or slow, and it is slow in 3 of 10 base samples and 7 of 10 head
    samples. The medians then differ, but Fisher's exact test on those counts shows that this may be chance.

    Return 0 for a row that does not fit this pattern. It fits if the samples cluster tightly around the two
    sides' medians, and at least one lies in the other side's cluster.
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
        # A median can fall between the modes, so it is the larger distances that span them.
        usual = np.quantile(np.abs(distance[is_mixed]), 0.9)
        is_mixed |= is_distinct & (np.abs(np.abs(distance) - usual) < _AS_FAR_APART * usual)
    chance = np.zeros(len(distance))
    if is_mixed.any():
        chance[is_mixed] = _fisher(*(part[is_mixed] for part in (*strays, base.counts, head.counts)))
    return chance


def chance_of_the_flips(differences: Samples) -> Floats:
    """Return each row's p-value for the hypothesis that its paired samples flip between two modes by chance.

    `differences` has head minus base for each pair. If a benchmark is either fast or slow, they cluster at
    +d, 0 and -d, where d is the gap between the modes. A sign test compares the counts at +d and -d.

    Return 0 for a row that does not fit this pattern. It fits if the differences cluster tightly, their
    median is well away from 0, and at least one lies near 0 or near minus the median.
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
    """Return each row's two-sided p-value of Fisher's exact test, for samples that fall into two clusters.

    `base` and `head` are each side's number of samples. Most of the base's lie in one cluster, and most of
    the head's in the other. `base_strays` and `head_strays` count the exceptions, which lie in the other
    side's cluster.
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


def chance_of_the_outliers(base: Samples, head: Samples, least_gap: Floats) -> Floats:
    """Return for each row the p-value for the claim that outliers are equally common in base and head.

    An outlier lies far from its own side's median: by six deviations, and by the row's `least_gap`. High and
    low outliers are tested apart, with Fisher's exact test. A small value means that one side has a rare
    mode that the other lacks, which neither a median nor a trimmed mean would show.
    """
    offsets = [Samples(side.values - side.spread_out(side.medians()), side.counts) for side in (base, head)]
    both = offsets[0].joined(offsets[1])
    deviation = MAD_TO_DEVIATION * Samples(np.abs(both.values), both.counts).medians()
    far = np.maximum(_OUTLYING * deviation, least_gap)
    chance = np.ones(len(far))
    for sign in (1, -1):
        old, new = (
            side.sums((sign * side.values > side.spread_out(far)).astype(float)).astype(np.int64)
            for side in offsets
        )
        # The side with the smaller share of outliers has them as its strays, and the other side the rest.
        is_rising = old * head.counts <= new * base.counts
        strays = np.where(is_rising, old, base.counts - old), np.where(is_rising, head.counts - new, new)
        chance = np.minimum(chance, _fisher(*strays, base.counts, head.counts))
    return chance

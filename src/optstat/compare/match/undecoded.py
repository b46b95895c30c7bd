"""Find the functions whose counts of instructions may hide a change, since some bytes do not decode."""

import polars as pl

from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.verdicts import OUT_BY_STATUS
from optstat.model.catalog import UNDECODED_SIZE, metric_traits_of
from optstat.model.columns import Metric


def partly_counted(pairing: Pairing, metric: Metric, cells: pl.DataFrame) -> pl.DataFrame:
    """Return those `cells` of a metric that needs decoding which have undecoded bytes, and may differ.

    Code that is the same on both sides hides nothing, whether or not its rows found each other.
    """
    if not metric_traits_of(metric.name).needs_decoding:
        return cells.clear()
    sides = ((pairing.base, BASE_ROW, pairing.head), (pairing.head, HEAD_ROW, pairing.base))
    is_doubtful = pl.repeat(False, cells.height, eager=True)
    for table, row, other in sides:
        if (undecoded := table.info(UNDECODED_SIZE)).dtype.is_numeric() and undecoded.sum():
            has_twin = table.info("code_hash").is_in(other.info("code_hash").implode()).fill_null(False)
            is_moved = has_twin.gather(cells[row]) & (cells["state"] != "matched")
            is_doubtful |= ((undecoded > 0).gather(cells[row]) & ~is_moved).fill_null(False)
    return cells.filter(
        is_doubtful, pl.col("same_code").ne_missing(True), ~pl.col("state").is_in(OUT_BY_STATUS)
    )

"""Times in seconds, as hyperfine and pytest-benchmark write them: a summary, and perhaps the samples."""

from collections.abc import Mapping, Sequence

import msgspec
import polars as pl

from optstat.formats.results.repetitions import SUMMARY_FIELDS, number_series, scaled, summary_frame


class Seconds(msgspec.Struct, kw_only=True):
    mean: float | None = None
    median: float | None = None
    stddev: float | None = None
    min: float | None = None
    max: float | None = None


def timed(
    rows: pl.DataFrame,
    samples: Sequence[Sequence[float | None]],
    counts: list[int | None],
    summarised: Mapping[str, Sequence[Seconds]],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The repetitions of `time`, and the summaries; those of `time` only for rows without samples."""

    def in_ns(values: list[float | None]) -> pl.Series:
        return pl.select(scaled(pl.lit(number_series("time", values)), 1e9)).to_series()

    places = [place for place, own in enumerate(samples) for _ in own or [None]]
    repetitions = rows[places].with_columns(time=in_ns([time for own in samples for time in own or [None]]))
    fields = {
        name: {"count": number_series("count", counts)}
        | {
            field: in_ns([getattr(cell, source) for cell in cells])
            for source, field in SUMMARY_FIELDS.items()
        }
        for name, cells in summarised.items()
    }
    has_samples = pl.Series(list(map(bool, samples)), dtype=pl.Boolean)
    summaries = summary_frame(rows.select("name"), fields).with_columns(pl.when(~has_samples).then("time"))
    return repetitions, summaries

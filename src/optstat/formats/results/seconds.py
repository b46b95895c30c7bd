"""Convert times in seconds, as hyperfine and pytest-benchmark write them: a summary, and perhaps samples."""

from collections.abc import Mapping, Sequence

import msgspec
import polars as pl

from optstat.formats.results.repetitions import SUMMARY_FIELDS, number_series, scaled, summary_frame


class Seconds(msgspec.Struct, kw_only=True):
    """A Seconds holds the statistics that a tool gives for one time, in seconds."""

    mean: float | None = None
    median: float | None = None
    stddev: float | None = None
    min: float | None = None
    max: float | None = None


def samples_and_summaries(
    rows: pl.DataFrame,
    samples: Sequence[Sequence[float | None]],
    counts: list[int | None],
    summarised: Mapping[str, Sequence[Seconds]],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Convert benchmark timings from seconds to ns, and return a frame of samples and a frame of summaries.

    `rows` has a row for each benchmark. In the same order, `samples` has each benchmark's measured times,
    `counts` has its number of repetitions, and `summarised[metric]` has its statistics, such as the mean.

    The frame of samples is `rows` with each row repeated for each measured time, which goes in the column
    `time`. The frame of summaries has a row for each benchmark and a column for each metric in `summarised`.
    A benchmark that has measured times needs no summary of `time`, and gets null there.
    """

    def in_ns(values: list[float | None]) -> pl.Series:
        return pl.select(scaled(pl.lit(number_series("time", values)), 1e9)).to_series()

    places = [place for place, times in enumerate(samples) for _ in times or [None]]
    repetitions = rows[places].with_columns(
        time=in_ns([time for times in samples for time in times or [None]])
    )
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

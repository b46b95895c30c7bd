"""Read LLVM's statistics, which count what its passes did, from `-stats-json` or clang's `-save-stats`."""

import polars as pl

from optstat.formats.reading.json_lines import parse_text
from optstat.formats.reading.request import Request, read_text
from optstat.formats.results.repetitions import number_series, results_run, scaled
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run

# Statistics count different things, and timers nest, so neither has a total.
_METRICS = (
    Metric("count", unit="count", aggregate=None, description="LLVM leaves out a statistic that stayed 0."),
    Metric(
        "time",
        unit="ns",
        better="lower",
        aggregate=None,
        noisy=True,
        of_build=True,
        description="Of a timer.",
    ),
)
_TIMER = r"^time\..*\.(wall|user|sys)$"


def read(request: Request) -> list[Run]:
    """Return one Run whose `statistic` table has a `count` for each statistic and a `time` for each timer."""
    # Two source files can define one statistic, which then comes twice.
    pairs = parse_text(read_text(request.path), request.path, object_pairs_hook=tuple)
    if not isinstance(pairs, tuple):
        raise OptstatError(f"{request.path}: expected an object of statistics")
    for name, value in pairs:
        if type(value) not in (int, float):
            raise OptstatError(f'{request.path}: "{name}" is not a number')
    names = pl.Series("name", [name for name, _ in pairs], pl.String)
    timers = names.str.contains(_TIMER).to_list()
    values = [(value, is_timer) for (_, value), is_timer in zip(pairs, timers, strict=True)]
    counts = number_series("count", [None if is_timer else value for value, is_timer in values])
    times = number_series("time", [value if is_timer else None for value, is_timer in values])
    figures = pl.col("count", "time")
    rows = (
        pl.DataFrame([names, counts, times])
        .group_by("name", maintain_order=True)
        .agg(pl.when(figures.count() > 0).then(figures.sum()))
    )
    rows = rows.with_columns(time=scaled(pl.col("time"), 1e9))
    return [results_run(request, rows, ["name"], _METRICS, {}, table="statistic")]

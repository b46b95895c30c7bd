"""Build the Run of a GPU's counters from the launches of its kernels, whatever recorded them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.formats.reading.request import Request
from optstat.formats.traces.dispatches import dispatch_run, extra_keys
from optstat.model.catalog import LIST_SEPARATOR, STANDARD
from optstat.model.columns import Metric
from optstat.model.registry import Registry
from optstat.model.run import Run
from optstat.model.table import SAMPLE, Shape, Table

LABELS = ("name", "device", SAMPLE)  # the columns that identify a launch


def counter(name: str, **declared: Any) -> Metric:
    """Return the Metric for the hardware counter `name`. `declared` sets or overrides any of its fields.

    By default it is a float that varies between runs and has no total over rows. A total would mislead,
    because profilers mix counts with rates, and kernels differ in how often they are launched.
    """
    return Metric(name, **{"type": "float", "noisy": True, "aggregate": None, **declared})


def counter_run(
    request: Request,
    launches: Mapping[tuple[str, ...], pl.DataFrame],
    metrics: Sequence[Metric],
    meta: dict[str, Any],
    duration: str | None,
) -> Run:
    """Return a Run whose `counter` table has a row for each GPU kernel and a sample for each launch of it.

    `launches` holds the measured values. Under the key `()` is a frame with a row for each launch, and the
    columns `name`, `device`, `sample` and the metrics. Under a key such as `("channel",)` is a frame with a
    row for each launch and channel, for metrics that are counted by channel. `metrics` describes all the
    metrics, and `meta` is the Run's metadata.

    `duration` names the metric that holds a launch's time in ns, or is None. If it is given and `request`
    asks for the `dispatch` table, the Run also gets that table of kernel times.
    """
    plain = launches[()]
    keys = ["name", *extra_keys(request, ["device"])]
    devices = pl.col("device").drop_nulls().unique().sort().str.join(LIST_SEPARATOR).replace("", None)
    rows = plain.group_by(keys, maintain_order=True).agg([] if "device" in keys else [devices])
    shaped = {
        Shape("sample", dims): frame.select(*keys, *dims, SAMPLE, pl.exclude(*LABELS, *dims))
        for dims, frame in launches.items()
    }
    run = Run(
        {"system": request.system, **meta},
        Registry([*metrics, STANDARD["device"]]),
        {"counter": Table("counter", tuple(keys), rows, shaped)},
    )
    if duration is None or not request.asks_for("dispatch"):
        return run
    times = plain.select("name", "device", duration_ns=pl.col(duration).round().cast(pl.Int64, strict=False))
    profile = dispatch_run(request, times, [])
    return replace(
        run,
        meta=run.meta | {"one_capture": list(dict.fromkeys([*meta["one_capture"], "duration_ns"]))},
        registry=Registry({**run.registry, **profile.registry}.values()),
        tables={**run.tables, **profile.tables},
    )

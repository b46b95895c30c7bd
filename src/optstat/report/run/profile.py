"""A profile for people and for programs: kernels by total time, then queues and memory."""

from collections.abc import Sequence

import polars as pl

from optstat.model.catalog import STANDARD
from optstat.model.query.profile import profile
from optstat.model.query.selection import Names, Selection
from optstat.model.run import Run
from optstat.model.text.figures import ABSENT, amount
from optstat.model.text.wording import counted, warnings_of
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.dialects.machine import Rows, json_document
from optstat.report.labels import label_grid, without_parameters

_OTHER_TABLES = {
    "queue": "Queues (spans overlap and hold the kernels, so they are not added up)",
    "memory": "Memory",
}
UNITS = ("ns", "ticks")
_SPREAD = ("median", "p10", "p90", "p99")


def profile_frames(run: Run, top: int | None, match: str | None, by: Names) -> dict[str, pl.DataFrame]:
    """By table. Queues and memory are left out of a view of some of the kernels, or of groups."""
    frames = {"dispatch": profile(run, match=match, by=by)}
    if Selection.of(None, None, match, by) == Selection():
        frames |= {name: run.tables[name].rows for name in _OTHER_TABLES if name in run.tables}
    return frames if top is None else frames | {"dispatch": frames["dispatch"].head(top)}


def profile_rows(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> list[pl.DataFrame]:
    return [
        frame.with_columns(
            table=pl.lit(name), **({"system": pl.lit(run.name)} if len(runs) > 1 else {})
        ).select("table", pl.exclude("table"))
        for run in runs
        for name, frame in profile_frames(run, top, match, by).items()
    ]


def profile_json(runs: Sequence[Run], top: int | None, match: str | None, by: Names) -> str:
    entries = [
        {
            "system": run.name,
            "tables": {name: Rows([frame]) for name, frame in profile_frames(run, top, match, by).items()},
        }
        for run in runs
    ]
    return json_document({"runs": entries, "warnings": warnings_of(runs)})


def profile_blocks(run: Run, top: int, match: str | None, by: Names) -> list[Block]:
    frames = profile_frames(run, None, match, by)
    kernels = frames.pop("dispatch")
    keys = Selection.of(None, None, None, by).group_columns or list(run.tables["dispatch"].keys)
    blocks: list[Block] = [Heading(run.name, level=1)]
    timed = [
        unit for unit in UNITS if f"total_{unit}" in kernels.columns and kernels[f"total_{unit}"].count()
    ]
    for unit in timed:
        # A kernel without any valid time is listed once, with the first.
        is_untimed = pl.all_horizontal(pl.col(f"total_{other}").is_null() for other in timed) & (
            unit == timed[0]
        )
        rows = kernels.filter(pl.col(f"total_{unit}").is_not_null() | is_untimed)
        blocks += _kernels(
            rows.sort(f"total_{unit}", descending=True, nulls_last=True, maintain_order=True), keys, unit, top
        )
    if not timed:
        blocks.append(Paragraph([f"No kernel has a valid time{f' and matches {match!r}' if match else ''}."]))
    for name, frame in frames.items():
        blocks += _plain(_OTHER_TABLES[name], frame, run.tables[name].keys) if top else []
    return blocks


def _kernels(frame: pl.DataFrame, keys: list[str], unit: str, top: int) -> list[Block]:
    total, share, metric = (
        f"total_{unit}",
        "share" if unit == "ns" else f"share_{unit}",
        STANDARD.metrics[f"total_{unit}"],
    )
    whole = amount(sum(frame[total].drop_nulls()), metric, with_unit=True)
    calls = f" in {counted(int(frame['calls'].sum()), 'call')}" if "calls" in frame.columns else ""
    heading = Heading(f"{counted(frame.height, 'kernel' if keys == ['name'] else 'group')}: {whole}{calls}")
    shown = without_parameters(frame.head(top))
    columns, labels = label_grid(
        shown, [*keys, *["category"] * ("category" in frame.columns and "category" not in keys)]
    )
    figures: dict[str, list[Cell]] = {
        "total": [amount(value, metric) for value in shown[total]],
        "share": [ABSENT if value is None else f"{value:.1%}" for value in shown[share]],
        **(
            {"calls": [amount(count, STANDARD.metrics["calls"]) for count in shown["calls"]]} if calls else {}
        ),
        **{
            name: [
                Span(amount(value, metric), "plain" if name == "median" else "faint")
                for value in shown[f"{name}_{unit}"]
            ]
            for name in _SPREAD
            if f"{name}_{unit}" in shown.columns
        },
    }
    rows = [[*names, *cells] for names, *cells in zip(labels, *figures.values(), strict=True)]
    return (
        [heading, Grid([*columns, *map(GridColumn, figures)], rows), *omitted(frame.height - top)]
        if top
        else [heading]
    )


def _plain(title: str, frame: pl.DataFrame, keys: Sequence[str]) -> list[Block]:
    metrics = [metric for name, metric in STANDARD.metrics.items() if name in frame.columns]
    columns, labels = label_grid(frame, keys)
    rows = [
        [*names, *(amount(row[m.name], m) for m in metrics)]
        for names, row in zip(labels, frame.iter_rows(named=True), strict=True)
    ]
    return [Heading(title), Grid([*columns, *(GridColumn(metric.name) for metric in metrics)], rows)]

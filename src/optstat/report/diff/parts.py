"""The pieces that the layouts of a diff and of a ranking share."""

from collections.abc import Mapping, Sequence

import polars as pl

from optstat.compare.comparison import Comparison, Failure
from optstat.compare.match.cells import dimension_column
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES
from optstat.model.text.figures import percent, share
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import (
    Block,
    Cell,
    Grid,
    GridColumn,
    Heading,
    Paragraph,
    Span,
    Tone,
    omitted,
    tone_of,
)
from optstat.report.labels import TONES, noun_for, status_blocks


def row_labels(found: MetricDiff, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The arguments of `label_grid`."""
    keys, dims = found.pairing.keys, found.metric.dims
    labels = found.pairing.labels(rows, list(dict.fromkeys([*keys, "demangled"])))
    return labels.with_columns(rows[dimension_column(name)].alias(name) for name in dims), [*keys, *dims]


def change_tone(found: MetricDiff, change: float | None) -> Tone:
    """A noisy figure is coloured only when some row really moved that way."""
    tone = tone_of(change, found.metric)
    is_backed = any(found.summary.count(verdict) for verdict, its_tone in TONES.items() if its_tone == tone)
    return tone if is_backed or not found.metric.noisy else "plain"


def ratio_span(found: MetricDiff, ratio: float | None) -> Span:
    return Span(percent(ratio), change_tone(found, ratio and ratio - 1))


def verdict_counts(found: MetricDiff) -> dict[str, int]:
    """By the words that people see. A row that was not tested is not called inconclusive."""
    summary = found.summary
    return {
        **{name: summary.count(name) for name in (*CHANGES, "unchanged")},
        "inconclusive": summary.inconclusive - summary.untested,
        "untested": summary.untested,
        "not compared": summary.not_compared,
        # These are in a net total.
        "removed": summary.only_base * (summary.only_base_total != 0),
        "added": summary.only_head * (summary.only_head_total != 0),
    }


def outcome(verdicts: Mapping[str, int]) -> Span:
    order = (*CHANGES, "unchanged", "inconclusive", "untested", "removed", "added", "not compared")
    counts = {name: verdicts[name] for name in order if verdicts.get(name)}
    telling = {name: count for name, count in counts.items() if name not in ("unchanged", "not compared")}
    shown = telling or counts
    tone = TONES.get(next(iter(shown)), "faint") if len(shown) == 1 else "plain"
    return Span(", ".join(f"{count:,} {name}" for name, count in shown.items()), tone)


def reach_blocks(diffs: Sequence[MetricDiff]) -> list[Block]:
    """What the open rows of one metric could have shown, and what it would take to settle them."""
    lines = []
    if any(found.summary.untested for found in diffs):
        lines.append("untested: without several samples a side, a change cannot be told from noise")
    reach, needed = (
        sorted(value for found in diffs if found.metric.noisy for value in found.cells[name].drop_nulls())
        for name in ("detectable", "samples_needed")
    )
    if reach:
        usually = "typically, " if len(reach) > 1 else ""
        remedy = f"; about {needed[len(needed) // 2]:,} samples a side are needed" if needed else ""
        lines.append(
            f"inconclusive: {usually}a change under {share(reach[len(reach) // 2])} could not be seen{remedy}"
        )
    return [Paragraph([Span(line, "faint")], indent=1) for line in lines]


def distinct_failures(failures: Sequence[Failure]) -> list[Failure]:
    """A kernel that did not compile is a failure in two tables."""
    first_table: dict[tuple[object, ...], str] = {}
    kept = {}
    for failure in failures:
        cause = (failure.system, failure.message, failure.command)
        if first_table.setdefault(cause, failure.table) == failure.table or failure.command is None:
            kept[failure.table, failure.system, *failure.key.values()] = failure
    return list(kept.values())


def failure_notice(failures: Sequence[Failure]) -> list[Block]:
    if not failures:
        return []
    rows = {(failure.table, *failure.key.values()) for failure in failures}
    is_one_table = len({row[0] for row in rows}) == 1
    noun = noun_for(failures[0].table, list(failures[0].key)) if is_one_table else "row"
    new = sum(failure.verdict == "new_failure" for failure in failures)
    text = f"{counted(len(rows), noun)} not ok and in no total" + (
        f": {counted(new, 'new failure')}" if new else ""
    )
    return [Paragraph([Span(f"{text} (see the end).", "bad" if new else "warning")])]


def status_grid(comparison: Comparison) -> list[Block]:
    """How many rows of each side have each status, in the first table that has one that is not ok."""
    if not comparison.internal.failures:
        return []
    tables = [run.tables[comparison.internal.failures[0].table] for run in comparison.internal.runs]
    counts = [dict(table.info("status").fill_null("ok").value_counts().iter_rows()) for table in tables]
    statuses = sorted(counts[0].keys() | counts[1].keys(), key=lambda status: (status != "ok", status))
    rows: list[list[Cell]] = [
        [run.name, f"{table.rows.height:,}", *(f"{own.get(status, 0):,}" for status in statuses)]
        for run, table, own in zip(comparison.internal.runs, tables, counts, strict=True)
    ]
    nouns = counted(0, noun_for(tables[0].name, tables[0].keys)).removeprefix("0 ")
    return [Grid([GridColumn("", "label"), *map(GridColumn, (nouns, *statuses))], rows)]


def failure_blocks(failures: Sequence[Failure], top: int) -> list[Block]:
    if not failures:
        return []
    blocks: list[Block] = [Heading("Not ok")]
    for failure in sorted(failures, key=lambda failure: failure.verdict != "new_failure")[:top]:
        news = {"new_failure": " (new failure)", "fixed": " (fixed)"}.get(failure.verdict, "")
        tone: Tone = "bad" if failure.verdict == "new_failure" else "warning"
        what = f"{failure.status} under {failure.system}{news}"
        blocks += status_blocks(failure.key, what, tone, failure.message, failure.command)
    return blocks + omitted(len(failures) - top)

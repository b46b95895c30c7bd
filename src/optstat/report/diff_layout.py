"""A Comparison for people: the answer first, then the largest changes, then everything else in brief."""

from collections.abc import Sequence
from typing import Any

from optstat.compare.cells import dimension_column
from optstat.compare.comparison import Comparison, Failure
from optstat.compare.metric_diff import CHANGES, MetricDiff
from optstat.model.catalog import STANDARD
from optstat.model.wording import counted, some_of
from optstat.report.labels import label_grid, noun_for, status_blocks
from optstat.report.layout import (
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
from optstat.report.numbers import ABSENT, amount, percent

# Metrics shown row by row; the others get one line each, unless the user picked no more than this.
_MOST_DETAILED = 4
_LISTS: tuple[tuple[str, str, int], ...] = (
    ("regressed", "Largest regressions", 1),
    ("improved", "Largest improvements", 1),
    ("changed", "Largest changes", 1),
    ("only_base", "Largest removed", 2),
    ("only_head", "Largest added", 2),
)
_TONES: dict[str, Tone] = {"regressed": "bad", "improved": "good", "changed": "neutral"}


def diff_blocks(comparison: Comparison, top: int) -> list[Block]:
    diffs = [found for found in comparison._diffs if found.cells.height or found.left_out]
    detailed = _detailed(diffs)
    blocks: list[Block] = [Heading(f"{comparison.base} → {comparison.head}", level=1)]
    blocks += _verdict(diffs, comparison._failures)
    for found in detailed:
        blocks += [*_answer(found, diffs), *_largest_changes(found, top)]
    if others := [found for found in diffs if found not in detailed]:
        blocks += _in_brief(others, diffs, "Other metrics" if detailed else "Metrics")
    return blocks + _failure_blocks(comparison._failures, top)


def _detailed(diffs: list[MetricDiff]) -> list[MetricDiff]:
    """The first headline, then what moved among the other headlines and the user's own metrics."""
    usable = [found for found in diffs if found.summary["compared"] or found.moved]
    headlines = {found.table: found for found in reversed(usable)}

    def deserves_rows(found: MetricDiff) -> bool:
        is_headline = found is headlines[found.table] and found.table != "module"
        return found.moved and (
            is_headline or found.metric.name not in STANDARD or len(usable) <= _MOST_DETAILED
        )

    return [*usable[:1], *filter(deserves_rows, usable[1:])][:_MOST_DETAILED]


def _verdict(diffs: list[MetricDiff], failures: Sequence[Failure]) -> list[Block]:
    if failures:
        rows = {(failure.table, *failure.key.values()) for failure in failures}
        noun = (
            noun_for(failures[0].table, list(failures[0].key))
            if len({row[0] for row in rows}) == 1
            else "row"
        )
        new = sum(failure.verdict == "new_failure" for failure in failures)
        text = f"{counted(len(rows), noun)} not ok and in no total" + (
            f": {counted(new, 'new failure')}" if new else ""
        )
        return [Paragraph([Span(f"{text} (see the end).", "bad" if new else "warning")])]
    if not diffs:
        return [Paragraph(["Nothing to compare."])]
    signs = ("only_base", "only_head", "same_value_other_code")
    if any(found.moved or any(found.summary[sign] for sign in signs) for found in diffs):
        return []
    is_open = any(found.summary["inconclusive"] or found.summary["not_compared"] for found in diffs)
    return [
        Paragraph([Span("No change found in what could be judged." if is_open else "No change.", "strong")])
    ]


def _title(found: MetricDiff, diffs: Sequence[MetricDiff]) -> str:
    is_shared = sum(other.metric.name == found.metric.name for other in diffs) > 1
    return f"{found.table}.{found.metric.name}" if is_shared else found.metric.name


def _whole_totals(found: MetricDiff) -> tuple[Any, Any]:
    """For an exact sum, all of each side, so that the change is the net one. Otherwise what is matched."""
    summary = found.summary
    if found.metric.aggregate == "sum" and not found.metric.noisy:
        base, head = (
            sum(summary[f"{part}{side}_total"] for part in ("", "only_", "nameless_"))
            for side in ("base", "head")
        )
        return base, head
    return (summary["base_total"], summary["head_total"]) if summary["compared"] else (None, None)


def _change_tone(found: MetricDiff, change: float | None) -> Tone:
    """A noisy figure is coloured only when some row really moved that way."""
    tone = tone_of(change, found.metric)
    is_backed = any(found.summary[verdict] for verdict, its_tone in _TONES.items() if its_tone == tone)
    return tone if is_backed or not found.metric.noisy else "plain"


def _ratio_span(found: MetricDiff, ratio: float | None) -> Span:
    return Span(percent(ratio), _change_tone(found, ratio and ratio - 1))


def _answer(found: MetricDiff, diffs: Sequence[MetricDiff]) -> list[Block]:
    summary, metric = found.summary, found.metric
    noun = "value" if metric.dims else noun_for(found.table, found.pairing.keys)
    blocks: list[Block] = [
        Heading(_title(found, diffs) + (f" ({metric.better} is better)" if metric.better else ""))
    ]
    base, head = _whole_totals(found)
    if base is not None and head is not None:
        change = amount(head - base, metric, signed=True, with_unit=True)
        share = f" ({percent(head / base)})" if base > 0 and head != base else ""
        kind = "net" if metric.aggregate == "sum" and not metric.noisy else str(metric.aggregate)
        totals = f"   {amount(base, metric)} → {amount(head, metric, with_unit=True)}"
        blocks.append(
            Paragraph([f"{kind} ", Span(change + share, _change_tone(found, head - base)), totals], indent=1)
        )
        if kind == "net":
            blocks += _reconciliation(found, noun)
    blocks.append(Paragraph(_counts(found, noun), indent=1))
    if summary["geomean"] is not None:
        spans: list[Cell] = ["geomean ", _ratio_span(found, summary["geomean"]), " overall"]
        if summary["geomean_changed"] is not None:
            spans += [", ", _ratio_span(found, summary["geomean_changed"]), " in diffs"]
        if summary["geomean_excluded"]:
            spans.append(Span(f" ({summary['geomean_excluded']:,} left out: zero or less)", "faint"))
        blocks.append(Paragraph(spans, indent=1))
    return blocks


def _reconciliation(found: MetricDiff, noun: str) -> list[Block]:
    summary = found.summary
    parts = [
        (
            "matched",
            summary["head_total"] - summary["base_total"],
            f"in {counted(summary['compared'], noun)}",
        ),
        ("removed", -summary["only_base_total"], f"in {counted(summary['only_base'], noun)}"),
        ("added", summary["only_head_total"], f"in {counted(summary['only_head'], noun)}"),
    ]
    if summary["nameless_base_total"] or summary["nameless_head_total"]:
        parts.append(
            (
                "nameless",
                summary["nameless_head_total"] - summary["nameless_base_total"],
                "in code without symbols",
            )
        )
    rows: list[list[Cell]] = [
        [f"  {name}", amount(change, found.metric, signed=True, with_unit=True), Span(where, "faint")]
        for name, change, where in parts
    ]
    return [Grid([GridColumn("", "word"), GridColumn(""), GridColumn("", "word")], rows)]


def _counts(found: MetricDiff, noun: str) -> list[Cell]:
    summary = found.summary
    verdicts = ("improved", "regressed") if found.metric.better else ("changed",)
    spans = [
        Span(f"{summary[name]:,} {name}", _TONES[name] if summary[name] else "plain") for name in verdicts
    ]
    other_code = None if found.metric.noisy else summary["same_value_other_code"]
    if other_code is not None:
        spans.append(
            Span(f"{other_code:,} same {'size' if found.metric.unit == 'bytes' else 'value'}, other code")
        )
    spans.append(Span(f"{summary['unchanged'] - (other_code or 0):,} unchanged"))
    rest = {"inconclusive": "inconclusive", "not_compared": "not compared"}
    if found.metric.aggregate != "sum" or found.metric.noisy:
        rest |= {"only_base": "removed", "only_head": "added"}
    spans += [Span(f"{summary[name]:,} {words}") for name, words in rest.items() if summary[name]]
    return [part for span in spans for part in ("; ", span)][1:]


def _largest_changes(found: MetricDiff, top: int) -> list[Block]:
    blocks: list[Block] = []
    lists = (
        _LISTS
        if any(found.summary[name] for name in CHANGES)
        else (("inconclusive", "Inconclusive", 1), *_LISTS)
    )
    for verdict, title, divisor in lists:
        if top and found.summary[verdict]:
            # What was removed or added is usually explained by a change above, so it gets less room.
            shown = max(top // divisor, 1) if top <= 10 else top
            blocks += [Heading(f"{title}: {found.metric.name}", level=3), _rows_grid(found, verdict, shown)]
            blocks += omitted(found.summary[verdict] - shown)
    return blocks


def _rows_grid(found: MetricDiff, verdict: str, top: int) -> Grid:
    metric, keys = found.metric, found.pairing.keys
    rows = found.rows(top, (verdict,))
    labels = found.pairing.labels(rows, list(dict.fromkeys([*keys, "demangled"])))
    labels = labels.with_columns(rows[dimension_column(name)].alias(name) for name in metric.dims)
    columns, names = label_grid(labels, [*keys, *metric.dims])
    if verdict in ("only_base", "only_head"):
        side = verdict.removeprefix("only_")
        return Grid(
            [*columns, GridColumn(side)],
            [[*name, amount(value, metric)] for name, value in zip(names, rows[side], strict=True)],
        )
    tone = _TONES.get(verdict, "plain")
    cells: list[list[Cell]] = [
        [
            *name,
            amount(base, metric),
            amount(head, metric),
            Span(amount(head - base, metric, signed=True), tone),
            Span(percent(ratio), tone),
        ]
        for name, (base, head, ratio) in zip(names, rows.select("base", "head", "ratio").rows(), strict=True)
    ]
    return Grid([*columns, *map(GridColumn, ("base", "head", "change", "%"))], cells)


def _in_brief(others: list[MetricDiff], diffs: list[MetricDiff], title: str) -> list[Block]:
    def is_still(found: MetricDiff) -> bool:
        return not found.moved and not found.metric.noisy and not found.summary["not_compared"]

    rows = []
    for found in (found for found in others if not is_still(found)):
        base, head = _whole_totals(found) if found.summary["compared"] or found.moved else (None, None)
        kind = "" if found.metric.aggregate in ("sum", None) else f" ({found.metric.aggregate})"
        change = _ratio_span(found, head / base) if base and base > 0 and head is not None else ABSENT
        totals = [amount(base, found.metric), amount(head, found.metric), change]
        rows.append(
            [
                _title(found, diffs) + kind,
                *totals,
                _ratio_span(found, found.summary["geomean"]),
                _outcome(found),
            ]
        )
    columns = [
        GridColumn("metric", "label"),
        *map(GridColumn, ("base", "head", "total", "geomean")),
        GridColumn("rows", "prose"),
    ]
    blocks: list[Block] = [Heading(title), *([Grid(columns, rows)] if rows else [])]
    if still := [_title(found, diffs) for found in others if is_still(found)]:
        blocks.append(Paragraph([Span(f"unchanged: {some_of(still, 12)}", "faint")], indent=1))
    return blocks


def _outcome(found: MetricDiff) -> Span:
    summary = found.summary
    names = [name for name in (*CHANGES, "inconclusive") if summary[name]] or [
        name for name in ("unchanged", "not_compared") if summary[name]
    ]
    tone = _TONES.get(names[0], "faint") if len(names) == 1 else "plain"
    return Span(", ".join(f"{summary[name]:,} {name.replace('_', ' ')}" for name in names), tone)


def _failure_blocks(failures: Sequence[Failure], top: int) -> list[Block]:
    if not failures:
        return []
    blocks: list[Block] = [Heading("Not ok")]
    for failure in sorted(failures, key=lambda failure: failure.verdict != "new_failure")[:top]:
        outcome = {"new_failure": " (new failure)", "fixed": " (fixed)"}.get(failure.verdict, "")
        tone: Tone = "bad" if failure.verdict == "new_failure" else "warning"
        what = f"{failure.status} under {failure.system}{outcome}"
        blocks += status_blocks(failure.key, what, tone, failure.message, failure.command)
    return blocks + omitted(len(failures) - top)

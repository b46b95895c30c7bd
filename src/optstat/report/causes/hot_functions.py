"""Lay out the functions that account for a workload's change, for people and as JSON."""

from collections.abc import Sequence
from typing import Any

from optstat.causes.hotspots.attribution import Attribution, Pair, Part
from optstat.causes.hotspots.wording import (
    cost_text,
    inlinings_text,
    part_name,
    ratio_text,
    share_text,
    total_text,
    why_no_function,
)
from optstat.compare.workloads import WorkloadVerdict
from optstat.model.query.breakdowns import OUTSIDE
from optstat.model.text.figures import ABSENT
from optstat.model.text.wording import counted
from optstat.report.dialects.blocks import Block, Cell, Grid, GridColumn, Heading, Paragraph, Span, tone_of

_MOST_PLAIN_SHARE = 1.05  # A larger share of a change needs a word of explanation.


def attribution_blocks(
    attribution: Attribution, systems: tuple[str, str], top: int, *, system: str | None = None
) -> list[Block]:
    """Return the section on the `top` functions behind one workload's change, or the line on why it has none.

    `systems` names the base and the head, and `system` is added to the title. A timed workload that failed or
    did not change gets no section, since its verdict says all.
    """
    verdict = attribution.verdict
    if verdict and not verdict.is_change and attribution.outcome != "attributed":
        return []
    name = verdict.name if verdict else attribution.workload
    label = " under ".join(filter(None, (name, system)))
    title = ": ".join(filter(None, (label, total_text(attribution) if attribution.metric else None)))
    parts = attribution.largest(top)
    blocks: list[Block] = [
        Heading((title or "Functions") + (", by function" if parts else ""), stays_open=True)
    ]
    if attribution.outcome != "attributed":
        reason = why_no_function(attribution)
        is_offset = parts and attribution.outcome == "not_changed"
        blocks.append(_note(f"{reason}; these only moved against each other" if is_offset else reason))
    elif verdict and verdict.metric.noisy and attribution.metric and not attribution.metric.noisy:
        doubt = "the samples cannot divide the time" if verdict.is_change else "the time is inconclusive"
        blocks.append(_note(f"{doubt}, so these are counted instructions"))
    if parts:
        blocks.append(_grid(attribution, parts, systems))
    for part in parts:
        if part.inlined:
            blocks.append(_note(inlinings_text(part)))
    return blocks


def footnotes(attributions: Sequence[Attribution], top: int) -> list[Block]:
    """Return the notes on how to read lists of `top` functions. Each is given once in a report."""
    listed = [each for each in attributions if each.parts]
    notes = []
    if any(part.functions[0].code == OUTSIDE for each in listed for part in each.largest(top)):
        notes.append("outside: code that neither side compiled")
    if any((each.parts[0].share or 0) > _MOST_PLAIN_SHARE for each in listed if each.outcome == "attributed"):
        notes.append("a share is above 100% where other functions moved the other way")
    if any(each.lacks_repeats and not each.is_scaled for each in listed):
        notes.append("with under 3 profiles a side, a difference between runs looks like a change")
    if any(_may_have_moved(each) for each in listed):
        notes.append(
            "these inputs have no call graph, so cost that inlining moved into a caller looks like a change"
        )
    return list(map(_note, notes))


def _may_have_moved(attribution: Attribution) -> bool:
    """Return whether some functions rose and others fell, and no call graph was there to group them."""
    return not attribution.knows_calls and len({part.change > 0 for part in attribution.parts}) > 1


def _note(text: str) -> Paragraph:
    return Paragraph([Span(text, "faint")], indent=1)


def _grid(attribution: Attribution, parts: Sequence[Part], systems: tuple[str, str]) -> Grid:
    """Return a grid with a line for each of `parts`, and one for all the other functions together."""
    metric = attribution.metric
    assert metric
    has_shares = attribution.outcome == "attributed"
    states = [_code_text(part, systems) for part in parts]

    def line(name: Cell, cost: Pair, instructions: Pair | None, code: str, *, is_rest: bool) -> list[Cell]:
        change = cost[1] - cost[0]
        tone = "faint" if is_rest else tone_of(change, metric) if has_shares else "plain"
        cells: list[Cell] = [
            name,
            *(Span(cost_text(each, metric), "faint" if is_rest else "plain") for each in cost),
        ]
        cells.append(Span(cost_text(change, metric, signed=True), tone))
        if has_shares:
            cells.append(Span(share_text(change / attribution.change), tone))
        if instructions:
            cells.append(
                Span(
                    ratio_text(instructions) if any(instructions) else ABSENT, "faint" if is_rest else "plain"
                )
            )
        return [*cells, code] if any(states) else cells

    rows = [
        line(part_name(part), part.cost, part.instructions, state, is_rest=False)
        for part, state in zip(parts, states, strict=True)
    ]
    if others := attribution.functions - sum(any(f.cost) for part in parts for f in part.functions):
        counts = None
        if whole := attribution.instructions:
            base, head = (
                whole[side] - sum((p.instructions or (0, 0))[side] for p in parts) for side in (0, 1)
            )
            counts = base, head
        name = Span(f"the rest ({counted(others, 'function')})", "faint")
        rows.append(line(name, attribution.rest(parts), counts, "", is_rest=True))
    titles = ["change"] + ["share"] * has_shares + ["executed"] * bool(attribution.instructions)
    sides = [GridColumn(title, is_spare=True) for title in ("base", "head")]
    columns = [GridColumn("function", "label"), *sides, *map(GridColumn, titles)]
    return Grid([*columns, GridColumn("code", "word")] if any(states) else columns, rows)


def _code_text(part: Part, systems: tuple[str, str]) -> str:
    """Return the word on whether a part's code changed, or "" if that is unknown."""
    if part.inlined:
        return "inlining?" if any(each.is_guess for each in part.inlined) else "inlining"
    if idle_in := part.functions[0].idle_in:
        return f"not run in {idle_in}"
    code = part.functions[0].code or ""
    return {"only_base": f"only in {systems[0]}", "only_head": f"only in {systems[1]}"}.get(code, code)


def workload_entries(
    verdicts: Sequence[WorkloadVerdict], attributions: Sequence[Attribution], top: int | None
) -> list[dict[str, Any]]:
    """Return a JSON object for each workload that was timed or profiled, with at most `top` parts each."""
    found = {each.verdict.name: each for each in attributions if each.verdict}
    pairs: list[tuple[WorkloadVerdict | None, Attribution | None]]
    pairs = [(verdict, found.get(verdict.name)) for verdict in verdicts]
    pairs += [(None, each) for each in attributions if each.verdict is None]
    return [
        {
            "name": verdict.name if verdict else attribution and attribution.workload,
            "metric": verdict and verdict.metric.name,
            "base": verdict and verdict.base,
            "head": verdict and verdict.head,
            "ratio": verdict and verdict.ratio,
            "ratio_low": verdict and verdict.low,
            "ratio_high": verdict and verdict.high,
            "layout_spread": verdict and verdict.layout_spread,
            "layout_spread_high": verdict and verdict.layout_spread_high,
            "verdict": verdict and verdict.verdict,
            "failure": verdict and verdict.failure,
            "attribution": attribution and attribution_entry(attribution, top),
        }
        for verdict, attribution in pairs
    ]


def attribution_entry(attribution: Attribution, top: int | None) -> dict[str, Any]:
    """Return the JSON object on how one workload's change divides, with at most `top` parts and the rest."""
    parts, is_divided = attribution.largest(top), attribution.metric is not None
    rest = _costs_entry(attribution.rest(parts))
    has_shares = attribution.outcome == "attributed"
    return {
        "outcome": attribution.outcome,
        "metric": attribution.metric and attribution.metric.name,
        "scaled": attribution.is_scaled,
        "total": _costs_entry(attribution.total) if is_divided else None,
        "parts": list(map(_part_entry, parts)),
        "rest": rest | {"share": rest["change"] / attribution.change if has_shares else None}
        if is_divided
        else None,
    }


def _part_entry(part: Part) -> dict[str, Any]:
    return {
        "name": part.functions[0].name,
        **_costs_entry(part.cost),
        "share": part.share,
        "instructions": part.instructions and _costs_entry(part.instructions),
        "functions": [
            {"name": each.name, "binary": each.binary, "code": each.code, **_costs_entry(each.cost)}
            for each in part.functions
        ],
        "inlined": [
            {
                "callee": each.callee.name,
                "callers": [caller.name for caller in each.callers],
                "system": each.system,
                "guess": each.is_guess,
            }
            for each in part.inlined
        ],
    }


def _costs_entry(cost: Pair) -> dict[str, Any]:
    base, head = cost
    return {"base": base, "head": head, "change": head - base}

"""Put together the report of `optstat diff`, from the comparisons, the gate and the causes of `--why`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.report.dialects.blocks import DEFAULT_TOP, Block, Heading
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.diff.data import all_warnings, diff_document, diff_frames, why_frames
from optstat.report.diff.layout import diff_blocks
from optstat.report.diff.ranking import ranking_blocks
from optstat.report.diff.verdict import verdict_of
from optstat.report.diff.workloads import Lead, lead_blocks, lead_verdict
from optstat.report.gate import gate_blocks, gate_verdict

if TYPE_CHECKING:
    from optstat.causes.why import Why

_TOP_BELOW_WORKLOADS = 3  # rows of each list of sizes and compile times, which matter less there


def diff_report(
    comparisons: Sequence[Comparison],
    gate: Gate | None,
    whys: Sequence["Why"],
    options: OutputOptions,
    *,
    rank: bool,
) -> Report:
    """Return the Report of `optstat diff`, which can be printed in any output format.

    `gate` is the result of the user's pass/fail rules, or None without any. `whys` is empty, or has the
    causes of each comparison's change in size. With `rank`, people are shown one ranking of all the systems.
    """
    leads, is_named = list(map(Lead, comparisons)), len(comparisons) > 1

    def blocks(top: int) -> list[Block]:
        body = _comparison_blocks(leads, gate, top, options, rank=rank)
        body += _cause_blocks(whys, top, options)
        answers: list[Block] = [gate_verdict(gate)] if gate else []
        findings = gate_blocks(gate, top, names_systems=is_named) if gate else []
        if options.is_terminal:  # A terminal is read from its end, so the answer comes last.
            # The workloads may have scrolled out of view by then.
            recap = [lead_verdict(lead, is_named=is_named) for lead in leads if lead and lead.verdicts]
            return [*body, *recap, *findings, *answers]
        answers += [
            lead_verdict(lead, is_named=is_named) if lead else verdict_of(lead, is_named=is_named)
            for lead in leads
        ]
        return answers + findings + body

    frames = partial(why_frames, comparisons, whys) if whys else partial(diff_frames, comparisons)
    return Report(
        blocks=blocks,
        document=lambda: diff_document(leads, options.top, gate, whys),
        flat_rows=lambda: frames(options.top, is_flat=True),
        nested_rows=lambda: frames(options.top, is_flat=False),
        warnings=all_warnings(comparisons, gate, whys),
        folds_sections=True,
    )


def _comparison_blocks(
    leads: Sequence[Lead], gate: Gate | None, top: int, options: OutputOptions, *, rank: bool
) -> list[Block]:
    """Lay out each comparison in turn or, with `rank`, one ranking of all their systems.

    Where there are workloads, those of all the `leads` come before anything else. In HTML output, the
    ranking is followed by the single comparisons too. Each list has at most `top` rows. `gate` is the result
    of the user's pass/fail rules, or None without any.
    """
    programs = list(filter(None, leads))
    # A page has room for every row of a metric, but what leads it is as short as in any other format.
    opening = lead_blocks(programs, DEFAULT_TOP if options.top is None else top) if programs else []
    blocks: list[Block] = []
    if programs and (rank or len(leads) > 1):
        heads = ", ".join(lead.comparison.head for lead in programs)
        blocks, opening = [Heading(f"{programs[0].comparison.base} → {heads}", level=1), *opening], []
    if rank and (not programs or any(lead.verdicts for lead in programs)):
        blocks += ranking_blocks([lead.comparison for lead in leads], top)
    for lead in leads:
        over_limit = _worsened_metrics(gate, lead.comparison) if gate else []
        if options.is_page:
            from optstat.report.diff.page import page_blocks

            blocks += page_blocks(lead, opening, top, over_limit)
        elif not rank:
            rows = _TOP_BELOW_WORKLOADS if lead and options.top is None else top
            section = diff_blocks(lead, opening, min(rows, top), over_limit, most_failures=top)
            blocks += section if len(section) > 1 else []  # Of profiles alone, only the heading is left.
    return blocks


def _worsened_metrics(gate: Gate, comparison: Comparison) -> list[str]:
    """Return the names of the metrics that failed the gate because they worsened in this comparison."""
    names = (
        rows.metric.name
        for rows in gate.internal.failures
        if rows.metric and rows.kind in ("max-total", "max-each")
        if rows.frame["head_system"][0] == comparison.head
    )
    return list(dict.fromkeys(names))


def _cause_blocks(whys: Sequence["Why"], top: int, options: OutputOptions) -> list[Block]:
    """Lay out the causes of changes in code size, as `optstat diff --why` shows them.

    `top` sets how many functions are listed under each cause. Unless `options` asks for plain text, the diffs
    of the machine code are shown too.
    """
    if not whys:
        return []
    # This module loads the disassemblers, which a plain diff does not need.
    from optstat.report.causes.why import why_blocks

    return [block for why in whys for block in why_blocks(why, top, with_code=not options.is_terminal)]

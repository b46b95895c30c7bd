"""Put together the report of `optstat diff`, from the comparisons, the gate and the causes of `--why`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from optstat.compare.comparison import Comparison
from optstat.compare.gate.outcome import Gate
from optstat.report.dialects.blocks import Block
from optstat.report.dialects.printing import OutputOptions, Report
from optstat.report.diff.data import all_warnings, diff_document, diff_frames, why_frames
from optstat.report.diff.layout import diff_blocks
from optstat.report.diff.page import page_blocks
from optstat.report.diff.ranking import ranking_blocks
from optstat.report.diff.verdict import verdict_of
from optstat.report.gate import gate_blocks, gate_verdict

if TYPE_CHECKING:
    from optstat.causes.why import Why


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

    def blocks(top: int) -> list[Block]:
        body = _comparison_blocks(comparisons, gate, top, options, rank=rank)
        body += _cause_blocks(whys, top, options)
        answers: list[Block] = [gate_verdict(gate)] if gate else []
        findings = gate_blocks(gate, top, names_systems=len(comparisons) > 1) if gate else []
        if options.is_terminal:  # A terminal is read from its end, so the answer comes last.
            return body + findings + answers
        answers += [verdict_of(comparison, is_named=len(comparisons) > 1) for comparison in comparisons]
        return answers + findings + body

    frames = partial(why_frames, comparisons, whys) if whys else partial(diff_frames, comparisons)
    return Report(
        blocks=blocks,
        document=lambda: diff_document(comparisons, options.top, gate, whys),
        flat_rows=lambda: frames(options.top, is_flat=True),
        nested_rows=lambda: frames(options.top, is_flat=False),
        warnings=all_warnings(comparisons, gate, whys),
        folds_sections=True,
    )


def _comparison_blocks(
    comparisons: Sequence[Comparison], gate: Gate | None, top: int, options: OutputOptions, *, rank: bool
) -> list[Block]:
    """Lay out each comparison in turn or, with `rank`, one ranking of all their systems.

    In HTML output, the ranking is followed by the single comparisons too. Each list has at most `top` rows.
    `gate` is the result of the user's pass/fail rules, or None without any.
    """
    blocks = ranking_blocks(comparisons, top) if rank else []
    for comparison in comparisons:
        over_limit = _worsened_metrics(gate, comparison) if gate else []
        if options.is_page:
            blocks += page_blocks(comparison, top, over_limit)
        elif not rank:
            blocks += diff_blocks(comparison, top, over_limit)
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

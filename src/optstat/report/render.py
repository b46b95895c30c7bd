"""Any result in any output format."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import polars as pl

from optstat.compare.comparison import Comparison
from optstat.compare.gate.gating import Gate
from optstat.compare.history import History
from optstat.formats.choir.writer import choir_text, projection_text
from optstat.formats.iree import IREE_FORMATS
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.numbers import one_row
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.wording import warnings_of
from optstat.report import page_layout
from optstat.report.dialects.blocks import DEFAULT_TOP, MAX_WIDTH, Block, Heading
from optstat.report.dialects.look import Look
from optstat.report.dialects.machine import csv_text, json_document, json_lines
from optstat.report.diff.data import all_warnings, diff_json, diff_lines
from optstat.report.diff.layout import diff_blocks
from optstat.report.diff.ranking import ranking_blocks
from optstat.report.diff.verdict import gate_blocks, gate_verdict, verdict_of
from optstat.report.history import history_blocks, history_frames, history_json
from optstat.report.output_formats import FOR_PEOPLE, OUTPUT_FORMATS
from optstat.report.run.ops_data import ops_frames, ops_json
from optstat.report.run.ops_layout import ops_blocks
from optstat.report.run.profile import profile_blocks, profile_json, profile_rows
from optstat.report.run.registry import Listing, registry_blocks, registry_entries
from optstat.report.run.show_data import run_frames, runs_json
from optstat.report.run.show_layout import run_blocks

if TYPE_CHECKING:
    from optstat.causes.explain import Explanation
    from optstat.causes.why import Why
    from optstat.formulas.value_tree import ValueTree

_RUN_WRITERS = {"choir": choir_text, "tiny-profiling": projection_text}
_VIEWS = {"ops": (ops_blocks, ops_json, ops_frames), "profile": (profile_blocks, profile_json, profile_rows)}


def render(
    result: "Run | Comparison | History | Explanation | Sequence[Run] | Sequence[Comparison]",
    format: str = "text",
    *,
    top: int | None = None,
    samples: bool = False,
    rank: bool = False,
    gate: Gate | None = None,
    why: "Why | Sequence[Why]" = (),
    colour: bool = False,
    width: int = MAX_WIDTH,
) -> str:
    """What `optstat show` prints for Runs, `diff` for Comparisons, and `history` and `explain` for theirs.

    With `rank`, the text for Comparisons of one base is a ranking of all their systems.
    `why` has an entry for each Comparison.
    """
    if format not in OUTPUT_FORMATS:
        raise unknown_name("output format", format, OUTPUT_FORMATS)
    if top is not None and top < 0:
        raise OptstatError(f"top must be 0 or more, not {top}")
    results = result if isinstance(result, Sequence) else [result]
    runs = [item for item in results if isinstance(item, Run)]
    comparisons = [item for item in results if isinstance(item, Comparison)]
    if runs and comparisons:
        raise OptstatError("render takes Runs or Comparisons, not both")
    if format in (*_RUN_WRITERS, *IREE_FORMATS):
        if not runs:
            raise OptstatError(f"the format {format} holds Runs, not a diff")
        return _RUN_WRITERS[format](runs) if format in _RUN_WRITERS else _kept_output(format, runs)
    look = Look(format, top, colour, width)
    if isinstance(result, History):
        return _history(result, look)
    if comparisons:
        return _comparisons(comparisons, gate, why if isinstance(why, Sequence) else [why], look, rank=rank)
    if runs or isinstance(result, Sequence | Run | Comparison):
        return _runs(runs, look, samples=samples)
    return _explanation(result, look)


def _explanation(found: "Explanation", look: Look) -> str:
    from optstat.causes.explain import Explanation
    from optstat.report.causes.explanation import explanation_blocks, explanation_document, explanation_frames

    if not isinstance(found, Explanation):
        raise OptstatError(
            f"render takes Runs, Comparisons, a History or an Explanation: {type(found).__name__} is none"
        )

    if look.format in FOR_PEOPLE:
        return look.printed(lambda top: explanation_blocks(found, top), found.warnings)
    if look.format == "json":
        return json_document(explanation_document(found))
    return (csv_text if look.format == "csv" else json_lines)(explanation_frames(found))


def _runs(runs: Sequence[Run], look: Look, *, samples: bool) -> str:
    def blocks(top: int) -> list[Block]:
        return [
            b
            for run in runs
            for b in _charted(run, look, run_blocks(run, top, samples=samples, is_page=look.is_page))
        ]

    if look.format in FOR_PEOPLE:
        return look.printed(blocks, warnings_of(runs))
    if look.format == "json":
        return runs_json(runs, look.top, samples=samples)
    return (csv_text if look.format == "csv" else json_lines)(run_frames(runs, look.top, samples=samples))


def _comparisons(
    comparisons: Sequence[Comparison], gate: Gate | None, why: Sequence["Why"], look: Look, *, rank: bool
) -> str:
    def body(top: int) -> list[Block]:
        if not look.is_page:
            return (
                ranking_blocks(comparisons, top)
                if rank
                else [b for c in comparisons for b in diff_blocks(c, top)]
            )
        blocks = ranking_blocks(comparisons, top) if rank else []
        for comparison in comparisons:
            blocks += diff_blocks(
                comparison, min(top, 10 * DEFAULT_TOP), lambda found: page_layout.metric_blocks(found, top)
            )
            blocks += page_layout.comparison_charts(comparison)
        return blocks

    def causes(top: int) -> list[Block]:
        from optstat.report.causes.why import why_blocks

        return [block for own in why for block in why_blocks(own, top, with_code=look.format != "text")]

    def blocks(top: int) -> list[Block]:
        explained = causes(top) if why else []
        answer: list[Block] = [gate_verdict(gate)] if gate else []
        findings = gate_blocks(gate, comparisons, top) if gate else []
        if look.format == "text":  # a terminal is read from its end
            return body(top) + explained + findings + answer
        answer += [verdict_of(comparison, is_named=len(comparisons) > 1) for comparison in comparisons]
        return answer + findings + body(top) + explained

    if look.format in FOR_PEOPLE:
        return look.printed(blocks, all_warnings(comparisons, gate, why), folds=True)
    if look.format == "json":
        return diff_json(comparisons, look.top, gate, why)
    if why:
        frames = [
            own.causes[: look.top or None].with_columns(
                pl.col("callers").list.join(" ") if look.format == "csv" else "callers",
                base_system=pl.lit(comparison.base),
                head_system=pl.lit(comparison.head),
            )
            for own, comparison in zip(why, comparisons, strict=True)
        ]
        return (csv_text if look.format == "csv" else json_lines)(frames)
    return diff_lines(comparisons, look.top, as_csv=look.format == "csv")


def _history(history: History, look: Look) -> str:
    if look.format in FOR_PEOPLE:
        return look.printed(
            lambda top: history_blocks(history, top, with_charts=look.is_page), history.warnings
        )
    if look.format == "json":
        return history_json(history, look.top)
    frames = history_frames(history, look.top, as_csv=look.format == "csv")
    return csv_text(frames) if look.format == "csv" else json_lines(frames)


def render_registry(listing: Listing, format: str, *, colour: bool, width: int) -> str:
    entries = registry_entries(listing)
    if format in FOR_PEOPLE:
        return Look(format, None, colour, width).printed(lambda _: registry_blocks(listing))
    if format == "json":
        return json_document({"metrics": entries})
    if format == "jsonl":
        return "".join(json.dumps(entry) + "\n" for entry in entries)
    sizes = (" ".join(f"{name}={size}" for name, size in (entry["dims"] or {}).items()) for entry in entries)
    return csv_text(
        [one_row(entry | {"dims": dims or None}) for entry, dims in zip(entries, sizes, strict=True)]
    )


def render_workings(
    found: Mapping[str, tuple[Sequence["ValueTree"], int]], format: str, *, colour: bool, width: int
) -> str:
    """`found` has, by system, what `workings` gives."""
    from optstat.report.run.value_tree import working_blocks, working_entries, working_frames

    if format in FOR_PEOPLE:
        blocks = [block for system, pair in found.items() for block in working_blocks(system, *pair)]
        return Look(format, None, colour, width).printed(lambda _: blocks)
    entries = [entry for system, (rows, _) in found.items() for entry in working_entries(system, rows)]
    if format == "json":
        return json_document({"nodes": entries})
    return (
        csv_text(working_frames(entries))
        if format == "csv"
        else "".join(json.dumps(e) + "\n" for e in entries)
    )


def render_view(
    view: Literal["ops", "profile"],
    runs: Sequence[Run],
    format: str,
    *,
    top: int | None,
    match: str | None,
    by: Names,
    colour: bool,
    width: int,
) -> str:
    """What the command of that name prints."""
    blocks_of, document_of, frames_of = _VIEWS[view]
    look = Look(format, top, colour, width)

    def blocks(run: Run, rows: int) -> list[Block]:
        own = blocks_of(run, rows, match, by)
        return (
            own
            if view == "ops" or not look.is_page
            else _charted(run.select(tables="dispatch", match=match), look, own)
        )

    if format in FOR_PEOPLE:
        return look.printed(
            lambda rows: [block for run in runs for block in blocks(run, rows)], warnings_of(runs)
        )
    if format == "json":
        return document_of(runs, top, match, by)
    return (csv_text if format == "csv" else json_lines)(frames_of(runs, top, match, by))


def _charted(run: Run, look: Look, blocks: list[Block]) -> list[Block]:
    """On a page, with the charts before the first table."""
    if not look.is_page:
        return blocks
    first = next(
        (place for place, block in enumerate(blocks) if place and isinstance(block, Heading)), len(blocks)
    )
    return blocks[:first] + page_layout.run_charts(run) + blocks[first:]


def _kept_output(format: str, runs: Sequence[Run]) -> str:
    """Names that are not UTF-8 come out as surrogate escapes."""
    if lacking := next((run for run in runs if run.native is None or format not in run.native.columns), None):
        raise OptstatError(
            f"{lacking.name}: --format {format} takes a whole .ireeprof bundle, or a Run made of one"
        )
    return "".join(
        run.native[format].item().decode(errors="surrogateescape") for run in runs if run.native is not None
    )

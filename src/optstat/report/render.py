"""Any result in any output format."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from optstat.compare.comparison import Comparison
from optstat.formats.choir_writer import choir_text, projection_text
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.numbers import one_row
from optstat.model.run import Names, Run
from optstat.report.diff_data import diff_json, diff_lines
from optstat.report.diff_layout import diff_blocks
from optstat.report.layout import DEFAULT_TOP
from optstat.report.machine import csv_text, json_document, json_lines
from optstat.report.ops_data import ops_frames, ops_json
from optstat.report.ops_layout import ops_blocks
from optstat.report.profile_report import profile_blocks, profile_json, profile_rows
from optstat.report.ranking_layout import ranking_blocks
from optstat.report.registry_report import Listing, registry_blocks, registry_entries
from optstat.report.run_data import run_frames, runs_json
from optstat.report.run_layout import run_blocks
from optstat.report.terminal import MAX_WIDTH, terminal_text

if TYPE_CHECKING:
    from optstat.formulas.working import Working

_RUN_WRITERS = {"choir": choir_text, "tiny-profiling": projection_text}
_IREE_FORMATS = ("iree-jsonl", "iree-text")
_VIEWS = {"ops": (ops_blocks, ops_json, ops_frames), "profile": (profile_blocks, profile_json, profile_rows)}
OUTPUT_FORMATS = ("text", "json", "jsonl", "csv", *_RUN_WRITERS, *_IREE_FORMATS)


def render(
    result: Run | Comparison | Sequence[Run] | Sequence[Comparison],
    format: str = "text",
    *,
    top: int | None = None,
    samples: bool = False,
    rank: bool = False,
    colour: bool = False,
    width: int = MAX_WIDTH,
) -> str:
    """What `optstat show` prints for Runs, and `optstat diff` for Comparisons.

    With `rank`, the text for Comparisons of one base is a ranking of all their systems.
    """
    if format not in OUTPUT_FORMATS:
        raise unknown_name("output format", format, OUTPUT_FORMATS)
    if top is not None and top < 0:
        raise OptstatError(f"top must be 0 or more, not {top}")
    results = [result] if isinstance(result, Run | Comparison) else result
    runs = [item for item in results if isinstance(item, Run)]
    comparisons = [item for item in results if isinstance(item, Comparison)]
    if runs and comparisons:
        raise OptstatError("render takes Runs or Comparisons, not both")
    if format in (*_RUN_WRITERS, *_IREE_FORMATS):
        if not runs:
            raise OptstatError(f"the format {format} holds Runs, not a diff")
        return _RUN_WRITERS[format](runs) if format in _RUN_WRITERS else _kept_output(format, runs)
    if format == "text":
        rows = DEFAULT_TOP if top is None else top
        blocks = [block for run in runs for block in run_blocks(run, rows, samples=samples)]
        if rank and comparisons:
            blocks += ranking_blocks(comparisons, rows)
        else:
            blocks += [block for comparison in comparisons for block in diff_blocks(comparison, rows)]
        return terminal_text(blocks, width=width, colour=colour)
    if format == "json":
        return diff_json(comparisons, top) if comparisons else runs_json(runs, top, samples=samples)
    if comparisons:
        return diff_lines(comparisons, top, as_csv=format == "csv")
    return (csv_text if format == "csv" else json_lines)(run_frames(runs, top, samples=samples))


def render_registry(listing: Listing, format: str, *, colour: bool, width: int) -> str:
    entries = registry_entries(listing)
    if format == "text":
        return terminal_text(registry_blocks(listing), width=width, colour=colour)
    if format == "json":
        return json_document({"metrics": entries})
    if format == "jsonl":
        return "".join(json.dumps(entry) + "\n" for entry in entries)
    sizes = (" ".join(f"{name}={size}" for name, size in (entry["dims"] or {}).items()) for entry in entries)
    return csv_text(
        [one_row(entry | {"dims": dims or None}) for entry, dims in zip(entries, sizes, strict=True)]
    )


def render_workings(
    found: Mapping[str, tuple[Sequence["Working"], int]], format: str, *, colour: bool, width: int
) -> str:
    """`found` has, by system, what `workings` gives."""
    from optstat.report.working_report import working_blocks, working_entries, working_frames

    if format == "text":
        blocks = [block for system, pair in found.items() for block in working_blocks(system, *pair)]
        return terminal_text(blocks, width=width, colour=colour)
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
    if format == "text":
        blocks = [
            block for run in runs for block in blocks_of(run, DEFAULT_TOP if top is None else top, match, by)
        ]
        return terminal_text(blocks, width=width, colour=colour)
    if format == "json":
        return document_of(runs, top, match, by)
    return (csv_text if format == "csv" else json_lines)(frames_of(runs, top, match, by))


def _kept_output(format: str, runs: Sequence[Run]) -> str:
    """Names that are not UTF-8 come out as surrogate escapes."""
    if lacking := next((run for run in runs if run.native is None or format not in run.native.columns), None):
        raise OptstatError(
            f"{lacking.name}: --format {format} takes a whole .ireeprof bundle, or a Run made of one"
        )
    return "".join(
        run.native[format].item().decode(errors="surrogateescape") for run in runs if run.native is not None
    )

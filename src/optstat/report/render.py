"""Render any result in any output format.

Each function here only describes its result as a `Report`. `dialects.printing` then chooses by the format.
Each kind of report is imported only when it is printed, since importing is most of a small command's time.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.selection import Names
from optstat.model.run import Run
from optstat.model.text.wording import warnings_of
from optstat.report.dialects.blocks import MAX_WIDTH, Block
from optstat.report.dialects.printing import OutputOptions, Report, printed
from optstat.report.gate import failure_listing, gate_entry, gate_verdict, unjudged_listing
from optstat.report.output_formats import FOR_ANY_RESULT, OUTPUT_FORMATS

if TYPE_CHECKING:
    from optstat.causes.commits.outcome import CommitSearch
    from optstat.causes.explain import Explanation
    from optstat.causes.why import Why
    from optstat.compare.comparison import Comparison
    from optstat.compare.gate.outcome import Gate
    from optstat.compare.history import History
    from optstat.formulas.value_tree import ValueTree
    from optstat.report.next_steps import Origin
    from optstat.report.run.registry import Listing


def render(
    result: "Run | Comparison | History | Explanation | CommitSearch | Sequence[Run] | Sequence[Comparison]",
    format: str = "text",
    *,
    top: int | None = None,
    samples: bool = False,
    rank: bool = False,
    gate: "Gate | None" = None,
    why: "Why | Sequence[Why]" = (),
    colour: bool = False,
    width: int = MAX_WIDTH,
) -> str:
    """Return the text that the command line prints for a result, in the output format `format`.

    That is the output of `optstat show` for Runs, of `diff` for Comparisons, of `history` for a History, of
    `explain` for an Explanation and of `build --bisect` for a CommitSearch. `top` limits the rows of each
    list, and None means the format's default. With `samples`, a Run's single measurements are listed in place
    of their medians. `colour` and `width` apply only to the format `text`.

    Three options apply only to Comparisons. With `rank`, those that share a base are shown to people as one
    ranking of all their systems. `gate` adds the result of pass/fail rules. `why` adds the causes of changes
    in code size, and needs an entry for each Comparison.
    """
    if format not in OUTPUT_FORMATS:
        raise unknown_name("output format", format, OUTPUT_FORMATS)
    if top is not None and top < 0:
        raise OptstatError(f"top must be 0 or more, not {top}")
    results = result if isinstance(result, Sequence) else [result]
    runs = [item for item in results if isinstance(item, Run)]
    if format not in FOR_ANY_RESULT and not runs:
        raise OptstatError(f"the format {format} holds Runs, not a diff")
    options = OutputOptions(format, top, colour, width)
    if len(runs) < len(results):
        whys = why if isinstance(why, Sequence) else [why]
        return printed(_report_of_change(results, gate, whys, options, rank=rank), options)
    if format not in FOR_ANY_RESULT:
        from optstat.report.run.foreign import foreign_text

        return foreign_text(runs, format)
    return printed(_runs_report(runs, gate, options, samples=samples), options)


def render_diff(
    comparisons: Sequence["Comparison"],
    options: OutputOptions,
    origin: "Origin",
    *,
    rank: bool,
    gate: "Gate | None",
    whys: Sequence["Why"],
) -> str:
    """Do as `render` for Comparisons. The commands that the report suggests name them as `origin` says."""
    from optstat.report.diff.report import diff_report

    return printed(diff_report(comparisons, gate, whys, options, rank=rank, origin=origin), options)


def _report_of_change(
    results: Sequence[object],
    gate: "Gate | None",
    whys: Sequence["Why"],
    options: OutputOptions,
    *,
    rank: bool,
) -> Report:
    """Return the Report of some Comparisons, or of one History, CommitSearch or Explanation."""
    from optstat.compare.comparison import Comparison

    if comparisons := [item for item in results if isinstance(item, Comparison)]:
        if any(isinstance(item, Run) for item in results):
            raise OptstatError("render takes Runs or Comparisons, not both")
        from optstat.report.diff.report import diff_report

        return diff_report(comparisons, gate, whys, options, rank=rank)

    from optstat.causes.commits.outcome import CommitSearch
    from optstat.compare.history import History

    match results:
        case [History() as history]:
            from optstat.report.history import history_report

            return history_report(history, options)
        case [CommitSearch() as search]:
            from optstat.report.causes.commits import with_search
            from optstat.report.diff.report import diff_report

            return with_search(
                diff_report([search.ends], search.gate, whys, options, rank=False), search, options
            )
    return _explanation_report(results[0])


def render_registry(listing: "Listing", format: str, *, colour: bool, width: int) -> str:
    """Return the text that `optstat metrics` prints, which describes each column of the tables in `listing`.

    `format` is an output format, such as `text` or `json`. `colour` and `width` apply only to `text`.
    """
    from optstat.report.run.registry import registry_report

    return printed(registry_report(listing), OutputOptions(format, None, colour, width))


def render_workings(
    trees_by_system: Mapping[str, tuple[Sequence["ValueTree"], int]], format: str, *, colour: bool, width: int
) -> str:
    """Return the text that `optstat derive --tree` prints: the value of each subexpression of a formula.

    `trees_by_system` maps the name of each Run to a pair. Its first item has a tree of subexpressions for
    each table row to show, and its second is the number of rows left out. `colour` and `width` apply only to
    the format `text`.
    """
    # The parser of formulas is slow to import, and no other report needs it.
    from optstat.report.run.value_tree import value_tree_report

    return printed(value_tree_report(trees_by_system), OutputOptions(format, None, colour, width))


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
    """Return the text that `optstat ops` or `optstat profile` prints for some Runs, as `view` says.

    `match` is a regular expression that selects functions or kernels, and `by` names columns to group them
    by. `top` limits the rows of each list, and None means the format's default. `colour` and `width` apply
    only to the format `text`.
    """
    from optstat.report.run.profile import profile_report

    options = OutputOptions(format, top, colour, width)
    report_of = {"ops": _ops_report, "profile": profile_report}[view]
    return printed(report_of(runs, options, match, by), options)


def _runs_report(
    runs: Sequence[Run], gate: "Gate | None", options: OutputOptions, *, samples: bool
) -> Report:
    """Return the Report of `optstat show`, which lists the tables of each Run.

    With `samples`, it lists every single measurement in place of the medians. `gate` is the result of holding
    the Runs against budgets, or None if there are none.
    """

    from optstat.report.run.show_data import run_frames, runs_document
    from optstat.report.run.show_layout import run_blocks

    def blocks(top: int) -> list[Block]:
        body = [
            block for run in runs for block in run_blocks(run, top, samples=samples, is_page=options.is_page)
        ]
        if gate is None:
            return body
        findings = (
            block
            for listing in (failure_listing, unjudged_listing)
            for block in listing(gate, top, names_systems=len(runs) > 1)
        )
        return [gate_verdict(gate), *findings, *body]

    of_gate = {"gate": gate_entry(gate)} if gate else {}
    return Report(
        blocks=blocks,
        document=lambda: runs_document(runs, options.top, samples=samples) | of_gate,
        flat_rows=lambda: run_frames(runs, options.top, samples=samples),
        warnings=[*warnings_of(runs), *(gate.warnings if gate else ())],
    )


def _ops_report(runs: Sequence[Run], options: OutputOptions, match: str | None, by: Names) -> Report:
    """Return the Report of `optstat ops`, which counts the instructions of each function by category.

    `match` is a regular expression that selects functions, and `by` names columns to group them by.
    """
    from optstat.report.run.ops_data import ops_document, ops_frames
    from optstat.report.run.ops_layout import ops_blocks

    return Report(
        blocks=lambda top: [block for run in runs for block in ops_blocks(run, top, match, by)],
        document=lambda: ops_document(runs, options.top, match, by),
        flat_rows=lambda: ops_frames(runs, options.top, match, by),
        warnings=warnings_of(runs),
    )


def _explanation_report(explanation: object) -> Report:
    """Return the report of `optstat explain`. Raise if the argument is no Explanation."""
    # These modules load the disassemblers, which no other report needs.
    from optstat.causes.explain import Explanation
    from optstat.report.causes.explanation import explanation_blocks, explanation_document, explanation_frames

    if not isinstance(explanation, Explanation):
        kind = type(explanation).__name__
        raise OptstatError(f"render takes Runs, Comparisons, a History or an Explanation: {kind} is none")
    return Report(
        blocks=lambda top: explanation_blocks(explanation, top),
        document=lambda: explanation_document(explanation),
        flat_rows=lambda: explanation_frames(explanation),
        warnings=explanation.warnings,
    )

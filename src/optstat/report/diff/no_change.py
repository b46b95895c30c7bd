"""Say that a diff found no change, and in the same line what it did not look at."""

from collections.abc import Sequence

import polars as pl

from optstat.compare.comparison import Comparison, compares_ir
from optstat.compare.match.pairing import Pairing
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.compare.match.typed_names import main_key
from optstat.compare.metric_diff import MetricDiff
from optstat.compare.verdicts import CHANGES, ONE_SIDED
from optstat.model.catalog import FILE_SIZE, traits_of
from optstat.model.meta import meta_of
from optstat.model.query.file_sizes import CODE, DATA, DEBUG, accounts_for_files
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Paragraph, Span
from optstat.report.diff.other_code import count_of_other_code, is_code_unjudged
from optstat.report.diff.renames import renamed_rows_text
from optstat.report.diff.sizes import Sizes

_IS_OTHER = ~pl.col("is_same")


def no_change_notice(sizes: Sizes, diffs: Sequence[MetricDiff]) -> list[Block]:
    """Return a line such as "No change." if base and head agree in all of `diffs`, and [] if they differ.

    If some rows were too noisy to judge or could not be compared, the line says so, as in "No change found in
    what could be judged." It also names code and data of which only the size is known to be equal. If `diffs`
    is empty, the line is "Nothing to compare." If the comparison of `sizes` has code or data that differs
    although no metric does, the line never starts with "No change".
    """
    comparison = sizes.comparison
    if not diffs:
        return [Paragraph(["Nothing to compare."])]
    if any(each.moved for each in diffs if each not in sizes.unlisted):
        return []
    if sizes.changes:  # --by may compare no table of files.
        return []
    summaries = [each.summary for each in diffs if each not in sizes.condensed] or [diffs[0].summary]
    if any(summary.count(*ONE_SIDED) or summary.same_value_other_code for summary in summaries):
        return []
    contents = _contents(comparison)
    if other := count_of_other_code(comparison):
        return _line(f"The code of {counted(other, 'row')} differs, but no metric is shown to.")
    if sizes.unlisted:
        return _line(f"The size of {_resized(sizes.unlisted)} changed, but no function is shown to.")
    if other_data := _names(contents, _IS_OTHER & pl.col("kind").is_in((CODE, DATA))):
        return _line(f"The contents of {other_data} differ at the same size.")
    if summaries[0].inconclusive and not summaries[0].unchanged:
        return _line(f"No change is proved, and none in {diffs[0].metric.name} is ruled out.")
    unseen, scope = _unseen(comparison, contents), _scope(comparison, diffs)
    if other_parts := _names(contents, _IS_OTHER):
        return _line(f"No change in {scope or 'size'}, but the contents of {other_parts} differ.")
    if renamed := renamed_rows_text(comparison):
        return _line(f"No change in {scope or 'any value'}, but {renamed} renamed.", *unseen)
    has_gaps = any(each.summary.inconclusive or each.summary.not_compared for each in diffs)
    if has_gaps or is_code_unjudged(comparison):
        return _line("No change found in what could be judged.", *unseen)
    if scope:
        return _line(f"No change in {scope}.", *unseen)
    is_size_alone = _is_machine_code(comparison) and _unseen_code(comparison, contents)
    return _line("No change in size." if is_size_alone else "No change.", *unseen)


def _line(claim: str, *limits: str) -> list[Block]:
    return [Paragraph([Span(claim, "strong"), *(f" {limit}" for limit in limits)])]


def _scope(comparison: Comparison, diffs: Sequence[MetricDiff]) -> str:
    """Return a phrase for what the options chose to compare, as `diffs`, or "" if they chose everything."""
    selection, scope = comparison.internal.selection, ""
    if selection.metrics:
        scope = some_of(dict.fromkeys(each.metric.name for each in diffs))
    elif selection.tables:
        tables = dict.fromkeys(each.table for each in diffs)
        scope = f"the {'table' if len(tables) == 1 else 'tables'} {some_of(tables)}"
    if selection.match is not None:
        return f"{scope} for the rows that match" if scope else "the rows that match"
    return scope


def _resized(diffs: Sequence[MetricDiff]) -> str:
    """Return the names of the first rows that changed in `diffs`: sections if any did, or else others."""
    metric_diff = next((each for each in diffs if each.traits.holds_sections), diffs[-1])
    keys, rows = metric_diff.pairing.keys, metric_diff.rows(verdicts=(*CHANGES, *ONE_SIDED))
    names = metric_diff.pairing.labels(rows, [main_key(keys)]).to_series()
    return some_of(names.cast(pl.String).fill_null("-").unique(maintain_order=True))


def _is_machine_code(comparison: Comparison) -> bool:
    """Return whether both sides were read from binaries."""
    metas = map(meta_of, comparison.internal.runs)
    is_code = all(meta.hash_scheme or meta.has_only_sizes for meta in metas)
    return is_code and not compares_ir(comparison)


def _contents(comparison: Comparison) -> pl.DataFrame | None:
    """Return the `name` and `kind` of each compared section that has bytes on both sides, and `is_same`.

    That is null where a side has no hash of the section. Return None if no sections were compared by name.
    """
    found = (
        each
        for each in comparison.internal.diffs
        if each.traits.holds_sections and accounts_for_files(each.table, each.metric.name)
    )
    if (metric_diff := next(found, None)) is None:
        return None
    pairing = metric_diff.members or metric_diff.pairing
    pairs = pairing.pairs.filter(state="matched")
    old, new = (_of_side(pairing, pairs, "content_hash", row) for row in (BASE_ROW, HEAD_ROW))
    sizes = _of_side(pairing, pairs, FILE_SIZE, HEAD_ROW).cast(pl.Float64, strict=False)
    return (
        pairing.labels(pairs, ["name", "kind"])
        .cast(pl.String)
        .with_columns(is_same=old == new)
        .filter(sizes.ne_missing(0))
    )


def _of_side(pairing: Pairing, pairs: pl.DataFrame, column: str, row: str) -> pl.Series:
    """Return a column of the base's or the head's table, as `row` says, with a value for each of `pairs`."""
    return (pairing.base if row == BASE_ROW else pairing.head).info(column).gather(pairs[row])


def _names(contents: pl.DataFrame | None, condition: pl.Expr) -> str:
    """Return the names of the first sections in `contents` that meet a condition, or "" if none does."""
    return "" if contents is None else some_of(contents.filter(condition)["name"].unique(maintain_order=True))


def _is_known(contents: pl.DataFrame | None, kind: str) -> bool:
    """Return whether the contents of all the sections of one kind were compared."""
    return contents is not None and not contents.filter(kind=kind)["is_same"].has_nulls()


def _unseen(comparison: Comparison, contents: pl.DataFrame | None) -> list[str]:
    """Return a sentence on each part of the sides whose contents may differ unnoticed."""
    sentences = [_unseen_code(comparison, contents)]
    has_functions = any(each.traits.holds_functions for each in comparison.internal.diffs)
    if _is_machine_code(comparison) and not has_functions and not _is_known(contents, CODE):
        parts = "code" if _is_known(contents, DATA) else "code and data"
        return [f"The contents of {parts} are not compared."]
    if compares_ir(comparison):
        sentences.append("Variables and declarations in the IR are not compared.")
    elif _is_machine_code(comparison) and not _is_known(contents, DATA):
        sentences.append("The contents of data are not compared.")
    elif contents is not None and not _is_known(contents, DEBUG):
        sentences.append("Debug information is compared by its size only.")
    return list(filter(None, sentences))


def _unseen_code(comparison: Comparison, contents: pl.DataFrame | None) -> str:
    """Return a sentence on the functions of which it is unknown whether their code is the same, or ""."""
    if comparison.internal.selection.match is None and _is_known(contents, CODE):
        return ""
    unknown = 0
    for table, metric_diff in {each.table: each for each in comparison.internal.diffs}.items():
        if traits_of(table).holds_functions:
            pairs = (metric_diff.members or metric_diff.pairing).pairs
            is_compared = pl.col("state").is_in(("matched", "nameless")) & pl.col(HEAD_ROW).is_not_null()
            unknown += pairs.filter(is_compared)["same_code"].null_count()
    if not unknown:
        return ""
    schemes = {meta_of(run).hash_scheme for run in comparison.internal.runs}
    reason = "the sides' hash schemes differ" if len(schemes - {None}) > 1 else "there is no code_hash"
    if any(meta_of(run).has_only_sizes for run in comparison.internal.runs):
        reason = "only sizes were read"
    return f"The code of {counted(unknown, 'function')} is not compared: {reason}."

"""Say that code differs between the sides of a diff, which its metrics need not show."""

import polars as pl

from optstat.compare.comparison import Comparison, compares_ir
from optstat.compare.metric_diff import MetricDiff
from optstat.model.catalog import IR_HASH_SCHEME, traits_of
from optstat.model.meta import meta_of
from optstat.model.text.figures import amount
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, GridColumn, Heading, Paragraph, Span, omitted
from optstat.report.dialects.machine import Rows
from optstat.report.diff.row_grids import labelled_rows, other_code_words

_HAS_OTHER_CODE = (pl.col("state") == "matched") & ~pl.col("same_code")


def count_of_other_code(comparison: Comparison) -> int:
    """Return the number of compared rows whose `code_hash` differs between the base and the head."""
    return sum(each.pairs.filter(_HAS_OTHER_CODE).height for each in comparison.internal.pairings.values())


def rows_with_other_code(comparison: Comparison, headline: MetricDiff) -> str:
    """Return a phrase such as `2 functions` for the rows whose code differs, or "" if there are none.

    They are those of the table of `headline` if it has any, and else those of the first table that has.
    """
    for pairing in (headline.pairing, *comparison.internal.pairings.values()):
        if count := pairing.pairs.filter(_HAS_OTHER_CODE).height:
            return counted(count, traits_of(pairing.head.name).noun)
    return ""


def other_code_blocks(comparison: Comparison, metric_diff: MetricDiff, top: int) -> list[Block]:
    """Return a list of the `top` largest rows that have other code and the same value of a metric.

    It is empty if there are none, or if the code is IR, whose differences `other_ir_notice` names.
    """
    metric, count = metric_diff.metric, metric_diff.summary.same_value_other_code
    if not top or not count or metric.noisy or compares_ir(comparison):
        return []
    rows = _with_same_value(metric_diff).head(top)
    values = (GridColumn(metric.name), [amount(value, metric) for value in rows["head"]])
    title = Heading(other_code_words(metric_diff).capitalize(), level=3)
    return [title, labelled_rows(metric_diff, rows, [values]), *omitted(count - top)]


def other_code_entries(comparison: Comparison, top: int | None) -> Rows:
    """Return the array `other_code` of a comparison in JSON, with at most `top` rows of each table.

    It has the rows whose code differs while their table's first exact metric does not, since `rows` leaves
    those out.
    """
    exact = [each for each in comparison.internal.diffs if not (each.metric.noisy or each.metric.dims)]
    firsts = {each.table: each for each in reversed(exact) if each.summary.compared}
    frames = []
    for each in exact:
        if firsts.get(each.table) is each and each.summary.same_value_other_code:
            rows = _with_same_value(each)[:top]
            key = each.pairing.labels(rows, each.pairing.keys).to_struct()
            frames.append(
                rows.select(table=pl.lit(each.table), key=key, metric=pl.lit(each.metric.name), value="head")
            )
    return Rows(frames)


def _with_same_value(metric_diff: MetricDiff) -> pl.DataFrame:
    """Return the cells of a metric whose code differs and whose value does not, the largest first."""
    cells = metric_diff.cells.filter(_HAS_OTHER_CODE, pl.col("base") == pl.col("head"))
    return cells.sort("head", descending=True, maintain_order=True)


def is_code_unjudged(comparison: Comparison) -> bool:
    """Return whether one side holds hashed LLVM IR, and the other has no hashes that compare with it."""
    schemes = {meta_of(run).hash_scheme for run in comparison.internal.runs}
    return len(schemes) > 1 and IR_HASH_SCHEME in schemes


def names_with_other_ir(comparison: Comparison) -> list[str]:
    """Return the names of the functions that both sides have with other IR, or [] if the code is not IR."""
    if not compares_ir(comparison):
        return []
    names = []
    for table, pairing in comparison.internal.pairings.items():
        if traits_of(table).holds_functions and "name" in pairing.keys:
            labels = pairing.labels(pairing.pairs.filter(_HAS_OTHER_CODE), ["demangled", "name"])
            names += [demangled or name for demangled, name in labels.select("demangled", "name").rows()]
    return names


def other_ir_notice(comparison: Comparison) -> list[Block]:
    """Return a line that names functions whose IR differs and says how to see more, or [] if none does."""
    names = names_with_other_ir(comparison)
    if not names:
        return []
    differs = Span(f"The IR of {counted(len(names), 'function')} differs", "strong")
    hint = Span("--why groups equal changes, and explain shows those of one function.", "faint")
    return [Paragraph([differs, f": {some_of(names)}."]), Paragraph([hint])]

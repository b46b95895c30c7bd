"""Say that code differs between the sides of a diff, which its metrics need not show."""

import polars as pl

from optstat.compare.comparison import Comparison, compares_ir
from optstat.model.catalog import IR_HASH_SCHEME, traits_of
from optstat.model.meta import meta_of
from optstat.model.text.wording import counted, some_of
from optstat.report.dialects.blocks import Block, Paragraph, Span

_HAS_OTHER_CODE = (pl.col("state") == "matched") & ~pl.col("same_code")


def count_of_other_code(comparison: Comparison) -> int:
    """Return the number of compared rows whose `code_hash` differs between the base and the head."""
    return sum(each.pairs.filter(_HAS_OTHER_CODE).height for each in comparison.internal.pairings.values())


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

"""Find out whether only one of two Runs was read from files that are stripped of their symbols."""

import polars as pl

from optstat.compare.match.pairing import pair_tables, with_lone_modules_paired
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import Table
from optstat.model.text.wording import some_of


def stripped_on_one_side(base: Run, head: Run) -> str | None:
    """Return a warning if a compiled file is stripped of its symbols in only one of the two Runs.

    Otherwise return None. Stripping hides functions, so the two Runs' functions cannot be compared.
    """
    old, new = (table_where(run, lambda traits: traits.holds_modules) for run in (base, head))
    if old is None or new is None or old.name != new.name:
        return None
    in_base, in_head = _are_stripped(base, old), _are_stripped(head, new)
    if not in_base.any() and not in_head.any():
        return None
    pairs = with_lone_modules_paired(pair_tables(base, head, old.name)).pairs.filter(state="matched")
    sides = [(base, old, in_base, BASE_ROW), (head, new, in_head, HEAD_ROW)]
    for (run, modules, stripped, row), (other, _, in_other, other_row) in (sides, sides[::-1]):
        names = modules.info("module").cast(pl.String)
        if pairs.height:
            names = names.gather(pairs[row]).filter(
                stripped.gather(pairs[row]) & ~in_other.gather(pairs[other_row])
            )
        else:  # Objects may be compared with the file that they were linked into.
            names = names.filter(stripped & ~in_other.any())
        if names.len():
            return (
                f"{some_of(names)} is stripped in {run.name} and not in {other.name}, so their functions do "
                "not compare; strip both or neither, or compare text_bytes"
            )
    return None


def _are_stripped(run: Run, modules: Table) -> pl.Series:
    """Return for each row of a Run's table of `modules` whether that file is stripped."""
    if named := meta_of(run).stripped:
        return modules.info("module").cast(pl.String).is_in(named)
    # A Run that an earlier release stored has no list, so its functions must tell.
    functions = table_where(run, lambda traits: traits.holds_functions)
    linkage = functions.info("linkage").cast(pl.String) if functions else pl.Series(dtype=pl.String)
    is_stripped = bool((linkage == "nameless").any() and not (linkage == "local").any())
    return pl.repeat(is_stripped, modules.rows.height, eager=True)

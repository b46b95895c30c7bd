"""Find out whether only one of two Runs was read from files that are stripped of their symbols."""

from pathlib import PurePath

import polars as pl

from optstat.compare.match.pairing import pair_tables, with_lone_modules_paired
from optstat.compare.match.row_identity import BASE_ROW, HEAD_ROW
from optstat.model.meta import meta_of
from optstat.model.query.debug_search import remedy_for_stripping
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.table import Table
from optstat.model.text.wording import some_of


def stripped_on_one_side(base: Run, head: Run) -> str | None:
    """Return a warning if a compiled file is stripped of its symbols in only one of the two Runs.

    Otherwise return None. Stripping hides functions, so the two Runs' functions cannot be compared.
    """
    for run, other, modules in zip((base, head), (head, base), unequally_stripped(base, head), strict=True):
        if names := modules.filter("is_stripped")["module"].to_list():
            fact = f"{some_of(names)} is stripped in {run.name} and not in {other.name}"
            if names == [PurePath(run.name).name]:
                fact = f"{run.name} is stripped and {other.name} is not"
            remedy = remedy_for_stripping(run, other)
            return f"{fact}, so their functions do not compare; {remedy}, or compare text_bytes"
    return None


def unequally_stripped(base: Run, head: Run) -> list[pl.DataFrame]:
    """Return for the base and for the head each `module` that is stripped on one side, and `is_stripped`."""
    old, new = (table_where(run, lambda traits: traits.holds_modules) for run in (base, head))
    none = [pl.DataFrame(schema={"module": pl.String, "is_stripped": pl.Boolean})] * 2
    if old is None or new is None or old.name != new.name:
        return none
    sides = [_modules(base, old), _modules(head, new)]
    has_stripped = [side["is_stripped"].any() for side in sides]
    if not any(has_stripped):
        return none
    pairs = with_lone_modules_paired(pair_tables(base, head, old.name)).pairs.filter(state="matched")
    if pairs.height:
        sides = [sides[0][pairs[BASE_ROW]], sides[1][pairs[HEAD_ROW]]]
        return [side.filter(sides[0]["is_stripped"] != sides[1]["is_stripped"]) for side in sides]
    # Objects may be compared with the file that they were linked into. A side without code is neither.
    sides = [side.filter("is_ok") for side in sides]
    return sides if not all(has_stripped) and all(side.height for side in sides) else none


def _modules(run: Run, modules: Table) -> pl.DataFrame:
    """Return the name of each of a Run's `modules`, whether it `is_ok`, and whether it `is_stripped`."""
    return pl.DataFrame(
        {
            "module": modules.info("module").cast(pl.String),
            "is_ok": modules.info("status").fill_null("ok") == "ok",
            "is_stripped": _are_stripped(run, modules),
        }
    )


def _are_stripped(run: Run, modules: Table) -> pl.Series:
    """Return for each row of a Run's table of `modules` whether that file is stripped."""
    if named := meta_of(run).stripped:
        return modules.info("module").cast(pl.String).is_in(named)
    # A Run that an earlier release stored has no list, so its functions must tell.
    functions = table_where(run, lambda traits: traits.holds_functions)
    linkage = functions.info("linkage").cast(pl.String) if functions else pl.Series(dtype=pl.String)
    is_stripped = bool((linkage == "nameless").any() and not (linkage == "local").any())
    return pl.repeat(is_stripped, modules.rows.height, dtype=pl.Boolean, eager=True)

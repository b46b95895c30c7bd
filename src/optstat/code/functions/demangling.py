"""Demangle all the names of a large binary, once each and on several cores."""

import polars as pl

from optstat.code.functions.names import demangled
from optstat.code.reuse import memory
from optstat.model.cores import map_on_cores

_WORTH_REMEMBERING, _WORTH_A_FORK = 1000, 10_000  # names
_NONE_KNOWN = pl.DataFrame(schema={"name": pl.String, "text": pl.String})


def all_demangled(names: pl.Series, jobs: int = 1) -> pl.Series:
    """Return what `demangled` gives for each symbol."""
    if len(names) < _WORTH_REMEMBERING:
        return pl.Series([demangled(name) for name in names], dtype=pl.String)
    kept = memory()
    known = kept.demangled if kept.demangled is not None else _NONE_KNOWN
    asked = names.to_frame("name")
    fresh = asked.join(known, on="name", how="anti")["name"] if known.height else names
    texts = map_on_cores(demangled, fresh.to_list(), jobs if len(fresh) >= _WORTH_A_FORK else 1, "demangling")
    found = pl.DataFrame({"name": fresh, "text": texts}, known.schema)
    kept.demangled = pl.concat([known, found])
    if not known.height:
        return found["text"]
    return asked.join(kept.demangled.unique("name"), on="name", how="left", maintain_order="left")["text"]

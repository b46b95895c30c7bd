"""Demangle all the names of a large binary, once each and on several cores."""

from collections.abc import Sequence

from optstat.code.functions.names import demangled, has_build_hash
from optstat.code.reuse import memory
from optstat.model.cores import map_on_cores

_WORTH_A_FORK = 10_000  # names


def readable_names(names: Sequence[str], jobs: int = 1) -> list[tuple[str | None, str | None]]:
    """Return for each symbol what `demangled` and `without_rust_hashes` give."""
    known = memory().demangled
    fresh = [name for name in names if name not in known] if known else names
    readable = map_on_cores(demangled, fresh, jobs if len(fresh) >= _WORTH_A_FORK else 1, "demangling")
    known |= {
        name: (text, text if text and has_build_hash(name) else None)
        for name, text in zip(fresh, readable, strict=True)
    }
    return [known[name] for name in names]

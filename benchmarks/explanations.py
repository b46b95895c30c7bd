"""How much of a compiler upgrade's change in size `--why` gives a cause, or at least a place."""

import os
from collections.abc import Iterator
from pathlib import Path

import optstat

from harness import Figure, Unavailable
from lua_project import lua_project
from support import CURRENT_COMPILERS

LEAST_CAUSED, LEAST_PLACED = 0.75, 0.9


def measure(scratch: Path) -> Iterator[Figure]:
    subjects = [("Lua", [lua_project(scratch)], ("clang", "gcc"), "-O2")]
    if fmt := os.environ.get("FMT"):
        sources = [Path(fmt, "src", name) for name in ("format.cc", "os.cc")]
        subjects.append(
            ("fmt", sources, ("clang++", "g++"), f"-O2 -std=c++17 -I{Path(fmt).absolute()}/include")
        )
    for project, sources, compilers, flags in subjects:
        for compiler in compilers:
            if not (current := next(CURRENT_COMPILERS.glob(f"bin/*-conda-linux-gnu-{compiler}"), None)):
                raise Unavailable("the compilers that .ci/compilers installs")
            systems = {"old": f"{compiler} {flags}", "new": f"{current} {flags}"}
            why = optstat.why(optstat.diff(*optstat.replay(sources, systems, scratch / project / compiler)))
            caused, placed = 1 - why.unexplained_share, 1 - why.unknown_share
            shares = f"{caused:.1%} caused, {placed - caused:.1%} located, {1 - placed:.1%} unknown"
            yield Figure(
                f"the bytes that move in {project}, from Debian's `{compiler}` to a current one",
                f"{shares}; {caused_by_line(why):.0%} caused by line",
                f"{LEAST_CAUSED:.0%} caused, {LEAST_PLACED:.0%} caused or located",
                caused >= LEAST_CAUSED and placed >= LEAST_PLACED,
            )


def caused_by_line(why: optstat.Why) -> float:
    """Return the caused share if a function's lines without a cause may not offset each other."""
    accounts = why.internal.accounts
    caused = sum(abs(cause.bytes or 0) for account in accounts for cause in account.causes)
    rest = sum(
        abs(account.unknown) + sum(abs(part.bytes) for part in account.located) for account in accounts
    )
    return caused / (caused + rest)

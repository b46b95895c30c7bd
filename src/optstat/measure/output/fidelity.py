"""Warn where a replay's compiles were not the build's: refused flags, lost profiles, edited sources."""

import os
import shlex
import time
from collections.abc import Iterable, Sequence
from glob import escape
from typing import NamedTuple

from optstat.formats.reading.request import path_text
from optstat.measure.compilers.compiling import Compile
from optstat.measure.compilers.diagnostics import refused_flags
from optstat.model.text.wording import some_of


def fidelity_warnings(compiles: Sequence[Compile]) -> list[str]:
    """Return warnings about the recorded flags that one system refused, and the profiles that it did not use.

    `compiles` are that system's. Return [] if there is nothing to say.
    """
    refused: set[str] = set()
    by_caveat: dict[str, set[str]] = {}
    for compiled in compiles:
        if compiled.status == "failed" and compiled.message:
            refused.update(refused_flags(compiled.message, compiled.workload.flags))
        if compiled.caveat:
            by_caveat.setdefault(compiled.caveat, set()).add(compiled.workload.module)
    warnings = [f"{some_of(sorted(modules))}: {caveat}" for caveat, modules in sorted(by_caveat.items())]
    if refused:
        options = " ".join(f"--drop-flag {shlex.quote(escape(flag))}" for flag in sorted(refused))
        warnings.append(path_text(f"the compiler refuses some recorded flags; leave them out with {options}"))
    return warnings


class Edits(NamedTuple):
    """The `modules` whose sources or headers changed during a replay, and the `warnings` that name them."""

    modules: list[str]
    warnings: list[str]


def edits_during(compiles: Iterable[Sequence[Compile]], began: int) -> Edits:
    """Return the modules whose files changed during a replay, and a warning. Both are empty if none did.

    `compiles` has each system's compiles. `began` is when the replay started, as `time.time_ns()` gives it.
    """
    readers: dict[str, set[str]] = {}
    for of_system in compiles:
        for compiled in of_system:
            if compiled.status != "missing":
                for file in (str(compiled.workload.source), *compiled.inputs):
                    readers.setdefault(file, set()).add(compiled.workload.module)
    edited = sorted(file for file in readers if _has_changed(file, began))
    if not edited:
        return Edits([], [])
    names = list(dict.fromkeys(path_text(os.path.relpath(file)) for file in edited))
    modules = sorted({module for file in edited for module in readers[file]})
    warning = (
        f"{some_of(names)} changed during the replay, so the systems may have compiled different versions of "
        f"{some_of(modules)}; replay again"
    )
    return Edits(modules, [warning])


def _has_changed(file: str, since: int) -> bool:
    """Return whether a file, or the link that leads to it, changed or vanished after `since`, in ns."""
    try:
        times = (os.stat(file).st_ctime_ns, os.lstat(file).st_ctime_ns)
    except OSError:
        # A compiler may list a file that never existed, such as a missing profile. Its folder tells.
        folder = os.path.dirname(file)
        return os.path.isdir(folder) and not file.endswith(".gcda") and os.stat(folder).st_ctime_ns >= since
    return file != os.devnull and any(since <= changed <= time.time_ns() for changed in times)

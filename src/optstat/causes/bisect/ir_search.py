"""Find the options, and the run of a pass, that make the IR of a function differ between two compiles."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from optstat.causes.bisect.flag_search import FlagChange, applied, changes_between, smallest_set
from optstat.causes.bisect.pass_search import matching_limits, pass_runs, with_pass_limit
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.code.textual.ir_listing import IrListing
from optstat.code.textual.ir_normal import NormalFunction, joined
from optstat.code.textual.ir_syntax import NAME
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError

_KEPT_OUTPUTS = 8  # The text of a module is large, so only the latest few are kept.
_CALLEE = re.compile(rf"@({NAME})\(")

Limits = tuple[int, int]  # for the base and the head, how many optional passes may run


class IrCompiler:
    """An IrCompiler compiles Builds that write IR, and gives their functions. `compiles` counts the runs."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._outputs = lru_cache(_KEPT_OUTPUTS)(self._compile)
        self.compiles = 0

    def listing(self, build: Build) -> IrListing:
        """Return the functions that a Build compiles to. Raise CompileError if the compile fails."""
        return self._outputs(build)[0]

    def log(self, build: Build) -> str:
        """Return what a Build's compiler writes to standard error. Raise CompileError if it fails."""
        return self._outputs(build)[1]

    def code(self, build: Build, names: Collection[str] | None) -> NormalFunction:
        """Return the functions in `names` that a Build compiles to, or all with None, joined into one."""
        listing = self.listing(build)
        chosen = sorted(listing.names if names is None else names)
        return joined([piece for name in chosen for piece in listing.pieces_of(name).values()])

    def _compile(self, build: Build) -> tuple[IrListing, str]:
        """Run a Build, and return its functions and its standard error."""
        self.compiles += 1
        with build.compiled(self._launcher) as (_, data, log):
            try:
                return IrListing(data), log
            except OptstatError as error:
                raise CompileError(f"the output is not readable: {error}") from None


@dataclass(frozen=True)
class Parting:
    """A Parting is the run of a pass before which two compiles have the same IR, and after which not."""

    run: str  # as LLVM announces it
    side: int  # 0 if the pass changed the base's IR and not the head's, and else 1
    before: Limits
    after: Limits
    names: Collection[str] | None  # the functions whose IR was compared; None means all
    inlined_by: str | None = None  # the later run that carries the change into the function asked about


def deciding_flags(
    compiler: IrCompiler, base: Build, head: Build, names: Collection[str] | None
) -> tuple[list[FlagChange], Build] | None:
    """Find a smallest set of the options that differ between two Builds that gives the head's IR.

    Only the functions in `names` are looked at, or all if it is None. Return the set, and `base` with just
    those options changed. Return None if the options do not explain the difference.
    """
    old, new = ((*build.workload.flags, *build.system.flags) for build in (base, head))
    wanted = compiler.code(head, names).hash

    def build_with(changes: Sequence[FlagChange]) -> Build:
        return Build(replace(base.system, flags=applied(old, new, changes)), replace(base.workload, flags=()))

    def is_enough(changes: Sequence[FlagChange]) -> bool:
        try:
            return compiler.code(build_with(changes), names).hash == wanted
        except CompileError:  # Some options need each other, and others exclude each other.
            return False

    changes = changes_between(old, new)
    if not changes or not is_enough(changes):
        return None
    chosen = smallest_set(changes, is_enough)
    return chosen, build_with(chosen)


def parting_of(
    compiler: IrCompiler, builds: Sequence[Build], names: Collection[str] | None
) -> Parting | None:
    """Find the pass after which the IR of the functions in `names`, or of all with None, starts to differ.

    This is a binary search, which stops the two `builds` early with -opt-bisect-limit. If the pass only
    inlines a function that differs already, the search goes on with that function. Return None if the IR
    differs even when no optional pass runs, or if it does not differ with the limit in use.
    """
    runs = [pass_runs(build, compiler.log) for build in builds]
    points = matching_limits(*runs)

    def code_at(point: Limits, chosen: Collection[str] | None) -> list[NormalFunction]:
        limited = (with_pass_limit(build, limit) for build, limit in zip(builds, point, strict=True))
        return [compiler.code(build, chosen) for build in limited]

    def differs_at(point: Limits, chosen: Collection[str] | None) -> bool:
        old, new = code_at(point, chosen)
        return old.hash != new.hash

    def search(chosen: Collection[str] | None, last: int) -> Parting | None:
        if differs_at(points[0], chosen) or not differs_at(points[last], chosen):
            return None
        # Up to here both run the same passes. A difference after it may only mean that one side is ahead.
        in_step = next((i - 1 for i in range(last + 1) if points[i][0] != points[i][1]), last)
        low, high = (1, in_step) if differs_at(points[in_step], chosen) else (in_step + 1, last)
        place = bisect_left(points, True, low, high, key=lambda point: differs_at(point, chosen))
        before, after = code_at(points[place - 1], chosen), code_at(points[place], chosen)
        side = 0 if before[1].hash == after[1].hash else 1
        run = runs[side][points[place][side] - 1]
        inlined = {name for pair in zip(before, after, strict=True) for name in _lost_callees(*pair)}
        if inlined and (earlier := search(inlined, place - 1)):
            return replace(earlier, inlined_by=run)
        return Parting(run, side, points[place - 1], points[place], chosen)

    return search(names, len(points) - 1)


def _lost_callees(before: NormalFunction, after: NormalFunction) -> list[str]:
    """Return the names of the functions that are called less often `after` a pass than `before` it."""
    old, new = (Counter(_CALLEE.findall(function.text)) for function in (before, after))
    return [name.strip('"') for name in old - new]

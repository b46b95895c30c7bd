"""--bisect: the flags, and with LLVM the pass, that make a change. docs/explain.md has the method."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from optstat.causes.bisect.flag_search import (
    FlagChange,
    applied,
    changes_between,
    implied_changes,
    smallest_set,
)
from optstat.causes.bisect.pass_search import limited, parting_pass
from optstat.causes.rebuild.recompiling import Build, CompileError, Consent
from optstat.causes.rebuild.run_code import RunCode
from optstat.code.module import Extras, read_module
from optstat.code.tables import code_tables
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.stack import read_frames, stack_flags
from optstat.measure.output.results import extras_for
from optstat.measure.process.processes import Launcher
from optstat.model.catalog import COST_METRICS, TABLES
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.numbers import aggregated

ENOUGH = 0.8
_MEASURABLE = {column.name: column for column in TABLES["function"].columns if isinstance(column, Metric)}


@dataclass(frozen=True)
class Trial:
    label: str
    command: str
    value: float


@dataclass
class Bisection:
    """`removed` are those of `flags` that only the base has. `level` is the -O flag that was looked into."""

    metric: str
    base: float
    head: float
    flags: list[str] | None = None
    removed: list[str] = field(default_factory=list)
    level: str | None = None
    pass_run: str | None = None
    pass_number: int | None = None
    share: float | None = None
    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compiles: int = 0


def bisect(
    sides: tuple[RunCode, RunCode],
    modules: Sequence[str],
    names: Collection[str] | None,
    metric: str,
    consent: Consent,
) -> Bisection:
    """Of a metric of some functions, or with None of all that the module has."""
    if metric not in _MEASURABLE:
        raise OptstatError(
            f"--bisect takes an exact metric of machine code: {unknown_name('metric', metric, _MEASURABLE)}"
        )
    base, head = (side.build_of(module) for side, module in zip(sides, modules, strict=True))
    is_one_compiler = base.system.words == head.system.words and base.system.family.can_bisect_flags
    is_llvm = base.system.family.llvm_route is not None and base.system.family == head.system.family
    if base.system.is_template or head.system.is_template:
        raise OptstatError("--bisect cannot change the flags of a command with {in} and {out}; name a driver")
    if not is_llvm and not is_one_compiler:
        raise OptstatError(
            f"--bisect needs one compiler with two sets of flags, or clang or llvm: on both sides; "
            f"these are '{base.system.command}' and '{head.system.command}'"
        )
    if not consent([base.command, head.command], all(side.recipe and side.recipe.is_own for side in sides)):
        raise OptstatError(
            "--bisect must run these commands, and a Run is not your own; pass --trust to allow it"
        )
    launcher = Launcher()
    try:
        extras = (
            extras_for(sides[1].run.meta.get("mca_cpu") or "native") if metric in COST_METRICS else Extras()
        )
        search = _Search(launcher, _MEASURABLE[metric], names, extras)
        old, new = (search.stored(side, build) for side, build in zip(sides, (base, head), strict=True))
        for side, build, value in zip(sides, (base, head), (old, new), strict=True):
            if build.workload.module not in side.reproduced and search.value(build) != value:
                raise OptstatError(
                    f"--bisect: {side.run.name} now compiles to {search.value(build):g}, and not to {value:g}"
                )
        found = Bisection(metric, old, new)
        if old == new:
            found.notes.append(f"{metric} is the same on both sides; name another with --metric")
            return found
        if is_one_compiler:
            head = search.flags(base, head, found)
        if is_llvm:
            search.passes(base, head, found, [side.run.name for side in sides])
        found.compiles = search.compiles
        return found
    except CompileError as error:
        raise OptstatError(f"--bisect: a compile failed: {error}") from None
    finally:
        launcher.close()


class _Search:
    def __init__(
        self, launcher: Launcher, metric: Metric, names: Collection[str] | None, extras: Extras
    ) -> None:
        self._launcher, self._metric, self._names, self._extras = launcher, metric, names, extras
        self._values: dict[str, float] = {}
        self.compiles = 0

    def stored(self, side: RunCode, build: Build) -> float:
        """From the Run where it has all of the module; a COMDAT function counts in one module only."""
        rows = side.run.tables["function"].rows.filter(module=build.workload.module)
        is_whole = (
            self._names is not None
            and self._metric.name in rows.columns
            and rows["name"].is_in(list(self._names)).any()
        )
        return self._total(rows) if is_whole else self.value(build)

    def value(self, build: Build) -> float:
        if build.command not in self._values:
            self.compiles += 1
            # A flag without the others that it came with may earn a warning.
            unseen = stack_flags(build.system, build.workload) + (
                ["-Wno-error"] if build.system.family.takes_gcc_flags else []
            )
            with build.compiled(self._launcher, unseen) as (folder, data, _):
                module = read_module("module", memoryview(data), read_frames(folder), self._extras)
            if module.status != "ok":
                raise CompileError(module.message or module.status)
            self._values[build.command] = self._total(code_tables([module]).functions.rows)
        return self._values[build.command]

    def flags(self, base: Build, head: Build, found: Bisection) -> Build:
        """Returns the base with the flags that were found."""
        old, new = ((*build.workload.flags, *build.system.flags) for build in (base, head))

        def build_with(changes: Sequence[FlagChange]) -> Build:
            return Build(
                replace(base.system, flags=applied(old, new, changes)), replace(base.workload, flags=())
            )

        def share(changes: Sequence[FlagChange]) -> float:
            return (self.value(build_with(changes)) - found.base) / (found.head - found.base)

        def is_enough(changes: Sequence[FlagChange]) -> bool:
            try:
                return share(changes) >= ENOUGH
            except CompileError:  # some flags need each other
                return False

        changes = changes_between(old, new)
        chosen = smallest_set(changes, is_enough) if changes else []
        if not chosen or not is_enough(chosen):
            found.notes.append("the flags do not make the change: the sources or the compiler differ too")
            return head
        if base.system.family.lists_implied_flags and (
            level := next((change for change in chosen if change.is_level), None)
        ):
            others = [change for change in chosen if change is not level]
            implied = implied_changes(*(self._options(build_with(own)) for own in (others, chosen)))
            if implied and is_enough(others + implied):
                chosen, found.level = smallest_set(others + implied, is_enough), level.spelled[0]
            else:
                found.notes.append(
                    f"{level.spelled[0]} does more than the flags that it implies, so it stands for itself"
                )
        without, with_them = build_with([]), build_with(chosen)
        found.flags = [flag for change in chosen for flag in change.spelled]
        found.removed = [
            flag
            for change in chosen
            for flag in change.spelled
            if all(" ".join(f) != flag for f in change.new)
        ]
        found.share = share(chosen)
        found.trials += [
            Trial(label, build.command, self.value(build))
            for label, build in (("without", without), ("with", with_them))
        ]
        return with_them

    def passes(self, base: Build, head: Build, found: Bisection, systems: Sequence[str]) -> None:
        run = parting_pass((base, head), self.value(head) - self.value(base), self.value, self._log)
        if run is None:
            found.notes.append("no optional pass makes it: the two differ with all of those switched off")
            return
        found.pass_run, found.pass_number = run.name, run.number
        found.share = found.share or run.gap / (found.head - found.base)
        found.notes += [f"the pass does its work in {systems[0]}"] * (not run.side)
        for label, limit in (("before the pass", run.number - 1), ("after it", run.number)):
            build = limited((base, head)[run.side], limit)
            found.trials.append(Trial(label, build.command, self.value(build)))

    def _log(self, build: Build) -> str:
        self.compiles += 1
        with build.compiled(self._launcher) as (_, _, log):
            return log

    def _options(self, build: Build) -> str:
        with scratch_folder() as (folder, environment):
            argv = [*build.system.words, *build.system.flags, "-Q", "--help=optimizers", "--help=params"]
            logged = ["sh", "-c", 'exec "$@" >"$0"', str(folder / "options"), *argv]
            self._launcher.run(logged, build.workload.directory, environment | {"LC_ALL": "C"}, 60)
            return (folder / "options").read_text(errors="replace")

    def _total(self, rows: pl.DataFrame) -> float:
        name = self._metric.name
        rows = rows if self._names is None else rows.filter(pl.col("name").is_in(list(self._names)))
        if rows.height and name not in rows.columns:
            raise OptstatError(f"--bisect: this compiler's code has no {name}")
        total = (
            rows.select(aggregated(pl.col(name), self._metric.aggregate or "max", rows.schema[name])).item()
            if rows.height
            else 0
        )
        return total or 0

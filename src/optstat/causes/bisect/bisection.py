"""Find the flags, and with LLVM the pass, that make a change. docs/bisect.md has the method."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from optstat.causes.bisect.flag_search import (
    FlagChange,
    applied,
    changes_between,
    implied_changes,
    smallest_set,
)
from optstat.causes.bisect.ir_search import IrCompiler, deciding_flags, parting_of
from optstat.causes.bisect.measuring import Measurer, option_listing
from optstat.causes.bisect.pass_search import LONGEST_NAME, parting_pass, with_pass_limit
from optstat.causes.ir.ir_diff import ir_diff
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.run_code import RunCode
from optstat.code.module import Extras
from optstat.measure.output.results import extras_for
from optstat.measure.process.processes import Launcher
from optstat.model.catalog import COST_METRICS, FUNCTION_METRICS
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.meta import meta_of
from optstat.model.text.wording import some_of

NOT_TRUSTED = "--bisect must run these commands, and a Run is not your own; pass --trust to allow it"
_ENOUGH_SHARE = 0.8  # A set of flags counts as the cause if it reproduces this share of the change.


@dataclass(frozen=True)
class Trial:
    """A Trial is a compile that confirms a bisection: its role, its shell command, and the value it gave."""

    label: str
    command: str
    value: float


@dataclass
class Bisection:
    """A Bisection is the result of `--bisect`. A field is None where that search was not made or failed."""

    metric: str
    base: float  # the metric's value on each side
    head: float
    flags: list[str] | None = None  # a smallest set of flags that makes the change, spelled as given
    removed: list[str] = field(default_factory=list)  # those of `flags` that only the base has
    level: str | None = None  # the -O flag that implies `flags`, if they were not given themselves
    pass_run: str | None = None  # the run of an LLVM pass after which the two sides differ
    pass_number: int | None = None  # its number, as -opt-bisect-limit counts
    share: float | None = None  # of the change, which the flags reproduce, or else the pass
    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for people, such as why nothing was found
    compiles: int = 0
    # If the IR itself was compared: how it differs right after the pass, which is [] if no pass was found.
    # The values of such a bisection are counts of instructions.
    ir_diff: list[str] | None = None

    @property
    def listed_flags(self) -> str:
        """The flags as a list for people, such as `-fa, dropping -fb`."""
        return ", ".join(f"dropping {flag}" if flag in self.removed else flag for flag in self.flags or ())


def bisect(
    sides: tuple[RunCode, RunCode],
    modules: Sequence[str],
    names: Collection[str] | None,
    metric: str | None,
    consent: Consent,
) -> Bisection:
    """Compile repeatedly to find the flags, and with LLVM the pass, that cause a metric's change.

    `sides` are the base and the head, and `modules` has the module to compile for each. `metric` is totalled
    over the functions in `names`, or over all functions if that is None. `consent` is asked before any
    compile. Raise OptstatError if it refuses, or if this metric or these compilers cannot be bisected.

    If `metric` is None, the code must be LLVM IR, and the search is for the cause of any difference in it.
    """
    if metric is not None and metric not in FUNCTION_METRICS:
        unknown = unknown_name("metric", metric, FUNCTION_METRICS)
        raise OptstatError(f"--bisect takes an exact metric of machine code: {unknown}")
    base, head = searchable_builds(sides, modules, consent)
    extras = extras_for(meta_of(sides[1].run).mca_cpu or "native") if metric in COST_METRICS else Extras()
    with closing(Launcher()) as launcher:
        try:
            if metric is None:
                return _search_ir(IrCompiler(launcher), sides, base, head, names)
            return _search(
                Measurer(launcher, FUNCTION_METRICS[metric], names, extras), sides, base, head, metric
            )
        except CompileError as error:
            raise OptstatError(f"--bisect: a compile failed: {error}") from None


def searchable_builds(
    sides: tuple[RunCode, RunCode], modules: Sequence[str], consent: Consent, *, one_suffices: bool = False
) -> tuple[Build, Build]:
    """Return each side's compile of its module. Raise OptstatError unless the two can and may be searched.

    With `one_suffices`, the passes of one side are worth searching whatever compiler the other has.
    """
    base, head = (side.build_of(module) for side, module in zip(sides, modules, strict=True))
    if base.system.is_template or head.system.is_template:
        raise OptstatError("--bisect cannot change the flags of a command with {in} and {out}; name a driver")
    if not (one_suffices or can_search_flags(base, head) or can_search_passes(base, head)):
        raise OptstatError(
            f"--bisect needs one compiler with two sets of flags, or clang, opt, llc or llvm: on both sides; "
            f"these are '{base.system.command}' and '{head.system.command}'"
        )
    if not consent([base.command, head.command], all(side.is_own for side in sides)):
        raise OptstatError(NOT_TRUSTED)
    return base, head


def can_search_flags(base: Build, head: Build) -> bool:
    """Return whether both sides call the same compiler, so that their flags can be mixed."""
    return base.system.words == head.system.words and base.system.family.can_bisect_flags


def can_search_passes(base: Build, head: Build) -> bool:
    """Return whether LLVM's -opt-bisect-limit can be used to compare the two compiles.

    That needs both compilers to be based on LLVM and of the same family, such as two versions of clang.
    """
    return base.system.family.llvm_route is not None and base.system.family == head.system.family


def flags_of(build: Build) -> tuple[str, ...]:
    """Return the flags of a compile: the recorded ones, and then its system's."""
    return *build.workload.flags, *build.system.flags


def with_changes(base: Build, head: Build, changes: Sequence[FlagChange]) -> Build:
    """Return the compile `base`, with the options in `changes` set as `head` has them."""
    flags = applied(flags_of(base), flags_of(head), changes)
    return Build(replace(base.system, flags=flags), replace(base.workload, flags=()))


def _search(
    measurer: Measurer, sides: tuple[RunCode, RunCode], base: Build, head: Build, metric: str
) -> Bisection:
    """Find the flags and the LLVM pass that make `metric` differ between the compiles `base` and `head`.

    Flags are searched only if both compiles use the same compiler. Passes are searched only if both use the
    same family of LLVM compilers. `sides` holds the two recorded Runs. Raise OptstatError if `measurer` now
    gets a different value than a Run recorded.
    """
    old, new = measurer.recorded_value(sides[0].run, base), measurer.recorded_value(sides[1].run, head)
    for side, build, recorded in zip(sides, (base, head), (old, new), strict=True):
        if build.workload.module not in side.reproduced and (value := measurer.value(build)) != recorded:
            raise OptstatError(
                f"--bisect: {side.run.name} now compiles to {value:g}, and not to {recorded:g}"
            )
    result = Bisection(metric, old, new)
    if old == new:
        result.notes.append(f"{metric} is the same on both sides; name another with --metric")
        return result
    if can_search_flags(base, head):
        head = _search_flags(measurer, base, head, result)
    if can_search_passes(base, head):
        _search_passes(measurer, base, head, sides[0].run.name, result)
    result.compiles = measurer.compiles
    return result


def _search_flags(measurer: Measurer, base: Build, head: Build, result: Bisection) -> Build:
    """Find which of the flags that differ between two compiles cause most of a metric's change.

    `result` has the metric's base and head values, and receives a minimal set of such flags. Return `base`
    with only those flags changed to what `head` has. If the flags do not explain the change, add a note to
    `result` and return `head`.
    """
    build_with = partial(with_changes, base, head)

    def share(changes: Sequence[FlagChange]) -> float:
        return (measurer.value(build_with(changes)) - result.base) / (result.head - result.base)

    def is_enough(changes: Sequence[FlagChange]) -> bool:
        try:
            return share(changes) >= _ENOUGH_SHARE
        except CompileError:  # Some flags need each other.
            return False

    changes = changes_between(flags_of(base), flags_of(head))
    chosen = smallest_set(changes, is_enough) if changes else []
    if not chosen or not is_enough(chosen):
        result.notes.append("the flags do not make the change: the sources or the compiler differ too")
        return head
    level = next((change for change in chosen if change.is_level), None)
    if level and base.system.family.lists_implied_flags:
        others = [change for change in chosen if change is not level]
        implied = implied_changes(
            *(option_listing(measurer.launcher, build_with(each)) for each in (others, chosen))
        )
        if implied and is_enough(others + implied):
            chosen, result.level = smallest_set(others + implied, is_enough), level.spelled[0]
        else:
            result.notes.append(
                f"{level.spelled[0]} does more than the flags that it implies, so it stands for itself"
            )
    result.flags = [flag for change in chosen for flag in change.spelled]
    result.removed = [flag for change in chosen if change.only_removes for flag in change.spelled]
    result.share = share(chosen)
    for label, build in (("without", build_with([])), ("with", build_with(chosen))):
        result.trials.append(Trial(label, build.command, measurer.value(build)))
    return build_with(chosen)


def _search_passes(measurer: Measurer, base: Build, head: Build, base_name: str, result: Bisection) -> None:
    """Find the LLVM pass that makes a metric differ between the compiles `base` and `head`.

    `measurer` compiles and measures the metric. The pass is stored in `result`. If no optional pass is the
    cause, a note that says so is added to `result` instead. `base_name` is the name to use for the base in
    notes.
    """
    run = parting_pass(
        (base, head), measurer.value(head) - measurer.value(base), measurer.value, measurer.log
    )
    if run is None:
        result.notes.append("no optional pass makes it: the two differ with all of those switched off")
        return
    result.pass_run, result.pass_number = run.name, run.number
    result.share = result.share or run.gap / (result.head - result.base)
    if not run.is_in_head:
        result.notes.append(f"the pass does its work in {base_name}")
    for label, limit in (("before the pass", run.number - 1), ("after it", run.number)):
        build = with_pass_limit(head if run.is_in_head else base, limit)
        result.trials.append(Trial(label, build.command, measurer.value(build)))


def _search_ir(
    compiler: IrCompiler,
    sides: tuple[RunCode, RunCode],
    base: Build,
    head: Build,
    names: Collection[str] | None,
) -> Bisection:
    """Find the options and the LLVM pass that make the IR differ between the compiles `base` and `head`.

    Only the functions in `names` are compared, or all if it is None. `sides` holds the two recorded Runs.
    """
    old, new = compiler.code(base, names), compiler.code(head, names)
    result = Bisection("code_hash", old.instruction_count, new.instruction_count, ir_diff=[])
    if old.hash == new.hash:
        result.notes.append("the two commands give the same IR")
        return result
    if can_search_flags(base, head):
        if deciding := deciding_flags(compiler, base, head, names):
            changes, head = deciding
            result.flags = [flag for change in changes for flag in change.spelled]
            result.removed = [flag for change in changes if change.only_removes for flag in change.spelled]
            result.share = 1.0
        else:
            result.notes.append("the flags do not make the change: the sources or the compiler differ too")
    parting = parting_of(compiler, (base, head), names) if can_search_passes(base, head) else None
    if parting is None:
        result.notes.append("no optional pass makes it: the two differ with all of those switched off")
    else:
        result.pass_run, result.pass_number = parting.run[:LONGEST_NAME], parting.after[parting.side]
        if parting.side == 0:
            result.notes.append(f"the pass does its work in {sides[0].run.name}")
        if parting.inlined_by:
            callees, inliner = some_of(sorted(parting.names or ())), parting.inlined_by[:LONGEST_NAME]
            result.notes.append(f"the change is made in {callees}, and inlined by {inliner}")
        parted = [with_pass_limit(*each) for each in zip((base, head), parting.after, strict=True)]
        old, new = (compiler.code(build, parting.names) for build in parted)
        result.ir_diff = ir_diff(old, new).lines
        for side, build, code in zip(sides, parted, (old, new), strict=True):
            result.trials.append(Trial(f"{side.run.name} after it", build.command, code.instruction_count))
    result.compiles = compiler.compiles
    return result

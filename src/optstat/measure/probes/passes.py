"""Measure the IR that an optimiser is given, and trace the time and the effect of each of its passes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from optstat.code.textual.ir_counts import ir_size
from optstat.formats.traces.pass_runs import PassRuns
from optstat.formats.traces.time_trace import read_passes
from optstat.measure.compilers.compiling import worker_figures
from optstat.measure.compilers.families import LlvmRoute, PassTimer
from optstat.measure.probes.allocations import preloading
from optstat.measure.probes.ir_changes import NO_PASS, IrChange, read_changes
from optstat.measure.probes.pass_logs import gcc_passes, stamped_passes
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.model.catalog import COMPILE_COUNT_METRICS, PASS_ALLOCATION_METRICS, PASS_EFFECT_METRICS
from optstat.model.errors import OptstatError

_LLVM_OPTIONS = "OPTSTAT_LLVM_OPTIONS"
_AS_IR = ("-S", "-emit-llvm", "-Wno-unused-command-line-argument")
# Printing the whole module around each pass takes a few seconds when instructions times passes is this much.
_MOST_FOR_MODULE_SCOPE = 1_000_000


def probe_ir(subject: Subject, findings: Findings) -> None:
    """Measure the size of a source's unoptimised LLVM IR and the number of passes that run on it.

    The values, or the reason why they cannot be measured, are added to `findings`. Nothing is done if the
    subject's compiler is a user's JIT, since that reports these figures itself.
    """
    if subject.system.family.is_jit:
        return
    with findings.trying(*COMPILE_COUNT_METRICS):
        if subject.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
            with subject.compiled(variables={_LLVM_OPTIONS: "-print-pass-numbers"}) as ended:
                findings.values |= worker_figures(ended.output)
                announced = re.findall(r"(?m)^ Running pass \d+ (\S+)", _read_text(ended.log))
        else:
            findings.values |= _clang_ir_size(subject)
            with subject.compiled([*_AS_IR, "-Xclang", "-fdebug-pass-manager"]) as ended:
                announced = re.findall(r"(?m)^ *Running pass: (\S+)", _read_text(ended.log))
        if announced:
            findings.values["compile_pass_count"] = sum(not NO_PASS.search(name) for name in announced)


def probe_passes(subject: Subject, findings: Findings) -> None:
    """Compile the subject's source with its passes traced, and store the trace in `findings`.

    The trace has each pass's time and, for compilers built on LLVM, how the pass changed the size of the IR.
    If something cannot be measured, the reason is stored in `findings` instead.
    """
    family = subject.system.family
    with findings.trying("pass_ns"):
        findings.passes = _timed_passes(subject)
    if findings.passes is None:
        return
    with findings.trying(*PASS_EFFECT_METRICS):
        if family.pass_timer is PassTimer.TIME_REPORT:
            raise UnavailableError("gcc's -ftime-report does not say")
        findings.passes = _with_effects(findings.passes, *_ir_changes(subject, findings.passes.rows.height))
    if family.pass_timer is not PassTimer.STAMPED_LOG:
        findings.absent |= dict.fromkeys(
            PASS_ALLOCATION_METRICS, "only llvm: counts allocations for each pass"
        )


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _clang_ir_size(subject: Subject) -> dict[str, int]:
    """Return the numbers of instructions, blocks and values in clang's unoptimised IR."""
    if subject.system.family.llvm_route is not LlvmRoute.DRIVER_FLAGS:
        raise UnavailableError("only clang and llvm: show their IR")
    with subject.compiled([*_AS_IR, "-Xclang", "-disable-llvm-passes"]) as ended:
        if not ended.output.is_file():
            raise UnavailableError("the source does not go through LLVM IR")
        return ir_size(_read_text(ended.output))


def _timed_passes(subject: Subject) -> PassRuns:
    """Compile the subject's source with an option such as -ftime-report, and return each pass's time.

    Raise UnavailableError if the compiler cannot time its passes.
    """
    system = subject.system
    if system.family.pass_timer is PassTimer.TIME_REPORT:
        with subject.compiled(["-ftime-report"], {"LC_ALL": "C"}) as ended:
            return gcc_passes(_read_text(ended.log))
    if system.family.pass_timer is PassTimer.STAMPED_LOG:
        with subject.compiled(
            variables={**preloading(subject), _LLVM_OPTIONS: "-print-pass-numbers"}
        ) as ended:
            return stamped_passes(_read_text(ended.log))
    if system.family.pass_timer is not PassTimer.TIME_TRACE:
        raise UnavailableError("only gcc, clang and llvm: can be traced")
    place = "={folder}/probe.json" if system.major_version >= system.family.trace_path_since else ""
    with subject.compiled([f"-ftime-trace{place}", "-ftime-trace-granularity=0"]) as ended:
        try:
            return read_passes(ended.folder / "probe.json")
        except (OSError, OptstatError):
            raise UnavailableError("-ftime-trace wrote no trace") from None


def _ir_changes(subject: Subject, pass_count: int) -> tuple[int, list[IrChange]]:
    """Compile with LLVM's IR dumps on, and return the initial IR instruction count and each pass's change.

    `pass_count` is the expected number of pass runs, and serves to estimate the size of the log. If the log
    will be small, an old LLVM is asked to dump the whole module at every pass. That reveals what its loop
    passes change.
    """
    options = ["-print-changed", "-print-before-changed"]
    if subject.system.major_version >= subject.system.family.loop_scope_since:
        options.append("-print-loop-func-scope")
    elif _clang_ir_size(subject)["compile_ir_ops"] * pass_count <= _MOST_FOR_MODULE_SCOPE:
        options.append("-print-module-scope")
    if subject.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
        compiled = subject.compiled(variables={_LLVM_OPTIONS: " ".join(options)})
    else:
        compiled = subject.compiled([*_AS_IR, *(word for option in options for word in ("-mllvm", option))])
    with compiled as ended:
        size, changes = read_changes(_read_text(ended.log), _read_text(ended.output))
    if not any(change.modified is not None for change in changes):
        raise UnavailableError("-print-changed printed nothing")
    return size, changes


def _with_effects(timed: PassRuns, first_size: int, changes: Sequence[IrChange]) -> PassRuns:
    """Return the trace of pass times `timed`, with columns added for each pass's effect on the IR's size.

    `first_size` is the number of IR instructions before the first pass. `changes` come from a second compile,
    and are matched to the rows of `timed` by name and order. Rows without a match, such as analyses, get
    nulls. UnavailableError is raised if the two compiles ran different passes.
    """
    waiting = list(zip(changes, _effects(first_size, changes), strict=True))[::-1]
    rows: list[dict[str, Any]] = []
    for row in timed.rows.iter_rows(named=True):
        if waiting and row["name"] == waiting[-1][0].name:
            change, effects = waiting.pop()
            row |= {"function": row["function"] or change.function, **effects}
        rows.append(row)
        while waiting and waiting[-1][0].modified is None:
            change, effects = waiting.pop()
            rows.append({"name": change.name, "function": change.function, "stage": "optimizer", **effects})
    if waiting:
        raise UnavailableError(f"two compiles ran other passes, from {waiting[-1][0].name} on")
    last_size = first_size + sum(change.delta or 0 for change in changes)
    return replace(
        timed,
        rows=pl.DataFrame(rows, {**timed.rows.schema, **dict.fromkeys(PASS_EFFECT_METRICS, pl.Int64)}),
        totals={**timed.totals, "ir_ops_before": first_size, "ir_ops_after": last_size},
    )


def _effects(size: int, changes: Sequence[IrChange]) -> list[dict[str, int | None]]:
    """Return a dictionary of four metrics for each of `changes`, which are the runs of LLVM passes in order.

    The metrics are whether the pass modified the IR (1 or 0), the module's instruction count before the pass,
    the count after it, and the difference. `size` is the count before the first pass. A value is None if
    LLVM's log does not reveal it.
    """
    effects, unknown = [], 0
    for change in changes:
        before = size if not unknown or change.settles else None
        if change.delta is None:
            unknown += 1
        unknown -= change.settles
        size += change.delta or 0
        values = (
            None if change.modified is None else int(change.modified),
            before,
            None if unknown else size,
            change.delta,
        )
        effects.append(dict(zip(PASS_EFFECT_METRICS, values, strict=True)))
    return effects

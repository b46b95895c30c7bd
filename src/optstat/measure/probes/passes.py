"""The size of the IR that an optimiser is given, and the trace of its passes."""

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
from optstat.measure.probes import Findings, Subject, UnavailableError
from optstat.measure.probes.allocations import preloading
from optstat.measure.probes.ir_changes import NO_PASS, IrChange, read_changes
from optstat.measure.probes.pass_logs import gcc_passes, stamped_passes
from optstat.model.catalog import COMPILE_COUNT_METRICS, PASS_ALLOCATION_METRICS
from optstat.model.errors import OptstatError

_EFFECTS = ("modified", "op_count_before", "op_count_after", "op_count_delta")
_LLVM_OPTIONS = "OPTSTAT_LLVM_OPTIONS"
_AS_IR = ("-S", "-emit-llvm", "-Wno-unused-command-line-argument")
# Instructions times passes, up to which printing the whole module around each pass takes a few seconds.
_MOST_FOR_MODULE_SCOPE = 1_000_000


def probe_ir(subject: Subject, findings: Findings) -> None:
    if subject.system.family.is_jit:
        return
    with findings.trying(*COMPILE_COUNT_METRICS):
        if subject.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
            with subject.compiled(variables={_LLVM_OPTIONS: "-print-pass-numbers"}) as done:
                findings.values |= worker_figures(done.output)
                announced = re.findall(r"(?m)^ Running pass \d+ (\S+)", _text(done.log))
        else:
            findings.values |= _clang_ir_size(subject)
            with subject.compiled([*_AS_IR, "-Xclang", "-fdebug-pass-manager"]) as done:
                announced = re.findall(r"(?m)^ *Running pass: (\S+)", _text(done.log))
        if announced:
            findings.values["compile_pass_count"] = sum(not NO_PASS.search(name) for name in announced)


def probe_passes(subject: Subject, findings: Findings) -> None:
    family = subject.system.family
    with findings.trying("pass_ns"):
        findings.passes = _timed(subject)
    if findings.passes is None:
        return
    with findings.trying(*_EFFECTS):
        if family.pass_timer is PassTimer.TIME_REPORT:
            raise UnavailableError("gcc's -ftime-report does not say")
        findings.passes = _with_effects(findings.passes, *_changes(subject, findings.passes.rows.height))
    if family.pass_timer is not PassTimer.STAMPED_LOG:
        findings.absent |= dict.fromkeys(
            PASS_ALLOCATION_METRICS, "only llvm: counts allocations for each pass"
        )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _clang_ir_size(subject: Subject) -> dict[str, int]:
    if subject.system.family.llvm_route is not LlvmRoute.DRIVER_FLAGS:
        raise UnavailableError("only clang and llvm: show their IR")
    with subject.compiled([*_AS_IR, "-Xclang", "-disable-llvm-passes"]) as done:
        if not done.output.is_file():
            raise UnavailableError("the source does not go through LLVM IR")
        return ir_size(_text(done.output))


def _timed(subject: Subject) -> PassRuns:
    system = subject.system
    if system.family.pass_timer is PassTimer.TIME_REPORT:
        with subject.compiled(["-ftime-report"], {"LC_ALL": "C"}) as done:
            return gcc_passes(_text(done.log))
    if system.family.pass_timer is PassTimer.STAMPED_LOG:
        with subject.compiled(
            variables={**preloading(subject), _LLVM_OPTIONS: "-print-pass-numbers"}
        ) as done:
            return stamped_passes(_text(done.log))
    if system.family.pass_timer is not PassTimer.TIME_TRACE:
        raise UnavailableError("only gcc, clang and llvm: can be traced")
    place = "={folder}/probe.json" if system.major_version >= system.family.trace_path_since else ""
    with subject.compiled([f"-ftime-trace{place}", "-ftime-trace-granularity=0"]) as done:
        try:
            return read_passes(done.folder / "probe.json")
        except (OSError, OptstatError):
            raise UnavailableError("-ftime-trace wrote no trace") from None


def _changes(subject: Subject, pass_count: int) -> tuple[int, list[IrChange]]:
    options = ["-print-changed", "-print-before-changed"]
    if subject.system.major_version >= subject.system.family.loop_scope_since:
        options.append("-print-loop-func-scope")
    elif _clang_ir_size(subject)["compile_ir_ops"] * pass_count <= _MOST_FOR_MODULE_SCOPE:
        options.append("-print-module-scope")
    if subject.system.family.llvm_route is LlvmRoute.WORKER_VARIABLES:
        compiled = subject.compiled(variables={_LLVM_OPTIONS: " ".join(options)})
    else:
        compiled = subject.compiled([*_AS_IR, *(word for option in options for word in ("-mllvm", option))])
    with compiled as done:
        size, changes = read_changes(_text(done.log), _text(done.output))
    if not any(change.modified is not None for change in changes):
        raise UnavailableError("-print-changed printed nothing")
    return size, changes


def _with_effects(timed: PassRuns, first_size: int, changes: Sequence[IrChange]) -> PassRuns:
    """Both compiles ran the same passes in the same order; the timed one lists others between them."""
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
        rows=pl.DataFrame(rows, {**timed.rows.schema, **dict.fromkeys(_EFFECTS, pl.Int64)}),
        totals={**timed.totals, "ir_ops_before": first_size, "ir_ops_after": last_size},
    )


def _effects(size: int, changes: Sequence[IrChange]) -> list[dict[str, int | None]]:
    """The module's size is unknown from a run with an unknown delta up to the row that accounts for it."""
    effects, unknown = [], 0
    for change in changes:
        before = size if not unknown or change.settles else None
        unknown += (change.delta is None) - change.settles
        size += change.delta or 0
        values = (
            None if change.modified is None else int(change.modified),
            before,
            None if unknown else size,
            change.delta,
        )
        effects.append(dict(zip(_EFFECTS, values, strict=True)))
    return effects

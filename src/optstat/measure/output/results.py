"""Measure the objects of finished compiles, and build the tables of a Run from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optstat.code.cost.mca import CostModel
from optstat.code.module import Extras, Module, read_module
from optstat.code.tables import CodeTables, code_tables
from optstat.code.textual.languages import language_of
from optstat.code.textual.reading import read_textual
from optstat.formats.traces.pass_runs import pass_table
from optstat.measure.compilers.compiling import Compile
from optstat.measure.output.compiler_reports import with_reports
from optstat.measure.output.fidelity import fidelity_warnings
from optstat.measure.probes.subject import Findings
from optstat.model.building import TableBuilder
from optstat.model.catalog import COMPILE_PHASE_METRICS, COMPILE_RESOURCE_METRICS, STANDARD
from optstat.model.errors import OptstatError
from optstat.model.meta import Meta, merged_gaps
from optstat.model.run import Run, standard_run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

_MOST_REASONS = 3  # that are given for one absent metric
# An in-process compiler does not give these metrics, for these reasons.
IN_PROCESS_ABSENCES = {
    "peak_rss_bytes": "in process, it would be Python's",
    "stack_bytes": "only gcc and clang report it",
}


def extras_for(mcpu: str | None) -> Extras:
    """Return the settings that say which optional metrics to compute from a Run's object files.

    Instruction counts by mnemonic and bytes by inlined function are always included. If `mcpu` names a CPU,
    so are llvm-mca's estimates for it.
    """
    return Extras(by_mnemonic=True, by_inlined=True, cost=CostModel(mcpu) if mcpu else None)


def measured_module(compiled: Compile, path: Path, extras: Extras) -> Module:
    """Measure the code in the object file that `compiled` saved at `path`, and return it as a Module.

    `extras` says which optional metrics to compute. If the compile failed or the file cannot be read, the
    Module has only a status and a message. For a CUDA source, the GPU code is measured in place of the host
    code, and is saved beside the object file.
    """
    name = compiled.workload.module
    if compiled.status != "ok":
        return Module(name, compiled.status, compiled.message)
    if not path.exists():
        return Module(name, "skipped", "the JIT gave no object_code")
    data = memoryview(compiled.device.code if compiled.device else path.read_bytes())
    try:
        language = language_of(data, path.name)
        if language:
            module = read_textual(name, data, language, extras)
        else:
            module = read_module(name, data, compiled.frames, extras)
    except OptstatError as error:
        return Module(name, "failed", f"the output is not readable: {error}")
    if compiled.device:
        path.with_suffix(".ptx" if language else ".cubin").write_bytes(data)
        module.add_figures(compiled.device.figures)
        module.warnings += compiled.device.warnings
    return module


def replay_run(
    meta: dict[str, Any],
    compiles: list[Compile],
    modules: dict[str, Module],
    findings: Mapping[str, Findings],
    extras: Extras,
) -> Run:
    """Assemble and return the Run that `optstat replay` stores for one compiler, with `meta` as its metadata.

    `compiles` has the compiles of all rounds. `modules` has the measured object files, and `findings` the
    results of extra measurements such as pass traces, both by module name. `extras` says which optional
    metrics of the code to include.
    """
    code = code_tables(list(modules.values()), extras)
    usable = [compiled for compiled in compiles if modules[compiled.workload.module].status == "ok"]
    figures = TableBuilder("module", code.modules.keys)
    for compiled in sorted(usable, key=lambda compiled: (compiled.workload.module, compiled.round)):
        if not compiled.is_cached:
            figures.sample((compiled.workload.module,), compiled.round, noisy_figures(compiled))
    for name, probed in findings.items():
        figures.values((name,), probed.values)
    tables = compile_tables(code, compiles, figures, findings)
    absent, timed = absences(findings), list(COMPILE_RESOURCE_METRICS)
    if compiles[0].system.family.is_in_process:
        absent |= IN_PROCESS_ABSENCES
        timed += COMPILE_PHASE_METRICS
    if cached := sum(compiled.is_cached for compiled in compiles):
        reason = f"{cached:,} of {len(compiles):,} came from the cache; --rounds N times them afresh"
        meta, absent = meta | {"cached": cached}, dict.fromkeys(timed, reason) | absent
    warnings = code.warnings + _compile_warnings(compiles, modules) + meta.get("warnings", [])
    gaps = merged_gaps([Meta(meta), Meta(code.meta)])
    run = standard_run({**meta, **code.meta, **gaps, "absent": absent, "warnings": warnings}, tables)
    return with_reports(run, usable, code.comdat_copies)


def noisy_figures(compiled: Compile) -> dict[str, int | None]:
    """Return those of a compile's metrics that vary between repeats, such as its time."""
    return {name: value for name, value in compiled.figures.items() if STANDARD.metrics[name].noisy}


def compile_tables(
    code: CodeTables, compiles: Sequence[Compile], figures: TableBuilder, findings: Mapping[str, Findings]
) -> list[Table]:
    """Return the tables of one compiler's Run: functions, modules, any traced passes, and others.

    `code` has the tables that were measured in the object files. `findings` has the pass traces, by module
    name. `figures` has further values for the table of modules, such as compile times. This function modifies
    `figures`: it adds each module's compile command and pass totals.
    """
    traced = {name: probed.passes for name, probed in sorted(findings.items()) if probed.passes}
    for name, passes in traced.items():
        figures.values((name,), passes.totals)
    for compiled in {compiled.workload.module: compiled for compiled in compiles}.values():
        figures.values((compiled.workload.module,), {"command": compiled.command})
    measured = figures.build()
    rows = code.modules.rows.join(measured.rows, on="module", how="left", maintain_order="left")
    return [
        code.functions,
        replace(measured, rows=rows),
        *([pass_table(traced)] if traced else []),
        *code.others,
    ]


def absences(findings: Mapping[str, Findings]) -> dict[str, str]:
    """Return {metric name: reason} for each metric that could not be measured for some module or kernel.

    `findings` maps each module's or kernel's name to what was and was not measured for it. If one reason
    applies to only some of the names, those names follow it in brackets, as in
    `valgrind counted nothing (a.c, b.c)`.
    """
    rows: dict[str, dict[str, list[str]]] = {}
    for name, probed in findings.items():
        for metric, reason in probed.absent.items():
            rows.setdefault(metric, {}).setdefault(reason, []).append(name)

    def has_any(metric: str) -> bool:
        return any(metric in probed for probed in findings.values())

    return {
        metric: "; ".join(
            f"{reason} ({some_of(names)})" if len(reasons) > 1 or has_any(metric) else reason
            for reason, names in list(reasons.items())[:_MOST_REASONS]
        )
        for metric, reasons in rows.items()
    }


def _compile_warnings(compiles: list[Compile], modules: dict[str, Module]) -> list[str]:
    """Return the warnings about one system's compiles.

    One names the modules that did not compile. Another says that the sources' own flags were ignored,
    because the user's custom command has no {flags} placeholder. Others name refused flags and lost profiles.
    """
    warnings = []
    if broken := sorted(name for name, module in modules.items() if module.status not in ("ok", "skipped")):
        warnings.append(
            f"{counted(len(broken), 'module')} of {len(modules):,} did not compile: {some_of(broken)}"
        )
    system = compiles[0].system
    if (
        system.is_template
        and "{flags}" not in system.command
        and any(compiled.workload.flags for compiled in compiles)
    ):
        warnings.append("the recorded flags were not used; put {flags} in the command where they belong")
    return warnings + fidelity_warnings(compiles)

"""Make Runs of what was compiled, and store them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from optstat.code.cost.mca import CostModel
from optstat.code.module import Extras, Module, read_module
from optstat.code.tables import CodeTables, code_tables
from optstat.code.textual.detect import language_of, read_textual
from optstat.formats.traces.pass_runs import pass_table
from optstat.measure.compilers.compiling import Compile
from optstat.measure.output.compiler_reports import with_reports
from optstat.measure.probes import Findings
from optstat.model.building import TableBuilder
from optstat.model.catalog import COMPILE_PHASE_METRICS, COMPILE_RESOURCE_METRICS, STANDARD
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

IN_PROCESS_ABSENCES = {
    "peak_rss_bytes": "in process, it would be Python's",
    "stack_bytes": "only gcc and clang report it",
}


def extras_for(mcpu: str | None) -> Extras:
    """A Run that is stored has every table."""
    return Extras(by_mnemonic=True, cost=CostModel(mcpu) if mcpu else None)


def measured_module(done: Compile, path: Path, extras: Extras) -> Module:
    """Of a CUDA source, the GPU's code counts and not the host's."""
    name = done.workload.module
    if done.status != "ok":
        return Module(name, done.status, done.message)
    if not path.exists():
        return Module(name, "skipped", "the JIT gave no object_code")
    data = memoryview(done.device.code if done.device else path.read_bytes())
    try:
        language = language_of(data, path.name)
        module = (
            read_textual(name, data, language, extras)
            if language
            else read_module(name, data, done.frames, extras)
        )
    except OptstatError as error:
        return Module(name, "failed", f"the output is not readable: {error}")
    if done.device:
        path.with_suffix(".ptx" if language else ".cubin").write_bytes(data)
        module.add_figures(done.device.figures)
        module.warnings += done.device.warnings
    return module


def run_of(
    meta: dict[str, Any],
    compiles: list[Compile],
    modules: dict[str, Module],
    findings: Mapping[str, Findings],
    extras: Extras,
) -> Run:
    """The Run of a replay. `modules` and `findings` are by module."""
    code = code_tables(list(modules.values()), extras)
    usable = [done for done in compiles if modules[done.workload.module].status == "ok"]
    figures = TableBuilder("module", code.modules.keys)
    for done in sorted(usable, key=lambda done: (done.workload.module, done.round)):
        if not done.is_cached:
            figures.sample((done.workload.module,), done.round, noisy_figures(done))
    for name, found in findings.items():
        figures.values((name,), found.values)
    tables = compile_tables(code, compiles, figures, findings)
    absent = absences(findings) | (IN_PROCESS_ABSENCES if compiles[0].system.family.is_in_process else {})
    if cached := sum(done.is_cached for done in compiles):
        reason = f"{cached:,} of {len(compiles):,} came from the cache; --rounds N times them afresh"
        timed = COMPILE_RESOURCE_METRICS + (
            COMPILE_PHASE_METRICS if compiles[0].system.family.is_in_process else ()
        )
        meta, absent = meta | {"cached": cached}, dict.fromkeys(timed, reason) | absent
    warnings = code.warnings + _warnings(compiles, modules) + meta.get("warnings", [])
    run = standard_run({**meta, **code.meta, "absent": absent, "warnings": warnings}, tables)
    return with_reports(run, usable, code.comdat_copies)


def noisy_figures(done: Compile) -> dict[str, int | None]:
    return {name: value for name, value in done.figures.items() if STANDARD.metrics[name].noisy}


def compile_tables(
    code: CodeTables, compiles: Sequence[Compile], figures: TableBuilder, findings: Mapping[str, Findings]
) -> list[Table]:
    """The function, module and pass tables. `figures` has what else was measured of the modules."""
    traced = {name: found.passes for name, found in sorted(findings.items()) if found.passes}
    for name, passes in traced.items():
        figures.values((name,), passes.totals)
    for done in {done.workload.module: done for done in compiles}.values():
        figures.values((done.workload.module,), {"command": done.command})
    measured = figures.build()
    rows = code.modules.rows.join(measured.rows, on="module", how="left", maintain_order="left")
    return [
        code.functions,
        replace(measured, rows=rows),
        *([pass_table(traced)] if traced else []),
        *code.on_request,
    ]


def absences(findings: Mapping[str, Findings]) -> dict[str, str]:
    """The reason for each absent metric, with the rows that it holds for unless these are all."""
    rows: dict[str, dict[str, list[str]]] = {}
    for name, found in findings.items():
        for metric, reason in found.absent.items():
            rows.setdefault(metric, {}).setdefault(reason, []).append(name)

    def has_any(metric: str) -> bool:
        return any(metric in found for found in findings.values())

    return {
        metric: "; ".join(
            f"{reason} ({some_of(names)})" if len(reasons) > 1 or has_any(metric) else reason
            for reason, names in list(reasons.items())[:3]
        )
        for metric, reasons in rows.items()
    }


def _warnings(compiles: list[Compile], modules: dict[str, Module]) -> list[str]:
    warnings = []
    if broken := sorted(name for name, module in modules.items() if module.status not in ("ok", "skipped")):
        warnings.append(
            f"{counted(len(broken), 'module')} of {len(modules):,} did not compile: {some_of(broken)}"
        )
    system = compiles[0].system
    if (
        system.is_template
        and "{flags}" not in system.command
        and any(done.workload.flags for done in compiles)
    ):
        warnings.append("the recorded flags were not used; put {flags} in the command where they belong")
    return warnings

"""Make the Run of one system in `versus` from its trials, one for each kernel."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from xxhash import xxh3_64_hexdigest

from optstat.code.functions.call_graph import reached_from
from optstat.code.module import Extras, Module
from optstat.code.tables import code_tables
from optstat.measure.hotspots.table import hotspot_tables
from optstat.measure.layouts.layout import ONE_LAYOUT
from optstat.measure.layouts.rota import Rota
from optstat.measure.output.compiler_reports import with_reports
from optstat.measure.output.results import IN_PROCESS_ABSENCES, absences, compile_tables, noisy_figures
from optstat.measure.versus.trial import Trial
from optstat.model.building import TableBuilder
from optstat.model.catalog import CODE_METRICS, COMPILE_COUNT_METRICS, COMPILE_PHASE_METRICS, TABLES
from optstat.model.meta import layouts_meta
from optstat.model.run import Run, standard_run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

# Each rate is an amount of work, which the kernel states, divided by kernel_ns.
_RATES = {"gflops": "flops", "gbytes_per_s": "moved_bytes"}
_NOT_THE_KERNEL = ("optstat_setup", "optstat_check", "main")
_THREADS_NOTE = "uses other threads, whose time is not in kernel_ns; measure it with --clock wall"


def versus_run(meta: dict[str, Any], trials: Sequence[Trial], extras: Extras, rota: Rota) -> Run:
    """Return the Run that `optstat versus` stores for one compiler, with `meta` as its metadata.

    Each of `trials` has the results of one benchmark kernel, and becomes a row of the table `benchmark`.
    `extras` says which optional metrics of the machine code to include, and `rota` has each round's layout.
    """
    working = [trial for trial in trials if trial.is_ok]
    by_thread = meta["clock"] == "cpu"
    benchmarks = _benchmark_table(trials, by_thread=by_thread)
    modules = [
        trial.module
        if trial.is_ok and trial.module
        else Module(trial.workload.module, trial.status, trial.message)
        for trial in trials
    ]
    code = code_tables(modules, extras)
    builds = [trial.build for trial in trials if trial.build]
    findings = {trial.workload.module: trial.findings for trial in working}
    tables = compile_tables(code, builds, TableBuilder("module", code.modules.keys), findings)

    hotspots = hotspot_tables({trial.kernel.name: trial.profile for trial in working})

    absent = absences({trial.kernel.name: trial.findings for trial in working})
    if working:
        absent = _reasons_for_unmeasured(working[0], benchmarks.columns) | absent
    # A skipped module earns no warning of its own here: the kernel's status or its absent metrics say why.
    not_skipped = [module for module in modules if module.status != "skipped"]
    warnings = list((code if len(not_skipped) == len(modules) else code_tables(not_skipped, extras)).warnings)
    if broken := [trial.kernel.name for trial in trials if not trial.is_ok]:
        warnings.append(f"{counted(len(broken), 'kernel')} of {len(trials):,} not ok: {some_of(broken)}")
    if by_thread and (threaded := [trial.kernel.name for trial in working if trial.uses_threads]):
        warnings.append(f"{some_of(threaded)} {_THREADS_NOTE}")
    if timed := [trial for trial in working if trial.runs]:
        warnings += _warnings_on_layouts(timed, rota)
        if rota.wanted != 1:
            rounds = range(max(len(trial.runs) for trial in timed))
            is_relinked = not all(trial.why_one_layout for trial in timed)
            meta = meta | layouts_meta(list(map(rota.layout_of, rounds)), is_relinked=is_relinked)
    run = standard_run(
        {**meta, **code.meta, "absent": absent, "warnings": warnings}, [benchmarks, *hotspots, *tables]
    )
    return with_reports(
        run, [compiled for trial in working for compiled in trial.compiles], code.comdat_copies
    )


def _warnings_on_layouts(timed: Sequence[Trial], rota: Rota) -> list[str]:
    """Return a warning for each reason why some of the `timed` kernels have one layout."""
    if rota.wanted == 1:
        return [ONE_LAYOUT]
    names_by_reason: dict[str, list[str]] = {}
    for trial in timed:
        if trial.why_one_layout:
            names_by_reason.setdefault(trial.why_one_layout, []).append(trial.kernel.name)
    return [
        f"{some_of(names)} {reason}, so the verdict holds for one layout"
        for reason, names in names_by_reason.items()
    ]


def _benchmark_table(trials: Sequence[Trial], *, by_thread: bool) -> Table:
    """Return the table `benchmark` for one compiler, with a row for the kernel of each of `trials`.

    `by_thread` says that run times were measured as the CPU time of a single thread. A kernel that uses
    several threads then gets a note, since its time is incomplete.
    """
    table = TableBuilder("benchmark", TABLES["benchmark"].keys)
    for trial in trials:
        assert trial.build and trial.module
        key, digest = (trial.kernel.name,), trial.checked.check
        table.values(key, {"source": trial.workload.module, "status": trial.status, "message": trial.message})
        table.values(key, {"command": trial.build.command, "check": None if digest is None else repr(digest)})
        if not trial.is_ok:
            continue
        work = {name: trial.checked.figures.get(name) for name in _RATES.values()}
        counts = {name: trial.build.figures.get(name) for name in COMPILE_COUNT_METRICS}
        table.values(key, {**work, **_code_figures(trial), **counts, **trial.findings.values})
        table.values(key, {"note": _THREADS_NOTE if trial.uses_threads and by_thread else None})
        for number, sample in trial.runs.items():
            time = sample["kernel_ns"]
            rates = {rate: amount / time for rate, name in _RATES.items() if (amount := work[name]) and time}
            table.sample(key, number, sample | rates)
        for compiled in trial.compiles:
            table.sample(key, compiled.round, noisy_figures(compiled))
        for name, samples in trial.findings.samples.items():
            for number, value in enumerate(samples):
                table.sample(key, number, {name: value})
    return table.build()


def _code_figures(trial: Trial) -> dict[str, Any]:
    """Return the code size, instruction count and code hash of a trial's compiled kernel, by column name.

    The size and the count leave out functions that only optstat_setup, optstat_check or main use, since these
    are not timed. The hash covers all functions, since the set-up decides the kernel's input. If the object
    could not be measured, the result is empty and the reason is recorded in the trial.
    """
    assert trial.module
    module = trial.module
    if module.status != "ok":
        trial.findings.absent |= dict.fromkeys(CODE_METRICS, module.message or module.status)
        return {}
    functions = code_tables([module]).functions
    others = reached_from(module.refers_to, _NOT_THE_KERNEL) - reached_from(module.refers_to, ["optstat_run"])
    kernel_rows = functions.rows.filter(~pl.col("name").is_in(list(others)))
    figures: dict[str, Any] = {
        name: kernel_rows[name].sum() for name in CODE_METRICS if name in kernel_rows.columns
    }
    hashes = functions.info("code_hash")
    if hashes.len() and not hashes.has_nulls():
        figures["code_hash"] = xxh3_64_hexdigest(" ".join(hashes.sort()).encode())
    return figures


def _reasons_for_unmeasured(trial: Trial, measured: Sequence[str]) -> dict[str, str]:
    """Return {metric name: reason} for optional benchmark metrics, such as `gflops`, that have no values.

    `measured` names the metrics that do have values. `trial` is any one benchmark of the system, and only
    tells which kind of compiler that system is.
    """
    reasons = {
        **dict.fromkeys(COMPILE_PHASE_METRICS, "only a JIT times its phases; for a compiler's, use --trace"),
        **dict.fromkeys(("flops", "gflops"), "no kernel gives optstat_flops"),
        **dict.fromkeys(("moved_bytes", "gbytes_per_s"), "no kernel gives optstat_moved_bytes"),
    }
    if trial.system.family.is_in_process:
        reasons |= IN_PROCESS_ABSENCES | dict.fromkeys(
            (*COMPILE_PHASE_METRICS, *COMPILE_COUNT_METRICS), "not among the JIT's metrics"
        )
    return {name: reason for name, reason in reasons.items() if name not in measured}

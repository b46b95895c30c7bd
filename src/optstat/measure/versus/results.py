"""Make the Run of one system from its entrants in `versus`."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from xxhash import xxh3_64_hexdigest

from optstat.code.functions.call_graph import reached_from
from optstat.code.module import Extras, Module
from optstat.code.tables import code_tables
from optstat.measure.output.compiler_reports import with_reports
from optstat.measure.output.results import IN_PROCESS_ABSENCES, absences, compile_tables, noisy_figures
from optstat.measure.versus.trial import Entrant
from optstat.model.building import TableBuilder
from optstat.model.catalog import CODE_METRICS, COMPILE_COUNT_METRICS, COMPILE_PHASE_METRICS, TABLES
from optstat.model.run import Run, standard_run
from optstat.model.table import Table
from optstat.model.text.wording import counted, some_of

_RATES = {"gflops": "flops", "gbytes_per_s": "moved_bytes"}  # per ns
_NOT_THE_KERNEL = ("optstat_setup", "optstat_check", "main")
_THREADS = "uses other threads, whose time is not in kernel_ns; measure it with --clock wall"


def versus_run(meta: dict[str, Any], entrants: Sequence[Entrant], extras: Extras) -> Run:
    working = [entrant for entrant in entrants if entrant.is_ok]
    benchmarks = _benchmarks(entrants, by_thread=meta["clock"] == "cpu")
    modules = [
        e.module if e.is_ok and e.module else Module(e.workload.module, e.status, e.message) for e in entrants
    ]
    code = code_tables(modules, extras)
    builds = [entrant.build for entrant in entrants if entrant.build]
    findings = {entrant.workload.module: entrant.findings for entrant in working}
    tables = compile_tables(code, builds, TableBuilder("module", code.modules.keys), findings)

    absent = absences({entrant.kernel.name: entrant.findings for entrant in working})
    if working:
        absent = _never_given(working[0], benchmarks.columns) | absent
    # A skipped module earns no warning of its own here: the kernel's status or its absent metrics say why.
    not_skipped = [module for module in modules if module.status != "skipped"]
    warnings = list((code if len(not_skipped) == len(modules) else code_tables(not_skipped, extras)).warnings)
    if broken := [entrant.kernel.name for entrant in entrants if not entrant.is_ok]:
        warnings.append(f"{counted(len(broken), 'kernel')} of {len(entrants):,} not ok: {some_of(broken)}")
    if meta["clock"] == "cpu" and (threaded := [e.kernel.name for e in working if e.uses_threads]):
        warnings.append(f"{some_of(threaded)} {_THREADS}")
    run = standard_run({**meta, **code.meta, "absent": absent, "warnings": warnings}, [benchmarks, *tables])
    return with_reports(run, [done for entrant in working for done in entrant.compiles], code.comdat_copies)


def _benchmarks(entrants: Sequence[Entrant], *, by_thread: bool) -> Table:
    table = TableBuilder("benchmark", TABLES["benchmark"].keys)
    for entrant in entrants:
        assert entrant.build and entrant.module
        key, digest = (entrant.kernel.name,), entrant.checked.check
        table.values(
            key, {"source": entrant.workload.module, "status": entrant.status, "message": entrant.message}
        )
        table.values(
            key, {"command": entrant.build.command, "check": None if digest is None else repr(digest)}
        )
        if not entrant.is_ok:
            continue
        work = {name: entrant.checked.figures.get(name) for name in _RATES.values()}
        counts = {name: entrant.build.figures.get(name) for name in COMPILE_COUNT_METRICS}
        table.values(key, {**work, **_code_figures(entrant), **counts, **entrant.findings.values})
        table.values(key, {"note": _THREADS if entrant.uses_threads and by_thread else None})
        for number, sample in entrant.runs.items():
            time = sample["kernel_ns"]
            rates = {rate: amount / time for rate, name in _RATES.items() if (amount := work[name]) and time}
            table.sample(key, number, sample | rates)
        for done in entrant.compiles:
            table.sample(key, done.round, noisy_figures(done))
        for name, samples in entrant.findings.samples.items():
            for number, value in enumerate(samples):
                table.sample(key, number, {name: value})
    return table.build()


def _code_figures(entrant: Entrant) -> dict[str, Any]:
    """The size is the kernel's own. Its hash also covers the set-up, which makes its input."""
    assert entrant.module
    module = entrant.module
    if module.status != "ok":
        entrant.findings.absent |= dict.fromkeys(CODE_METRICS, module.message or module.status)
        return {}
    functions = code_tables([module]).functions
    others = reached_from(module.refers_to, _NOT_THE_KERNEL) - reached_from(module.refers_to, ["optstat_run"])
    own = functions.rows.filter(~pl.col("name").is_in(list(others)))
    figures: dict[str, Any] = {name: own[name].sum() for name in CODE_METRICS if name in own.columns}
    hashes = functions.info("code_hash")
    if hashes.len() and not hashes.has_nulls():
        figures["code_hash"] = xxh3_64_hexdigest(" ".join(hashes.sort()).encode())
    return figures


def _never_given(entrant: Entrant, measured: Sequence[str]) -> dict[str, str]:
    reasons = {
        **dict.fromkeys(COMPILE_PHASE_METRICS, "only a JIT times its phases; for a compiler's, use --trace"),
        **dict.fromkeys(("flops", "gflops"), "no kernel gives optstat_flops"),
        **dict.fromkeys(("moved_bytes", "gbytes_per_s"), "no kernel gives optstat_moved_bytes"),
    }
    if entrant.system.family.is_in_process:
        reasons |= IN_PROCESS_ABSENCES | dict.fromkeys(
            (*COMPILE_PHASE_METRICS, *COMPILE_COUNT_METRICS), "not among the JIT's metrics"
        )
    return {name: reason for name, reason in reasons.items() if name not in measured}

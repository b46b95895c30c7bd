"""Make the Run of one side of `optstat build`, from its artifacts, its compiles and its workloads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from optstat.code.module import Extras, Module
from optstat.code.tables import code_tables
from optstat.formats.code_files import modules_of_code_file
from optstat.measure.output.compiler_reports import with_reports
from optstat.measure.output.merging import with_parts
from optstat.measure.output.results import noisy_figures
from optstat.measure.project.evidence import KeptCode
from optstat.measure.project.sides import Side
from optstat.model.building import TableBuilder
from optstat.model.catalog import COMPILE_RESOURCE_METRICS, traits_of
from optstat.model.meta import Meta, gaps_meta, merged_gaps
from optstat.model.run import Run, standard_run
from optstat.model.table import Table
from optstat.model.text.wording import some_of

_NOT_BUILT = "the build failed"


def built_run(
    meta: dict[str, Any],
    side: Side,
    kept: KeptCode,
    extras: Extras,
    parts: Sequence[Run],
    sides: Sequence[Side],
) -> Run:
    """Return the Run of a side that was built, with `meta` as its metadata.

    `kept` has the side's artifacts and compiles, and `extras` says which optional metrics of the code to
    include. `parts` are the tables that were measured by running the side, such as its timings. If any
    of all the `sides` has several artifacts, each function's module names its artifact, so that they match.
    """
    modules = [
        kept.traced(module, artifact)
        for artifact in side.artifacts
        for module in modules_of_code_file(artifact, kept.folder / artifact, extras)
    ]
    code = code_tables(modules, extras, names_binary=any(len(each.artifacts) > 1 for each in sides))
    figures = TableBuilder("module", code.modules.keys)
    for compiled in sorted(kept.compiles, key=lambda compiled: compiled.workload.module):
        key = (compiled.workload.module,)
        figures.values(
            key, {"status": compiled.status, "message": compiled.message, "command": compiled.command}
        )
        if compiled.status == "ok" and not compiled.is_cached:
            figures.sample(key, 0, noisy_figures(compiled))
    for artifact in side.artifacts:
        if link := kept.link_of(artifact):
            figures.sample((artifact,), 0, {"link_cpu_ns": link.cpu_ns})
    timed = figures.build()
    of_compiles = timed.rows.join(code.modules.rows, on="module", how="anti", maintain_order="left")
    rows = pl.concat([code.modules.rows, of_compiles], how="diagonal_relaxed")
    # A gate must not vouch for code that the system may not have compiled, or that no artifact holds.
    unlinked = _unlinked_sources(side, kept, modules)
    passed_over = [f"{name}, made without the system" for name in side.bypassed if side.system]
    in_no_artifact = [f"{name}, which is in no artifact" for name in unlinked]
    of_build = gaps_meta(passed_over=passed_over, missed_by_functions=in_no_artifact)
    gaps = merged_gaps([Meta(meta), Meta(code.meta), Meta(of_build)])
    meta = {**meta, **code.meta, **gaps, "absent": {}}
    meta |= {
        "artifacts": list(side.artifacts),
        "warnings": [*side.warnings, *_unlinked_warnings(side, unlinked), *code.warnings],
    }
    if reused := sum(compiled.is_cached for compiled in kept.compiles):
        reason = (
            f"{reused:,} of {len(kept.compiles):,} compiles are an earlier build's; --no-cache times them"
        )
        meta |= {"cached": reused, "absent": dict.fromkeys(COMPILE_RESOURCE_METRICS, reason)}
    run = standard_run(meta, [code.functions, replace(timed, rows=rows), *code.others])
    return with_parts(with_reports(run, kept.compiles, code.comdat_copies), parts)


def _unlinked_sources(side: Side, kept: KeptCode, modules: Sequence[Module]) -> list[str]:
    """Return the sources of static libraries whose code the default artifacts, read as `modules`, lack."""
    can_tell = side.uncompared_archives and not any(module.is_stripped for module in modules)
    return list(kept.unlinked_sources(modules)) if can_tell else []


def _unlinked_warnings(side: Side, unlinked: Sequence[str]) -> list[str]:
    """Return a warning that names the sources `unlinked`, and the side's archives that could be compared."""
    if not unlinked:
        return []
    return [
        f"the code of {some_of(unlinked)} is in no program, and is not compared; "
        f"--artifact can name {some_of(side.uncompared_archives)}, beside {some_of(side.artifacts)}"
    ]


def unbuilt_run(meta: dict[str, Any], side: Side, others: Sequence[Run]) -> Run:
    """Return the Run of a side whose build failed, in which each module and benchmark of `others` has failed.

    A diff then counts those rows as failures, and none of the other sides' functions as added or removed.
    """
    artifacts = list(dict.fromkeys(name for run in others for name in Meta(run.meta).artifacts))
    names = dict.fromkeys(name for run in others for name in run.tables["module"].rows["module"])
    # The log is shown once, with the first row.
    first, *rest = dict.fromkeys([*(name for name in artifacts if name in names), *names])
    modules = [
        Module(first, side.status, side.message),
        *(Module(name, side.status, _NOT_BUILT) for name in rest),
    ]
    code = code_tables(modules)
    first_on_top = code.modules.rows.sort(pl.col("module") != first, maintain_order=True)
    tables = [code.functions, replace(code.modules, rows=first_on_top), *_failed_benchmarks(side, others)]
    warnings = [*side.warnings, f"{_NOT_BUILT}, so nothing of this side was measured"]
    return standard_run({**meta, "build_failure": side.message, "warnings": warnings}, tables)


def _failed_benchmarks(side: Side, others: Sequence[Run]) -> list[Table]:
    """Return each table of measured rows, such as `benchmark`, that `others` have, with all rows failed."""
    failed: dict[str, Table] = {}
    for table in (table for run in others for table in run.tables.values()):
        if traits_of(table.name).may_hide_noise and table.name not in failed:
            rows = table.rows.select(*table.keys, status=pl.lit(side.status), message=pl.lit(_NOT_BUILT))
            failed[table.name] = Table(table.name, table.keys, rows)
    return list(failed.values())

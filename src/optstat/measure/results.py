"""Make Runs of what was compiled, and store them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from optstat.code.module import Module, read_module
from optstat.code.tables import code_tables
from optstat.measure.compiling import Compile
from optstat.measure.outputs import Output
from optstat.measure.reported import with_reports
from optstat.model.destination import publish
from optstat.model.errors import OptstatError
from optstat.model.manifest import OBJECTS
from optstat.model.run import Run, standard_run
from optstat.model.store import write_run
from optstat.model.table import SAMPLE, Shape
from optstat.model.wording import counted, some_of


def measured_module(done: Compile, path: Path) -> Module:
    if done.status != "ok":
        return Module(done.workload.module, done.status, done.message)
    try:
        return read_module(done.workload.module, memoryview(path.read_bytes()), done.frames)
    except OptstatError as error:
        return Module(done.workload.module, "failed", f"the output is {error}")


def run_of(meta: dict[str, Any], compiles: list[Compile], modules: dict[str, Module]) -> Run:
    code = code_tables(list(modules.values()))
    usable = [done for done in compiles if modules[done.workload.module].status == "ok"]
    samples = pl.DataFrame(
        [
            (c.workload.module, c.round, o.wall_ns, o.cpu_ns, o.peak_rss_bytes)
            for c in usable
            if (o := c.outcome)
        ],
        {
            "module": pl.String,
            **dict.fromkeys((SAMPLE, "compile_ns", "compile_cpu_ns", "peak_rss_bytes"), pl.Int64),
        },
        orient="row",
    )
    commands = {done.workload.module: done.command for done in compiles}
    rows = code.modules.rows.with_columns(
        command=pl.col("module").replace_strict(commands, return_dtype=pl.String)
    )
    table = replace(code.modules, rows=rows, shaped={Shape("sample"): samples.sort("module", SAMPLE)})
    warnings = code.warnings + _warnings(compiles, modules)
    run = standard_run({**meta, **code.meta, "warnings": warnings}, [code.functions, table])
    return with_reports(run, usable, code.comdat_copies)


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


def publish_runs(runs: Sequence[Run], outputs: dict[str, Output]) -> list[Run]:
    stored = [replace(run, meta={**run.meta, "origin": outputs[run.name].origin}) for run in runs]
    for run in stored:
        write_run(run, outputs[run.name].staged)
    published = []
    for run in stored:
        output = outputs[run.name]
        notes = publish(output.staged, output.path)
        objects = (output.path / OBJECTS).resolve()
        published.append(
            replace(
                run,
                meta={**run.meta, "warnings": run.warnings + notes},
                objects=objects if objects.is_dir() else None,
            )
        )
    return published

"""One compile of one workload under one system, in a scratch folder of its own."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from optstat.code.containers.image import Frame
from optstat.formats.reading.request import path_text
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.cuda import DeviceCode, device_code, keeping_device_code
from optstat.measure.compilers.digests import listed_inputs, listing_flags
from optstat.measure.compilers.runner import repeating_command, run_compiler
from optstat.measure.compilers.stack import read_frames, stack_flags
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher, Outcome
from optstat.measure.workers import SKIPPED, figures_path
from optstat.model.errors import OptstatError, naming_the_file

# As a tool says it, and not in a line of source that it quotes.
_FULL_DISK = re.compile(
    r"(?m)(?:(?<=: )|(?<=: '))(No space left on device|Disk quota exceeded|File too large)(?='?$)"
    r"|File size limit exceeded(?= signal|\)$|$)"
)


@dataclass(frozen=True)
class Compile:
    """`figures` are metrics of the module table, and what else an in-process compiler says."""

    workload: Workload
    system: System
    round: int
    status: str
    message: str | None = None
    figures: dict[str, int | None] = field(default_factory=dict)
    frames: dict[str, Frame] = field(default_factory=dict)
    report: bytes = b""
    device: DeviceCode | None = None
    inputs: tuple[str, ...] = ()  # the source and its headers, if the object was kept
    code: bytes = b""  # that object, until it is saved
    is_cached: bool = False

    @property
    def command(self) -> str:
        return repeating_command(self.workload, partial(self.system.compile_command, self.workload))

    def saved_as(self, path: Path) -> "Compile":
        if self.code:
            path.parent.mkdir(parents=True, exist_ok=True)
            with naming_the_file(path):
                path.write_bytes(self.code)
        return replace(self, code=b"")


def compile_once(
    launcher: Launcher, workload: Workload, system: System, number: int, timeout: float, *, keeps: bool
) -> Compile:
    """`number` is the round. With `keeps`, the object, its stack frames and its inputs are read."""
    for path in (workload.directory, workload.source):
        if not path.exists():
            return Compile(workload, system, number, "missing", f"{path_text(path)} does not exist")
    if not system.family.takes(workload.source):
        return Compile(
            workload,
            system,
            number,
            "skipped",
            f"{system.family.name} does not take {workload.source.suffix} files",
        )
    is_cuda = workload.source.suffix in system.family.device_suffixes

    def argv_for(output: Path) -> list[str]:
        extra = stack_flags(system, workload) + listing_flags(system, workload, output.parent)
        argv = system.compile_command(workload, output, extra)
        return keeping_device_code(argv, output.parent) if is_cuda else argv

    with run_compiler(launcher, workload, argv_for, timeout) as ended:
        folder, output, outcome = ended.folder, ended.output, ended.outcome
        if system.family.is_in_process and outcome.returncode == SKIPPED:
            return Compile(workload, system, number, "skipped", outcome.output.strip())
        if outcome.status != "ok" and (cause := _FULL_DISK.search(outcome.message)):
            raise OptstatError(f"{folder.parent}: {cause[0]}; make room, and run the same command again")
        if outcome.status != "ok":
            return Compile(workload, system, number, outcome.status, outcome.message)
        has_object = output.is_file() and output.stat().st_size > 0
        if not (figures_path(output).is_file() if system.family.is_in_process else has_object):
            return Compile(
                workload, system, number, "failed", f"wrote no object file, with {outcome.message}"
            )
        report = ended.report
        figures = worker_figures(output) if system.family.is_in_process else _figures_of(outcome)
        reported = report.read_bytes() if report.is_file() else b""
        done = Compile(workload, system, number, "ok", figures=figures, report=reported)
        if not (keeps and has_object):
            return done
        return replace(
            done,
            frames=read_frames(folder),
            device=device_code(folder, output) if is_cuda else None,
            inputs=listed_inputs(system, workload, folder),
            code=output.read_bytes(),
        )


def confirm_failure(launcher: Launcher, remote: Compile, timeout: float) -> None:
    """A compile that fails lists no headers, so only trying it here shows whether a worker lacks one."""
    is_doubtful = remote.status in ("failed", "missing") and not remote.round
    if (
        is_doubtful
        and compile_once(launcher, remote.workload, remote.system, 0, timeout, keeps=False).status == "ok"
    ):
        cause = " ".join((remote.message or "").split())[:200]
        raise OptstatError(f"{remote.workload.module} compiles here, but not on a worker: {cause}")


def worker_figures(output: Path) -> dict[str, Any]:
    return dict(json.loads(figures_path(output).read_bytes()))


def _figures_of(outcome: Outcome) -> dict[str, int | None]:
    return {
        "compile_ns": outcome.wall_ns,
        "compile_cpu_ns": outcome.cpu_ns,
        "peak_rss_bytes": outcome.peak_rss_bytes,
    }

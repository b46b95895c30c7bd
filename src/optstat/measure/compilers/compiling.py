"""Compile one workload under one system, and gather the figures and files that the compile gave."""

import json
import os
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
from optstat.measure.compilers.ir_tools import readable_output
from optstat.measure.compilers.profiles import profile_problem
from optstat.measure.compilers.runner import repeating_command, run_compiler
from optstat.measure.compilers.scripts import hidden_failure
from optstat.measure.compilers.stack import read_frames, stack_flags
from optstat.measure.compilers.systems import System
from optstat.measure.compilers.watching import Watched, disturbance, read_watched, start_watching
from optstat.measure.process.processes import Launcher, Outcome
from optstat.measure.workers.figures import SKIPPED, figures_path
from optstat.model.errors import OptstatError, naming_the_file

_LONGEST_CAUSE = 200
# This matches a tool's own message about a full disk, but not the same words in a source line that it quotes.
_FULL_DISK = re.compile(
    r"(?m)(?:(?<=: )|(?<=: '))(No space left on device|Disk quota exceeded|File too large)(?='?$)"
    r"|File size limit exceeded(?= signal|\)$|$)"
)


@dataclass(frozen=True)
class Compile:
    """A Compile is the result of compiling one workload under one system in one round."""

    workload: Workload
    system: System
    round: int  # counted from 0
    status: str
    message: str | None = None  # why the status is not ok
    figures: dict[str, int | None] = field(default_factory=dict)  # metrics such as compile_ns, by name
    frames: dict[str, Frame] = field(default_factory=dict)  # the stack frames, by symbol
    report: bytes = b""  # what the compiler wrote to OPTSTAT_REPORT
    device: DeviceCode | None = None  # the GPU code, for a CUDA source
    inputs: tuple[str, ...] = ()  # the source and its headers, if the object was kept
    code: bytes = b""  # the content of that object, until it is saved
    is_cached: bool = False
    made_in: str = ""  # for a cached compile, the id of the replay that ran it
    caveat: str | None = None  # how a compile that succeeded differs from the build's, as in a lost profile
    watched: Watched | None = None  # what it depended on, if that was asked for and until it is cached

    @property
    def command(self) -> str:
        """Return a shell command with which the user can repeat this compile."""
        return repeating_command(
            self.workload, partial(self.system.compile_command, self.workload), self.system
        )

    def saved_as(self, path: Path) -> "Compile":
        """Write this compile's object code to `path`, and return a copy of the Compile without that code.

        No file is written if the compile made no object code.
        """
        if self.code:
            path.parent.mkdir(parents=True, exist_ok=True)
            with naming_the_file(path):
                path.write_bytes(self.code)
        return replace(self, code=b"")


def compile_once(
    launcher: Launcher,
    workload: Workload,
    system: System,
    round_number: int,
    timeout: float,
    *,
    keeps_object: bool,
    is_for_linking: bool = False,
    watcher: bytes | None = None,
) -> Compile:
    """Compile one source file (a workload) with one compiler (a system), and return the result.

    A compile that fails or exceeds `timeout` seconds raises nothing: the result's status says what happened.
    Only a full disk raises OptstatError, since it is no fault of the source or the compiler.

    `round_number` records which repeat of the measurement this is. With `keeps_object`, the result also holds
    the object file's bytes, the functions' stack frame sizes, and the paths of the files that were read. With
    a `watcher`, the library that watching.py preloads, it says all that the compile depended on.
    Bitcode is kept as textual IR, unless the object `is_for_linking`.
    """
    family, result = system.family, partial(Compile, workload, system, round_number)
    for path in (workload.directory, workload.source):
        if not path.exists():
            return result("missing", f"{path_text(path)} does not exist")
    if not family.takes(workload.source):
        return result("skipped", f"{family.name} does not take {workload.source.suffix} files")
    is_cuda = workload.source.suffix in family.device_suffixes

    def argv_for(output: Path) -> list[str]:
        extra = stack_flags(system, workload) + listing_flags(system, workload, output.parent)
        argv = system.compile_command(workload, output, extra)
        return keeping_device_code(argv, output.parent) if is_cuda else argv

    variables_for = partial(start_watching, watcher or b"")
    with run_compiler(
        launcher, workload, argv_for, timeout, system=system, variables_for=variables_for
    ) as ended:
        folder, output, outcome = ended.folder, ended.output, ended.outcome
        if watcher and (doubt := disturbance(folder, outcome, argv_for(output)[0])):
            unwatched = compile_once(launcher, workload, system, 0, timeout, keeps_object=True)
            return replace(unwatched, watched=Watched(doubt=doubt))
        if family.is_in_process and outcome.returncode == SKIPPED:
            return result("skipped", outcome.output.strip())
        if outcome.status != "ok":
            if cause := _FULL_DISK.search(outcome.message):
                raise OptstatError(f"{folder.parent}: {cause[0]}; make room, and run the same command again")
            return result(outcome.status, outcome.message)
        if sign := hidden_failure(system.command, outcome.output):
            return result("failed", f"exit status 0, but a part of the command failed\n{sign}")
        has_object = output.is_file() and output.stat().st_size > 0
        # A JIT need not give an object, so its figures are the sign that it did its work.
        has_result = figures_path(output).is_file() if family.is_in_process else has_object
        if not has_result:
            return result("failed", f"wrote no object file, with {outcome.message}")
        compiled = result(
            "ok",
            figures=worker_figures(output) if family.is_in_process else _figures_of(outcome),
            report=ended.report.read_bytes() if ended.report.is_file() else b"",
        )
        if profile := system.profile_of(workload):
            problem = profile_problem((*workload.flags, *system.flags), profile, outcome.output)
            compiled = replace(compiled, caveat=problem)
        if not (keeps_object and has_object):
            return compiled
        try:
            code = output.read_bytes() if is_for_linking else readable_output(system, output.read_bytes())
        except OptstatError as error:
            return result("failed", f"the output is not readable: {error}")
        return replace(
            compiled,
            frames=read_frames(folder),
            device=device_code(folder, output) if is_cuda else None,
            inputs=_lasting_inputs(system, workload, listed_inputs(system, workload, folder)),
            code=code,
            watched=None if watcher is None else read_watched(folder, workload, argv_for(output)[0]),
        )


def _lasting_inputs(system: System, workload: Workload, listed: tuple[str, ...]) -> tuple[str, ...]:
    """Return the files whose change would change a compile, given those that the compiler `listed`.

    The profile and the sources of imported C++20 modules are added. The temporary files that held those
    modules are left out.
    """
    if profile := system.profile_of(workload):
        listed += (str(profile),)
    if use := workload.cxx_modules:
        files = [*listed, *(str(interface.entry.source) for interface in use.imports)]
        lasting = [file for file in files if os.path.isfile(file) and not file.endswith((".pcm", ".gcm"))]
        listed = tuple(dict.fromkeys(lasting))
    return listed


def confirm_failure(launcher: Launcher, remote: Compile, timeout: float) -> None:
    """Repeat locally a compile that failed on a cluster's worker, and raise OptstatError if it succeeds.

    A success here means that the worker is at fault, as when it lacks a header. `remote` is the worker's
    result. It is repeated only if it is from the first round of compiles and its status is `failed` or
    `missing`.
    """
    if remote.status not in ("failed", "missing") or remote.round > 0:
        return
    local = compile_once(launcher, remote.workload, remote.system, 0, timeout, keeps_object=False)
    if local.status == "ok":
        cause = " ".join((remote.message or "").split())[:_LONGEST_CAUSE]
        raise OptstatError(f"{remote.workload.module} compiles here, but not on a worker: {cause}")


def worker_figures(output: Path) -> dict[str, Any]:
    """Return the metrics, such as compile time, in the JSON file that lies beside the object file `output`.

    optstat's helper programs for llvmlite and for Python JITs write that file, since they time themselves.
    """
    return dict(json.loads(figures_path(output).read_bytes()))


def _figures_of(outcome: Outcome) -> dict[str, int | None]:
    """Return the time and memory that a compiler's process took, by the metric's name."""
    return {
        "compile_ns": outcome.wall_ns,
        "compile_cpu_ns": outcome.cpu_ns,
        "peak_rss_bytes": outcome.peak_rss_bytes,
    }

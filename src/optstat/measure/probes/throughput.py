"""llvm-mca's estimate for the loop in which a kernel is seen to spend its time."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache

from optstat.code.containers.detect import read_image
from optstat.code.loops import LABEL, hot_loop
from optstat.measure.probes import Findings, Subject, UnavailableError
from optstat.measure.programs import KernelError, Program

METRIC = "mca_rthroughput"
_ANCHOR = "optstat_measure"


def probe_throughput(subject: Subject, program: Program, findings: Findings) -> str | None:
    """Returns the CPU that llvm-mca modelled."""
    with findings.trying(METRIC):
        if _llvm_mca() is None:
            raise UnavailableError("llvm-mca is not installed")
        findings.values[METRIC], cpu = block_throughput(_hot_loop(subject, program))
        return cpu
    return None


def block_throughput(
    instructions: Sequence[str], target: Sequence[str] = ("-mcpu=native",)
) -> tuple[float, str]:
    argv = [str(_llvm_mca()), *target, "-iterations=1", "-all-views=false", "-summary-view", "-json"]
    done = subprocess.run(
        argv, input="\n".join([f"{LABEL}:", *instructions, ""]), capture_output=True, text=True
    )
    try:
        report = json.loads(done.stdout)
        summary, cpu = report["CodeRegions"][0]["SummaryView"], report["TargetInfo"]["CPUName"]
    except (ValueError, LookupError):
        summary = None
    # It drops an instruction that it does not know, and still exits with 0.
    if summary is None or "error:" in done.stderr or summary["Instructions"] < len(instructions):
        raise UnavailableError(f"llvm-mca could not model the loop: {' '.join(done.stderr.split())[:200]}")
    return round(float(summary["BlockRThroughput"]), 6), cpu


@cache
def _llvm_mca() -> str | None:
    names = ("llvm-mca", *(f"llvm-mca-{version}" for version in range(40, 13, -1)))
    return next(filter(None, map(shutil.which, names)), None)


def _hot_loop(subject: Subject, program: Program) -> list[str]:
    if program.executable is None:
        raise UnavailableError("the code of a Python JIT is not in a program that can be profiled")
    image = read_image(memoryview(program.executable.read_bytes()))
    anchor = next((symbol.address for symbol in image.functions if symbol.name == _ANCHOR), None)
    if anchor is None:
        raise UnavailableError("the program was linked without symbols")
    try:
        distances = program.run(subject.launcher, "profile", subject.timeout).addresses
    except KernelError:
        raise UnavailableError("the kernel failed while it was profiled") from None
    harness = [s for s in image.functions if s.name == "optstat_call"]
    addresses = [anchor + distance for distance in distances]
    own = [a for a in addresses if not any(s.address <= a < s.address + s.size for s in harness)]
    if not (loop := hot_loop(image, own)):
        raise UnavailableError("no loop of its own takes a quarter of the time")
    return loop

"""What a compile asks of malloc, from a counter that is preloaded into its processes."""

import platform
import struct
import tempfile

from optstat.measure.compilers.compiling import worker_figures
from optstat.measure.probes import Findings, Subject, UnavailableError
from optstat.measure.workers import ALLOCATION_METRICS

_SAMPLES = 3
_TALLY = struct.Struct("5q")  # as in runtime/allocations.c
# Starting and ending a process takes CPU time that the counter cannot see.
_LEAST_SEEN = 0.5


def probe_allocations(subject: Subject, findings: Findings) -> None:
    with findings.trying(*ALLOCATION_METRICS):
        samples = [_counted(subject) for _ in range(_SAMPLES)]
        findings.samples |= {name: [sample[name] for sample in samples] for name in ALLOCATION_METRICS}


def preloading(subject: Subject) -> dict[str, str]:
    if platform.libc_ver()[0] != "glibc":
        raise UnavailableError("the allocation counter needs glibc")
    return {"LD_PRELOAD": str(subject.runtime.allocation_counter())}


def _counted(subject: Subject) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(dir=subject.runtime.folder, buffering=0) as file:
        file.write(bytes(_TALLY.size))
        with subject.compiled(variables={**preloading(subject), "OPTSTAT_TALLY": file.name}) as done:
            file.seek(0)
            *counts, cpu_ns, other_allocators = _TALLY.unpack(file.read())
            figures = worker_figures(done.output) if subject.system.family.is_in_process else None
    if other_allocators:
        raise UnavailableError("the compiler has an allocator of its own")
    if figures and ALLOCATION_METRICS.keys() <= figures.keys():
        return figures
    if figures or cpu_ns < _LEAST_SEEN * done.outcome.cpu_ns:
        raise UnavailableError(
            "the counter cannot be loaded into this compiler, which may be a static program"
        )
    return {name: counts[place] for name, place in ALLOCATION_METRICS.items()}

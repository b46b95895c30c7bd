"""Count what a compile asks of malloc, with a library that is preloaded into its processes."""

import platform
import struct
import tempfile

from optstat.measure.compilers.compiling import worker_figures
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.measure.workers.figures import ALLOCATION_METRICS

_SAMPLES = 3
_TALLY = struct.Struct("5q")  # the layout of `struct tally` in runtime/allocations.c
# The counted processes must account for this share of the compile's CPU time, or some went uncounted.
# It is well below 1, since starting and ending a process takes time that the counter cannot see.
_LEAST_SEEN = 0.5


def probe_allocations(subject: Subject, findings: Findings) -> None:
    """Compile the subject's source a few times, and count the compiler's memory allocations each time.

    The counts are added to `findings` as samples. If they cannot be taken, the reason is recorded there
    instead.
    """
    with findings.trying(*ALLOCATION_METRICS):
        samples = [_count_once(subject) for _ in range(_SAMPLES)]
        findings.samples |= {name: [sample[name] for sample in samples] for name in ALLOCATION_METRICS}


def preloading(subject: Subject) -> dict[str, str]:
    """Return {"LD_PRELOAD": path}, which loads optstat's library that counts allocations into a compiler.

    UnavailableError is raised if this machine's C library is not glibc.
    """
    if platform.libc_ver()[0] != "glibc":
        raise UnavailableError("the allocation counter needs glibc")
    return {"LD_PRELOAD": str(subject.runtime.allocation_counter())}


def _count_once(subject: Subject) -> dict[str, int]:
    """Compile the subject's source once, and return the compiler's memory allocation counts by metric name.

    Raise UnavailableError if they cannot all be counted, as when the compiler is statically linked or has its
    own allocator.
    """
    with tempfile.NamedTemporaryFile(dir=subject.runtime.folder, buffering=0) as file:
        file.write(bytes(_TALLY.size))
        with subject.compiled(variables={**preloading(subject), "OPTSTAT_TALLY": file.name}) as ended:
            file.seek(0)
            *counts, cpu_ns, other_allocators = _TALLY.unpack(file.read())
            figures = worker_figures(ended.output) if subject.system.family.is_in_process else None
    if other_allocators:
        raise UnavailableError("the compiler has an allocator of its own")
    if figures and ALLOCATION_METRICS.keys() <= figures.keys():
        return figures
    if figures or cpu_ns < _LEAST_SEEN * ended.outcome.cpu_ns:
        raise UnavailableError(
            "the counter cannot be loaded into this compiler, which may be a static program"
        )
    return {name: counts[place] for name, place in ALLOCATION_METRICS.items()}

"""Get llvm-mca's estimate of the cycles for the loop in which a kernel is seen to spend its time."""

from optstat.code.containers.detect import read_image
from optstat.code.containers.image import Image
from optstat.code.cost.hot_loop import hot_loop
from optstat.code.cost.mca import Block, CostModel
from optstat.code.tools import ToolError, llvm_tool
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.measure.runtime.programs import KernelError, Program
from optstat.model.errors import OptstatError

METRIC = "mca_rthroughput"
_ANCHOR = "optstat_measure"  # The harness gives addresses as distances from this function.
_HARNESS_LOOP = "optstat_call"  # This function of the harness calls the kernel over and over.


def probe_throughput(subject: Subject, program: Program, findings: Findings, cpu: str) -> str | None:
    """Estimate with llvm-mca the cycles per iteration of the hottest loop of the kernel in `program`.

    The estimate, or the reason why there is none, is added to `findings`. `cpu` is the CPU to model. Return
    the name of the CPU that llvm-mca actually modelled, or None if it did not run.
    """
    model = CostModel(cpu)
    with findings.trying(METRIC):
        if program.executable is None:
            raise UnavailableError("the code of a Python JIT is not in a program that can be profiled")
        try:
            llvm_tool("llvm-mca")
            image = read_image(memoryview(program.executable.read_bytes()))
            (cost,) = model.costs(image.architecture, [_hot_loop(subject, program, image)]).values()
        except (ToolError, OptstatError) as error:
            raise UnavailableError(str(error)) from None
        if cost is None:
            raise UnavailableError("; ".join(model.warnings))
        findings.values[METRIC] = cost.throughput
    return model.meta.get("mca_cpu")


def _hot_loop(subject: Subject, program: Program, image: Image) -> Block:
    """Profile a benchmark `program`, and return the loop in which its kernel spends the most time.

    `image` is the program's parsed executable. Raise UnavailableError if profiling fails, or if no loop takes
    at least a quarter of the time.
    """
    anchor = next((symbol.address for symbol in image.functions if symbol.name == _ANCHOR), None)
    if anchor is None:
        raise UnavailableError("the program was linked without symbols")
    try:
        distances = program.run(subject.launcher, "profile", subject.timeout).addresses
    except KernelError:
        raise UnavailableError("the kernel failed while it was profiled") from None
    harness = [symbol for symbol in image.functions if symbol.name == _HARNESS_LOOP]
    in_kernel = [
        address
        for address in (anchor + distance for distance in distances)
        if not any(symbol.address <= address < symbol.address + symbol.size for symbol in harness)
    ]
    if not (loop := hot_loop(image, in_kernel)):
        raise UnavailableError("no loop of its own takes a quarter of the time")
    return loop

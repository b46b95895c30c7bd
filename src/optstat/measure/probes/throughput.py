"""llvm-mca's estimate for the loop in which a kernel is seen to spend its time."""

from optstat.code.containers.detect import read_image
from optstat.code.containers.image import Image
from optstat.code.cost.hot_loop import hot_loop
from optstat.code.cost.mca import Block, CostModel
from optstat.code.tools import ToolError, llvm_tool
from optstat.measure.probes import Findings, Subject, UnavailableError
from optstat.measure.runtime.programs import KernelError, Program
from optstat.model.errors import OptstatError

METRIC = "mca_rthroughput"
_ANCHOR = "optstat_measure"


def probe_throughput(subject: Subject, program: Program, findings: Findings, cpu: str) -> str | None:
    """Returns the CPU that llvm-mca modelled."""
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

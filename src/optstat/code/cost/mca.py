"""Ask llvm-mca about many blocks in one process, and about each only once."""

import platform
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from optstat.code.cost.assembly import LABEL
from optstat.code.tools import ToolError, llvm_tool
from optstat.model.errors import OptstatError
from optstat.model.text.wording import counted, some_of

NATIVE = "native"
Block = tuple[str, ...]  # A Block is the assembly text of some instructions that run one after another.

_TRIPLES = {"x86-64": "x86_64", "aarch64": "aarch64"}
# These stand in for the native CPU where the code is for another architecture than the host's.
_USUAL_CPUS = {"x86-64": "skylake", "aarch64": "neoverse-n1"}
_ITERATIONS = 40
_BLOCKS_AT_A_TIME = 2000
_REGION = re.compile(
    r"Code Region - (\d+)\s+Iterations: +\d+\nInstructions: +(\d+)\n"
    r"Total Cycles: +(\d+)\n(?:.*\n)*?Block RThroughput: (\S+)"
)
_REJECTED = re.compile(r"(?m)^<stdin>:\d+:\d+: error: .*\n(\S+)|^note: instruction:\s+(\S+)")


class Cost(NamedTuple):
    """A Cost is llvm-mca's estimate for one block of instructions."""

    cycles: float  # The cycles of one pass among many, so chains of dependence count.
    throughput: float  # The block's reciprocal throughput: its cycles if nothing depended on anything.


class CostModel:
    """A CostModel asks llvm-mca what blocks of instructions cost on one CPU, and remembers the answers.

    `cpu` is a name that llvm-mca knows, or NATIVE. `cpus` has the CPUs that were really used, by
    architecture.
    """

    def __init__(self, cpu: str = NATIVE) -> None:
        self._asked = cpu
        self._known: dict[tuple[str, Block], Cost | None] = {}
        self._rejected = Counter[str]()
        self.cpus: dict[str, str] = {}

    @property
    def meta(self) -> dict[str, str]:
        """Return `{"mca_cpu": names}` for the CPUs that llvm-mca has modelled, or `{}` if there are none.

        The names are joined by commas. The entry is stored in the metadata of the results.
        """
        return {"mca_cpu": ", ".join(sorted(self.cpus.values()))} if self.cpus else {}

    @property
    def warnings(self) -> list[str]:
        """Return a warning that names the instructions that llvm-mca could not model, if there were any."""
        if not self._rejected:
            return []
        count = counted(self._rejected.total(), "instruction")
        names = some_of(sorted(self._rejected), 8)
        return [
            f"llvm-mca dropped {count} for {self.meta['mca_cpu']} ({names}), so code that has one gets no "
            "cost estimate; if that CPU lacks them, name another with --mcpu"
        ]

    def costs(self, architecture: str, blocks: Iterable[Block]) -> dict[Block, Cost | None]:
        """Return llvm-mca's estimate of the cycles that each block of assembly text takes.

        The estimate is None for a block with an instruction that llvm-mca cannot parse, or that the modelled
        CPU lacks.
        """
        wanted = list(dict.fromkeys(blocks))
        waiting = [block for block in wanted if (architecture, block) not in self._known]
        while waiting:
            answers = self._batch(architecture, waiting[:_BLOCKS_AT_A_TIME])
            self._known |= {
                (architecture, block): cost for block, cost in zip(waiting, answers, strict=False)
            }
            waiting = waiting[len(answers) :]
        return {block: self._known[architecture, block] for block in wanted}

    def _batch(self, architecture: str, blocks: Sequence[Block]) -> list[Cost | None]:
        """Run llvm-mca once on the blocks of assembly text, and return their estimated costs in order.

        A block that it could not model gets None. llvm-mca stops at an instruction that the CPU lacks, so the
        list may cover only the first few of `blocks`.
        """
        cpu = self._cpu(architecture)
        tool = llvm_tool("llvm-mca")
        regions = (
            "\n".join([f"# LLVM-MCA-BEGIN {number}", *block, "# LLVM-MCA-END"])
            for number, block in enumerate(blocks)
        )
        views = ["-all-views=false", "-summary-view", f"-iterations={_ITERATIONS}"]
        argv = [tool, f"-mtriple={_TRIPLES[architecture]}", f"-mcpu={cpu}", *views]
        done = subprocess.run(
            argv, input="\n".join([f"{LABEL}:", *regions, ""]), capture_output=True, text=True
        )
        if (
            f"'{cpu}' is not a recognized processor" in done.stderr
            or "unable to find instruction-level" in done.stderr
        ):
            raise OptstatError(
                f"llvm-mca has no model of '{cpu}' for {architecture}; name another with --mcpu"
            )
        reports = {int(number): figures for number, *figures in _REGION.findall(done.stdout)}
        reached = min(max(reports, default=-1) + 2, len(blocks)) if done.returncode else len(blocks)
        rejected = [unparsed or lacking for unparsed, lacking in _REJECTED.findall(done.stderr)]
        if done.returncode and not rejected:
            raise ToolError(f"llvm-mca failed: {done.stderr.strip()[:200]}")
        costs: list[Cost | None] = [None] * reached
        for number, (instructions, cycles, throughput) in reports.items():
            if int(instructions) >= _ITERATIONS * len(blocks[number]):
                costs[number] = Cost(int(cycles) / _ITERATIONS, float(throughput))
        failed = [
            line.split()[0]
            for block, cost in zip(blocks, costs, strict=False)
            if cost is None
            for line in block
        ]
        self._rejected.update(
            [name for name in failed if name in rejected] or (rejected[-1:] if failed else [])
        )
        return costs

    def _cpu(self, architecture: str) -> str:
        """Return the name of the CPU that llvm-mca should model for code of this architecture.

        Normally that is the name that the user gave. If the user gave "native", return this machine's CPU. If
        this machine has another architecture or an unknown CPU, "native" gives a fixed default instead.
        """
        if architecture not in self.cpus:
            cpu = self._asked
            if cpu == NATIVE:
                about = subprocess.run(
                    [llvm_tool("llvm-mca"), "--version"], capture_output=True, text=True
                ).stdout
                host = re.search(r"Host CPU: (?!generic|\()(\S+)", about)
                is_host = host and platform.machine() == _TRIPLES[architecture]
                cpu = host[1] if host and is_host else _USUAL_CPUS[architecture]
            self.cpus[architecture] = cpu
        return self.cpus[architecture]

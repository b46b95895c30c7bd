"""What `versus` measures: the user's kernels, or the built-in suite."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from optstat.measure.compilers.corpus import Workload, read_corpus
from optstat.measure.compilers.flags import SOURCE_SUFFIXES
from optstat.measure.compilers.systems import System
from optstat.model.text.wording import numbered


@dataclass(frozen=True)
class ExpectedResult:
    digest: float
    is_exact: bool


@dataclass(frozen=True)
class Kernel:
    """Several `sources` are the same kernel in several languages."""

    name: str
    sources: tuple[Workload, ...]
    reference: ExpectedResult | None = None
    is_timed: bool = True  # one that is there for its compile time only runs to be checked

    def source_for(self, system: System) -> Workload:
        return next((work for work in self.sources if system.family.takes(work.source)), self.sources[0])


def read_kernels(paths: Sequence[Path]) -> tuple[Path, list[Workload]]:
    corpus = read_corpus(paths, (*SOURCE_SUFFIXES, ".rs"))
    return corpus.root, corpus.workloads


def named_kernels(workloads: Sequence[Workload], systems: Sequence[System]) -> list[Kernel]:
    """Files of one stem are one kernel if no system takes two of them. Otherwise their paths name them."""
    by_stem: dict[str, list[Workload]] = {}
    for workload in workloads:
        by_stem.setdefault(PurePosixPath(workload.module).stem, []).append(workload)
    kernels: list[tuple[str, tuple[Workload, ...]]] = []
    for stem, sources in by_stem.items():
        if all(sum(system.family.takes(work.source) for work in sources) <= 1 for system in systems):
            kernels.append((stem, tuple(sources)))
        else:
            kernels += [(work.module, (work,)) for work in sources]
    names = numbered([name for name, _ in kernels])
    return [Kernel(name, sources) for name, (_, sources) in zip(names, kernels, strict=True)]

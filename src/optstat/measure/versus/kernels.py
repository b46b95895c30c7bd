"""Find the kernels that `versus` measures among the user's files, and name them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from optstat.measure.compilers.corpus import Workload, read_corpus
from optstat.measure.compilers.flags import SOURCE_SUFFIXES
from optstat.measure.compilers.systems import System
from optstat.model.text.wording import numbered


@dataclass(frozen=True)
class ExpectedResult:
    """An ExpectedResult is the value that a kernel's optstat_check must return.

    Unless it `is_exact`, the user's tolerance applies.
    """

    digest: float
    is_exact: bool


@dataclass(frozen=True)
class Kernel:
    """A Kernel is one benchmark of `versus`. It has one source, or one in each of several languages."""

    name: str
    sources: tuple[Workload, ...]
    reference: ExpectedResult | None = None
    is_timed: bool = True  # If not, it is there for its compile time, and runs only to be checked.

    def source_for(self, system: System) -> Workload:
        """Return the first of this kernel's source files whose language the system can compile.

        If the system can compile none of them, return the first source file anyway.
        """
        return next(
            (workload for workload in self.sources if system.family.takes(workload.source)), self.sources[0]
        )


def read_kernels(paths: Sequence[Path]) -> tuple[Path, list[Workload]]:
    """Find the benchmark sources in `paths`, and return their common root folder and a Workload for each."""
    corpus = read_corpus(paths, (*SOURCE_SUFFIXES, ".rs"))
    return corpus.root, corpus.workloads


def named_kernels(workloads: Sequence[Workload], systems: Sequence[System]) -> list[Kernel]:
    """Group source files into benchmark kernels, each with a unique name, and return these.

    Files with the same stem, such as dot.c and dot.rs, count as one kernel `dot` in several languages. But if
    any of the `systems` can compile more than one of them, each file is a kernel of its own, named by its
    path.
    """
    by_stem: dict[str, list[Workload]] = {}
    for workload in workloads:
        by_stem.setdefault(PurePosixPath(workload.module).stem, []).append(workload)
    kernels: list[tuple[str, tuple[Workload, ...]]] = []
    for stem, sources in by_stem.items():
        if all(sum(system.family.takes(workload.source) for workload in sources) <= 1 for system in systems):
            kernels.append((stem, tuple(sources)))
        else:
            kernels += [(workload.module, (workload,)) for workload in sources]
    names = numbered([name for name, _ in kernels])
    return [Kernel(name, sources) for name, (_, sources) in zip(names, kernels, strict=True)]

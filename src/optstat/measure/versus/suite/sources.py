"""Write out the sources of the built-in suite, and keep copies of them in the Runs."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.digests import Digests
from optstat.measure.output.folders import Output
from optstat.measure.versus.kernels import ExpectedResult, Kernel
from optstat.measure.versus.suite.generated import generated_modules
from optstat.measure.versus.suite.references import references
from optstat.measure.versus.trial import Trial
from optstat.model.store.manifest import OBJECTS


def write_suite(folder: Path) -> list[Kernel]:
    """Write the built-in suite's sources into the new folder `folder`, and return its kernels."""

    def kernel(name: str, text: str, reference: ExpectedResult, *, is_timed: bool) -> Kernel:
        source = folder / f"{name}.c"
        source.write_text(text)
        return Kernel(name, (Workload(source.name, source, str(source), Path.cwd()),), reference, is_timed)

    folder.mkdir()
    kernels = [
        kernel(name, Path(__file__).with_name(f"{name}.c").read_text(), reference, is_timed=True)
        for name, reference in references().items()
    ]
    return kernels + [
        kernel(name, text, ExpectedResult(float(digest), is_exact=True), is_timed=False)
        for name, text, digest in generated_modules()
    ]


def keep_sources(trials: Sequence[Trial], output: Output, digests: Digests) -> None:
    """Copy the built-in benchmarks' source files into the output folder, beside the object files.

    The originals are temporary, so the compile recorded in each of `trials` is changed to name the copy. This
    lets the user repeat the compile later. `digests` is told the hash of each copy.
    """
    (output.staged / OBJECTS).mkdir(exist_ok=True)
    for trial in trials:
        assert trial.build
        shutil.copy(trial.workload.source, output.staged / OBJECTS)
        kept = output.path.resolve() / OBJECTS / trial.workload.module
        digests.copied(str(trial.workload.source), str(kept))
        inputs = trial.build.inputs and (str(kept), *trial.build.inputs[1:])
        trial.build = replace(
            trial.build, inputs=inputs, workload=replace(trial.workload, source=kept, argument=str(kept))
        )

"""The built-in suite: seven kernels, and five generated modules that measure compile time."""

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
from optstat.measure.versus.trial import Entrant
from optstat.model.store.manifest import OBJECTS


def write_suite(folder: Path) -> list[Kernel]:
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


def keep_sources(entrants: Sequence[Entrant], output: Output, digests: Digests) -> None:
    """Beside the objects, where the commands that repeat the compiles can find them."""
    (output.staged / OBJECTS).mkdir(exist_ok=True)
    for entrant in entrants:
        assert entrant.build
        shutil.copy(entrant.workload.source, output.staged / OBJECTS)
        kept = output.path.resolve() / OBJECTS / entrant.workload.module
        digests.copied(str(entrant.workload.source), str(kept))
        inputs = entrant.build.inputs and (str(kept), *entrant.build.inputs[1:])
        entrant.build = replace(
            entrant.build, inputs=inputs, workload=replace(entrant.workload, source=kept, argument=str(kept))
        )

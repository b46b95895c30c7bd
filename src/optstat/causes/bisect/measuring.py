"""Run the compiles of a bisection, and measure one metric of the code that each of them makes."""

import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

import polars as pl

from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.code.module import Extras, read_module
from optstat.code.tables import code_tables
from optstat.code.textual.languages import language_of
from optstat.code.textual.reading import read_textual
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.stack import read_frames, stack_flags
from optstat.measure.process.processes import Launcher
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.numbers import aggregated
from optstat.model.run import Run
from optstat.model.run_data import table_where

_LISTING_SECONDS = 60


class Measurer:
    """A Measurer compiles Builds, and totals a metric over the functions in `names`, or over all with None.

    It measures no command twice. `compiles` counts the compiles that it has run.
    """

    def __init__(
        self, launcher: Launcher, metric: Metric, names: Collection[str] | None, extras: Extras
    ) -> None:
        self.launcher, self._metric, self._names, self._extras = launcher, metric, names, extras
        self._values: dict[str, float] = {}
        self.compiles = 0

    def value(self, build: Build) -> float:
        """Compile a Build, and return the metric's total in its object. Raises CompileError if that fails."""
        if build.command not in self._values:
            self.compiles += 1
            hidden_flags = list(stack_flags(build.system, build.workload))
            if build.system.family.takes_gcc_flags:
                hidden_flags.append("-Wno-error")  # A flag may cause a warning without those it came with.
            with build.compiled(self.launcher, hidden_flags) as (folder, data, _):
                if language := language_of(data):
                    module = read_textual("module", memoryview(data), language, self._extras)
                else:
                    module = read_module("module", memoryview(data), read_frames(folder), self._extras)
            if module.status != "ok":
                raise CompileError(module.message or module.status)
            self._values[build.command] = self._total(code_tables([module]).functions.rows)
        return self._values[build.command]

    def recorded_value(self, run: Run, build: Build) -> float:
        """Return the metric's total over the functions being measured, taken from `run` where possible.

        `build` is the compile of the module that holds those functions. It is compiled and measured instead
        if `run` lacks the values, or if the whole module is being measured. A Run's total for a whole module
        can be too low, because a Run lists a shared (COMDAT) function under one module only.
        """
        functions = table_where(run, lambda traits: traits.holds_functions)
        if functions is not None and self._names is not None:
            rows = functions.rows.filter(module=build.workload.module)
            if self._metric.name in rows.columns and rows["name"].is_in(list(self._names)).any():
                return self._total(rows)
        return self.value(build)

    def log(self, build: Build) -> str:
        """Compile a Build, and return what the compiler wrote to standard error."""
        self.compiles += 1
        return compile_log(self.launcher, build)

    def _total(self, rows: pl.DataFrame) -> float:
        """Return one value of the metric for all the functions being measured, such as their total size.

        `rows` has a row per function, and may include other functions. The values are combined as the metric
        declares, for example by a sum. If it declares nothing, the maximum is taken. Return 0 if `rows` has
        none of the functions. Raise OptstatError if it has no column for the metric.
        """
        name = self._metric.name
        if self._names is not None:
            rows = rows.filter(pl.col("name").is_in(list(self._names)))
        if not rows.height:
            return 0
        if name not in rows.columns:
            raise OptstatError(f"--bisect: this compiler's code has no {name}")
        total = aggregated(pl.col(name), self._metric.aggregate or "max", rows.schema[name])
        return rows.select(total).item() or 0


def option_listing(launcher: Launcher, build: Build) -> str:
    """Return gcc's list of its optimisation flags and parameters, with their values under this Build."""
    with scratch_folder() as (folder, environment):
        argv = [*build.system.words, *build.system.flags, "-Q", "--help=optimizers", "--help=params"]
        redirected = ["sh", "-c", 'exec "$@" >"$0"', str(folder / "options"), *argv]
        launcher.run(redirected, build.workload.directory, environment | {"LC_ALL": "C"}, _LISTING_SECONDS)
        return (folder / "options").read_text(errors="replace")


def compile_log(launcher: Launcher, build: Build) -> str:
    """Compile a Build, and return what the compiler wrote to standard error."""
    with build.compiled(launcher) as (_, _, log):
        return log


def compile_to(launcher: Launcher, build: Build, folder: Path) -> Path:
    """Compile a Build for linking, and return the path of its object, which is new below `folder`."""
    hidden_flags = ["-Wno-error"] * build.system.family.takes_gcc_flags
    with build.compiled(launcher, hidden_flags) as (scratch, _, _):
        name = f"{build.workload.source.stem}.o"
        return Path(shutil.move(scratch / name, Path(tempfile.mkdtemp(dir=folder), name)))

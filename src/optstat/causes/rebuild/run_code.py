"""All that can be had of one Run's code: its objects and, by compiling again, places and remarks."""

import mmap
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from optstat.causes.rebuild.recompiling import Build, CompileError, Consent
from optstat.causes.rebuild.remarks import Remark, read_remarks
from optstat.code.containers.archive import archive_members
from optstat.code.containers.detect import container_of
from optstat.code.containers.image import NoCodeError
from optstat.code.source.disassembly import CodeFile, Function
from optstat.code.source.source_lines import Places
from optstat.code.tools import ToolError
from optstat.measure.compilers.digests import Digests
from optstat.measure.output.recipe import read_recipe
from optstat.measure.output.recipe_format import Recipe
from optstat.measure.process.pool import Pool, usable_cpus
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.run import Run
from optstat.model.text.wording import some_of


@dataclass(eq=False)
class FunctionCode:
    """One function on one side. `remarks` is None where the compiler could not be asked."""

    function: Function
    file: CodeFile
    remarks: Sequence[Remark] | None = None
    family: str | None = None
    unoptimised_in: str | None = None  # the system, if it compiled with -O0


@dataclass(eq=False)
class RunCode:
    run: Run
    warnings: list[str]
    reproduced: set[str] = field(default_factory=set)  # the modules that gave the same code again
    _files: dict[Path, list[tuple[str, CodeFile]]] = field(default_factory=dict)
    _rebuilt: dict[str, tuple[CodeFile, list[Remark] | None]] = field(default_factory=dict)
    _places: dict[CodeFile, Places] = field(default_factory=dict)
    _digests: Digests = field(default_factory=Digests)

    @cached_property
    def recipe(self) -> Recipe | None:
        return read_recipe(self.run.objects.parent, self.run.meta) if self.run.objects else None

    def build_of(self, module: str) -> Build:
        """Raises, with the reason, unless the module would be compiled from what it was."""
        module = _plain(module)
        if self.recipe is None or module not in self.recipe.workloads:
            raise OptstatError(
                f"{self.run.name}: was not made by replay or versus, so {module} cannot be compiled again"
            )
        if changed := self.recipe.changed(module, self._digests):
            raise OptstatError(f"{self.run.name}: changed or gone since the Run was made: {some_of(changed)}")
        return Build(self.recipe.system, self.recipe.workloads[module])

    def code(self, module: str, name: str) -> FunctionCode | None:
        """None without machine code. Where the module lacks the function, that has no pieces."""
        files = self._files_of(module)
        if not files:
            return None
        file = next((file for file in files if file.defines(name)), files[0])
        found = FunctionCode(file.function(name, module), file)
        if rebuilt := self._rebuilt.get(_plain(module)):
            again = rebuilt[0].function(name, module)
            if [p.span.code for p in again.pieces] == [p.span.code for p in found.function.pieces]:
                self.reproduced.add(_plain(module))
                found = FunctionCode(again, *rebuilt, self.recipe.system.family.name if self.recipe else None)
            else:
                self.warnings.append(
                    f"{self.run.name}: compiling {module} again gave other code, so its remarks are not used"
                )
        if (
            self.recipe
            and self.recipe.system.family.takes_gcc_flags
            and _plain(module) in self.recipe.workloads
        ):
            flags = (*self.recipe.workloads[_plain(module)].flags, *self.recipe.system.flags)
            if ["-O0", *(flag for flag in flags if flag.startswith("-O"))][-1] == "-O0":
                found.unoptimised_in = self.run.name
        try:
            if found.file not in self._places:
                self._places[found.file] = Places(found.file)
            self._places[found.file].locate(found.function)
        except ToolError as error:
            self.warnings.append(f"{error}: without it, bytes are not traced to lines")
        return found

    def _files_of(self, module: str) -> list[CodeFile]:
        origin, module = self.run.meta.get("code_path"), _plain(module)
        root = self.run.objects or (Path(origin) if isinstance(origin, str) else None)
        if root is None:
            return []
        if self.run.objects:
            paths = [root / f"{module}.cubin", root / f"{module}.o"]
        else:
            paths = [root / module, root / module.rpartition("(")[0]] if root.is_dir() else [root]
        path = next((p for p in paths if p.is_file() and (p == root or ".." not in Path(module).parts)), None)
        if path is None:
            self.warnings.append(f"{self.run.name}: the code of {module} is no longer in {root}")
            return []
        if path not in self._files:
            self._files[path] = []
            try:
                self._files[path] = _opened(path)
            except (OptstatError, NoCodeError, ToolError, OSError, ValueError) as error:
                self.warnings.append(f"{path}: {error}")
        member = re.sub(r"#\d+$", "", module.rpartition("(")[2].removesuffix(")"))
        return [file for name, file in self._files[path] if name in ("", member)]


def rebuild(wanted: Iterable[tuple[RunCode, str]], consent: Consent) -> None:
    """Compile modules again with debug information and remarks, where that can be done and is allowed."""
    builds = []
    for side, module in dict.fromkeys((side, _plain(module)) for side, module in wanted):
        if side.recipe and side.recipe.system.family.debug_flag and module in side.recipe.workloads:
            try:
                plain = side.build_of(module)
            except OptstatError as error:
                side.warnings.append(f"{error}; so there are no remarks")
            else:
                family = plain.system.family
                flags = ("-g", family.debug_flag or "", "-gno-split-dwarf", *family.remark_flags)
                builds.append((side, Build(plain.system, plain.workload, flags)))
    if not builds or not consent(
        [build.command for _, build in builds], all(s.recipe and s.recipe.is_own for s, _ in builds)
    ):
        return

    def step(
        launcher: Launcher, task: tuple[RunCode, Build]
    ) -> tuple[RunCode, Build, bytes, list[Remark] | None]:
        side, build = task
        try:
            with build.compiled(launcher) as (folder, data, _):
                return side, build, data, read_remarks(folder) if build.system.family.remark_flags else None
        except CompileError as error:
            side.warnings.append(f"{side.run.name}: {build.workload.module} did not compile again: {error}")
            return side, build, b"", None

    with Pool(min(len(usable_cpus()), len(builds))) as pool:
        for side, build, data, remarks in pool.run(step, builds):
            if data and side._files_of(build.workload.module):
                side._rebuilt[build.workload.module] = CodeFile(memoryview(data)), remarks


def _plain(module: str) -> str:
    return re.sub(r"~\d+$", "", module)


def _opened(path: Path) -> list[tuple[str, CodeFile]]:
    with path.open("rb") as stream:
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    if container_of(data) == "archive":
        bodies = (
            (name, memoryview((path.parent / name).read_bytes()) if body is None else body)
            for name, body in archive_members(data)
        )
        return [(name, CodeFile(body)) for name, body in bodies]
    return [("", CodeFile(data))] if container_of(data) else []

"""Give access to the machine code of a Run's functions, with source lines and remarks where possible."""

import mmap
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.remarks import Remark, read_remarks
from optstat.code.containers.archive import archive_members
from optstat.code.containers.detect import container_of
from optstat.code.containers.image import NoCodeError
from optstat.code.source.disassembly import CodeFile, Function
from optstat.code.source.source_lines import Places
from optstat.code.tools import ToolError
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.families import UNRECOGNISED, CompilerFamily
from optstat.measure.output.recipe import read_recipe
from optstat.measure.output.recipe_format import Recipe
from optstat.measure.process.pool import Pool, usable_cpus
from optstat.measure.process.processes import Launcher
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.text.wording import some_of


@dataclass(eq=False)
class FunctionCode:
    """A FunctionCode is the disassembly of one function on one side, with what its compiler said."""

    function: Function
    file: CodeFile  # the object or binary that holds it
    remarks: Sequence[Remark] | None = None  # on its whole module, or None if the compiler was not asked
    family: CompilerFamily = UNRECOGNISED  # known only if compiling again gave the same code
    unoptimised_in: str | None = None  # the name of the system, if that compiled with -O0


@dataclass(eq=False)
class RunCode:
    """A RunCode opens the code of one Run as it is asked for, and notes in `warnings` what it cannot get."""

    run: Run
    warnings: list[str]
    reproduced: set[str] = field(default_factory=set)  # the modules that gave the same code again
    _files: dict[Path, list[tuple[str, CodeFile]]] = field(default_factory=dict)
    _rebuilt: dict[str, tuple[CodeFile, list[Remark] | None]] = field(default_factory=dict)
    _places: dict[CodeFile, Places] = field(default_factory=dict)
    _digests: Digests = field(default_factory=Digests)

    @cached_property
    def recipe(self) -> Recipe | None:
        """The record of how the Run's objects were compiled, or None unless replay or versus made it."""
        return read_recipe(self.run.objects.parent, self.run.meta) if self.run.objects else None

    @property
    def is_own(self) -> bool:
        """Whether the Run has a recipe that this user sealed on this machine."""
        return self.recipe is not None and self.recipe.is_own

    def build_of(self, module: str) -> Build:
        """Return the Build that compiles a module as the Run did.

        Raises if the Run does not say how, or if the compiler, the source or a header has changed since.
        """
        module = _without_repeat_suffix(module)
        if self.recipe is None or module not in self.recipe.workloads:
            raise OptstatError(
                f"{self.run.name}: was not made by replay or versus, so {module} cannot be compiled again"
            )
        if changed := self.recipe.changed(module, self._digests):
            raise OptstatError(f"{self.run.name}: changed or gone since the Run was made: {some_of(changed)}")
        return Build(self.recipe.system, self.recipe.workloads[module])

    def build_with_remarks(self, module: str) -> Build | None:
        """Return the Build that compiles a module with debug information and remarks, or None if none can."""
        if not self.recipe or module not in self.recipe.workloads:
            return None
        family = self.recipe.system.family
        if not family.debug_flag:
            return None
        try:
            plain = self.build_of(module)
        except OptstatError as error:
            self.warnings.append(f"{error}; so there are no remarks")
            return None
        flags = ("-g", family.debug_flag, "-gno-split-dwarf", *family.remark_flags)
        return Build(plain.system, plain.workload, flags)

    def keep_rebuilt(self, module: str, data: bytes, remarks: list[Remark] | None) -> None:
        """Keep the object and the remarks from compiling a module again, for `code` to use."""
        if self._files_of(module):
            self._rebuilt[module] = CodeFile(memoryview(data)), remarks

    def code(self, module: str, name: str) -> FunctionCode | None:
        """Return the disassembly of a function, or None if the module's machine code is not at hand.

        If the module lacks the function, the result has a Function without pieces.
        """
        files = self._files_of(module)
        if not files:
            return None
        file = next((file for file in files if file.defines(name)), files[0])
        stored = FunctionCode(file.function(name, module), file)
        code = self._rebuilt_code(module, stored.function) or stored
        if self._is_unoptimised(module):
            code.unoptimised_in = self.run.name
        try:
            if code.file not in self._places:
                self._places[code.file] = Places(code.file)
            self._places[code.file].locate(code.function)
        except ToolError as error:
            self.warnings.append(f"{error}: without it, bytes are not traced to lines")
        return code

    def _rebuilt_code(self, module: str, stored: Function) -> FunctionCode | None:
        """Return a function as it was compiled again, or None if it was not or if its bytes differed."""
        source = _without_repeat_suffix(module)
        if not self.recipe or source not in self._rebuilt:
            return None
        file, remarks = self._rebuilt[source]
        again = file.function(stored.name, module)
        if [piece.span.code for piece in again.pieces] != [piece.span.code for piece in stored.pieces]:
            self.warnings.append(
                f"{self.run.name}: compiling {module} again gave other code, so its remarks are not used"
            )
            return None
        self.reproduced.add(source)
        return FunctionCode(again, file, remarks, self.recipe.system.family)

    def _is_unoptimised(self, module: str) -> bool:
        """Return whether the recipe shows that a module was compiled with -O0, or with no -O flag at all."""
        if not self.recipe or not self.recipe.system.family.takes_gcc_flags:
            return False
        workload = self.recipe.workloads.get(_without_repeat_suffix(module))
        if workload is None:
            return False
        levels = [flag for flag in (*workload.flags, *self.recipe.system.flags) if flag.startswith("-O")]
        return not levels or levels[-1] == "-O0"

    def _files_of(self, module: str) -> list[CodeFile]:
        """Return the opened files that may hold a module's code. An archive may have several of one name."""
        module = _without_repeat_suffix(module)
        path = self._path_of(module)
        if path is None:
            return []
        if path not in self._files:
            self._files[path] = []
            try:
                self._files[path] = _opened(path)
            except (OptstatError, NoCodeError, ToolError, OSError, ValueError) as error:
                self.warnings.append(f"{path}: {error}")
        member = re.sub(r"#\d+$", "", module.rpartition("(")[2].removesuffix(")"))
        return [file for name, file in self._files[path] if name in ("", member)]

    def _path_of(self, module: str) -> Path | None:
        """Return the file with a module's code: an object kept in the Run, or the input it was read from."""
        if self.run.objects:
            root = self.run.objects
            paths = [root / f"{module}.cubin", root / f"{module}.o"]
        elif (origin := meta_of(self.run).code_path) is not None:
            root = Path(origin)
            # A member of an archive is named ARCHIVE(MEMBER).
            paths = [root / module, root / module.rpartition("(")[0]] if root.is_dir() else [root]
        else:
            return None
        leaves_root = ".." in Path(module).parts
        for path in paths:
            if path.is_file() and (path == root or not leaves_root):
                return path
        self.warnings.append(f"{self.run.name}: the code of {module} is no longer in {root}")
        return None


def sides_of(runs: tuple[Run, Run], warnings: list[str]) -> tuple[RunCode, RunCode]:
    """Return a RunCode for the base and one for the head, both of which append to `warnings`."""
    return RunCode(runs[0], warnings), RunCode(runs[1], warnings)


def rebuild(wanted: Iterable[tuple[RunCode, str]], consent: Consent) -> None:
    """Compile modules again with debug information and remarks, and hand the results to their RunCodes.

    Each module is given with its side. One that cannot be compiled is left out, and all are without consent.
    """
    modules = dict.fromkeys((side, _without_repeat_suffix(module)) for side, module in wanted)
    builds = [(side, build) for side, module in modules if (build := side.build_with_remarks(module))]
    commands = [build.command for _, build in builds]
    if not builds or not consent(commands, all(side.is_own for side, _ in builds)):
        return
    with Pool(min(len(usable_cpus()), len(builds))) as pool:
        for side, module, data, remarks in pool.run(_compile_again, builds):
            if data:
                side.keep_rebuilt(module, data, remarks)


def _compile_again(
    launcher: Launcher, task: tuple[RunCode, Build]
) -> tuple[RunCode, str, bytes, list[Remark] | None]:
    """Run one Build, and return its side, its module, its object and its remarks.

    If the compile fails, the object is empty and the side gets a warning.
    """
    side, build = task
    module = build.workload.module
    try:
        with build.compiled(launcher) as (folder, data, _):
            return side, module, data, read_remarks(folder) if build.system.family.remark_flags else None
    except CompileError as error:
        side.warnings.append(f"{side.run.name}: {module} did not compile again: {error}")
        return side, module, b"", None


def _without_repeat_suffix(module: str) -> str:
    """Return a module's name without the suffix, such as `~2`, that tells rows of the same name apart."""
    return re.sub(r"~\d+$", "", module)


def _opened(path: Path) -> list[tuple[str, CodeFile]]:
    """Open each member of an archive, with its name, or else the one file, with an empty name."""
    with path.open("rb") as stream:
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    if container_of(data) == "archive":
        # A thin archive holds only the names of its members.
        bodies = (
            (name, memoryview((path.parent / name).read_bytes()) if body is None else body)
            for name, body in archive_members(data)
        )
        return [(name, CodeFile(body)) for name, body in bodies]
    return [("", CodeFile(data))] if container_of(data) else []

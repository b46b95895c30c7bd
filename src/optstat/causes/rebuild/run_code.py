"""Give access to the machine code of a Run's functions, with source lines and remarks where possible."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.recompiling import Build, CompileError
from optstat.causes.rebuild.remarks import Remarks, read_remarks
from optstat.causes.rebuild.source_text import SourceText
from optstat.code.containers.archive import archive_contents
from optstat.code.containers.detect import container_of
from optstat.code.containers.image import NoCodeError, mapped
from optstat.code.source.disassembly import CodeFile, Function
from optstat.code.source.source_lines import Places
from optstat.code.tools import ToolError
from optstat.measure.compilers.corpus import with_headers_as_text
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.families import UNRECOGNISED, CompilerFamily
from optstat.measure.output.evidence import ModuleEvidence, evidence_flags, evidence_path
from optstat.measure.output.recipe import read_recipe
from optstat.measure.output.recipe_format import Recipe
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher
from optstat.measure.replay.evidence_cache import EvidenceCache
from optstat.model.cores import usable_cores
from optstat.model.errors import OptstatError
from optstat.model.meta import meta_of
from optstat.model.run import Run
from optstat.model.run_data import table_where
from optstat.model.text.wording import numbered, some_of


@dataclass(eq=False)
class FunctionCode:
    """A FunctionCode is the disassembly of one function on one side, with what its compiler said."""

    function: Function
    file: CodeFile  # the object or binary that holds it
    remarks: Remarks | None = None  # on its whole module, or None if the compiler was not asked
    family: CompilerFamily = UNRECOGNISED  # known only if compiling again gave the same code
    unoptimised_in: str | None = None  # the name of the system, if that compiled with -O0
    sources: SourceText = field(default_factory=SourceText)
    is_in_run: Callable[[str], bool] = lambda _: False  # whether any module of its side defines a symbol


@dataclass(eq=False)
class RunCode:
    """A RunCode opens the code of one Run as it is asked for, and notes in `warnings` what it cannot get."""

    run: Run
    warnings: list[str]
    uses_cache: bool = True  # whether source lines and remarks are taken from the cache, and kept there
    reproduced: set[str] = field(default_factory=set)  # the modules that gave the same code again just now
    _compiled: set[str] = field(default_factory=set)
    _files: dict[Path, list[tuple[str, CodeFile]]] = field(default_factory=dict)
    _rebuilt: dict[str, tuple[CodeFile, Remarks | None]] = field(default_factory=dict)
    _places: dict[CodeFile, Places] = field(default_factory=dict)
    _sources: dict[Path | None, SourceText] = field(default_factory=dict)
    _digests: Digests = field(default_factory=Digests)

    @cached_property
    def recipe(self) -> Recipe | None:
        """The stored record of how the Run's object files were compiled, or None if it has none.

        Only Runs made by the commands `replay`, `versus` and `build` have one.
        """
        return read_recipe(self.run.objects.parent, self.run.meta) if self.run.objects else None

    @property
    def is_own(self) -> bool:
        """Whether the Run's stored compile commands were provably recorded by this user on this machine.

        It is False if the Run has no such commands.
        """
        return self.recipe is not None and self.recipe.is_own

    def source_module(self, module: str) -> str:
        """Return the name under which the Run compiled the code of a row whose `module` is given.

        A suffix such as `~2` is dropped. For `optstat build`, `app(util.c)` gives `util.c`, if that was kept.
        """
        module = _without_repeat_suffix(module)
        for artifact in meta_of(self.run).artifacts:
            source = module.removeprefix(f"{artifact}(").removesuffix(")")
            if module == f"{artifact}({source})" and self.recipe and source in self.recipe.workloads:
                return source
        return module

    def build_of(self, module: str) -> Build:
        """Return the Build (compiler, flags and source) with which the Run compiled `module`.

        Raise OptstatError if the Run stored no compile command for the module. Also raise it if the compiler,
        the source or a header has changed since the Run was made.
        """
        module = self.source_module(module)
        if self.recipe is None or module not in self.recipe.workloads:
            if meta_of(self.run).artifacts:
                raise OptstatError(
                    f"{self.run.name}: this code of {module} comes from no single compile, as under LTO,"
                    " so it cannot be compiled again"
                )
            raise OptstatError(
                f"{self.run.name}: was not made by replay or versus, so {module} cannot be compiled again"
            )
        if changed := self.recipe.changed(module, self._digests):
            raise OptstatError(f"{self.run.name}: changed or gone since the Run was made: {some_of(changed)}")
        return Build(self.recipe.system, with_headers_as_text(self.recipe.workloads[module]))

    def build_with_remarks(self, module: str) -> Build | None:
        """Return the command that compiled a module, with flags added for debug information and remarks.

        Remarks are the compiler's reports on what it optimised. The result is None if the Run has no command
        for the module, or if its compiler has no known flag for debug information. It is also None, with a
        warning, if the compiler or the sources have changed since.
        """
        if not self.recipe or module not in self.recipe.workloads:
            return None
        if not (flags := evidence_flags(self.recipe.system.family)):
            return None
        try:
            plain = self.build_of(module)
        except OptstatError as error:
            self.warnings.append(f"{error}; so there are no remarks (replay --keep-evidence keeps them)")
            return None
        return Build(plain.system, plain.workload, flags)

    @cached_property
    def evidence_cache(self) -> EvidenceCache | None:
        """The cache of this Run's source lines and remarks. It is None without a recipe or `uses_cache`."""
        if not (self.uses_cache and self.recipe and self.run.objects):
            return None
        return EvidenceCache(self.recipe, self.run.objects.parent, meta_of(self.run).measurement)

    def recall_evidence(self, module: str) -> bool:
        """Take a module's source lines and remarks from the Run, or else from the cache, without compiling.

        Return False if neither has them. If the Run's are damaged, a warning is added too.
        """
        if not self.recipe or not self.run.objects or module not in self.recipe.workloads:
            return False
        path = evidence_path(self.run.objects.parent, module)
        try:
            if ".." not in Path(module).parts and path.is_file():
                self._use(module, ModuleEvidence.unpacked(path.read_bytes()))
                return True
            if self.evidence_cache and (archive := self.evidence_cache.find(module)):
                self._use(module, ModuleEvidence.unpacked(archive))
                return True
        except (OptstatError, CompileError, NoCodeError, OSError) as error:
            self.warnings.append(f"{self.run.name}: the kept evidence of {module} is not used: {error}")
        return False

    def keep_rebuilt(self, module: str, evidence: ModuleEvidence) -> None:
        """Store what compiling a module again gave, so that its functions get source lines and remarks.

        It is also put in the cache. Unreadable remarks give a warning, and then nothing is stored.
        """
        try:
            self._use(module, evidence)
        except CompileError as error:
            self.warnings.append(f"{self.run.name}: {module} did not compile again: {error}")
            return
        self._compiled.add(module)
        if self.evidence_cache:
            self.evidence_cache.keep(module, evidence.packed())

    def _use(self, module: str, evidence: ModuleEvidence) -> None:
        """Open a module's object with source lines, and read its remarks. Raise CompileError if they are bad.

        Do nothing if the module's original code is not available to check the new code against.
        """
        if self.recipe and self._files_of(module):
            remarks = read_remarks(evidence.remark_files) if self.recipe.system.family.remark_flags else None
            self._rebuilt[module] = CodeFile(memoryview(evidence.code)), remarks

    def code(self, module: str, name: str) -> FunctionCode | None:
        """Return the disassembly of the function `name` in `module`, with source lines and remarks if known.

        The result is None if the module's machine code is not available. If it is available but lacks the
        function, the result holds a function with no instructions.
        """
        files = self._files_of(module)
        if not files:
            return None
        file = next((file for file in files if file.defines(name)), files[0])
        code = self._rebuilt_code(module, name, file) or FunctionCode(file.function(name, module), file)
        if self._is_unoptimised(module):
            code.unoptimised_in = self.run.name
        code.sources, code.is_in_run = self._sources_of(module), self._defines
        try:
            if code.file not in self._places:
                self._places[code.file] = Places(code.file)
            self._places[code.file].locate(code.function)
        except ToolError as error:
            self.warnings.append(f"{error}: without it, bytes are not traced to lines")
        return code

    def _defines(self, symbol: str) -> bool:
        """Return whether the Run has a function with this symbol, in any module."""
        functions = table_where(self.run, lambda traits: traits.holds_functions)
        return functions is not None and symbol in functions.rows["name"]

    def _sources_of(self, module: str) -> SourceText:
        """Return the reader of a module's source files. The modules of a Run with a recipe share one."""
        path = None if self.recipe else self.stored_file(module)
        if path not in self._sources:
            recorded = self.recipe.digests if self.recipe else {}
            self._sources[path] = SourceText(recorded, path.stat().st_mtime_ns if path else 0, self._digests)
        return self._sources[path]

    def disassembly(self, module: str, name: str) -> Function | None:
        """Return the function `name` of `module` without source lines, or None if its code is not there."""
        file = next((file for file in self._files_of(module) if file.defines(name)), None)
        return file.function(name, module) if file else None

    def _rebuilt_code(self, module: str, name: str, stored: CodeFile) -> FunctionCode | None:
        """Return the function `name` as found in the recompiled module, with debug information and remarks.

        The result is None if `module` has not been recompiled. It is also None, with a warning, if the new
        machine code is not the same as that in the file `stored`.
        """
        source = self.source_module(module)
        if not self.recipe or source not in self._rebuilt:
            return None
        file, remarks = self._rebuilt[source]
        old, new = ([span.code for span in each.spans_of(name, module)] for each in (stored, file))
        if old != new:
            self.warnings.append(
                f"{self.run.name}: compiling {module} again gave other code, so its remarks are not used"
            )
            return None
        if source in self._compiled:
            self.reproduced.add(source)
        return FunctionCode(file.function(name, module), file, remarks, self.recipe.system.family)

    def _is_unoptimised(self, module: str) -> bool:
        """Return whether the stored compile command of `module` turns optimisation off.

        Return True if its last -O flag is -O0, or if it has no -O flag. Return False if no command is stored,
        or if the compiler does not take gcc-style flags.
        """
        if not self.recipe or not self.recipe.system.family.takes_gcc_flags:
            return False
        workload = self.recipe.workloads.get(self.source_module(module))
        if workload is None:
            return False
        levels = [flag for flag in (*workload.flags, *self.recipe.system.flags) if flag.startswith("-O")]
        return not levels or levels[-1] == "-O0"

    def stored_file(self, module: str) -> Path | None:
        """Return the path of the file with the code of `module`, or None if it is unknown or gone."""
        return self._path_of(self.source_module(module))

    def _files_of(self, module: str) -> list[CodeFile]:
        """Open and return the binaries that may hold the code of `module`.

        Usually there is one. Of several members of an archive with one name, that of the module's number
        comes first. Return [] if the file is missing or cannot be read.
        """
        module = self.source_module(module)
        path = self._path_of(module)
        if path is None:
            return []
        if path not in self._files:
            self._files[path] = []
            try:
                self._files[path] = _opened(path, list(map(Path, meta_of(self.run).debug_files)))
            except (OptstatError, NoCodeError, ToolError, OSError, ValueError) as error:
                self.warnings.append(f"{path}: {error}")
        members = [each for each in self._files[path] if not each[0] or _names_member(module, each[0])]
        return [file for name, file in sorted(members, key=lambda each: -len(each[0]))]

    def _path_of(self, module: str) -> Path | None:
        """Return the path of the file that holds the machine code of `module`.

        That is the Run's own copy of the object file if the Run keeps copies, and otherwise the file that was
        measured. Return None if the Run records neither. If the file is gone, add a warning and return None.
        """
        if self.run.objects:
            root = self.run.objects
            paths = [root / f"{module}.cubin", root / f"{module}.o"]
            # A function that `optstat build` could not trace to an object is looked at in its artifact.
            artifacts = meta_of(self.run).artifacts
            holders = [name for name in artifacts if module == name or module.startswith(f"{name}(")]
            paths += (root / name for name in holders or artifacts[: len(artifacts) == 1] if _is_inside(name))
        elif (origin := meta_of(self.run).code_path) is not None:
            root = Path(origin)
            # A member of an archive is named ARCHIVE(MEMBER).
            ends = [len(module), *(bracket.start() for bracket in re.finditer(r"\(", module))]
            paths = [root / module[:end] for end in sorted(ends, reverse=True)] if root.is_dir() else [root]
        else:
            return None
        for path in paths:
            if path.is_file() and (path == root or _is_inside(module)):
                return path
        self.warnings.append(f"{self.run.name}: the code of {module} is no longer in {root}")
        return None


def sides_of(
    runs: tuple[Run, Run], warnings: list[str], *, uses_cache: bool = True
) -> tuple[RunCode, RunCode]:
    """Return an object that gives access to the machine code of each of the two Runs, base and head.

    Both append to `warnings` when some code or information cannot be had. Unless `uses_cache` is False, they
    take source lines and remarks from the cache, and keep new ones there.
    """
    return RunCode(runs[0], warnings, uses_cache), RunCode(runs[1], warnings, uses_cache)


def rebuild(wanted: Iterable[tuple[RunCode, str]], consent: Consent) -> None:
    """Compile modules again, to get debug information and the compiler's optimisation remarks.

    Each of `wanted` is the code of a run and the name of one of its modules; the result is stored in that
    RunCode. A module is not compiled if its Run or the cache has the result already, or if it cannot be.
    `consent` is asked once with all the commands, and nothing is compiled if it refuses.
    """
    modules = dict.fromkeys((side, side.source_module(module)) for side, module in wanted)
    lacking = [(side, module) for side, module in modules if not side.recall_evidence(module)]
    builds = [(side, build) for side, module in lacking if (build := side.build_with_remarks(module))]
    commands = [build.command for _, build in builds]
    if not builds or not consent(commands, all(side.is_own for side, _ in builds)):
        return
    with Pool(min(usable_cores(), len(builds))) as pool:
        for side, module, evidence in pool.run(_compile_again, builds):
            if evidence:
                side.keep_rebuilt(module, evidence)
    for side in dict.fromkeys(side for side, _ in builds):
        if side.evidence_cache:
            side.evidence_cache.store.trim()


def _compile_again(
    launcher: Launcher, task: tuple[RunCode, Build]
) -> tuple[RunCode, str, ModuleEvidence | None]:
    """Run the compile in `task`, which is a pair of a run's code and the Build of one of its modules.

    Return that RunCode, the module's name, and the object file with the compiler's optimisation remarks. If
    the compile fails, the last is None and the RunCode gets a warning.
    """
    side, build = task
    module = build.workload.module
    try:
        with build.compiled(launcher) as (folder, data, _):
            return side, module, ModuleEvidence.left_in(folder, data)
    except CompileError as error:
        side.warnings.append(f"{side.run.name}: {module} did not compile again: {error}")
        return side, module, None


def _names_member(module: str, member: str) -> bool:
    """Return whether `module` is an archive's member or a part of it, as `lib.dylib(arm64)(util.c)` is."""
    return re.search(rf"(?:^|\(){re.escape(member)}(?:#\d+)?(?:$|[()])", module) is not None


def _without_repeat_suffix(module: str) -> str:
    """Return a module's name without the suffix, such as `~2`, that tells rows of the same name apart."""
    return re.sub(r"~\d+$", "", module)


def _is_inside(name: str) -> bool:
    """Return whether a path that a Run has stored stays inside the folder that it is relative to."""
    return ".." not in Path(name).parts and not Path(name).is_absolute()


def _opened(path: Path, debug_files: Sequence[Path]) -> list[tuple[str, CodeFile]]:
    """Open each member of an archive, with its name, or else the one file, with an empty name."""
    data = mapped(path)
    if container_of(data) == "archive":
        files, problems = [], []
        for name, body in archive_contents(data, path.parent):
            try:
                files.append((name, CodeFile(body, path, debug_files)))
            except (NoCodeError, ToolError) as problem:  # A 32-bit slice does not cost the others their code.
                problems.append(problem)
        if problems and not files:
            raise problems[0]
        # Members of one name are numbered as the reader of archives numbers their modules.
        files.sort(key=lambda member: (member[0], member[1].defined_names))
        return list(zip(numbered([name for name, _ in files]), (file for _, file in files), strict=True))
    return [("", CodeFile(data, path, debug_files))] if container_of(data) else []

"""Parse the systems under test, and make their compile commands.

A system is a compiler driver with flags, a template (any command with {in} and {out}), or a JIT.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.diagnostics import without_errors_for_warnings
from optstat.measure.compilers.families import (
    LLVM,
    PYTHON_JIT,
    UNRECOGNISED,
    ZIG_CC,
    CompilerFamily,
    ModuleStyle,
)
from optstat.measure.compilers.flags import harmless_flags
from optstat.measure.compilers.profiles import PROFILE_FLAGS, profile_path, reads_profile
from optstat.measure.compilers.scripts import (
    awaits_script,
    starts_with_shell_syntax,
    with_strict_inner_shells,
    with_strict_shell,
)
from optstat.measure.compilers.splitting import expand_response_files, split_words
from optstat.measure.compilers.user_paths import script_with_absolute_paths, with_absolute_paths
from optstat.model.errors import OptstatError
from optstat.model.store.destination import check_system_name

_PLACEHOLDER = re.compile(r"\{(in|out|flags)\}")
_QUOTED_PLACEHOLDER = re.compile(r"""(["']?)\{(in|out|flags)\}\1""")
# A file with one of these suffixes probably holds results, and was given to the wrong command.
_DATA_SUFFIXES = ("", ".csv", ".tsv", ".jsonl", ".txt", ".log", ".gz", ".ireeprof", ".dasm", ".cubin")


@dataclass(frozen=True)
class System:
    """A System is one compiler with its flags, as one `--with NAME=COMMAND` describes it.

    `identity.identify` asks the compiler, and fills in a driver's family and version, `programs` and `plan`.
    """

    name: str
    command: str  # as the user typed it
    words: tuple[str, ...]  # the driver without its flags, the whole template, or a JIT's worker program
    flags: tuple[str, ...] = ()
    is_template: bool = False  # whether the command has {in} and {out}
    family: CompilerFamily = UNRECOGNISED
    version: str | None = None
    front_end: tuple[str, ...] = ()  # the clang that turns C into IR for the llvm: systems
    programs: tuple[str, ...] = ()  # the files that the compiler is made of, as far as they can be found
    plan: str = ""  # what a driver says that it would run, behind any wrapper
    home: str = ""  # where the user stood, if a shell script is to run there; otherwise empty

    @property
    def major_version(self) -> int:
        """Return the first number of the compiler's version, or 0 if it is unknown."""
        numbers = re.findall(r"\b(\d+)\.\d+\.\d+", re.sub(r"\(.*?\)", "", self.version or ""))
        return int(numbers[0]) if numbers else 0

    def compile_command(self, workload: Workload, output: Path, extra: Sequence[str] = ()) -> list[str]:
        """Return the command line that compiles a workload to the object file `output`.

        The `extra` flags come after the system's own. They are ignored if the user gave the system as a whole
        command line with {in} and {out} placeholders.
        """
        family = self.family
        if family.is_in_process:
            front_end = [*self.front_end, *workload.flags, *self.flags, *extra] if self.front_end else []
            return [*self.words, workload.argument, str(output), *front_end]
        if self.is_template:
            return self._filled_template(workload, output)
        recorded = workload.flags if family.takes_recorded_flags else ()
        defaults = [
            f"{option}={value}"
            for option, value in family.default_options
            if not any(flag.startswith(option) for flag in self.flags)
        ]
        flags = [*recorded, *self.flags, *defaults, family.object_flag, *extra]
        if self.profile_of(workload):
            flags += PROFILE_FLAGS
        flags += self._module_flags(workload, output)
        return [*self.words, *flags, workload.argument, "-o", str(output)]

    def profile_of(self, workload: Workload) -> Path | None:
        """Return the .gcda file that gcc's -fprofile-use would read in the user's own build of `workload`.

        The file may not exist. The result is None if this system is not gcc, or if no flag asks for one.
        """
        flags = (*workload.flags, *self.flags)
        if not (self.family.names_profile_after_object and reads_profile(flags)):
            return None
        return profile_path(flags, workload.directory, workload.output or f"{workload.source.stem}.o")

    def _module_flags(self, workload: Workload, output: Path) -> list[str]:
        """Return the flags that make a compile to `output` take its C++20 modules from optstat's own list.

        Return [] if the workload uses no modules, or if optstat cannot build modules with this compiler.
        """
        use, style = workload.cxx_modules, self.family.module_style
        if use is None or style is None:
            return []
        if style is ModuleStyle.MAPPER:
            return ["-fmodules-ts", f"-fmodule-mapper={module_map_path(output)}", "-x", "c++"]
        # A build names no standard if its own compiler's default has modules, as that of gcc 16 does.
        has_standard = any(flag.startswith(("-std=", "--std")) for flag in (*workload.flags, *self.flags))
        standard = [] if has_standard else ["-std=gnu++20"]
        return [*standard, f"@{module_map_path(output)}", "-x", "c++-module" if use.provides else "c++"]

    def _filled_template(self, workload: Workload, output: Path) -> list[str]:
        """Return this system's command line with the placeholders {in}, {out} and {flags} filled in.

        They stand for the workload's source, for `output` and for the workload's flags. Inside the script of
        a command such as `sh -c SCRIPT`, the values are quoted for the shell, and the script is made to fail
        if any of its commands does.
        """
        values = {"in": [str(workload.source)], "out": [str(output)], "flags": list(workload.flags)}
        argv: list[str] = []
        for word in self.words:
            if awaits_script(argv):
                script = _QUOTED_PLACEHOLDER.sub(
                    lambda match: shlex.join(values[match[2]]), with_strict_inner_shells(word)
                )
                if self.home and Path(self.home) != workload.directory:
                    script = f"cd {shlex.quote(self.home)}; {script}"
                argv = [*with_strict_shell(argv, word), script]
            elif word == "{flags}":
                argv += workload.flags
            else:
                argv.append(_PLACEHOLDER.sub(lambda match: " ".join(values[match[1]]), word))
        return argv


def module_map_path(output: Path) -> Path:
    """Return the path of the file that lists the C++20 modules for the compile that writes `output`."""
    return output.with_suffix(".modmap")


def parse_systems(commands: Mapping[str, str]) -> list[System]:
    """Return a System for each item of `commands`, such as `{"base": "gcc -O2"}`.

    Raise OptstatError if `commands` is empty, or if a command cannot be run.
    """
    if not commands:
        raise OptstatError("name the systems to compare, as in --with base='gcc -O2' --with head='gcc -O3'")
    return [_parse_system(name, command) for name, command in commands.items()]


def check_sources(workloads: Sequence[Workload], systems: Sequence[System]) -> None:
    """Raise OptstatError if all the workloads look like data files, such as .csv, rather than sources.

    A driver such as gcc would silently compile nothing for them. The check is skipped if a system is a JIT or
    a custom command with {in} and {out}, or if `-x LANGUAGE` is among the flags, since any suffix may then be
    right.
    """
    flags = [flag for system in systems for flag in system.flags]
    flags += (flag for workload in workloads for flag in workload.flags)
    are_drivers = not any(system.is_template or system.family.is_jit for system in systems)
    is_data = all(workload.source.suffix.lower() in _DATA_SUFFIXES for workload in workloads)
    if workloads and is_data and are_drivers and not any(flag.startswith("-x") for flag in flags):
        raise OptstatError(
            f"{workloads[0].source}: not a source file; read results with `optstat show` or `diff`"
        )


def _parse_system(name: str, command: str) -> System:
    """Return the System that `--with NAME=COMMAND` describes, or raise if it cannot be run."""
    check_system_name(name)
    place = f"--with {name}"
    words = split_words(command, place)
    if not words:
        raise OptstatError(f"{place}: the command is empty")
    if words[0].lower().startswith("llvm:"):
        return _llvm_system(name, command, words)
    if words[0].lower().startswith("python:"):
        file = os.path.abspath(os.path.expanduser(words[0].partition(":")[2]))
        if len(words) > 1 or not os.path.isfile(file):
            raise OptstatError(f"{place}: expected python:FILE, and '{command.partition(':')[2]}' is no file")
        return System(name, command, (*_worker_command("jit"), file), family=PYTHON_JIT)
    if ("{in}" in command) != ("{out}" in command):
        raise OptstatError(f"{place}: a command needs both {{in}} and {{out}}, or neither")
    if "{in}" not in command and {"|", "&&", "||"}.intersection(words):
        raise OptstatError(
            f"{place}: several commands need {{in}} and {{out}}, as in "
            "'opt -O2 {in} | llc -filetype=obj -o {out}'"
        )
    # The program is the first word after any settings of environment variables.
    start = next((i for i, word in enumerate(words) if not re.match(r"\w+=", word)), len(words) - 1)
    if "{in}" in command and _needs_shell(command) and starts_with_shell_syntax(words[start]):
        return _template_system(name, command, ["sh", "-c", command])
    settings = with_absolute_paths(words[:start])
    search = next((word[5:] for word in settings if word.startswith("PATH=") and "$" not in word), None)
    program = shutil.which(os.path.expanduser(words[start]), path=search)
    if program is None:
        raise OptstatError(f"{place}: '{words[start]}' was not found, or cannot be run")
    if os.sep in words[start]:
        words[start] = os.path.abspath(program)
    compiler = words[start]
    if start > 0:
        words = ["env", *settings, *words[start:]]

    if "{in}" in command and _needs_shell(command):
        return _template_system(name, command, ["sh", "-c", command])
    # Recorded commands run in their own directories, where a wrapper's relative path would not be found.
    length = _driver_length(words)
    driver = (
        words[0],
        *(os.path.abspath(word) if _is_local_file(word) else word for word in words[1:length]),
    )
    if "{in}" in command:
        return _template_system(name, command, [*driver, *words[length:]])
    flags = _user_flags(words[length:], compiler)
    return System(name, command, tuple(with_absolute_paths(driver)), flags)


def _template_system(name: str, command: str, words: Sequence[str]) -> System:
    """Return the System for a command with {in} and {out}, whose relative paths start where the user stands.

    `words` is `command` split into words. A shell script runs in the current directory, unless it has
    {flags}. The paths in those start in the build's directory, so there the script's own are made absolute.
    """
    absolute, home = with_absolute_paths(words), ""
    for index, word in enumerate(words):
        if awaits_script(words[:index]) and "{flags}" in command:
            absolute[index] = script_with_absolute_paths(word)
        elif awaits_script(words[:index]):
            absolute[index], home = word, os.getcwd()
    return System(name, command, tuple(absolute), is_template=True, home=home)


def _user_flags(words: Sequence[str], compiler: str) -> tuple[str, ...]:
    """Return the flags that the user gave to the program `compiler`, ready for use in any directory.

    Response files are expanded. Flags that write files or turn warnings into errors are left out.
    """
    flags = harmless_flags(expand_response_files(words, Path.cwd(), compiler), drop_inputs=False)
    return without_errors_for_warnings(with_absolute_paths(flags, is_driver=True))


def _llvm_system(name: str, command: str, words: list[str]) -> System:
    """Return the System for a command such as `llvm:O2`. Any flags in it go to the C front end."""
    level = re.fullmatch(r"(?i)llvm:-?O([0-3])", words[0])
    if not level:
        raise OptstatError(f"--with {name}: '{words[0]}' is not one of llvm:O0, llvm:O1, llvm:O2 and llvm:O3")
    if not find_spec("llvmlite"):
        raise OptstatError(
            f'--with {name}: llvm: needs the llvm extra; install it with pip install ".[llvm]"'
        )
    from importlib.metadata import version

    zig = (*ZIG_CC, "-mcpu=baseline", "-g0", "-fno-sanitize=undefined") if find_spec("ziglang") else ()
    clang = ("clang",) if shutil.which("clang") else zig
    return System(
        name,
        command,
        (*_worker_command("llvm"), level[1]),
        (f"-O{level[1]}", "-Xclang", "-disable-llvm-passes", *_user_flags(words[1:], "clang")),
        family=LLVM,
        version=f"llvmlite {version('llvmlite')}",
        front_end=clang,
    )


def _worker_command(module: str) -> tuple[str, ...]:
    """Return the command that starts one of the programs in workers/ under this Python."""
    return sys.executable, "-P", "-m", f"optstat.measure.workers.{module}"


def _is_local_file(word: str) -> bool:
    """Return whether a word is the path of a file, as opposed to the name of a program on PATH."""
    return os.path.isfile(word) and (os.sep in word or not shutil.which(word))


def _needs_shell(command: str) -> bool:
    """Return whether a command has a pipe, a redirection or a separator outside quotes."""
    unquoted = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", command)
    return bool(re.search(r"[|&;<>]", unquoted))


def _driver_length(words: Sequence[str]) -> int:
    """Return how many of a command's words name the driver, such as 2 for `zig cc -O2`.

    These are the words before the first flag. If the driver is a Python script, Python's own options count
    too.
    """
    index = 1
    while index < len(words) and not words[index].startswith(("-", "@")):
        index += 1
    if re.fullmatch(r"python[\d.]*", Path(words[index - 1]).name) and index < len(words):
        script = next((i for i in range(index, len(words)) if not words[i].startswith("-")), len(words) - 1)
        return script + _driver_length(words[script:])
    return index

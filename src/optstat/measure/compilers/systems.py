"""A system under test: a compiler driver with flags, any command with {in} and {out}, or a JIT."""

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
from optstat.measure.compilers.families import LLVM, PYTHON_JIT, UNRECOGNISED, ZIG_CC, CompilerFamily
from optstat.measure.compilers.flags import (
    expand_response_files,
    harmless_flags,
    split_words,
)
from optstat.model.errors import OptstatError
from optstat.model.store.destination import check_system_name

_PLACEHOLDER = re.compile(r"\{(in|out|flags)\}")
_QUOTED_PLACEHOLDER = re.compile(r"""(["']?)\{(in|out|flags)\}\1""")
_SHELLS = ("sh", "bash", "dash", "zsh")
_DATA_SUFFIXES = ("", ".csv", ".tsv", ".jsonl", ".txt", ".log", ".gz", ".ireeprof", ".dasm", ".cubin")


@dataclass(frozen=True)
class System:
    """`words` are the driver, to which `flags` are added, the whole template, or a JIT's worker."""

    name: str
    command: str
    words: tuple[str, ...]
    flags: tuple[str, ...] = ()
    is_template: bool = False
    family: CompilerFamily = UNRECOGNISED
    version: str | None = None
    front_end: tuple[str, ...] = ()  # turns C into IR for llvm:
    programs: tuple[str, ...] = ()  # the files that the compiler is made of, as far as they can be found
    plan: str = ""  # what a driver says that it would run, behind any wrapper

    @property
    def major_version(self) -> int:
        numbers = re.findall(r"\b(\d+)\.\d+\.\d+", re.sub(r"\(.*?\)", "", self.version or ""))
        return int(numbers[0]) if numbers else 0

    def compile_command(self, workload: Workload, output: Path, extra: Sequence[str] = ()) -> list[str]:
        family = self.family
        if family.is_in_process:
            front_end = [*self.front_end, *workload.flags, *self.flags, *extra] if self.front_end else []
            return [*self.words, workload.argument, str(output), *front_end]
        if not self.is_template:
            recorded = workload.flags if family.takes_recorded_flags else ()
            defaults = [
                f"{option}={value}"
                for option, value in family.default_options
                if not any(flag.startswith(option) for flag in self.flags)
            ]
            flags = [*recorded, *self.flags, *defaults, family.object_flag, *extra]
            return [*self.words, *flags, workload.argument, "-o", str(output)]
        values = {"in": [str(workload.source)], "out": [str(output)], "flags": list(workload.flags)}
        argv: list[str] = []
        for word in self.words:
            if len(argv) >= 2 and Path(argv[0]).name in _SHELLS and re.fullmatch(r"-\w*c", argv[-1]):
                argv.append(_QUOTED_PLACEHOLDER.sub(lambda found: shlex.join(values[found[2]]), word))
            elif word == "{flags}":
                argv += workload.flags
            else:
                argv.append(_PLACEHOLDER.sub(lambda found: " ".join(values[found[1]]), word))
        return argv


def parse_systems(commands: Mapping[str, str]) -> list[System]:
    if not commands:
        raise OptstatError("name the systems to compare, as in --with base='gcc -O2' --with head='gcc -O3'")
    return [_parse(name, command) for name, command in commands.items()]


def check_sources(workloads: Sequence[Workload], systems: Sequence[System]) -> None:
    """A driver would take a result file for something to link. Any other command may well compile one."""
    words = {word for flags in (*(s.flags for s in systems), *(w.flags for w in workloads)) for word in flags}
    are_drivers = not any(s.is_template or s.family.is_jit for s in systems)
    is_data = all(work.source.suffix.lower() in _DATA_SUFFIXES for work in workloads)
    if workloads and is_data and are_drivers and not any(word.startswith("-x") for word in words):
        raise OptstatError(
            f"{workloads[0].source}: not a source file; read results with `optstat show` or `diff`"
        )


def _parse(name: str, command: str) -> System:
    check_system_name(name)
    place = f"--with {name}"
    words = split_words(command, place)
    if not words:
        raise OptstatError(f"{place}: the command is empty")
    if words[0].lower().startswith("llvm:"):
        return _llvm(name, command, words)
    if words[0].lower().startswith("python:"):
        file = os.path.abspath(os.path.expanduser(words[0].partition(":")[2]))
        if len(words) > 1 or not os.path.isfile(file):
            raise OptstatError(f"{place}: expected python:FILE, and '{command.partition(':')[2]}' is no file")
        return System(name, command, (*_worker("jit"), file), family=PYTHON_JIT)
    if ("{in}" in command) != ("{out}" in command):
        raise OptstatError(f"{place}: a command needs both {{in}} and {{out}}, or neither")
    variables = next((i for i, word in enumerate(words) if not re.match(r"\w+=", word)), len(words) - 1)
    program = shutil.which(os.path.expanduser(words[variables]))
    if program is None:
        raise OptstatError(f"{place}: '{words[variables]}' was not found, or cannot be run")
    words[variables] = os.path.abspath(program) if os.sep in words[variables] else words[variables]
    words = [*["env"] * bool(variables), *words]

    if "{in}" in command and _needs_shell(command):
        return System(name, command, ("sh", "-c", command), is_template=True)
    # Recorded commands run in their own directories, where a wrapper's relative path would not be found.
    length = _driver_length(words)
    driver = (
        words[0],
        *(os.path.abspath(word) if _is_local_file(word) else word for word in words[1:length]),
    )
    if "{in}" in command:
        return System(name, command, (*driver, *words[length:]), is_template=True)
    flags = harmless_flags(list(expand_response_files(words[length:], Path.cwd())), drop_inputs=False)
    return System(name, command, driver, tuple(flags))


def _llvm(name: str, command: str, words: list[str]) -> System:
    """Any flags go to the front end."""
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
        (*_worker("llvm"), level[1]),
        (f"-O{level[1]}", "-Xclang", "-disable-llvm-passes", *harmless_flags(words[1:], drop_inputs=False)),
        family=LLVM,
        version=f"llvmlite {version('llvmlite')}",
        front_end=clang,
    )


def _worker(module: str) -> tuple[str, ...]:
    return sys.executable, "-P", "-m", f"optstat.measure.workers.{module}"


def _is_local_file(word: str) -> bool:
    return os.path.isfile(word) and (os.sep in word or not shutil.which(word))


def _needs_shell(command: str) -> bool:
    unquoted = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", command)
    return bool(re.search(r"[|&;<>]", unquoted))


def _driver_length(words: Sequence[str]) -> int:
    """The words before the first flag, such as `zig cc`. Python's own options belong to the driver too."""
    index = 1
    while index < len(words) and not words[index].startswith(("-", "@")):
        index += 1
    if re.fullmatch(r"python[\d.]*", Path(words[index - 1]).name) and index < len(words):
        script = next((i for i in range(index, len(words)) if not words[i].startswith("-")), len(words) - 1)
        return script + _driver_length(words[script:])
    return index

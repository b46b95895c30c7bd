"""Find out which compiler a system runs: its family, its version, and all else that decides its output."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from xxhash import xxh3_128

import optstat
from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.families import FAMILIES, UNRECOGNISED, CompilerFamily
from optstat.measure.compilers.ir_tools import as_ir_tool
from optstat.measure.compilers.systems import System
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher

_TIMEOUT_SECONDS = 10
# A shared library counts as part of a compiler if it is LLVM's, or is not one of the operating system's.
_COMPILER_LIBRARY = re.compile(r"(?i)lib(llvm|clang|mlir)|^(?!(/usr)?/lib)")
# These environment variables can change what a compiler makes of a source.
_COMPILER_VARIABLE = re.compile(
    r"CPATH|\w+_INCLUDE_PATH|COMPILER_PATH|SOURCE_DATE_EPOCH|SDKROOT|C(PP|XX)?FLAGS|(GCC|CCC|CLANG|LLVM|NVCC)_\w+"
)


def identify_all(pool: Pool, systems: Sequence[System]) -> list[System]:
    """Query each system's compiler, and return copies of the Systems with family and version filled in.

    The queries run in parallel on `pool`. The result is in the order of `systems`.
    """
    identified = pool.run(lambda launcher, system: identify(launcher, system, Path.cwd()), systems)
    by_name = {system.name: system for system in identified}
    return [by_name[system.name] for system in systems]


def identify(launcher: Launcher, system: System, directory: Path) -> System:
    """Query a system's compiler, and return a copy of the System with what was learned filled in.

    That is its `family` (such as gcc), its `version`, the `programs` and libraries that it consists of, and
    its `plan`, which is what the driver prints for `-###`. The queries run in `directory`.

    A user's command template, which has {in} and {out} placeholders, is never run, since it could do
    anything. Only the files that it names are recorded.
    """

    def ask(*flags: str) -> str:
        answer = launcher.run([*system.words, *flags], directory, {"LC_ALL": "C"}, _TIMEOUT_SECONDS)
        return answer.output.strip() if answer.status == "ok" else ""

    if not (system.is_template or system.family.is_in_process):
        system = as_ir_tool(_with_version(system, ask("--version")), ask)
    family = system.family
    plan = ask("-###", "-S", "-x", "c", os.devnull, "-o", "-") if family.prints_plan else ""
    # A compiler that is being worked on changes behind its driver: in cc1, in libLLVM, or in a plugin.
    candidates = [
        *_words_of(system),
        *system.front_end[:1],
        *re.findall(r'(?m)^ *"([^"]+)" "-cc1"', plan),
        *(ask(*system.flags, f"-print-prog-name={name}") for name in family.helper_programs),
        *_package_libraries(family),
    ]
    files = _files_named(candidates, directory)
    if files and family.has_shared_libraries and shutil.which("ldd"):
        listing = launcher.run(["ldd", *files], directory, {}, _TIMEOUT_SECONDS).output
        files += filter(_COMPILER_LIBRARY.search, re.findall(r"=> (/.*) \(0x", listing))
    return replace(system, programs=tuple(dict.fromkeys(files)), plan=plan)


def _with_version(system: System, version_output: str) -> System:
    """Return the system with the family and the version that the output of its `--version` shows."""
    matching = (
        family
        for family in FAMILIES
        if family.version_pattern and re.search(family.version_pattern, version_output)
    )
    family = next(matching, UNRECOGNISED)
    lines = version_output.split("\n")
    version = next((line for line in lines if family.version_line_holds in line), lines[0])
    return replace(system, family=family, version=version or None)


def _package_libraries(family: CompilerFamily) -> list[str]:
    """Return the paths of a compiler's shared libraries, if it comes as a Python package such as llvmlite.

    Return [] if the family does not come as a Python package, or if the package is not installed.
    """
    if family.package_libraries is None:
        return []
    name, pattern = family.package_libraries
    package = find_spec(name)
    if not (package and package.origin):
        return []
    return [str(path) for path in Path(package.origin).parent.glob(pattern)]


def _files_named(words: Sequence[str], directory: Path) -> list[str]:
    """Return the absolute path of each existing file that one of a command's `words` names.

    A word is looked up on PATH, and then relative to `directory`. In a word such as `--config=FILE`, the part
    after the last `=` is taken as the file name.
    """
    files = []
    for word in words:
        on_path = None if os.sep in word else shutil.which(word)
        file = on_path or os.path.join(directory, word.rpartition("=")[2])
        if os.path.isfile(file):
            files.append(os.path.abspath(file))
    return list(dict.fromkeys(files))


def _words_of(system: System) -> list[str]:
    """Return the words of a system's command, and those inside any script that it gives to a shell."""
    words = list(system.words)
    for text in system.words[2:] if system.is_template else ():
        inner = shlex.shlex(text, posix=True, punctuation_chars=True)
        inner.whitespace_split = True
        with suppress(ValueError):
            words += list(inner)
    return words


def identity_of(system: System, digests: Digests) -> dict[str, object]:
    """Return the facts that decide what a system's compiler produces, such as its version and file hashes.

    The keys are labels for error messages, such as "the CPU". The facts are compared to tell whether a
    cluster's worker has the same compiler. `digests` supplies the hashes.
    """
    is_native = any("=native" in word for word in (*system.words, *system.flags))
    return {
        "optstat": optstat_digest(),
        "the compiler's version": system.version,
        "what its driver runs": system.plan,
        **{os.path.basename(os.path.realpath(file)): digests.of(file) for file in system.programs},
        **{name: os.environ[name] for name in sorted(os.environ) if _COMPILER_VARIABLE.fullmatch(name)},
        "the CPU": cpu_description() if is_native else platform.machine(),
    }


@cache
def cpu_description() -> str:
    """Return the model and the features of this machine's CPU, or the host's name if they are unknown."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    facts = re.findall(r"(?m)^(?:model name|flags|Features|CPU part).*", text)
    return " ".join(sorted(set(facts))) or platform.node()


@cache
def optstat_digest() -> str:
    """Return a hash of Python's version and of optstat's source files that compile and measure code.

    optstat's version number would not do, since a checkout changes without getting a new one.
    """
    package = Path(optstat.__file__).parent
    digest = xxh3_128(str(sys.version_info[:2]).encode())
    for path in sorted(path for folder in ("code", "measure") for path in (package / folder).rglob("*.*")):
        if path.suffix in (".py", ".toml", ".c", ".h"):
            digest.update(path.read_bytes())
    return digest.hexdigest()

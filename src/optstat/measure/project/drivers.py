"""Find the programs that belong to a system: its drivers for C and C++, and tools such as its archiver."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from optstat.measure.compilers.families import CLANG
from optstat.measure.compilers.systems import System
from optstat.model.errors import OptstatError

_CXX_NAMES = {"gcc": "g++", "clang": "clang++", "cc": "c++", "icx": "icpx", "icc": "icpc", "emcc": "em++"}
_C_NAMES = {cxx: c for c, cxx in _CXX_NAMES.items()}
# A driver's name has a prefix such as a target, one of the known names, and a suffix such as a version.
_DRIVER = re.compile(rf"(.*-|)({'|'.join(map(re.escape, [*_C_NAMES, *_CXX_NAMES]))})(-.*|[\d.]*)")
_ASKING_SECONDS = 10


@dataclass(frozen=True)
class Driver:
    """A Driver is the form of a system that takes the place of a build's C compiler or C++ compiler."""

    system: System
    is_cxx: bool
    libraries: tuple[str, ...] = ()  # what a C driver must add to link C++


def check_is_driver(system: System) -> None:
    """Raise OptstatError unless a system can take the place of a build's C compiler."""
    family = system.family
    if system.is_template or family.is_in_process or not family.takes(Path("a.c")) or family.device_suffixes:
        raise OptstatError(
            f"--with {system.name}: a build needs a C or C++ compiler with flags, such as 'gcc -O2', "
            f"and '{system.command}' is none"
        )


def driver_for(system: System, *, is_cxx: bool) -> Driver:
    """Return the Driver of a system for C or for C++, whichever of the two the user named."""
    named = _named_driver(system)
    if named and (named[1][2] in _C_NAMES) == is_cxx:
        return Driver(system, is_cxx)
    if named:
        index, (prefix, name, suffix) = named[0], named[1].groups()
        other = os.path.join(
            os.path.dirname(system.words[index]), prefix + (_CXX_NAMES | _C_NAMES)[name] + suffix
        )
        is_subcommand = index > 0 and re.search(r"\bzig", system.words[index - 1])
        if is_subcommand or shutil.which(other, path=_search_path(system)):
            words = (*system.words[:index], other, *system.words[index + 1 :])
            return Driver(replace(system, words=words), is_cxx)
    # A wrapper of another name has no counterpart. It is taken for a C driver unless its name has `++`.
    if is_cxx == ("++" in os.path.basename(system.words[-1])):
        return Driver(system, is_cxx)
    if system.family == CLANG:
        mode = f"--driver-mode={'g++' if is_cxx else 'gcc'}"
        return Driver(replace(system, words=(*system.words, mode)), is_cxx)
    if not is_cxx:
        raise OptstatError(f"--with {system.name}: no C driver lies beside {system.words[-1]}; name that one")
    return Driver(system, is_cxx, ("-lstdc++", "-lm"))


def companion(system: System, tool: str) -> str | None:
    """Return the path of the system's own version of a tool, such as `llvm-ar` or `gcc-ar` for `ar`.

    Return None if there is none. For clang, a tool of another major version is not taken.
    """
    is_llvm = system.family == CLANG
    name = f"llvm-{tool}" if is_llvm else f"gcc-{tool}"
    candidates = [_output_of(*system.words, f"-print-prog-name={name}").strip()] if is_llvm else []
    if named := _named_driver(system):
        driver = shutil.which(system.words[named[0]], path=_search_path(system)) or ""
        for path in (driver, os.path.realpath(driver)):
            if parts := _DRIVER.fullmatch(os.path.basename(path)):
                candidates.append(os.path.join(os.path.dirname(path), parts[1] + name + parts[3]))
    candidates += [f"{name}-{system.major_version}", name]
    for path in filter(None, map(shutil.which, candidates)):
        if not is_llvm or _fits_version(path, system):
            return path
    return None


def _fits_version(tool: str, system: System) -> bool:
    """Return whether one of LLVM's tools is of a system's major version, or lies beside its compiler."""
    folder = os.path.dirname(os.path.realpath(tool))
    beside = {os.path.dirname(os.path.realpath(file)) for file in system.programs if "clang" in file}
    version = re.search(r"LLVM version (\d+)", _output_of(tool, "--version"))
    if version:
        return int(version[1]) == system.major_version
    return folder in beside or tool.endswith(
        f"-{system.major_version}"
    )  # An old llvm-profdata has no version.


def _named_driver(system: System) -> tuple[int, re.Match[str]] | None:
    """Return the index of the word that names a system's driver, after any wrapper, and the name's parts."""
    for index in reversed(range(len(system.words))):
        if "=" not in system.words[index] and (parts := _DRIVER.fullmatch(Path(system.words[index]).name)):
            return index, parts
    return None


def _search_path(system: System) -> str | None:
    """Return the PATH that a system's command sets for itself, or None if it sets none."""
    return next((word.removeprefix("PATH=") for word in system.words if word.startswith("PATH=")), None)


def _output_of(*argv: str) -> str:
    """Return what a quick command prints, or "" if it cannot be run."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ASKING_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)

"""What a system is: its family, its version, and all else that decides what it makes of a source."""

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

from optstat.measure.compilers.digests import Digests
from optstat.measure.compilers.families import FAMILIES, UNRECOGNISED
from optstat.measure.compilers.systems import System
from optstat.measure.process.pool import Pool
from optstat.measure.process.processes import Launcher

_SECONDS = 10
_COMPILER_LIBRARY = re.compile(r"(?i)lib(llvm|clang|mlir)|^(?!(/usr)?/lib)")
_COMPILER_VARIABLE = re.compile(
    r"CPATH|\w+_INCLUDE_PATH|COMPILER_PATH|SOURCE_DATE_EPOCH|SDKROOT|C(PP|XX)?FLAGS|(GCC|CCC|CLANG|LLVM|NVCC)_\w+"
)


def identified_all(pool: Pool, systems: Sequence[System]) -> list[System]:
    known = {
        own.name: own for own in pool.run(lambda launcher, s: identified(launcher, s, Path.cwd()), systems)
    }
    return [known[system.name] for system in systems]


def identified(launcher: Launcher, system: System, directory: Path) -> System:
    """The system with what its driver says it is. A template could do anything, so it is not asked."""

    def said(*argv: str) -> str:
        answer = launcher.run(argv, directory, {"LC_ALL": "C"}, _SECONDS)
        return answer.output.strip() if answer.status == "ok" else ""

    if not (system.is_template or system.family.is_in_process):
        lines = (answer := said(*system.words, "--version")).split("\n")
        family = next(
            (f for f in FAMILIES if f.version_pattern and re.search(f.version_pattern, answer)), UNRECOGNISED
        )
        version = next((line for line in lines if family.version_line_holds in line), lines[0])
        system = replace(system, family=family, version=version or None)
    # A compiler that is being worked on changes behind its driver: in cc1, in libLLVM, or in a plugin.
    words, plan = [*_words_of(system), *system.front_end[:1]], ""
    if system.family.prints_plan:
        plan = said(*system.words, "-###", "-S", "-x", "c", os.devnull, "-o", "-")
        words += re.findall(r'(?m)^ *"([^"]+)" "-cc1"', plan)
    words += (
        said(*system.words, *system.flags, f"-print-prog-name={n}") for n in system.family.helper_programs
    )
    if (
        (libraries := system.family.package_libraries)
        and (package := find_spec(libraries[0]))
        and package.origin
    ):
        words += map(str, Path(package.origin).parent.glob(libraries[1]))
    places = (shutil.which(word) if os.sep not in word else None for word in words)
    files = [
        place or os.path.join(directory, word.rpartition("=")[2])
        for place, word in zip(places, words, strict=True)
    ]
    files = list(dict.fromkeys(map(os.path.abspath, filter(os.path.isfile, files))))
    if files and system.family.has_shared_libraries and shutil.which("ldd"):
        listing = launcher.run(["ldd", *files], directory, {}, _SECONDS).output
        files += filter(_COMPILER_LIBRARY.search, re.findall(r"=> (/.*) \(0x", listing))
    return replace(system, programs=tuple(dict.fromkeys(files)), plan=plan)


def _words_of(system: System) -> list[str]:
    """With those inside the text that a shell is given."""
    words = list(system.words)
    for text in system.words[2:] if system.is_template else ():
        inner = shlex.shlex(text, posix=True, punctuation_chars=True)
        inner.whitespace_split = True
        with suppress(ValueError):
            words += list(inner)
    return words


def identity_of(system: System, digests: Digests) -> dict[str, object]:
    """By the name that a message gives each part."""
    is_native = any("=native" in word for word in (*system.words, *system.flags))
    return {
        "optstat": _own_code(),
        "the compiler's version": system.version,
        "what its driver runs": system.plan,
        **{os.path.basename(os.path.realpath(file)): digests.of(file) for file in system.programs},
        **{name: os.environ[name] for name in sorted(os.environ) if _COMPILER_VARIABLE.fullmatch(name)},
        "the CPU": processor() if is_native else platform.machine(),
    }


@cache
def processor() -> str:
    info = Path("/proc/cpuinfo")
    facts = (
        re.findall(r"(?m)^(?:model name|flags|Features|CPU part).*", info.read_text())
        if info.exists()
        else []
    )
    return " ".join(sorted(set(facts))) or platform.node()


@cache
def _own_code() -> str:
    """Not the version: a checkout changes without one."""
    root, digest = Path(__file__).parents[2], xxh3_128(str(sys.version_info[:2]).encode())
    for path in sorted(path for part in ("code", "measure") for path in (root / part).rglob("*.*")):
        digest.update(path.read_bytes() if path.suffix in (".py", ".toml", ".c") else b"")
    return digest.hexdigest()

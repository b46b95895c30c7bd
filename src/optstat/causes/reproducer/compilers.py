"""Find the preprocessor and the version behind a system, which may be any command with {in} and {out}."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

from optstat.causes.rebuild.recompiling import Build
from optstat.measure.compilers.flags import harmless_flags
from optstat.measure.compilers.runner import scratch_folder
from optstat.measure.compilers.scripts import awaits_script
from optstat.measure.compilers.systems import System
from optstat.measure.process.processes import Launcher

_DRIVER = re.compile(r"(?!-)(.*[-/])?(g?cc|[gc]\+\+|clang(\+\+)?)(-[\d.]+)?")
_LLVM_TOOL = re.compile(r"(?!-)(.*/)?(opt|llc)(-[\d.]+)?")
_VERSION_LINE = re.compile(r"(?m)^.*\d+\.\d+\.\d+.*")
_VERSION_SECONDS = 60


def preprocessor_of(build: Build, language: str) -> tuple[str, ...]:
    """Return the driver and the flags that preprocess as `build` does, or () if it has no such driver."""
    system, recorded = build.system, build.workload.flags
    if not system.is_template:
        driver = system.front_end if system.family.is_in_process else system.words
        return (*driver, *recorded, *system.flags) if driver else ()
    words = _words_of(system)
    start = next((place for place, word in enumerate(words) if _DRIVER.fullmatch(word)), None)
    if start is None:  # Whatever the command wraps, it is run on the result before that is believed.
        return ("c++" if "++" in language else "cc", *(recorded if "{flags}" in system.command else ()))
    flags: list[str] = []
    for word in words[start + 1 :]:
        if not word.strip("|&;<>()"):
            break
        flags += recorded if word == "{flags}" else [word]
    flags = harmless_flags(flags, drop_inputs=True)
    return (words[start], *(flag for flag in flags if "{in}" not in flag and flag != "-emit-llvm"))


def version_of(launcher: Launcher, build: Build) -> str | None:
    """Return the version of a Build's compiler, or of each known compiler in a command, or None."""
    if not build.system.is_template:
        return build.system.version
    versions = []
    for word in dict.fromkeys(_words_of(build.system)):
        if _DRIVER.fullmatch(word) or _LLVM_TOOL.fullmatch(word):
            with scratch_folder() as (_, environment):
                directory = Path(build.system.home or build.workload.directory)
                outcome = launcher.run([word, "--version"], directory, environment, _VERSION_SECONDS)
            if outcome.status == "ok" and (line := _VERSION_LINE.search(outcome.output)):
                versions.append(line[0].strip())
    return "; ".join(dict.fromkeys(versions)) or build.system.version


def _words_of(system: System) -> list[str]:
    """Return the words of a system's command, with a shell script among them split into its own."""
    words: list[str] = []
    for place, word in enumerate(system.words):
        words += _script_words(word) if awaits_script(system.words[:place]) else [word]
    return words


def _script_words(script: str) -> list[str]:
    """Return the words and the operators of a shell script, or [] if its quotes do not close."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        return list(lexer)
    return []

"""Call LLVM's opt and llc as compilers, and read the bitcode that a command writes."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from optstat.code.containers.marks import BITCODE_MAGICS
from optstat.code.textual.bitcode import text_of_bitcode
from optstat.measure.compilers.families import FAMILIES
from optstat.measure.compilers.systems import System
from optstat.measure.compilers.user_paths import with_absolute_paths
from optstat.model.errors import OptstatError

_LLVM_VERSION = re.compile(r"(?m)^ *(.*\bLLVM version \d.*)")
# optstat chooses the output's place and form itself, and these options would do so again.
_OUTPUT_OPTION = re.compile(r"--?(S|o=.*|filetype=obj|disable-output|f)", re.DOTALL)


def as_ir_tool(system: System, ask: Callable[[str], str]) -> System:
    """Return `system` with its family, version and options filled in if it runs opt or llc, else unchanged.

    `ask` runs the system's program with one flag and returns what it prints. All of LLVM's tools print the
    same for --version, so --help tells them apart, under any name and behind any wrapper.
    """
    if system.family.name is not None or not (version := _LLVM_VERSION.search(ask("--version"))):
        return system
    overview = ask("--help")
    family = next((each for each in FAMILIES if each.help_text and each.help_text in overview), None)
    if family is None:
        return system
    return replace(system, family=family, version=version[1], flags=_options_of(system))


def _options_of(system: System) -> tuple[str, ...]:
    """Return the options in the command of a system that runs opt or llc, each as one word.

    They are taken from the command as it was typed, since the rules for a C compiler's flags drop some, such
    as `-optimize-regalloc`. Raise OptstatError if one asks for output that cannot be measured.
    """
    options: list[str] = []
    words = with_absolute_paths(shlex.split(system.command))
    has_added_env = system.words[0] == "env" and words[0] != "env"
    for word in words[len(system.words) - (1 if has_added_env else 0) :]:
        is_value = options and not word.startswith(("-", "@")) and "=" not in options[-1]
        options.append(f"{options.pop()}={word}" if is_value else word)
    options = [option for option in options if not _OUTPUT_OPTION.fullmatch(option)]
    if other := next((option for option in options if option.lstrip("-").startswith("filetype=")), None):
        raise OptstatError(f"--with {system.name}: optstat measures object files, so leave out {other}")
    return tuple(options)


def readable_output(system: System, output: bytes) -> bytes:
    """Return the bytes that a system's compile wrote, with bitcode turned into textual IR.

    Bitcode stays as it is if a driver wrote it without `-emit-llvm`, since it is then meant for link-time
    optimisation. Raise OptstatError if the bitcode cannot be read.
    """
    is_wanted = system.is_template or system.family.writes_ir or "-emit-llvm" in system.flags
    if not (is_wanted and output.startswith(BITCODE_MAGICS)):
        return output
    return text_of_bitcode(memoryview(output), _programs_in(system)).encode()


def _programs_in(system: System) -> list[str]:
    """Return the paths of the programs that a system's command names, the last of a pipeline first."""
    lexer = shlex.shlex(system.command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(system.words)
    with suppress(ValueError):
        words += list(lexer)
    return [path for word in reversed(words) if (path := shutil.which(os.path.expanduser(word)))]

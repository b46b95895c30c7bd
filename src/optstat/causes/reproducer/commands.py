"""Make the commands that compile a reproducer's one file in any folder, away from the project."""

import os
import re
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import replace
from enum import Enum
from pathlib import Path

from optstat.causes.rebuild.recompiling import Build
from optstat.measure.compilers.corpus import Workload
from optstat.measure.compilers.flags import with_their_values
from optstat.measure.compilers.scripts import awaits_script
from optstat.measure.compilers.user_paths import script_with_absolute_paths, with_absolute_paths

SIDES = ("base", "head")  # what a reproducer calls the two sides, whatever the systems' names are

# A text that holds the project's headers has no use for these flags. Each is matched with its value.
_FOR_PROJECT = re.compile(
    r"""-I.* | -(iquote|include|imacros).* | --include.* | -x.* | -Xclang\ -(include(-pch)?|fno-pch-\w+)
    | -f(file|macro|debug|profile|coverage)-(prefix-map|compilation-dir)=.* | -pedantic.* | -fpch-.*
    | -f(no-)?(color-diagnostics|diagnostics-color.*) | -W(?![alp],|no-).* | -Wl,.* | -[Ll]\ ?(?!oad).*""",
    re.VERBOSE | re.DOTALL,
)
# These flags matter until the system's headers are in the text too.
_FOR_HEADERS = re.compile(
    r"-[DU].* | -(isystem|idirafter|isysroot|nostdinc|Xpreprocessor).* | --sysroot.* | -Wp,.*",
    re.VERBOSE | re.DOTALL,
)
_PATH_IN_WORD = re.compile(r"(?:^|[=,@])(/[^=,]*)")


class Headers(Enum):
    """A Headers says which headers a file has in it. Its value has the patterns of the flags that can go."""

    NONE = ()
    OWN = (_FOR_PROJECT,)
    ALL = (_FOR_PROJECT, _FOR_HEADERS)


def output_name(build: Build, side: str) -> str:
    """Return the name of the file that the command of `side` writes, such as `base.o`."""
    return f"{side}.ll" if build.system.family.writes_ir else f"{side}.o"


def standalone_command(
    build: Build, side: str, file: str, headers: Headers, extra: Sequence[str] = ()
) -> list[str]:
    """Return the command with which `build` compiles `file`, in the current folder, to the output of `side`.

    The flags that served only to find and configure the `headers` in the file are left out. `extra` flags
    come last.
    """
    system, directory = build.system, build.workload.directory
    with chdir(directory):
        recorded = with_absolute_paths(_needed(build.workload.flags, headers), is_driver=True)
    words = system.words
    if system.home:  # A script would change to that folder, where `file` is not.
        with chdir(system.home):
            words = tuple(
                script_with_absolute_paths(word) if awaits_script(words[:place]) else word
                for place, word in enumerate(words)
            )
    system = replace(system, words=words, flags=tuple(_needed(system.flags, headers)), home="")
    workload = Workload(file, Path(file), file, directory, tuple(recorded))
    return system.compile_command(workload, Path(output_name(build, side)), extra)


def files_named_by(command: Sequence[str]) -> list[str]:
    """Return the files and folders of this machine that the options in a command name, such as a profile."""
    start = next((place for place, word in enumerate(command) if word.startswith("-")), len(command))
    paths = (path for word in command[start:] for path in _PATH_IN_WORD.findall(word))
    return [path for path in paths if path != os.sep and os.path.exists(path)]


def _needed(flags: Sequence[str], headers: Headers) -> list[str]:
    """Return those of the `flags` that still matter to a file that has the `headers` in it."""
    kept: list[str] = []
    is_value = False
    for flag in with_their_values(flags):
        is_spent = any(pattern.fullmatch(" ".join(flag)) for pattern in headers.value)
        if not (is_spent or is_value):
            kept += flag
        is_value = is_spent and flag[0] == "-Xclang" and "include" in flag[1]  # Its file has its own -Xclang.
    return kept

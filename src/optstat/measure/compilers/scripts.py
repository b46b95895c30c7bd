"""Keep a shell script in a `--with` command from hiding a failure, or from mixing up the modules."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

_SHELLS = ("sh", "bash", "dash", "zsh")
_INNER_SHELL = re.compile(rf"(?<![\w/.-])(?:[\w/.-]*/)?(?:{'|'.join(_SHELLS)})(?=(?:\s+-\w+)*\s+-\w*c\s)")
# A script that starts with one of these names no program there.
_OF_THE_SHELL = re.compile(r"[({]|(if|for|case|while|cd|export|unset|set|ulimit|umask|trap|exec|source|\.)$")
_WRITTEN_FILE = re.compile(r"""(?:(?<!\S)-o[ =]|>)\s*["']?([^\s"'|&;<>()]+)""")
# LLVM and gcc announce a crash with these lines.
_CRASH = re.compile(
    r"(?m)^(PLEASE submit a bug report|Stack dump:$|LLVM ERROR: |\S+: internal compiler error: ).*"
)
# These are a tool's own error, and the shell's note on a program that it could not run or that was killed.
_ERROR = re.compile(
    r"""(?m)^([^\s"'(]+:\ ((?!warning|note|remark)[^\s"'(]+:\ )?
        ((fatal\ )?error:\ | Unknown\ command\ line\ argument)
    | \S+:\ (line\ )?\d+:\ \S+:\ (command\ )?not\ found$
    | (\S+:\ line\ \d+:\ +\d+\ )?(Segmentation\ fault|Aborted|Illegal\ instruction|Bus\ error|Killed)\b).*""",
    re.VERBOSE,
)


def awaits_script(words: Sequence[str]) -> bool:
    """Return whether the start of a command ends like `sh -c`, so that the next word is a shell script."""
    return bool(words and re.fullmatch(r"-\w*c", words[-1])) and any(
        Path(word).name in _SHELLS for word in words[:-1]
    )


def starts_with_shell_syntax(word: str) -> bool:
    """Return whether the first word of a script is the shell's own, as `(cat` and `ulimit` are."""
    return _OF_THE_SHELL.match(word) is not None


def with_strict_shell(words: Sequence[str], script: str) -> list[str]:
    """Return the start of a command, such as `sh -c`, changed so that `script` stops at its first failure."""
    shell = next(index for index in reversed(range(len(words))) if Path(words[index]).name in _SHELLS)
    return [*words[:shell], *_strict_shell(words[shell], script), *words[shell + 1 :]]


def with_strict_inner_shells(script: str) -> str:
    """Return `script` with each `sh -c` in it made to stop at its first failure too."""
    return _INNER_SHELL.sub(lambda shell: shlex.join(_strict_shell(shell[0], script)), script)


def _strict_shell(shell: str, script: str) -> list[str]:
    """Return a shell and the options with which `script` fails as soon as any of its commands fails.

    `shell` is the program that the user chose. If the script has a pipe, bash replaces a shell that may lack
    the option `pipefail`.
    """
    if "|" not in script:
        return [shell, "-e"]
    if Path(shell).name in ("sh", "dash") and shutil.which("bash"):
        shell = "bash"
    return [shell, "-e", "-o", "pipefail"]


def hidden_failure(command: str, printed: str) -> str | None:
    """Return the line of `printed` which shows that a part of `command` failed, although its status was 0.

    No option of a shell reaches into a script file, into `<(…)` or to the left of `&&`. An error counts only
    in a command with {in}, and nothing counts in one that allows for a failure with `||`. Return None if
    there is no such line.
    """
    if "||" in command:
        return None
    sign = _CRASH.search(printed) or (_ERROR.search(printed) if "{in}" in command else None)
    return sign[0] if sign else None


def shared_files(command: str) -> list[str]:
    """Return the files that `command` writes and names again, and whose names are the same for each module.

    An example is `t.bc` in `opt {in} -o t.bc && llc t.bc -o {out}`.
    """
    return [
        file
        for file in dict.fromkeys(_WRITTEN_FILE.findall(command))
        if not (re.search(r"\{(in|out)\}|[$`]", file) or file.startswith(("/dev/", "-")))
        and len(re.findall(rf"(?<![\w.-]){re.escape(file)}(?![\w.-])", command))
        > _WRITTEN_FILE.findall(command).count(file)
    ]

"""Make the relative paths in a `--with` command absolute, since compiles run in the build's directories."""

import os
import re
import shlex
from collections.abc import Sequence

from optstat.measure.compilers.splitting import split_words

# The values of these options are paths, even if nothing is there yet or the value is only a prefix.
_PATH_OPTION = re.compile(
    r"""-[BILF] | -i(system|quote|dirafter|sysroot|prefix|framework) | --?(sysroot|resource-dir)=?
    | --(gcc-toolchain|gcc-install-dir|cuda-path|rocm-path|prefix)=
    | -f(profile-(use|dir|instr-use|sample-use)|auto-profile|prebuilt-module-path)=""",
    re.VERBOSE,
)
# The values of these options are paths if they exist, and are otherwise searched for by the compiler.
_FILE_OPTION = re.compile(r"--?(include|imacros|include-pch|specs|config|load|load-pass-plugin|ccbin)=?")
# The values of these options are never paths to open.
_TEXT_OPTION = re.compile(r"-[DUx]|-f\w+-prefix-map=|-f\w+-compilation-dir=|-frandom-seed=")
_PATH_VARIABLE = re.compile(r"\w*(PATH|_DIR|PREFIX|ROOT|HOME)")
_SCRIPT_TOKEN = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s|&;<>()'"\\])+""", re.DOTALL)


def with_absolute_paths(words: Sequence[str]) -> list[str]:
    """Return the words of a command with each path that is relative to the current directory made absolute.

    A path is the value of an option that takes one, such as `-Bdir`. Any other word, or part of a word after
    `=` or `,`, is a path if it has a slash or a dot and names something that exists.
    """
    return [_absolute_word(word, before) for before, word in zip(["", *words], words, strict=False)]


def script_with_absolute_paths(script: str) -> str:
    """Return a shell script with each path that is relative to the current directory made absolute.

    That includes the files of redirections. A word that the shell would expand, as with `$` or `*`, stays.
    """
    before = ""

    def rewritten(token: re.Match[str]) -> str:
        """Return the matched word of the script, with an absolute path if it holds a relative one."""
        nonlocal before
        previous, before = before, token[0]
        if re.search(r"[$`*?\[{~#]", token[0]):
            return token[0]
        word = "".join(split_words(token[0], script))
        is_redirected = script[: token.start()].rstrip().endswith((">", "<"))
        absolute = _absolute(word) if is_redirected else _absolute_word(word, previous)
        if absolute == word:
            return token[0]
        variable = re.match(r"(\w+=)?", absolute)
        assert variable
        return variable[0] + shlex.quote(absolute[variable.end() :])

    return _SCRIPT_TOKEN.sub(rewritten, script)


def _absolute_word(word: str, before: str) -> str:
    """Return one word of a command with any relative path in it made absolute. `before` is the prior word."""
    if _TEXT_OPTION.fullmatch(before) or _TEXT_OPTION.match(word) or "{" in word:
        return word
    if not word.startswith("-"):
        if _PATH_OPTION.fullmatch(before) or (_FILE_OPTION.fullmatch(before) and os.path.exists(word)):
            return _absolute(word)
        if setting := re.fullmatch(r"(\w+)=(.*)", word):
            change = _absolute if _PATH_VARIABLE.fullmatch(setting[1]) else _absolute_if_found
            return f"{setting[1]}={':'.join(map(change, setting[2].split(':')))}"
        if word.startswith("@") and os.path.isfile(word[1:]):
            return f"@{_absolute(word[1:])}"
        return _absolute_if_found(word)
    if word.startswith(("-Wp,", "-Wa,", "-Wl,")):
        return ",".join(with_absolute_paths(word.split(",")))
    # `-I-` is an option of its own, and `-I=dir` lies in the sysroot.
    if (option := _PATH_OPTION.match(word)) and not word[option.end() :].startswith(("-", "=")):
        return option[0] + _absolute(word[option.end() :])
    name, equals, value = word.rpartition("=")
    if not equals:
        return word
    if _FILE_OPTION.fullmatch(name) and os.path.exists(value):
        return f"{name}={_absolute(value)}"
    return f"{name}={','.join(map(_absolute_if_found, value.split(',')))}"


def _absolute_if_found(text: str) -> str:
    """Return `text` as an absolute path if it has a slash or a dot and exists, and otherwise unchanged."""
    looks_like_path = os.sep in text or "." in text
    return _absolute(text) if looks_like_path and os.path.exists(os.path.expanduser(text)) else text


def _absolute(path: str) -> str:
    """Return `path` from the root, keeping a slash at its end. "" and paths that start with `$` stay."""
    if not path or path.startswith("$"):
        return path
    return os.path.join(os.getcwd(), os.path.expanduser(path).removeprefix("./"))

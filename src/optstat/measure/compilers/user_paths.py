"""Make the relative paths in a `--with` command absolute, since compiles run in the build's directories."""

import os
import re
import shlex
from collections.abc import Sequence

from optstat.measure.compilers.splitting import split_words

# To a compiler driver, the values of these options are paths even if nothing is there, as with a prefix.
_PATH_OPTION = re.compile(
    r"""-B(?!(?:static|dynamic)$|symbolic) | -I | -i(system|quote|dirafter|sysroot|prefix)
    | --?(sysroot|resource-dir)=? | --(gcc-toolchain|gcc-install-dir|cuda-path|rocm-path)=
    | -f(profile-(use|dir|instr-use|sample-use)|auto-profile|prebuilt-module-path)=""",
    re.VERBOSE,
)
# The values of these options are paths if they exist. Otherwise they are searched for, or are no paths.
_FILE_OPTION = re.compile(
    r"-[LF]|--?(include-pch|include|imacros|iframework|specs|config|load-pass-plugin|load|ccbin)=?"
)
# The values of these options are never paths to open.
_TEXT_OPTION = re.compile(r"-[DUx]|-f\w+-prefix-map=|-f\w+-compilation-dir=|-frandom-seed=")
_PATH_VARIABLE = re.compile(r"\w*(PATH|_DIR|PREFIX|ROOT|HOME)")
_SCRIPT_TOKEN = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s|&;<>()'"\\])+""", re.DOTALL)


def with_absolute_paths(words: Sequence[str], *, is_driver: bool = False) -> list[str]:
    """Return a command's words with each path that is relative to the current directory made absolute.

    The value of an option such as `-Bdir` is a path if it exists. With `is_driver`, the words are known to be
    a compiler's flags, and such a value need not exist. Any other word, or part of a word after `=` or `,`,
    is a path if it has a slash or a dot and exists.
    """
    return [
        _absolute_word(word, before, is_driver) for before, word in zip(["", *words], words, strict=False)
    ]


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
        absolute = _absolute(word) if is_redirected else _absolute_word(word, previous, is_driver=False)
        if absolute == word:
            return token[0]
        variable = re.match(r"(\w+=)?", absolute)
        assert variable
        return variable[0] + shlex.quote(absolute[variable.end() :])

    return _SCRIPT_TOKEN.sub(rewritten, script)


def _absolute_word(word: str, before: str, is_driver: bool) -> str:
    """Return one word of a command with any relative path in it made absolute.

    `before` is the word in front of it. With `is_driver`, the value of an option such as `-B` need not exist.
    """
    if _TEXT_OPTION.fullmatch(before) or _TEXT_OPTION.match(word) or "{" in word:
        return word
    for options, must_exist in ((_PATH_OPTION, not is_driver), (_FILE_OPTION, True)):
        option = options.match(word)
        value = word[option.end() :] if option else word if options.fullmatch(before) else ""
        # `-I-` is an option of its own, and `-I=dir` lies in the sysroot.
        if value and value[0] not in "-=" and (not must_exist or os.path.exists(value)):
            return word.removesuffix(value) + _absolute(value)
    if not word.startswith("-"):
        if setting := re.fullmatch(r"(\w+)=(.*)", word):
            change = _absolute if _PATH_VARIABLE.fullmatch(setting[1]) else _absolute_if_found
            return f"{setting[1]}={':'.join(map(change, setting[2].split(':')))}"
        if word.startswith("@") and os.path.isfile(word[1:]):
            return f"@{_absolute(word[1:])}"
        return _absolute_if_found(word)
    if word.startswith(("-Wp,", "-Wa,", "-Wl,")):
        return ",".join(with_absolute_paths(word.split(",")))
    name, equals, value = word.rpartition("=")
    if not equals:
        return word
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

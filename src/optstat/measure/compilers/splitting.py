"""Split command lines and response files into words, as shells and compilers do."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from optstat.model.errors import OptstatError

# A word is a run of quoted texts, escaped characters and plain characters.
_SHELL_PIECE = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_SHELL_WORD = re.compile(rf"""(?:{_SHELL_PIECE}|[^ \t\r\n'"\\]+)+|(?P<stray>['"\\])""", re.DOTALL)
_SHELL_QUOTING = re.compile(_SHELL_PIECE, re.DOTALL)
# In a response file, a backslash escapes any character, and a quote may stay open until the end.
_RESPONSE_PIECE = r"""'((?:\\.|[^'])*)'?|"((?:\\.|[^"])*)"?|(\\.)"""
_RESPONSE_WORD = re.compile(rf"(?:{_RESPONSE_PIECE}|\S)+", re.DOTALL | re.ASCII)
_RESPONSE_QUOTING = re.compile(_RESPONSE_PIECE, re.DOTALL)
_MAY_BE_GCC = re.compile(r"(.*-)?(g?cc|[gc]\+\+)(-[\d.]+)?")
_MOST_RESPONSE_FILES = 200
_PROBE_SECONDS = 10


def split_words(text: str, place: object) -> list[str]:
    """Split text into words as a POSIX shell does, but expand nothing.

    An unclosed quote raises OptstatError. Its message starts with `place`, which says where the text came
    from.
    """
    words = []
    for match in _SHELL_WORD.finditer(text):
        if match["stray"]:
            problem = "no escaped character" if match["stray"] == "\\" else "no closing quotation"
            raise OptstatError(f"{place}: {problem}")
        if match[0].replace("\\\n", ""):
            words.append(_SHELL_QUOTING.sub(_without_shell_quoting, match[0]))
    return words


def _without_shell_quoting(match: re.Match[str]) -> str:
    """Return the text that a shell reads from the matched quoted string or backslash escape."""
    piece = match[0]
    if piece[0] == "'":
        return piece[1:-1]
    if piece[0] == '"':
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", piece[1:-1])
    return piece[1].replace("\n", "")


def expand_response_files(words: Sequence[str], directory: Path, compiler: str) -> list[str]:
    """Return the words of a command with each `@FILE` replaced by the words in that file.

    Paths are relative to `directory`. A word after @ that names no file stays as it is, as it does for
    compilers. `compiler` is the program that the command calls. Its rules for backslashes apply.
    """
    expanded, waiting, count = [], list(reversed(words)), 0
    while waiting:
        word = waiting.pop()
        if not word.startswith("@") or not os.path.isfile(path := directory / word[1:]):
            expanded.append(word)
        elif (count := count + 1) > _MOST_RESPONSE_FILES:
            raise OptstatError(f"{path}: response files include each other more than {count - 1} times")
        else:
            waiting += reversed(_words_of_response_file(path, directory, compiler))
    return expanded


def _words_of_response_file(path: Path, directory: Path, compiler: str) -> list[str]:
    """Return the words that the program `compiler`, run in `directory`, reads from a response file."""
    content = path.read_bytes()
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = content.decode("utf-16", errors="replace")
    else:
        text = content.decode("utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise OptstatError(f"{path}: holds a NUL character, so it is no response file")
    words = [
        _RESPONSE_QUOTING.sub(lambda piece: re.sub(r"(?s)\\(.)", r"\1", piece[piece.lastindex or 0]), word[0])
        for word in _RESPONSE_WORD.finditer(text)
    ]
    if "\\" not in text:
        return words
    try:
        shell_words = split_words(text, path)
    except OptstatError:
        return words
    program = str(directory / compiler) if os.sep in compiler else compiler
    return shell_words if shell_words != words and _splits_like_a_shell(program) else words


@cache
def _splits_like_a_shell(compiler: str) -> bool:
    """Ask the program `compiler` whether it keeps a backslash in single quotes in a response file.

    Recent releases of gcc do, while older ones and clang do not. The result is False if the program is not
    named like gcc, or cannot be run.
    """
    if not _MAY_BE_GCC.fullmatch(os.path.basename(compiler)) or not shutil.which(compiler):
        return False
    with tempfile.NamedTemporaryFile("w", suffix=".rsp") as probe:
        probe.write(r"'-print-file-name=kept\here'")
        probe.flush()
        try:
            answer = subprocess.run(
                [compiler, f"@{probe.name}"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            return False
    return rb"kept\here" in answer.stdout

"""The `console` blocks of the manual: commands after a `$`, each with an excerpt of what it prints.

The conventions are those that docs/tutorial.md explains to its readers:

- `...` as a line stands for any lines, and at the end of a line for the rest of it and any lines after it.
- After `# figures vary`, any figure may stand for another, and lines may be spaced and wrapped otherwise.
- After a comment such as `# with gcc 12`, the excerpt is exact on a machine that has that compiler.
- Lines that start with `warning:` or `stored` are those of standard error.
"""

import platform
import re
from dataclasses import dataclass

from support import sh

VARIES = "figures vary"
_COMPILERS = {
    "with gcc 12": ("gcc", r"Debian 12\."),
    "with clang 14": ("clang", r"Debian clang version 14\."),
    "with LLVM 14": ("opt", r"Debian LLVM version 14\."),
}
# Digits inside a word, such as a commit's id or `v1.0`, are no figure.
_FIGURE = r"(?<![\w.])[-+<±]?\d+(?:[,.]\d+)*(?:%| (?:[nµm]?s|B|[KM]iB))?(?!\w)"
_OF_STANDARD_ERROR = ("warning: ", "stored ")


@dataclass(frozen=True)
class Transcript:
    """A Transcript is one command, the comment that follows it, and the lines that the manual shows below it."""

    command: str
    comment: str
    shown: tuple[str, ...]

    def can_be_compared(self):
        """Return whether this machine has the compiler that the excerpt holds for, if it names one."""
        if self.comment in ("", VARIES):
            return True
        program, version = _COMPILERS[self.comment]
        return platform.machine() == "x86_64" and bool(re.search(version, sh(f"{program} --version")))

    def is_excerpt_of(self, out, err=""):
        """Return whether the command's standard output and standard error bear out all that is shown."""
        notes = [line for line in self.shown if line.startswith(_OF_STANDARD_ERROR)]
        lines = [line for line in self.shown if line not in notes]
        return (not lines or self._fit(lines, out)) and all(
            self._fit(["...", note, "..."], err) for note in notes
        )

    def _fit(self, lines, text):
        varies = self.comment == VARIES
        pattern = r"\s*" if varies else ""
        for line in lines:
            words, is_cut = line.removesuffix("..."), line.split()[-1:] == ["..."]
            if words.strip() or not (is_cut or varies):
                pattern += _with_any_figures(words) if varies else re.escape(words) + "\n" * (not is_cut)
            if is_cut:
                pattern += r"(?s:.*?)(?<![^\n])" + r"\s*" * varies
        return bool(re.fullmatch(pattern, text))


def _with_any_figures(line):
    pieces = (
        r"\s+".join(map(re.escape, piece.split(" "))) for piece in re.split(_FIGURE, " ".join(line.split()))
    )
    return _FIGURE.join(pieces) + r"\s+"


def transcripts(markdown):
    """Return the Transcripts of a page, in order."""
    found = []
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", markdown):
        before, *entries = re.split(r"(?m)^\$ ", block)
        assert not before, f"output without a command: {before}"
        for entry in entries:
            line, *shown = re.sub(
                r"\A(?:.*\\\n)+", lambda head: head[0].replace("\\\n", ""), entry
            ).splitlines()
            command, _, comment = line.partition("  # ")
            found.append(Transcript(" ".join(command.split()), comment, tuple(shown)))
    return found

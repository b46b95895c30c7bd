"""Remove the flags that would fail a compile under another compiler, and find the one that did."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from optstat.measure.compilers.flags import with_their_values

_MAKES_ERRORS = re.compile(r"--?Werror.*|--?pedantic-errors|--fatal-warnings")
# -Wwrite-strings changes the type of C's string literals, and -Wp, -Wa and -Wl are no warnings.
_WARNS = re.compile(r"-W(?!no-[^=]*$|write-strings$|[pal],).*")
# These flags choose how messages look, and each compiler has its own.
_STYLES_MESSAGES = re.compile(
    r"""-f(no-)?(diagnostics-.* | (color|caret)-diagnostics | ansi-escape-codes
    | (error|macro-backtrace|template-backtrace|constexpr-backtrace)-limit=.* | max-errors=.*
    | show-(column|source-location) | concepts-diagnostics-depth=.*
    | spell-checking | elide-type | analyzer.*)
    | -Qunused-arguments | --(no-)?system-header-prefix=.* | --warning-suppression-mappings=.*""",
    re.VERBOSE,
)
_REFUSAL = re.compile(r"(?im)^(?!.*warning: ).*\b(?:unknown|unrecogni[sz]ed|(?:un|not )supported)[^;\n]*")
_QUOTED = re.compile("['\u2018]([^'\u2019]+)['\u2019]")


def without_errors_for_warnings(flags: Sequence[str]) -> tuple[str, ...]:
    """Return compiler flags without those that turn warnings into errors, such as `-Werror`."""
    kept: list[str] = []
    for flag in with_their_values(flags):
        if flag[0] == "-Xcompiler" or flag[0].startswith("-Xcompiler="):  # nvcc's list for the host compiler
            items = [item for item in flag[-1].removeprefix("-Xcompiler=").split(",") if item]
            others = [item for item in items if not _MAKES_ERRORS.fullmatch(item)]
            if others:
                kept += flag if others == items else ("-Xcompiler", ",".join(others))
        elif flag[0].startswith(("-Wp,", "-Wa,")):
            tool, *items = flag[0].split(",")
            if others := [item for item in items if not _MAKES_ERRORS.fullmatch(item)]:
                kept.append(",".join([tool, *others]))
        elif not _MAKES_ERRORS.fullmatch(flag[-1] if flag[0].startswith("-X") else flag[0]):
            kept += flag
    return tuple(kept)


def without_warnings(flags: Sequence[str]) -> tuple[str, ...]:
    """Return compiler flags without those that switch warnings on or style them.

    gcc refuses such a flag if it does not know it. Flags that switch a warning off stay, since no compiler
    refuses them and some allow code that is an error by default. `-Wno-error=X` becomes `-Wno-X`.
    """
    kept: list[str] = []
    for flag in with_their_values(without_errors_for_warnings(flags)):
        option = flag[1] if flag[0] == "-Xclang" else flag[0]
        option = option.replace("-Wno-error=", "-Wno-").removesuffix("=")
        if _WARNS.fullmatch(option) or _STYLES_MESSAGES.fullmatch(option):
            continue
        kept += (option,) if option.startswith("-Wno-") else flag
    return tuple(kept)


def is_matched(flag: Sequence[str], pattern: str) -> bool:
    """Return whether a shell-style `pattern` matches a flag, given as its words, as in `("--param", "x=1")`.

    The pattern may match the first word, or all the words with spaces between them. It may also match the
    option that a flag such as `-mllvm` or `-Xclang` passes on.
    """
    spellings = [flag[0], " ".join(flag), *(word for word in flag[1:] if word.startswith("-"))]
    return any(fnmatchcase(spelling, pattern) for spelling in spellings)


def without_matches(flags: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Return compiler flags without those that one of the shell-style `patterns` matches, or their values."""
    return tuple(
        word
        for flag in with_their_values(flags)
        if not any(is_matched(flag, pattern) for pattern in patterns)
        for word in flag
    )


def refused_flags(message: str, flags: Sequence[str]) -> list[str]:
    """Return those of `flags` that a compiler's error `message` calls unknown or unsupported.

    A flag that has its value in a second word is returned as one text. Return [] if the message names none.
    """
    named = {name for line in _REFUSAL.findall(message) for name in _QUOTED.findall(line)}
    return [" ".join(flag) for flag in with_their_values(flags) if named & _names_in_errors(flag)]


def _names_in_errors(flag: Sequence[str]) -> set[str]:
    """Return the texts by which a compiler's error may quote a flag, given as its words.

    For `-fsanitize=x` these are the flag itself, `-fsanitize=`, `fsanitize=` and `x`.
    """
    names = {"=".join(flag), *(word for word in flag if word.startswith("-"))}
    if flag[0].startswith(("-Wp,", "-Wa,")):
        names |= set(flag[0].split(",")[1:])
    option, equals, value = flag[0].partition("=")
    if equals and option.startswith(("-f", "-m")):
        names |= {f"{option}=", f"{option[1:]}=", value}
    return names

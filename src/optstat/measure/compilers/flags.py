"""Make a recorded compile command safe to run again: no flag may write into the user's tree."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from optstat.model.errors import OptstatError

SOURCE_SUFFIXES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".cu", ".ll", ".bc")
ASSEMBLY_SUFFIXES = (".s", ".S", ".sx")
_INPUT_SUFFIXES = (*SOURCE_SUFFIXES, *ASSEMBLY_SUFFIXES, ".i", ".ii", ".m", ".mm", ".o", ".a", ".so")

# These flags name an output in the next word, which is dropped with them.
_DROPPED_WITH_VALUE = {
    *("-o", "--output", "-MF", "-MT", "-MQ", "-MJ", "-dependency-file", "-dependency-dot", "-aux-info"),
    *("-dumpdir", "-dumpbase", "-dumpbase-ext", "--serialize-diagnostics", "-serialize-diagnostics"),
    *("-index-store-path", "-gen-cdb-fragment-path", "-module-dependency-dir"),
    *("--keep-dir", "-keep-dir", "--output-file", "--dependency-output", "--dependency-target-name"),
}
# These flags choose another action than compiling, or write a file, and are one word each.
_DROPPED = re.compile(
    r"""-[cSE] | -- | -fsyntax-only | -M(M?D?|P|G|V) | -M[FTQJ].+ | -o(?!bj|pt-|rder).+ | --output=.*
    | --(write-)?(user-)?dependencies | --?save-(temps|stats)(=.*)? | -sys-header-deps
    | -aux-info=.* | --?time=.* | --?keep(-dir=.*)? | --compile | --generate-\w*-?dependencies.*
    | -f(dump-|time-trace|opt-info|deps-|module-output|crash-diagnostics|proc-stat-report).*
    | -fdiagnostics-(add|set)-output=.*
    | -f(optimization-record-file|profile-note|stack-usage|callgraph-info|thin-link-bitcode)=.*
    | -fdiagnostics-format=.*-file | -fmodules-cache-path=.* | -stats-file=.*""",
    re.VERBOSE | re.DOTALL,
)
# These flags have their value in the next word, which must not be taken for an input or another flag.
_KEPT_WITH_VALUE = {
    *("-I", "-D", "-U", "-L", "-x", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot"),
    *("-include-pch", "-target", "-arch", "-mllvm", "-Xlinker", "-Xassembler", "--param", "--sysroot"),
    *("-Xptxas", "-Xcompiler", "-ccbin"),
}
# These flags pass the next word on to a part of the compiler.
_FORWARDERS = ("-Xclang", "-Xpreprocessor")
# In -Wp,-MD,file and -Wa,--MD,file the file is the next item.
_WRITERS_IN_LISTS = {"-Wp": {"-MD", "-MMD", "-MF", "-MT", "-MQ"}, "-Wa": {"--MD", "-o"}}
_MOST_RESPONSE_FILES = 200


def expand_response_files(words: Sequence[str], directory: Path) -> list[str]:
    """Return the words of a command with each `@FILE` replaced by the words in that file.

    Paths are relative to `directory`. A word after @ that names no file stays as it is, as it does for
    compilers.
    """
    expanded, waiting, count = [], list(reversed(words)), 0
    while waiting:
        word = waiting.pop()
        if not word.startswith("@") or not (path := directory / word[1:]).is_file():
            expanded.append(word)
        elif (count := count + 1) > _MOST_RESPONSE_FILES:
            raise OptstatError(f"{path}: response files include each other more than {count - 1} times")
        else:
            waiting += reversed(
                split_words(path.read_text(encoding="utf-8-sig", errors="surrogateescape"), path)
            )
    return expanded


def split_words(text: str, place: object) -> list[str]:
    """Split text into words as a shell does.

    An unclosed quote raises OptstatError. Its message starts with `place`, which says where the text came
    from.
    """
    try:
        return shlex.split(text)
    except ValueError as error:
        raise OptstatError(f"{place}: {str(error).lower()}") from None


def harmless_flags(words: Sequence[str], *, drop_inputs: bool) -> list[str]:
    """Return a compile command's `words` without flags that pick an action (`-c`) or write a file (`-o`).

    With `drop_inputs`, the file names of sources, objects and libraries are left out too.
    """
    kept: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word in _DROPPED_WITH_VALUE:
            next(remaining, None)
        elif word in _FORWARDERS:
            inner = next(remaining, "")
            if inner in _DROPPED_WITH_VALUE or inner in _WRITERS_IN_LISTS["-Wp"]:
                next(remaining, None)  # the forwarder before the flag's value
                next(remaining, None)  # the value
            elif not _DROPPED.fullmatch(inner):
                kept += [word, inner]
        elif word in _KEPT_WITH_VALUE:
            kept += [word, next(remaining, "")]
        elif word.startswith(("-Wp,", "-Wa,")):
            kept += _harmless_list(word)
        elif not _DROPPED.fullmatch(word):
            is_input = not word.startswith("-") and word.endswith(_INPUT_SUFFIXES)
            if not (is_input and drop_inputs):
                kept.append(word)
    return kept


def with_their_values(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Group words into flags, so that `-I` and its folder, say, make up one tuple."""
    flags, remaining = list[tuple[str, ...]](), iter(words)
    for word in remaining:
        flags.append((word, next(remaining, "")) if word in (*_KEPT_WITH_VALUE, *_FORWARDERS) else (word,))
    return flags


def _harmless_list(word: str) -> list[str]:
    """Remove the options that write files from a comma-separated `-Wp,` or `-Wa,` flag.

    For example, `-Wp,-DX,-MD,a.d` gives `["-Wp,-DX"]`. Return [] if no option is left.
    """
    tool, *items = word.split(",")
    kept, remaining = [], iter(items)
    for item in remaining:
        if item in _WRITERS_IN_LISTS[tool]:
            next(remaining, None)
        elif not re.fullmatch(r"-M.*" if tool == "-Wp" else r"-a[a-z]*=.*|--MD=.*", item):
            kept.append(item)
    return [",".join([tool, *kept])] if kept else []

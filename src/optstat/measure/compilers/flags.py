"""Make a recorded compile command safe to run again: no flag may write into the user's tree."""

import re
from collections.abc import Sequence

INTERFACE_SUFFIXES = (".cppm", ".ccm", ".cxxm", ".ixx")  # of the interfaces of C++20 modules
SOURCE_SUFFIXES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", *INTERFACE_SUFFIXES, ".cu", ".ll", ".bc")
ASSEMBLY_SUFFIXES = (".s", ".S", ".sx")
_INPUT_SUFFIXES = (*SOURCE_SUFFIXES, *ASSEMBLY_SUFFIXES, ".i", ".ii", ".m", ".mm", ".o", ".a", ".so")

# These flags name an output in the next word, which is dropped with them.
_DROPPED_WITH_VALUE = {
    *("-o", "--output", "-MF", "-MT", "-MQ", "-MJ", "-dependency-file", "-dependency-dot", "-aux-info"),
    *("-dumpdir", "-dumpbase", "-dumpbase-ext", "--serialize-diagnostics", "-serialize-diagnostics"),
    *("-index-store-path", "-gen-cdb-fragment-path", "-module-dependency-dir"),
    *("-opt-record-file", "-split-dwarf-output", "-stack-usage-file", "-header-include-file"),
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
# These options of LLVM name an output after `=`, or in the next `-mllvm`.
_LLVM_WRITERS = re.compile(r"--?(info-output-file|pass-remarks-output|ir-dump-directory|print-on-crash-path)")
# nvcc's -Werror has one of these values in the next word, while that of gcc and clang has none.
_NVCC_WARNINGS = re.compile(r"[a-z]+(-[a-z]+)+(,[a-z-]+)*|reorder")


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
        elif word in ("-Xassembler", "-mllvm"):
            inner = next(remaining, "")
            if inner in _WRITERS_IN_LISTS["-Wa"] or _LLVM_WRITERS.fullmatch(inner):
                next(remaining, None)  # the same word again, before the file
                next(remaining, None)  # the file
            elif not _names_output(word, inner):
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
        if word in _KEPT_WITH_VALUE or word in _FORWARDERS:
            flags.append((word, next(remaining, "")))
        elif flags and flags[-1] in (("-Werror",), ("--Werror",)) and _NVCC_WARNINGS.fullmatch(word):
            flags[-1] += (word,)
        else:
            flags.append((word,))
    return flags


def output_named(words: Sequence[str]) -> str:
    """Return the file that `-o` names among the words of a compile command, or "" if there is no `-o`."""
    output, remaining = "", iter(words)
    for word in remaining:
        if word in ("-o", "--output"):
            output = next(remaining, "")
        elif word in _KEPT_WITH_VALUE or word in _FORWARDERS or word in _DROPPED_WITH_VALUE:
            next(remaining, None)
        elif joined := re.fullmatch(r"(?:-o(?!bj|pt-|rder)|--output=)(.+)", word):
            output = joined[1]
    return output


def _names_output(forwarder: str, option: str) -> bool:
    """Return whether a one-word `option` writes a file when a `forwarder` such as `-Wa` passes it on."""
    if forwarder == "-mllvm":
        return _LLVM_WRITERS.fullmatch(option.partition("=")[0]) is not None
    return re.fullmatch(r"-M.*" if forwarder == "-Wp" else r"-a[a-z]*=.*|--MD=.*", option) is not None


def _harmless_list(word: str) -> list[str]:
    """Remove the options that write files from a comma-separated `-Wp,` or `-Wa,` flag.

    For example, `-Wp,-DX,-MD,a.d` gives `["-Wp,-DX"]`. Return [] if no option is left.
    """
    tool, *items = word.split(",")
    kept, remaining = [], iter(items)
    for item in remaining:
        if item in _WRITERS_IN_LISTS[tool]:
            next(remaining, None)
        elif not _names_output(tool, item):
            kept.append(item)
    return [",".join([tool, *kept])] if kept else []

"""Read the remarks in which gcc and clang say what they optimised, from `-fsave-optimization-record`."""

import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from optstat.causes.rebuild.recompiling import CompileError
from optstat.code.functions.debug_names import is_same_function, own_name
from optstat.code.functions.names import demangled, split_name, without_brackets

# The kinds of remark, and how gcc's message for each begins.
_GCC_KINDS = {
    "inlining": r"Inlin(ed|ing) |not inlinable(?!.*body not available)",
    "vectorisation": r"(epilogue )?loop vectorized|loop versioned for vect",
    "block vectorisation": r"basic block (part )?vectorized",
    "unrolling": r"loop.* unrolled|applying unroll and jam",
    "unswitching": r"[Uu]nswitching ",
    "loop splitting": r"loop split|Loop \d+ distributed: split to [1-9]|versioned this loop|loops interch",
}
# Numbers of nodes, costs and temporaries differ from compile to compile, so they are cut from a message.
# So is what only some releases say, lest two releases seem to have done different things.
_GCC_DETAILS = re.compile(
    r"(?<=[\w)\]])/\d+| which now has time.*|(?<=nswitching loop).*"
    r"| \(header execution.*| and unroll factor \d+"
)
_GCC_GIVES_UP = "couldn't vectorize loop"

# The kind of remark that each of clang's passes makes.
_CLANG_KINDS = {
    "inline": "inlining",
    "always-inline": "inlining",
    "loop-vectorize": "vectorisation",
    "slp-vectorizer": "block vectorisation",
    "loop-unroll": "unrolling",
    "loop-unroll-and-jam": "unrolling",
    "regalloc": "spills",
}
# One YAML document, with its tag, its body, and the names of its pass and of the remark.
_CLANG_DOCUMENT = re.compile(
    r"^--- !(\w+)\n(Pass: +(\S+)\nName: +(\S+)\n.*?)^\.\.\.$", re.MULTILINE | re.DOTALL
)
_CLANG_DETAILS = re.compile(r"^loop not vectorized: |( with \(cost|( at callsite)| with cost ).*")
_CLANG_LOOP_KIND = re.compile(
    r"(?<=rolled )(epilogue|remainder|vectorized|scalar) (?=loop)"
)  # Only some releases say.
_CLANG_IGNORED = ("NoDefinition", "MissedDetails", "LoopSpillReloadCopies", "InterleavingNotBeneficial")


class Remark(NamedTuple):
    """A Remark is one statement of a compiler on an optimisation at one line of the source."""

    function: str
    kind: str
    is_done: bool  # false where the compiler says why it did not optimise
    file: str  # without its folder
    line: int
    message: str
    callee: str | None = None  # for inlining
    stack_moves: int = (
        0  # the spills and reloads that it counts, less those that are part of other instructions
    )


class Remarks:
    """A Remarks holds what a compiler said of one module, to be looked up by function or by line."""

    def __init__(self, remarks: Iterable[Remark]) -> None:
        self._by_function: dict[str, list[Remark]] = defaultdict(list)
        self._by_line: dict[tuple[str, int], list[Remark]] = defaultdict(list)
        for remark in remarks:
            self._by_function[own_name(remark.function)].append(remark)
            self._by_line[remark.file, remark.line].append(remark)

    def on(self, function: str) -> list[Remark]:
        """Return the remarks that were made while the function with this symbol was optimised."""
        named = self._by_function.get(own_name(function), ())
        return [remark for remark in named if is_same_function(remark.function, function)]

    def at(self, path: str, line: int) -> Sequence[Remark]:
        """Return the remarks on one line of the source, in whichever function it was."""
        return self._by_line.get((PurePosixPath(path).name, line), ())


def read_remarks(files: Mapping[str, bytes]) -> Remarks:
    """Return the remarks in the files that a compile wrote, whose contents are given by file name.

    Raise CompileError if a file is not readable.
    """
    try:
        return Remarks(_remarks_in(files))
    except (
        yaml.YAMLError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        RecursionError,
        OSError,
        zlib.error,
    ):
        raise CompileError("the compiler's remarks are not readable") from None


def _remarks_in(files: Mapping[str, bytes]) -> Iterator[Remark]:
    """Yield the remarks in clang's YAML files and gcc's gzipped JSON files, which are given by file name."""
    for name, content in files.items():
        if name.endswith(".yaml"):
            yield from _clang_remarks(content.decode(errors="replace"))
        else:
            *_, passes, records = json.loads(gzip.decompress(content).decode(errors="replace"), strict=False)
            yield from _gcc_remarks(records, {entry["id"]: entry["name"] for entry in _flattened(passes)})


def _inlined_message(callee: str) -> str:
    """Return the text "NAME is inlined" for the symbol `callee`.

    It replaces the wording of both gcc and clang, so that their remarks on the same inlining compare equal.
    """
    return f"{without_brackets(demangled(callee) or callee)} is inlined"


def _flattened(entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield every entry of one of gcc's trees, each before its children."""
    for entry in entries:
        yield entry
        yield from _flattened(entry.get("children", []))


def _gcc_remarks(records: list[dict[str, Any]], pass_names: dict[str, str]) -> Iterator[Remark]:
    """Yield a Remark for each of gcc's optimisation records on inlining, vectorising or reshaping loops.

    `records` is parsed JSON from `-fsave-optimization-record`, and `pass_names` has each pass's name by its
    id.
    """
    reason = None  # gcc gives its reason for not vectorising a loop just before it gives the loop up.
    for record in _flattened(records):
        if record["kind"] not in ("success", "failure") or "location" not in record:
            continue
        text = _gcc_message(record["message"])
        symbols = [
            part["symtab_node"].rpartition("/")[0]
            for part in record["message"]
            if isinstance(part, dict) and "symtab_node" in part
        ]
        function, is_done = split_name(record.get("function", "")).function, record["kind"] == "success"
        place = PurePosixPath(record["location"]["file"]).name, record["location"]["line"]
        kind = next((kind for kind, pattern in _GCC_KINDS.items() if re.match(pattern, text)), None)
        if kind == "inlining" and len(symbols) == 2:
            # A success names the callee first, and a failure the caller.
            callee, caller = (split_name(name).function for name in (symbols if is_done else symbols[::-1]))
            message = _inlined_message(callee) if is_done else text
            yield Remark(function or caller, kind, is_done, *place, message, callee)
        elif kind and is_done:
            message = text.rstrip(".").removeprefix("epilogue ").replace("Unswitching", "unswitching")
            yield Remark(function, kind, True, *place, message)
        elif pass_names.get(record.get("pass", "")) == "vect" and text == _GCC_GIVES_UP and reason:
            yield Remark(function, "vectorisation", False, *place, reason)
        if text:
            is_reason = not is_done and text != _GCC_GIVES_UP
            reason = text.removeprefix("not vectorized: ").rstrip(".:") if is_reason else None


def _gcc_message(parts: list[Any]) -> str:
    """Join the `parts` of a message in gcc's JSON optimisation record, and return the first line.

    Details that differ between builds for no real reason are removed, so that messages can be compared.
    """
    text = "".join(
        part if isinstance(part, str) else part.get("symtab_node") or part.get("expr") or part.get("stmt", "")
        for part in parts
    )
    return _GCC_DETAILS.sub("", text.strip().split("\n")[0])


def _clang_remarks(text: str) -> Iterator[Remark]:
    """Yield a Remark for each entry on inlining, vectorising, unrolling or spills in clang's YAML.

    `text` is a file from `-fsave-optimization-record`. Entries on anything else are skipped without being
    parsed, since parsing YAML is slow.
    """
    for tag, body, pass_name, remark_name in _CLANG_DOCUMENT.findall(text):
        kind, is_done = _CLANG_KINDS.get(pass_name), tag == "Passed"
        if not kind or remark_name in _CLANG_IGNORED or (kind == "block vectorisation" and not is_done):
            continue
        record = yaml.load(body, yaml.CBaseLoader)
        arguments = [next(iter(argument.items())) for argument in record.get("Args", ())]
        by_name, location = dict(arguments), record.get("DebugLoc", {})
        message = _CLANG_DETAILS.sub("", "".join(value for _, value in arguments if isinstance(value, str)))
        spills = sum(int(by_name.get(key, 0)) for key in ("NumSpills", "NumFoldedSpills"))
        reloads = sum(int(by_name.get(key, 0)) for key in ("NumReloads", "NumFoldedReloads"))
        if kind == "inlining" and is_done and "Callee" in by_name:
            message = _inlined_message(by_name["Callee"])
        message = _CLANG_LOOP_KIND.sub("", message)
        if remark_name == "Interleaved":  # The vectoriser reports this, but the loop stays scalar.
            kind = "unrolling"
        if kind != "spills" or spills:
            yield Remark(
                split_name(record["Function"]).function,
                kind,
                is_done or kind == "spills",  # clang tags spills as missed optimisations.
                PurePosixPath(location.get("File", "")).name,
                int(location.get("Line", 0)),
                f"{spills} spills and {reloads} reloads" if spills else message.strip(),
                by_name.get("Callee"),
                sum(int(by_name.get(key, 0)) for key in ("NumSpills", "NumReloads")),
            )

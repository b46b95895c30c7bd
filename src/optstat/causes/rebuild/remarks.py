"""What gcc and clang say they did, from `-fsave-optimization-record`."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from optstat.causes.rebuild.recompiling import CompileError
from optstat.code.functions.names import demangled, split_name, without_brackets

_GCC_KINDS = {
    "inlining": r"Inlin(ed|ing) |not inlinable(?!.*body not available)",
    "vectorisation": r"loop vectorized|loop versioned for vect",
    "block vectorisation": r"basic block (part )?vectorized",
    "unrolling": r"loop.* unrolled|applying unroll and jam",
    "unswitching": r"Unswitching ",
    "loop splitting": r"loop split|Loop \d+ distributed: split to [1-9]|versioned this loop|loops interch",
}
_CLANG_KINDS = {
    "inline": "inlining",
    "always-inline": "inlining",
    "loop-vectorize": "vectorisation",
    "slp-vectorizer": "block vectorisation",
    "loop-unroll": "unrolling",
    "loop-unroll-and-jam": "unrolling",
    "regalloc": "spills",
}
_CLANG_DOCUMENT = re.compile(
    r"^--- !(\w+)\n(Pass: +(\S+)\nName: +(\S+)\n.*?)^\.\.\.$", re.MULTILINE | re.DOTALL
)
_CLANG_NOISE = ("NoDefinition", "MissedDetails", "LoopSpillReloadCopies", "InterleavingNotBeneficial")


class Remark(NamedTuple):
    """`is_done` is false where the compiler says why it did not."""

    function: str
    kind: str
    is_done: bool
    file: str
    line: int
    message: str
    callee: str | None = None
    spills: int = 0


def read_remarks(folder: Path) -> list[Remark]:
    try:
        return _remarks_in(folder)
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, EOFError, RecursionError):
        raise CompileError("the compiler's remarks are not readable") from None


def _remarks_in(folder: Path) -> list[Remark]:
    found = [
        remark for path in folder.glob("*.opt.yaml") for remark in _of_clang(path.read_text(errors="replace"))
    ]
    for path in folder.glob("*.opt-record.json.gz"):
        *_, passes, records = json.loads(
            gzip.decompress(path.read_bytes()).decode(errors="replace"), strict=False
        )
        found += _of_gcc(records, {entry["id"]: entry["name"] for entry in _nested(passes)})
    return found


def _inlined(callee: str) -> str:
    """In one wording, so that two compilers that did the same do not differ."""
    return f"{without_brackets(demangled(callee) or callee)} is inlined"


def _nested(entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for entry in entries:
        yield entry
        yield from _nested(entry.get("children", []))


def _of_gcc(records: list[dict[str, Any]], passes: dict[str, str]) -> Iterator[Remark]:
    told = [
        record
        for record in _nested(records)
        if record["kind"] in ("success", "failure") and "location" in record
    ]
    loop = None
    for record in told:
        parts = [
            p if isinstance(p, str) else p.get("symtab_node") or p.get("expr") or p.get("stmt", "")
            for p in record["message"]
        ]
        # Numbers of nodes, costs and temporaries differ from compile to compile.
        text = re.sub(
            r"(?<=[\w)\]])/\d+| which now has time.*| on condition:.*| \(header execution.*",
            "",
            "".join(parts).strip().split("\n")[0],
        )
        nodes = [
            p["symtab_node"].rpartition("/")[0]
            for p in record["message"]
            if isinstance(p, dict) and "symtab_node" in p
        ]
        function, is_done = split_name(record.get("function", "")).function, record["kind"] == "success"
        place = PurePosixPath(record["location"]["file"]).name, record["location"]["line"]
        kind = next((kind for kind, pattern in _GCC_KINDS.items() if re.match(pattern, text)), None)
        if kind == "inlining" and len(nodes) == 2:
            callee, caller = (split_name(name).function for name in nodes[:: 1 if is_done else -1])
            yield Remark(
                function or caller, kind, is_done, *place, _inlined(callee) if is_done else text, callee
            )
        elif kind and is_done:
            yield Remark(function, kind, True, *place, text.rstrip("."))
        elif passes.get(record.get("pass", "")) == "vect" and text == "couldn't vectorize loop" and loop:
            yield Remark(function, "vectorisation", False, *place, loop)
        # gcc gives its reason for a loop just before it gives the loop up.
        is_reason = not is_done and text and text != "couldn't vectorize loop"
        loop = (
            re.sub(r"^not vectorized: ", "", text).rstrip(".:") if is_reason else loop if not text else None
        )


def _of_clang(text: str) -> Iterator[Remark]:
    for tag, body, name, what in _CLANG_DOCUMENT.findall(text):
        kind = _CLANG_KINDS.get(name)
        if not kind or what in _CLANG_NOISE or (kind == "block vectorisation" and tag != "Passed"):
            continue
        record = yaml.load(body, yaml.CBaseLoader)
        arguments = [next(iter(argument.items())) for argument in record.get("Args", ())]
        named, location = dict(arguments), record.get("DebugLoc", {})
        message = "".join(value for _, value in arguments if isinstance(value, str))
        message = re.sub(r"^loop not vectorized: |( with \(cost|( at callsite)| with cost ).*", "", message)
        spills = sum(int(named.get(key, 0)) for key in ("NumSpills", "NumFoldedSpills"))
        if kind == "inlining" and tag == "Passed" and "Callee" in named:
            message = _inlined(named["Callee"])
        if what == "Interleaved":
            kind = "unrolling"
        if kind != "spills" or spills:
            yield Remark(
                split_name(record["Function"]).function,
                kind,
                tag == "Passed" or kind == "spills",
                PurePosixPath(location.get("File", "")).name,
                int(location.get("Line", 0)),
                f"{spills} spills and {named.get('NumReloads', 0)} reloads" if spills else message.strip(),
                named.get("Callee"),
                spills,
            )

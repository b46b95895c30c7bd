"""The listings of the .NET JIT's JitDisasm, from a Checked or a Release build, and folders of .dasm files."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optstat.code.decode.op_counts import tally, unknown_warning
from optstat.code.decode.rules import Rules
from optstat.formats.reading.request import Request, path_text, read_text
from optstat.model.building import Key, TableBuilder
from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.errors import OptstatError
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

_KEYS = ("module", "name", "tier", "context")
_OPENING = re.compile(
    r"^; Assembly listing for method (.*?)"
    r"(?: \(((?:Instrumented )?(?:Tier|FullOpts|MinOpts|ReadyToRun)[^()]*)\))?[ \t]*$",
    re.MULTILINE,
)
_CLOSING = re.compile(r"^; Total bytes of code (\d{1,18})\b(.*?)(?: for method .*)?$", re.MULTILINE)
_FIGURES = {
    Metric(
        "PerfScore", type="float", better="lower", floor=1, description="The JIT's static cost."
    ): r"(?:PerfScore|perf score) (\d+[.,]?\d+|\d)",
    Metric("PrologSize", unit="bytes", better="lower"): r"prolog size (\d+)",
    Metric(
        "InstrCount", unit="count", better="lower", description="As the JIT counts."
    ): r"instruction count (\d+)",
    Metric("AllocSize", unit="bytes", better="lower"): r"allocated bytes for code (\d+)",
    Metric("SpillCount", unit="count", better="lower"): r"SpillCount (\d+)",
    Metric("SpillWeight", type="float", better="lower"): r"SpillCountWt (\d+\.?\d*)",
    Metric("ResolutionCount", unit="count", better="lower"): r"ResolutionMovs (\d+)",
    Metric("ResolutionWeight", type="float", better="lower"): r"ResolutionMovsWt (\d+\.?\d*)",
    Metric("DebugClauseCount", unit="count", better="lower"): r"Variable debug info: (\d+) live",
    Metric("DebugVarCount", unit="count", better="lower"): r"Variable debug info: .*?(\d+) var",
}
# After the indent there may be the instruction's number and its bytes.
_INSTRUCTION = re.compile(
    r"^(?:IN\w+: \w+)?[ \t]+(?:[0-9A-F]{2,}[ \t]+)*(?:(?:lock|rep\w*)[ \t]+)?([a-z][\w.]*)[ \t]*([^;\n]*)",
    re.MULTILINE,
)
_NO_INSTRUCTIONS = ("db", "dw", "dd", "dq", "lock")  # data, and a prefix on a line of its own
_SYMBOL = re.compile(r"\[\(?reloc [^]]*\]|(?<=, )G_M\w+")
_TARGET = re.compile(
    r"^; Emitting .* for (?:generic )?(?:(X64|X86|Pentium)|(ARM64))", re.MULTILINE | re.IGNORECASE
)


class _Method(NamedTuple):
    key: Key
    figures: dict[str, float] | None  # None if the listing has no end
    rules: str | None
    instructions: list[tuple[str, str]]


def read(request: Request) -> list[Run]:
    root = request.path
    files = (
        {path: path.relative_to(root).as_posix() for path in sorted(root.rglob("*.dasm"))}
        if root.is_dir()
        else {root: root.name}
    )
    methods = [method for path, module in files.items() for method in _methods(path, path_text(module))]
    if not methods:
        raise OptstatError(f"{root}: has no line '; Assembly listing for method'")
    functions, mnemonics = TableBuilder("function", _KEYS), TableBuilder("mnemonic", (*_KEYS, "mnemonic"))
    for method in methods:
        functions.values(
            method.key, method.figures or {"status": "failed", "message": "the listing has no end"}
        )
    unknown = Counter[str]()
    for name in dict.fromkeys(method.rules for method in methods if method.rules):
        listed = [
            method for method in methods if method.rules == name and method.figures and method.instructions
        ]
        unknown += _count_ops(
            Rules(name), listed, functions, mnemonics if request.asks_for("mnemonic") else None
        )

    warnings = []
    if cut := [str(method.key[1]) for method in methods if not method.figures]:
        warnings.append(f"{counted(len(cut), 'listing')} without 'Total bytes of code': {some_of(cut)}")
    if unknown:
        warnings.append(unknown_warning(unknown))
    tables = [builder.build() for builder in (functions, mnemonics) if builder]
    own = [metric for metric in _FIGURES if metric.name in tables[0].columns]
    return [standard_run({"system": request.system, "warnings": warnings}, tables, own)]


def _methods(path: Path, module: str) -> Iterator[_Method]:
    """A Release JIT's closing line has no name, so it belongs to the opening line before it."""
    parts, seen = _OPENING.split(read_text(path)), Counter[tuple[str, str | None]]()
    for name, tier, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        seen[name, tier] += 1
        closing, target = _CLOSING.search(text), _TARGET.search(text)
        figures = None
        if closing:
            facts = " ".join([closing[2], *re.findall(r"(?m)^; Variable debug info:.*", text)])
            found = ((metric, re.search(pattern, facts)) for metric, pattern in _FIGURES.items())
            figures = {
                m.name: float(n[1].replace(",", ".")) if m.type == "float" else int(n[1])
                for m, n in found
                if n
            }
            figures = {"code_bytes": int(closing[1]), **figures}
        rules = target and ("x86" if target[1] else "aarch64")
        listed = _INSTRUCTION.findall(text[: closing.start()]) if closing and rules else []
        instructions = [
            (mnemonic, operands) for mnemonic, operands in listed if mnemonic not in _NO_INSTRUCTIONS
        ]
        yield _Method((module, name, tier, seen[name, tier]), figures, rules, instructions)


def _count_ops(
    rules: Rules, methods: list[_Method], functions: TableBuilder, mnemonics: TableBuilder | None
) -> Counter[str]:
    def spelled(method: _Method, operands: str) -> str:
        """As the rules expect them."""
        return (
            re.sub(r"\w+ ptr |\s", "", _SYMBOL.sub("[rip]", operands))
            if method.rules == "x86"
            else operands.strip()
        )

    ops = np.array(
        [rules.op(mnemonic, spelled(m, operands)) for m in methods for mnemonic, operands in m.instructions],
        np.int64,
    )
    found = tally(
        rules,
        ops,
        np.array([len(m.instructions) for m in methods], np.int64),
        by_mnemonic=mnemonics is not None,
    )
    found.counts["stack_ops"] += found.counts["frame_ops"] * (found.counts["frame_setups"] > 0)
    counts = {name: values.tolist() for name, values in found.counts.items() if name in STANDARD}
    for index, method in enumerate(methods):
        functions.values(method.key, {name: values[index] for name, values in counts.items()})
    totals = Counter[Key]()
    for index, mnemonic, count in found.mnemonics:
        totals[*methods[index].key, mnemonic] += count
    if mnemonics is not None:
        for key, count in totals.items():
            mnemonics.values(key, {"inst_count": count})
    return found.unknown

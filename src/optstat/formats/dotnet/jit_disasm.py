"""Read the assembly listings that the .NET JIT prints with its JitDisasm setting.

The input is one listing file or a folder of `.dasm` files. It may come from the shipped (Release) JIT or from
a Checked one, which has assertions and prints more figures.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optstat.code.decode.op_counts import tally, unknown_warning
from optstat.code.decode.rules import Rules
from optstat.formats.reading.folder_listing import listing_of, skipped_warnings, unreadable_by_name
from optstat.formats.reading.marks import Format
from optstat.formats.reading.request import Request, path_text, read_text
from optstat.model.building import Key, TableBuilder
from optstat.model.catalog import STANDARD
from optstat.model.columns import Metric
from optstat.model.environment import environment, together
from optstat.model.errors import OptstatError
from optstat.model.meta import gaps_meta
from optstat.model.run import Run, standard_run
from optstat.model.text.wording import counted, some_of

_KEYS = ("module", "name", "tier", "context")
_OPENING = re.compile(
    r"^; Assembly listing for method (.*?)"
    r"(?: \(((?:Instrumented )?(?:Tier|FullOpts|MinOpts|ReadyToRun)[^()]*)\))?[ \t]*$",
    re.MULTILINE,
)
_CLOSING = re.compile(r"^; Total bytes of code (\d{1,18})\b(.*?)(?: for method .*)?$", re.MULTILINE)
# Each metric of a listing maps to the pattern that finds its value.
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
_EMITTED_FOR = re.compile(r"^; Emitting \S+ for (?:generic )?(.*\S)", re.MULTILINE)
_TARGET = re.compile(
    r"^; Emitting .* for (?:generic )?(?:(X64|X86|Pentium)|(ARM64))", re.MULTILINE | re.IGNORECASE
)


class _Method(NamedTuple):
    """A _Method holds what the listing says about one compilation of one method."""

    key: Key
    figures: dict[str, float] | None  # None if the listing has no end
    rules: str | None  # the name of the instruction set's rules, if the listing names a known target
    target: str | None  # the architecture and the system that the listing names, or None if it names none
    instructions: list[tuple[str, str]]  # the mnemonic and the operands of each
    is_uncounted: bool  # whether it has instructions, of an instruction set that is not known


def _holds_jit_listings(path: Path, head: bytes) -> bool:
    """Return whether an input is an assembly listing of the .NET JIT, or a folder that has any."""
    if path.is_dir():
        return any(path.rglob("*.dasm"))
    return b"\0" not in head and b"; Assembly listing for method " in head


FORMAT = Format(_holds_jit_listings)


def read(request: Request) -> list[Run]:
    """Read a file or folder of the .NET JIT's assembly listings, and return one Run.

    Its `function` table has a row for each compilation of a method, with the code size, the other numbers
    that the JIT printed, and counts of instructions by category.
    """
    root = request.path
    unreadable = {}
    if root.is_dir():
        listing = listing_of(root)
        unreadable = unreadable_by_name(listing, root)
        files = {path: path.relative_to(root).as_posix() for path in listing.files if path.suffix == ".dasm"}
    else:
        files = {root: root.name}
    methods: list[_Method] = []
    headless = Counter[str]()
    for path, module in files.items():
        text = read_text(path)
        found = list(_methods(text, path_text(module)))
        methods += found
        if ends := len(_CLOSING.findall(text)) - sum(bool(method.figures) for method in found):
            headless[path_text(module)] = ends
    if not methods:
        raise OptstatError(f"{root}: has no line '; Assembly listing for method'")
    functions = TableBuilder("function", _KEYS)
    mnemonics = TableBuilder("mnemonic", (*_KEYS, "mnemonic"))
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

    warnings = skipped_warnings(unreadable)
    if cut := [str(method.key[1]) for method in methods if not method.figures]:
        warnings.append(f"{counted(len(cut), 'listing')} without 'Total bytes of code': {some_of(cut)}")
    if headless:
        warnings.append(
            f"passed over {counted(headless.total(), 'listing')} without 'Assembly listing for method', "
            f"in {some_of(headless)}"
        )
    if uncounted := sum(method.is_uncounted for method in methods):
        warnings.append(
            f"the instructions of {counted(uncounted, 'listing')} are not counted: no line '; Emitting' "
            "names x86, x64 or ARM64"
        )
    if unknown:
        warnings.append(unknown_warning(unknown))
    tables = [builder.build() for builder in (functions, mnemonics) if builder]
    metrics = [metric for metric in _FIGURES if metric.name in tables[0].columns]
    built_for = environment(target=together({method.target for method in methods}))
    meta = {"system": request.system, "environment": built_for, "warnings": warnings}
    gaps = gaps_meta(unreadable=unreadable, passed_over=(f"unnamed listings in {name}" for name in headless))
    return [standard_run(meta | gaps, tables, metrics)]


def _methods(content: str, module: str) -> Iterator[_Method]:
    """Yield each compilation of a method in `content`, a file of the .NET JIT's assembly listings.

    `module` is the name under which the file appears in the methods' row keys.
    """
    parts = _OPENING.split(content)
    seen = Counter[tuple[str, str | None]]()
    for name, tier, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        seen[name, tier] += 1
        closing = _CLOSING.search(text)
        target, emitted = _TARGET.search(text), _EMITTED_FOR.search(text)
        figures = _figures(closing, text) if closing else None
        rules = target and ("x86" if target[1] else "aarch64")
        listed = _INSTRUCTION.findall(text[: closing.start()]) if closing and rules else []
        instructions = [
            (mnemonic, operands) for mnemonic, operands in listed if mnemonic not in _NO_INSTRUCTIONS
        ]
        is_uncounted = bool(closing and not rules and _INSTRUCTION.search(text, endpos=closing.start()))
        key = (module, name, tier, seen[name, tier])
        yield _Method(key, figures, rules, emitted and emitted[1], instructions, is_uncounted)


def _figures(closing: re.Match[str], listing: str) -> dict[str, float]:
    """Return the numbers that the .NET JIT printed about one method, such as `code_bytes`, by metric name.

    `listing` is the method's assembly text, and `closing` is the match of its `; Total bytes of code` line.
    """
    facts = " ".join([closing[2], *re.findall(r"(?m)^; Variable debug info:.*", listing)])
    figures: dict[str, float] = {"code_bytes": int(closing[1])}
    for metric, pattern in _FIGURES.items():
        if match := re.search(pattern, facts):
            is_float = metric.type == "float"
            figures[metric.name] = float(match[1].replace(",", ".")) if is_float else int(match[1])
    return figures


def _count_ops(
    rules: Rules, methods: list[_Method], functions: TableBuilder, mnemonics: TableBuilder | None
) -> Counter[str]:
    """Count each method's instructions, and add the counts to the tables that are being built.

    `rules` sorts instructions into categories, and `functions` gets the count of each category. `mnemonics`
    gets the count of each mnemonic, unless it is None. Return how often each mnemonic occurred that `rules`
    does not know.
    """

    def spelled(method: _Method, operands: str) -> str:
        """Rewrite the JIT's text of an instruction's operands in the form that optstat's classifier expects.

        For an x86 method, spaces and sizes such as `dword ptr` are removed, and symbols become `[rip]`. For
        others the text is only stripped.
        """
        if method.rules == "x86":
            return re.sub(r"\w+ ptr |\s", "", _SYMBOL.sub("[rip]", operands))
        return operands.strip()

    ops = np.array(
        [
            rules.op(mnemonic, spelled(method, operands))
            for method in methods
            for mnemonic, operands in method.instructions
        ],
        np.int64,
    )
    tallied = tally(
        rules,
        ops,
        np.array([len(method.instructions) for method in methods], np.int64),
        by_mnemonic=mnemonics is not None,
    )
    # An access through the frame pointer is one of the stack only in a method that sets that pointer up.
    tallied.counts["stack_ops"] += np.where(
        tallied.counts["frame_setups"] > 0, tallied.counts["frame_ops"], 0
    )
    counts = {name: values.tolist() for name, values in tallied.counts.items() if name in STANDARD}
    for index, method in enumerate(methods):
        functions.values(method.key, {name: values[index] for name, values in counts.items()})
    totals = Counter[Key]()
    for index, mnemonic, count in tallied.mnemonics:
        totals[*methods[index].key, mnemonic] += count
    if mnemonics is not None:
        for key, count in totals.items():
            mnemonics.values(key, {"inst_count": count})
    return tallied.unknown

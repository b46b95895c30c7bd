"""What each pass did to the IR, from the log of LLVM's -print-changed -print-before-changed."""

import re
from dataclasses import dataclass

from optstat.code.textual.ir_counts import ops_by_function
from optstat.formats.traces.time_trace import function_in

_HEADER = re.compile(r"^(?:; )?\*\*\* IR (.*) \*\*\*$", re.MULTILINE)
_DUMP = re.compile(
    r"(Dump Before|Dump After|Deleted After) (.+?) on (.*?)( omitted because no change| filtered out)?"
)
_INVALIDATED = re.compile(r"Pass (.+) invalidated")
_LOOP = re.compile(r"(Parallel )?Loop at depth|loop %|<unnamed loop>")
_REFERENCE = re.compile(r'@("[^"\n]*"|[-\w$.]+)')
# What only holds other passes, or writes the IR out.
NO_PASS = re.compile(
    r"PassManager|PassAdaptor|(DevirtSCCRepeated|InlinerWrapper|PrintModule|BitcodeWriter|Verifier)Pass"
)


@dataclass(eq=False)
class IrChange:
    """One run of a pass; or, with `modified` None, a change in size that belongs to no single one."""

    name: str
    function: str | None
    modified: bool | None
    delta: int | None = 0
    settles: int = 0  # how many earlier runs with an unknown delta this one accounts for


def read_changes(log: str, final_ir: str) -> tuple[int, list[IrChange]]:
    """The module's instructions at the start, and the changes, whose deltas lead to those of `final_ir`."""
    ledger, parts = _Ledger(), _HEADER.split(log)
    for header, text in zip(parts[1::2], parts[2::2], strict=True):
        if header.startswith("Dump At Start"):
            ledger.start(text)
        elif NO_PASS.search(header.partition(" on ")[0]):
            continue
        elif dump := _DUMP.fullmatch(header):
            kind, name, scope, is_same = dump.groups()
            if kind == "Dump Before":
                ledger.before(text)
            else:
                ledger.after(name, scope, "" if is_same else text, modified=not is_same)
        elif gone := _INVALIDATED.fullmatch(header):
            ledger.after(gone[1], "<unnamed loop>", "", modified=True)
    ledger.before(final_ir)
    return ledger.first_size, ledger.changes


class _Ledger:
    """A dump shows only what its pass ran on. Whatever else changed is booked when a later dump shows it."""

    def __init__(self) -> None:
        self.changes: list[IrChange] = []
        self.first_size = 0
        self._sizes: dict[str, int] = {}
        self._function: str | None = None
        self._before, self._shown_before = "", set[str]()
        self._unseen: dict[str | None, list[IrChange]] = {}  # runs whose dump did not show the whole function
        self._last_inliner: dict[str, IrChange] = {}  # by callee

    def start(self, text: str) -> None:
        self._sizes = ops_by_function(text)
        self.first_size = sum(self._sizes.values())

    def before(self, text: str) -> None:
        deltas = self._update(text)
        self._before, self._shown_before = text, deltas.keys() & self._sizes.keys()
        for function, delta in deltas.items():
            unseen = self._unseen.pop(function, [])
            is_deleted, unknown = function not in self._sizes, sum(run.delta is None for run in unseen)
            if is_deleted and not unseen and function in self._last_inliner:
                unseen = [self._last_inliner[function]]
            if len(unseen) == 1 and not (is_deleted and unknown):
                unseen[0].delta = (unseen[0].delta or 0) + delta
            elif unseen or delta:
                name = "(loop passes)" if 0 < unknown == len(unseen) and not is_deleted else "(unattributed)"
                later = self.changes[::-1].index(unseen[-1]) if unseen else 0
                self.changes.insert(len(self.changes) - later, IrChange(name, function, None, delta, unknown))

    def after(self, name: str, scope: str, text: str, *, modified: bool) -> None:
        if not _LOOP.match(scope) or " in function " in scope:
            self._function = function_in(scope)
        change = IrChange(name, self._function, modified)
        self.changes.append(change)
        if not modified:
            return
        if deltas := self._update(text):
            change.delta = sum(deltas.values())
            # Inlining can split a cycle of functions, and then only a part of it is shown.
            for function in self._shown_before - deltas.keys():
                self._unseen.setdefault(function, []).append(change)
        elif self._function is not None:
            change.delta = None
            self._unseen.setdefault(self._function, []).append(change)
        if "Inliner" in name and not _is_module(text):
            self._last_inliner |= dict.fromkeys(
                (n.strip('"') for n in _REFERENCE.findall(self._before)), change
            )

    def _update(self, text: str) -> dict[str, int]:
        """The change of each function that the text shows, or shows to be gone."""
        shown = ops_by_function(text)
        names = {**self._sizes, **shown} if _is_module(text) else shown
        deltas = {name: shown.get(name, 0) - self._sizes.get(name, 0) for name in names}
        self._sizes = shown if _is_module(text) else self._sizes | shown
        return deltas


def _is_module(text: str) -> bool:
    return "; ModuleID = " in text[:200]

"""Work out what each pass did to the IR, from the log of LLVM's -print-changed -print-before-changed."""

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
# These only hold other passes, or check or write the IR, so they do not count as passes.
NO_PASS = re.compile(
    r"PassManager|PassAdaptor|(DevirtSCCRepeated|InlinerWrapper|PrintModule|BitcodeWriter|Verifier)Pass"
)


@dataclass(eq=False)
class IrChange:
    """An IrChange is one run of a pass, or a change in the IR's size that no single run accounts for."""

    name: str
    function: str | None  # None for a pass over the whole module
    modified: bool | None  # whether the pass changed the IR; None if this is no run of a pass
    delta: int | None = 0  # the change in the number of instructions; None if the log does not show it
    settles: int = 0  # how many earlier runs with an unknown delta this one accounts for


def read_changes(log: str, final_ir: str) -> tuple[int, list[IrChange]]:
    """Parse LLVM's -print-changed `log`, and return the IR's initial size and how each pass changed it.

    Sizes are numbers of IR instructions. `final_ir` is the text of the module after the last pass. The
    initial size plus the `delta` of every change adds up to the size of `final_ir`.
    """
    tracker, parts = _SizeTracker(), _HEADER.split(log)
    for header, text in zip(parts[1::2], parts[2::2], strict=True):
        if header.startswith("Dump At Start"):
            tracker.start(text)
        elif NO_PASS.search(header.partition(" on ")[0]):
            continue
        elif dump := _DUMP.fullmatch(header):
            kind, name, scope, is_same = dump.groups()
            if kind == "Dump Before":
                tracker.before(text)
            else:
                tracker.after(name, scope, "" if is_same else text, modified=not is_same)
        elif gone := _INVALIDATED.fullmatch(header):
            tracker.after(gone[1], "<unnamed loop>", "", modified=True)
    tracker.before(final_ir)
    return tracker.first_size, tracker.changes


class _SizeTracker:
    """A _SizeTracker follows each function's size through LLVM's dumps, and lists the changes.

    A dump shows only what its pass ran on, which may be a single loop. Any other change is recorded when a
    later dump shows the function.
    """

    def __init__(self) -> None:
        self.changes: list[IrChange] = []
        self.first_size = 0
        self._sizes: dict[str, int] = {}
        self._function: str | None = None
        self._before, self._shown_before = "", set[str]()
        # These are the runs whose dump did not show the whole of a function, by function.
        self._pending: dict[str | None, list[IrChange]] = {}
        # This is the last inliner run that saw a call, by callee. If the callee vanishes, that run did it.
        self._last_inliner: dict[str, IrChange] = {}

    def start(self, text: str) -> None:
        """Record each function's initial instruction count from `text`, the LLVM IR before the first pass."""
        self._sizes = ops_by_function(text)
        self.first_size = sum(self._sizes.values())

    def before(self, text: str) -> None:
        """Read `text`, the IR that LLVM printed before a pass, and update each function's instruction count.

        A count may differ from the last one seen, because an earlier pass printed only part of the function,
        such as one loop. If only one pass can have made the difference, it is credited to that pass.
        Otherwise it is recorded as an IrChange of its own.
        """
        deltas = self._update(text)
        self._before, self._shown_before = text, deltas.keys() & self._sizes.keys()
        for function, delta in deltas.items():
            pending = self._pending.pop(function, [])
            is_deleted = function not in self._sizes
            unknown = sum(run.delta is None for run in pending)
            if is_deleted and not pending and function in self._last_inliner:
                pending = [self._last_inliner[function]]
            if len(pending) == 1 and not (is_deleted and unknown):
                pending[0].delta = (pending[0].delta or 0) + delta
            elif pending or delta:
                name = "(loop passes)" if 0 < unknown == len(pending) and not is_deleted else "(unattributed)"
                later = self.changes[::-1].index(pending[-1]) if pending else 0
                self.changes.insert(len(self.changes) - later, IrChange(name, function, None, delta, unknown))

    def after(self, name: str, scope: str, text: str, *, modified: bool) -> None:
        """Record that the pass `name` has run, and by how many instructions it changed the IR.

        `text` is the IR that LLVM printed after the pass, and `modified` is False if LLVM said that nothing
        changed. `scope` is what LLVM says the pass ran on: a module, a group of functions, a function or a
        loop.
        """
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
                self._pending.setdefault(function, []).append(change)
        elif self._function is not None:
            change.delta = None
            self._pending.setdefault(self._function, []).append(change)
        if "Inliner" in name and not _is_module(text):
            self._last_inliner |= dict.fromkeys(
                (callee.strip('"') for callee in _REFERENCE.findall(self._before)), change
            )

    def _update(self, text: str) -> dict[str, int]:
        """Store each function's instruction count in the IR `text`, and return {function: change}.

        The change is from the count stored before. If `text` is a whole module, a function that is missing
        from it counts as shrunk to 0.
        """
        shown = ops_by_function(text)
        names = {**self._sizes, **shown} if _is_module(text) else shown
        deltas = {name: shown.get(name, 0) - self._sizes.get(name, 0) for name in names}
        self._sizes = shown if _is_module(text) else self._sizes | shown
        return deltas


def _is_module(text: str) -> bool:
    """Return whether a dump shows the whole module, and not only some functions or a loop."""
    return "; ModuleID = " in text[:200]

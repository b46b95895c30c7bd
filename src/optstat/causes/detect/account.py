"""The Account of one function's change, which ranks its causes and gives the evidence for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.ledger import Cause
from optstat.causes.detect.loops import remarks_on_function
from optstat.causes.detect.phrases import in_bytes
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import Flow
from optstat.code.source.disassembly import Instruction
from optstat.model.text.wording import counted

MOST_SENTENCES = 3  # that open an explanation

# The weights by which causes are ranked: above 1 for root causes, and below 1 for side effects.
_WEIGHTS = {
    "optimisation level": 8,
    "library call": 2,
    "stack protector": 4,
    "frame pointer": 4,
    "spills": 0.4,
    "alignment": 0.3,
    "literal pool": 0.3,
    "calls": 0.1,
}
_BY_PRODUCTS = ("alignment", "literal pool")
_BASE_BYTES = 4  # Every cause is ranked as if it had these bytes more, so that one of 0 bytes has a weight.
_SPEED_KINDS = ("vectorisation", "unrolling", "unswitching")
_SPEED_WEIGHT = 100  # of those kinds, when the question is about run time
_MINOR_SHARE = 0.1  # A cause with less than this share of the likeliest one's weight is not told.
_MINOR_BYTES = 16  # An unexplained rest of up to this size is not told.


@dataclass(frozen=True)
class Account:
    """An Account holds the causes that were found for one function's change, and its code on both sides."""

    row: FunctionRow
    causes: list[Cause] = field(default_factory=list)
    base: FunctionCode | None = None  # both are None if there is no machine code to look at
    head: FunctionCode | None = None
    callers: Sequence[str] = ()  # if one side lacks the function, those into which it is inlined there

    @property
    def unexplained(self) -> int:
        """The bytes of the change that no cause accounts for."""
        return self.row.change - sum(cause.bytes or 0 for cause in self.causes)

    @property
    def unnamed_changes(self) -> int:
        """The number of instructions of code with equal hashes that differ in what the hash leaves out."""
        if not self.row.same_code or not self.base or not self.head:
            return 0
        pairs = zip(self.base.function.instructions, self.head.function.instructions, strict=False)
        return sum(old.unnamed != new.unnamed for old, new in pairs)

    def ranked(self, *, for_speed: bool = False) -> list[Cause]:
        """Return the causes of the function's change, likeliest first, leaving out the insignificant ones.

        By default they are ranked as causes of the change in size. With `for_speed`, loop optimisations such
        as vectorisation rank far higher, since they are likelier to change the run time.
        """
        weights = {cause: self._weight(cause, for_speed) for cause in self.causes}
        least = _MINOR_SHARE * max(weights.values(), default=0)
        return [
            cause
            for cause in sorted(self.causes, key=weights.__getitem__, reverse=True)
            if weights[cause] >= least and not self._is_minor_by_product(cause)
        ]

    def sentences(self) -> list[str]:
        """Return one to three sentences on the likeliest causes, or on why none is known."""
        if changes := self.unnamed_changes:
            return [
                f"The code differs only in {counted(changes, 'reference')} to things without a name.",
                "Either they have moved or it uses others: the files do not tell, so code_hash is the same.",
            ]
        if self.row.same_code:
            return ["Same code on both sides."]
        causes, change = self.ranked(), self.row.change
        if not causes:
            of_change = f" for the {in_bytes(change)}" if change else ""
            if self.base and self.head:
                return [f"No evidence of a cause{of_change}: neither the code nor any remark shows one."]
            return [f"No evidence of a cause{of_change}: there is no machine code to look at."]
        sentences = [f"{cause.sentence}." for cause in causes]
        is_mostly_unexplained = (
            all(cause.bytes is not None for cause in causes) and change and self.unexplained / change > 0.5
        )
        if is_mostly_unexplained and abs(self.unexplained) > _MINOR_BYTES:
            rest = f"Other changes, without evidence of a cause, come to {in_bytes(self.unexplained)}."
            return [*sentences[: MOST_SENTENCES - 1], rest]
        return sentences[:MOST_SENTENCES]

    def mnemonic_counts(self) -> list[tuple[str, int, int]]:
        """Return (mnemonic, count in base, count in head) where the two differ, largest change first."""
        return self._differing_counts(lambda instruction: instruction.mnemonic)

    def call_counts(self) -> list[tuple[str, int, int]]:
        """Return (callee, calls in base, calls in head) where the two differ, largest change first."""
        return self._differing_counts(lambda instruction: instruction.callee)

    def differing_remarks(self) -> list[tuple[int, Remark]] | None:
        """Return the compiler's optimisation remarks on this function that differ between base and head.

        Each entry is a pair: how many more times the head has the remark than the base (negative if fewer),
        and the remark. The result is None if the remarks of either side are not available.
        """
        if not self.base or not self.head or self.base.remarks is None or self.head.remarks is None:
            return None
        old, new = (
            Counter(remark._replace(function="") for remark in remarks_on_function(code))
            for code in (self.base, self.head)
        )
        changed = [(new[remark] - old[remark], remark) for remark in old | new if new[remark] != old[remark]]
        return sorted(changed, key=lambda pair: (not pair[1].is_done, pair[1].file, pair[1].line, pair[0]))

    def _weight(self, cause: Cause, for_speed: bool) -> float:
        """Return a score for how likely `cause` is to explain the function's change. Higher is likelier.

        The score is roughly the bytes of code that the cause accounts for, times a factor for its kind. If
        `cause.bytes` is None, the unexplained bytes of the change are used. With `for_speed`, loop
        optimisations such as vectorisation score far higher.
        """
        size = abs(self.unexplained if cause.bytes is None else cause.bytes) + _BASE_BYTES
        if cause.kind == "optimisation level":  # All other causes follow from it.
            size += abs(self.row.change)
        factor = _WEIGHTS.get(cause.kind, 1)
        if (cause.bytes or 0) * self.row.change < 0:  # It works against the change, so it explains less.
            factor = min(factor, 1) / 2
        return size * factor * (_SPEED_WEIGHT if for_speed and cause.kind in _SPEED_KINDS else 1)

    def _is_minor_by_product(self, cause: Cause) -> bool:
        """Return whether a cause is padding or a literal pool, and explains under half of the change.

        Such a cause is not worth reporting, since almost any edit of a function changes those a little.
        """
        change = self.row.change
        return cause.kind in _BY_PRODUCTS and change != 0 and (cause.bytes or 0) / change < 0.5

    def _differing_counts(self, name_of: Callable[[Instruction], str | None]) -> list[tuple[str, int, int]]:
        """Count each side's instructions by `name_of`, and return (name, base, head) where they differ."""
        if not self.base or not self.head:
            return []
        old, new = (
            Counter(
                name
                for instruction in code.function.instructions
                if instruction.flow not in (Flow.PADDING, Flow.DATA) and (name := name_of(instruction))
            )
            for code in (self.base, self.head)
        )
        rows = [(name, old[name], new[name]) for name in sorted(old | new) if old[name] != new[name]]
        return sorted(rows, key=lambda row: -abs(row[2] - row[1]))

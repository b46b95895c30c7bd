"""The Account of one function's change, which ranks its causes and gives the evidence for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from optstat.causes.detect.aligning import Aligner, Edit
from optstat.causes.detect.edits import SOURCE_CHANGE
from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.ledger import Cause
from optstat.causes.detect.parts import Part
from optstat.causes.detect.phrases import in_bytes, quoted
from optstat.causes.detect.sentences import by_effect_on_speed, by_weight, in_order, sentences_on
from optstat.causes.rebuild.remarks import Remark
from optstat.causes.rebuild.run_code import FunctionCode
from optstat.code.decode.instructions import NO_CODE
from optstat.code.functions.debug_names import own_name
from optstat.code.source.disassembly import Instruction
from optstat.model.text.wording import counted


@dataclass(frozen=True)
class Account:
    """An Account holds the causes that were found for one function's change, and its code on both sides."""

    row: FunctionRow
    causes: list[Cause] = field(default_factory=list)
    base: FunctionCode | None = None  # both are None if there is no machine code to look at
    head: FunctionCode | None = None
    callers: Sequence[str] = ()  # if one side lacks the function, those into which it is inlined there
    parts: list[Part] = field(default_factory=list)  # which add up to the change in the bytes that decode
    only_in: str | None = None  # the system that alone has the function, if nothing shows why
    edits: list[Edit] = field(default_factory=list)  # where the two sides' sources of the function differ

    @property
    def unexplained(self) -> int:
        """The bytes of the change that no cause accounts for."""
        return self.row.change - sum(cause.bytes or 0 for cause in self.causes)

    @property
    def located(self) -> list[Part]:
        """The parts that have a place in the source, but no cause."""
        return [part for part in self.parts if part.stack and not part.cause]

    @property
    def unknown(self) -> int:
        """The bytes of the change that have neither a cause nor a place."""
        return self.unexplained - sum(part.bytes for part in self.located)

    @property
    def unnamed_changes(self) -> int:
        """The number of instructions of code with equal hashes that differ in what the hash leaves out."""
        if not self.row.same_code or not self.base or not self.head:
            return 0
        pairs = zip(self.base.function.instructions, self.head.function.instructions, strict=False)
        return sum(old.unnamed != new.unnamed for old, new in pairs)

    def ranked(self, *, for_speed: bool = False) -> list[Cause]:
        """Return the causes that are worth telling, in the order of the bytes that they account for.

        With `for_speed`, they are those that may have changed the run time, likeliest first.
        """
        if for_speed:
            return by_effect_on_speed(self.causes)
        return by_weight(self.causes, self.row.change, self.unexplained)

    def to_show_in_code(self, *, for_speed: bool) -> list[Cause]:
        """Return the causes whose instructions a shortened diff should keep, edits of the source first."""
        ranked = by_effect_on_speed(self.causes)  # It leaves out what almost any change brings.
        if not for_speed:
            ranked = in_order(ranked, self.row.change, self.unexplained)
        return sorted(ranked, key=lambda cause: cause.kind != SOURCE_CHANGE)

    def heir_of_rest(self) -> Cause | None:
        """Return the likeliest cause if its bytes cannot be counted, for `--why` to give it the rest."""
        likeliest = next(iter(self.ranked()), None)
        return likeliest if likeliest and likeliest.bytes is None else None

    def sentences(self) -> list[str]:
        """Return one to three sentences on the causes, or on where the change is if none is known."""
        if changes := self.unnamed_changes:
            return [
                f"The code differs only in {counted(changes, 'reference')} to things without a name.",
                "Either they have moved or it uses others: the files do not tell, so code_hash is the same.",
            ]
        if self.row.same_code:
            return ["Same code on both sides."]
        if not self.base or not self.head:
            of_change = f" for the {in_bytes(self.row.change)}" if self.row.change else ""
            return [f"No evidence of a cause{of_change}: there is no machine code to look at."]
        if self.only_in:
            where = "".join(f", at {part.stack[0]}" for part in self.located)
            statement = (
                f"{quoted(self.row.name)} is only in {self.only_in}{where}, and nothing shows it inlined"
            )
            return [f"{statement}: {in_bytes(self.row.change)}."]
        return sentences_on(self.causes, self.parts, self.row.change, self.unexplained)

    def mnemonic_counts(self) -> list[tuple[str, int, int]]:
        """Return (mnemonic, count in base, count in head) where the two differ, largest change first."""
        return self._differing_counts(lambda instruction: instruction.mnemonic)

    def call_counts(self) -> list[tuple[str, int, int]]:
        """Return (callee, calls in base, calls in head) where the two differ, largest change first."""
        return self._differing_counts(lambda instruction: instruction.callee)

    def differing_remarks(self) -> list[tuple[int, Remark]] | None:
        """Return the compiler's optimisation remarks on this function that differ between base and head.

        Each entry is a pair: how many more times the head has the remark than the base (negative if fewer),
        and the remark, with the head's number for its line. The result is None if the remarks of either
        side are not available.
        """
        if not self.base or not self.head or self.base.remarks is None or self.head.remarks is None:
            return None
        aligner = Aligner(self.base, self.head)
        old, new = (
            [remark._replace(function="") for remark in remarks.on(code.function.name)]
            for code, remarks in ((self.base, self.base.remarks), (self.head, self.head.remarks))
        )
        old = [remark._replace(line=aligner.line_in_head(remark.file, remark.line)) for remark in old]
        # gcc may refuse to inline a function, and later inline it without a word, since it is called once.
        called = {
            own_name(each.callee)
            for code in (self.base, self.head)
            for each in code.function.instructions
            if each.callee
        }
        refused = {remark.callee for remark in (*old, *new) if remark.callee and not remark.is_done}
        inlined_anyway = {callee for callee in refused if own_name(callee) not in called}
        before, after = (
            Counter(each for each in side if each.callee not in inlined_anyway) for side in (old, new)
        )
        changed = [
            (after[each] - before[each], each) for each in before | after if after[each] != before[each]
        ]
        return sorted(changed, key=lambda pair: (not pair[1].is_done, pair[1].file, pair[1].line, pair[0]))

    def _differing_counts(self, name_of: Callable[[Instruction], str | None]) -> list[tuple[str, int, int]]:
        """Count each side's instructions by `name_of`, and return (name, base, head) where they differ."""
        if not self.base or not self.head:
            return []
        old, new = (
            Counter(
                name
                for instruction in code.function.instructions
                if instruction.flow not in NO_CODE and (name := name_of(instruction))
            )
            for code in (self.base, self.head)
        )
        rows = [(name, old[name], new[name]) for name in sorted(old | new) if old[name] != new[name]]
        return sorted(rows, key=lambda row: -abs(row[2] - row[1]))

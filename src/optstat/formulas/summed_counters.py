"""Decide what can still be computed from a counter that a dump gives only as a sum over the GPU's units.

A hardware block, such as the L2 cache, exists in many copies, which are called units, and each of them counts
by itself. A dump is the file of counters that a profiler wrote.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from optstat.formulas.amd import units_of
from optstat.formulas.steps import Step, Steps
from optstat.formulas.tree import Binary, FormulaError, Reduce, Select, Source, TextRange
from optstat.model.meta import meta_of
from optstat.model.run import Run


@dataclass(frozen=True)
class Term:
    """A Term holds the step for a part of a formula, and says how far its result can be trusted.

    `summed` names a counter in it whose values for the single units are lost. If `block` is set too, the step
    is the sum of what the formula gives for each unit of that block (`""` for several blocks). Otherwise it
    is some other function of such sums. `is_estimate` marks a result that rests on an estimate, and `notes`
    holds warnings.
    """

    step: Step
    summed: str | None = None
    block: str | None = None
    is_estimate: bool = False
    notes: frozenset[str] = frozenset()

    def noting(self, *notes: str) -> "Term":
        """Return the term with these warnings added to its notes."""
        return replace(self, notes=self.notes.union(notes)) if notes else self


@dataclass(frozen=True)
class SummedUnits:
    """A SummedUnits applies operations to terms, and refuses those that need the lost values of single units.

    `constants` and `arch` tell how many units a block has. With `may_estimate`, the mean over the units may
    stand in for each of them.
    """

    steps: Steps
    constants: Mapping[str, float]
    arch: str | None
    may_estimate: bool

    def total(self, step: Step, counter: str, block: str | None) -> Term:
        """Return the term for a step that reads a counter's sum over the units of `block`.

        If the block is known to have a single unit, nothing is lost and the term is an ordinary one.
        """
        return Term(step) if self._count(block) == (1, True) else Term(step, counter, block)

    def binary(self, left: Term, right: Term, source: Source, node: Binary) -> Term:
        """Return the term that applies the node's operator to two terms.

        Sums may be added and scaled exactly. Anything else is computed on the totals with a warning or, since
        AMD's dialect means it unit by unit, is there estimated or refused.
        """
        lossy = next((side for side in (left, right) if side.summed), None)
        block = _block_of_result(node.operator.text, left, right)
        note = []
        if lossy and block is None and source.dialect == "amd":
            what = f"'{node.operator.text}' unit by unit"
            remedy = f"write reduce({lossy.summed},sum) for the total"
            left, right = (
                self._mean(side, what, source, node.operator.span, remedy) if side.summed else side
                for side in (left, right)
            )
            lossy = None
        elif lossy and block is None:
            note = ["computed on totals over the GPU's units, where rocprofv3 would work unit by unit"]
        return Term(
            self.steps.binary(left.step, right.step, source, node),
            lossy.summed if lossy else None,
            block,
            left.is_estimate or right.is_estimate,
            left.notes.union(right.notes, note),
        )

    def reduce(self, term: Term, source: Source, node: Reduce) -> Term:
        """Return the term for a `reduce` node. Raise if it needs lost units, and no estimate may stand in."""
        operation = node.operation.text
        if not term.summed:
            return replace(term, step=self.steps.reduce(term.step, source, node))
        if term.block is None:
            what = "a reduce of a product, a quotient or a sum with a number"
            raise _refusal(term, what, source, node.span, f"write reduce({term.summed},sum) inside it")
        if node.dimensions:
            raise _refusal(term, "a reduce over some dimensions", source, node.span)
        if operation == "sum":
            return replace(term, summed=None, block=None)
        what = {"min": "the minimum", "max": "the maximum", "avr": "the mean"}[operation]
        return self._mean(term, what, source, node.span, is_wanted=operation == "avr")

    def select(self, term: Term, source: Source, node: Select) -> Term:
        """Return the term for a `select` node. Raise if the operand is a sum whose units are lost."""
        if term.summed:
            raise _refusal(term, "a select", source, node.span)
        return replace(term, step=self.steps.select(term.step, source, node))

    def _mean(
        self,
        term: Term,
        what: str,
        source: Source,
        span: TextRange,
        remedy: str = "",
        *,
        is_wanted: bool = False,
    ) -> Term:
        """Return the term that divides a sum by its number of units, as a stand-in for the result `what`.

        The mean is exact if it is itself what `is_wanted` and the number of units is sure. Otherwise it is an
        estimate. Raise, with the advice `remedy`, if the number is unknown or estimates are not allowed.
        """
        count, is_sure = self._count(term.block)
        is_exact = is_wanted and is_sure
        if count is None or not (is_exact or self.may_estimate):
            needs = []
            if count is None:
                needs.append(f"--const {term.block}_UNITS=N")
            if not is_wanted or count is not None:
                needs.append("--estimate")
            stand_in = f"{' with '.join(needs)} takes the mean over the units" if term.block else ""
            raise _refusal(term, what, source, span, ", or ".join(filter(None, (remedy, stand_in))))
        step = self.steps.arithmetic("/", term.step, self.steps.number(count, source, span), source, span)
        mean = Term(step, is_estimate=term.is_estimate or not is_exact, notes=term.notes)
        note = f"estimated: the mean over {count:g} units stands in for the units of {term.summed}"
        return mean if is_exact else mean.noting(note)

    def _count(self, block: str | None) -> tuple[float | None, bool]:
        """Return the number of a block's units, or None if it is unknown, and whether that number is sure."""
        return units_of(block, self.constants, self.arch) if block else (None, False)


def summed_blocks(run: Run) -> dict[str, str | None]:
    """Return the hardware block of each metric that a Run holds only as a sum over units, by metric.

    The block is None for a derived metric that is some other function of such sums.
    """
    # A derived metric may be stored with a block of null, which `Meta.units_summed` would turn into text.
    stated = meta_of(run).fields.get("units_summed")
    if not isinstance(stated, dict):
        return {}
    return {name: block if isinstance(block, str) else None for name, block in stated.items()}


def _block_of_result(operator: str, left: Term, right: Term) -> str | None:
    """Return the block over whose units `left operator right` is still a sum, or None if it is no sum.

    Sums survive adding, subtracting and scaling. A sum over several blocks has the block `""`.
    """
    if operator in "+-":
        are_sums = left.block is not None and right.block is not None
        if not are_sums:
            return None
        return left.block if left.block == right.block else ""
    orders = [(left, right), (right, left)] if operator == "*" else [(left, right)]
    for total, factor in orders:
        if not factor.summed and not factor.step.dims and total.summed:
            return total.block
    return None


def _refusal(term: Term, what: str, source: Source, span: TextRange, remedy: str = "") -> FormulaError:
    """Return the error which says that `what` cannot be computed from a summed counter, with any `remedy`."""
    cause = f"the dump has only the sum of {term.summed} over its units, so {what} is lost"
    return source.error("unsupported", f"{cause}; {remedy}" if remedy else cause, span)

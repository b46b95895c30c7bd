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
        """Return a Term (a planned computation) for `step`, which reads the total of a GPU `counter`.

        The total is a sum over all the copies of the hardware block `block`, which is None if unknown. The
        Term records that the values of the single copies are lost, so that a later maximum over them, for
        example, can be refused. If the GPU is known to have only one copy, nothing is lost, and the Term
        records no loss.
        """
        return Term(step) if self._count(block) == (1, True) else Term(step, counter, block)

    def binary(self, left: Term, right: Term, source: Source, node: Binary) -> Term:
        """Return the Term (a planned computation) for `left OP right`, where OP is the operator of `node`.

        Special rules apply if an operand is a GPU counter that was recorded only as a total over many
        hardware units. Adding or subtracting two totals is always allowed, and so is scaling a total by a
        number.

        Other operations, such as dividing two totals, depend on the dialect of the formula `source`. In
        optstat's dialect, the totals are used, with a warning. AMD's dialect needs each unit's value. There,
        the mean per unit is used if `self.may_estimate` is set and the number of units is known. If not, an
        error is raised.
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
        """Return the Term (a planned computation) that aggregates `term` as the `reduce` call `node` asks.

        Special rules apply if `term` is a GPU counter that was recorded only as a total over many hardware
        units. Its sum is that total. Its mean is the total divided by the number of units. Its minimum and
        maximum are unknown: the mean is used for them if `self.may_estimate` is set, and otherwise an error
        is raised. Reducing such a total over named dimensions also raises.
        """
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
        """Return the Term (a planned computation) that picks the indexes of a `select` node from `term`.

        Raise if `term` rests on a GPU counter that was recorded only as a total over its hardware units,
        since the value of a single unit is then unknown.
        """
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
        """Return a Term (a planned computation) that gives a GPU counter's mean per hardware unit.

        `term` is the counter's total over all the units, and is divided by their number. `is_wanted` is True
        if the formula asked for the mean, and False if the mean replaces something else, such as a maximum.
        The result is exact if `is_wanted` is True and the number of units is reliable. Otherwise it is marked
        as an estimate.

        Raise if the number of units is unknown, or if the result is an estimate and `self.may_estimate` is
        False. The error points at `span` in the formula `source`. Its message includes `what` the formula
        asked for, such as "the maximum", and the advice `remedy`.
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
        """Return how many copies of a hardware block the GPU has, and whether that number is reliable.

        The number is None if it is unknown, or if no `block` is given.
        """
        return units_of(block, self.constants, self.arch) if block else (None, False)


def summed_blocks(run: Run) -> dict[str, str | None]:
    """Return the Run's metrics that are known only as totals over a GPU, each with its hardware block.

    A GPU has many copies of a block, such as the L2 cache "TCC". If only the sum of `TCC_HIT` over the copies
    was recorded, the result includes `{"TCC_HIT": "TCC"}`. A metric that is computed from such totals but is
    not itself a total, such as a ratio of two, maps to None. Other metrics are left out.
    """
    # A derived metric may be stored with a block of null, which `Meta.units_summed` would turn into text.
    stated = meta_of(run).fields.get("units_summed")
    if not isinstance(stated, dict):
        return {}
    return {name: block if isinstance(block, str) else None for name, block in stated.items()}


def _block_of_result(operator: str, left: Term, right: Term) -> str | None:
    """Return the name of the GPU hardware block over whose copies `left operator right` is a total.

    An operand may be a counter's total over all the copies of a block, such as the L2 cache "TCC". Return
    that block for a sum or difference of two of its totals, and for a total that is multiplied or divided by
    a plain number. Return "" for a sum or difference of totals of different blocks. Return None for anything
    else, since the result is then not a total.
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
    """Return the error for an operation that needs a GPU counter's value in each hardware unit.

    Only the total over the units was recorded for the counter in `term`. `what` names the operation, such as
    "the maximum", and `remedy` is optional advice. The error points at `span` in the formula `source`.
    """
    cause = f"the dump has only the sum of {term.summed} over its units, so {what} is lost"
    return source.error("unsupported", f"{cause}; {remedy}" if remedy else cause, span)

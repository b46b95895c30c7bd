"""What can still be computed from a counter whose units a dump has summed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from optstat.formulas.amd import units_of
from optstat.formulas.steps import Step, Steps
from optstat.formulas.tree import Binary, FormulaError, Reduce, Select, Source, Span
from optstat.model.run import Run


@dataclass(frozen=True)
class Term:
    """A step, and what it stands for.

    `summed` names a counter whose units are lost in it. If `block` is set too, the step is the sum of
    what the formula gives for each unit of that block (`""` for several). Otherwise it is some other
    function of such sums.
    """

    step: Step
    summed: str | None = None
    block: str | None = None
    is_estimate: bool = False
    notes: frozenset[str] = frozenset()

    def noting(self, *notes: str) -> "Term":
        return replace(self, notes=self.notes.union(notes)) if notes else self


@dataclass(frozen=True)
class SummedUnits:
    steps: Steps
    constants: Mapping[str, float]
    arch: str | None
    may_estimate: bool

    def total(self, step: Step, counter: str, block: str | None) -> Term:
        return Term(step) if self._count(block) == (1, True) else Term(step, counter, block)

    def binary(self, left: Term, right: Term, source: Source, node: Binary) -> Term:
        lossy = next((side for side in (left, right) if side.summed), None)
        block, note = _block_of_result(node.operator.text, left, right), []
        if lossy and block is None and source.dialect == "amd":
            what = f"'{node.operator.text}' unit by unit"
            remedy = f"write reduce({lossy.summed},sum) for the total"
            left, right = (
                self._mean(s, what, source, node.operator.span, remedy) if s.summed else s
                for s in (left, right)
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
        if term.summed:
            raise _refusal(term, "a select", source, node.span)
        return replace(term, step=self.steps.select(term.step, source, node))

    def _mean(
        self, term: Term, what: str, source: Source, span: Span, remedy: str = "", *, is_wanted: bool = False
    ) -> Term:
        count, is_sure = self._count(term.block)
        is_exact = is_wanted and is_sure
        if count is None or not (is_exact or self.may_estimate):
            needs = [f"--const {term.block}_UNITS=N"] * (count is None) + ["--estimate"] * (
                not is_wanted or count is not None
            )
            stand_in = f"{' with '.join(needs)} takes the mean over the units" if term.block else ""
            raise _refusal(term, what, source, span, ", or ".join(filter(None, (remedy, stand_in))))
        step = self.steps.arithmetic("/", term.step, self.steps.number(count, source, span), source, span)
        mean = Term(step, is_estimate=term.is_estimate or not is_exact, notes=term.notes)
        note = f"estimated: the mean over {count:g} units stands in for the units of {term.summed}"
        return mean if is_exact else mean.noting(note)

    def _count(self, block: str | None) -> tuple[float | None, bool]:
        return units_of(block, self.constants, self.arch) if block else (None, False)


def summed_blocks(run: Run) -> dict[str, str | None]:
    """The `block` of each metric whose units are lost."""
    stated = run.meta.get("units_summed")
    return (
        {name: b if isinstance(b, str) else None for name, b in stated.items()}
        if isinstance(stated, dict)
        else {}
    )


def _block_of_result(operator: str, left: Term, right: Term) -> str | None:
    """Sums survive adding and scaling."""
    if operator in "+-":
        are_sums = left.block is not None and right.block is not None
        return None if not are_sums else left.block if left.block == right.block else ""
    for total, factor in ((left, right), (right, left))[: 2 if operator == "*" else 1]:
        if not factor.summed and not factor.step.dims and total.summed:
            return total.block
    return None


def _refusal(term: Term, what: str, source: Source, span: Span, remedy: str = "") -> FormulaError:
    cause = f"the dump has only the sum of {term.summed} over its units, so {what} is lost"
    return source.error("unsupported", cause + f"; {remedy}" * bool(remedy), span)

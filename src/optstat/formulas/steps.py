"""Turn the nodes of formulas into steps: operations whose dimensions are known, each made only once."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from optstat.formulas.parsing import unknown_dimension
from optstat.formulas.tree import AMD_DIMENSIONS, Binary, Pick, Reduce, Select, Source, TextRange, Word
from optstat.model.columns import Metric
from optstat.model.errors import suggestion

# Dims maps the name of each dimension to the indexes that it has, in ascending order.
Dims = Mapping[str, Sequence[int]]
REDUCTIONS = ("sum", "min", "max", "avr")
_AMD_INDEXES = 64


@dataclass(frozen=True, eq=False)
class Step:
    """A Step is one operation to compute, with its operands and the dimensions of its result.

    `operation` is `number`, `metric`, `select`, an operator or one of REDUCTIONS. `argument` is, in that
    order, the number, the metric's name, the chosen indexes, what a zero divisor gives, or the dimensions
    that are kept. `place` is where the step was first written. `inputs` names the metrics that it reads.
    """

    operation: str
    argument: Any
    operands: tuple["Step", ...]
    dims: Dims
    place: tuple[Source, TextRange]
    inputs: frozenset[str] = field(repr=False)

    @property
    def size(self) -> int:
        """Return how many numbers this operation gives for one table row or sample.

        That is the product of the lengths of its dimensions, or 1 if it has no dimensions.
        """
        return math.prod(map(len, self.dims.values()))


class Steps:
    """A Steps makes steps, and checks that the dimensions of their operands fit.

    Asking for an equal step again returns the same object, so what formulas share is computed once.
    """

    def __init__(self) -> None:
        self._made: dict[Hashable, Step] = {}

    def number(self, value: float, source: Source, span: TextRange) -> Step:
        """Return the step for a constant number, which was written at `span` in `source`."""
        return self._step("number", value, (), {}, (source, span))

    def metric(self, metric: Metric, source: Source, span: TextRange) -> Step:
        """Return the step that reads a metric, which was named at `span` in `source`."""
        dims = {name: range(size) for name, size in metric.dims.items()}
        return self._step("metric", metric.name, (), dims, (source, span))

    def binary(self, left: Step, right: Step, source: Source, node: Binary) -> Step:
        """Return a Step (a planned operation) that applies the operator of `node` to `left` and `right`.

        The operands must have the same dimensions, or one of them must be a single number. Otherwise raise an
        error that points into the formula `source`.
        """
        if not _are_equal(left.dims, right.dims) and left.dims and right.dims:
            if left.size > 1 and right.size > 1:
                sides = f"the left side has {described(left.dims)}, the right {described(right.dims)}"
                cause = f"dimension mismatch: {sides}"
                raise source.error("dimension_mismatch", cause, node.operator.span)
            left, right = (self._as_scalar(side) if side.size == 1 else side for side in (left, right))
        return self.arithmetic(node.operator.text, left, right, source, node.span)

    def arithmetic(self, operator: str, left: Step, right: Step, source: Source, span: TextRange) -> Step:
        """Return the step for `left operator right`, without checking that the dimensions fit.

        A zero divisor gives 0 in AMD's dialect, and otherwise null.
        """
        for_zero = 0 if operator == "/" and source.dialect == "amd" else None
        return self._step(operator, for_zero, (left, right), left.dims or right.dims, (source, span))

    def reduce(self, operand: Step, source: Source, node: Reduce) -> Step:
        """Return a Step (a planned operation) that aggregates `operand` as the `reduce` call `node` asks.

        It aggregates over the dimensions that the call lists, or over all dimensions if the call lists none.
        If `operand` has no dimension to aggregate over, return `operand` itself.
        """
        removed = [word.text for word in node.dimensions] or list(operand.dims)
        kept = {name: indexes for name, indexes in operand.dims.items() if name not in removed}
        if len(kept) == len(operand.dims):
            return operand
        return self._step(node.operation.text, tuple(kept), (operand,), kept, (source, node.span))

    def select(self, operand: Step, source: Source, node: Select) -> Step:
        """Return the step for a `select` node. Raise if the operand lacks a chosen index.

        A dimension of which only one index is chosen is removed from the result.
        """
        dims = dict(operand.dims)
        chosen = []
        for pick in node.picks:
            name = pick.dimension.text
            indexes = _chosen(pick, operand.dims.get(name), source)
            if name in dims:
                chosen.append((name, indexes))
                dims[name] = indexes
                if len(indexes) == 1:
                    del dims[name]
        if not chosen:
            return operand
        return self._step("select", tuple(chosen), (operand,), dims, (source, node.span))

    def _as_scalar(self, step: Step) -> Step:
        """Return a step that gives the same number as `step`, but has no dimensions.

        Every dimension of `step` must have just one index.
        """
        return self._step("sum", (), (step,), {}, step.place)

    def _step(
        self,
        operation: str,
        argument: Hashable,
        operands: tuple[Step, ...],
        dims: Dims,
        place: tuple[Source, TextRange],
    ) -> Step:
        """Return a Step (a planned operation) with these fields, reusing an equal one if it exists.

        `argument` is the operation's parameter, such as a constant's value or a metric's name. `dims` are the
        dimensions of the result, and `place` is where the operation is written in a formula. A result whose
        only dimensions are GPU hardware dimensions of length 1 is turned into a plain number.
        """
        key = (operation, type(argument), argument, operands)
        if key not in self._made:
            if operation == "metric":
                inputs = frozenset([str(argument)])
            else:
                inputs = frozenset[str]().union(*(operand.inputs for operand in operands))
            self._made[key] = Step(operation, argument, operands, dims, place, inputs)
        step = self._made[key]
        # A counter of one unit is a scalar. A list that happens to have one item is still a list.
        return self._as_scalar(step) if step.dims and step.size == 1 and are_fixed(step.dims) else step


def are_fixed(dims: Dims) -> bool:
    """Return whether every dimension in `dims` is one of AMD's hardware dimensions, such as DIMENSION_XCC.

    Such a dimension has the same size in every row, so a missing index means lost data. Other dimensions,
    such as the items of a list, may differ in length from row to row.
    """
    return all(name in AMD_DIMENSIONS for name in dims)


def described(dims: Dims) -> str:
    """Return dimensions as text for messages, such as `XCC(4) x SE[0,2]`.

    `XCC(4)` means that the dimension has the indexes 0 to 3. Other sets of indexes are listed in brackets.
    """

    def indexes(values: Sequence[int]) -> str:
        return f"({len(values)})" if _is_complete(values) else f"[{','.join(map(str, values))}]"

    return " x ".join(name + indexes(values) for name, values in dims.items())


def check_words(node: Reduce | Select, table_dimensions: tuple[str, ...], source: Source) -> None:
    """Raise if a `reduce` or a `select` names an unknown operation, or a dimension that is unknown.

    The known dimensions are AMD's and the table's.
    """
    words: Sequence[Word]
    words = node.dimensions if isinstance(node, Reduce) else [pick.dimension for pick in node.picks]
    for word in words:
        if word.text not in (*AMD_DIMENSIONS, *table_dimensions):
            raise unknown_dimension(source, word, table_dimensions)
    if isinstance(node, Reduce) and (name := node.operation.text) not in REDUCTIONS:
        hint = suggestion({"mean": "avr", "average": "avr"}.get(name, name), REDUCTIONS)
        cause = f"reduce has no operation '{name}', only {', '.join(REDUCTIONS)}{hint}"
        raise source.error("bad_reduce_op", cause, node.operation.span)


def _is_complete(indexes: Sequence[int]) -> bool:
    """Return whether ascending indexes run from 0 without a gap."""
    return indexes[-1] == len(indexes) - 1


def _are_equal(left: Dims, right: Dims) -> bool:
    """Return whether `left` and `right` have the same dimensions, with the same indexes in each."""

    def compact(dims: Dims) -> dict[str, object]:
        return {
            name: len(indexes) if _is_complete(indexes) else tuple(indexes) for name, indexes in dims.items()
        }

    return compact(left) == compact(right)


def _chosen(pick: Pick, present: Sequence[int] | None, source: Source) -> tuple[int, ...]:
    """Return the sorted, distinct indexes that one `DIMENSION=[indexes]` of a `select` call chooses.

    `present` lists the valid indexes of that dimension. None means that the data lacks the dimension, so that
    only index 0 is valid. If `pick` has an invalid index, raise an error that points into the formula
    `source`.
    """
    name = pick.dimension.text
    available = present or (0,)
    for part in pick.ranges:
        if source.dialect == "amd" and part[-1] >= _AMD_INDEXES:
            cause = f"index {part[-1]} is out of range: AMD's dialect has indexes below {_AMD_INDEXES}"
            raise source.error("index_out_of_range", cause, pick.written.span)
        # The last index is tried first, so that a huge range is refused without a walk through it.
        bad = next((index for index in chain([part[-1]], part) if index not in available), None)
        if bad is not None:
            there = (
                f"the operand has {described({name: available})}" if present else f"the operand has no {name}"
            )
            raise source.error(
                "index_out_of_range", f"index {bad} is out of range: {there}", pick.written.span
            )
    return tuple(sorted({index for part in pick.ranges for index in part}))

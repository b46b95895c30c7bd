"""What there is to compute: steps with known shapes, each distinct one made once."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optstat.formulas.parsing import unknown_dimension
from optstat.formulas.tree import AMD_DIMENSIONS, Binary, Pick, Reduce, Select, Source, Span, Word
from optstat.model.columns import Metric
from optstat.model.errors import suggestion

# The indexes that each dimension has.
Dims = Mapping[str, Sequence[int]]
REDUCTIONS = ("sum", "min", "max", "avr")
_AMD_INDEXES = 64


@dataclass(frozen=True, eq=False)
class Step:
    """`operation` is `number`, `metric`, `select`, an operator or one of REDUCTIONS.

    `argument` is the number, the metric's name, the chosen indexes, or what a zero divisor gives.
    `place` is where the step was first written. `inputs` are the metrics that it reads.
    """

    operation: str
    argument: Any
    operands: tuple["Step", ...]
    dims: Dims
    place: tuple[Source, Span]
    inputs: frozenset[str] = field(repr=False)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.dims.values()))


class Steps:
    """Checks shapes as it builds. The steps come in an order in which they can be computed."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Step] = {}

    def number(self, value: float, source: Source, span: Span) -> Step:
        return self._step("number", value, (), {}, (source, span))

    def metric(self, metric: Metric, source: Source, span: Span) -> Step:
        dims = {name: range(size) for name, size in metric.dims.items()}
        return self._step("metric", metric.name, (), dims, (source, span))

    def binary(self, left: Step, right: Step, source: Source, node: Binary) -> Step:
        if not _are_equal(left.dims, right.dims) and left.dims and right.dims:
            if left.size > 1 and right.size > 1:
                sides = f"the left side has {described(left.dims)}, the right {described(right.dims)}"
                cause = f"dimension mismatch: {sides}"
                raise source.error("dimension_mismatch", cause, node.operator.span)
            left, right = (self._lone(side) if side.size == 1 else side for side in (left, right))
        return self.arithmetic(node.operator.text, left, right, source, node.span)

    def arithmetic(self, operator: str, left: Step, right: Step, source: Source, span: Span) -> Step:
        for_zero = 0 if operator == "/" and source.dialect == "amd" else None
        return self._step(operator, for_zero, (left, right), left.dims or right.dims, (source, span))

    def reduce(self, operand: Step, source: Source, node: Reduce) -> Step:
        removed = [word.text for word in node.dimensions] or list(operand.dims)
        kept = {name: indexes for name, indexes in operand.dims.items() if name not in removed}
        if len(kept) == len(operand.dims):
            return operand
        return self._step(node.operation.text, tuple(kept), (operand,), kept, (source, node.span))

    def select(self, operand: Step, source: Source, node: Select) -> Step:
        dims, chosen = dict(operand.dims), []
        for pick in node.picks:
            name = pick.dimension.text
            indexes = _chosen(pick, operand.dims.get(name), source)
            if name in dims:
                chosen.append((name, indexes))
                dims[name] = indexes
                if len(indexes) == 1:
                    del dims[name]
        return (
            self._step("select", tuple(chosen), (operand,), dims, (source, node.span)) if chosen else operand
        )

    def _lone(self, step: Step) -> Step:
        return self._step("sum", (), (step,), {}, step.place)

    def _step(
        self,
        operation: str,
        argument: Hashable,
        operands: tuple[Step, ...],
        dims: Dims,
        place: tuple[Source, Span],
    ) -> Step:
        key = (operation, type(argument), argument, operands)
        if key not in self._made:
            inputs = frozenset([str(argument)] * (operation == "metric")).union(*(o.inputs for o in operands))
            self._made[key] = Step(operation, argument, operands, dims, place, inputs)
        step = self._made[key]
        # A counter of one unit is a scalar. A list that happens to have one item is still a list.
        return self._lone(step) if step.dims and step.size == 1 and are_fixed(step.dims) else step


def are_fixed(dims: Dims) -> bool:
    """A device has all its units in every dispatch. Other dimensions may be shorter in some rows."""
    return all(name in AMD_DIMENSIONS for name in dims)


def described(dims: Dims) -> str:
    def indexes(values: Sequence[int]) -> str:
        return f"({len(values)})" if values[-1] == len(values) - 1 else f"[{','.join(map(str, values))}]"

    return " x ".join(name + indexes(values) for name, values in dims.items())


def check_words(node: Reduce | Select, own: tuple[str, ...], source: Source) -> None:
    """The operation and the dimensions. `own` are those of the table."""
    words: Sequence[Word] = node.dimensions if isinstance(node, Reduce) else [p.dimension for p in node.picks]
    for word in words:
        if word.text not in (*AMD_DIMENSIONS, *own):
            raise unknown_dimension(source, word, own)
    if isinstance(node, Reduce) and (name := node.operation.text) not in REDUCTIONS:
        hint = suggestion({"mean": "avr", "average": "avr"}.get(name, name), REDUCTIONS)
        cause = f"reduce has no operation '{name}', only {', '.join(REDUCTIONS)}{hint}"
        raise source.error("bad_reduce_op", cause, node.operation.span)


def _are_equal(left: Dims, right: Dims) -> bool:
    def compact(dims: Dims) -> dict[str, object]:
        return {name: len(v) if v[-1] == len(v) - 1 else tuple(v) for name, v in dims.items()}

    return compact(left) == compact(right)


def _chosen(pick: Pick, present: Sequence[int] | None, source: Source) -> tuple[int, ...]:
    """A dimension that the operand lacks has the index 0."""
    name, has = pick.dimension.text, present or (0,)
    for part in pick.ranges:
        if source.dialect == "amd" and part[-1] >= _AMD_INDEXES:
            cause = f"index {part[-1]} is out of range: AMD's dialect has indexes below {_AMD_INDEXES}"
            raise source.error("index_out_of_range", cause, pick.written.span)
        if (
            bad := part[-1] if part[-1] not in has else next((i for i in part if i not in has), None)
        ) is not None:
            there = f"the operand has {described({name: has})}" if present else f"the operand has no {name}"
            raise source.error(
                "index_out_of_range", f"index {bad} is out of range: {there}", pick.written.span
            )
    return tuple(sorted({index for part in pick.ranges for index in part}))

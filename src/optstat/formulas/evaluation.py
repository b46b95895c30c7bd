"""Compute steps on whole columns, for each sample of a table or for each of its rows."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from optstat.formulas.steps import Step, are_fixed
from optstat.formulas.tree import FormulaError
from optstat.model.columns import INTERNAL, Metric
from optstat.model.numbers import narrowed
from optstat.model.query.summaries import VALUE, summarise
from optstat.model.table import PLAIN, ROW, SAMPLE, Shape, Table

CASE = f"{INTERNAL}case"
_COUNT = f"{INTERNAL}count"
_OTHER = f"{INTERNAL}other"
_OPERATORS: dict[str, Callable[[pl.Series, pl.Series], pl.Series]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_WIDEST_INTEGER = 9e37  # The store holds whole numbers of up to 38 digits.


@dataclass(frozen=True)
class Value:
    """A Value holds the numbers that a step gives for all the cases (rows or samples) of an Evaluation.

    For a step with dimensions, `cells` has CASE and the indexes of each number. Otherwise `cells` is None,
    and there is one number for each case, or a single number that holds for all.

    A cell that was not measured has no row; one that is undefined is null. `faults` has a triple of step,
    kind and count for the cells that met a zero divisor, an overflow or missing units, here or in an operand.
    """

    numbers: pl.Series
    cells: pl.DataFrame | None = None
    faults: frozenset[tuple[Step, str, int]] = frozenset()

    @property
    def frame(self) -> pl.DataFrame:
        """Return this value's numbers as a frame, with one row for each number.

        The columns are CASE (which table row or sample the number belongs to), an index for each dimension,
        and VALUE (the number). Use this only if the value has dimensions, as a counter does that has one
        number for each GPU channel.
        """
        assert self.cells is not None
        return self.cells.with_columns(self.numbers.alias(VALUE))


class Evaluation:
    """An Evaluation computes steps for all the cases of a table, and remembers the results.

    A case is one sample of a row in the frames of the shapes `sampled` or, if there are none, a row. `cases`
    has the columns ROW and, for samples, `sample`. The column CASE of other frames is a position in it.
    """

    def __init__(self, table: Table, metrics: dict[str, Metric], sampled: Collection[Shape] = ()) -> None:
        self._table = table
        self._metrics = metrics
        self._values: dict[Step, Value | FormulaError] = {}
        self._frames = {shape: table.numbered(shape) for shape in sampled}
        self.cases = pl.int_range(table.rows.height, dtype=pl.UInt32, eager=True).to_frame(ROW)
        if sampled:
            self.cases = pl.concat(frame.select(ROW, SAMPLE) for frame in self._frames.values())
        if list(sampled) not in ([], [Shape("sample")]):
            self.cases = self.cases.unique(maintain_order=True)
            numbered = self.cases.with_row_index(CASE)
            self._frames = {
                shape: numbered.join(
                    frame,
                    on=[ROW, SAMPLE],
                    how="inner" if shape.dims else "left",
                    maintain_order="left_right",
                )
                for shape, frame in self._frames.items()
            }

    def value(self, root: Step) -> Value:
        """Compute the formula operation `root` for all the table's rows or samples, and return the result.

        Its operands are computed first, and every result is cached. Raise a FormulaError if the operation or
        one of its operands cannot be computed.
        """
        waiting = [root]
        while waiting:
            if unknown := [step for step in waiting[-1].operands if step not in self._values]:
                waiting += unknown
            elif (step := waiting.pop()) not in self._values:
                try:
                    self._values[step] = self._computed(step, list(map(self._known, step.operands)))
                except FormulaError as error:
                    self._values[step] = error
        return self._known(root)

    def column(self, value: Value) -> pl.Series:
        """Return a value's numbers as a series with one number for each row or sample that is evaluated.

        A constant is repeated to that length. The value must have no dimensions.
        """
        numbers = value.numbers
        return numbers if numbers.len() == self.cases.height else numbers.new_from_index(0, self.cases.height)

    def _known(self, step: Step) -> Value:
        """Return the value that was computed for a step, or raise the error that computing it gave."""
        if isinstance(value := self._values[step], FormulaError):
            raise value
        return value

    def _computed(self, step: Step, operands: list[Value]) -> Value:
        """Carry out one operation of a formula, `step`, and return the result.

        The operation may be a constant, the reading of a metric, arithmetic, a `select` or a `reduce`.
        `operands` holds the values of its operands, which are already computed.
        """
        if step.operation == "number":
            dtype = pl.Int128 if type(step.argument) is int else pl.Float64
            return Value(narrowed(pl.Series([step.argument], dtype=dtype)))
        if step.operation == "metric":
            return self._read(self._metrics[step.argument])
        faults: dict[str, int] = {}
        if step.operation in _OPERATORS:
            cells, left, right = _aligned(step, *operands)
            value = Value(_arithmetic(step, left, right, faults), cells)
        else:
            if step.operation == "select":
                frame = _selected(step, operands[0].frame)
            else:
                frame = _reduced(step, operands[0].frame, faults)
            if operands[0].numbers.len() and not frame.height and are_fixed(step.operands[0].dims):
                raise self._incomplete(step, operands[0])
            value = self._from_frame(frame, list(step.dims))
        new_faults = frozenset((step, kind, count) for kind, count in faults.items() if count)
        return Value(value.numbers, value.cells, new_faults.union(*(operand.faults for operand in operands)))

    def _read(self, metric: Metric) -> Value:
        """Read a metric from the table, and return its numbers as an input for a formula.

        When formulas are evaluated row by row, each row gives its value of the metric, or its median if it
        was measured repeatedly. When they are evaluated sample by sample, the metric's samples are returned.
        If the metric has no samples, the row's value is repeated for every sample of that row.
        """
        dims = list(metric.dims)
        frame = self._frames.get(Shape("sample", tuple(dims)))
        if frame is not None and metric.name in frame.columns:
            if not dims:
                return Value(frame[metric.name])
            return self._from_frame(
                frame.select(CASE, *dims, pl.col(metric.name).alias(VALUE)).drop_nulls(VALUE), dims
            )
        if self._table.shapes_of(metric.name) == [PLAIN]:
            return Value(self._table.rows[metric.name].gather(self.cases[ROW]))
        cases = self.cases.select(ROW).with_row_index(CASE)
        figures = summarise(self._table, metric).select(ROW, *dims, VALUE)
        return self._from_frame(cases.join(figures, on=ROW, maintain_order="left_right").drop(ROW), dims)

    def _from_frame(self, frame: pl.DataFrame, dims: list[str]) -> Value:
        """Convert a frame of computed numbers into a Value.

        The frame's columns are CASE (which of the evaluated rows or samples a number belongs to), the
        dimensions `dims`, and VALUE (the number). If `dims` is empty, the result has one number for each row
        or sample, which is null where the frame has none.
        """
        if dims:
            return Value(frame[VALUE], frame.select(CASE, *dims))
        cases = pl.int_range(self.cases.height, dtype=pl.UInt32, eager=True).to_frame(CASE)
        return Value(cases.join(frame, on=CASE, how="left", maintain_order="left")[VALUE])

    def _incomplete(self, step: Step, operand: Value) -> FormulaError:
        """Return the error to report when gaps in a GPU counter's data leave `step` without any result.

        `step` is a `select` or a `reduce`, and `operand` is its input. The error's message compares the
        hardware units that were recorded with those expected, as in "has 12 of the 16 units of TCC_HIT".
        """
        source, span = step.place
        names = sorted(name for name in step.inputs if self._metrics[name].dims)
        most = operand.frame.group_by(CASE).len(_COUNT)[_COUNT].max()
        units = f"{step.operands[0].size} units of {' and '.join(names)}"
        cause = f"missing channels: the dump has {most!s} of the {units}"
        if step.operation == "select":
            cause += ", and not this one"
        else:
            cause += f", so the {step.operation} would be wrong"
        if (stored := f"{names[0]}_{step.operation}") in self._metrics:
            cause += f"; it does have {stored}"
        return source.error("unsupported", cause, span)


def _aligned(step: Step, left: Value, right: Value) -> tuple[pl.DataFrame | None, pl.Series, pl.Series]:
    """Line up the two operands of an arithmetic operation, so that they can be combined element by element.

    Return (positions, left numbers, right numbers). `positions` is a frame with a row for each element, which
    gives the element's table row or sample and its index in each dimension. It is None if neither operand has
    dimensions. A constant operand is returned as a series of length 1.
    """
    if left.cells is not None and right.cells is not None and not left.cells.equals(right.cells):
        both = left.frame.join(
            right.frame.rename({VALUE: _OTHER}),
            on=left.cells.columns,
            how="inner" if are_fixed(step.dims) else "full",
            coalesce=True,
            maintain_order="left_right",
        )
        return both.select(left.cells.columns), both[VALUE], both[_OTHER]
    cells = right.cells if left.cells is None else left.cells

    def spread(side: Value) -> pl.Series:
        if cells is None or side.cells is not None:
            return side.numbers
        return side.numbers.gather(cells[CASE]) if side.numbers.len() != 1 else side.numbers

    return cells, spread(left), spread(right)


def _arithmetic(step: Step, left: pl.Series, right: pl.Series, faults: dict[str, int]) -> pl.Series:
    """Apply the step's operator (`+`, `-`, `*` or `/`) to two series, element by element.

    An element that overflows becomes null. A division by zero gives null, or 0 if the formula is in AMD's
    dialect. The counts of overflows and of divisions by zero are written into `faults`.

    Adding, subtracting or multiplying integers gives exact integers, up to about 38 digits. As floats, two
    large timestamps would lose their difference.
    """
    apply = _OPERATORS[step.operation]
    result = apply(left.cast(pl.Float64), right.cast(pl.Float64))
    is_whole = step.operation != "/" and left.dtype.is_integer() and right.dtype.is_integer()
    if is_whole and (result.abs() < _WIDEST_INTEGER).all():
        return narrowed(apply(left.cast(pl.Int128), right.cast(pl.Int128)))
    if result.is_finite().all():
        return result
    is_bad = ~result.is_finite().fill_null(True)
    is_by_zero = is_bad & (right == 0).fill_null(False) & (step.operation == "/")
    faults["zero" if step.argument == 0 else "null"] = int(is_by_zero.sum())
    faults["overflow"] = int((is_bad & ~is_by_zero).sum())
    return result.set(is_bad, None).set(is_by_zero, step.argument)


def _selected(step: Step, frame: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of the operand's frame that have the indexes which a `select` step chose."""
    return frame.filter(pl.col(name).is_in(indexes) for name, indexes in step.argument)


def _reduced(step: Step, frame: pl.DataFrame, faults: dict[str, int]) -> pl.DataFrame:
    """Aggregate the numbers in `frame` as the `reduce` operation `step` asks: by sum, mean, min or max.

    The numbers are grouped by the table row or sample that they belong to, and by any dimensions that the
    step keeps. Return a frame with one row for each group.

    A group's result is null if the group contains a null or the result overflows. A group is dropped if it
    should have a number for every hardware unit of a GPU, but some are missing. The counts of overflows and
    of dropped groups are written into `faults`.
    """
    values = pl.col(VALUE)
    is_whole = frame[VALUE].dtype.is_integer() and frame[VALUE].cast(pl.Float64).abs().sum() < _WIDEST_INTEGER
    total = values.cast(pl.Int128 if is_whole else pl.Float64).sum()
    results = {
        "sum": total,
        "avr": total.cast(pl.Float64) / pl.len(),
        "min": values.min(),
        "max": values.max(),
    }
    groups = frame.group_by(CASE, *step.dims, maintain_order=True).agg(
        pl.when(values.null_count() == 0).then(results[step.operation]).alias(VALUE), pl.len().alias(_COUNT)
    )
    (operand,) = step.operands
    if are_fixed({name: indexes for name, indexes in operand.dims.items() if name not in step.dims}):
        whole = groups.filter(pl.col(_COUNT) == operand.size // step.size)
        faults["units"] = groups.height - whole.height
        groups = whole
    if groups[VALUE].dtype.is_float():
        faults["overflow"] = int((~groups[VALUE].is_finite()).sum())
        groups = groups.with_columns(pl.when(values.is_finite()).then(values))
    return groups.with_columns(narrowed(groups[VALUE]))

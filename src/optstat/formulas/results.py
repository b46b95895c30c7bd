"""Evaluate planned formulas, and put their numbers into the table."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from optstat.formulas.evaluation import CASE, Evaluation
from optstat.formulas.planning import Planner
from optstat.formulas.steps import Step
from optstat.model.query.summaries import summary_struct
from optstat.model.table import PLAIN, ROW, Kind, Shape, Table
from optstat.model.text.wording import counted

# Each kind of fault has a warning, in which `{}` stands for a phrase such as "3 values met".
_FAULTS = {
    "null": "{} a zero divisor: null",
    "zero": "{} a zero divisor: 0 by AMD's rule, and no measured zero",
    "overflow": "{} an overflow: null",
    "units": "{} missing channels: left out",
}


@dataclass(frozen=True)
class Part:
    """A Part holds those numbers of a formula that go into the table's frame of one shape.

    `index` has ROW and the shape's index columns for each number. Several parts may share it.
    """

    shape: Shape
    index: pl.DataFrame
    numbers: pl.Series


class Results:
    """A Results evaluates planned steps on a planner's table, by sample or by row as each needs."""

    def __init__(self, planner: Planner, steps: Iterable[Step]) -> None:
        self._table = table = planner.table
        self._shapes = {name: table.shapes_of(name) for step in steps for name in step.inputs}
        sampled = dict.fromkeys(
            shape for name in sorted(self._shapes) for shape in self._shapes[name] if shape.kind == "sample"
        )
        self.by_row = Evaluation(table, planner.metrics)
        self.by_sample = Evaluation(table, planner.metrics, sampled) if sampled else self.by_row

    def evaluation_of(self, step: Step) -> Evaluation:
        """Return the Evaluation with which to compute `step`: either `self.by_sample` or `self.by_row`.

        Return `self.by_sample`, which gives a result for each repeated measurement, if at least one of the
        step's input metrics has samples and no input has only summary statistics. Otherwise return
        `self.by_row`, which gives one result for each row of the table.
        """
        kinds_by_input = [{shape.kind for shape in self._shapes[name]} for name in step.inputs]
        varying = [kinds for kinds in kinds_by_input if kinds != {"value"}]
        return self.by_sample if varying and all("sample" in kinds for kinds in varying) else self.by_row

    def parts(self, step: Step) -> tuple[list[Part], list[str]]:
        """Compute a formula's final operation, `step`, on the table, and return (parts, warnings).

        Each Part holds computed numbers and the table rows that they belong to. Usually there is just one.
        There are two if an input metric has raw samples in some rows and only summary statistics in others.
        The first Part then has a result for each sample, and the second has results computed from the other
        rows' medians.

        The warnings are messages for the user, such as a count of divisions by zero.
        """
        shapes_by_input = [self._shapes[name] for name in step.inputs]
        evaluation = self.evaluation_of(step)
        kind: Kind
        if evaluation is not self.by_row:
            kind = "sample"
        elif all(shape.kind == "value" for shapes in shapes_by_input for shape in shapes):
            kind = "value"
        else:
            kind = "summary"
        parts = [self._part(evaluation, step, Shape(kind, tuple(step.dims)))]
        if kind == "sample" and any(len(shapes) > 1 for shapes in shapes_by_input):
            # An input may have samples in some rows and only a summary in others.
            medians = self._part(self.by_row, step, Shape("summary", tuple(step.dims)))
            sampled = parts[0].index[ROW].filter(parts[0].numbers.is_not_null())
            rest = medians.numbers.is_not_null() & ~medians.index[ROW].is_in(sampled.implode())
            if rest.any():
                parts.append(Part(medians.shape, medians.index.filter(rest), medians.numbers.filter(rest)))
        counts = Counter[str]()
        for _, fault, count in evaluation.value(step).faults:
            counts[fault] += count
        notes = [
            text.format(f"{counted(counts[fault], 'value')} met")
            for fault, text in _FAULTS.items()
            if counts[fault]
        ]
        if parts[-1].shape.kind == "summary":
            notes.append("computed from medians where an input has only a summary, so the spread is unknown")
        return parts, notes

    def _part(self, evaluation: Evaluation, step: Step, shape: Shape) -> Part:
        """Compute a formula operation, `step`, with `evaluation`, and return the results as a Part.

        A Part holds the numbers and the table row that each belongs to. `shape` is stored in it, and says
        whether the numbers are to be added to the table as single values, samples or summaries.
        """
        value = evaluation.value(step)
        if value.cells is not None:
            return Part(
                shape, evaluation.cases[value.cells[CASE]].hstack(value.cells.drop(CASE)), value.numbers
            )
        numbers = evaluation.column(value)
        if not step.inputs:
            # A row that is not ok has no metrics, not even a constant one.
            numbers = numbers.set(self._table.info("status").fill_null("ok") != "ok", None)
        return Part(shape, evaluation.cases, numbers)


def extended(table: Table, results: Mapping[str, list[Part]]) -> Table:
    """Return the table with a new metric for each name in `results`.

    Each Part under a name holds some of that metric's numbers, and says which rows they belong to.
    """
    # Parts that share one index are added together, which saves a join for each of them.
    grouped: dict[tuple[Shape, int], tuple[pl.DataFrame, list[pl.Series]]] = {}
    for name, parts in results.items():
        for part in parts:
            _, columns = grouped.setdefault((part.shape, id(part.index)), (part.index, []))
            columns.append(part.numbers.alias(name))
    frames = table.frames
    for (shape, _), (index, columns) in grouped.items():
        if shape.kind == "summary":
            cells = (
                pl.when(column.is_not_null()).then(summary_struct(median=pl.lit(column))).alias(column.name)
                for column in columns
            )
            columns = pl.select(cells).get_columns()
        is_aligned = shape in frames and index.equals(table.numbered(shape, []).select(index.columns))
        if shape == PLAIN or is_aligned:
            frames[shape] = frames[shape].hstack(columns)
            continue
        added = table.rows.select(table.keys)[index[ROW]].hstack(index.select(shape.index)).hstack(columns)
        if shape in frames:
            on = [*table.keys, *shape.index]
            added = frames[shape].join(
                added, on=on, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
            )
        frames[shape] = added
        table = replace(table, shaped={other: frame for other, frame in frames.items() if other != PLAIN})
    return replace(table, rows=frames.pop(PLAIN), shaped=frames)

"""Evaluate planned formulas, and put their numbers into the table."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from optstat.formulas.evaluation import CASE, Evaluation
from optstat.formulas.planning import Planner
from optstat.formulas.steps import Step
from optstat.model.query.summaries import summary_struct
from optstat.model.table import PLAIN, ROW, Shape, Table
from optstat.model.text.wording import counted

_FAULTS = {
    "null": "{} a zero divisor: null",
    "zero": "{} a zero divisor: 0 by AMD's rule, and no measured zero",
    "overflow": "{} an overflow: null",
    "units": "{} missing channels: left out",
}


@dataclass(frozen=True)
class Part:
    """A formula's numbers of one shape. `index` has ROW and the shape's index, and may be shared."""

    shape: Shape
    index: pl.DataFrame
    numbers: pl.Series


class Results:
    def __init__(self, planner: Planner, steps: Iterable[Step]) -> None:
        self._table = table = planner.table
        self._shapes = {name: table.shapes_of(name) for step in steps for name in step.inputs}
        sampled = dict.fromkeys(
            s for name in sorted(self._shapes) for s in self._shapes[name] if s.kind == "sample"
        )
        self.by_row = Evaluation(table, planner.metrics)
        self.by_sample = Evaluation(table, planner.metrics, sampled) if sampled else self.by_row

    def evaluation_of(self, step: Step) -> Evaluation:
        """Sample by sample, unless an input has only a summary."""
        kinds = [{shape.kind for shape in self._shapes[name]} for name in step.inputs]
        varying = [own for own in kinds if own != {"value"}]
        return self.by_sample if varying and all("sample" in own for own in varying) else self.by_row

    def parts(self, step: Step) -> tuple[list[Part], list[str]]:
        """The numbers, and warnings."""
        shapes = [self._shapes[name] for name in step.inputs]
        evaluation = self.evaluation_of(step)
        is_plain = all(shape.kind == "value" for own in shapes for shape in own)
        kind = "sample" if evaluation is not self.by_row else "value" if is_plain else "summary"
        parts = [self._part(evaluation, step, Shape(kind, tuple(step.dims)))]  # type: ignore[arg-type]
        if kind == "sample" and any(len(own) > 1 for own in shapes):
            medians = self._part(self.by_row, step, Shape("summary", tuple(step.dims)))
            sampled = parts[0].index[ROW].filter(parts[0].numbers.is_not_null())
            rest = medians.numbers.is_not_null() & ~medians.index[ROW].is_in(sampled.implode())
            parts += [
                Part(medians.shape, medians.index.filter(rest), medians.numbers.filter(rest))
            ] * rest.any()
        counts = Counter[str]()
        for _, fault, count in evaluation.value(step).faults:
            counts[fault] += count
        notes = [
            text.format(f"{counted(counts[f], 'value')} met") for f, text in _FAULTS.items() if counts[f]
        ]
        if parts[-1].shape.kind == "summary":
            notes.append("computed from medians where an input has only a summary, so the spread is unknown")
        return parts, notes

    def _part(self, evaluation: Evaluation, step: Step, shape: Shape) -> Part:
        value = evaluation.value(step)
        if value.cells is not None:
            return Part(
                shape, evaluation.cases[value.cells[CASE]].hstack(value.cells.drop(CASE)), value.numbers
            )
        numbers = evaluation.column(value)
        if not step.inputs:
            numbers = numbers.set(self._table.info("status").fill_null("ok") != "ok", None)
        return Part(shape, evaluation.cases, numbers)


def extended(table: Table, results: Mapping[str, list[Part]]) -> Table:
    grouped: dict[tuple[Shape, int], tuple[pl.DataFrame, list[pl.Series]]] = {}
    for name, parts in results.items():
        for part in parts:
            grouped.setdefault((part.shape, id(part.index)), (part.index, []))[1].append(
                part.numbers.alias(name)
            )
    frames = table.frames
    for (shape, _), (index, columns) in grouped.items():
        if shape.kind == "summary":
            cells = (
                pl.when(c.is_not_null()).then(summary_struct(median=pl.lit(c))).alias(c.name) for c in columns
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
        table = replace(table, shaped={s: frame for s, frame in frames.items() if s != PLAIN})
    return replace(table, rows=frames.pop(PLAIN), shaped=frames)

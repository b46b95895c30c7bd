"""The working of a formula: the value of each node, so that a result can be followed to its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from optstat.formulas.definitions import Definition
from optstat.formulas.deriving import Formulas
from optstat.formulas.evaluation import CASE, Evaluation
from optstat.formulas.planning import Planner
from optstat.formulas.results import Results
from optstat.formulas.steps import described
from optstat.formulas.summed_counters import Term
from optstat.formulas.tree import Binary, FormulaError, Node, Reduce, Reference, Select, children
from optstat.model.errors import OptstatError, unknown_name
from optstat.model.query.selection import Selection
from optstat.model.query.summaries import VALUE
from optstat.model.run import Run
from optstat.model.table import ROW, SAMPLE


@dataclass(frozen=True)
class ValueNode:
    """`dimensions` is empty for a node of one value."""

    depth: int
    node: str
    values: list[float | None]
    dimensions: str
    estimated: bool
    remark: str


@dataclass(frozen=True)
class ValueTree:
    """Of one row. Medians do not add up, so of `samples` it shows the one with the median result."""

    table: str
    key: dict[str, object]
    sample: int | None
    samples: int
    lines: list[ValueNode]


def workings(
    formulas: Formulas, run: Run, name: str, selection: Selection, top: int | None
) -> tuple[list[ValueTree], int]:
    """For the rows with the largest results, and how many more there are."""
    planners, chosen, _ = formulas.planners(run)
    defined = {n: definition for n, definition in (chosen | formulas.own).items() if definition.source}
    if name not in defined:
        raise OptstatError(f"--tree: {unknown_name('formula', name, defined)}")
    planners = [p for p in planners if p.table.name in (selection.wanted_tables or run.tables)]
    if any(name in planner.metrics for planner in planners):
        raise OptstatError(f"--tree: {run.name} stores {name} itself, so nothing is computed for it")
    outcomes = [(planner, planner.plan(defined[name])) for planner in planners]
    for planner, term in outcomes:
        if isinstance(term, Term):
            evaluation = Results(planner, [term.step]).evaluation_of(term.step)
            cases = _median_cases(evaluation, term)
            if selection.match is not None:
                cases = cases.filter(selection.matching(planner.table).gather(cases[ROW]))
            keys = planner.table.rows.select(planner.table.keys)
            found = [
                ValueTree(
                    planner.table.name,
                    keys.row(case[ROW], named=True),
                    case.get(SAMPLE),
                    case["samples"],
                    list(_lines(planner, defined[name], term, evaluation, case[CASE])),
                )
                for case in cases[:top].iter_rows(named=True)
            ]
            return found, cases.height - len(found)
    errors = [error for _, error in outcomes if isinstance(error, FormulaError)]
    raise (
        min(errors, key=lambda error: len(error.lacking))
        if errors
        else OptstatError("--table: no such table")
    )


def _median_cases(evaluation: Evaluation, term: Term) -> pl.DataFrame:
    value, cases = evaluation.value(term.step), evaluation.cases.with_row_index(CASE)
    if value.cells is None:
        cases = cases.with_columns(evaluation.column(value).alias(VALUE))
    else:
        cases = cases.join(value.frame.group_by(CASE).agg(pl.col(VALUE).cast(pl.Float64).sum()), on=CASE)
    middle = (pl.col(VALUE).count().cast(pl.Int64) - 1).clip(lower_bound=0) // 2
    groups = (
        cases.sort(VALUE, CASE, nulls_last=True).group_by(ROW).agg(pl.all().get(middle), samples=pl.len())
    )
    return groups.sort(VALUE, ROW, descending=[True, False], nulls_last=True)


def _lines(
    planner: Planner, root: Definition, term: Term, evaluation: Evaluation, case: int
) -> Iterator[ValueNode]:
    """A definition is opened once, or a chain that doubles would never end."""

    def line(depth: int, label: str, term: Term, remark: str) -> ValueNode:
        value = evaluation.value(term.step)
        numbers = evaluation.column(value)[case : case + 1] if value.cells is None else value.numbers
        if value.cells is not None:
            numbers = value.frame.filter(pl.col(CASE) == case).sort(term.step.dims)[VALUE]
        return ValueNode(depth, label, numbers.to_list(), described(term.step.dims), term.is_estimate, remark)

    def inside(definition: Definition, depth: int) -> list[tuple[int, Node, str]]:
        assert definition.source and not isinstance(definition.tree, FormulaError)
        opened.add(definition.name)
        return [(depth, definition.tree, definition.source.text)] * (definition.tree in planner.terms)

    opened: set[str] = set()
    yield line(0, root.name, term, "")
    waiting = inside(root, 1)
    while waiting:
        depth, node, text = waiting.pop()
        own, remark = planner.terms[node], planner.remarks.get(node, "")
        assert isinstance(own, Term)
        formula = planner.formula_of(node.name) if isinstance(node, Reference) else None
        if formula and formula.name in opened:
            remark = "as above"
        elif formula:
            waiting += inside(formula, depth + 1)
        elif not remark:
            waiting += [(depth + 1, child, text) for child in reversed(_operands(node))]
        yield line(depth, _label(node, text, is_leaf=bool(remark)), own, remark)


def _operands(node: Node) -> list[Node]:
    """`a+b+c` is one sum of three."""
    operands = list(children(node))
    if isinstance(node, Binary) and node.operator.text in "+*":
        while isinstance(first := operands[0], Binary) and first.operator.text == node.operator.text:
            operands[:1] = children(first)
    return operands


def _label(node: Node, text: str, *, is_leaf: bool) -> str:
    if isinstance(node, Binary):
        return node.operator.text
    if isinstance(node, Reduce) and not is_leaf:
        return " ".join(["reduce", node.operation.text, *(word.text for word in node.dimensions)])
    if isinstance(node, Select):
        return " ".join(["select", *(f"{pick.dimension.text}={pick.written.text}" for pick in node.picks)])
    return text[slice(*node.span)]

"""Compute the value of each node of a formula, so that `--tree` can trace a result back to its inputs."""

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
    """A ValueNode is one line of a ValueTree: the label `node` at some depth, with its values.

    `dimensions` describes the values, and is empty for a node of one value. `remark` says where a leaf's
    value comes from.
    """

    depth: int
    node: str
    values: list[float | None]
    dimensions: str
    estimated: bool
    remark: str


@dataclass(frozen=True)
class ValueTree:
    """A ValueTree shows, node by node, how a formula's result arises for the row `key` of a table.

    Medians do not add up, so out of the row's `samples` it shows the one `sample` with the median result.
    """

    table: str
    key: dict[str, object]
    sample: int | None
    samples: int
    lines: list[ValueNode]


def workings(
    formulas: Formulas, run: Run, name: str, selection: Selection, top: int | None
) -> tuple[list[ValueTree], int]:
    """Show how the formula `name` gets its result in a Run, by computing the value of each subexpression.

    Return a list of ValueTrees, one for each table row shown, and the number of rows that `top` cut off. The
    rows are sorted by the formula's result, highest first. `top` is the most rows to show, and None shows
    all.

    `selection` limits the tables and rows to consider. Only the first table in which the formula can be
    computed is used. Raise if there is no such table, or if `formulas` does not define `name`.
    """
    planners, chosen, _ = formulas.planners(run)
    defined = {
        definition.name: definition
        for definition in (chosen | formulas.expressions).values()
        if definition.source
    }
    if name not in defined:
        raise OptstatError(f"--tree: {unknown_name('formula', name, defined)}")
    planners = [
        planner for planner in planners if planner.table.name in (selection.wanted_tables or run.tables)
    ]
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
            trees = [
                ValueTree(
                    planner.table.name,
                    keys.row(case[ROW], named=True),
                    case.get(SAMPLE),
                    case["samples"],
                    list(_lines(planner, defined[name], term, evaluation, case[CASE])),
                )
                for case in cases[:top].iter_rows(named=True)
            ]
            return trees, cases.height - len(trees)
    errors = [error for _, error in outcomes if isinstance(error, FormulaError)]
    if not errors:
        raise OptstatError("--table: no such table")
    raise min(errors, key=lambda error: len(error.lacking))


def _median_cases(evaluation: Evaluation, term: Term) -> pl.DataFrame:
    """For each table row, find the sample (repeated measurement) at which a formula gives its median result.

    `term` is the formula's plan, and `evaluation` computes it. If the formula gives several numbers for one
    sample, their sum counts as the result.

    Return a frame with one row for each table row, sorted by the result, highest first. Its columns include
    ROW (the table row's number), CASE (the chosen sample's position in `evaluation.cases`), VALUE (the
    result) and `samples` (how many samples the table row has).
    """
    value = evaluation.value(term.step)
    cases = evaluation.cases.with_row_index(CASE)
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
    """Yield the lines of a printed tree that shows the formula `root` and the value of each subexpression.

    Each subexpression comes before its operands. `term` is the plan that `planner` made for the formula. The
    values are those of one table row or sample, the one at position `case` in `evaluation.cases`.

    If the formula refers to another formula several times, only the first reference is expanded. This keeps
    the output from growing exponentially.
    """

    def line(depth: int, label: str, term: Term, remark: str) -> ValueNode:
        value = evaluation.value(term.step)
        if value.cells is None:
            numbers = evaluation.column(value)[case : case + 1]
        else:
            numbers = value.frame.filter(pl.col(CASE) == case).sort(term.step.dims)[VALUE]
        return ValueNode(depth, label, numbers.to_list(), described(term.step.dims), term.is_estimate, remark)

    def inside(definition: Definition, depth: int) -> list[tuple[int, Node, str]]:
        """Return the work list that starts printing the formula `definition` at the indentation `depth`.

        The list has one item: (depth, the formula's syntax tree, the formula's text). It is empty if the
        formula was not computed, as when a constant overrides it. The formula is also noted as printed, so
        that later references do not repeat it.
        """
        assert definition.source and not isinstance(definition.tree, FormulaError)
        opened.add(definition.name)
        if definition.tree not in planner.terms:
            return []
        return [(depth, definition.tree, definition.source.text)]

    opened: set[str] = set()
    yield line(0, root.name, term, "")
    waiting = inside(root, 1)
    while waiting:
        depth, node, text = waiting.pop()
        node_term = planner.terms[node]
        remark = planner.remarks.get(node, "")
        assert isinstance(node_term, Term)
        formula = planner.formula_of(node.name) if isinstance(node, Reference) else None
        if formula and formula.name in opened:
            remark = "as above"
        elif formula:
            waiting += inside(formula, depth + 1)
        elif not remark:
            waiting += [(depth + 1, child, text) for child in reversed(_operands(node))]
        yield line(depth, _label(node, text, is_leaf=bool(remark)), node_term, remark)


def _operands(node: Node) -> list[Node]:
    """Return a node's operands, with a chain such as `a+b+c` or `a*b*c` flattened into one list."""
    operands = list(children(node))
    if isinstance(node, Binary) and node.operator.text in "+*":
        while isinstance(first := operands[0], Binary) and first.operator.text == node.operator.text:
            operands[:1] = children(first)
    return operands


def _label(node: Node, text: str, *, is_leaf: bool) -> str:
    """Return the label of a node in a printed formula tree, such as `+`, `reduce sum` or a metric's name.

    `text` is the whole formula. `is_leaf` says that the node's operands will not be shown, in which case a
    `reduce` is labelled with its full text.
    """
    if isinstance(node, Binary):
        return node.operator.text
    if isinstance(node, Reduce) and not is_leaf:
        return " ".join(["reduce", node.operation.text, *(word.text for word in node.dimensions)])
    if isinstance(node, Select):
        return " ".join(["select", *(f"{pick.dimension.text}={pick.written.text}" for pick in node.picks)])
    return text[slice(*node.span)]
